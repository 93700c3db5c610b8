"""Puts lineage, column links, views and jobs together, so that one consumer found three ways is one edge."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.impact.columns import ColumnLineage
from airflow_dataplex_lineage.impact.evidence import Read
from airflow_dataplex_lineage.impact.lineage import TableLineage

_SOURCES = ("lineage", "views", "jobs")


class Edge(NamedTuple):
    """Everything that shows that one name reads another."""

    link: Link | None = None
    reads: tuple[Read, ...] = ()
    column_links: tuple[Link, ...] = ()

    @property
    def evidence(self) -> tuple[str, ...]:
        """The sources that found it."""
        return in_order(["lineage"] * bool(self.link) + [read.evidence for read in self.reads])

    @property
    def last_seen(self) -> datetime | None:
        """The latest time that any source gives."""
        times = [self.link and self.link.last_seen, *(read.last_seen for read in self.reads)]
        return max(filter(None, times), default=None)

    @property
    def processes(self) -> tuple[str, ...]:
        """What does the reading, in words."""
        named = [*(self.link.processes if self.link else ()), *(who for read in self.reads for who in read.processes)]
        return tuple(dict.fromkeys(named))


def in_order(evidence: Iterable[str]) -> tuple[str, ...]:
    """Return sources of evidence once each, in their usual order."""
    found = set(evidence)
    return tuple(source for source in _SOURCES if source in found)


class Dependencies:
    """The edges that leave each name. A source that was not chosen is ``None``."""

    def __init__(self, tables: TableLineage | None = None, columns: ColumnLineage | None = None) -> None:
        self.tables = tables
        self.columns = columns
        self._reads: dict[str, dict[str, dict[Read, None]]] = {}

    def add_reads(self, reads: Iterable[Read]) -> None:
        """Add what views or jobs showed."""
        for read in reads:
            self._reads.setdefault(read.source, {}).setdefault(read.consumer, {})[read] = None

    def edges_from(self, name: str) -> dict[str, Edge]:
        """Return a name's edges by consumer. A table does not depend on itself."""
        links = self.tables.links_from(name) if self.tables else {}
        edges = {consumer: Edge(link) for consumer, link in links.items()}
        if self.columns:
            by_consumer: dict[str, list[Link]] = {}
            for link in self.columns.links_of(name):
                by_consumer.setdefault(self.columns.ends(link)[1][0], []).append(link)
            # The two graphs are separate, so a column link may have no table link beside it.
            edges |= {far: Edge(links.get(far, found[0]), (), tuple(found)) for far, found in by_consumer.items()}
        for consumer, reads in self._reads.get(name, {}).items():
            edges[consumer] = edges.get(consumer, Edge())._replace(reads=tuple(reads))
        edges.pop(name, None)
        return edges
