"""Brings dropped columns back into a table that has lived on. No row is replaced and no value overwritten."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.drops.entries import RESTORED_LABEL, Entry, path
from airflow_dataplex_lineage.drops.objects import Objects, Resource
from airflow_dataplex_lineage.drops.plan import fields_of
from airflow_dataplex_lineage.errors import InputError


class Unmatched(NamedTuple):
    """Numbers of rows."""

    only_live: int
    only_in_backup: int
    ambiguous: int


def key_of(table: Resource, key: Sequence[str]) -> list[str]:
    """Return the columns that are known to identify a row: ``key``, else the primary key, if there is one."""
    primary = table.get("tableConstraints", {}).get("primaryKey", {}).get("columns", ())
    return [name.lower() for name in key or primary]


def matching_columns(entry: Entry, table: Resource, snapshot: Resource, key: Sequence[str]) -> list[str]:
    """Return what rows are matched on: the key or, with none, every column that both tables have."""
    dropped = {name.lower() for name in entry.columns}
    shared = [name for name in fields_of(table) if name in fields_of(snapshot) and name not in dropped]
    if not (shared and set(key) <= set(shared)):
        raise InputError(
            f"The key of {entry.parts.id} must be among the columns that it shares with its backup: "
            f"{', '.join(shared) or 'there are none'}."
        )
    return list(key or shared)


def add_columns(objects: Objects, entry: Entry, table: Resource) -> None:
    """Add the columns, empty, and in the same call the label that says whose they are."""
    # Rows that came after the drop have no value, so a column cannot be required.
    added = [item | {"mode": "NULLABLE"} if item.get("mode") == "REQUIRED" else item for item in _fields(entry)]
    schema = {"fields": [*fields_of(table).values(), *added]}
    objects.patch(entry.parts, table, schema=schema, labels={label_of(entry): "filling"})


def label_of(entry: Entry) -> str:
    """Return the label that is ``filling`` while these columns may lack values, then ``filled``."""
    return f"{RESTORED_LABEL}-{entry.mark}"


def fill_columns(objects: Objects, entry: Entry, key: Sequence[str]) -> Unmatched:
    """Copy the old values into empty cells, and count the rows that had no sure match."""
    names = list(map(quoted, entry.columns))
    values = "".join(f", ANY_VALUE(r.{name}) AS value{n}" for n, name in enumerate(names))
    pairs = (
        f"(SELECT {_identity('r', key)} AS row_key, COUNT(*) AS old_rows, "
        f"COUNT(DISTINCT {_identity('r', entry.columns)}) AS variants{values} "
        f"FROM {path(str(entry.snapshot))} AS r GROUP BY 1) AS earlier FULL JOIN "
        f"(SELECT {_identity('r', key)} AS live_key, COUNT(*) AS live_rows FROM {path(entry.name)} AS r GROUP BY 1) "
        "AS later ON row_key = live_key"
    )
    # Rows that look alike but had different values, or have a new twin, stay empty: a guess would pass for data.
    is_sure = "variants = 1 AND live_rows <= old_rows"
    are_empty = [
        f"COALESCE(ARRAY_LENGTH(live.{name}), 0) = 0" if item.get("mode") == "REPEATED" else f"live.{name} IS NULL"
        for name, item in zip(names, _fields(entry), strict=True)
    ]
    assignments = ", ".join(f"{name} = known.value{n}" for n, name in enumerate(names))
    update = (
        f"UPDATE {path(entry.name)} AS live SET {assignments} FROM (SELECT * FROM {pairs} WHERE {is_sure}) AS known "
        f"WHERE {_identity('live', key)} = known.row_key AND {' AND '.join(are_empty)}"
    )
    objects.run(update, entry.location, "filling the columns of", entry.parts)
    count = (
        "SELECT SUM(IF(row_key IS NULL, live_rows, 0)) AS new_rows, SUM(IF(live_key IS NULL, old_rows, 0)) AS lost, "
        f"SUM(IF(row_key = live_key AND NOT ({is_sure}), live_rows, 0)) AS ambiguous FROM {pairs}"
    )
    [row] = objects.rows(count, entry.location, "counting the rows of", entry.parts)
    return Unmatched(*(int(number or 0) for number in row.values()))


def _identity(alias: str, columns: Sequence[str]) -> str:
    """Columns of any type can be compared this way, and NULL equals NULL."""
    return f"TO_JSON_STRING(STRUCT({', '.join(f'{alias}.{quoted(name)} AS c{n}' for n, name in enumerate(columns))}))"


def _fields(entry: Entry) -> list[Resource]:
    return list((entry.definition or {})["fields"])
