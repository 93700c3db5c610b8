"""Results as rows: CSV for programs and spreadsheets, and the tables that people read."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any

from airflow_dataplex_lineage.impact.result import Fields, FieldSource, Impact, Trace, TracedLink
from airflow_dataplex_lineage.names import describe
from airflow_dataplex_lineage.report import wording
from airflow_dataplex_lineage.report.documents import jsonable
from airflow_dataplex_lineage.report.model import Result

_IMPACT_COLUMNS = (
    *("verdict", "role", "name", "depth", "via", "certainty", "evidence", "last_seen"),
    *("kind", "label", "processes", "columns", "note"),
)


def to_csv(result: Result) -> str:
    """Write a row for each link or field source; for an audit, for each target, consumer, set-aside node and gap."""
    rows: Iterable[Iterable[Any]]
    header: tuple[str, ...]
    if isinstance(result, Impact):
        header, verdict = _IMPACT_COLUMNS, result.verdict.value
        rows = ([verdict, *map(row.get, header[1:])] for row in _impact_rows(result))
    elif isinstance(result, Trace):
        header, rows = TracedLink._fields, result.links
    else:
        header, rows = FieldSource._fields, result.sources
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return output.getvalue()


def readable(result: Trace | Fields) -> tuple[list[str], list[list[str]]]:
    """Return the header and the unescaped rows of a table of links or field sources, without empty columns."""
    if isinstance(result, Fields):
        header = ["Field", "Source table", "Source field", "Dependency", "Depth", "Source is"]
        rows = [
            [
                *(s.field, s.source_table, s.source_field or "", wording.dependency(s.dependency), str(s.depth)),
                " ".join(describe(s.source_table)).strip(),
            ]
            if s.source_table
            else [s.field, "(none known)", "", "", "", ""]
            for s in result.sources
        ]
    else:
        header = ["Depth", "Source", "Source field", "Target", "Target field", "Dependency", "Last seen"]
        rows = [
            [
                *(str(link.depth), link.source, link.source_field or "", link.target, link.target_field or ""),
                wording.dependency(link.dependency),
                wording.when(link.last_seen) if link.last_seen else "",
            ]
            for link in result.links
        ]
    return without_empty_columns(header, rows)


def without_empty_columns(header: list[str], rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Drop each column in which no row has anything to say."""
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return [header[index] for index in used], [[row[index] for index in used] for row in rows]


def _impact_rows(impact: Impact) -> Iterator[dict[str, Any]]:
    for target in impact.targets:
        yield {"role": "target", "name": target.name, "depth": 0, "columns": target.column}
    for consumer in impact.consumers:
        yield consumer._asdict() | {
            "role": "consumer",
            "evidence": "; ".join(consumer.evidence),
            "processes": "; ".join(consumer.processes),
            "columns": "; ".join(map(wording.column_use, consumer.columns)),
        }
    for node in impact.set_aside:
        yield node._asdict() | {"role": "set_aside", "note": node.reason}
    for gap in impact.gaps:
        yield {"role": "gap", "note": f"{gap.reason} {gap.remedy}"}


def _cell(value: Any) -> Any:
    if not isinstance(value, str):
        return jsonable(value)
    text = wording.plain(value)
    # A spreadsheet would run these as formulas. A leading apostrophe is its own mark for text.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
