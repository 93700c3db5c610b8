"""Follows a script's statements, to learn which columns it leaves each table with."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from airflow_dataplex_lineage.sql.blocks import OPENERS, Kind, segments
from airflow_dataplex_lineage.sql.creation import KINDS, RELATIONS, read_creation
from airflow_dataplex_lineage.sql.dynamic import executed_texts
from airflow_dataplex_lineage.sql.naming import Defaults, Name, Scope
from airflow_dataplex_lineage.sql.schemas.definitions import altered, defined_columns
from airflow_dataplex_lineage.sql.schemas.model import Column, Columns, LiveColumns
from airflow_dataplex_lineage.sql.schemas.queries import columns_of_query
from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Cursor, Source

_MAX_NESTING = 5
_MAX_CALLS = 200
_TEMPORARY = "temporary:"
_JUMPS = ("return", "leave", "break", "continue", "iterate", "exit")
_CHANGES_NO_COLUMN = ("select", "with", "insert", "update", "delete", "merge", "truncate", "export", "grant", "revoke")

#: The tables that the script has touched. ``None`` means that the columns cannot be told.
_Tables = dict[str, Columns | Literal["dropped"] | None]


def columns_after(
    script: str, scope: Scope, live: LiveColumns, *, procedure_body: Callable[[str], str | None] | None = None
) -> dict[str, Columns | None]:
    """Return the columns that a script leaves in each table or view that it creates or alters, by FQN.

    ``None`` means that they cannot be told. Temporary tables, and tables that end up dropped, are left out. Where the
    script has branches, the answer is the columns that every branch leaves. No text makes it raise; ``live`` may.

    :param live: Gives a table's columns before the script runs. It is asked at most once for each table.
    :param procedure_body: As for :func:`find_changes`. After a call that cannot be followed, no table is trusted.
    """
    walker = _Walker(scope.defaults(), functools.cache(live), procedure_body)
    walker.run(script)
    tables = walker.tables.items()
    return {name: columns for name, columns in tables if columns != "dropped" and not name.startswith(_TEMPORARY)}


@dataclass
class _Block:
    entry: _Tables
    defaults: Defaults
    always_runs: bool
    exits: list[_Tables] = field(default_factory=list)
    """The tables at the end of each earlier branch, and at each jump."""
    midway: list[_Tables] = field(default_factory=list)
    """The tables after each statement that changed one. An exception handler may start from any of these."""


class _Walker:
    def __init__(self, defaults: Defaults, live: LiveColumns, bodies: Callable[[str], str | None] | None) -> None:
        self.tables: _Tables = {}
        self._defaults = defaults
        self._dialect = defaults.scope.dialect
        self._live = live
        self._trusts_live = True
        self._procedure_body = bodies
        self._blocks: list[_Block] = []
        self._nesting = self._calls = 0

    def run(self, text: str, *, in_body: bool = False) -> None:
        self._calls += 1
        source = Source(text, self._dialect)
        if source.unclosed is not None or self._nesting > _MAX_NESTING or self._calls > _MAX_CALLS:
            self._forget_everything()
            return
        self._nesting += 1
        callers, self._blocks = self._blocks, [_Block({}, self._defaults, always_runs=True)]
        definition_depth = None  # Inside a procedure's definition, which does not run here.
        for kind, cursor, _ in segments(source, in_body=in_body):
            if definition_depth is not None:
                definition_depth += (kind in OPENERS) - (kind is Kind.END)
                definition_depth = definition_depth or None
            elif kind is Kind.DEFINITION:
                definition_depth, self._procedure_body = 0, None  # What the warehouse holds may now be out of date.
            elif kind is Kind.STATEMENT:
                self._statement(cursor, in_body)
            else:
                self._control(kind)
        while self._blocks:
            self._close_block()
        self._blocks = callers
        self._nesting -= 1

    def _control(self, kind: Kind) -> None:
        block = self._blocks[-1]
        if kind in OPENERS:
            self._blocks.append(_Block(dict(self.tables), self._defaults, always_runs=kind is Kind.BLOCK))
        elif kind is Kind.TEMPLATE:
            self._forget_everything()
        elif kind is Kind.END and self._blocks[1:]:
            self._close_block()
        elif kind in (Kind.OTHER_BRANCH, Kind.LAST_BRANCH, Kind.HANDLER):
            block.exits.append(self.tables)
            block.always_runs |= kind is Kind.LAST_BRANCH
            self.tables = self._common([block.entry, *block.midway]) if kind is Kind.HANDLER else dict(block.entry)
            self._defaults = self._defaults.either(block.defaults)

    def _close_block(self) -> None:
        block = self._blocks.pop()
        if block.exits or not block.always_runs:
            self.tables = self._common([*([] if block.always_runs else [block.entry]), *block.exits, self.tables])
            self._defaults = self._defaults.either(block.defaults)

    def _common(self, paths: list[_Tables]) -> _Tables:
        """Return what holds where several paths through the script meet."""
        common: _Tables = {}
        for name in {name: None for path in paths for name in path}:
            versions = [path[name] for path in paths if name in path and path[name] != "dropped"]
            known = [columns for columns in versions if isinstance(columns, tuple)]
            if not versions or len(known) < len(versions):
                common[name] = None if versions else "dropped"
                continue
            is_untouched_somewhere = any(name not in path for path in paths) and not name.startswith(_TEMPORARY)
            before = self._live(name) if is_untouched_somewhere else None
            columns = functools.reduce(_shared_columns, known)
            # A path that leaves the table alone limits the names. The types that matter are the new ones.
            common[name] = _shared_columns(columns, before, compare_types=False) if before else columns
        return common

    def _statement(self, cursor: Cursor, in_body: bool) -> None:
        whole, word = cursor.copy(), cursor.token
        readers = {
            "create": self._create,
            "drop": self._drop,
            "alter": self._alter,
            "rename": self._rename,
            "load": self._load,
            "call": self._call,
            "do": self._call,
            "execute": self._execute,
        }
        try:
            if word in readers:
                readers[word](cursor)
                for block in self._blocks[1:]:
                    block.midway.append(dict(self.tables))
            elif word == "select" and self._dialect.select_into_creates and not in_body:
                self._select_into(cursor)
            elif word in _JUMPS:
                for block in self._blocks:
                    block.exits.append(dict(self.tables))
            elif word in ("rollback", "abort") and self._dialect.has_transactional_ddl:
                self.tables = dict.fromkeys(self.tables)
        except CannotReadError:
            self._forget_everything()
        self._defaults = self._defaults.after(whole)

    def _forget_everything(self) -> None:
        self.tables = dict.fromkeys(self.tables)
        self._trusts_live = False

    def _columns(self, name: str) -> Columns | None:
        if name in self.tables:
            columns = self.tables[name]
            return columns if isinstance(columns, tuple) else None
        found = self._live(name) if self._trusts_live and not name.startswith(_TEMPORARY) else None
        return None if found is None else tuple(found)

    def _exists(self, name: str) -> bool:
        return self.tables[name] != "dropped" if name in self.tables else self._columns(name) is not None

    def _existing(self, path: list[str]) -> Name:
        """Return the table that a path means here: a temporary one, or the first on the search path."""
        temporary, surely = self._defaults.temporary_name(path)
        if surely or self._exists(f"{_TEMPORARY}{temporary}"):
            return Name(f"{_TEMPORARY}{temporary}")
        names = self._defaults.names(path, "table")
        return next((name for name in names if len(names) == 1 or self._exists(name.fqn)), names[0])

    def _new(self, path: list[str], is_temporary: bool) -> str:
        temporary, surely = self._defaults.temporary_name(path)
        if is_temporary or surely:
            return f"{_TEMPORARY}{temporary or path[-1]}"
        return self._defaults.names(path, "table")[0].fqn

    def _find_table(self, path: list[str]) -> Columns | None:
        try:
            return self._columns(self._existing(path).fqn)
        except CannotReadError:
            return None

    def _create(self, cursor: Cursor) -> None:
        creation = read_creation(cursor)
        if not creation or creation.kind not in RELATIONS:
            self._procedure_body = None if creation and creation.kind == "routine" else self._procedure_body
            return
        name = self._new(cursor.path(), creation.is_temporary)
        if creation.if_absent and (self._exists(name) or not self._trusts_live):
            self.tables[name] = self._columns(name)
        else:
            self.tables[name] = defined_columns(cursor, self._find_table)

    def _select_into(self, cursor: Cursor) -> None:
        select = cursor.skip_to("into") if cursor.source.code.find("into", cursor.start, cursor.end) >= 0 else None
        if select and cursor.accept("into"):
            is_temporary = bool(cursor.accept("temporary", "temp"))
            cursor.accept("unlogged")
            cursor.accept("table")
            name = self._new(cursor.path(), is_temporary)
            query = f"{select.rest()}\n{cursor.rest()}"
            self.tables[name] = columns_of_query(query, self._dialect, self._find_table).columns

    def _load(self, cursor: Cursor) -> None:
        if verb := cursor.accept("load data overwrite", "load data into"):
            is_temporary = bool(cursor.accept("temp table", "temporary table"))
            name = self._new(cursor.path(), is_temporary)
            clauses = cursor.copy()
            clauses.skip_to("partitions", "from")
            if (verb.endswith("overwrite") and clauses.token == "from") or not self._exists(name):
                self.tables[name] = defined_columns(cursor, self._find_table)

    def _drop(self, cursor: Cursor) -> None:
        cursor.take()
        cursor.skip_modifiers()
        cursor.accept("temporary")
        kind = KINDS.get(cursor.accept(*KINDS))
        cursor.accept("if exists")
        if kind in ("dataset", "database"):  # Its tables go too, and a later CREATE IF NOT EXISTS then takes effect.
            self._forget_everything()
        for item in cursor.items() if kind in RELATIONS else ():
            if not (name := self._existing(item.path())).partition:
                self.tables[name.fqn] = "dropped"

    def _alter(self, cursor: Cursor) -> None:
        cursor.take()
        cursor.skip_modifiers()
        kind = KINDS.get(cursor.accept(*KINDS))
        if kind == "dataset" and "rename" in cursor.source.code[cursor.start : cursor.end]:
            self._forget_everything()
        if kind not in RELATIONS:
            return
        if_exists = cursor.accept("if exists")
        name = self._existing(self._dialect.read_table(cursor))
        if if_exists and self._trusts_live and not self._exists(name.fqn):
            return
        if verb := cursor.accept("rename to", "rename as", "set schema"):
            self._move(name, [*cursor.path(), *(name.parts[-1:] if verb == "set schema" else ())])
        elif cursor.token == "as":
            self.tables[name.fqn] = defined_columns(cursor, self._find_table)
        elif change := altered(cursor):
            before = self._columns(name.fqn)
            self.tables[name.fqn] = None if before is None else change(before)

    def _rename(self, cursor: Cursor) -> None:
        if cursor.accept("rename table", "rename tables"):
            for item in cursor.items():
                name = self._existing(item.path())
                item.expect("to")
                self._move(name, item.path())

    def _move(self, old: Name, path: list[str]) -> None:
        if len(path) == 1 and self._dialect.rename_keeps_schema:
            path = [*old.parts[:-1], *path]
        columns = self._columns(old.fqn)
        self.tables[old.fqn] = "dropped"
        self.tables[self._new(path, old.fqn.startswith(_TEMPORARY))] = columns

    def _execute(self, cursor: Cursor) -> None:
        before, outcomes = self.tables, []
        for text in executed_texts(cursor):
            self.tables = dict(before)
            start = Source(text, self._dialect).cursor().token
            if HOLE in text and not (start in _CHANGES_NO_COLUMN and ";" not in text.rstrip("; \n")):
                self._forget_everything()
            self.run(text)
            outcomes.append(self.tables)
        self.tables = self._common(outcomes)

    def _call(self, cursor: Cursor) -> None:
        caller, body = self._defaults, None
        if cursor.take() == "do":
            cursor.accept("language plpgsql")
            body = cursor.string()
        elif self._dialect.is_system_procedure(path := cursor.path()):
            return
        elif self._procedure_body:
            name = caller.names(path, "routine")[0].fqn
            body, self._defaults = self._procedure_body(name), caller.inside(name)
        if body is None:
            self._forget_everything()
        else:
            self.run(body, in_body=True)
        self._defaults = caller


def _shared_columns(first: Columns, second: Sequence[Column], *, compare_types: bool = True) -> Columns:
    others = {column.name.lower(): column for column in second}
    shared = []
    for column in first:
        if other := others.get(column.name.lower()):
            kind = None if compare_types and column.type != other.type else column.type
            fields = _shared_columns(column.fields, other.fields, compare_types=compare_types)
            shared.append(Column(column.name, kind, fields))
    return tuple(shared)
