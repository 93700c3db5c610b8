"""Read one DDL or DML statement other than ALTER, and tell the tracker what it does."""

from __future__ import annotations

import re
from collections.abc import Callable

from airflow_dataplex_lineage.sql.creation import KINDS, RELATIONS, read_creation, read_definition, schema_query
from airflow_dataplex_lineage.sql.flow import Schema
from airflow_dataplex_lineage.sql.naming import Name, resource_fqn
from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Cursor
from airflow_dataplex_lineage.sql.tracker import ChangeTracker

# Dropping one of these takes no name from a reader.
_ON_A_TABLE = ("row access policy", "all row access policies", "search index", "vector index", "trigger", "policy")
_RESOURCES = ("data_policy", "connection", "capacity", "reservation", "assignment")
_HARMLESS_DROPS = ("index", "role", "user", "group", "statistics", "publication", "subscription", "event trigger",
                   "rule", "tablespace", "extension", "server", "cast", "collation", "operator", "event",
                   "prepare")  # fmt: skip
_MERGE_ACTION = re.compile(r"\bthen\s++(?:update|delete)\b")
_ON_COMMIT_DROP = re.compile(r"commit\s++drop\b")
_UPSERT = re.compile(r"\b(?:do|duplicate\s++key)\s++update\b")
_DML_IN_WITH = re.compile(r"[()]\s*+(?=(?:delete\s++from|update|merge\s++into)\s)")


def read_drop(cursor: Cursor, tracker: ChangeTracker) -> None:
    cursor.take()
    cursor.skip_modifiers()
    if cursor.accept("temporary"):  # MySQL then touches no other table.
        cursor.expect("table", "tables")
        cursor.accept("if exists")
        for item in cursor.items():
            tracker.is_temporary(item.path(), "table", dropping=True)
    elif phrase := cursor.accept(*KINDS):
        _drop_objects(cursor, tracker, KINDS[phrase])
    elif phrase := cursor.accept(*_ON_A_TABLE):
        cursor.skip_to("on")
        if phrase == "trigger" and not cursor.token:  # MySQL and SQLite do not name the table.
            return
        cursor.expect("on")
        try:
            _record(f"drop {phrase}", cursor, tracker)
        except CannotReadError as error:
            tracker.note_unnamed(f"DROP: {error}")
    elif phrase := cursor.accept(*_RESOURCES):
        cursor.accept("if exists")
        tracker.record(f"drop {phrase}", Name(resource_fqn(phrase, cursor.path())), phrase)
    elif cursor.accept("owned"):
        raise CannotReadError("DROP OWNED takes whatever the role owns. Drop each object by name.")
    else:
        phrase = cursor.expect(*_HARMLESS_DROPS)
        cursor.skip_to("cascade")
        if cursor.token and phrase != "index":
            raise CannotReadError("CASCADE takes whatever depends on it. Drop each object by name.")


def _drop_objects(cursor: Cursor, tracker: ChangeTracker, kind: str) -> None:
    cursor.accept("if exists")
    paths: list[list[str]] = []
    while not paths or cursor.accept(","):
        paths.append(cursor.path())
        if kind in ("routine", "database"):  # Its arguments, or WITH (FORCE).
            cursor.accept("with")
            if cursor.token == "(":
                cursor.skip()
    cascade = cursor.accept("cascade constraints", "cascade", "restrict").startswith("cascade") or kind == "database"
    cascade |= kind == "dataset" and cursor.source.dialect.drop_schema_cascades
    cursor.accept("purge")
    cursor.expect_end()
    if kind == "type" and cascade:
        raise CannotReadError("CASCADE takes every column of this type. Drop each column by name.")
    for path in paths:
        for name in tracker.names(path, kind, dropping=True):
            if kind == "type":  # Without CASCADE, PostgreSQL refuses if anything uses it.
                tracker.record("drop", name, kind)
            else:
                tracker.drop(name, "dataset" if kind == "database" else kind, cascade=cascade)


def read_create(cursor: Cursor, tracker: ChangeTracker) -> None:
    creation = read_creation(cursor)
    if creation is None:
        return
    kind = creation.kind
    try:
        path = cursor.path()
        temporary_name, is_in_session = tracker.flow.defaults.temporary_name(path)
        if creation.is_temporary or is_in_session:
            until_commit = bool(_ON_COMMIT_DROP.search(cursor.source.code, cursor.start, cursor.end))
            tracker.create_temporary(temporary_name or path[-1], kind, until_commit=until_commit)
            return
        name = tracker.flow.defaults.names(path, kind)[0]
    except CannotReadError:
        if creation.replaces and not creation.is_temporary:
            raise
        return
    schema = _schema(cursor, tracker) if kind in RELATIONS else None
    kind = "dataset" if kind == "database" else kind
    tracker.create(name, kind, schema, replaces=creation.replaces, if_absent=creation.if_absent)


