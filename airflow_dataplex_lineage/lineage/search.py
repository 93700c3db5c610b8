"""The streaming and the paged search of lineage, over every location. Each failure is kept as a gap."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.api import streaming
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Direction, Entity, Link, describe_process
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.delivery.pending import pending_links
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.lineage.graph import Node
from airflow_dataplex_lineage.settings import sources, transport_settings

ALL_FIELDS = ("*",)
_MOST_DESCRIBED_LINKS = 1000
_MOST_DESCRIBED_PROCESSES = 50


class Limits(NamedTuple):
    """What one streaming search may return. The defaults are the most that the service allows."""

    roots: int = streaming.MAX_ROOTS
    depth: int = streaming.MAX_DEPTH
    results: int = streaming.MAX_RESULTS


class Search:
    """One audit's or trace's access to lineage. Failures become gaps, and are never raised.

    :param more_locations: Searched as well as the configured ones and those that lineage is written to.
    """

    def __init__(
        self,
        connection: ApiSession,
        deadline: Deadline,
        more_locations: Sequence[str] = (),
        limits: Limits = Limits(),  # noqa: B008
    ) -> None:
        self._connection = connection
        self.api = LineageApi(connection)
        self.settings = connection.settings
        self.deadline = deadline
        self.limits = limits
        self.project = self.settings.home()[0]
        written_to = [place for settings in transport_settings() for place in settings.location[:1]]
        written_to += filter(None, [sources.managed_airflow().get("location")])
        self.locations = list(dict.fromkeys([*self.settings.location, *written_to, *more_locations]))
        self.can_stream = True
        self.stopped = False
        """Set once more calls cannot help."""
        self._failed_locations: set[str] = set()
        self._gaps: dict[str, Gap] = {}

    @property
    def gaps(self) -> list[Gap]:
        """What could not be looked at, each kind of failure once."""
        return list(self._gaps.values())

    def note_gap(self, kind: str, gap: Gap) -> None:
        """Record a gap, unless there is one of this kind already."""
        self._gaps.setdefault(kind, gap)

    def describe(self) -> dict[str, object]:
        """Say what was searched."""
        return {
            "project": self.project,
            "locations": self.locations,
            "method": "streaming search" if self.can_stream else "paged search",
            "covers": "the last 30 days, in the projects that this account may read",
        }

    def stream(
        self, roots: Sequence[Node], direction: Direction, depth: int, since: datetime | None, processes: int = 0
    ) -> list[Link] | None:
        """Make one streaming search. ``None`` means that the caller should page instead, unless we have stopped."""
        try:
            links, unreachable = self.api.search_lineage_streaming(
                [Entity(*root) for root in roots],
                direction=direction,
                locations=self.locations,
                max_depth=depth,
                max_results=self.limits.results,
                processes_per_link=processes,
                since=since,
                timeout=self.deadline,
            )
        except ServiceError as error:
            # The method is in Preview, so whatever its own trouble is, the stable one gets its turn.
            self.can_stream = False
            if error.status == 429 or error.reason in ("CREDENTIALS", "DEADLINE") or not self.deadline.left():
                self._stop(error)
            return None
        for location in unreachable:
            reason = f"Lineage in {location} could not be reached."
            self.note_gap(location, Gap(reason, "Try again later, and check that the location exists.", True))
        return links

    def pages(self, nodes: Sequence[Node], direction: Direction, location: str) -> list[Link]:
        """Fetch every link, with its time, of a table or of some of its fields."""
        links: list[Link] = []
        if self.stopped or location in self._failed_locations:
            return links
        name, entities, down = nodes[0][0], [Entity(*node) for node in nodes], direction == "downstream"
        source, target = (entities, None) if down else (None, entities)
        try:
            for link in self.api.search_links(source=source, target=target, location=location, timeout=self.deadline):
                # These are the links of the name we asked about, even if the service respells it.
                links.append(link._replace(source=name) if down else link._replace(target=name))
                if len(links) > self.settings.max_nodes:
                    self.stop_at_size()
                    break
        except ServiceError as error:
            self._failed_locations.add(location)  # Every further call would wait out the same retries.
            if error.reason == "CREDENTIALS" or not self.deadline.left():
                self._stop(error)
            else:
                self.note_gap(location, Gap.from_error(error))
        return links

    def read_spool(self) -> list[Link]:
        """Return the links that have not reached the service yet."""
        links: list[Link] = []
        try:
            links.extend(pending_links(self._connection, self.deadline))
        except ServiceError as error:
            self.note_gap("spool", Gap.from_error(error))
        return links

    def check_access(self, project: str, name: str) -> None:
        """Note a gap unless we may search the lineage that a project stores."""
        if self.stopped:
            return
        try:
            next(self.api.search_links(source=Entity(name), project_id=project, timeout=self.deadline), None)
        except ServiceError as error:
            self.note_gap(f"project {project}", Gap.from_error(error))

    def with_processes(self, links: Sequence[Link]) -> list[Link]:
        """Say what made each link that the paged search found. A failure here is no gap: the link still counts."""
        by_location: dict[str, dict[str, Link]] = {}
        for link in links[:_MOST_DESCRIBED_LINKS]:
            if match := re.search(r"/locations/([^/]+)/", link.name):
                by_location.setdefault(match[1], {})[link.name] = link
        makers: dict[str, list[Link]] = {}
        with contextlib.suppress(ServiceError):
            for location, named in by_location.items():
                for found in self.api.batch_search_link_processes([*named], location=location, timeout=self.deadline):
                    makers.setdefault(found.process, []).extend(named[info.link] for info in found.links)
        names = list(makers)[:_MOST_DESCRIBED_PROCESSES]
        words = dict(zip(names, map_in_threads(self._describe_process, names), strict=True))
        return [link._replace(processes=(words.get(name, name),)) for name, made in makers.items() for link in made]

    def _describe_process(self, name: str) -> str:
        try:
            process = self.api.get_process(name, timeout=self.deadline)
        except ServiceError:
            return name
        return describe_process(name, process.display_name, process.attributes)

    def stop_at_size(self) -> None:
        """End the search because the graph is past its limit."""
        self.stopped = True
        reason = f"The graph has more than {self.settings.max_nodes:,} nodes, so the search stopped."
        self.note_gap("size", Gap(reason, "Raise max_nodes in [dataplex_lineage], or ask about fewer targets."))

    def stop_at_deadline(self) -> None:
        """End the search because its time is up."""
        self.stopped = True
        reason = f"The lineage search did not finish within {self.deadline.seconds:g} s."
        self.note_gap("deadline", Gap(reason, "Try again, or raise audit_timeout in [dataplex_lineage].", True))

    def _stop(self, error: ServiceError) -> None:
        if self.deadline.left():
            self.stopped = True
            self.note_gap("stopped", Gap.from_error(error))
        else:
            self.stop_at_deadline()
