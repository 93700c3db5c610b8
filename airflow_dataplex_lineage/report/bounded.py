"""An audit cut down to fit a log, an XCom or a chat message."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from typing import Any

from airflow_dataplex_lineage.impact.result import CERTAIN, Impact
from airflow_dataplex_lineage.report import markdown
from airflow_dataplex_lineage.report.documents import to_json
from airflow_dataplex_lineage.report.model import LISTS, Excerpt, counts
from airflow_dataplex_lineage.report.wording import clip

SUMMARY_BYTES, SUMMARY_ROWS = 36_000, 20
STORED_BYTES, STORED_ROWS = 600_000, 1000
_WIDTH, _LEAST_WIDTH = 1600, 25
_INNER_ROWS = 20


def summary(impact: Impact, report: str | None = None) -> dict[str, Any]:
    """Return the first rows in the shape of the full JSON, with a Markdown ``message``, in under 40 kB.

    :param report: Where the full report is.
    """

    def document(part: Impact, width: int) -> dict[str, Any]:
        path = report and clip(report, max(width, 1024 if report.isascii() else 0))
        return to_json(part) | {"report": path, "message": markdown.message(part, path)}

    return _fit(impact, SUMMARY_ROWS, SUMMARY_BYTES, document)


def stored(impact: Impact) -> dict[str, Any]:
    """Return as much of the full JSON as is fair to keep in Airflow's database."""
    return _fit(impact, STORED_ROWS, STORED_BYTES, lambda part, _: to_json(part))


def excerpt(impact: Impact, rows: int, width: int = _WIDTH) -> Impact:
    """Keep ``rows`` entries of each list and ``width`` characters of each text, made plain.

    The nearest certain consumers are kept before any possible one, so the verdict stays the same.
    """
    inner = min(rows, _INNER_ROWS)

    def shorten(value: Any) -> Any:
        if isinstance(value, str):
            return clip(value, width)
        if isinstance(value, dict):
            return {shorten(key): shorten(item) for key, item in itertools.islice(value.items(), max(inner, 3))}
        if hasattr(value, "_fields"):
            return value._make(map(shorten, value))
        if not isinstance(value, list | tuple):
            return value
        kept = [shorten(item) for item in value[:inner]]
        if len(value) > inner:
            more = f"and {len(value) - inner:,} more"
            kept.append(kept[0]._make([more, None, None]) if hasattr(kept[0], "_make") else more)
        return type(value)(kept)

    parts = {part: getattr(impact, part)[:rows] for part in LISTS}
    parts["consumers"] = _first(impact.consumers, rows, lambda consumer: consumer.certainty == CERTAIN)
    on_a_path = {consumer.via for consumer in parts["consumers"]}
    parts["set_aside"] = _first(impact.set_aside, rows, lambda node: node.name in on_a_path)
    shortened: dict[str, Any] = {part: [shorten(entry) for entry in entries] for part, entries in parts.items()}
    return Excerpt(
        **shortened,
        searched=shorten(impact.searched),
        accepted_unknown=shorten(impact.accepted_unknown),
        checked_at=impact.checked_at,
        totals=counts(impact),
    )


def _first(entries: list[Any], rows: int, preferred: Callable[[Any], bool]) -> list[Any]:
    """Choose ``rows`` entries, the preferred ones first, and return them in their own order."""
    ranked = sorted(range(len(entries)), key=lambda index: not preferred(entries[index]))
    return [entries[index] for index in sorted(ranked[:rows])]


def _fit(impact: Impact, rows: int, size: int, document: Callable[[Impact, int], dict[str, Any]]) -> dict[str, Any]:
    """Halve the rows until the JSON fits. Whole names are worth more than many, so texts shrink only at the end."""
    width = _WIDTH
    while True:
        candidate = document(excerpt(impact, rows, width), width)
        if len(json.dumps(candidate)) <= size or (rows, width) == (1, _LEAST_WIDTH):
            return candidate
        if rows > 5 or width == _LEAST_WIDTH:
            rows //= 2
        else:
            width //= 2
