"""Answers an audit from DAG code."""

from __future__ import annotations

import functools
import re
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from airflow_dataplex_lineage import scratch_airflow, sql
from airflow_dataplex_lineage._airflow.config import is_airflow_loaded
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.evidence.base import AuditContext, EvidenceSource
from airflow_dataplex_lineage.evidence.dags import placeholders
from airflow_dataplex_lineage.evidence.dags.connections import Servers, describe_connection
from airflow_dataplex_lineage.evidence.dags.dependence import Dependence, Hits, Need
from airflow_dataplex_lineage.evidence.dags.index import DagIndex, Hit
from airflow_dataplex_lineage.evidence.dags.matching import Wanted
from airflow_dataplex_lineage.evidence.dags.model import (
    Action,
    ConnectionInfo,
    DagCode,
    Environment,
    TaskCode,
    Text,
    UnreadFile,
)
from airflow_dataplex_lineage.evidence.dags.overrides import Overrides
from airflow_dataplex_lineage.evidence.dags.references import Resolver
from airflow_dataplex_lineage.findings import READER_PREFIX, Findings, Gap, Use
from airflow_dataplex_lineage.names import bigquery_name

_MOST_FILES_LISTED = 20
_STRONGEST_FIRST = (sql.ColumnUse.NAMED, sql.ColumnUse.STAR, sql.ColumnUse.UNSURE, sql.ColumnUse.UNUSED)


