"""``WHERE`` conditions for partitioned tables, which may require a filter and limit what one job can change."""

from __future__ import annotations

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.drops.entries import Entry, literal, path
from airflow_dataplex_lineage.drops.objects import Objects, Resource, fields_of

# One job may change 4,000. The rest is room for partitions that appear while the restore runs.
_PARTITIONS_IN_A_BATCH = 3900
_LOWEST = {"DATE": "0001-01-01", "DATETIME": "0001-01-01 00:00:00", "TIMESTAMP": "0001-01-01 00:00:00+00"}


def column_of(table: Resource) -> str | None:
    """Return the column by which a table is partitioned."""
    if "timePartitioning" in table:
        return str(table["timePartitioning"].get("field") or "_PARTITIONTIME")
    return str(table["rangePartitioning"]["field"]) if "rangePartitioning" in table else None


def all_rows(table: Resource, alias: str) -> str:
    """Return a condition that keeps every row, and also counts as a partition filter."""
    if not column_of(table):
        return "TRUE"
    column, kind = _column_and_type(table, alias)
    lowest = -(2**63) if kind == "INT64" else f"{kind} {literal(_LOWEST[kind])}"
    return f"({column} IS NULL OR {column} >= {lowest})"


def batches(objects: Objects, entry: Entry, table: Resource, alias: str) -> list[str]:
    """Return conditions that split a table's rows so that one ``UPDATE`` can change each part."""
    if not column_of(table):
        return ["TRUE"]
    column, kind = _column_and_type(table, alias)
    if kind == "INT64":
        start, end, step = (int(table["rangePartitioning"]["range"][key]) for key in ("start", "end", "interval"))
        partition = f"DIV(LEAST(GREATEST({column}, {start}), {end}) - ({start}), {step})"
    else:
        partition = f"{kind}_TRUNC({column}, {table['timePartitioning'].get('type', 'DAY')})"
    query = (
        f"SELECT CAST(MIN({column}) AS STRING) AS lowest FROM {path(entry.name)} AS {alias} "
        f"WHERE {all_rows(table, alias)} AND {column} IS NOT NULL GROUP BY {partition} ORDER BY MIN({column})"
    )
    rows = objects.rows(query, entry.location, "listing the partitions of", entry.parts)
    starts = [row[0] for row in rows[_PARTITIONS_IN_A_BATCH::_PARTITIONS_IN_A_BATCH]]
    bounds = [int(start) if kind == "INT64" else f"{kind} {literal(start)}" for start in starts]
    lower = [all_rows(table, alias), *(f"{column} >= {bound}" for bound in bounds)]
    upper = [*(f"({column} IS NULL OR {column} < {bound})" for bound in bounds), "TRUE"]
    return [f"{low} AND {high}" for low, high in zip(lower, upper, strict=True)]


def _column_and_type(table: Resource, alias: str) -> tuple[str, str]:
    name = str(column_of(table))
    kind = "INT64" if "rangePartitioning" in table else fields_of(table).get(name.lower(), {}).get("type", "TIMESTAMP")
    return f"{alias}.{quoted(name)}", kind
