"""Which targets the asking DAG makes for itself. A pipeline does not depend on what it makes."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.scope import Scope
from airflow_dataplex_lineage.impact.uses import UseGraph
from airflow_dataplex_lineage.state.tables import TableEvent, TableLog

# A table that was made longer ago than this has been there long enough for others to start using it.
_SHORT_LIVED = timedelta(days=1)


class OwnTables:
    """What the state, the warehouse and the step itself show of the asking DAG run. Outside a task, all is empty."""

    def __init__(self, request: AuditRequest, scope: Scope, connection: ApiSession) -> None:
        self._task = task = request.task
        dropped = {name: scope.objects.get(name) for name in scope.dropped} if task else {}
        #: Files that the DAG deletes. One that it has loaded is done with, and the next run gets a new one.
        self.files = {name for name, info in dropped.items() if info and info.is_file}
        tables = sorted(dropped.keys() - self.files)
        events = TableLog(connection, task).events_of(tables) if task else {}
        #: Tables that this run has created.
        self.made: set[str] = set()
        #: Those of them that did not exist before this run, and that an earlier run also made and removed.
        self.work_tables: set[str] = set()
        self._known_absent: dict[str, datetime] = {}
        self._removed_earlier: dict[str, datetime] = {}
        for name in tables if task else ():
            this_run = [event for event in events[name] if task and event.run_id == task.run_id]
            created = info.created if (info := dropped[name]) else None
            is_new = bool(created and task and task.started and created >= task.started)
            if is_new or name in request.created or (this_run and this_run[-1].action == "made"):
                self.made.add(name)
                self._read_events(name, events[name], this_run)

    def absent_until(self, graph: UseGraph) -> dict[str, datetime]:
        """Return, for tables that this run made, the last time at which the name is known not to have existed.

        Whoever used the name before that has had to do without it since, and so does not depend on it.
        """
        stayed_gone = {
            name: removed
            for name, removed in self._removed_earlier.items()
            if not any(
                use.action != "reads" and (use.last_seen or removed) > removed and not self._is_own(use.job)
                for use in graph.uses_of(name)
            )
        }
        return stayed_gone | self._known_absent

    def _is_own(self, job: str) -> bool:
        return self._task is not None and self._task.is_same_dag(job)

    def _read_events(self, name: str, events: list[TableEvent], this_run: list[TableEvent]) -> None:
        for before, event in zip([None, *events], events, strict=False):
            # A name that the same run had only just removed was replaced, and never really gone.
            was_replaced = before is not None and before.action == "removed" and before.run_id == event.run_id
            if event.action == "made" and event.was_absent and not was_replaced:
                self._known_absent[name] = event.at
                is_short_lived = event in this_run and datetime.now(UTC) - event.at < _SHORT_LIVED
                if is_short_lived and before and before.action == "removed":
                    self.work_tables.add(name)
        earlier = [event for event in events if event not in this_run]
        if earlier and earlier[-1].action == "removed" and not (this_run and this_run[0].was_absent is False):
            self._removed_earlier[name] = earlier[-1].at
