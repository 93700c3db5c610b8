"""Brings dropped columns back into a table that has lived on. No row is replaced and no value overwritten."""

from __future__ import annotations

from collections.abc import Sequence

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.drops.entries import RESTORED_LABEL, Entry, path
from airflow_dataplex_lineage.drops.objects import Objects, Resource
from airflow_dataplex_lineage.drops.plan import fields_of
from airflow_dataplex_lineage.errors import InputError


def matching_columns(entry: Entry, table: Resource, snapshot: Resource, key: Sequence[str]) -> list[str]:
    """Return what identifies a row: ``key``, else the primary key, else every column that both tables have."""
    dropped = {name.lower() for name in entry.columns}
    shared = [name for name in fields_of(table) if name in fields_of(snapshot) and name not in dropped]
    primary = table.get("tableConstraints", {}).get("primaryKey", {}).get("columns", ())
    chosen = [name.lower() for name in key or primary] or shared
    if not chosen or not set(chosen) <= set(shared):
        raise InputError(
            f"The key of {entry.parts.id} must be among the columns that it shares with its backup: "
            f"{', '.join(shared) or 'there are none'}."
        )
    return chosen


def add_columns(objects: Objects, entry: Entry, table: Resource) -> None:
    """Add the columns, empty, and in the same call the label that says whose they are."""
    # Rows that came after the drop have no value, so a column cannot be required.
    added = [item | {"mode": "NULLABLE"} if item.get("mode") == "REQUIRED" else item for item in _fields(entry)]
    schema = {"fields": [*fields_of(table).values(), *added]}
    objects.patch(entry.parts, table, schema=schema, labels={label_of(entry): "filling"})


def label_of(entry: Entry) -> str:
    """Return the label that is ``filling`` while these columns may lack values, then ``filled``."""
    return f"{RESTORED_LABEL}-{entry.mark}"


def fill_columns(objects: Objects, entry: Entry, key: Sequence[str]) -> tuple[int, int]:
    """Copy the old values into empty cells. Return how many live rows, and how many old ones, had no sure match."""
    live, old = path(entry.name), path(str(entry.snapshot))
    names = list(map(quoted, entry.columns))

    def identity(alias: str, columns: Sequence[str]) -> str:
        """Any types can be compared this way, and NULL equals NULL."""
        return f"TO_JSON_STRING(STRUCT({', '.join(f'{alias}.{quoted(c)} AS c{n}' for n, c in enumerate(columns))}))"

    # Old rows that look alike but had different values are left out, since a guess would pass for data.
    values = "".join(f", ANY_VALUE(backup_row.{name}) AS value{n}" for n, name in enumerate(names))
    sure = (
        f"(SELECT {identity('backup_row', key)} AS row_key, COUNT(*) AS copies{values} FROM {old} AS backup_row "
        f"GROUP BY 1 HAVING COUNT(DISTINCT {identity('backup_row', entry.columns)}) = 1)"
    )
    empty = [
        f"COALESCE(ARRAY_LENGTH(live_row.{name}), 0) = 0"
        if item.get("mode") == "REPEATED"
        else f"live_row.{name} IS NULL"
        for name, item in zip(names, _fields(entry), strict=True)
    ]
    assignments = ", ".join(f"{name} = known.value{n}" for n, name in enumerate(names))
    update = (
        f"UPDATE {live} AS live_row SET {assignments} FROM {sure} AS known "
        f"WHERE {identity('live_row', key)} = known.row_key AND {' AND '.join(empty)}"
    )
    objects.run(update, entry.location, "filling the columns of", entry.parts)
    count = (
        "SELECT COALESCE(SUM(IF(known.row_key IS NULL, present.copies, 0)), 0) AS new_rows, "
        f"(SELECT COUNT(*) FROM {old}) - COALESCE(SUM(known.copies), 0) AS old_rows "
        f"FROM (SELECT {identity('live_row', key)} AS row_key, COUNT(*) AS copies FROM {live} AS live_row GROUP BY 1) "
        f"AS present LEFT JOIN {sure} AS known ON present.row_key = known.row_key"
    )
    [row] = objects.rows(count, entry.location, "counting the rows of", entry.parts)
    return int(row[0]), int(row[1])


def _fields(entry: Entry) -> list[Resource]:
    return list((entry.definition or {})["fields"])
