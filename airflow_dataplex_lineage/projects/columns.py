"""The columns of a project's tables: before its next run, and as one node's SQL would make them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.projects.model import Node, OnSchemaChange, Project, text_of

Columns = tuple[sql.Column, ...]


class Table(NamedTuple):
    """A table or view that exists."""

    columns: Columns | None
    """``None`` if they are not known."""
    is_view: bool = False


#: Looks some tables up in the warehouse, side by side. One that does not exist is ``None``.
LookUp = Callable[[Collection[str]], Mapping[str, Table | None]]


def columns_of(project: Project, node: Node, find: Callable[[str], Sequence[sql.Column] | None]) -> sql.QueryColumns:
    """Work out the columns that a node's own SQL gives. ``find`` gives those of the tables that it reads."""
    if node.kind == "seed":
        return sql.QueryColumns(node.added_columns or None, "Its CSV file is not at hand")
    scope = project.scope_of(node)
    if node.kind == "operation":
        columns = sql.columns_after(text_of(node), scope, find).get(str(node.table))
        return sql.QueryColumns(columns, "Its script does not show which columns it leaves", parsed=False)
    if not node.query:
        return sql.QueryColumns(None, "It is not written in SQL", parsed=False)
    result = sql.infer_columns(node.query, scope, find)
    return result._replace(columns=result.columns and (*result.columns, *node.added_columns))


class TablesBefore:
    """Every table as it is before the run: as the base project builds it, or else as the warehouse has it."""

    def __init__(self, base: Project | None, look_up: LookUp) -> None:
        self._base = base
        self._look_up = look_up
        self._built: dict[str, Table] = {}
        self._started: set[str] = set()

    def columns(self, table: str) -> Columns | None:
        found = self.get(table)
        return found.columns if found else None

    def get(self, table: str) -> Table | None:
        if not self._base or table not in self._base.builders:
            return self._live(table)
        # A chain of models can be deeper than Python's stack, so a model's declared inputs are worked out first.
        waiting, builders = [table], self._base.builders
        while waiting:
            if waiting[-1] not in self._started:
                self._started.add(waiting[-1])
                inputs = self._base.declared_inputs(builders[waiting[-1]])
                self._look_up([name for name in inputs if name not in builders])
                waiting += [name for name in inputs if name in builders and name not in self._started]
            elif (name := waiting.pop()) not in self._built:
                self._built[name] = Table(None)  # For a model that reads itself.
                self._built[name] = self._build(self._base, builders[name])
        return self._built[table]

    def _live(self, table: str) -> Table | None:
        return self._look_up([table])[table]

    def _build(self, base: Project, node: Node) -> Table:
        # A seed's file may be the new one, and an incremental table keeps columns that its SQL no longer has.
        needs_warehouse = node.kind == "seed" or node.on_schema_change is not OnSchemaChange.REPLACE
        if needs_warehouse and (live := self._live(str(node.table))):
            return live
        columns = columns_of(base, node, self.columns).columns
        if columns and all(column.type for column in columns):
            return Table(columns, node.is_view)
        live_columns = (self._live(str(node.table)) or Table(None)).columns
        by_name = {column.name.lower(): column for column in live_columns or ()}
        typed = tuple(column if column.type else by_name.get(column.name.lower(), column) for column in columns or ())
        return Table(typed or live_columns, node.is_view)


def after_build(node: Node, old: Table | None, new: Columns, tool: str) -> Columns | str:
    """Return the columns that a node's table has once its query's rows are stored, or why storing them fails."""
    names = {column.name.lower() for column in new}
    if missing := [name for name in node.required_columns if name.lower() not in names]:
        return f"Its configuration names the column {missing[0]}, which it no longer has"
    if node.contract is not None and (different := sorted(names ^ set(map(str.lower, node.contract)))):
        return f"Its columns differ from its contract in {', '.join(different)}"
    if old and node.is_view and not old.is_view and tool == "dbt":
        return "dbt does not replace a table with a view, unless it runs with --full-refresh"
    policy = node.on_schema_change
    if policy in (OnSchemaChange.REPLACE, OnSchemaChange.SYNC) or not old or not old.columns or old.is_view:
        return new
    changes = sql.compare_columns(old.columns, new)
    old_names = {column.name.lower() for column in old.columns}
    added = tuple(column for column in new if column.name.lower() not in old_names)
    # Rows with fewer columns can be appended, but not rows with another type or another shape of struct.
    refused = [c.path for c in changes if policy is not OnSchemaChange.APPEND or c.new_type or "." in c.path]
    refused += [column.name for column in added if policy is OnSchemaChange.FAIL]
    if refused:
        return f"Its table is built incrementally, and refuses the change to {', '.join(refused)}"
    return (*old.columns, *added) if policy is OnSchemaChange.APPEND else old.columns
