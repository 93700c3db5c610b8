"""Reads the columns that a CREATE statement defines, and what an ALTER statement does to them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

from airflow_dataplex_lineage.sql.creation import read_definition, read_type
from airflow_dataplex_lineage.sql.dialects import POSTGRES
from airflow_dataplex_lineage.sql.schemas.model import Column, Columns
from airflow_dataplex_lineage.sql.schemas.queries import FindTable, columns_of_query, declared_type
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor


def defined_columns(cursor: Cursor, find_table: FindTable) -> Columns | None:
    """Read from after the name of a new table or view. Return ``None`` if its columns cannot be told."""
    with contextlib.suppress(CannotReadError):
        clauses = cursor.copy()
        listed = tuple(_listed_columns(clauses.group(), find_table)) if clauses.token == "(" else ()
        if clauses.accept("partition of"):
            return _copied(clauses, find_table)
        clauses.skip_to("as", "inherits", "columns", "select")  # The last three add columns to those in the list.
        if listed and clauses.token not in ("as", ""):
            return None
        if listed and (not clauses.token or all(column.type for column in listed)):
            return listed
        _, body, model = read_definition(cursor)
        if model:
            return _copied(model, find_table)
        given = columns_of_query(body.rest(), cursor.source.dialect, find_table).columns if body else None
        if not listed or not given:  # PostgreSQL lets a list name only the first columns, so it may be incomplete.
            return listed if listed and cursor.source.dialect is not POSTGRES else given
        renamed = (column._replace(name=own.name) for column, own in zip(given, listed, strict=False))
        return (*renamed, *given[len(listed) :])
    return None


def _copied(cursor: Cursor, find_table: FindTable) -> Columns:
    columns = find_table(cursor.path())
    if columns is None:
        raise CannotReadError("The columns of the table that it copies are not known.")
    return tuple(columns)


def _listed_columns(cursor: Cursor, find_table: FindTable) -> Iterator[Column]:
    while cursor.token:
        if cursor.accept("like"):
            yield from _copied(cursor, find_table)
        elif not cursor.accept(*cursor.source.dialect.table_parts):
            yield _typed(cursor.identifier(), cursor)
        cursor.skip_to(",")
        cursor.accept(",")


def _typed(name: str, cursor: Cursor) -> Column:
    written = read_type(cursor)
    return declared_type(written, cursor.source.dialect)._replace(name=name) if written else Column(name)


def altered(cursor: Cursor) -> Callable[[Columns], Columns] | None:
    """Read the actions of an ALTER TABLE. Return a function from old columns to new, or ``None`` if none changes."""
    dialect = cursor.source.dialect
    fold: Callable[[str], str] = str if dialect.has_case_sensitive_columns else str.lower
    added: list[Column] = []
    dropped: set[str] = set()
    renamed: dict[str, str] = {}  # All at once, so that two columns can swap their names.
    retyped: dict[str, Column] = {}
    while cursor.token:
        verb = cursor.accept("add", "drop", "rename", "alter", "change", "modify")
        is_column = verb and (
            cursor.accept("column") or not (dialect.requires_column_keyword or cursor.accept(*dialect.table_parts))
        )
        cursor.accept("if not exists", "if exists")
        name = cursor.identifier() if is_column else ""
        if name and verb == "add":
            added.append(_typed(name, cursor))
        elif name and verb == "drop":
            dropped.add(fold(name))
        elif name and verb in ("rename", "change"):
            if verb == "rename":
                cursor.expect("to")
            renamed[fold(name)] = cursor.identifier()
        if name and (verb in ("change", "modify") or cursor.accept("set data type", "type")):
            retyped[fold(name)] = _typed(name, cursor)
        cursor.skip_to(",")
        cursor.accept(",")

    def change(before: Columns) -> Columns:
        kept = [
            retyped.get(key, column)._replace(name=renamed.get(key, column.name))
            for column in before
            if (key := fold(column.name)) not in dropped
        ]
        names = {fold(column.name) for column in kept}
        return (*kept, *(column for column in added if fold(column.name) not in names))

    return change if added or dropped or renamed or retyped else None
