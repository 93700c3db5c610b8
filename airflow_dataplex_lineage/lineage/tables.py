"""Table lineage under canonical names: every spelling is searched, and the answers are put together."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from datetime import datetime

from airflow_dataplex_lineage.api.links import Direction, Link
from airflow_dataplex_lineage.api.streaming import MAX_PROCESSES_PER_LINK
from airflow_dataplex_lineage.lineage.graph import Graph, Node, merged
from airflow_dataplex_lineage.lineage.search import Search
from airflow_dataplex_lineage.lineage.walk import Walk
from airflow_dataplex_lineage.names import Target, bigquery_name, canonical, spellings, synonyms

_SHARDED = "bigquery:sharded:"


class TableLineage:
    """The table links that some targets lead to.

    :param pending: Links that have not reached the service yet. They count as any other.
    :param since: Leave out links that were last seen before this.
    """

    def __init__(
        self,
        search: Search,
        targets: Iterable[Target],
        direction: Direction = "downstream",
        *,
        pending: Iterable[Link] = (),
        max_depth: int | None = None,
        since: datetime | None = None,
    ) -> None:
        self._search = search
        self._targets: set[str] = set()
        self._canonical: dict[str, str] = {}
        self._stored_as: dict[str, dict[str, None]] = {}
        """For each canonical name that has more than itself, the names whose links are its own."""
        for target in targets:
            self._targets.add(target.name)
            if target.partition and (name := bigquery_name(target.name)):
                decorated = name._replace(table=f"{name.table}{target.partition}").fqn
                self._stored_as.setdefault(target.name, {target.name: None})[decorated] = None
        self._graph = Graph(direction, self._aliases, max_depth)
        self._graph.add_links(link for link in pending if not (since and link.last_seen and link.last_seen < since))
        self._walk = Walk(search, self._graph, since)
        self._described: set[Node] = set()

    def add_links(self, links: Iterable[Link]) -> None:
        """Add links that the service does not know yet."""
        self._graph.add_links(links)

    def walk(self, names: Iterable[str]) -> None:
        """Find everything that these names lead to."""
        self._walk.run((name, ()) for name in names)

    def reaches(self, name: str) -> bool:
        """Tell whether the walk came to this name."""
        return (name, ()) in self._graph.depth

    def links_from(self, name: str, *, self_links: bool = False) -> dict[str, Link]:
        """Return a name's links, by the canonical name of their far end."""
        found: dict[str, Link] = {}
        for spelling in self._stored_as.get(name) or (name,):
            for (far, field), link in self._graph.links.get((spelling, ()), {}).items():
                other = self._canonical.get(far) or canonical(far)
                if not field and (self_links or (other != name and far != spelling)):
                    found[other] = merged(found[other], link) if other in found else link
        return found

    def has_own_link(self, name: str) -> bool:
        """Tell whether a link names this very thing. One that names a wildcard would match a typo too."""
        own = [*synonyms(name), *(other for other in self._stored_as.get(name, ()) if other.startswith(_SHARDED))]
        return any(self._graph.links.get((spelling, ())) for spelling in own)

    def add_times(self, names: Iterable[str]) -> None:
        """Fetch when the links of these names were last seen, which the streaming search leaves out."""
        self._walk.run(page=self._linked_nodes(names))

    def add_processes(self, names: Iterable[str]) -> None:
        """Fetch what made the links of these names. Call :meth:`add_times` first."""
        search, graph = self._search, self._graph
        nodes = [node for node in self._linked_nodes(names) if node not in self._described]
        self._described.update(nodes)
        size = search.limits.roots
        for roots in (nodes[start : start + size] for start in range(0, len(nodes), size)):
            if search.stopped:
                return
            links = (
                search.stream(roots, graph.direction, 1, None, MAX_PROCESSES_PER_LINK) if search.can_stream else None
            )
            if links is None:
                links = search.with_processes([link for node in roots for link in graph.links[node].values()])
            graph.add_links(links)
        self._walk.run()  # A link may have arrived meanwhile.

    def _linked_nodes(self, names: Iterable[str]) -> list[Node]:
        nodes = ((spelling, ()) for name in names for spelling in self._stored_as.get(name) or (name,))
        return [node for node in dict.fromkeys(nodes) if self._graph.links.get(node)]

    def _aliases(self, node: Node) -> Collection[Node]:
        stored = node[0]
        name = self._canonical.get(stored) or self._canonical.setdefault(stored, canonical(stored))
        others = spellings(name, is_target=name in self._targets)
        if others == [stored] and name not in self._stored_as:
            return ()
        known = self._stored_as.setdefault(name, {})
        known.update(dict.fromkeys([*others, stored]))
        return [(spelling, ()) for spelling in known if spelling != stored]
