"""Results as rows: CSV for programs and spreadsheets, and the tables that people read."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from airflow_dataplex_lineage.impact.result import Fields, FieldSource, Impact, Trace, TracedLink
from airflow_dataplex_lineage.names import describe
from airflow_dataplex_lineage.report import wording
from airflow_dataplex_lineage.report.documents import jsonable
from airflow_dataplex_lineage.report.model import Result, certain_first, consumers_by_target, target_verdicts

# A spreadsheet's cell holds 32,767 characters, and Python's CSV reader refuses a field of over 131,072.
_NAMES_IN_A_CELL = 300
_IMPACT_COLUMNS = (
    *("verdict", "role", "name", "depth", "via", "certainty", "evidence", "last_seen"),
    *("kind", "label", "processes", "columns", "note"),
    *("target_verdict", "consumers", "reads", "owners", "pattern", "location"),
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
        header = FieldSource._fields[: None if result.to_origin else -1]  # One hop has nothing to go through.
        rows = (source[: len(header)] for source in result.sources)
    return write_csv(header, rows)


def write_csv(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    """Write rows so that a spreadsheet takes no cell for a formula."""
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_cell(value) if value else "" if value == () else value for value in row] for row in rows)
    return output.getvalue()


def readable(result: Trace | Fields) -> tuple[list[str], list[list[str]]]:
    """Return the header and the unescaped rows of a table of links or field sources, without empty columns."""
    if isinstance(result, Fields):
        header = ["Field", "Source table", "Source field", "Dependency", "Depth", "Through", "Source is"]
        rows = [
            [
                *(s.field, s.source_table, s.source_field or "", wording.dependency(s.dependency), str(s.depth)),
                " <- ".join(s.through),
                " ".join(describe(s.source_table)).strip(),
            ]
            if s.source_table
            else [s.field, "(none known)", "", "", "", "", ""]
            for s in result.sources
        ]
    else:
        header = ["Depth", "Source", "Source field", "Target", "Target field", "Dependency", "Last seen", "By"]
        rows = [
            [
                *(str(link.depth), link.source, link.source_field or "", link.target, link.target_field or ""),
                wording.dependency(link.dependency),
                wording.when(link.last_seen) if link.last_seen else "",
                "; ".join(link.processes),
            ]
            for link in result.links
        ]
    return without_empty_columns(header, rows)


def without_empty_columns(header: list[str], rows: list[list[str]]) -> tuple[list[str], list[list[str]]]:
    """Drop each column in which no row has anything to say."""
    used = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return [header[index] for index in used], [[row[index] for index in used] for row in rows]


def reads_by_name(impact: Impact) -> dict[str, list[str]]:
    """Return every name in the report that each node reads."""
    reads: dict[str, list[str]] = {}
    for edge in impact.edges:
        reads.setdefault(edge.consumer, []).append(edge.source)
    return reads | {consumer.name: list(consumer.reads) for consumer in impact.consumers if consumer.reads}


def _impact_rows(impact: Impact) -> Iterator[dict[str, Any]]:
    verdicts, reads = target_verdicts(impact), reads_by_name(impact)
    for target, consumers in consumers_by_target(impact).items():
        own = {"target_verdict": verdicts[target].value, "consumers": tuple(consumer.name for consumer in consumers)}
        yield {"role": "target", "name": target.name, "depth": 0, "columns": target.column, **own}
    for consumer in certain_first(impact):
        columns = tuple(map(wording.column_use, consumer.columns))
        yield consumer._asdict() | {"role": "consumer", "columns": columns, "reads": reads.get(consumer.name)}
    for node in impact.set_aside:
        yield node._asdict() | {"role": "set_aside", "note": node.reason, "reads": reads.get(node.name)}
    for gap in impact.gaps:
        yield {"role": "gap", "name": gap.target, "note": f"{gap.reason} {gap.remedy}"}


def _cell(value: Any) -> Any:
    if isinstance(value, datetime):
        return jsonable(value)
    if isinstance(value, (list, tuple)):
        more = [f"and {len(value) - _NAMES_IN_A_CELL:,} more"] * (len(value) > _NAMES_IN_A_CELL)
        value = "; ".join([*value[:_NAMES_IN_A_CELL], *more])
    if not isinstance(value, str):
        return value
    text = wording.plain(value)
    # A spreadsheet would run these as formulas. A leading apostrophe is its own mark for text.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
