"""Column lineage. The service matches a field to the letter; people and BigQuery do not."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from airflow_dataplex_lineage.api.links import Direction, Field, Link
from airflow_dataplex_lineage.lineage.event_fields import recorded_fields
from airflow_dataplex_lineage.lineage.graph import Graph, Node
from airflow_dataplex_lineage.lineage.search import ALL_FIELDS, Search
from airflow_dataplex_lineage.lineage.walk import Walk
from airflow_dataplex_lineage.names import Target, canonical, spellings

_FEW_FIELDS = 20


def folded(table: str, field: Field) -> Field:
    """Return a field as it is compared: BigQuery's columns ignore letter case."""
    return tuple(part.lower() for part in field) if table.startswith("bigquery:") else field


def overlaps(one: Field, other: Field) -> bool:
    """Tell whether two folded paths are the same field, or one lies inside the other."""
    return one[: len(other)] == other[: len(one)]


class ColumnLineage:
    """The column links that some fields lead to, under canonical table names.

    Fields are followed to the letter, which the service does for many hops in one call. Then all column links of
    each table on the way are listed, to find those that spell a field otherwise or name a part of it.
    """

    def __init__(
        self,
        search: Search,
        targets: Iterable[Target],
        direction: Direction = "downstream",
        *,
        max_depth: int | None = None,
        since: datetime | None = None,
    ) -> None:
        self._search = search
        self._max_depth = max_depth
        self._exact = Walk(search, Graph(direction, self._aliases, max_depth), since)
        self._listing = Walk(search, Graph(direction, self._listing_aliases, 1), since)
        # stored table name -> first part of the folded near field -> links
        self._index: dict[str, dict[str, dict[tuple[Node, Node], Link]]] = {}
        self._stored_as = {target.name: spellings(target.name, is_target=True) for target in targets}

    def ends(self, link: Link) -> tuple[Node, Node]:
        """Return the near and the far end of a link, with canonical table names."""
        near, far = self._exact.graph.ends(link)
        return (canonical(near[0]), near[1]), (canonical(far[0]), far[1])

    def list_tables(self, tables: Iterable[str]) -> None:
        """Fetch one hop of every column of these tables. Only the streaming search can."""
        self._listing.run((table, ALL_FIELDS) for table in tables)
        self._reindex(self._listing)

    def listed_in_full(self, table: str) -> bool:
        """Tell whether :meth:`links_of` has all of a listed table's column links."""
        return self._listing.overflowed.isdisjoint(self._spellings(table))

    def fields_of(self, table: str) -> tuple[list[Field], bool]:
        """Return the fields of a table that have links, in the service's spelling, and whether those are all."""
        self.list_tables([table])
        fields = {self.ends(link)[0][1] for link in self.links_of(table)}
        if self.listed_in_full(table) or self._search.stopped:
            return sorted(fields), not self._search.stopped
        more, complete = recorded_fields(self._search, table, self._exact.graph.direction)
        return sorted(fields | more), complete

    def walk_from(self, targets: Iterable[Target]) -> list[Node]:
        """Find everything that the targets' columns lead to, however their links spell them. Return the roots."""
        roots = [(target.name, target.field) for target in targets if target.column]
        self.list_tables(table for table, _ in roots)
        unlisted = {table: self.fields_of(table)[0] for table in dict(roots) if not self.listed_in_full(table)}
        spelled = [
            (table, field)
            for table, wanted in roots
            for field in unlisted.get(table, ())
            if overlaps(folded(table, field), folded(table, wanted))
        ]
        self.walk(roots + spelled)
        return roots

    def walk(self, roots: Sequence[Node]) -> None:
        """Find everything that these fields lead to."""
        followed: set[Node] = set()
        while not self._search.stopped:
            reached = self.reached(roots)
            new = [node for node, depth in reached.items() if node not in followed and depth != self._max_depth]
            if not new:
                return
            followed.update(new)
            self.list_tables({table for table, _ in new})
            # A listing covers one hop. Following a few fields as well saves a round for each hop of a long chain.
            self._exact.run(node for node in new if len(new) <= _FEW_FIELDS or not self.listed_in_full(node[0]))
            self._reindex(self._exact)

    def reached(self, roots: Sequence[Node]) -> dict[Node, int]:
        """Return the hops to each field that the links found so far lead to."""
        depths = dict.fromkeys(roots, 0)
        queue = deque(depths)
        while queue:
            node = queue.popleft()
            if depths[node] != self._max_depth:
                for link in self.links_from(*node):
                    if (far := self.ends(link)[1]) not in depths:
                        depths[far] = depths[node] + 1
                        queue.append(far)
        return depths

    def links_from(self, table: str, field: Field) -> Iterator[Link]:
        """Yield the links of a field, of its parts, and of the records that hold it."""
        wanted = folded(table, field)
        for stored in self._spellings(table):
            for (near, _), link in self._index.get(stored, {}).get(wanted[0], {}).items():
                if overlaps(folded(table, near[1]), wanted):
                    yield link

    def links_of(self, table: str) -> Iterator[Link]:
        """Yield the links found for any column of a table."""
        for stored in self._spellings(table) if self._index else ():
            for links in self._index.get(stored, {}).values():
                yield from links.values()

    def far_tables(self) -> set[str]:
        """Return the tables at the far end of any link found."""
        fields = (links for table in self._index.values() for links in table.values())
        return set(map(canonical, {far[0] for links in fields for _, far in links}))

    def _spellings(self, table: str) -> list[str]:
        return self._stored_as.get(table) or self._stored_as.setdefault(table, spellings(table))

    def _aliases(self, node: Node) -> Iterable[Node]:
        table, field = canonical(node[0]), node[1]
        paths = [field]
        if not (self._search.can_stream and self.listed_in_full(table)):  # Then the likely spellings must do.
            cases = [str.lower, str.upper, str.capitalize] if table.startswith("bigquery:") else []
            paths += [tuple(map(case, field)) for case in cases]
            paths = [path[:end] for path in paths for end in range(len(path), 0, -1)]
        return dict.fromkeys((name, path) for name in self._spellings(table) for path in paths)

    def _listing_aliases(self, node: Node) -> Iterable[Node]:
        return [(name, ALL_FIELDS) for name in self._spellings(node[0])] if node[1] == ALL_FIELDS else ()

    def _reindex(self, walk: Walk) -> None:
        for near, links in walk.graph.links.items():
            if near[1]:
                by_field = self._index.setdefault(near[0], {}).setdefault(folded(*near)[0], {})
                by_field.update(((near, far), link) for far, link in links.items() if far[1])
