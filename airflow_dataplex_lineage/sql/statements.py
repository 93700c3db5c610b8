"""Read one DDL or DML statement into the ledger."""

from __future__ import annotations

import re
from collections.abc import Callable

from airflow_dataplex_lineage.sql.creation import KINDS, RELATIONS, read_creation, read_definition, schema_query
from airflow_dataplex_lineage.sql.flow import Schema
from airflow_dataplex_lineage.sql.ledger import Ledger
from airflow_dataplex_lineage.sql.naming import Name, resource_fqn
from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Cursor

# Dropping one of these takes no name from a reader.
_ON_A_TABLE = ("row access policy", "all row access policies", "search index", "vector index", "trigger", "policy")
_RESOURCES = ("data_policy", "connection", "capacity", "reservation", "assignment")
_POSTGRES_HARMLESS = ("index", "role", "user", "group", "statistics", "publication", "subscription", "event trigger",
                      "rule", "tablespace", "extension", "server", "cast", "collation", "operator")  # fmt: skip
_MERGE_ACTION = re.compile(r"\bthen\s++(?:update|delete)\b")
_ON_COMMIT_DROP = re.compile(r"commit\s++drop\b")
_UPSERT = re.compile(r"\bdo\s++update\b")
_DML_IN_WITH = re.compile(r"[()]\s*+(?=(?:delete\s++from|update|merge\s++into)\s)")


def table_path(cursor: Cursor) -> list[str]:
    """Read a name, with what PostgreSQL allows round it."""
    if not cursor.source.postgres:
        return cursor.path()
    cursor.accept("only")
    path = cursor.path()
    cursor.accept("*")
    return path


def read_drop(cursor: Cursor, ledger: Ledger) -> None:
    cursor.take()
    if phrase := cursor.accept(*KINDS):
        _drop_objects(cursor, ledger, KINDS[phrase])
    elif phrase := cursor.accept(*_ON_A_TABLE):
        cursor.skip_to("on")
        cursor.expect("on")
        try:
            _record(f"drop {phrase}", cursor, ledger)
        except CannotReadError as error:
            ledger.note_unnamed(f"DROP: {error}")
    elif phrase := cursor.accept(*_RESOURCES):
        cursor.accept("if exists")
        ledger.record(f"drop {phrase}", Name(resource_fqn(phrase, cursor.path())), phrase)
    elif cursor.accept("owned"):
        raise CannotReadError("DROP OWNED takes whatever the role owns. Drop each object by name.")
    else:
        phrase = cursor.expect(*_POSTGRES_HARMLESS)
        cursor.skip_to("cascade")
        if cursor.token and phrase != "index":
            raise CannotReadError("CASCADE takes whatever depends on it. Drop each object by name.")


def _drop_objects(cursor: Cursor, ledger: Ledger, kind: str) -> None:
    cursor.accept("if exists")
    paths: list[list[str]] = []
    while not paths or cursor.accept(","):
        paths.append(cursor.path())
        if cursor.source.postgres:  # A routine's arguments, or a database's WITH (FORCE).
            cursor.accept("with")
            if cursor.token == "(":
                cursor.skip()
    cascade = cursor.accept("cascade", "restrict") == "cascade" or kind == "database"
    cursor.expect_end()
    if kind == "type" and cascade:
        raise CannotReadError("CASCADE takes every column of this type. Drop each column by name.")
    for path in paths:
        for name in ledger.names(path, kind, dropping=True):
            if kind == "type":  # Without CASCADE, PostgreSQL refuses if anything uses it.
                ledger.record("drop", name, kind)
            else:
                ledger.drop(name, "dataset" if kind == "database" else kind, cascade=cascade)


def read_create(cursor: Cursor, ledger: Ledger) -> None:
    creation = read_creation(cursor)
    if creation is None:
        return
    kind = creation.kind
    try:
        path = cursor.path()
        temporary_name, is_in_session = ledger.flow.defaults.temporary_name(path)
        if creation.is_temporary or is_in_session:
            until_commit = bool(_ON_COMMIT_DROP.search(cursor.source.code, cursor.start, cursor.end))
            ledger.create_temporary(temporary_name or path[-1], kind, until_commit=until_commit)
            return
        name = ledger.flow.defaults.names(path, kind)[0]
    except CannotReadError:
        if creation.replaces and not creation.is_temporary:
            raise
        return
    schema = _schema(cursor, ledger) if kind in RELATIONS else None
    kind = "dataset" if kind == "database" else kind
    ledger.create(name, kind, schema, replaces=creation.replaces, if_absent=creation.if_absent)