def _schema(cursor: Cursor, tracker: ChangeTracker) -> Schema | None:
    try:
        definition = read_definition(cursor)
        if definition.model:
            for model in tracker.names(definition.model.copy().path()):
                if (fact := tracker.fact(model, "table")).is_touched:
                    return fact.schema
        query = schema_query(definition)
    except CannotReadError:
        return None
    if not query or HOLE in query or tracker.reads_temporary(query):
        return None
    return Schema(query, tracker.flow.defaults.scope)


def _record(effect: str, cursor: Cursor, tracker: ChangeTracker) -> None:
    for name in tracker.names(cursor.source.dialect.read_table(cursor)):
        tracker.record(effect, name)


def _read_truncate(cursor: Cursor, tracker: ChangeTracker) -> None:
    cursor.accept("truncate table", "truncate")
    for item in cursor.items():
        _record("truncate", item, tracker)


def _read_delete(cursor: Cursor, tracker: ChangeTracker) -> None:
    verb = cursor.take()
    cursor.skip_modifiers()
    cursor.accept("from")
    _record(verb, cursor, tracker)


def _read_merge(cursor: Cursor, tracker: ChangeTracker) -> None:
    if _MERGE_ACTION.search(cursor.source.code, cursor.start, cursor.end):
        cursor.accept("merge into", "merge")
        _record("merge", cursor, tracker)


def _read_insert(cursor: Cursor, tracker: ChangeTracker) -> None:
    if verb := cursor.accept("insert overwrite table", "insert overwrite into", "insert overwrite"):
        _record(verb.split()[1], cursor, tracker)
    elif cursor.accept("replace into", "insert or replace into") or (
        _UPSERT.search(cursor.source.code, cursor.start, cursor.end) and cursor.accept("insert into")
    ):
        _record("update", cursor, tracker)


def _read_with(cursor: Cursor, tracker: ChangeTracker) -> None:
    for match in _DML_IN_WITH.finditer(cursor.source.code, cursor.start, cursor.end):
        inner = Cursor(cursor.source, match.end(), cursor.end)
        _record(inner.accept("delete from", "update", "merge into").partition(" ")[0], inner, tracker)


def _read_load(cursor: Cursor, tracker: ChangeTracker) -> None:
    verb = cursor.accept("load data overwrite", "load data into")
    if cursor.accept("temp table", "temporary table"):
        tracker.create_temporary(cursor.path()[-1])
    elif verb:
        clauses = cursor.copy()
        clauses.skip_to("overwrite", "partitions", "from")
        if verb.endswith("overwrite") and clauses.token == "from":  # The whole table, and its schema with it.
            clauses.skip_to("columns")  # WITH PARTITION COLUMNS adds some that the list leaves out.
            for name in tracker.names(cursor.path()):
                tracker.overwrite(name, None if clauses.token else _schema(cursor, tracker))
        elif verb.endswith("overwrite") or clauses.token == "overwrite":
            _record("overwrite", cursor, tracker)


def read_select_into(cursor: Cursor, tracker: ChangeTracker) -> None:
    """Read ``SELECT ... INTO t``, which creates a table. Inside a routine, the same words fill variables."""
    if cursor.source.code.find("into", cursor.start, cursor.end) < 0:  # Spares most queries a walk of their tokens.
        return
    select = cursor.skip_to("into")
    if cursor.accept("into"):
        is_temporary = cursor.accept("temporary", "temp") or cursor.source.text.startswith("#", cursor.start)
        cursor.accept("unlogged")
        cursor.accept("table")
        path = cursor.path()
        if is_temporary:
            tracker.create_temporary(path[-1])
            return
        query, defaults = f"{select.rest()}\n{cursor.rest()}", tracker.flow.defaults
        schema = None if tracker.reads_temporary(query) else Schema(query, defaults.scope)
        tracker.create(defaults.names(path, "table")[0], "table", schema, replaces=False, if_absent=False)


#: Readers of the statements that are never breaking, by first word.
NON_BREAKING_READERS: dict[str, Callable[[Cursor, ChangeTracker], None]] = {
    "create": read_create,
    "truncate": _read_truncate,
    "delete": _read_delete,
    "update": _read_delete,
    "merge": _read_merge,
    "insert": _read_insert,
    "replace": _read_insert,
    "with": _read_with,
    "load": _read_load,
}
