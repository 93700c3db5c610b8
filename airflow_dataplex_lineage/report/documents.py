"""Results as JSON, as the files in ``schemas/`` describe them. Times are in UTC, to the second."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from airflow_dataplex_lineage.impact.result import Impact, Trace
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.report.model import (
    Result,
    certain_first,
    consumers_by_target,
    counts,
    cut,
    target_verdicts,
)
from airflow_dataplex_lineage.report.tree import Node, reached, tree
from airflow_dataplex_lineage.report.wording import headline, next_step

FORMAT = 1
"""It rises when a field goes or changes its meaning, and not when one is added."""
Nested = dict[str, "Nested | None"]
_encode = json.JSONEncoder(check_circular=False).encode
_SCALARS = {str, int, float, bool, type(None)}


def to_json(result: Result) -> dict[str, Any]:
    """Return the whole result as values that ``json.dumps`` takes."""
    if isinstance(result, Impact):
        own = _impact(result)
    elif isinstance(result, Trace):
        own = {
            "direction": result.direction,
            "complete": not result.gaps,
            "targets": [_target(target) for target in result.targets],
            "nodes": [{"name": n.name, "column": n.column, "depth": n.depth} for n in reached(tree(result))],
            "links": jsonable(result.links),
        }
    else:
        own = {
            "table": result.table,
            "to_origin": result.to_origin,
            "complete": not result.gaps,
            "sources": jsonable(result.sources),
            "links": jsonable(result.links),
        }
    return {"format": FORMAT, **own, "gaps": jsonable(result.gaps), "searched": jsonable(result.searched)}


def jsonable(value: Any) -> Any:
    """Turn rows into objects, tuples into lists and times into text."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC).isoformat()[:19]}Z"
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if hasattr(value, "_fields"):
        pairs = zip(value._fields, value, strict=True)  # Most values need no call, which halves the time.
        return {key: item if type(item) in _SCALARS else [] if item == () else jsonable(item) for key, item in pairs}
    return [item if type(item) is str else jsonable(item) for item in value]


def dumps(document: Mapping[str, Any]) -> str:
    """Write JSON with a line for each row. That suits ``grep`` and ``diff``, and is much faster than ``indent``."""

    def member(key: str, value: object) -> str:
        if value and isinstance(value, list):
            return f'  "{key}": [\n    ' + ",\n    ".join(map(_encode, value)) + "\n  ]"
        return f'  "{key}": {json.dumps(value)}'

    return "{\n" + ",\n".join(member(key, value) for key, value in document.items()) + "\n}\n"


def nested(trace: Trace) -> Nested:
    """Map each neighbour to its own neighbours, or to ``None``. Several targets are themselves the top level."""
    top: Nested = {}
    inside: dict[Node | None, Nested] = {None: top}
    for node in tree(trace):
        if len(trace.targets) == 1 and not node.depth:
            inside[node] = top
        elif node.children:
            inside[node] = inside[node.parent][str(node)] = {}
        else:
            inside[node.parent].setdefault(str(node), None)
    return top


def dumps_nested(top: Nested) -> str:
    """Write the same text as ``json.dumps``, without its limit on the depth of nesting."""
    pieces = ["{"]
    stack: list[Iterator[tuple[str, Nested | None]]] = [iter(top.items())]
    while stack:
        entry = next(stack[-1], None)
        if entry is None:
            stack.pop()
            pieces.append("}")
            continue
        name, inner = entry
        pieces += ["" if pieces[-1] == "{" else ", ", json.dumps(name), ": ", "null" if inner is None else "{"]
        if inner is not None:
            stack.append(iter(inner.items()))
    return "".join(pieces) + "\n"


def _impact(impact: Impact) -> dict[str, Any]:
    lists = ("set_aside", "edges", "writers", "waivers", "notes", "drop_order")
    verdicts, consumers = target_verdicts(impact), consumers_by_target(impact)
    return {
        "verdict": impact.verdict.value,
        "may_proceed": impact.may_proceed,
        "went_ahead": impact.went_ahead,
        "headline": headline(impact),
        "next_step": next_step(impact),
        "accepted_unknown": impact.accepted_unknown,
        "checked_at": jsonable(impact.checked_at),
        "counts": counts(impact),
        "cut": cut(impact),
        "targets": [
            _target(target) | {"verdict": verdicts[target].value, "consumers": [c.name for c in consumers[target]]}
            for target in impact.targets
        ],
        "consumers": jsonable(certain_first(impact)),
        **{part: jsonable(getattr(impact, part)) for part in lists},
    }


def _target(target: Target) -> dict[str, Any]:
    """Most targets are a name and a column, so the other fields are written only where they are set."""
    return {key: value for key, value in target._asdict().items() if value or key in ("name", "column")}
