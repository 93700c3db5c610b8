"""Columns, their types, and which changes to them break a reader. Nothing here needs a parser."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from airflow_dataplex_lineage.sql.dialects import GOOGLESQL, Dialect

_FAMILY_MEMBERS = {
    "number": "int int2 int4 int8 int64 integer tinyint smallint mediumint bigint serial smallserial bigserial numeric "
    "number decimal bignumeric bigdecimal float float4 float8 float64 double real",
    "string": "string text tinytext mediumtext longtext varchar nvarchar varchar2 char nchar character bpchar citext",
    "bytes": "bytes bytea blob longblob binary varbinary",
    "bool": "bool boolean",
    "timestamp": "timestamp timestamptz",
    "time": "time timetz",
    "json": "json jsonb",
    "struct": "struct record",
    **{name: name for name in ("date", "datetime", "interval", "geography", "uuid")},
}
_FAMILIES = {name: family for family, names in _FAMILY_MEMBERS.items() for name in names.split()}
_LEGACY_TYPES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL", "RECORD": "STRUCT"}
POINTS_IN_TIME = frozenset(("date", "datetime", "timestamp"))


class Column(NamedTuple):
    """A column of a table or a query, or a field of a struct."""

    name: str
    type: str | None = None
    """As the database spells it, such as ``INT64``, ``text[]`` or ``ARRAY<STRUCT>``. ``None`` if it cannot be told."""
    fields: tuple[Column, ...] = ()
    """The fields of a ``STRUCT``, or of the structs in an ``ARRAY<STRUCT>``."""


Columns = tuple[Column, ...]
#: Takes a table's FQN. Returns its columns, or ``None`` if it does not exist or they are not known.
LiveColumns = Callable[[str], Sequence[Column] | None]


class ColumnChange(NamedTuple):
    """A column or nested field that is lost, or whose new type its readers cannot use."""

    path: str
    """Dotted for a field, as in ``address.city``."""
    old_type: str | None
    new_type: str | None
    """``None`` if it is lost."""


def columns_from_bigquery(fields: Iterable[Mapping[str, Any]]) -> Columns:
    """Convert the ``schema.fields`` of BigQuery's REST API."""
    columns = []
    for field in fields:
        kind = str(field.get("type") or "").upper()
        kind = _LEGACY_TYPES.get(kind, kind)
        if kind and str(field.get("mode")).upper() == "REPEATED":
            kind = f"ARRAY<{kind}>"
        columns.append(Column(field["name"], kind or None, columns_from_bigquery(field.get("fields") or ())))
    return tuple(columns)


def element_type(kind: str | None) -> str | None:
    """Return the type of an array's elements, or ``None`` if this is no array."""
    if kind and kind.endswith("[]"):
        return kind[:-2]
    return kind[6:-1] if kind and kind[:6].upper() == "ARRAY<" else None


@functools.lru_cache(maxsize=1024)
def family(kind: str | None) -> str | None:
    """Return the group of types that can stand in for each other, such as ``number`` or ``array of string``."""
    if element := element_type(kind):
        inner = family(element)
        return inner and f"array of {inner}"
    return _FAMILIES.get(re.split(r"\W", kind.lower())[0]) if kind else None


def is_compatible(old: str | None, new: str | None, dialect: Dialect = GOOGLESQL) -> bool:
    """Tell whether SQL that was written for the old type accepts the new. A type that is not known passes."""
    before, after = family(old), family(new)
    if not before or not after or before == after:
        return True
    if dialect is GOOGLESQL:
        return (before, after) == ("date", "datetime")
    return {before, after} <= POINTS_IN_TIME or (dialect.name in ("mysql", "sqlite") and "bool" in (before, after))


def compare_columns(old: Iterable[Column], new: Iterable[Column], dialect: Dialect = GOOGLESQL) -> list[ColumnChange]:
    """List the columns and fields that are lost, or that change to an incompatible type.

    A struct that goes is listed once, without its fields. Order, new columns and types that are not known never count.
    """
    fold: Callable[[str], str] = str if dialect.has_case_sensitive_columns else str.lower
    by_name = {fold(column.name): column for column in new}
    changes = []
    for before in old:
        after = by_name.get(fold(before.name))
        if after is None or not is_compatible(before.type, after.type, dialect):
            changes.append(ColumnChange(before.name, before.type, after.type if after else None))
        elif before.fields and after.fields:
            inner = compare_columns(before.fields, after.fields, dialect)
            changes += [change._replace(path=f"{before.name}.{change.path}") for change in inner]
    return changes
