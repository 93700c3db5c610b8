"""Turns a decision into the rows of a result: consumers, edges, names set aside and writers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from airflow_dataplex_lineage.findings import Use
from airflow_dataplex_lineage.impact.damage import Crossing
from airflow_dataplex_lineage.impact.decide import Spread
from airflow_dataplex_lineage.impact.recurrence import describe_pattern, is_recurring
from airflow_dataplex_lineage.impact.result import CERTAIN, POSSIBLE, Consumer, Edge, SetAside, Writer
from airflow_dataplex_lineage.impact.rules import Rules, times_of
from airflow_dataplex_lineage.impact.uses import UseGraph
from airflow_dataplex_lineage.names import describe, is_scratch

_GONE = "It no longer exists, but the job that wrote it has not stopped, and may run again."
_DEAD_END = "A scratch table that leads nowhere: a query read the target, and showed the result to someone."


def edges_of(spreads: Sequence[Spread], set_aside: Iterable[SetAside], graph: UseGraph, now: datetime) -> list[Edge]:
    """Return every edge that was met, once. It is certain if the loss of any target surely crosses it."""
    edges: dict[tuple[str, str], Edge] = {}
    for spread in spreads:
        for (source, consumer), crossing in spread.crossings.items():
            edge = _edge(source, consumer, spread.onward[source][consumer], crossing, now)
            if other := edges.get((source, consumer)):
                columns = tuple(dict.fromkeys(other.columns + edge.columns))
                edge = (other if other.certainty == CERTAIN else edge)._replace(columns=columns)
            edges[source, consumer] = edge
    not_counted = [*(pair for spread in spreads for pair in spread.cut), *((row.via, row.name) for row in set_aside)]
    for source, consumer in not_counted:
        if (source, consumer) not in edges:
            edges[source, consumer] = _edge(source, consumer, graph.edges_from(source)[consumer], None, now)
    return list(edges.values())


def consumers_of(spreads: Sequence[Spread], edges: Iterable[Edge], rules: Rules) -> list[Consumer]:
    """Return one row for each consumer, from the target that it depends on most surely and most directly."""
    best: dict[str, Spread] = {}
    for spread in spreads:
        for name in spread.certainty:
            if name not in best or _rank(spread, name) < _rank(best[name], name):
                best[name] = spread
    inward: dict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        inward[edge.consumer].append(edge)
    rows = (_consumer(name, spread, inward[name], rules) for name, spread in best.items())
    return sorted(rows, key=lambda row: (row.depth, row.name))


def set_aside_of(spreads: Sequence[Spread]) -> list[SetAside]:
    """Return one row for each name that was found and is a consumer of no target."""
    consumers = {name for spread in spreads for name in spread.certainty}
    rows = {row.name: row for spread in reversed(spreads) for row in spread.set_aside() if row.name not in consumers}
    return sorted(rows.values(), key=lambda row: (row.depth, row.name))


def writers_of(names: Collection[str], graph: UseGraph) -> list[Writer]:
    """Return all who write or create these tables, whether or not they count as consumers."""
    uses = (use for name in names for use in graph.uses_of(name) if use.action != "reads")
    rows = {Writer(use.source, (*use.processes, use.consumer)[0], use.jobs, use.last_seen) for use in uses}
    return sorted(rows, key=lambda row: row[:3])


def _rank(spread: Spread, name: str) -> tuple[bool, int]:
    return spread.certainty[name] != CERTAIN, spread.depth[name]


def _edge(source: str, consumer: str, uses: Sequence[Use], crossing: Crossing | None, now: datetime) -> Edge:
    return Edge(
        source,
        consumer,
        _distinct([use.evidence for use in uses]),
        _latest(uses),
        _distinct([process for use in uses for process in use.processes]),
        crossing.columns if crossing else (),
        (CERTAIN if crossing.damage.certain else POSSIBLE) if crossing else None,
        _latest([use for use in uses if use.action == "reads"]),
        any(is_recurring(times_of(use), now) for use in uses if use.times and not use.is_definition),
    )


def _consumer(name: str, spread: Spread, edges: Sequence[Edge], rules: Rules) -> Consumer:
    via = spread.via[name]
    own = next(edge for edge in edges if edge.source == via)
    uses = [use for found in spread.inward[name].values() for use in found]
    note = spread.crossings[via, name].note
    kind, label = describe(name)
    return Consumer(
        name,
        spread.depth[name],
        spread.certainty[name],
        _distinct([source for edge in edges if edge.certainty for source in edge.evidence]),
        via,
        own.last_seen,
        kind=next((use.kind for use in uses if use.kind), kind),
        label=label,
        processes=own.processes,
        columns=tuple(dict.fromkeys([link for edge in edges for link in edge.columns])),
        note=_GONE if name in rules.missing else note or (_DEAD_END if is_scratch(name) else ""),
        reads=tuple(sorted([edge.source for edge in edges])),
        owners=_distinct([owner for use in uses for owner in use.owners]),
        pattern=_pattern(uses, rules.now),
        location=next((use.location for use in uses if use.location), ""),
    )


def _pattern(uses: Sequence[Use], now: datetime) -> str:
    complete = [use for use in uses if use.last_seen and not use.may_repeat_another]
    return describe_pattern(
        {time for use in complete or uses for time in times_of(use)}, now, are_all_runs=bool(complete)
    )


def _latest(uses: Sequence[Use]) -> datetime | None:
    return max([use.last_seen for use in uses if use.last_seen], default=None)


def _distinct(texts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(texts))
