"""An audit for a pull request: one comment, and annotations on its files."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from airflow_dataplex_lineage.impact.result import CERTAIN, Consumer, Impact
from airflow_dataplex_lineage.report import markdown, wording
from airflow_dataplex_lineage.report.bounded import excerpt
from airflow_dataplex_lineage.report.model import certain_first, consumers_by_target

COMMENT_BYTES = 60_000  # GitHub takes 65,536 characters.
_ROWS, _WIDTH, _NAMED = 64, 400, 5


class Annotation(NamedTuple):
    """A message for one line of a file."""

    level: str
    file: str
    line: int
    title: str
    message: str


def comment(impact: Impact) -> str:
    """Write Markdown that leads with what breaks, and drops rows until it fits in one comment."""
    rows = _ROWS
    while len((text := markdown.review(excerpt(impact, rows, _WIDTH))).encode()) > COMMENT_BYTES and rows > 1:
        rows //= 2
    return text


def annotate(impact: Impact) -> Iterator[Annotation]:
    """Mark the file of each model that loses something in use, and then each consumer that has a file."""
    for target, consumers in consumers_by_target(impact).items():
        if consumers and (file := impact.target_files.get(target.name)):
            names = ", ".join(consumer.name for consumer in consumers[:_NAMED])
            more = f" and {len(consumers) - _NAMED:,} more" if consumers[_NAMED:] else ""
            level = "error" if any(consumer.certainty == CERTAIN for consumer in consumers) else "warning"
            yield Annotation(level, file, 1, "still in use", f"{target} goes or changes type. Used by {names}{more}.")
    for consumer in certain_first(impact):
        file, _, line = consumer.location.rpartition(":")
        if file and line.isdigit():
            level, title = ("error", "would fail") if consumer.certainty == CERTAIN else ("warning", "may fail")
            yield Annotation(level, file, int(line), title, _why(consumer))


def _why(consumer: Consumer) -> str:
    columns = ", ".join(link.source for link in consumer.columns)
    used = f"{consumer.name} uses {f'{columns} of ' if columns else ''}{consumer.via}."
    return wording.clip(" ".join([used, *consumer.processes[:1], consumer.note]).strip(), 4 * _WIDTH)
