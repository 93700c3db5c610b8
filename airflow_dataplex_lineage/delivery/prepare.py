"""Turns OpenLineage events into requests that the service accepts. The event itself is never changed."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from airflow_dataplex_lineage.api.session import parent_path
from airflow_dataplex_lineage.delivery import facets
from airflow_dataplex_lineage.delivery.datasets import read_datasets
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.facets import Json
from airflow_dataplex_lineage.delivery.linking import Group, group_links, reader_of, to_record
from airflow_dataplex_lineage.delivery.message import ENDINGS, Message, split_to_limits
from airflow_dataplex_lineage.delivery.run_log import BufferedRunLog, Record, RunLog
from airflow_dataplex_lineage.delivery.serialization import get_path, text
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import is_query_result
from airflow_dataplex_lineage.settings import Settings

SCHEMA_URL = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent"
#: An event with more inputs x outputs would use a whole minute's quota, and is surely a mistake.
MAX_LINKS = 1_000_000
_EVENT_TYPES = ("START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER")
# Datasets and column links in the events that `prepare_all` holds back at one time.
_MAX_HELD = 20_000


class LocatedEvent(NamedTuple):
    """An event from a file, or the ``InputError`` that reading it gave, with its place for messages."""

    where: str
    event: object


class Prepared(NamedTuple):
    """The requests for one event."""

    entries: list[Entry]
    """Empty for a dataset event or a job event, which the service does not take."""
    problems: list[str]
    """What had to be left out."""


def prepare(event: object, settings: Settings, runs: RunLog | None = None) -> Prepared:
    """Prepare an event of either of OpenLineage's class families, or a dict.

    :param runs: Supplies the datasets of the run's earlier events, and remembers this event's.
    :raises InputError: It is not an event, or lacks something that every run event needs.
    """
    return Prepared([], []) if _is_static(event) else _RunEvent(event, settings, runs).prepare()


def prepare_all(events: Iterable[object], settings: Settings) -> Iterator[tuple[str, Prepared]]:
    """Prepare many events, and yield each with its place. A bad event gives a problem and no entries.

    Files need not be in time order, so an event whose links a later one could correct is held back for a while.
    """
    runs = BufferedRunLog(settings)
    held: deque[tuple[str, _RunEvent]] = deque()
    size = 0
    for number, item in enumerate(events, 1):
        where, event = item if isinstance(item, LocatedEvent) else (f"Event {number}", item)
        try:
            if isinstance(event, InputError):
                raise event
            run_event = None if _is_static(event) else _RunEvent(event, settings, runs)
        except InputError as error:
            yield where, Prepared([], [str(error)])
            continue
        if run_event and run_event.may_be_corrected():
            held.append((where, run_event))
            size += run_event.size
        else:
            yield where, run_event.prepare() if run_event else Prepared([], [])
        while size > _MAX_HELD:
            where, run_event = held.popleft()
            size -= run_event.size
            yield where, run_event.prepare(read_again=True)
    yield from ((where, run_event.prepare(read_again=True)) for where, run_event in held)
    runs.flush()


class _RunEvent:
    """One run event, with what the other events of its run have reported."""

    def __init__(self, event: object, settings: Settings, runs: RunLog | None) -> None:
        self._settings, self._runs = settings, runs
        self._problems: list[str] = []
        self._head = head = _head(event, settings)
        self._own = own = read_datasets(event, settings, self._problems)
        _check_size(len(own.inputs), len(own.outputs))
        self.size = 10 + len(own.inputs) + sum(1 + len(node.columns) for node in own.outputs.values())
        self._ends_run = head["eventType"] in ENDINGS
        self._record = to_record(head["job"]["name"], self._ends_run, own)
        self._others = self._remember(runs, event) if runs else []
        earlier = [record for record in self._others if record.job]
        _check_size(len(own.inputs), len({dataset[0][2] for record in earlier for dataset in record.outputs}))
        _check_size(len({dataset[0][2] for record in earlier for dataset in record.inputs}), len(own.outputs))
        # A stream never ends, and a run that cannot be remembered may never get its outputs.
        is_stream = head["eventType"] == "RUNNING" and facets.job_type(event, "processingType") == "STREAMING"
        outputs_known = self._ends_run or is_stream or bool(runs and runs.failed)
        outputs_known |= any(record.ends_run for record in earlier)
        has_inputs = own.inputs or any(record.inputs for record in earlier)
        self._reader = reader_of(event, head) if outputs_known and has_inputs else None

    def _remember(self, runs: RunLog, event: object) -> list[Record]:
        """Record this event, and return the records before it. A resent event therefore gives the same requests."""
        has_datasets = any(self._own[:3])
        records = self._read(runs) if has_datasets or self._ends_run else []
        if self._record in records:
            position = records.index(self._record)
            return [record for index, record in enumerate(records) if index < position or not record.job]
        if has_datasets or any(record.job for record in records):
            runs.add(self._head["run"]["runId"], self._record)
        parent = self._head["run"]["facets"].get("parent")
        is_task = facets.job_type(event) == "TASK" or get_path(event, "run", "facets", "airflow")
        if has_datasets and parent and not is_task:  # A task's parent is its DAG run, which reports no datasets.
            runs.add(parent["run"]["runId"], self._record._replace(job=""))
        return records

    def _read(self, runs: RunLog) -> list[Record]:
        return [record for record in runs.read(self._head["run"]["runId"]) if record.job in ("", self._record.job)]

    def may_be_corrected(self) -> bool:
        """Tell whether it could be a script's merged event, or seems to only read because its outputs come later."""
        records = [self._record, *(record for record in self._others if record.job)]
        outputs = {dataset[0][2] for record in records for dataset in record.outputs}
        return len(outputs) != 1 and any(record.inputs for record in records) and bool(outputs or self._reader)

    def prepare(self, *, read_again: bool = False) -> Prepared:
        """Build the requests.

        :param read_again: Also use the events that were recorded after this one.
        """
        others = self._read(self._runs) if self._runs and read_again else self._others
        failed = self._head["eventType"] in ("FAIL", "ABORT")
        groups = group_links(self._own, others, self._reader, failed=failed)
        own = Group(
            list(self._own.inputs.values()),
            [node for node in self._own.outputs.values() if not is_query_result(node.fqn)],
        )
        message = functools.partial(Message, parent_path(*self._settings.home()))
        if not groups:
            messages = [message(self._head, own.inputs, () if own.inputs else own.outputs)]
        elif failed and groups != [own]:  # The service is not known to make links from a failure.
            running = message(self._head | {"eventType": "RUNNING"}, (), ())
            messages = [*(running.between(*group) for group in groups), message(self._head, (), ())]
        else:
            messages = [message(self._head, (), ()).between(*group) for group in groups]
        entries = [entry for one in messages for entry in split_to_limits(one)]
        outputs = [node for one in messages for node in one.outputs if node.columns]
        if self._settings.column_links and outputs:
            from airflow_dataplex_lineage.delivery import column_links  # Off by default, and a fork pays for it.

            entries += column_links.entries(entries[0], outputs)
        return Prepared(entries, self._problems)


