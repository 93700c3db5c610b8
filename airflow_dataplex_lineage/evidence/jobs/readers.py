"""Says who is behind some jobs, and adds many jobs up into a few reads."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL
from airflow_dataplex_lineage.findings import READER_PREFIX, Use
from airflow_dataplex_lineage.sql import ColumnUse
from airflow_dataplex_lineage.warehouses.bigquery.matching import Match, UseOf, definition_use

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
_HOUR = timedelta(hours=1)
# Statements that need their table to exist. A load, a copy or a query with a destination may, so it counts too.
_WRITES = (None, "SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "TRUNCATE_TABLE", "LOAD_DATA")
_STRONGEST_FIRST = (ColumnUse.NAMED, ColumnUse.STAR, ColumnUse.UNSURE)


class Actor(NamedTuple):
    """Who ran some jobs, and with what."""

    name: str
    """``reader:<tool>/<principal>``, where the tool is ``dag.<id>`` for a DAG and ``query`` if no label tells."""
    description: str
    job: str
    """``dag_id/task_id`` as the labels spell them, or empty."""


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
    return Actor(
        f"{READER_PREFIX}{tool}/{principal}",
        description,
        f"{dag_id}/{labels.get('airflow-task', '')}" if dag_id else "",
    )


def times_of(row: Any) -> list[datetime]:
    """Return when a row's jobs ran: the first, the last, and the start of each hour between them that had one."""
    hours = (datetime.fromtimestamp(int(hour) * 3600, UTC) for hour in (row.hours or "").split(",") if hour)
    return [row.first_seen, *(hour for hour in hours if row.first_seen < hour < row.last_seen - _HOUR), row.last_seen]


@dataclass(eq=False)
class _Sum:
    times: set[datetime] = field(default_factory=set)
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
    action: Literal["reads", "writes", "creates"]
    recent: bool
    """Jobs on either side of ``since`` are kept apart, or an old use of a column would pass for a recent one."""


class Tally:
    """The reads and writes found so far."""

    def __init__(self, cutoff: datetime | None) -> None:
        self._cutoff = cutoff
        self._reads: dict[_Key, _Sum] = {}
        self._live: dict[tuple[Match, str], Use] = {}

    def read(
        self,
        match: Match,
        consumer: str,
        actor: Actor,
        jobs: int,
        times: Collection[datetime],
        use_of: UseOf | None = None,
        kind: str = "",
    ) -> None:
        """Count jobs that read a table."""
        self._add(_Key(match, consumer, kind, actor, "reads", self._is_recent(times)), jobs, times, use_of)

    def live(self, match: Match, consumer: str, kind: str, use_of: UseOf | None) -> None:
        """Note a live view or routine that job history led to."""
        self._live.setdefault((match, consumer), definition_use(match, consumer, "jobs", kind, use_of))

    def wrote(self, table: str, actor: Actor, row: Any) -> None:
        """Count jobs that write, create or maintain a table."""
        times = times_of(row)
        action: Literal["writes", "creates"] = "writes" if row.statement_type in _WRITES else "creates"
        self._add(_Key(Match(table), actor.name, "writer", actor, action, True), row.jobs, times, None)

    def forget(self, tables: set[str]) -> None:
        """Drop what is known of tables that are about to be searched, so that no job counts twice."""
        self._reads = {key: total for key, total in self._reads.items() if key.match.table not in tables}

    def uses(self) -> list[Use]:
        """Return one use for each table, consumer, actor and action."""
        return list(self._live.values()) + [
            Use(
                match.table,
                consumer,
                "jobs",
                kind,
                action=action,
                last_seen=max(total.times),
                times=tuple(sorted(total.times)),
                processes=(actor.description + f": {total.jobs:,} job{'s' * (total.jobs != 1)}" * (action == "reads"),),
                actor=actor.description,
                job=actor.job,
                jobs=total.jobs,
                doubt=match.doubt,
                through_wildcard=match.through_wildcard,
                use_of=total.use_of if any(total.uses) else None,
            )
            for (match, consumer, kind, actor, action, _), total in self._reads.items()
        ]

    def _is_recent(self, times: Collection[datetime]) -> bool:
        return not self._cutoff or max(times) >= self._cutoff

    def _add(self, key: _Key, jobs: int, times: Collection[datetime], use_of: UseOf | None) -> None:
        total = self._reads.setdefault(key, _Sum())
        total.jobs += jobs
        total.times.update(times)
        total.uses.append(use_of)