class DagsSource(EvidenceSource):
    """The tasks of this Airflow environment, whether or not they have ever run."""

    def __init__(self, name: str, context: AuditContext) -> None:
        super().__init__(name, context)
        self._environment = Environment()
        self._load_gaps: list[Gap] = []
        self._columns: defaultdict[str, list[str | None]] = defaultdict(list)
        for target in context.targets:
            self._columns[target.name].append(target.column)
        self._resolver = Resolver(functools.cache(self._connection))
        self._servers = Servers(context.warehouses, may_connect=is_airflow_loaded())
        self._overrides = Overrides(context.warehouses, self._columns)

    def why_unavailable(self) -> Gap | None:
        for folder in self.settings.dags:
            if not Path(folder).exists():
                raise InputError(f"There is no folder of DAGs {folder!r}. Correct dags= or --dags.")
        if self._has_other_dags or self._running_dag_is_known:
            return None
        return Gap("There is no folder of DAGs here.", "Give one with --dags, or leave dags out of evidence.")

    def find(self, names: Sequence[str]) -> Findings:
        found = Findings()
        # No other DAG can depend on a table that exists only while this one runs.
        shared = {name for name in names if name not in self.context.work_tables}
        for name in names:
            wanted = Wanted.of(name, self.settings.project_id)
            if not self.deadline.left():
                found.gaps.append(Gap.from_error(self.deadline.missed("searching the DAGs")))
                break
            if not self._is_covered_by_members(wanted):
                found.uses += self._uses_in(self._own, wanted)
                if name in shared:
                    found.uses += self._uses_in(self._others, wanted)
                    found.uses += self._mentions_in_unread_files(wanted)
                    self._overrides.note_searched(name)
        found.gaps += self._load_gaps
        if shared:
            found.searched = self._summary()
        elif not self.searched:
            found.searched = {"read": "Only this DAG: the targets are its own work tables."}
        return found

    def prepare_overrides(self, uses: Iterable[Use]) -> None:
        self._overrides.prepare(uses)

    def overrides(self, use: Use) -> str | None:
        return self._overrides.reason(use)

    def warnings(self) -> list[Gap]:
        remedy = "Make it import here. Until then, only the names written in it are found."
        return [Gap(f"{one.file} is searched as text: {one.reason}.", remedy) for one in self._environment.unread]

    # Loading

    @functools.cached_property
    def _configured(self) -> tuple[list[str], list[str]]:
        given = [str(Path(folder).absolute()) for folder in self.settings.dags]
        return (given, []) if given else scratch_airflow.configured_dag_sources()

    @property
    def _has_other_dags(self) -> bool:
        folders, bundles = self._configured
        return bool(folders or (bundles and is_airflow_loaded()))

    @property
    def _running_dag_is_known(self) -> bool:
        task = self.context.task
        return bool(task and task.context and task.context.get("dag") is not None)

    @functools.cached_property
    def _own(self) -> DagIndex:
        """The DAG that asks, which is read from its task's context."""
        task = self.context.task
        if not (task and task.context and self._running_dag_is_known):
            return self._index([])
        from airflow_dataplex_lineage.evidence.dags import loading  # It imports Airflow, which the command must not.

        return self._index([loading.read_running_dag(task.context)])

    @functools.cached_property
    def _others(self) -> DagIndex:
        try:
            self._environment = self._load() if self._has_other_dags else Environment()
        except (ServiceError, InputError, OSError) as error:
            cause = error if isinstance(error, ServiceError) else ServiceError(f"The DAGs cannot be loaded: {error}")
            self._load_gaps.append(Gap.from_error(cause))
        remedy = "Mend that, or leave dags out of evidence."
        self._load_gaps += [Gap(failure, remedy, transient=True) for failure in self._environment.failures]
        own = {dag.dag_id for dag in self._own.dags}
        return self._index([dag for dag in self._environment.dags if dag.dag_id not in own])

    @functools.cached_property
    def _unread(self) -> DagIndex:
        return DagIndex(map(_as_dag, self._environment.unread), self._resolver, self._servers.reaches)

    def _index(self, dags: list[DagCode]) -> DagIndex:
        index = DagIndex(dags, self._resolver, self._servers.reaches)
        self._overrides.add(index)
        return index

    def _load(self) -> Environment:
        folders = self._configured[0]
        if is_airflow_loaded():
            from airflow_dataplex_lineage.evidence.dags import loading

            return loading.load_dags(self.deadline, folders if self.settings.dags else None)
        function, seconds = f"{__package__}.loading:load_with_connections", self.deadline.left()
        try:
            loaded: Environment = scratch_airflow.call_in_scratch_airflow(function, seconds, folders, seconds=seconds)
        except subprocess.TimeoutExpired:
            raise self.deadline.missed("reading the DAGs") from None
        return loaded

    def _connection(self, conn_id: str) -> ConnectionInfo | None:
        return describe_connection(conn_id) if is_airflow_loaded() else self._environment.connections.get(conn_id)

    def _summary(self) -> dict[str, object]:
        dags = [*self._own.dags, *self._others.dags]
        unread = [f"{file.file}: {file.reason}" for file in self._environment.unread]
        if len(unread) > _MOST_FILES_LISTED:
            unread[_MOST_FILES_LISTED:] = [f"and {len(unread) - _MOST_FILES_LISTED:,} more"]
        summary = {
            "folders": self._environment.folders or "None here, so only this DAG was read.",
            "dags": len(dags),
            "tasks": sum(len(dag.tasks) - ("" in dag.tasks) for dag in dags),
            "searched as text": unread,
            "bundles not read": [] if is_airflow_loaded() else self._configured[1],
        }
        return {key: value for key, value in summary.items() if value != []}

    # Searching

    def _is_covered_by_members(self, wanted: Wanted) -> bool:
        """A wildcard or folder whose members are audited is nothing in itself. A dataset is: tables are made in it."""
        if wanted.is_dataset or not wanted.parts[-1].endswith("*"):
            return False
        others = (Wanted.of(name).parts for name in self._columns if name != wanted.fqn)
        return any(
            parts[:-1] == wanted.parts[:-1] and placeholders.match(wanted.parts[-1], parts[-1]) for parts in others
        )

    def _uses_in(self, index: DagIndex, wanted: Wanted) -> Iterator[Use]:
        for dag, hits in index.find(wanted):
            needs = self._needs(dag, hits, wanted)
            self._overrides.note(dag, wanted.fqn, needs)
            # A column is lost to a task only through those of its uses that count.
            groups: defaultdict[tuple[str, str, str, bool], list[Need]] = defaultdict(list)
            for need in needs:
                groups[need.task_id, need.excuse, need.hit.doubt, _only_through_wildcard(need.hit, wanted)].append(need)
            for (task_id, *_), group in groups.items():
                yield self._use(index, dag, dag.tasks[task_id], wanted, group)

    def _needs(self, dag: DagCode, hits: Hits, wanted: Wanted) -> list[Need]:
        columns = self._columns.get(wanted.fqn)
        dependence = Dependence(dag, hits, wanted, columns_go=bool(columns and any(columns)))
        task = self.context.task
        if task and task.dag_id == dag.dag_id and task.task_id in dag.tasks:
            return list(dependence.in_asking_dag(task.task_id))
        return list(dependence.in_another_dag())

    def _use(self, index: DagIndex, dag: DagCode, task: TaskCode, wanted: Wanted, needs: list[Need]) -> Use:
        first = needs[0]
        actions = list(dict.fromkeys(need.hit.action for need in needs))
        who = f"DAG {dag.dag_id}, task {task.task_id}" if task.task_id else f"DAG {dag.dag_id}"
        return Use(
            wanted.fqn,
            f"{READER_PREFIX}dag.{dag.dag_id}/{task.task_id or 'schedule'}",
            self.name,
            "task" if task.task_id else "schedule",
            is_definition=True,
            action="writes" if {Action.WRITES, Action.ENSURES}.issuperset(actions) else "reads",
            processes=(f"{who} {' and '.join(actions)} it",),
            job=f"{dag.dag_id}/{task.task_id}",
            doubt=first.hit.doubt,
            excuse=first.excuse,
            through_wildcard=_only_through_wildcard(first.hit, wanted),
            use_of=_use_of(needs),
            outputs=tuple(name for name in index.outputs(task, self.settings.project_id) if name != wanted.fqn),
            owners=task.owners,
            location=task.location,
        )

    def _mentions_in_unread_files(self, wanted: Wanted) -> Iterator[Use]:
        if not self._environment.unread:
            return
        explained = {dag.file for index in (self._own, self._others) for dag, _ in index.find(wanted)}
        explained |= {dag.file for dag in self._own.dags}  # It did import, as it is running.
        for file, hits in self._unread.find(wanted):
            if file.file not in explained and any(hit.action is Action.MENTIONS for hit in hits[""]):
                path = Path(file.file)
                folder = next(
                    (one for one in self._environment.folders if path.parent.is_relative_to(one)), path.parent
                )
                yield Use(
                    wanted.fqn,
                    f"{READER_PREFIX}dag-file/{path.relative_to(folder)}",
                    self.name,
                    "file",
                    is_definition=True,
                    processes=(f"A DAG file mentions it, and {file.tasks[''].opaque}",),
                    doubt="the file could only be searched as text",
                    location=f"{path}:{_line_of(file, wanted)}",
                )


