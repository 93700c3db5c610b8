"""Sends one entry, and keeps what the service refuses as small as it can be."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from airflow_dataplex_lineage.api import rest
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.delivery.entry import COLUMN_LINKS, RUN_EVENT, Entry
from airflow_dataplex_lineage.delivery.message import Node, decode
from airflow_dataplex_lineage.errors import ServiceError

# The request itself is wrong. A missing role, a disabled API or a wrong project can be fixed, so those wait.
_FINAL_STATUSES = (400, 409, 413, 422)


def send(connection: ApiSession, entry: Entry, deadline: Deadline) -> list[Entry]:
    """Send an entry, and return the parts of it that were refused for good, each with its reason.

    :raises ServiceError: The entry must wait. Sending it again repeats nothing.
    """
    if entry.kind not in _SENDERS:
        raise ServiceError(f"Cannot send a spooled entry of kind {entry.kind!r}.", "Upgrade airflow-dataplex-lineage.")
    return _SENDERS[entry.kind](connection, entry, deadline)


def is_final(error: ServiceError) -> bool:
    """Tell whether the service will never take the request that it answered with this error."""
    return error.status in _FINAL_STATUSES and not error.transient


def _send_run_event(connection: ApiSession, entry: Entry, deadline: Deadline) -> list[Entry]:
    def refusal(part: Entry) -> str:
        try:
            rest.send_event(connection, part.parent, part.body, part.request_id, deadline)
        except ServiceError as error:
            if not is_final(error):
                raise
            return error.cause
        return ""

    reason = refusal(entry)
    if not reason:
        return []
    whole, message = [entry._replace(reason=reason)], decode(entry)
    datasets = [*message.inputs, *message.outputs]
    if len(datasets) < 2 or refusal(message.between((), ()).entry()):
        return whole

    def find_refused(nodes: Sequence[Node]) -> set[str]:
        # An event with inputs alone makes no link, so it can ask about any datasets without leaving a trace.
        probe = [Node(node.fqn, {key: node.dataset[key] for key in ("namespace", "name")}) for node in nodes]
        if not refusal(message.between(probe, ()).entry()):
            return set()
        middle = len(nodes) // 2
        return find_refused(nodes[:middle]) | find_refused(nodes[middle:]) if middle else {nodes[0].fqn}

    bad = find_refused(datasets)
    good_inputs, bad_inputs = _partition(message.inputs, bad)
    good_outputs, bad_outputs = _partition(message.outputs, bad)
    if not (bad and good_inputs and good_outputs) or refusal(message.between(good_inputs, good_outputs).entry()):
        return whole
    parts = [message.between(bad_inputs, message.outputs), message.between(good_inputs, bad_outputs)]
    return [part.entry()._replace(reason=reason) for part in parts if part.inputs and part.outputs]


def _send_column_links(connection: ApiSession, entry: Entry, deadline: Deadline) -> list[Entry]:
    from airflow_dataplex_lineage.delivery import column_links  # Off by default, and a fork pays for each import.

    return column_links.send(connection, entry, deadline)


def _partition(nodes: Sequence[Node], bad: set[str]) -> tuple[list[Node], list[Node]]:
    return [node for node in nodes if node.fqn not in bad], [node for node in nodes if node.fqn in bad]


_SENDERS: dict[str, Callable[[ApiSession, Entry, Deadline], list[Entry]]] = {
    RUN_EVENT: _send_run_event,
    COLUMN_LINKS: _send_column_links,
}
