"""Results for a pull request or a chat."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.report import tables, wording
from airflow_dataplex_lineage.report.model import Result, certain_first, counts

# Nothing can be escaped inside a code span, and chat tools act on <...> even there.
_FITS_A_CODE_SPAN = re.compile(r"[^`|<>&\\]+")
# An underscore inside a word is no emphasis, and most names have one.
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-]|(?<=\d)[.)](?= |$)")
_NAME_COLUMNS = {"Consumer", "Node", "Via", "Field", "Source", "Source table", "Source field", "Target", "Target field"}
_MESSAGE_ROWS, _MESSAGE_WIDTH = 5, 200


def document(result: Result) -> str:
    """Write the whole result."""
    if isinstance(result, Impact):
        blocks = [f"### {_verdict(result)}", _prose(wording.confidence(result)), _next(result)]
        blocks += [_section("Targets", wording.target_lines(result, _name)), *_tables(result), wording.left_out(result)]
    else:
        blocks = [f"### {_prose(wording.title(result))}"]
        blocks += [f"**{wording.partial(result)}**" if result.gaps else "", _table(*tables.readable(result))]
    blocks += [_section(*section) for section in wording.sections(result, _name, _prose)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def review(impact: Impact) -> str:
    """Write an audit of a project for its pull request: what breaks first, and without the nodes set aside."""
    header = ["Consumer", "Certainty", "Via", "Columns", "Why", "Owners", "Defined in"]
    rows = [
        [
            *(c.name, c.certainty, c.via, ", ".join(dict.fromkeys(link.source for link in c.columns))),
            *("; ".join(filter(None, (*c.processes, c.note))) or c.kind, ", ".join(c.owners), c.location),
        ]
        for c in certain_first(impact)
    ]
    blocks = [f"### {_verdict(impact)}", _table(*tables.without_empty_columns(header, rows)), _next(impact)]
    blocks += [_section("Tables and columns that go or change type", wording.target_lines(impact, _name))]
    blocks += [_section(*section) for section in wording.sections(impact, _name, _prose)]
    return "\n\n".join(filter(None, [*blocks, wording.left_out(impact)])) + "\n"


def message(impact: Impact, report: str | None) -> str:
    """Write a few lines, with no table, since chat tools draw none."""
    named = certain_first(impact)[:_MESSAGE_ROWS]
    entries = [
        f"{_name(wording.clip(c.label or c.name, _MESSAGE_WIDTH))} ({_prose('; '.join([c.certainty, *c.owners[:1]]))})"
        for c in named
    ]
    if more := counts(impact)["consumers"] - len(named):
        entries.append(f"and {more:,} more")
    entries += [f"Gap: {_prose(wording.clip(gap.reason, 2 * _MESSAGE_WIDTH))}" for gap in impact.gaps[:1]]
    blocks = [f"**{_verdict(impact)}**", "\n".join(f"- {entry}" for entry in entries), _next(impact)]
    return "\n\n".join(filter(None, [*blocks, report and f"Full report: {_name(report)}"]))


def _section(heading: str, entries: list[str]) -> str:
    return f"#### {heading}\n\n" + "\n".join(f"- {entry}" for entry in entries) if entries else ""


def _verdict(impact: Impact) -> str:
    return f"{wording.status(impact)}: {_prose(wording.finding(impact))}"


def _next(impact: Impact) -> str:
    return f"**Next:** {_prose(wording.next_step(impact))}"


def _tables(impact: Impact) -> Iterator[str]:
    header = ["Consumer", "Certainty", "Depth", "Via", "Also reads", "Evidence", "Last seen", "Use", "By", "Owners"]
    header += ["Defined in", "Columns", "Note"]
    reads = tables.reads_by_name(impact)
    rows = [
        [
            *(c.name, c.certainty, str(c.depth), c.via),
            ", ".join(name for name in reads.get(c.name, ()) if name != c.via),
            ", ".join(c.evidence),
            wording.when(c.last_seen) if c.last_seen else "",
            *(c.pattern, "; ".join(c.processes), ", ".join(c.owners), c.location),
            ", ".join(map(wording.column_use, c.columns)),
            "; ".join(filter(None, (c.kind, c.label, c.note))),
        ]
        for c in certain_first(impact)
    ]
    yield _table(*tables.without_empty_columns(header, rows))
    if impact.set_aside:
        yield "#### Set aside"
        rows = [[node.name, ", ".join(reads.get(node.name, [node.via])), node.reason] for node in impact.set_aside]
        yield _table(["Node", "Via", "Reason"], rows)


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
    if text.isalnum() or not text:  # Most cells are a word or a number.
        return text
    return html.escape(_MARKUP.sub(r"\\\g<0>", wording.plain(text)), quote=False)
