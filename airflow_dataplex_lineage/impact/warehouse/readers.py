"""Says who is behind some jobs, and adds many jobs up into a few reads."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL
from airflow_dataplex_lineage.impact.evidence import READER_PREFIX, Read
from airflow_dataplex_lineage.impact.result import Writer
from airflow_dataplex_lineage.impact.warehouse.matching import Match, UseOf, live_read
from airflow_dataplex_lineage.sql import ColumnUse

# A label, or a label with its value: the tool's word in a reader's name, and its name in a sentence.
_TOOLS = {
    "requestor=looker_studio": ("looker-studio", "Looker Studio"),
    "looker_studio_report_id": ("looker-studio", "Looker Studio"),
    "looker": ("looker", "Looker"),
    "sheets_connector": ("sheets", "Connected Sheets"),
    "requestor=connected_sheets": ("sheets", "Connected Sheets"),
    "dbt_invocation_id": ("dbt", "dbt"),
    "dataform_repository_id": ("dataform", "Dataform"),
    "data_source_id=scheduled_query": ("scheduled-query", "a scheduled query"),
}
_STRONGEST_FIRST = (ColumnUse.NAMED, ColumnUse.STAR, ColumnUse.UNSURE)


class Actor(NamedTuple):
    """Who ran some jobs, and with what."""

    name: str
    """``reader:<tool>/<principal>``, where the tool is ``dag.<id>`` for a DAG and ``query`` if no label tells."""
    description: str
    dag_id: str | None
    principal: str
    is_labelled: bool


def actor_of(row: Any) -> Actor | None:
    """Read a row of job history. Our own jobs, known by their label alone, give ``None``."""
    marks = [*(row.marks or "").split(","), row.id_mark or ""]
    labels = {key: value for key, _, value in (mark.partition("=") for mark in marks)}
    if OUR_LABEL in labels:
        return None
    tool, words = next((known for mark, known in _TOOLS.items() if mark in marks or mark in labels), ("query", ""))
    if dag_id := labels.get("airflow-dag"):
        task = labels.get("airflow-task")
        tool, words = f"dag.{dag_id}", f"DAG {dag_id}" + (f", task {task}" if task else "")
    elif report := labels.get("looker_studio_report_id"):
        words += f" report {report}"
    principal = row.principal or "unknown"
    description = f"{principal}{f' through {words}' if words else ''} in {row.project}"
    return Actor(f"{READER_PREFIX}{tool}/{principal}", description, dag_id or None, principal, tool != "query")


@dataclass
class _Sum:
    last_seen: datetime
    jobs: int = 0
    uses: list[UseOf | None] = field(default_factory=list)

    def use_of(self, column: str) -> ColumnUse:
        found = set()
        for use_of in self.uses:
            found.add(use_of(column) if use_of else ColumnUse.UNSURE)
            if ColumnUse.NAMED in found:
                break
        return next((use for use in _STRONGEST_FIRST if use in found), ColumnUse.UNUSED)


class _Key(NamedTuple):
    match: Match
    consumer: str
    kind: str
    actor: Actor
    recent: bool
    """Jobs on either side of ``since`` are kept apart, or an old use of a column would pass for a recent one."""


class Tally:
    """The reads and writes found so far."""

    def __init__(self, cutoff: datetime | None) -> None:
        self._cutoff = cutoff
        self._reads: dict[_Key, _Sum] = {}
        self._live: dict[tuple[Match, str], Read] = {}
        self._writes: dict[tuple[str, str], _Sum] = {}
        self._last_write: dict[str, tuple[datetime, str]] = {}

    def read(
        self,
        match: Match,
        consumer: str,
        actor: Actor,
        jobs: int,
        last_seen: datetime,
        use_of: UseOf | None = None,
        kind: str = "",
    ) -> None:
        """Count jobs that read a table."""
        key = _Key(match, consumer, kind, actor, not self._cutoff or last_seen >= self._cutoff)
        _add(self._reads.setdefault(key, _Sum(last_seen)), jobs, last_seen).uses.append(use_of)

    def live(self, match: Match, consumer: str, kind: str, use_of: UseOf | None) -> None:
        """Note a live view or routine that job history led to."""
        self._live.setdefault((match, consumer), live_read(match, consumer, "jobs", kind, use_of))

    def wrote(self, table: str, actor: Actor, jobs: int, last_seen: datetime) -> None:
        """Count jobs that write or maintain a table."""
        _add(self._writes.setdefault((table, actor.description), _Sum(last_seen)), jobs, last_seen)
        write = last_seen, actor.principal
        self._last_write[table] = max(write, self._last_write.get(table, write))

    def forget(self, tables: set[str]) -> None:
        """Drop what is known of tables that are about to be searched, so that no job counts twice."""
        self._reads = {key: total for key, total in self._reads.items() if key.match.table not in tables}
        self._writes = {key: total for key, total in self._writes.items() if key[0] not in tables}

    def reads(self) -> list[Read]:
        """Return one read for each table, consumer and actor."""
        writers = {table: principal for table, (_, principal) in self._last_write.items()}
        return list(self._live.values()) + [
            Read(
                match.table,
                consumer,
                "jobs",
                kind,
                total.last_seen,
                (f"{actor.description}: {total.jobs:,} job{'s' * (total.jobs != 1)}",),
                actor.dag_id,
                match.doubt,
                match.through_wildcard,
                total.use_of if any(total.uses) else None,
                by_its_writer=not actor.is_labelled and writers.get(match.table) == actor.principal,
            )
            for (match, consumer, kind, actor, _), total in self._reads.items()
        ]

    def writers(self, tables: Container[str]) -> list[Writer]:
        """Return one writer for each of these tables and each actor."""
        writes = ((key, total) for key, total in self._writes.items() if key[0] in tables)
        return sorted(Writer(*key, total.jobs, total.last_seen) for key, total in writes)


def _add(total: _Sum, jobs: int, last_seen: datetime) -> _Sum:
    total.jobs += jobs
    total.last_seen = max(total.last_seen, last_seen)
    return total
