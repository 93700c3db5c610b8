"""Lineage as a source of evidence for an audit."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.impact.columns import ColumnLineage
from airflow_dataplex_lineage.impact.lineage import TableLineage
from airflow_dataplex_lineage.impact.result import POSSIBLE, Gap
from airflow_dataplex_lineage.impact.search import Search
from airflow_dataplex_lineage.names import Target

if TYPE_CHECKING:
    from airflow_dataplex_lineage.impact.decide import Decision

# Beyond the direct consumers, a time or a process is a detail of the listing, and costs a call for each node.
_MOST_DETAILED_NODES = 40


class LineageEvidence:
    """The table and column links behind some targets."""

    def __init__(
        self, search: Search, targets: Sequence[Target], pending_links: Callable[[Deadline], Iterable[Link]]
    ) -> None:
        self.search = search
        self._targets = targets
        self._names = dict.fromkeys(target.name for target in targets)
        # Read before the service is: an event that is sent in between must not be missed by both.
        self._pending = search.read_spool(pending_links)
        self.tables = TableLineage(search, targets, pending=self._pending)
        self.columns = ColumnLineage(search, targets)
        self._examined: list[str] = []
        self._recent: TableLineage | None = None

    def examine(self, names: Sequence[str]) -> None:
        """Walk from names on whose own edges the verdict hangs."""
        first = not self._examined
        self._examined += names
        self.tables.walk(names)
        if first:
            self._check_declared_projects()
            self._walk_columns()
        if first or self.search.settings.since:
            self.tables.add_times(names)
        if first:
            self.tables.add_processes(names)

    def walk(self, names: Iterable[str]) -> None:
        """Walk on from consumers that another source found."""
        self.tables.walk(names)

    def consumers_since(self, cutoff: datetime) -> Callable[[str], Collection[str] | None]:
        """Return a look-up of each name's recent consumers, which gives ``None`` where only real times may decide."""
        if not self.search.can_stream:  # Paged links have their times.
            return lambda _: None
        recent = self._recent = self._recent or TableLineage(
            self.search, self._targets, pending=self._pending, since=cutoff
        )
        recent.walk(self._examined)
        return lambda name: recent.links_from(name) if recent.reaches(name) and not self.search.gaps else None

    def add_details(self, decision: Decision) -> bool:
        """Fetch the processes behind nodes that were set aside, and the times that may excuse a vanished table.

        Return whether there was anything to fetch.
        """
        before, rows = self.tables.detailed, decision.consumers.values()
        behind = dict.fromkeys(row.via for row in rows if row.via in decision.frontline and row.via not in self._names)
        undated = dict.fromkeys(row.via for row in rows if row.certainty == POSSIBLE and not row.last_seen)
        names = [*self._names, *list(behind)[:_MOST_DETAILED_NODES]]
        self.tables.add_times([*names, *list(undated)[:_MOST_DETAILED_NODES]])
        self.tables.add_processes(names)
        return self.tables.detailed > before

    def require_known(self, names: Sequence[str]) -> None:
        """Note a gap for each name that has no link in either direction."""
        unseen = [name for name in names if not (self.tables.has_own_link(name) or any(self.columns.links_of(name)))]
        if not unseen or self.search.gaps:  # After a failed search, "no links" would be a false lead.
            return
        upstream = TableLineage(self.search, [], "upstream", pending=self._pending, max_depth=1)
        upstream.walk(unseen)
        for name in (name for name in unseen if not upstream.has_own_link(name)):
            reason = f"Nothing knows {name}: it has no link in either direction in {', '.join(self.search.locations)}."
            remedy = (
                "Check its spelling and letter case, the location, and that this account may read the projects that "
                "use it. For BigQuery, add views or jobs to evidence so that the warehouse can confirm it."
            )
            self.search.note_gap(name, Gap(reason, remedy))

    def require_known_server(self, tables: Sequence[str]) -> None:
        """Note a gap unless one of a server's tables has a link, which shows that lineage spells its host this way."""
        size = self.search.limits.roots
        for batch in (tables[start : start + size] for start in range(0, len(tables), size)):
            for direction in ("upstream", "downstream"):
                near = TableLineage(self.search, [], direction, pending=self._pending, max_depth=1)
                near.walk(batch)
                if self.search.gaps or any(map(near.has_own_link, batch)):
                    return
        reason = f"Lineage knows neither {tables[0]} nor the busiest tables of its database."
        remedy = "If other connections spell the host otherwise, map this one to theirs in namespace_aliases."
        self.search.note_gap(tables[0], Gap(reason, remedy))

    def describe(self) -> dict[str, object]:
        """Say what was searched."""
        return {**self.search.describe(), "links in the spool": len(self._pending)}

    def _walk_columns(self) -> None:
        # Listed for a whole table too: the graphs are separate, and a producer may have written column links alone.
        self.columns.list_tables(self._names)
        self.columns.walk_from(self._targets)
        self.tables.walk(self.columns.far_tables())

    def _check_declared_projects(self) -> None:
        """Links in a project that we may not read are simply absent, so ask each declared project outright."""
        others = [project for project in self.search.settings.projects if project != self.search.project]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda project: self.search.check_access(project, next(iter(self._names))), others))
