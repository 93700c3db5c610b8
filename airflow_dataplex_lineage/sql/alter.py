"""Read an ALTER statement into the ledger."""

from __future__ import annotations

import functools

from airflow_dataplex_lineage.sql.creation import KINDS, RELATIONS
from airflow_dataplex_lineage.sql.flow import Schema
from airflow_dataplex_lineage.sql.ledger import Ledger
from airflow_dataplex_lineage.sql.naming import Name
from airflow_dataplex_lineage.sql.statements import table_path
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor

# First words of the actions that take nothing away.
_HARMLESS = ("set", "reset", "alter", "add", "owner", "enable", "disable", "force", "no", "not", "validate", "cluster",
             "inherit", "of", "replica", "attach", "depends", "rename constraint", "options")  # fmt: skip
_NOT_A_COLUMN = ("constraint", "primary key", "foreign key", "unique", "check", "exclude", "replica")


def read_alter(cursor: Cursor, ledger: Ledger) -> None:
    cursor.take()
    phrase = cursor.accept(*KINDS)
    if not phrase:  # A project, an index, a role or the like.
        if not cursor.at_identifier():
            raise cursor.surprise()
        return
    if cursor.accept("all in tablespace"):
        return
    _Alteration(cursor, ledger, KINDS[phrase]).read()


class _Alteration:
    def __init__(self, cursor: Cursor, ledger: Ledger, kind: str) -> None:
        self._cursor = cursor
        self._ledger = ledger
        self._written_kind = kind
        self._kind = "dataset" if kind == "database" else kind
        self._postgres = cursor.source.postgres
        self._if_exists = bool(cursor.accept("if exists"))
        start = cursor.start
        self._path = table_path(cursor)
        self._written = cursor.source.text[start : cursor.start].strip()
        self._is_temporary = self._kind != "dataset" and ledger.is_temporary(self._path, kind)
        self._renamed_columns: list[tuple[str, str, bool]] = []

    @functools.cached_property
    def _names(self) -> list[Name]:
        """Resolved late, so that a harmless action on a name that cannot be completed raises no alarm."""
        return [] if self._is_temporary else self._ledger.names(self._path, self._written_kind)

    def read(self) -> None:
        cursor = self._cursor
        if self._kind == "routine" and cursor.token == "(":
            cursor.skip()
        if self._kind not in RELATIONS and cursor.token not in ("rename", "drop", "set"):
            return
        for index, action in enumerate(cursor.items()):
            # A comma inside STRUCT<...> or a list of settings also cuts here, and leaves a piece that is no action.
            if not self._read_action(action) and not index:
                raise action.surprise()
            # A lost comma or semicolon must not hide a destructive action behind a harmless one.
            action.skip_to("drop", "rename", "alter")
            action.expect_end()
        for old, _, _ in self._renamed_columns:  # All at once, so that two can swap their names.
            for name in self._names:
                self._ledger.drop_column(name, self._kind, old, effect="rename")
        for _, new, if_exists in self._renamed_columns:
            for name in () if if_exists else self._names[:1]:
                self._ledger.add_column(name, new)

    def _read_action(self, action: Cursor) -> bool:
        if action.accept("set options"):
            self._set_options(action.group())
        elif verb := action.accept("rename to", "set schema"):
            self._move(action, verb)
        elif action.accept("drop"):
            self._drop(action)
        elif action.accept("detach partition"):
            self._note("detach partition")
        elif action.accept("add"):
            self._add(action)
        elif action.accept("alter column", "alter"):
            self._alter_column(action)
        elif not action.accept(*_HARMLESS):
            if not action.accept("rename"):
                return False
            self._rename_column(action)
        return True

    def _note(self, effect: str, column: str | None = None) -> None:
        try:
            names = self._names
        except CannotReadError as error:
            self._ledger.note_unnamed(f"ALTER: {error}")
            return
        for name in names:
            self._ledger.record(effect, name, self._kind, column)

    def _set_options(self, options: Cursor) -> None:
        for option in options.items():
            key = option.identifier().lower() if option.token else ""
            if key:
                option.expect("=")
            if option.accept("null", "cast ( null as timestamp )") and not option.token:
                continue
            if key == "expiration_timestamp":
                for name in self._names:
                    self._ledger.expire(name, self._kind)
            elif key == "partition_expiration_days":
                self._note("expire partitions")

    def _move(self, action: Cursor, verb: str) -> None:
        new = action.path()
        action.expect_end()
        ledger = self._ledger
        if self._kind == "type":
            return
        if self._is_temporary:
            ledger.is_temporary(self._path, self._kind, dropping=True)
            ledger.create_temporary(new[-1], self._kind)
        for name in self._names:
            if self._kind == "dataset":  # Every table in it loses its name, whatever takes the schema's place.
                ledger.drop(name, self._kind, cascade=True, effect="rename")
                continue
            defaults = ledger.flow.defaults
            path = new
            if verb == "set schema":
                path = [*new, self._path[-1]]
                ledger.fill_dataset(defaults.names(new, "dataset")[0])
            if len(path) == 1:
                path = [*defaults.path_of(name)[:-1], *path]
            schema = Schema(f"SELECT * FROM {self._written}", defaults.scope) if self._kind in RELATIONS else None
            ledger.rename(name, defaults.names(path, self._kind)[0], self._kind, schema, if_exists=self._if_exists)

    def _drop(self, action: Cursor) -> None:
        if self._kind == "type":
            action.expect("constraint", "not null", "default")
            return
        lesser = ("constraint", "primary key", *(() if self._postgres else ("replica",)))
        if phrase := action.accept(*lesser):
            action.skip_to("cascade")
            if action.token:  # A view that groups by a primary key goes with it.
                raise CannotReadError("CASCADE takes whatever depends on the constraint. Drop each object by name.")
            self._note(f"drop {phrase}")
            return
        if not action.accept("column") and not self._postgres:
            raise action.surprise()
        action.accept("if exists")
        column = action.identifier()
        cascade = action.accept("cascade", "restrict") == "cascade"
        action.expect_end()
        for name in self._names:
            self._ledger.drop_column(name, self._kind, column, cascade=cascade)

    def _add(self, action: Cursor) -> None:
        is_column = action.accept("column") or (self._postgres and not action.accept(*_NOT_A_COLUMN))
        if_absent = bool(action.accept("if not exists"))
        try:
            if is_column:
                column = action.identifier()
                for name in self._names[:1]:
                    self._ledger.add_column(name, column, if_absent=if_absent)
        except CannotReadError:
            pass  # A column that we fail to see added only leaves its drop breaking.

    def _alter_column(self, action: Cursor) -> None:
        action.accept("if exists")
        column = action.identifier()
        if action.accept("set data type", "type"):
            self._note("retype", column)
        elif phrase := action.accept("drop not null", "drop default", "drop identity", "drop expression"):
            self._note(phrase, column)

    def _rename_column(self, action: Cursor) -> None:
        if self._kind == "type" and action.accept("value"):
            return
        action.accept("column")
        if_exists = bool(action.accept("if exists"))
        old = action.identifier()
        action.expect("to")
        self._renamed_columns.append((old, action.identifier(), if_exists))
        action.expect_end()