def _only_through_wildcard(hit: Hit, wanted: Wanted) -> bool:
    """Tell whether a task reads whatever matches a wildcard, and does not pick this table out by its suffix."""
    table = bigquery_name(wanted.fqn)
    if not (hit.match.wildcard and table and table.table and hit.reference.part):
        return hit.match.wildcard
    from airflow_dataplex_lineage.warehouses.bigquery.matching import picks_out  # Only BigQuery's audits load this.

    text = re.sub(
        r"'[^']*'", lambda one: "CURRENT_DATE()" if placeholders.moves(one[0]) else one[0], hit.reference.part[0]
    )
    return not picks_out(text, table._replace(table=hit.reference.name.parts[-1]).fqn, table)


def _as_dag(file: UnreadFile) -> DagCode:
    return DagCode("", file.file, {"": TaskCode("", parts=list(map(Text, file.texts)), opaque=file.reason)})


def _line_of(file: DagCode, wanted: Wanted) -> int:
    lines = file.tasks[""].parts[0][0].lower().splitlines()
    return next((number for number, line in enumerate(lines, 1) if wanted.key.rstrip("*") in line), 1)


def _use_of(needs: list[Need]) -> Callable[[str], sql.ColumnUse]:
    def use_of(column: str) -> sql.ColumnUse:
        return min((need.use_of(column) for need in needs), key=_STRONGEST_FIRST.index)

    return use_of
