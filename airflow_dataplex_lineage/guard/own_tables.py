"""The tables that one try of a task makes and removes."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable
from datetime import datetime

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.impact.replacements import RELATIONS
from airflow_dataplex_lineage.state.tables import TableLog
from airflow_dataplex_lineage.warehouses import Warehouse


class TaskTables:
    """A table whose name was free until the task made it is a work table. Nothing else can depend on it yet."""

    def __init__(self, started: datetime) -> None:
        self.started = started
        self.work_tables: set[str] = set()
        #: Each table that the task has created or replaced and not removed since, with whether its name was free.
        self.made: dict[str, bool | None] = {}
        #: The names that it has removed, other than its work tables. One that is in ``made`` too has come back.
        self.removed: set[str] = set()
        #: The tables that it found there before it changed them.
        self.found: set[str] = set()

    def free_names(self, names: Iterable[str], warehouse: Warehouse) -> set[str]:
        """Return those of some names, which the task is about to create, that surely do not exist."""
        free: set[str] = set()
        for name in set(names) - self.found - self.work_tables:
            with contextlib.suppress(ServiceError):  # It is then no work table, and its removal is audited.
                (free if warehouse.schema(name) is None else self.found).add(name)
        return free

    def note_created_since_start(self, name: str, created: datetime | None) -> None:
        """Take note of a table that the task wrote to with a job that creates its destination if need be."""
        if created and created >= self.started and name not in self.found | self.removed:
            self.work_tables.add(name)

    def note_done(self, changes: Iterable[sql.Change], created: Collection[str], free: Collection[str]) -> None:
        """Take note of a step that has been carried out.

        :param created: The tables that it starts afresh.
        :param free: The tables that it may create, and that did not exist before.
        """
        self.made |= {name: self.made.get(name, False if name in self.found else None) for name in created}
        self.made |= dict.fromkeys(free, True)
        self.work_tables |= set(free) - self.removed
        for change in changes:
            if change.breaking and change.kind in RELATIONS and change.effect != "expire" and not change.column:
                self.made.pop(change.target, None)
                if change.target not in self.work_tables:
                    self.removed.add(change.target)
                self.work_tables.discard(change.target)

    def save(self, log: TableLog) -> None:
        """Write to the state what later audits of this DAG need to know."""
        log.record_removed(self.removed)
        log.record_made(self.made)
