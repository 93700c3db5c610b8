"""Works out what a project's next run would remove, and which of its own nodes would fail."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.projects.columns import Columns, LookUp, TablesBefore, after_build, columns_of
from airflow_dataplex_lineage.projects.model import Node, OnSchemaChange, Project
from airflow_dataplex_lineage.sql import ColumnUse

# Only a node that makes a table minds a repeated name.
_REPEATED_NAME = "The result has two columns"


class Failure(NamedTuple):
    """A node that fails, or may fail."""

    node: Node
    reason: str
    causes: dict[str, list[str]]
    """The changed columns that it fails on, by table. Empty if the cause is another."""
    is_certain: bool = True
    breaks_view: bool = False
    """Whether it is a view, which then fails for its readers too. A table only keeps its old rows."""


@dataclass
class NextRun:
    """What running a whole project would do."""

    project: Project
    changed_columns: dict[str, list[sql.ColumnChange]] = field(default_factory=dict)
    removed_tables: dict[str, str] = field(default_factory=dict)
    """Tables that nothing builds any more, each with the file of the model that did."""
    failures: list[Failure] = field(default_factory=list)
    not_built: set[str] = field(default_factory=set)
    """The ids of the nodes that fail, and of those that the tool then skips."""
    scripts: list[tuple[Node, str]] = field(default_factory=list)
    """Hooks and operations that are new or edited, and so may destroy something."""
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def plan_next_run(project: Project, base: Project | None, look_up: LookUp) -> NextRun:
    """Compare a project, under its production names, with its base or else with the warehouse."""
    return _Planner(project, base, look_up).plan()


class _Planner:
    def __init__(self, project: Project, base: Project | None, look_up: LookUp) -> None:
        self._project, self._base, self._look_up = project, base, look_up
        self._before = TablesBefore(base, look_up)
        self._run = NextRun(project)
        self._after: dict[str, Columns] = {}  # The tables whose columns differ after the run.
        self._affected: dict[Node, list[str]] = {}  # Each node that may read one of those, with which.

    def plan(self) -> NextRun:
        project = self._project
        if not self._base:
            self._look_up([node.table for node in project.nodes.values() if node.table and node.kind != "assertion"])
        for node in project.in_run_order():
            if not self._run.not_built.isdisjoint(node.depends_on):
                self._run.not_built.add(node.id)
            old = self._old_self(node)
            is_edited = not old or _definition(old) != _definition(node)
            if node.kind != "exposure" and (is_edited or node in self._affected):
                self._run.scripts += [(node, text) for text in node.scripts if not old or text not in old.scripts]
                self._try(node, old, self._affected.get(node, []))
        # A model that becomes a source has been handed over to another project.
        sources = {node.table for node in project.nodes.values() if node.kind == "source"}
        disabled = {node.table or "": node for node in project.nodes.values() if node.is_disabled and not self._base}
        for table, node in {**disabled, **(self._base.builders if self._base else {})}.items():
            if table and table not in project.builders and table not in sources:
                self._run.removed_tables[table] = node.file
        return self._run

    def _old_self(self, node: Node) -> Node | None:
        if not self._base:
            return None
        return self._base.builders.get(str(node.table)) if node.builds_table else self._base.nodes.get(node.id)

    def _columns_after(self, table: str) -> Columns | None:
        return self._after.get(table) or self._before.columns(table)

    def _try(self, node: Node, old: Node | None, inputs: Sequence[str]) -> None:
        """Work out what one node does, given the changed tables that it may read."""
        if not node.builds_table and not (inputs or self._base):
            return
        if node.looks_up_columns and node.builds_table:
            if losing := [table for table in inputs if table in self._run.changed_columns]:
                self._cannot_tell(node, f"Its SQL was written from the columns that {losing[0]} has today")
                return
            if old and old.checksum == node.checksum and self._project.is_renamed:
                return  # Its inputs may not be built for that target, and then it compiled without their columns.
        result = columns_of(self._project, node, self._columns_after)
        failure = self._failure_of_query(node, old, result, inputs) or self._failure_of_scripts(node, result, inputs)
        if node.builds_table and not (failure and failure.is_certain):
            failure = self._build(node, result) or failure
        if failure:
            self._run.failures.append(failure)
            if failure.is_certain:
                self._run.not_built.add(node.id)

    def _failure_of_query(
        self, node: Node, old: Node | None, result: sql.QueryColumns, inputs: Sequence[str]
    ) -> Failure | None:
        errors = [error for error in result.errors if node.builds_table or not error.startswith(_REPEATED_NAME)]
        if not errors and not (inputs and result.unchecked_calls):
            return None
        # The same SQL on the old tables shows which errors come from the change to its inputs.
        today = columns_of(self._project, node, self._before.columns) if inputs else result
        causes = self._causes(node, inputs)
        if caused := [error for error in errors if error not in today.errors]:
            table = self._before.get(str(node.table)) if node.builds_table else None
            return Failure(node, "; ".join(caused), causes, breaks_view=bool(table and table.is_view))
        old = old or (self._base.nodes.get(node.id) if self._base else None)  # Its table may have moved.
        known = columns_of(self._base, old, self._before.columns).errors if self._base and old else ()
        if own := [error for error in errors if error not in known]:
            # With no base to compare, or with variables from a script, the error may be our misreading.
            return Failure(node, "; ".join(own), {}, is_certain=bool(self._base) and not node.scripts)
        if causes and (calls := sorted(result.unchecked_calls - today.unchecked_calls)):
            return Failure(node, f"It now calls {calls[0]}, which may not be valid", causes, is_certain=False)
        return None

    def _failure_of_scripts(self, node: Node, result: sql.QueryColumns, inputs: Sequence[str]) -> Failure | None:
        """Judge what the type checker did not see by the columns that it names: hooks, Python and unparsed SQL."""
        if result.parsed and not (node.scripts or node.unrendered_hooks):
            return None
        parts = (*node.scripts, *([node.query] if node.query and not result.parsed else ()))
        query = sql.read_query("\n;\n".join(parts), self._project.scope_of(node))
        read = {*query.tables, *query.written, *query.unexplained}
        is_opaque = not query.parsed or not (node.query or node.scripts)
        causes: dict[str, list[str]] = {}
        is_certain = False
        for table in inputs:
            if not (is_opaque or table in read or self._project.hooks_may_use(node, table)):
                continue
            for change in self._run.changed_columns.get(table, ()):
                if (use := query.use_of(table, change.path)) in (ColumnUse.NAMED, ColumnUse.UNSURE):
                    causes.setdefault(table, []).append(change.path)
                    is_certain |= use is ColumnUse.NAMED and not change.new_type
        reason = "It uses a column that goes" if is_certain else "It could not be checked, and may use what changes"
        return Failure(node, reason, causes, is_certain) if causes else None

    def _causes(self, node: Node, inputs: Collection[str]) -> dict[str, list[str]]:
        """Return the changed columns that a node names, or else those that reach it through a star."""
        query, changed = self._project.read(node), self._run.changed_columns
        uses = {
            (table, change.path): query.use_of(table, change.path)
            for table in inputs
            for change in (changed.get(table, ()) if table in query.tables else ())
        }
        named = [key for key, use in uses.items() if use in (ColumnUse.NAMED, ColumnUse.UNSURE)]
        causes: dict[str, list[str]] = {}
        for table, path in named or [key for key, use in uses.items() if use is ColumnUse.STAR]:
            causes.setdefault(table, []).append(path)
        return causes

    def _build(self, node: Node, result: sql.QueryColumns) -> Failure | None:
        table = str(node.table)
        old = self._before.get(table)
        if result.columns is None:
            if node.kind == "seed" and not self._base:
                self._run.notes.append(f"The seed {node.short_name} was not compared, as its file is not at hand.")
            elif old or not result.parsed:
                self._cannot_tell(node, result.reason)
            return None
        after = after_build(node, old, result.columns, self._project.tool)
        if isinstance(after, str):
            return Failure(node, after, self._causes(node, self._affected.get(node, ())))
        if node.id in self._run.not_built:
            return None
        if old and old.columns is None:
            self._cannot_tell(node, "The columns that it has today are not known")
        before = (old and old.columns) or ()
        if node.on_schema_change is OnSchemaChange.APPEND:
            unfilled = (change.path for change in sql.compare_columns(before, result.columns))
            self._run.notes += [f"The column {path} of {table} stays, but is no longer filled." for path in unfilled]
        if changes := sql.compare_columns(before, after):
            self._run.changed_columns[table] = changes
        if changes or _names(before) != _names(after):
            self._after[table] = after
            for reader in self._project.possible_readers(table):
                if reader is not node:
                    self._affected.setdefault(reader, []).append(table)
        return None

    def _cannot_tell(self, node: Node, reason: str) -> None:
        remedy = "Compare its columns yourself and set accept_unknown."
        remedy += "" if self._base else " With a base, only the models that an edit reaches need to be read."
        self._run.gaps.append(Gap(f"The columns of {self._project.describe(node)} cannot be told. {reason}.", remedy))


def _definition(node: Node) -> tuple[object, ...]:
    """Return what decides a node's columns and whether it runs."""
    code = node.query if node.query is not None else node.checksum
    seed_types = [column for column in node.added_columns if column.type]
    return code, seed_types, node.scripts, node.is_view, node.on_schema_change, node.required_columns, node.contract


def _names(columns: Columns) -> list[object]:
    return [(column.name.lower(), _names(column.fields)) for column in columns]
