"""Read a CREATE statement: what it makes, and a query that has the same columns."""

from __future__ import annotations

import re
from typing import NamedTuple

from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor

#: Each way to write what a statement acts on, and the kind under which we report it. Longer phrases come first.
KINDS = {
    "table function": "routine",
    "aggregate function": "routine",
    "function": "routine",
    "procedure": "routine",
    "routine": "routine",
    "aggregate": "routine",
    "table": "table",
    "tables": "table",
    "snapshot table": "table",
    "external table": "table",
    "foreign table": "table",
    "view": "view",
    "materialized view": "materialized view",
    "model": "model",
    "property graph": "property graph",
    "schema": "dataset",
    "external schema": "dataset",
    "database": "database",
    "sequence": "sequence",
    "type": "type",
    "domain": "type",
}
RELATIONS = ("table", "view", "materialized view")
_WITH_DATA = re.compile(r"(?<=[\s)])with\s++(?:no\s++)?data\s*+\Z")
_AFTER_A_TYPE = ("not", "null", "default", "options", "collate", "primary", "references", "constraint", "unique",
                 "check", "generated", "using")  # fmt: skip


class Creation(NamedTuple):
    """The head of a CREATE statement. The cursor that read it is left at the name."""

    kind: str
    replaces: bool
    if_absent: bool
    is_temporary: bool


def read_creation(cursor: Cursor) -> Creation | None:
    """Read from CREATE up to the name. Return ``None`` for what holds no data or code, such as an index."""
    cursor.take()
    replaces = bool(cursor.accept("or replace", "or alter"))
    cursor.skip_modifiers()
    cursor.accept("global", "local")
    is_temporary = bool(cursor.accept("temporary", "temp"))
    cursor.accept("unlogged", "recursive")
    phrase = cursor.accept(*KINDS)
    return Creation(KINDS[phrase], replaces, bool(cursor.accept("if not exists")), is_temporary) if phrase else None


class Definition(NamedTuple):
    """What follows the name of a new table or view."""

    columns: Cursor | None
    body: Cursor | None
    """The query after AS."""
    model: Cursor | None
    """At the name after LIKE, COPY, CLONE or AS REPLICA OF."""


def read_definition(cursor: Cursor) -> Definition:
    """Read from after the name up to the body."""
    columns = cursor.group() if cursor.token == "(" else None
    if columns and columns.accept("like"):
        return Definition(None, None, columns)
    if cursor.accept("like", "copy", "clone"):
        return Definition(None, None, cursor)
    cursor.skip_to("as", "select")
    if cursor.token == "select":  # MySQL needs no AS, and adds the query's columns to those in a list.
        return Definition(None, None if columns else cursor, None)
    if cursor.accept("as replica of"):
        return Definition(None, None, cursor)
    if not cursor.accept("as"):
        return Definition(columns, None, None)
    clause = _WITH_DATA.search(cursor.source.code, cursor.start, cursor.end)
    return Definition(columns, Cursor(cursor.source, cursor.start, clause.start()) if clause else cursor, None)


def schema_query(definition: Definition) -> str | None:
    """Return a query with the columns of a new table or view, or ``None`` where they cannot be told."""
    columns, body, model = definition
    if model:
        start = model.start
        model.path()
        return f"SELECT * FROM {model.source.text[start : model.start].strip()}"
    if not columns:
        return body.rest() if body else None
    fields = _fields(columns)
    if fields and all(kind for _, kind in fields):
        return "SELECT " + ", ".join(f"CAST(NULL AS {kind}) AS {name}" for name, kind in fields)
    if fields and body:  # The names come from the list, and the types from the query.
        return f"SELECT {', '.join(f'NULL AS {name}' for name, _ in fields)} UNION ALL (\n{body.rest()}\n)"
    return None


def _fields(columns: Cursor) -> list[tuple[str, str]]:
    fields: list[tuple[str, str]] = []
    while columns.token:
        if columns.accept(*columns.source.dialect.table_parts):
            columns.skip_to(",")
        else:
            name = _written(columns)
            columns.identifier()
            fields.append((name, read_type(columns)))
        columns.accept(",")
    return fields


def _written(cursor: Cursor) -> str:
    return cursor.source.text[cursor.start : cursor.after]


def read_type(cursor: Cursor) -> str:
    """Read up to the next column, and keep only what a CAST accepts: no lengths, options or constraints."""
    words: list[str] = []
    depth = 0
    is_type = True
    while cursor.token and (depth or cursor.token != ","):
        token = cursor.token
        if token in ("<", ">", ",") and (is_type or depth):
            depth += (token == "<") - (token == ">")
            is_type = True
        elif token in _AFTER_A_TYPE and words[-1:] not in (["<"], [","]):
            is_type = False
        if is_type and token != "(":
            words.append("[]" if token == "[" else cursor.source.dialect.cast_type(_written(cursor)))
        cursor.skip()
    if depth:
        raise CannotReadError("A type is never closed.")
    return " ".join(words).replace(" < ", "<").replace(" >", ">").replace(" ,", ",").replace(" []", "[]")
