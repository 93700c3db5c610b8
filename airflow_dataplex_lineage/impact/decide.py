"""From uses and rules to consumers. It makes no calls, so it can run again as evidence comes in."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from airflow_dataplex_lineage.findings import Use
from airflow_dataplex_lineage.impact.damage import POSSIBLY, WHOLE, Crossing, Damage, cross, provably_unused
from airflow_dataplex_lineage.impact.result import CERTAIN, POSSIBLE, SetAside
from airflow_dataplex_lineage.impact.rules import Rules
from airflow_dataplex_lineage.impact.uses import UseGraph
from airflow_dataplex_lineage.impact.waivers import Waivers
from airflow_dataplex_lineage.names import Target, is_scratch


def decide(targets: Sequence[Target], graph: UseGraph, rules: Rules, waivers: Waivers) -> list[Spread]:
    """Follow the loss of each target through the graph.

    Dropped tables that share their waivers are followed together. Any other target stays, and so can be a consumer
    of the others but never of itself. It is followed alone.
    """
    groups: dict[object, list[Target]] = {}
    for target in targets:
        is_dropped = target.name in rules.dropped and not (target.column or rules.each_alone)
        groups.setdefault(waivers.scope(target.name) if is_dropped else target, []).append(target)
    return [
        Spread(group, graph, rules, functools.partial(waivers.reason, waivers.scope(group[0].name)))
        for group in groups.values()
    ]


class Spread:
    """How the loss of some targets spreads through the graph.

    :param waived: Returns the reason of a waiver that is in force for a consumer.
    """

    def __init__(
        self, targets: Sequence[Target], graph: UseGraph, rules: Rules, waived: Callable[[str], str | None]
    ) -> None:
        self.targets = targets
        self._graph, self._rules, self._waived = graph, rules, waived
        self.roots = {target.name: Damage.of_column(target.column) if target.column else WHOLE for target in targets}
        #: The edges that count: by source and then consumer, and the other way round.
        self.onward: dict[str, dict[str, Sequence[Use]]] = {}
        self.inward: dict[str, dict[str, Sequence[Use]]] = {}
        #: The edges that do not count, each with its reason.
        self.cut: dict[tuple[str, str], str] = {}
        #: What crosses each edge that counts.
        self.crossings: dict[tuple[str, str], Crossing] = {}
        #: For each name that is reached, the one before it on the shortest path that surely carries the loss.
        self.via: dict[str, str] = {}
        #: The names that are reached and do not count, each with its reason.
        self.excuses: dict[str, str] = {}
        #: The consumers, each ``certain`` or ``possible``.
        self.certainty: dict[str, str] = {}
        self._follow_edges()
        self._judge(self._spread_damage())

    def undecided(self) -> set[str]:
        """Return the targets and the names behind them that may not count. The verdict hangs on their uses."""
        missing = self._rules.missing
        return _closure(
            self.roots, self.onward, lambda _, name: name in self.excuses or name in missing or is_scratch(name)
        )

    def targets_in_use(self) -> dict[Target, str]:
        """Return each target that has a consumer, with whether any of its consumers is ``certain``."""
        certain = [name for name, certainty in self.certainty.items() if certainty == CERTAIN]
        blocked = _closure(certain, self.inward, self._surely_carries)
        used = _closure(self.certainty, self.inward, lambda *_: True)
        return {one: CERTAIN if one.name in blocked else POSSIBLE for one in self.targets if one.name in used}

    @functools.cached_property
    def depth(self) -> dict[str, int]:
        """The hops from a target to each name that is reached, along :attr:`via`."""
        depth = dict.fromkeys(self.roots, 0)
        for name in self.via:
            path = [name]
            while path[-1] not in depth:
                path.append(self.via[path[-1]])
            start = depth[path.pop()]
            depth |= {later: start + hops for hops, later in enumerate(reversed(path), 1)}
        return depth

    def set_aside(self) -> Iterator[SetAside]:
        """Yield every name that was found and does not count, those behind a cut edge too."""
        for name, reason in self.excuses.items():
            if name not in self.roots:
                yield SetAside(name, reason, self.via[name], self.depth[name])
            elif len(self.roots) > 1:
                source = next(iter(self.inward[name]))
                yield SetAside(name, reason, source, self.depth[source] + 1)
        seen, queue = set(self.depth), deque[tuple[SetAside, str]]()
        for (source, name), reason in self.cut.items():
            if name not in seen:
                seen.add(name)
                queue.append((SetAside(name, reason, source, self.depth[source] + 1), name))
        while queue:
            row, first = queue.popleft()
            yield row
            for name in () if self._rules.each_alone else self._edges_from(row.name):
                if name not in seen:
                    seen.add(name)
                    queue.append((SetAside(name, f"reached only through {first}", row.name, row.depth + 1), first))

    def _edges_from(self, source: str) -> dict[str, list[Use]]:
        """A job that writes into a table fails only if that table, or a column of it, goes."""
        edges = self._graph.edges_from(source)
        if all(use.action == "reads" for uses in edges.values() for use in uses):
            return edges
        loses = source in self.roots and (source in self._rules.dropped or not self.roots[source].whole)
        actions = ("reads", "writes") if loses else ("reads",)
        return {name: kept for name, uses in edges.items() if (kept := [use for use in uses if use.action in actions])}

    def _follow_edges(self) -> None:
        queue = deque(self.roots)
        self.onward |= {root: {} for root in self.roots}
        while queue:
            source = queue.popleft()
            for consumer, found in self._edges_from(source).items():
                uses = self._rules.counted(found)
                uses = uses if isinstance(uses, str) else self._not_excused_by_user(source, consumer, uses)
                if isinstance(uses, str):
                    self.cut[source, consumer] = uses
                    continue
                self.onward[source][consumer] = self.inward.setdefault(consumer, {})[source] = uses
                if consumer not in self.onward:
                    self.onward[consumer] = {}
                    # Following every target to the end of its chain would take quadratic time, and change no verdict.
                    if not self._rules.each_alone or self._may_not_count(consumer):
                        queue.append(consumer)

    def _may_not_count(self, name: str) -> bool:
        return bool(self._rules.excuse(name)) or name in self._rules.missing or is_scratch(name)

    def _not_excused_by_user(self, source: str, consumer: str, uses: Sequence[Use]) -> Sequence[Use] | str:
        """Return the uses, or why the loss stops at this edge: a waiver, or SQL that avoids the audited column."""
        if consumer not in self.roots and (reason := self._waived(consumer)):
            return f"waived: {reason}"
        if all(use.outputs for use in uses):
            outputs = sorted({name for use in uses for name in use.outputs})
            if all(self._waived(name) or self._rules.ignored_by(name) for name in outputs):
                return f"writes only what is waived or ignored: {', '.join(outputs)}"
        # Further on, only some of the affected columns are known, so SQL that avoids those proves nothing.
        damage = self.roots.get(source, WHOLE)
        if not damage.whole and provably_unused(source, damage.fields, uses):
            return f"its SQL does not use {', '.join(sorted(map('.'.join, damage.fields)))}"
        return uses

    def _spread_damage(self) -> dict[str, Damage]:
        damage = dict(self.roots)
        level = list(self.roots)
        while level:
            changed: dict[str, None] = {}
            for source in level:
                for consumer, uses in self.onward[source].items():
                    crossing = self.crossings[source, consumer] = cross(source, damage[source], uses)
                    before = damage.get(consumer)
                    after = (before or POSSIBLY).plus(crossing.damage)
                    if consumer not in self.roots and after != before:
                        if before is None or after.certain > before.certain:
                            self.via[consumer] = source
                        damage[consumer], changed[consumer] = after, None
            level = list(changed)
        return damage

    def _judge(self, damage: Mapping[str, Damage]) -> None:
        # A scratch table that leads nowhere shows that a query read the target, so only the others are excused.
        handing_on = {source for source, edges in self.onward.items() if not all(map(is_scratch, edges))}
        handing_on |= {source for source, consumer in self.cut if not is_scratch(consumer)}
        passages = _closure(filter(is_scratch, handing_on), self.inward, lambda _, source: is_scratch(source))
        for name, edges in self.inward.items():
            certainty: str | None = CERTAIN if damage[name].certain else POSSIBLE
            if name in self._rules.missing:
                odds = {self._rules.may_come_back(name, uses, self._graph.uses_of(by)) for by, uses in edges.items()}
                certainty = certainty if CERTAIN in odds else POSSIBLE if POSSIBLE in odds else None
            if reason := self._rules.excuse(name):
                self.excuses[name] = reason
            elif name in passages:
                self.excuses[name] = "scratch table on the way to something else"
            elif certainty is None:
                self.excuses[name] = "no longer exists"
            elif name not in self.roots:
                self.certainty[name] = certainty

    def _surely_carries(self, consumer: str, source: str) -> bool:
        return self.crossings[source, consumer].damage.certain


def _closure(
    start: Iterable[str], neighbours: Mapping[str, Iterable[str]], may_step: Callable[[str, str], bool]
) -> set[str]:
    """Return the names that can be reached from some, by steps that are allowed."""
    found = set(start)
    queue = list(found)
    while queue:
        name = queue.pop()
        more = [other for other in neighbours.get(name, ()) if other not in found and may_step(name, other)]
        found.update(more)
        queue += more
    return found
