"""Why an edge or a node does not count. Each rule gives its reason, which the report shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_dataplex_lineage.impact.dependencies import Edge
from airflow_dataplex_lineage.names import is_container, is_scratch

_RECENTLY = timedelta(days=7)


@dataclass
class Rules:
    """The facts about one audit that can excuse a consumer."""

    now: datetime
    ignored_by: Callable[[str], str | None]
    dropped: Collection[str] = ()
    """What the step removes for good."""
    cutoff: datetime | None = None
    recent_consumers: Callable[[str], Collection[str] | None] = lambda _: None
    """A name's links since the cutoff, where known. It dates links that came without a time."""
    dag_id: str | None = None
    staging: Collection[str] = ()
    """Targets that were created during this DAG run."""
    old_shards: Collection[str] = ()
    """Targets that a wildcard's readers will not miss."""
    missing: set[str] = field(default_factory=set)
    gone_on_purpose: set[str] = field(default_factory=set)
    """Missing nodes that were views, or whose drop receipt we hold."""

    def what_counts(self, source: str, consumer: str, edge: Edge) -> Edge | str:
        """Return the part of an edge that counts, or the reason why none of it does."""
        if self.cutoff:
            recent = self._since(self.cutoff, source, consumer, edge)
            if not (recent.link or recent.reads):
                when = f"last seen {edge.last_seen:%Y-%m-%d %H:%M} UTC" if edge.last_seen else "not seen"
                return f"{when}; only use since {self.cutoff:%Y-%m-%d %H:%M} UTC was asked for"
            edge = recent
        if source in self.old_shards and _only_through_wildcard(edge):
            return "reads this old shard only through a wildcard"
        if source in self.staging and self._only_by_this_dag(edge):
            return "read by this DAG from its own staging table"
        return edge

    def excuse(self, name: str, last_seen: datetime | None, leads_on: bool) -> str | None:
        """Return why a node that was reached is no consumer. It is still walked through.

        :param leads_on: Whether something other than scratch tables lies beyond it.
        """
        if name in self.dropped:
            return "dropped in the same step"
        if glob := self.ignored_by(name):
            return f"matches ignore {glob}"
        if is_scratch(name):  # One that leads nowhere still shows that a query read the target.
            return "scratch table on the way to something else" if leads_on else None
        if name in self.missing and (name in self.gone_on_purpose or (last_seen and last_seen < self.now - _RECENTLY)):
            return "no longer exists"
        return None

    def _since(self, cutoff: datetime, source: str, consumer: str, edge: Edge) -> Edge:
        reads = tuple(read for read in edge.reads if not read.last_seen or read.last_seen >= cutoff)
        link = edge.link
        if link and link.last_seen:
            old = link.last_seen < cutoff
        else:
            recent = self.recent_consumers(source) if link and not link.source_field else None
            old = recent is not None and consumer not in recent
        return Edge(None, reads) if old else edge._replace(reads=reads)

    def _only_by_this_dag(self, edge: Edge) -> bool:
        if edge.reads:  # A live view has no DAG. The jobs explain a link between the same two tables.
            return all(read.dag_id and _as_label(read.dag_id) == _as_label(self.dag_id or "") for read in edge.reads)
        # A process is called `namespace:dag[.task]`, or `Composer Airflow Task environment.dag.task`.
        own = re.compile(rf"(?:[^:]*:|Composer Airflow \w+ [^.]+\.){re.escape(self.dag_id or '')}(?:\..+)?")
        return bool(edge.processes) and all(map(own.fullmatch, edge.processes))


def _only_through_wildcard(edge: Edge) -> bool:
    return all(read.through_wildcard for read in edge.reads) and (not edge.link or is_container(edge.link.source))


def _as_label(dag_id: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", dag_id.lower())[:63]
