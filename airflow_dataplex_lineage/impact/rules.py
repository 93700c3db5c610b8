"""Why an edge or a node does not count. Each rule gives its reason, which the report shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_dataplex_lineage.impact.dependencies import Edge
from airflow_dataplex_lineage.impact.evidence import Read
from airflow_dataplex_lineage.impact.request import DagRun
from airflow_dataplex_lineage.names import bigquery_name, is_container, is_scratch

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
    redefined: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Views that the step replaces, with the names that they will read, in lower case."""
    run: DagRun | None = None
    staging: Collection[str] = ()
    """Targets that were created during this DAG run."""
    old_shards: Collection[str] = ()
    """Targets that a wildcard's readers will not miss."""
    missing: set[str] = field(default_factory=set)
    gone_on_purpose: set[str] = field(default_factory=set)
    """Missing nodes that were views, or whose drop receipt we hold."""

    def what_counts(self, source: str, consumer: str, edge: Edge) -> Edge | str:
        """Return the part of an edge that counts, or the reason why none of it does."""
        if consumer in self.redefined:
            if planned := tuple(read for read in edge.reads if read.planned):
                return Edge(None, planned)
            if source.lower() not in self.redefined[consumer]:
                return "redefined in the same step, and no longer reads it"
        if self.cutoff:
            recent = self._since(self.cutoff, source, consumer, edge)
            if not (recent.link or recent.reads):
                when = f"last seen {edge.last_seen:%Y-%m-%d %H:%M} UTC" if edge.last_seen else "not seen"
                return f"{when}; only use since {self.cutoff:%Y-%m-%d %H:%M} UTC was asked for"
            edge = recent
        if source in self.old_shards and _only_through_wildcard(edge):
            return "reads this old shard only through a wildcard"
        if self.run and source in self.staging and _only_by(self.run, edge):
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


def _only_by(run: DagRun, edge: Edge) -> bool:
    if edge.reads:  # A live view has no DAG. The jobs explain a link between the same two tables.
        return all(_is_by(run, read) for read in edge.reads)
    # A process is called `namespace:dag[.task]`, or `Composer Airflow Task environment.dag.task`.
    own = re.compile(rf"(?:[^:]*:|Composer Airflow \w+ [^.]+\.){re.escape(run.dag_id)}(?:\..+)?")
    return bool(edge.processes) and all(map(own.fullmatch, edge.processes))


def _is_by(run: DagRun, read: Read) -> bool:
    if read.dag_id:
        return _as_label(read.dag_id) == _as_label(run.dag_id)
    # Only one of Google's operators labels its jobs. DAGs share an account, so the account alone proves nothing.
    return read.by_its_writer and all(map(run.names_upstream, filter(bigquery_name, (read.source, read.consumer))))


def _only_through_wildcard(edge: Edge) -> bool:
    return all(read.through_wildcard for read in edge.reads) and (not edge.link or is_container(edge.link.source))


def _as_label(dag_id: str) -> str:
    return re.sub(r"[^a-z0-9_-]", "-", dag_id.lower())[:63]