def _check_size(inputs: int, outputs: int) -> None:
    if inputs * outputs > MAX_LINKS:
        raise InputError(
            f"The run has {inputs:,} inputs and {outputs:,} outputs, which make more than {MAX_LINKS:,} links. "
            "Report folders or tables in place of single files."
        )


def _is_static(event: object) -> bool:
    """Tell whether it is a dataset event or a job event."""
    describes_something = get_path(event, "job") or get_path(event, "dataset")
    return bool(describes_something) and get_path(event, "run") is None and not get_path(event, "eventType")


def _head(event: object, settings: Settings) -> Json:
    """Build the event without its datasets."""
    run_id, job = facets.run_id(get_path(event, "run", "runId")), facets.job_name(get_path(event, "job"))
    if not (run_id and job["name"]):
        lacking = "job.name" if run_id else "run.runId"
        raise InputError(f"This is no OpenLineage run event: it has no {lacking}. Add it, or remove the event.")
    event_type = text(get_path(event, "eventType")).strip().upper() or "OTHER"
    if event_type not in _EVENT_TYPES:
        raise InputError(f"Unknown eventType {event_type[:40]!r}. Choose from: {', '.join(_EVENT_TYPES)}.")
    of_run, of_job = get_path(event, "run", "facets"), get_path(event, "job", "facets")
    run_facets, job_facets = facets.composer(of_run)
    run_facets |= facets.stored_by_service(of_run) | facets.opted_in(of_run, settings.facets)
    job_facets |= facets.stored_by_service(of_job) | facets.opted_in(of_job, settings.facets)
    if parent := facets.parent(event):
        run_facets["parent"] = parent
    job_facets["gcp_lineage"] = facets.gcp_lineage(get_path(of_job, "gcp_lineage"), parent["job"] if parent else job)
    return {
        "eventType": event_type,
        "eventTime": _time(text(get_path(event, "eventTime"))),
        "producer": facets.producer(event),
        "schemaURL": SCHEMA_URL,
        "run": {"runId": run_id, "facets": run_facets},
        "job": job | {"facets": job_facets},
    }


def _time(given: str) -> str:
    """Read an ISO 8601 time. One without a zone is UTC."""
    try:
        moment = datetime.fromisoformat(given.strip().upper().removesuffix(" UTC"))
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        cause = f"Cannot read the eventTime {given[:60]!r}" if given else "The event has no eventTime"
        raise InputError(f"{cause}. Give an ISO 8601 time, such as 2027-01-31T09:30:00Z.") from None
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
