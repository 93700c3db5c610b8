"""Says who is behind some jobs, and adds many jobs up into a few uses."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL
from airflow_dataplex_lineage.evidence.jobs.history.groups import LOOKER_USER, JobGroup, to_datetime, to_millis
from airflow_dataplex_lineage.findings import READER_PREFIX, Use
from airflow_dataplex_lineage.sql import ColumnUse
from airflow_dataplex_lineage.warehouses.bigquery.matching import Match, UseOf, definition_use

# A label, or a label with its value: the tool's word in a reader's name, and its name in a sentence.
_TOOLS = {
    "requestor=looker_studio": ("looker-studio", "Looker Studio"),
    "looker_studio_report_id": ("looker-studio", "Looker Studio"),
    "looker": ("looker", "Looker"),
    LOOKER_USER: ("looker", "Looker"),
    "sheets_connector": ("sheets", "Connected Sheets"),
    "requestor=connected_sheets": ("sheets", "Connected Sheets"),
    "dbt_invocation_id": ("dbt", "dbt"),
    "dataform_repository_id": ("dataform", "Dataform"),
    "data_source_id=scheduled_query": ("scheduled-query", "a scheduled query"),
}
#: Statements that change the rows of an existing table.
DML = ("INSERT", "UPDATE", "DELETE", "MERGE")
# Statements that need their table to exist. A load, a copy or a query with a destination may, so it counts too.
_WRITES = ("", "SELECT", *DML, "TRUNCATE_TABLE", "LOAD_DATA")
_STRONGEST_FIRST = (ColumnUse.NAMED, ColumnUse.STAR, ColumnUse.UNSURE)

Action = Literal["reads", "writes", "creates"]


class Actor(NamedTuple):
    """Who ran some jobs, and with what."""

    name: str
    """``reader:<tool>/<principal>``, where the tool is ``dag.<id>`` for a DAG and ``query`` if no label tells."""
    description: str
    job: str
    """``dag_id/task_id`` as the labels spell them, or empty."""
    dbt_node: str


def actor_of(group: JobGroup) -> Actor | None:
    """Return who ran a group's jobs, or ``None`` if they have the label of this package's own."""
    return _actor(group.project, group.principal or "unknown", group.marks)


@functools.lru_cache(maxsize=2**14)
def _actor(project: str, principal: str, mark_list: str) -> Actor | None:
    marks = mark_list.split(",")
    labels = {key: value for key, _, value in (mark.partition("=") for mark in marks)}
    if OUR_LABEL in labels:
        return None
    tool, words = next((known for mark, known in _TOOLS.items() if mark in marks or mark in labels), ("query", ""))
    task = labels.get("airflow-task", "")
    if dag_id := labels.get("airflow-dag"):
        tool, words = f"dag.{dag_id}", f"DAG {dag_id}" + (f", task {task}" if task else "")
    elif report := labels.get("looker_studio_report_id"):
        words += f" report {report}"
    node = labels.get("dbt_node", "") if "dbt_invocation_id" in labels else ""
    description = f"{principal}{f' through {words} {node}'.rstrip() if words else ''} in {project}"
    node = "dataform" if "dataform_repository_id" in labels else node
    return Actor(f"{READER_PREFIX}{tool}/{principal}", description, f"{dag_id}/{task}" if dag_id else "", node)


@functools.lru_cache(maxsize=2**14)
def _person(principal: str, marks: str) -> str:
    """Return whom to ask about some jobs. A service account is no one, unless a scheduled query runs as it."""
    labels = {key: value for key, _, value in (mark.partition("=") for mark in marks.split(","))}
    if user := labels.get(LOOKER_USER):
        return f"Looker user {user}"
    is_person = "@" in principal and not principal.endswith(".gserviceaccount.com")
    return principal if is_person or labels.get("data_source_id") == "scheduled_query" else ""


@dataclass(eq=False)
class _Total:
    people: set[str] = field(default_factory=set)
    times: set[int] = field(default_factory=set)
    jobs: int = 0
    column_uses: dict[UseOf | None, None] = field(default_factory=dict)

    def use_of(self, column: str) -> ColumnUse:
        found = set()
        for use_of in self.column_uses:
            found.add(use_of(column) if use_of else ColumnUse.UNSURE)
            if ColumnUse.NAMED in found:
                break
        return next((use for use in _STRONGEST_FIRST if use in found), ColumnUse.UNUSED)


class _Key(NamedTuple):
    match: Match
    consumer: str
    kind: str
    actor: Actor
    action: Action
    excuse: str = ""


class JobTotals:
    """The reads and writes found so far.

    :param cutoff: The setting ``since``. Jobs on either side of it are added up apart, or an old use of a column
        would pass for a recent one.
    """

    def __init__(self, cutoff: datetime | None) -> None:
        self._cutoff = to_millis(cutoff) if cutoff else 0
        self._totals: dict[tuple[_Key, bool], _Total] = {}
        self._definitions: dict[tuple[Match, str], Use] = {}

    def add_read(
        self, group: JobGroup, actor: Actor, match: Match, kind: str, use_of: UseOf | None, excuse: str
    ) -> None:
        """Count jobs that read a table. Their consumer is what they write, or else whoever ran them."""
        self._add(_Key(match, group.written or actor.name, kind, actor, "reads", excuse), group, use_of)

    def add_write(
        self, group: JobGroup, actor: Actor, table: str, use_of: UseOf | None = None, *, recreates: bool = False
    ) -> None:
        """Count jobs that write, create or maintain a table."""
        action: Action = "writes" if group.statement_type in _WRITES and not recreates else "creates"
        self._add(_Key(Match(table), actor.name, "writer", actor, action), group, use_of)

    def add_definition(self, match: Match, consumer: str, kind: str, use_of: UseOf | None) -> None:
        """Note a live view or routine that job history led to."""
        self._definitions.setdefault((match, consumer), definition_use(match, consumer, "jobs", kind, use_of))

    def uses(self) -> list[Use]:
        """Return one use for each table, consumer, actor and action."""
        # Sorted, so that the result does not depend on how the summary happens to be split into files.
        totals = sorted(self._totals.items(), key=lambda item: item[0])
        return [*self._definitions.values(), *(_use(key, total) for (key, _), total in totals)]

    def _add(self, key: _Key, group: JobGroup, use_of: UseOf | None) -> None:
        person = _person(group.principal, group.marks)
        for last, jobs, span in group.runs():
            side = key, last >= self._cutoff
            total = self._totals.get(side) or self._totals.setdefault(side, _Total())
            total.jobs += jobs
            total.people.add(person)
            total.times.update((last - span, last))
            total.column_uses[use_of] = None


def _use(key: _Key, total: _Total) -> Use:
    match, consumer, kind, actor, action, excuse = key
    times = tuple(map(to_datetime, sorted(total.times)))
    count = f": {total.jobs:,} job{'s' * (total.jobs != 1)}" if action == "reads" else ""
    return Use(
        match.table,
        consumer,
        "jobs",
        kind,
        action=action,
        last_seen=times[-1],
        times=times,
        processes=(actor.description + count,),
        actor=actor.description,
        job=actor.job,
        dbt_node=actor.dbt_node,
        jobs=total.jobs,
        owners=tuple(sorted(total.people - {""})),
        doubt=match.doubt,
        excuse=excuse,
        through_wildcard=match.through_wildcard,
        use_of=total.use_of if any(total.column_uses) else None,
    )