def _schema(cursor: Cursor, ledger: Ledger) -> Schema | None:
    try:
        definition = read_definition(cursor)
        if definition.model:
            for model in ledger.names(definition.model.copy().path()):
                if (fact := ledger.fact(model, "table")).is_touched:
                    return fact.schema
        query = schema_query(definition)
    except CannotReadError:
        return None
    if not query or HOLE in query or ledger.reads_temporary(query):
        return None
    return Schema(query, ledger.flow.defaults.scope)


def _record(effect: str, cursor: Cursor, ledger: Ledger) -> None:
    for name in ledger.names(table_path(cursor)):
        ledger.record(effect, name)


def _read_truncate(cursor: Cursor, ledger: Ledger) -> None:
    cursor.accept("truncate table", "truncate")
    for item in cursor.items():
        _record("truncate", item, ledger)


def _read_delete(cursor: Cursor, ledger: Ledger) -> None:
    _record(cursor.accept("delete from", "delete", "update").removesuffix(" from"), cursor, ledger)


def _read_merge(cursor: Cursor, ledger: Ledger) -> None:
    if _MERGE_ACTION.search(cursor.source.code, cursor.start, cursor.end):
        cursor.accept("merge into", "merge")
        _record("merge", cursor, ledger)


def _read_insert(cursor: Cursor, ledger: Ledger) -> None:
    is_upsert = cursor.source.postgres and _UPSERT.search(cursor.source.code, cursor.start, cursor.end)
    if is_upsert and cursor.accept("insert into"):
        _record("update", cursor, ledger)


def _read_with(cursor: Cursor, ledger: Ledger) -> None:
    if cursor.source.postgres:
        for match in _DML_IN_WITH.finditer(cursor.source.code, cursor.start, cursor.end):
            inner = Cursor(cursor.source, match.end(), cursor.end)
            _record(inner.accept("delete from", "update", "merge into").partition(" ")[0], inner, ledger)


def _read_load(cursor: Cursor, ledger: Ledger) -> None:
    verb = cursor.accept("load data overwrite", "load data into")
    if cursor.accept("temp table", "temporary table"):
        ledger.create_temporary(cursor.path()[-1])
    elif verb:
        clauses = cursor.copy()
        clauses.skip_to("overwrite", "partitions", "from")
        if verb.endswith("overwrite") and clauses.token == "from":  # The whole table, and its schema with it.
            clauses.skip_to("columns")  # WITH PARTITION COLUMNS adds some that the list leaves out.
            for name in ledger.names(cursor.path()):
                ledger.overwrite(name, None if clauses.token else _schema(cursor, ledger))
        elif verb.endswith("overwrite") or clauses.token == "overwrite":
            _record("overwrite", cursor, ledger)


def read_select_into(cursor: Cursor, ledger: Ledger) -> None:
    """Read PostgreSQL's other way to create a table. Inside a routine, the same words fill variables."""
    if cursor.source.code.find("into", cursor.start, cursor.end) < 0:  # Spares most queries a walk of their tokens.
        return
    select = cursor.skip_to("into")
    if cursor.accept("into"):
        is_temporary = cursor.accept("temporary", "temp")
        cursor.accept("unlogged")
        cursor.accept("table")
        path = cursor.path()
        if is_temporary:
            ledger.create_temporary(path[-1])
            return
        query, defaults = f"{select.rest()}\n{cursor.rest()}", ledger.flow.defaults
        schema = None if ledger.reads_temporary(query) else Schema(query, defaults.scope)
        ledger.create(defaults.names(path, "table")[0], "table", schema, replaces=False, if_absent=False)


#: Readers of the statements that are never breaking, by first word.
ROUTINE_READERS: dict[str, Callable[[Cursor, Ledger], None]] = {
    "create": read_create,
    "truncate": _read_truncate,
    "delete": _read_delete,
    "update": _read_delete,
    "merge": _read_merge,
    "insert": _read_insert,
    "with": _read_with,
    "load": _read_load,
}
