"""Results for a terminal or a log, as lines of styled pieces."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from airflow_dataplex_lineage.impact.result import CERTAIN, Consumer, Edge, Fields, Impact, SetAside, Trace
from airflow_dataplex_lineage.report import tables, wording
from airflow_dataplex_lineage.report.model import Result
from airflow_dataplex_lineage.report.tree import Node, tree
from airflow_dataplex_lineage.report.wording import plain

Line = list[tuple[str, str]]
"""Pieces of plain text, each with the name of a ``rich`` style."""

# A deeper branch goes on as a tree of its own, or a chain's indentation would grow with the square of its length.
_LEVELS = 16
# One long name must not pad every other row of a table.
_CELL_WIDTH = 80
_COLOURS = {"blocked": "red", "unknown": "yellow", "clear": "green"}


def lines(result: Result, form: str = "text") -> Iterator[Line]:
    """Lay out a result. ``links`` gives a trace as a table."""
    nodes = [] if isinstance(result, Fields) else tree(result)
    if isinstance(result, Impact):
        yield from _verdict(result)
        yield from _section("Targets", wording.target_lines(result, plain))
    else:
        yield [(wording.title(result, nodes), "bold")]
        if result.gaps:
            yield [(wording.partial(result), "bold yellow")]
    if isinstance(result, Fields) or (isinstance(result, Trace) and form == "links"):
        yield from _table(*tables.readable(result))
    else:
        yield from _trees(nodes)
    if isinstance(result, Impact) and (missing := wording.left_out(result)):
        yield from ([], [(missing, "yellow")])
    for heading, entries in wording.sections(result, plain, plain):
        yield from _section(heading, entries)


def unstyled(styled: Iterable[Line]) -> str:
    """Join lines into plain text."""
    return "".join("".join([text for text, _ in line]) + "\n" for line in styled)


def _section(heading: str, entries: list[str]) -> Iterator[Line]:
    if entries:
        yield from ([], [(heading, "bold yellow" if heading == "Gaps" else "bold")])
        yield from ([(f"  - {entry}", "dim" if heading == "Searched" else "")] for entry in entries)


def _verdict(impact: Impact) -> Iterator[Line]:
    colour = _COLOURS[impact.verdict]
    yield [(wording.status(impact).upper(), f"bold reverse {colour}"), (f": {wording.finding(impact)}.", "bold")]
    yield [(wording.confidence(impact), "")]
    yield [("Next: ", f"bold {colour}"), (wording.next_step(impact), "")]


def _trees(nodes: list[Node]) -> Iterator[Line]:
    roots = [node for node in nodes if node.children and not node.parent]
    for root in roots:  # Grows as deep branches are put off.
        remark = " (continued)" if root.parent else f" (at depth {root.depth:,})" if root.depth else ""
        yield from ([], [(plain(str(root)), "bold"), (remark, "dim")])
        stack = _branches(root, "", 1)
        while stack:
            node, indent, last, level = stack.pop()
            below = indent + ("   " if last else "│  ")
            put_off = level == _LEVELS and bool(node.children)
            remarks = [*wording.remarks(node), *["repeated"] * bool(node.first), *["continued below"] * put_off]
            yield [
                (indent + ("└─ " if last else "├─ "), "dim"),
                (plain(str(node)), _style(node)),
                (plain(f"  [{', '.join(remarks)}]") if remarks else "", "dim"),
            ]
            stem = "│    " if node.children and not put_off else "     "
            yield from ([(below + stem, "dim"), (plain(detail), "")] for detail in _details(node))
            if put_off:
                roots.append(node)
            else:
                stack += _branches(node, below, level + 1)


def _branches(node: Node, indent: str, level: int) -> list[tuple[Node, str, bool, int]]:
    return [(child, indent, child is node.children[-1], level) for child in reversed(node.children)]


def _style(node: Node) -> str:
    if isinstance(node.found, Consumer):
        return "red" if node.found.certainty == CERTAIN else "yellow"
    return "dim" if node.first or isinstance(node.found, SetAside) else "cyan"


def _details(node: Node) -> Iterator[str]:
    found = node.found
    if found is None or isinstance(found, SetAside):
        return
    if isinstance(found, Consumer) and found.label and found.label != found.name:
        yield found.label
    if found.processes:
        yield f"process: {'; '.join(found.processes)}"
    if isinstance(found, Consumer | Edge) and found.columns:
        yield f"columns: {', '.join(map(wording.column_use, found.columns))}"
    if isinstance(found, Consumer):
        if found.location:
            yield f"defined in: {found.location}"
        if found.pattern:
            yield f"use: {found.pattern}"
        if found.owners:
            yield f"owners: {', '.join(found.owners)}"
        if found.note:
            yield found.note


def _table(header: Sequence[str], rows: list[list[str]]) -> Iterator[Line]:
    if not rows:
        return
    cells = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [min(max(map(_width, column)), _CELL_WIDTH) for column in zip(*cells, strict=True)]
    yield []
    for row in cells:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        yield [("  ".join(padded).rstrip(), "bold" if row is cells[0] else "")]


def _width(text: str) -> int:
    """A Chinese character fills two places of a terminal."""
    return len(text) + (0 if text.isascii() else sum(unicodedata.east_asian_width(c) in "WF" for c in text))
