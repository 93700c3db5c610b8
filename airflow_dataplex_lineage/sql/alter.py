"""Read an ALTER or RENAME statement, and tell the tracker what it does."""

from __future__ import annotations

import functools

from airflow_dataplex_lineage.sql.creation import KINDS, RELATIONS
from airflow_dataplex_lineage.sql.expiry import read_timestamp
from airflow_dataplex_lineage.sql.flow import Schema
from airflow_dataplex_lineage.sql.naming import Name
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor
from airflow_dataplex_lineage.sql.tracker import ChangeTracker


def read_alter(cursor: Cursor, tracker: ChangeTracker) -> None:
    cursor.take()
    cursor.skip_modifiers()
    if phrase := cursor.accept(*KINDS):
        if not cursor.accept("all in tablespace"):
            _Alteration(cursor, tracker, KINDS[phrase]).read()
        return
    # A project, an index, a role or the like is harmless. A kind of table that we do not know is not.
    unknown = cursor.unexpected_token()
    if not cursor.at_identifier() or (cursor.take() and cursor.token in ("table", "view")):
        raise unknown


def read_rename(cursor: Cursor, tracker: ChangeTracker) -> None:
    """Read ``RENAME TABLE a TO b, c TO d``, which renames from left to right."""
    cursor.take()
    if cursor.accept("user", "index"):
        return
    cursor.accept("table", "tables")
    for item in cursor.items():
        alteration = _Alteration(item, tracker, "table")
        item.expect("to")
        alteration.move(item, "rename to")


