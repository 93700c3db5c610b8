"""The one walk: it searches until every node that the roots lead to has all of its links.

A streaming search stops, without saying so, at its depth and at its number of results. It is breadth-first, so
an answer shows which nodes it covered in full. The rest are searched again, with a depth that follows how much
of the recent answers was news. Where streaming is not served, or one node alone overflows it, links are paged.
"""

from __future__ import annotations

import itertools
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import datetime
from functools import partial

from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.lineage.graph import Graph, Node
from airflow_dataplex_lineage.lineage.search import ALL_FIELDS, Search

_CONCURRENT_CALLS = 24
# Large answers that are fetched side by side mostly repeat each other.
_CONCURRENT_LARGE_ANSWERS = 6
# An answer with fewer links than this costs little more than an empty one.
_CHEAP_ANSWER = 600
# An answer that needs more links than this for each node that it settles went too deep.
_LINKS_PER_NEWS = 9
# Searching again from a node covers all of its neighbours with one root. That pays within these counts.
_NEIGHBOURS_WORTH_A_ROOT = range(2, 200)

_Job = tuple[Callable[[], list[Link] | None], Callable[[list[Link] | None], None]]


class Walk:
    """Grows a graph until it is whole, or the search has a gap that says why not.

    :param since: Leave out links that were last seen before this.
    """

    def __init__(self, search: Search, graph: Graph, since: datetime | None = None) -> None:
        self.graph = graph
        self.paged: set[Node] = set()
        """Nodes whose links carry their times."""
        self.overflowed: set[str] = set()
        """Tables whose column links could not be listed in full."""
        self._search = search
        self._since = since
        self._depth = search.limits.depth
        self._lanes = _CONCURRENT_LARGE_ANSWERS
        self._waiting: deque[_Job] = deque()
        self._batch: list[Node] = []
        self._covered: set[Node] = set()
        self._repeated: set[Node] = set()

    def run(self, roots: Iterable[Node] = (), *, page: Iterable[Node] = ()) -> None:
        """Walk on from more roots. The nodes in ``page`` are fetched with their times."""
        self.graph.add_roots(roots)
        self._queue_pages([node for node in page if node not in self.paged])
        search = self._search
        running: dict[Future[list[Link] | None], _Job] = {}
        pool = ThreadPoolExecutor(_CONCURRENT_CALLS, thread_name_prefix="dataplex-lineage")
        try:
            while not search.stopped:
                while job := self._next_job(len(running)):
                    running[pool.submit(job[0])] = job
                if not running:
                    if not self._covered:
                        break
                    self._release(list(self._covered))
                    continue
                done, _ = wait(running, timeout=search.deadline.left(), return_when=FIRST_COMPLETED)
                for future in done:
                    running.pop(future)[1](future.result())
                if not done:
                    search.stop_at_deadline()
                if len(self.graph.depth) > search.settings.max_nodes:
                    search.stop_at_size()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _next_job(self, running: int) -> _Job | None:
        search = self._search
        if running >= _CONCURRENT_CALLS:
            return None
        if not self._waiting and not search.can_stream:
            self._queue_pages([*self._batch, *self.graph.take_open()])
            self._batch = []
        if self._waiting:
            return self._waiting.popleft()
        if running >= self._lanes or not search.can_stream:
            return None
        self._fill_batch()
        if not self._batch or (running and len(self._batch) < search.limits.roots):
            return None  # An answer on its way may fill the batch, or make it needless.
        roots, self._batch = self._batch, []
        climbed = any(root in self.graph.closed for root in roots)
        hops = max(self.graph.hops_left(root) for root in roots)
        return self._stream_job(roots, int(min(self._depth + climbed, search.limits.depth, hops)))

    def _fill_batch(self) -> None:
        graph = self.graph
        self._batch = [node for node in self._batch if node not in graph.closed or node in self._repeated]
        fresh = (node for node in graph.take_open() if node not in self._covered)
        for node in itertools.islice(fresh, self._search.limits.roots - len(self._batch)):
            parent = graph.reached_from.get(node)
            if parent in graph.closed and parent not in self._repeated and self._search.limits.depth > 1:
                siblings = graph.links[parent]
                if len(siblings) in _NEIGHBOURS_WORTH_A_ROOT and len(left := self._unsettled(siblings)) > 1:
                    self._repeated.add(parent)
                    self._covered.update(left)
                    node = parent
            self._covered.add(node)
            self._batch.append(node)

    def _unsettled(self, nodes: Iterable[Node]) -> list[Node]:
        return [node for node in nodes if node not in self.graph.closed and node not in self._covered]

    def _stream_job(self, roots: list[Node], depth: int) -> _Job:
        ask = partial(self._search.stream, roots, self.graph.direction, depth, self._since)
        return ask, partial(self._take_stream, roots, depth)

    def _take_stream(self, roots: list[Node], depth: int, links: list[Link] | None) -> None:
        graph = self.graph
        unsettled = [root for root in roots if root not in graph.closed]
        levels = None if links is None else _levels(graph, roots, links)
        if links is None or levels is None:
            self._search.can_stream = False
            self._release(unsettled)
            return
        graph.add_links(links)
        # A cut falls among the last level's links, which start from the level before it.
        whole = levels[: len(levels) - 2] if len(links) >= self._search.limits.results else levels[:depth]
        before = len(graph.closed)
        graph.closed.update(*whole)
        self._tune(depth, len(levels) - 1, len(links), len(graph.closed) - before)
        self._release([far for root in roots if root in self._repeated for far in graph.links[root]])
        if not whole and len(roots) > 1:
            self._split(unsettled, links)
        elif not whole:
            self._queue_pages(unsettled)

    def _release(self, nodes: Iterable[Node]) -> None:
        """Put nodes back in line if the search that was to cover them has not."""
        for node in nodes:
            if node in self._covered:
                self._covered.remove(node)
                self.graph.reopen(node)

    def _tune(self, asked: int, reached: int, links: int, news: int) -> None:
        self._lanes = _CONCURRENT_LARGE_ANSWERS if links > _CHEAP_ANSWER else min(self._lanes + 1, _CONCURRENT_CALLS)
        if links > _CHEAP_ANSWER and links > news * _LINKS_PER_NEWS:
            self._depth = max(1, min(self._depth, min(asked, reached) * 3 // 4))
        elif reached >= asked and (links < _CHEAP_ANSWER // 2 or links * 2 < news * _LINKS_PER_NEWS):
            self._depth = min(self._search.limits.depth, max(self._depth, asked + 1 + asked // 4))

    def _split(self, roots: list[Node], links: Sequence[Link]) -> None:
        """Search again in smaller groups, as the roots' own links overflow one answer."""
        sizes = Counter(self.graph.ends(link)[0] for link in links)
        ranked = sorted(roots, key=sizes.__getitem__, reverse=True)
        self._waiting.extend(self._stream_job(part, 1) for part in (ranked[:1], ranked[1::2], ranked[2::2]) if part)

    def _queue_pages(self, nodes: Sequence[Node]) -> None:
        search = self._search
        tables: dict[tuple[str, bool], list[Node]] = {}
        for node in dict.fromkeys(nodes):
            if node[1] == ALL_FIELDS:  # Only the streaming search is known to take the wildcard.
                self.overflowed.add(node[0])
            elif node not in self.paged:
                self.paged.add(node)
                tables.setdefault((node[0], bool(node[1])), []).append(node)
        self.graph.closed.update(nodes)  # A failure from here on is a gap.
        size, direction = search.limits.roots, self.graph.direction
        for group, location in itertools.product(tables.values(), search.locations):
            for start in range(0, len(group), size):
                ask = partial(search.pages, group[start : start + size], direction, location)
                self._waiting.append((ask, self._take_pages))

    def _take_pages(self, links: list[Link] | None) -> None:
        since = self._since
        self.graph.add_links(link for link in links or () if not (since and link.last_seen and link.last_seen < since))


def _levels(graph: Graph, roots: Sequence[Node], links: Sequence[Link]) -> list[set[Node]] | None:
    """Group the nodes of one answer by their distance from its roots. Only the last level may be empty.

    Return ``None`` if some links hang from no root, as they would if the service respelled a name. Leaving those
    out would pass a table in use as unused.
    """
    starred = {name for name, field in roots if field == ALL_FIELDS}
    onward: dict[Node, list[Node]] = {}
    for link in links:
        near, far = graph.ends(link)
        onward.setdefault((near[0], ALL_FIELDS) if near[0] in starred else near, []).append(far)
    levels, seen = [set(roots)], set(roots)
    while reached := [far for near in levels[-1] for far in onward.get(near, ())]:
        levels.append(set(reached) - seen)
        seen |= levels[-1]
    return levels if {name for name, _ in onward} <= {name for name, _ in seen} else None
