"""The ``lineage`` evidence: links in the Data Lineage API, and those that still wait in a spool."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from airflow_dataplex_lineage.api.links import BIGQUERY_JOB, Link
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.evidence.base import AuditContext, EvidenceSource
from airflow_dataplex_lineage.findings import READER_PREFIX, UNNAMED_QUERY, ColumnLink, Findings, Gap, Use
from airflow_dataplex_lineage.lineage.columns import ColumnLineage
from airflow_dataplex_lineage.lineage.search import Limits, Search
from airflow_dataplex_lineage.lineage.tables import TableLineage
from airflow_dataplex_lineage.names import is_container, is_query_result, reading_job
from airflow_dataplex_lineage.settings import sources

# The streaming search gives no times, so they cost a call for each name. Past this many, only targets get them.
_MOST_DETAILED_NAMES = 40
_MANAGED_AIRFLOW_PROCESS = re.compile(r"Composer Airflow \w+ ([^.]+)\.(.+)")


class LineageSource(EvidenceSource):
    """Follows table links and column links from the targets."""

    limits = Limits()

    def __init__(self, name: str, context: AuditContext) -> None:
        super().__init__(name, context)
        locations = sorted({location for warehouse in context.warehouses for location in warehouse.locations})
        self._search = Search(self.connection, self.deadline, locations, self.limits)
        self._tables = TableLineage(self._search, context.targets)
        self._columns = ColumnLineage(self._search, context.targets)
        self._spooled: list[Link] | None = None
        self._namespace = sources.openlineage_namespace()
        self._job_of = functools.cache(functools.partial(_job_of, self._namespace))

    def find(self, names: Sequence[str]) -> Findings:
        is_first = self._spooled is None
        if is_first:  # The spool is read before the service, so that an event sent in between is not missed by both.
            self._spooled = self._search.read_spool()
            self._tables.add_links(self._spooled)
        self._tables.walk(names)
        if is_first:
            self._check_listed_projects(names[0])
            # Done for a whole table too, because a producer may have written column links and no table link.
            self._columns.list_tables(names)
            self._columns.walk_from(self.context.targets)
            self._tables.walk(self._columns.far_tables())
        self._tables.add_times(names if is_first or self.settings.since else names[:_MOST_DETAILED_NAMES])
        self._tables.add_processes(names if is_first else names[:_MOST_DETAILED_NAMES])
        findings = self._findings()
        findings.gaps += [_missed(name) for name in names if is_first and self._is_missed(name)]
        return findings

    def follow(self, names: Collection[str]) -> Findings:
        self._tables.walk(name for name in names if not (self._tables.reaches(name) or name.startswith(READER_PREFIX)))
        return self._findings()

    def add_details(self, names: Sequence[str]) -> None:
        self._tables.add_times(names)
        self._tables.add_processes(names)

    def confirm(self, names: Sequence[str]) -> Findings:
        unseen = [name for name in names if not (self._tables.has_own_link(name) or any(self._columns.links_of(name)))]
        upstream = TableLineage(self._search, [], "upstream", pending=self._spooled or (), max_depth=1)
        if not self._search.gaps:
            upstream.walk(unseen)
        if self._search.gaps:  # After a failed search, "it has no link" would point the user at the wrong cause.
            return self._findings()
        remedy = (
            "Check its spelling and letter case, the location, and that this account may read the projects that "
            "use it. Add views to evidence, so that its warehouse can confirm it."
        )
        where = ", ".join(self._search.locations)
        return Findings(
            gaps=[
                Gap(f"Nothing knows {name}: it has no link in either direction in {where}.", remedy, target=name)
                for name in unseen
                if not upstream.has_own_link(name)
            ]
        )

    def uses_of(self, name: str) -> Iterator[Use]:
        links = self._tables.links_from(name)
        columns: dict[str, list[ColumnLink]] = defaultdict(list)
        for link in self._columns.links_of(name):
            consumer = self._columns.ends(link)[1][0]
            links.setdefault(consumer, link)
            columns[consumer].append(
                ColumnLink(".".join(link.source_field), ".".join(link.target_field), link.dependency)
            )
        for far, link in links.items():
            for process in link.processes or [""]:
                # BigQuery makes a new process for every job, so those say nothing of who is behind a link.
                actor = "" if process.startswith(BIGQUERY_JOB) else process
                consumer, job = self._reader(far, actor) or (far, self._job_of(process))
                yield Use(
                    name,
                    consumer,
                    self.name,
                    "" if consumer == far else "reader",
                    last_seen=link.last_seen,
                    times=(link.first_seen, link.last_seen) if link.first_seen and link.last_seen else (),
                    processes=(process,) if process else (),
                    actor=actor,
                    job=job,
                    through_wildcard=link.source != name and is_container(link.source),
                    may_repeat_another=True,
                    columns=tuple(columns.get(far, ())),
                )

    def _reader(self, name: str, actor: str) -> tuple[str, str] | None:
        """Return the consumer and its job, if a link leads to no table: to a task that only reads, or to a result."""
        if job := reading_job(name):
            if job.dag_id and job.namespace == self._namespace:
                return f"{READER_PREFIX}dag.{job.dag_id}/{job.task_id}", f"{job.dag_id}/{job.task_id}"
            return f"{READER_PREFIX}{job.namespace}/{job.name}", ""
        if is_query_result(name) and not self._tables.links_from(name):
            return f"{READER_PREFIX}query/{actor}" if actor else UNNAMED_QUERY, self._job_of(actor)
        return None

    def check(self, name: str) -> list[Gap]:
        for location in self._search.locations:
            self._search.pages([(name, ())], "downstream", location)
        self._check_listed_projects(name)
        return self._search.gaps

    def _is_missed(self, name: str) -> bool:
        warehouse = self.context.warehouses.holding(name) if self.context.warehouses.may_ask else None
        return bool(warehouse and name not in self.context.made_by_this_run and warehouse.is_missed_by_lineage(name))

    def _findings(self) -> Findings:
        searched = {**self._search.describe(), "links in the spool": len(self._spooled or ())}
        return Findings(gaps=self._search.gaps, searched=searched)

    def _check_listed_projects(self, name: str) -> None:
        """A search leaves out, with no error, the links of a project that we may not read. So ask each directly."""
        others = [project for project in self.settings.projects if project != self._search.project]
        map_in_threads(lambda project: self._search.check_access(project, name), others)


def _missed(name: str) -> Gap:
    return Gap(
        f"The OpenLineage provider may leave out reads of {name}, as of any materialized view or name in capitals.",
        "Look for its readers yourself, then set accept_unknown=.",
        target=name,
    )


def _job_of(namespace: str, process: str) -> str:
    """Return the ``dag_id.task_id`` in a process's name, if it ran in this Airflow and not in another."""
    if managed := _MANAGED_AIRFLOW_PROCESS.fullmatch(process):
        return managed[2] if managed[1] == os.environ.get("COMPOSER_ENVIRONMENT", managed[1]) else ""
    return process.removeprefix(f"{namespace}:") if process.startswith(f"{namespace}:") else ""
