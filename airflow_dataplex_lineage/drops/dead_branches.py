"""Which of many tables can go, and in which order, from one audit with ``each_alone`` set."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator

from airflow_dataplex_lineage.impact.result import Edge, Impact, Verdict


class Dependencies:
    """The edges of an audit that count, by the name that is used."""

    def __init__(self, impact: Impact) -> None:
        self._impact = impact
        self._consumers = {consumer.name for consumer in impact.consumers}
        self._edges: dict[str, list[Edge]] = defaultdict(list)
        for edge in impact.edges:
            if edge.certainty:
                self._edges[edge.source].append(edge)

    def consumers_of(self, name: str, *, nearest_only: bool = True) -> list[str]:
        """Return who depends on a table. The nearest may lie behind tables that are ignored or gone."""
        found = (edge.consumer for edge in self._walk(name, nearest_only))
        return sorted({consumer for consumer in found if consumer in self._consumers} - {name})

    def drop_order(self, candidates: Collection[str]) -> list[str]:
        """Return the candidates that can go, each after all its consumers.

        A table can go if it is ``clear``, or if all its consumers can go and no job that reads it is still running on
        a schedule. Such a job would fail even though nothing reads its output.
        """
        impact = self._impact
        accepted = (Verdict.CLEAR, Verdict.UNKNOWN) if impact.accepted_unknown else (Verdict.CLEAR,)
        verdicts = {target.name: impact.verdict_of(target) for target in impact.targets}
        with_gap = set() if impact.accepted_unknown else {gap.target for gap in impact.gaps}
        has_general_gap = not with_gap <= verdicts.keys()
        order, waits_for, used_by = [], {}, defaultdict(list)
        for name in candidates:
            if verdicts.get(name) in accepted:
                order.append(name)
            elif not (has_general_gap or name in with_gap or any(edge.is_recurring for edge in self._walk(name, True))):
                waits_for[name] = set(self.consumers_of(name))
                for consumer in waits_for[name]:
                    used_by[consumer].append(name)
        for gone in order:  # The list grows while it is read.
            for name in used_by[gone]:
                waits_for[name].remove(gone)
                if not waits_for[name]:
                    order.append(name)
        return order

    def _walk(self, name: str, nearest_only: bool) -> Iterator[Edge]:
        seen, queue = {name}, deque([name])
        while queue:
            for edge in self._edges.get(queue.popleft(), ()):
                yield edge
                if edge.consumer not in seen and not (nearest_only and edge.consumer in self._consumers):
                    seen.add(edge.consumer)
                    queue.append(edge.consumer)
