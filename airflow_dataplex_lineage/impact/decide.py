"""From edges and rules to consumers. It makes no calls, so it can run again as evidence comes in."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from airflow_dataplex_lineage.impact.dependencies import Dependencies, Edge, in_order
from airflow_dataplex_lineage.impact.result import CERTAIN, POSSIBLE, Consumer, SetAside
from airflow_dataplex_lineage.impact.rules import Rules
from airflow_dataplex_lineage.impact.usage import POSSIBLY, WHOLE, Damage, Passed, cross, provably_unused
from airflow_dataplex_lineage.impact.waivers import Waivers
from airflow_dataplex_lineage.names import Target, describe, is_scratch

_VANISHED = "It no longer exists, but it was written lately, so whatever writes it may run again."
_DEAD_END = "A scratch table that leads nowhere: a query read the target, and showed the result to someone."


@dataclass
class Decision:
    """Who counts and who does not."""

    consumers: dict[str, Consumer] = field(default_factory=dict)
    set_aside: dict[str, SetAside] = field(default_factory=dict)
    frontline: set[str] = field(default_factory=set)
    """The targets, and the nodes behind them that may not count. The verdict hangs on the edges of these."""


def decide(targets: Sequence[Target], dependencies: Dependencies, rules: Rules, waivers: Waivers) -> Decision:
    """Sort everything that the targets lead to into consumers and nodes set aside."""
    edges_from = functools.cache(dependencies.edges_from)
    # A table that stays can be a consumer of the other targets, but never of itself, so it is spread alone.
    groups: dict[object, dict[str, Damage]] = {}
    for target in targets:
        group = groups.setdefault(waivers.scope(target.name) if target.name in rules.dropped else target.name, {})
        column = Damage(True, False, frozenset([target.field])) if target.column else WHOLE
        group[target.name] = group.get(target.name, POSSIBLY).plus(column)
    decision = Decision()
    for roots in groups.values():
        spread = _Spread(roots, edges_from, rules, functools.partial(waivers.reason, waivers.scope(next(iter(roots)))))
        decision.frontline |= spread.frontline()
        for row in spread.rows():
            if isinstance(row, SetAside):
                decision.set_aside.setdefault(row.name, row)
            else:
                decision.consumers[row.name] = _stronger(decision.consumers.get(row.name), row)
    for name in decision.consumers:
        decision.set_aside.pop(name, None)
    return decision


def _stronger(old: Consumer | None, new: Consumer) -> Consumer:
    if old is None:
        return new
    nearer = min(old, new, key=lambda row: row.depth)
    surer = old if old.certainty == CERTAIN else new
    evidence, columns = in_order(old.evidence + new.evidence), tuple(dict.fromkeys(old.columns + new.columns))
    return nearer._replace(certainty=surer.certainty, note=surer.note, evidence=evidence, columns=columns)


class _Spread:
    """How the loss of some roots spreads through the graph."""

    def __init__(
        self,
        roots: Mapping[str, Damage],
        edges_from: Callable[[str], dict[str, Edge]],
        rules: Rules,
        waived: Callable[[str], str | None],
    ) -> None:
        self._roots = roots
        self._edges_from = edges_from
        self._rules = rules
        self._waived = waived
        self._depth = dict.fromkeys(roots, 0)
        self._onward: dict[str, dict[str, Edge]] = {}
        self._inward: dict[str, dict[str, Edge]] = {}
        """Each node's edges that count, by source. The first is on a shortest path."""
        self._cut: dict[str, SetAside] = {}
        self._exits: set[str] = set()
        """Nodes that hand their data to a real table."""
        self._follow_edges()
        self._passed = self._spread_damage()
        leading_on = self._scratch_leading_on()
        self._excuses = {name: rules.excuse(name, self._last_seen(name), name in leading_on) for name in self._inward}

    def _follow_edges(self) -> None:
        queue = deque(self._roots)
        while queue:
            source = queue.popleft()
            onward = self._onward[source] = {}
            for consumer, whole_edge in sorted(self._edges_from(source).items()):
                edge = self._rules.what_counts(source, consumer, whole_edge)
                if isinstance(edge, Edge):
                    if not is_scratch(consumer):
                        self._exits.add(source)
                    edge = self._stop(source, consumer, edge) or edge
                if isinstance(edge, str):
                    self._cut.setdefault(consumer, SetAside(consumer, edge, source, self._depth[source] + 1))
                    continue
                onward[consumer] = self._inward.setdefault(consumer, {})[source] = edge
                if consumer not in self._depth:
                    self._depth[consumer] = self._depth[source] + 1
                    queue.append(consumer)

    def _stop(self, source: str, consumer: str, edge: Edge) -> str | None:
        """Return why nothing gets past this edge."""
        if consumer not in self._roots and (reason := self._waived(consumer)):
            return f"waived: {reason}"
        # Further on, we know only some of the affected columns, so SQL that avoids those proves nothing.
        damage = self._roots.get(source, WHOLE)
        if not damage.whole and provably_unused(source, damage.fields, edge):
            return f"its SQL does not use {', '.join(sorted(map('.'.join, damage.fields)))}"
        return None

    def _spread_damage(self) -> dict[str, Passed]:
        """Return what each node suffers, with the columns and the note of the edge that told the most."""
        damage = dict(self._roots)
        passed: dict[str, Passed] = {}
        queue = dict.fromkeys(self._roots)
        while queue:
            sources, queue = queue, {}
            for source in sources:
                for consumer, edge in self._onward[source].items():
                    before = damage.get(consumer)
                    if consumer in self._roots or before is WHOLE:
                        continue
                    crossed = cross(source, damage[source], edge)
                    after = before.plus(crossed.damage) if before else crossed.damage
                    if after != before:
                        earlier = passed[consumer].columns if before else ()
                        passed[consumer] = Passed(after, tuple(dict.fromkeys(earlier + crossed.columns)), crossed.note)
                        damage[consumer], queue[consumer] = after, None
        return passed

    def _scratch_leading_on(self) -> set[str]:
        found = {name for name in self._exits if is_scratch(name)}
        queue = deque(found)
        while queue:
            more = [name for name in self._inward.get(queue.popleft(), ()) if name not in found and is_scratch(name)]
            found.update(more)
            queue.extend(more)
        return found

    def _last_seen(self, name: str) -> datetime | None:
        """Return when a node last read anything on its way here, or ``None`` if one of its edges has no time."""
        times = [edge.last_seen for edge in self._inward[name].values()] if name in self._rules.missing else [None]
        return max(filter(None, times)) if all(times) else None

    def frontline(self) -> set[str]:
        """Return the roots, and the nodes that can be reached without passing a firm consumer."""
        found = set(self._roots)
        queue = deque(found)
        while queue:
            for name in self._onward[queue.popleft()]:
                if name not in found and (self._excuses[name] or is_scratch(name) or name in self._rules.missing):
                    found.add(name)
                    queue.append(name)
        return found

    def rows(self) -> Iterable[Consumer | SetAside]:
        """Yield a row for every node that was found."""
        for name, edges in self._inward.items():
            via, excuse = next(iter(edges)), self._excuses[name]
            if name not in self._roots:
                yield SetAside(name, excuse, via, self._depth[name]) if excuse else self._consumer(name, via, edges)
            elif excuse and len(self._roots) > 1:
                yield SetAside(name, excuse, via, self._depth[via] + 1)
        yield from self._beyond_cuts()

    def _consumer(self, name: str, via: str, edges: Mapping[str, Edge]) -> Consumer:
        damage, columns, note = self._passed[name]
        certain = damage.certain
        if is_scratch(name):
            note = note or _DEAD_END
        elif name in self._rules.missing:
            certain, note = False, _VANISHED
        kind, label = describe(name)
        return Consumer(
            name,
            self._depth[name],
            CERTAIN if certain else POSSIBLE,
            in_order(source for edge in edges.values() for source in edge.evidence),
            via,
            edges[via].last_seen,
            kind=next((read.kind for edge in edges.values() for read in edge.reads if read.kind), kind),
            label=label,
            processes=edges[via].processes,
            columns=columns,
            note=note,
        )

    def _beyond_cuts(self) -> Iterable[SetAside]:
        """Nothing is hidden: list where each cut edge leads, and all that lies only behind it."""
        queue = deque((row, row.name) for row in self._cut.values() if row.name not in self._depth)
        seen = {*self._depth, *self._cut}
        while queue:
            row, gate = queue.popleft()
            yield row
            for name in sorted(self._edges_from(row.name).keys() - seen):
                seen.add(name)
                queue.append((SetAside(name, f"reached only through {gate}", row.name, row.depth + 1), gate))
