"""The ``column_links`` setting: an event's column lineage, written again as the service's own column links.

They are sent in separate requests after the event, so a failure here never loses a table link.
"""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator, Sequence
from datetime import datetime

from airflow_dataplex_lineage.api import native
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import COPY, TRANSFORM, Link
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.delivery.entry import COLUMN_LINKS, Entry
from airflow_dataplex_lineage.delivery.facets import Json
from airflow_dataplex_lineage.delivery.message import MAX_COLUMN_LINKS, Node
from airflow_dataplex_lineage.delivery.serialization import encode
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import field_path

# An entry must fit in one `send_timeout`, because an interrupted one starts again from its first link.
_LINKS_PER_ENTRY = 300


def entries(event: Entry, outputs: Sequence[Node]) -> Iterator[Entry]:
    """Yield the entries that hold the column links of an event's outputs."""
    links = native.distinct(link for output in outputs for link in _links(output))
    for start in range(0, len(links), _LINKS_PER_ENTRY):
        body = encode([link[:5] for link in links[start : start + _LINKS_PER_ENTRY]])
        # `ends_run` makes it follow the run's START. It lists no table links, since the event has those.
        yield event._replace(kind=COLUMN_LINKS, ends_run=True, sources=(), targets=(), body=body)


def _links(output: Node) -> Iterator[Link]:
    named = [link for link in output.columns if link.input_field["field"] not in ("", "*")]
    feeding = [(link, link.column, _dependency(link.input_field)) for link in named if link.column]
    # A filter or a join key affects every column. Past the limit, it is linked to the first columns only.
    columns = dict.fromkeys(link.column for link in output.columns if link.column)
    filters = [link for link in named if link.column is None]
    filtering = ((link, column, TRANSFORM) for column in columns for link in filters)
    for link, column, dependency in [*feeding, *itertools.islice(filtering, max(MAX_COLUMN_LINKS, len(filters)))]:
        fields = field_path(link.input_field["field"]), field_path(column)
        yield Link(link.source, output.fqn, *fields, dependency)


def _dependency(input_field: Json) -> str | None:
    steps = {(step.get("type"), step.get("subtype")) for step in input_field.get("transformations", ())}
    return COPY if steps == {("DIRECT", "IDENTITY")} else TRANSFORM if steps else None


def send(connection: ApiSession, entry: Entry, deadline: Deadline) -> list[Entry]:
    """Send an entry, and return it with the reason if it was refused.

    The service names the event's own process by a hash that it does not publish, so these links get another.
    """
    api, when = LineageApi(connection), datetime.fromisoformat(entry.time)
    _, project, _, location = entry.parent.split("/")
    process = f"{entry.parent}/processes/{native.resource_id(entry.process, COLUMN_LINKS)}"
    run = f"{process}/runs/{entry.run}"
    new_process = {"name": process, "display_name": entry.process, "origin": native.ORIGIN}
    new_run = {"name": run, "display_name": entry.run, "start_time": when, "end_time": when, "state": "COMPLETED"}
    links = [Link(row[0], row[1], tuple(row[2]), tuple(row[3]), row[4]) for row in json.loads(entry.body)]
    try:
        native.is_new(lambda: api.create_process(new_process, project_id=project, location=location, timeout=deadline))
        native.is_new(lambda: api.create_run(process, new_run, timeout=deadline))
        for batch in native.batches(links):
            native.record_links(api, run, batch, when, deadline)
    except ServiceError as error:
        # These calls need permissions that events do not. An entry that waited for them would hold up events.
        if error.transient or error.status in (None, 401) or error.reason.endswith("_DISABLED"):
            raise
        return [entry._replace(reason=f"Only column links were refused, not the event. {error.cause}")]
    return []
