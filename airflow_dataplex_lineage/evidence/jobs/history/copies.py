"""Copy and export jobs. Job history does not say what they read, so each one is looked up in the jobs API."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import quote

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL, BigQueryApi, Transfer
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.jobs.history.groups import JobGroup, merged, to_millis
from airflow_dataplex_lineage.evidence.jobs.history.queries import Place
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.warehouses.bigquery.catalog import each

#: The most jobs that one audit looks up one by one.
MOST_LOOKUPS = 20_000
# Up to this many jobs are always looked up one by one. Past the second number, even a long list of jobs is quicker.
_FEW, _MANY = 200, 5000
# Pages of the job list come one after another, while look-ups are made side by side.
_JOBS_LISTED_IN_THE_TIME_OF_A_LOOKUP = 20
_LONGEST_LIST = 200_000


class CopyJobs:
    """Looks up each copy and export at most once in an audit."""

    def __init__(self, api: BigQueryApi, deadline: Deadline, since: datetime) -> None:
        self._api = api
        self._deadline = deadline
        self._since = to_millis(since)
        self._known: dict[tuple[str, str], Transfer | None] = {}
        self._failures: dict[str, Gap] = {}
        self._lookups_left = MOST_LOOKUPS
        self._lock = threading.Lock()

    def looked_up(self, place: Place, groups: list[JobGroup]) -> list[JobGroup]:
        """Return the groups, with sources and destinations for each copy and export that can be looked up."""
        waiting = [group for group in groups if self.is_unread(group)]
        if not waiting:
            return groups
        if len(waiting) > _FEW:
            self._list_where_cheaper(place.region, groups, waiting)
        self._look_up(place.region, [group for group in waiting if (group.project, group.shape) not in self._known])
        done = {group for group in waiting if (group.project, group.shape) in self._known}
        completed = (new for group in done for new in _completed(group, self._known[group.project, group.shape]))
        return [*(group for group in groups if group not in done), *merged(completed)]

    def is_unread(self, group: JobGroup) -> bool:
        """Tell whether a group is a copy or an export that matters, and whose source is not known."""
        return (
            group.is_transfer and bool(group.shape) and OUR_LABEL not in group.marks and int(group.last) >= self._since
        )

    def gaps(self, groups: list[JobGroup]) -> list[Gap]:
        """Explain why some of these groups are still unread."""
        counts = Counter(group.project for group in groups if self.is_unread(group))
        return [
            self._failures.get(project)
            or Gap(
                f"{count:,} copy and export jobs in {project} were not read. An audit reads {MOST_LOOKUPS:,} at most.",
                "List fewer projects, or lower job_history_days.",
            )
            for project, count in counts.items()
        ]

    def _list_where_cheaper(self, region: str, groups: list[JobGroup], waiting: list[JobGroup]) -> None:
        unread = Counter(group.project for group in waiting if (group.project, group.shape) not in self._known)
        jobs: Counter[str] = Counter()
        for group in groups:
            jobs[group.project] += sum(run.jobs for run in group.runs()) if group.project in unread else 0
        worth_listing = [
            project
            for project, count in unread.items()
            if jobs[project] <= _LONGEST_LIST
            and (
                jobs[project] < count * _JOBS_LISTED_IN_THE_TIME_OF_A_LOOKUP
                or (unread.total() > _MANY and count > _FEW)
            )
        ]
        oldest = min(group.last_seen for group in waiting)

        def read_list(project: str) -> None:
            for transfer in self._api.transfers(project, region, oldest, self._deadline):
                self._known[project, transfer.job_id] = transfer

        each(read_list, worth_listing)  # What a failed listing leaves unread is looked up one by one.

    def _look_up(self, region: str, groups: list[JobGroup]) -> None:
        def read(group: JobGroup) -> None:
            project, job_id = group.project, group.shape
            if project not in self._failures:  # After one failure, the project's other jobs would fail too.
                try:
                    self._known[project, job_id] = self._api.transfer(project, region, job_id, self._deadline)
                except ServiceError as error:
                    self._failures[project] = Gap.from_error(error)

        with self._lock:
            if len(groups) > self._lookups_left:  # It will be a gap anyway, so do not make the user wait for it.
                groups = groups[: min(_FEW, self._lookups_left)]
            self._lookups_left -= len(groups)
        each(read, groups)


def _completed(group: JobGroup, transfer: Transfer | None) -> Iterator[JobGroup]:
    if transfer is None:
        yield group._replace(shape="")
        return
    # A file's name may hold a tab or a line break.
    for destination in [*map(quote, transfer.files)] or [transfer.destination]:
        yield group._replace(shape="", sources=",".join(transfer.sources), destination=destination)
