"""An audit cut down to fit a log, an XCom or a chat message."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from typing import Any

from airflow_dataplex_lineage.impact.result import CERTAIN, Consumer, Impact, SetAside
from airflow_dataplex_lineage.report import markdown
from airflow_dataplex_lineage.report.documents import to_json
from airflow_dataplex_lineage.report.model import (
    LISTS,
    VERDICT_ORDER,
    Excerpt,
    consumers_by_target,
    counts,
    target_verdicts,
)
from airflow_dataplex_lineage.report.wording import clip

SUMMARY_BYTES, SUMMARY_ROWS = 36_000, 20
STORED_BYTES, STORED_ROWS = 600_000, 1000
_WIDTH, _LEAST_WIDTH = 1600, 25
_INNER_ROWS = 20
_EDGES_PER_ROW = 3


def summary(impact: Impact, report: str | None = None) -> dict[str, Any]:
    """Return the first rows in the shape of the full JSON, with a Markdown ``message``, in under 40 kB.

    :param report: Where the full report is.
    """

    def document(part: Impact, width: int) -> dict[str, Any]:
        path = report and clip(report, max(width, 1024 if report.isascii() else 0))
        return to_json(part) | {"report": path, "message": markdown.message(part, path)}

    return _fit(impact, SUMMARY_ROWS, SUMMARY_BYTES, document)


def stored(impact: Impact) -> dict[str, Any]:
    """Return the first 1,000 rows in under 600 kB, for the page in Airflow to keep in XCom."""
    return _fit(impact, STORED_ROWS, STORED_BYTES, lambda part, _: to_json(part))


def excerpt(impact: Impact, rows: int, width: int = _WIDTH) -> Impact:
    """Keep ``rows`` entries of each list and ``width`` characters of each text, made plain.

    Blocked targets and certain consumers are kept first, so the verdict stays the same.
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

    parts = {part: getattr(impact, part)[:rows] for part in LISTS} | _graph(impact, rows)
    verdicts = target_verdicts(impact)
    shortened: dict[str, Any] = {part: [shorten(entry) for entry in entries] for part, entries in parts.items()}
    return Excerpt(
        **shortened,
        searched=shorten(impact.searched),
        accepted_unknown=shorten(impact.accepted_unknown),
        checked_at=impact.checked_at,
        target_verdicts={shorten(target): verdicts[target] for target in parts["targets"]},
        went_ahead=impact.went_ahead,
        totals=counts(impact),
    )


def _graph(impact: Impact, rows: int) -> dict[str, list[Any]]:
    """Choose the targets and consumers to keep, the nodes that lead to them, and the edges among all these."""
    verdicts = target_verdicts(impact)
    targets = _first(impact.targets, rows, lambda target: VERDICT_ORDER[verdicts[target]])
    by_target = consumers_by_target(impact) if len(targets) > 1 else {}
    one_for_each_target = {c.name for target in targets for c in by_target.get(target, [])[:1]}
    consumers = _first(impact.consumers, rows, lambda c: (c.certainty != CERTAIN, c.name not in one_for_each_target))

    aside = {node.name: node for node in impact.set_aside}
    on_a_path: dict[str, int] = {}
    for consumer in sorted(consumers, key=lambda c: c.certainty != CERTAIN):
        step: Consumer | SetAside = consumer
        while step.via in aside and step.via not in on_a_path:
            on_a_path[step.via], step = len(on_a_path), aside[step.via]
    set_aside = _first(impact.set_aside, rows, lambda node: on_a_path.get(node.name, len(on_a_path)))

    names = {row.name for row in (*targets, *consumers, *set_aside)}
    among_them = [edge for edge in impact.edges if edge.source in names and edge.consumer in names]
    edges = _first(among_them, _EDGES_PER_ROW * rows, lambda edge: edge.certainty is None)
    return {"targets": targets, "consumers": consumers, "set_aside": set_aside, "edges": edges}


def _first(entries: list[Any], rows: int, rank: Callable[[Any], Any]) -> list[Any]:
    """Choose the ``rows`` entries of lowest rank, and return them in their own order."""
    ranked = sorted(range(len(entries)), key=lambda index: rank(entries[index]))
    return [entries[index] for index in sorted(ranked[:rows])]


def _fit(impact: Impact, rows: int, size: int, document: Callable[[Impact, int], dict[str, Any]]) -> dict[str, Any]:
    """Halve the rows until the JSON fits. Texts are shortened only once few rows are left, to keep names whole."""
    width = _WIDTH
    while True:
        candidate = document(excerpt(impact, rows, width), width)
        if len(json.dumps(candidate)) <= size or (rows, width) == (1, _LEAST_WIDTH):
            return candidate
        if rows > 5 or width == _LEAST_WIDTH:
            rows //= 2
        else:
            width //= 2
