"""The links found so far, and which nodes have yet to be searched. It makes no calls."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from airflow_dataplex_lineage.api.links import Direction, Field, Link

Node = tuple[str, Field]
"""A name and a field exactly as the service spells them. A plain tuple, as there are very many."""


class Graph:
    """A graph that grows in one direction from some roots.

    :param aliases: The other nodes whose links also belong to a node.
    :param max_depth: Nodes this many hops from a root are kept, but not searched.
    """

    def __init__(
        self, direction: Direction, aliases: Callable[[Node], Iterable[Node]], max_depth: int | None = None
    ) -> None:
        self.direction = direction
        self.links: dict[Node, dict[Node, Link]] = {}
        self.depth: dict[Node, int] = {}
        """Hops from the nearest root, for each node that was reached."""
        self.reached_from: dict[Node, Node] = {}
        self.closed: set[Node] = set()
        """Nodes whose links are all known."""
        self._aliases = aliases
        self._expanded: dict[Node, int] = {}
        self._max_depth = max_depth or math.inf
        self._open: list[tuple[int, int, Node]] = []
        self._order = itertools.count()

    def ends(self, link: Link) -> tuple[Node, Node]:
        """Return the end of a link that is nearer the roots, then the other."""
        source, target = (link.source, link.source_field), (link.target, link.target_field)
        return (source, target) if self.direction == "downstream" else (target, source)

    def add_roots(self, roots: Iterable[Node]) -> None:
        """Start from these nodes too."""
        self._reach([(root, 0) for root in roots])

    def add_links(self, links: Iterable[Link]) -> None:
        """Add links, and reach whatever they lead to. A link found twice keeps the best of both."""
        reached = []
        for link in links:
            near, far = self.ends(link)
            known = self.links.setdefault(near, {})
            if far in known:
                known[far] = merged(known[far], link)
                continue
            known[far] = link
            if self.depth.get(near, math.inf) < self._max_depth:
                self.reached_from.setdefault(far, near)
                reached.append((far, self.depth[near] + 1))
        self._reach(reached)

    def reopen(self, node: Node) -> None:
        """Put a node back in line to be searched."""
        if node not in self.closed and self.depth[node] < self._max_depth:
            heapq.heappush(self._open, (self.depth[node], next(self._order), node))

    def take_open(self) -> Iterator[Node]:
        """Remove and yield nodes that need a search, the nearest first: their answers cover the most."""
        while self._open:
            node = heapq.heappop(self._open)[2]
            if node not in self.closed:
                yield node

    def hops_left(self, node: Node) -> float:
        """Return how much further the walk may go from a node."""
        return self._max_depth - self.depth[node]

    def _reach(self, start: Iterable[tuple[Node, int]]) -> None:
        queue = deque(start)
        while queue:
            node, depth = queue.popleft()
            if not self._is_nearer(self._expanded.get(node), depth):
                continue
            self._expanded[node] = depth
            # An alias brings in no aliases of its own: one shard's wildcard must not drag in another family.
            for same in (node, *self._aliases(node)):
                before = self.depth.get(same)
                if self._is_nearer(before, depth):
                    self.depth[same] = depth
                    if before is None or before >= self._max_depth:
                        self.reopen(same)
                    if depth < self._max_depth:
                        queue.extend((far, depth + 1) for far in self.links.get(same, ()))

    def _is_nearer(self, before: int | None, depth: int) -> bool:
        # Without a depth limit, a shorter way to a known node changes nothing that the walk needs.
        return before is None or (depth < before and self._max_depth < math.inf)


def merged(old: Link, new: Link) -> Link:
    """Combine two sightings of one link, from two locations, two searches or two spellings."""
    if not (new.last_seen or new.processes or new.dependency):
        return old
    return old._replace(
        last_seen=max(filter(None, (old.last_seen, new.last_seen)), default=None),
        first_seen=min(filter(None, (old.first_seen, new.first_seen)), default=None),
        dependency=max(filter(None, (old.dependency, new.dependency)), default=None),  # A transform outranks a copy.
        name=old.name or new.name,
        processes=tuple(dict.fromkeys(old.processes + new.processes)),
    )
