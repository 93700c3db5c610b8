"""Copy and export jobs. Job history does not say what they read, so that comes from the jobs API."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from airflow_dataplex_lineage.api.bigquery import Transfer
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.jobs.history import History, Place
from airflow_dataplex_lineage.evidence.jobs.readers import Actor, Tally, actor_of
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.sql import ColumnUse
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, each
from airflow_dataplex_lineage.warehouses.bigquery.matching import Wanted

#: The most jobs that one audit asks for one by one.
MOST_LOOKUPS = 20_000
# Past this many look-ups, even a long listing is quicker.
_MANY = 5000
# Up to this many jobs are simply all read.
_FEW = 200
# Pages of the job list come one after another, while look-ups are made side by side.
_JOBS_LISTED_IN_THE_TIME_OF_A_LOOKUP = 20
_LONGEST_LIST = 200_000


class _Series(NamedTuple):
    """One actor's copies or exports in one place."""

    project: str
    region: str
    actor: Actor
    job_ids: list[str]


class Transfers:
    """Reads each copy and export at most once in an audit."""

    def __init__(self, catalog: Catalog, history: History) -> None:
        self._catalog = catalog
        self._history = history
        self._series: list[_Series] = []
        self._job_counts: dict[str, int] = defaultdict(int)
        self._known: dict[tuple[str, str], Transfer | None] = {}
        self._listed: set[str] = set()
        self._lookups_left = MOST_LOOKUPS
        self._failures: dict[str, Gap] = {}

    def add(self, place: Place, rows: Iterable[Any], job_counts: Mapping[str, int]) -> None:
        """Take in the copies and exports that job history lists for one place."""
        cutoff = self._catalog.settings.cutoff()
        for project, count in job_counts.items():
            self._job_counts[project] += count
        for row in sorted(rows, key=lambda row: row.last_seen, reverse=True):
            # Jobs from before the cutoff would only be set aside, which is not worth many calls.
            if (actor := actor_of(row)) and not (cutoff and row.last_seen < cutoff and len(self._series) > _FEW):
                self._series.append(_Series(row.project, place.region, actor, row.job_ids.split(",")))

    def count(self, wanted: Wanted, tally: Tally) -> list[Gap]:
        """Add the copies and exports of the wanted tables to the tally."""
        if sum(len(series.job_ids) for series in self._series) > _FEW:
            self._list_where_cheaper()
        self._look_up(self._unread())
        unread = self._unread()
        for series in self._series:
            for job_id in series.job_ids:
                if transfer := self._known.get((series.project, job_id)):
                    _count(transfer, series.actor, wanted, tally)
        over_limit = sorted({project for project, _, _ in unread} - self._failures.keys())
        gaps = [self._failures[project] for project in sorted({key[0] for key in unread} & self._failures.keys())]
        if over_limit:
            reason = f"{len(unread):,} copy and export jobs in {', '.join(over_limit)} were not read"
            remedy = "List fewer projects, or lower job_history_days."
            gaps.append(Gap(f"{reason}: an audit looks up {MOST_LOOKUPS:,} at most.", remedy))
        return gaps

    def _unread(self) -> list[tuple[str, str, str]]:
        keys = ((series.project, series.region, job_id) for series in self._series for job_id in series.job_ids)
        return [key for key in dict.fromkeys(keys) if (key[0], key[2]) not in self._known]

    def _list_where_cheaper(self) -> None:
        unread: dict[str, int] = defaultdict(int)
        for project, _, _ in self._unread():
            unread[project] += 1
        many = sum(unread.values()) > _MANY
        projects = [
            project
            for project, count in unread.items()
            if project not in self._listed
            and self._job_counts[project] <= _LONGEST_LIST
            and (self._job_counts[project] < count * _JOBS_LISTED_IN_THE_TIME_OF_A_LOOKUP or (many and count > _FEW))
        ]
        self._listed.update(projects)

        def read_list(project: str) -> None:
            region = next(series.region for series in self._series if series.project == project)
            since, deadline = self._history.since, self._catalog.deadline
            for transfer in self._catalog.warehouse.transfers(project, region, since, deadline):
                self._known[project, transfer.job_id] = transfer

        each(read_list, projects)  # What a failed listing leaves unread is looked up one by one.

    def _look_up(self, jobs: list[tuple[str, str, str]]) -> None:
        def read(job: tuple[str, str, str]) -> None:
            project, _, job_id = job
            if project not in self._failures:  # One denial speaks for the project.
                try:
                    self._known[project, job_id] = self._catalog.warehouse.transfer(*job, self._catalog.deadline)
                except ServiceError as error:
                    self._failures[project] = Gap.from_error(error)

        jobs = [job for job in jobs if job[0] not in self._failures]
        if len(jobs) > self._lookups_left:  # It will be a gap anyway, so do not make the user wait for it.
            jobs = jobs[: min(_FEW, self._lookups_left)]
        self._lookups_left -= len(jobs)
        each(read, jobs)


def _count(transfer: Transfer, actor: Actor, wanted: Wanted, tally: Tally) -> None:
    for source in transfer.sources:
        for match in wanted.match(source):
            for consumer in transfer.destinations:
                if consumer != match.table:
                    tally.read(match, consumer, actor, 1, [transfer.created], lambda _: ColumnUse.STAR)
