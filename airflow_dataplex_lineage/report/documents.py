"""Results as JSON, as the files in ``schemas/`` describe them. Times are in UTC, to the second."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeVar

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import (
    ColumnLink,
    Consumer,
    Gap,
    Impact,
    SetAside,
    Trace,
    WaiverUse,
    Writer,
)
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.report.model import Excerpt, Node, Result, counts, cut, reached, tree
from airflow_dataplex_lineage.report.wording import headline, next_step

FORMAT = 1
Row = TypeVar("Row", bound=NamedTuple)
Nested = dict[str, "Nested | None"]


def to_json(result: Result) -> dict[str, Any]:
    """Return the whole result as values that ``json.dumps`` takes."""
    if isinstance(result, Impact):
        own = _impact(result)
    elif isinstance(result, Trace):
        own = {
            "direction": result.direction,
            "complete": not result.gaps,
            "targets": _targets(result.targets),
            "nodes": [{"name": n.name, "column": n.column, "depth": n.depth} for n in reached(tree(result))],
            "links": jsonable(result.links),
        }
    else:
        own = {
            "table": result.table,
            "to_origin": result.to_origin,
            "complete": not result.gaps,
            "sources": jsonable(result.sources),
        }
    return {"format": FORMAT, **own, "gaps": jsonable(result.gaps), "searched": jsonable(result.searched)}


def impact_from_json(document: Mapping[str, Any]) -> Impact:
    """Read what ``to_json``, ``summary`` or ``stored`` made of an audit.

    :raises InputError: If it is something else, or in a newer format.
    """
    try:
        if document["format"] > FORMAT:
            raise InputError(
                f"This report has format {document['format']}, and this release reads format {FORMAT}. "
                "Upgrade airflow-dataplex-lineage to read it."
            )
        parts: dict[str, Any] = {
            "targets": [_row(Target, row) for row in document["targets"]],
            "consumers": [_row(Consumer, row) for row in document["consumers"]],
            "set_aside": [_row(SetAside, row) for row in document["set_aside"]],
            "gaps": [_row(Gap, row) for row in document["gaps"]],
            "writers": [_row(Writer, row) for row in document["writers"]],
            "waivers": [_row(WaiverUse, row) for row in document["waivers"]],
            "checked_at": _time(document["checked_at"]),
        }
        parts |= {key: document[key] for key in ("searched", "notes", "drop_order", "accepted_unknown")}
        if document["cut"]:
            return Excerpt(**parts, totals={key: int(document["counts"][key]) for key in counts(Impact([]))})
        return Impact(**parts)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"This is not an impact report ({error!r}). Make one with `dataplex-lineage impact --format json`."
        ) from error


def jsonable(value: Any) -> Any:
    """Turn rows into objects, tuples into lists and times into text."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, map(jsonable, value), strict=True))
    return [jsonable(item) for item in value]


def dumps(document: Mapping[str, Any]) -> str:
    """Write a line for each row, which suits ``grep`` and ``diff`` and keeps to the fast encoder."""

    def member(key: str, value: object) -> str:
        if value and isinstance(value, list):
            return f'  "{key}": [\n    ' + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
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
    """Write what ``json.dumps`` would, at depths where it gives up."""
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
    lists = ("consumers", "set_aside", "writers", "waivers", "notes", "drop_order")
    return {
        "verdict": impact.verdict.value,
        "may_proceed": impact.may_proceed,
        "headline": headline(impact),
        "next_step": next_step(impact),
        "accepted_unknown": impact.accepted_unknown,
        "checked_at": jsonable(impact.checked_at),
        "counts": counts(impact),
        "cut": cut(impact),
        "targets": _targets(impact.targets),
        **{part: jsonable(getattr(impact, part)) for part in lists},
    }


def _targets(targets: list[Target]) -> list[dict[str, Any]]:
    """Most targets are a name and a column, so the rest is written only where it is set."""
    return [{key: v for key, v in target._asdict().items() if v or key in ("name", "column")} for target in targets]


def _row(kind: type[Row], row: Mapping[str, Any]) -> Row:
    def read(key: str) -> Any:
        if key in ("last_seen", "expires"):
            return _time(row[key])
        if key == "columns":
            return tuple(_row(ColumnLink, link) for link in row[key])
        return tuple(row[key]) if isinstance(row[key], list) else row[key]

    build: Any = kind
    built: Row = build(**{key: read(key) for key in kind._fields if key in row})
    return built


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