class _Alteration:
    def __init__(self, cursor: Cursor, tracker: ChangeTracker, kind: str) -> None:
        self._cursor = cursor
        self._tracker = tracker
        self._written_kind = kind
        self._kind = "dataset" if kind == "database" else kind
        self._dialect = cursor.source.dialect
        self._if_exists = bool(cursor.accept("if exists"))
        start = cursor.start
        self._path = self._dialect.read_table(cursor)
        self._written = cursor.source.text[start : cursor.start].strip()
        self._is_temporary = self._kind != "dataset" and tracker.is_temporary(self._path, kind)
        self._drops_columns = False
        self._renamed_columns: list[tuple[str, str, bool]] = []

    @functools.cached_property
    def _names(self) -> list[Name]:
        """Resolved late, so that a harmless action on a name that cannot be completed raises no alarm."""
        return [] if self._is_temporary else self._tracker.names(self._path, self._written_kind)

    def read(self) -> None:
        cursor = self._cursor
        if self._kind == "routine" and cursor.token == "(":
            cursor.skip()
        if self._kind == "view" and cursor.token == "as":  # A new definition, as CREATE OR REPLACE gives.
            cursor.take()
            schema = Schema(cursor.rest(), self._tracker.flow.defaults.scope)
            for name in self._names[:1]:
                self._tracker.create(name, "view", schema, replaces=True, if_absent=False)
            return
        if self._kind not in RELATIONS and cursor.token not in ("rename", "drop", "set"):
            return
        for index, action in enumerate(cursor.items()):
            # A comma inside STRUCT<...> or a list of settings also cuts here, and leaves a piece that is no action.
            if not self._read_action(action) and not (index and self._dialect.has_commas_in_alter_actions):
                raise action.unexpected_token()
            # A lost comma or semicolon must not hide a destructive action behind a harmless one.
            action.skip_to("drop", "rename", "alter")
            action.expect_end()
        for old, _, _ in self._renamed_columns:  # All at once, so that two can swap their names.
            for name in self._names:
                self._tracker.drop_column(name, self._kind, old, effect="rename")
        for _, new, if_exists in self._renamed_columns:
            for name in () if if_exists else self._names[:1]:
                self._tracker.add_column(name, new)

    def _read_action(self, action: Cursor) -> bool:
        if action.accept("set options"):
            self._set_options(action.group())
        elif verb := action.accept("rename to", "rename as", "set schema"):
            self.move(action, verb)
        elif action.accept("drop"):
            self._drop(action)
        elif action.accept("detach partition"):
            self._note("detach partition")
        elif action.accept("add"):
            self._add(action)
        elif action.accept("alter column", "alter"):
            self._alter_column(action)
        elif verb := action.accept("change", "modify"):
            self._redefine_column(action, renames=verb == "change")
        elif action.accept(*self._dialect.harmless_alter_actions):
            pass
        elif action.accept("rename"):
            self._rename(action)
        elif self._drops_columns and not self._dialect.has_commas_in_alter_actions:  # DROP COLUMN a, b
            self._drop_column(action)
        else:
            return False
        return True

    def _note(self, effect: str, column: str | None = None) -> None:
        try:
            names = self._names
        except CannotReadError as error:
            self._tracker.note_unnamed(f"ALTER: {error}")
            return
        for name in names:
            self._tracker.record(effect, name, self._kind, column)

    def _set_options(self, options: Cursor) -> None:
        for option in options.items():
            key = option.identifier().lower() if option.token else ""
            if key:
                option.expect("=")
            value = option.copy()
            if option.accept("null", "cast ( null as timestamp )") and not option.token:
                continue
            if key == "expiration_timestamp":
                for name in self._names:
                    self._tracker.expire(name, self._kind, read_timestamp(value.copy()))
            elif key == "partition_expiration_days":
                self._note("expire partitions")

    def move(self, action: Cursor, verb: str) -> None:
        new = action.path()
        action.expect_end()
        tracker = self._tracker
        if self._kind == "type":
            return
        if self._is_temporary:
            tracker.is_temporary(self._path, self._kind, dropping=True)
            tracker.create_temporary(new[-1], self._kind)
        for name in self._names:
            if self._kind == "dataset":  # Every table in it loses its name, whatever takes the schema's place.
                tracker.drop(name, self._kind, cascade=True, effect="rename")
                continue
            defaults = tracker.flow.defaults
            path = new
            if verb == "set schema":
                path = [*new, self._path[-1]]
                tracker.fill_dataset(defaults.names(new, "dataset")[0])
            if len(path) == 1 and self._dialect.rename_keeps_schema:
                path = [*name.parts[:-1], *path]
            schema = Schema(f"SELECT * FROM {self._written}", defaults.scope) if self._kind in RELATIONS else None
            tracker.rename(name, defaults.names(path, self._kind)[0], self._kind, schema, if_exists=self._if_exists)

    def _drop(self, action: Cursor) -> None:
        if self._kind == "type":
            action.expect("constraint", "not null", "default")
            return
        if phrase := action.accept(*self._dialect.table_parts):
            action.skip_to("cascade")
            if action.token:  # A view that groups by a primary key goes with it.
                raise CannotReadError("CASCADE takes whatever depends on the constraint. Drop each object by name.")
            self._note(f"drop {phrase}")
            return
        if not action.accept("column", "columns") and self._dialect.requires_column_keyword:
            raise action.unexpected_token()
        self._drops_columns = True
        for item in action.group().items() if action.token == "(" else [action]:
            self._drop_column(item)

    def _drop_column(self, action: Cursor) -> None:
        action.accept("if exists")
        column = action.identifier()
        cascade = action.accept("cascade", "restrict") == "cascade"
        action.expect_end()
        for name in self._names:
            self._tracker.drop_column(name, self._kind, column, cascade=cascade)

    def _add(self, action: Cursor) -> None:
        is_column = action.accept("column") or not (
            self._dialect.requires_column_keyword or action.accept(*self._dialect.table_parts)
        )
        if_absent = bool(action.accept("if not exists"))
        try:
            if is_column:
                column = action.identifier()
                for name in self._names[:1]:
                    self._tracker.add_column(name, column, if_absent=if_absent)
        except CannotReadError:
            pass  # A column that we fail to see added only leaves its drop breaking.

    def _alter_column(self, action: Cursor) -> None:
        action.accept("if exists")
        column = action.identifier()
        if action.accept("set data type", "type"):
            self._note("retype", column)
        elif phrase := action.accept("drop not null", "drop default", "drop identity", "drop expression"):
            self._note(phrase, column)

    def _redefine_column(self, action: Cursor, *, renames: bool) -> None:
        """Read MySQL's ``CHANGE old new type`` and ``MODIFY column type``."""
        action.accept("column")
        if_exists = bool(action.accept("if exists"))
        old = (action.group() if action.token == "(" else action).identifier()
        new = action.identifier() if renames else old
        if old.lower() == new.lower():
            self._note("retype", old)
        else:
            self._renamed_columns.append((old, new, if_exists))

    def _rename(self, action: Cursor) -> None:
        if self._kind == "type" and action.accept("value"):
            return
        ahead = action.copy()
        ahead.skip_to("to")
        if not (action.accept("column") or ahead.token):  # MySQL's RENAME new_name.
            self.move(action, "rename to")
            return
        if_exists = bool(action.accept("if exists"))
        old = action.identifier()
        action.expect("to")
        self._renamed_columns.append((old, action.identifier(), if_exists))
        action.expect_end()
