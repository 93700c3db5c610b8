"""Results for a pull request or a chat."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.report import tables, wording
from airflow_dataplex_lineage.report.model import Result, counts, tree

# Nothing can be escaped inside a code span, and chat tools act on <...> even there.
_FITS_A_CODE_SPAN = re.compile(r"[^`|<>&\\]+")
# An underscore inside a word is no emphasis, and most names have one.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\d)[.)](?= |$)")
_NAME_COLUMNS = {"Consumer", "Node", "Via", "Field", "Source", "Source table", "Source field", "Target", "Target field"}
_MESSAGE_ROWS, _MESSAGE_WIDTH = 5, 200


def document(result: Result) -> str:
    """Write the whole result."""
    if isinstance(result, Impact):
        blocks = [f"### {_verdict(result)}", _prose(wording.confidence(result)), _next(result), *_tables(result)]
        blocks.append(wording.left_out(result))
    else:
        blocks = [f"### {_prose(wording.title(result, tree(result)))}"]
        blocks += [f"**{wording.partial(result)}**" if result.gaps else "", _table(*tables.readable(result))]
    for heading, entries in wording.sections(result, _name, _prose):
        blocks += [f"#### {heading}", "\n".join(f"- {entry}" for entry in entries)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def message(impact: Impact, report: str | None) -> str:
    """Write a few lines, with no table, since chat tools draw none."""
    named = wording.foremost(impact)[:_MESSAGE_ROWS]
    entries = [f"{_name(wording.clip(c.label or c.name, _MESSAGE_WIDTH))} ({_prose(c.certainty)})" for c in named]
    if more := counts(impact)["consumers"] - len(named):
        entries.append(f"and {more:,} more")
    entries += [f"Gap: {_prose(wording.clip(gap.reason, 2 * _MESSAGE_WIDTH))}" for gap in impact.gaps[:1]]
    blocks = [f"**{_verdict(impact)}**", "\n".join(f"- {entry}" for entry in entries), _next(impact)]
    return "\n\n".join(filter(None, [*blocks, report and f"Full report: {_name(report)}"]))


def _verdict(impact: Impact) -> str:
    return f"{impact.verdict.capitalize()}: {_prose(wording.finding(impact))}"


def _next(impact: Impact) -> str:
    return f"**Next:** {_prose(wording.next_step(impact))}"


def _tables(impact: Impact) -> Iterator[str]:
    header = ["Consumer", "Certainty", "Depth", "Via", "Evidence", "Last seen", "By", "Columns", "Note"]
    rows = [
        [
            *(c.name, c.certainty, str(c.depth), c.via, ", ".join(c.evidence)),
            wording.when(c.last_seen) if c.last_seen else "",
            "; ".join(c.processes),
            ", ".join(map(wording.column_use, c.columns)),
            "; ".join(filter(None, (c.kind, c.label, c.note))),
        ]
        for c in impact.consumers
    ]
    yield _table(*tables.without_empty_columns(header, rows))
    if impact.set_aside:
        yield "#### Set aside"
        yield _table(["Node", "Via", "Reason"], [[node.name, node.via, node.reason] for node in impact.set_aside])


def _table(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    escapes = [_name if column in _NAME_COLUMNS else _prose for column in header]
    body = ([escape(cell) for escape, cell in zip(escapes, row, strict=True)] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _name(text: str) -> str:
    shown = wording.plain(text)
    return f"`{shown}`" if _FITS_A_CODE_SPAN.fullmatch(shown) else _prose(text)


def _prose(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", wording.plain(text)), quote=False)
