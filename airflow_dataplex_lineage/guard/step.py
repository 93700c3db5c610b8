"""One request of a task, or several that are known together, as it is read into a request for an audit."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.guard.afterwards import Pending
from airflow_dataplex_lineage.guard.arming import Guard
from airflow_dataplex_lineage.guard.own_tables import TaskTables
from airflow_dataplex_lineage.impact.replacements import RELATIONS, Columns, Replacement, compare_script, replaced_by
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.warehouses import Warehouse, Warehouses


class Step:
    """Collects what the step removes, replaces and creates."""

    def __init__(self, guard: Guard, request: AuditRequest, warehouses: Warehouses, tables: TaskTables) -> None:
        self.request, self.warehouses, self.tables = request, warehouses, tables
        #: The replacements to compare once they have happened.
        self.pending: list[Pending] = []
        self._guard = guard
        self._free: set[str] = set()
        self._gone: set[str] = set()

    @property
    def is_empty(self) -> bool:
        """Whether it removes, replaces and creates nothing."""
        return self.request.is_empty and not (self.request.created or self.request.compared or self._free)

    @contextlib.contextmanager
    def noting_gaps(self) -> Iterator[None]:
        """Turn a failed call into a gap."""
        try:
            yield
        except ServiceError as error:
            self.request.gaps.append(Gap.from_error(error))

    def compares(self, name: str, kind: str) -> bool:
        """Tell whether to compare the columns of this replaced table or view. With ``routine``, it is audited whole."""
        is_wanted = (kind != "table" or self._guard.replaced_tables) and self._guard.mode != "record"
        return is_wanted and not self._guard.routine and name not in self.tables.work_tables

    def add_script(
        self,
        text: str,
        scope: sql.Scope,
        warehouse: Warehouse,
        probe: Callable[[str, sql.Scope], Columns | None] | None = None,
    ) -> None:
        """Add a script. ``probe`` gives a query's columns, in place of the warehouse."""
        script = warehouse.read_script(text, scope, strict=False)
        self.request.add_script(script)
        replaced = replaced_by(script)
        names = [name for name, kind in replaced.items() if self.compares(name, kind)]
        for replacement in compare_script(text, script, scope, warehouse, names, probe):
            self.add_replacement(replacement)
        self.add_creations(script.may_create - set(names), warehouse)

    def add_replacement(self, replacement: Replacement) -> None:
        """Add the columns that a replacement is known to break."""
        (self.tables.found if replacement.before is not None else self._free).add(replacement.name)
        self.request.add_replacement(replacement)
        if not replacement.is_certain:
            self.pending.append(Pending.now(replacement))
            self.request.notes.append(f"The new columns of {replacement.name} are compared once it has been replaced.")

    def add_creations(self, names: Iterable[str], warehouse: Warehouse) -> None:
        """Add tables that the step creates unless they exist."""
        self._free |= self.tables.free_names(names, warehouse)

    def add_removed(self, targets: Iterable[Target], kind: str = "table") -> None:
        """Add names that go. Removing one partition is not breaking."""
        self.request.changes += [
            sql.Change(0, "drop", name, column, not partition, kind, partition=partition)
            for name, column, partition, _ in targets
        ]

    def request_to_audit(self) -> AuditRequest:
        """Return the request, less what it does to the task's own work tables."""
        request = self.request
        own = (self.tables.work_tables | self._free) - self.tables.removed
        return dataclasses.replace(
            request,
            changes=[change for change in request.changes if change.target not in own or not self._is_audited(change)],
            created=request.created | self.tables.made.keys(),
        )

    def _is_audited(self, change: sql.Change) -> bool:
        return change.breaking or self.request.audit_all_changes

    def find_gone(self) -> None:
        """Look which of the names that the step removes do not exist, as with ``DROP TABLE IF EXISTS``."""
        names = {
            one.target for one in self.request.changes if one.breaking and one.kind in RELATIONS and not one.column
        }
        for warehouse in self.warehouses if self.warehouses.may_ask else ():
            self._gone |= warehouse.missing(list(filter(warehouse.holds, names - self.tables.work_tables - self._free)))

    def note_done(self) -> None:
        """Take note that the step has been carried out."""
        changes = [change for change in self.request.changes if change.target not in self._gone]
        self.tables.note_done(changes, self.request.created, self._free)
