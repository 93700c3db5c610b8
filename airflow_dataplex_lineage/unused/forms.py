"""The result of ``unused`` as text, JSON, CSV or a list of names."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from airflow_dataplex_lineage.impact.result import Verdict
from airflow_dataplex_lineage.report import documents, tables, wording
from airflow_dataplex_lineage.unused.find import Row, Unused

FORMAT = 1
_HEADER = ["Table", "Verdict", "Size", "A month", "Last read", "Last write", "Owners", "Used by"]


def to_json(result: Unused) -> dict[str, Any]:
    """Return the JSON document."""
    return {
        "format": FORMAT,
        "tables": documents.jsonable(result.tables),
        "drop_order": result.drop_order,
        "gaps": documents.jsonable(result.gaps),
        "notes": result.notes,
        "searched": documents.jsonable(result.searched),
    }


def render(result: Unused, form: str, most_rows: int | None = None) -> str:
    """Write the result as ``text``, ``json``, ``csv``, or ``names``: those that can be dropped, in order.

    :param most_rows: Cuts the lists of the text form short.
    """
    if form == "json":
        return documents.dumps(to_json(result))
    if form == "csv":
        rows = (["; ".join(cell) if isinstance(cell, tuple) else cell for cell in row] for row in result.tables)
        return tables.write_csv(Row._fields, rows)
    lines = result.drop_order if form == "names" else _lines(result, most_rows)
    return "".join(f"{wording.plain(line)}\n" for line in lines)


def headline(result: Unused) -> str:
    """Say how many tables can be dropped, and what that saves."""
    saved = [row for row in result.tables if row.can_drop]
    size, cost = sum(row.bytes or 0 for row in saved), sum(row.monthly_cost or 0 for row in saved)
    kept = collections.Counter(row.verdict for row in result.tables if not row.can_drop)
    return (
        f"Can be dropped: {len(saved):,} of {wording.number(len(result.tables), 'table')}, {_size(size)}, "
        f"about ${cost:,.2f} a month. In use: {kept[Verdict.BLOCKED]:,}. Unknown: {kept[Verdict.UNKNOWN]:,}."
    )


def _lines(result: Unused, most_rows: int | None) -> Iterator[str]:
    yield headline(result)
    if result.tables:
        header, rows = tables.without_empty_columns(_HEADER, list(map(_cells, result.tables[:most_rows])))
        widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
        yield ""
        yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))
    if most_rows and len(result.tables) > most_rows:
        yield f"Not shown: {len(result.tables) - most_rows:,} more. Set report_path to get every row."
    dead = {row.name for row in result.tables[:most_rows] if row.can_drop and row.verdict != Verdict.CLEAR}
    if dead:
        yield from ("", "Dead branches. Once the clear tables are gone, these can go in this order:")
        yield from (f"  {name}" for name in result.drop_order if name in dead)
    if result.gaps:
        yield from ("", "Could not be looked at:", *(f"  {gap.reason} {gap.remedy}" for gap in result.gaps))
    if result.notes:
        yield from ("", *result.notes)
    yield from ("", "Searched:", *(f"  {wording.searched_line(*source)}" for source in result.searched.items()))


def _cells(row: Row) -> list[str]:
    return [
        row.name,
        "dead branch" if row.can_drop and row.verdict != Verdict.CLEAR else row.verdict.value,
        _size(row.bytes) if row.bytes else "",
        f"${row.monthly_cost:,.2f}" if row.monthly_cost else "",
        *(f"{time:%Y-%m-%d}" if time else "" for time in (row.last_read, row.last_written)),
        ", ".join(row.owners),
        "".join(row.consumers[:1]) + (" and more" if row.consumers[1:] else ""),
    ]


def _size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:,.2f} TiB"
