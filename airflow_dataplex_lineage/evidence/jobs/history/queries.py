"""The billed queries of ``INFORMATION_SCHEMA.JOBS``. BigQuery bills them by the columns and the whole days read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from airflow_dataplex_lineage.api.bigquery import (
    OVER_BYTES_LIMIT,
    RESOURCE_VIEWER,
    BigQueryApi,
    Parameter,
    information_schema,
)
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.jobs.history.groups import (
    CLOCK,
    CLOCK_SQL,
    DAY,
    VARYING,
    JobGroup,
    summary_sql,
    to_datetime,
)

T = TypeVar("T")

#: The most lines that are fetched of one summary.
MOST_GROUPS = 500_000
_ORGANIZATION_REMEDY = (
    f"Grant {RESOURCE_VIEWER} on the organisation, or list the projects whose jobs and views matter: "
    "set projects, for example projects=shop,shop-bi."
)
# One line of each kind is kept for every project, which shows that the project has such jobs.
_ONLY_MATCHING = """
WHERE TRUE QUALIFY REGEXP_CONTAINS(LOWER(line), @pattern) OR ROW_NUMBER() OVER (PARTITION BY project, coverage) = 1"""


class Place(NamedTuple):
    """Where jobs ran."""

    project: str
    """Empty for the whole organisation."""
    region: str


class Scan(NamedTuple):
    """What one query returned."""

    first: int
    end: int
    """The days that it covers, counted from the epoch. ``end`` is not included."""
    lines: dict[Place, list[str]]
    clock: int
    """BigQuery's own time."""


class HistoryQueries:
    """Runs the queries. Every method raises ``ServiceError`` on a failure."""

    def __init__(self, api: BigQueryApi, deadline: Deadline) -> None:
        self._api = api
        self._deadline = deadline

    def scan(self, places: Sequence[Place], days: Sequence[int], pattern: str | None = None) -> Iterator[Scan]:
        """Summarise some days of some places in one region, oldest days first.

        :param pattern: Fetch only the lines that match this, when the whole summary would be too large.
        """
        sql = self._summary_sql(places, _ONLY_MATCHING if pattern else "")
        parameters: dict[str, Parameter] = {"varying": VARYING, "pattern": pattern or ""}
        fetch = functools.partial(self._api.rows, purpose="jobs", most=MOST_GROUPS)
        for part, rows in self._in_slices(fetch, sql, places[0], days, parameters):
            lines: dict[Place, list[str]] = {place: [] for place in places}
            clock = None
            try:
                for number, line in rows:
                    if line.startswith(CLOCK):
                        clock = int(line.removeprefix(CLOCK))
                    elif line.count("\t") == len(JobGroup._fields) - 1:
                        lines[places[number]].append(line)
                    else:
                        raise ValueError("one of its lines is incomplete")
                if clock is None:
                    raise ValueError("its line with the time is missing")
            except (ValueError, TypeError, AttributeError, LookupError) as error:
                raise ServiceError(f"BigQuery's job history cannot be read: {error}.", "Try again later.") from error
            yield Scan(part[0], part[-1] + 1, lines, clock)

    def estimate(self, place: Place, days: Sequence[int]) -> int:
        """Return the bytes that BigQuery expects a :meth:`scan` to read."""
        return self._call(self._api.estimate, self._summary_sql([place], ""), place, days, {"varying": VARYING})

    def sql_of(self, place: Place, job_ids: Collection[str], days: Sequence[int]) -> dict[str, str]:
        """Return the SQL of some jobs by their ids, reading only the days on which they ran."""
        # A subquery can be joined by hash, where a bare UNNEST is searched from its start for every job.
        wanted = "j.job_id IN (SELECT id FROM UNNEST(@ids) AS id)"
        sql = f"SELECT j.job_id, j.query FROM {self._view(place)} AS j WHERE ({{days}}) AND {wanted}"
        slices = self._in_slices(
            functools.partial(self._api.rows, purpose="jobs"), sql, place, days, {"ids": sorted(job_ids)}
        )
        return {job_id: text for _, rows in slices for job_id, text in rows if text}

    def _summary_sql(self, places: Sequence[Place], condition: str) -> str:
        parts = [
            f"SELECT {number} AS part, line FROM ({summary_sql(self._view(place), has_sql=bool(place.project))}\n)"
            f" AS summary{condition}"
            for number, place in enumerate(places)
        ]
        return "\nUNION ALL\n".join([*(f"({part})" for part in parts), CLOCK_SQL])

    def _view(self, place: Place) -> str:
        view = "JOBS" if place.project else "JOBS_BY_ORGANIZATION"
        return information_schema(place.project or self._api.project, place.region, view)

    def _in_slices(
        self, fetch: Callable[..., list[Any]], sql: str, place: Place, days: Sequence[int], given: dict[str, Parameter]
    ) -> Iterator[tuple[Sequence[int], list[Any]]]:
        """Run a query for all the days. While a part is over the cap on bytes billed, halve it.

        BigQuery compares the cap with an estimate, which for job history can be far above what it then bills.
        """
        waiting = [days]
        while waiting:
            part = waiting.pop()
            try:
                rows = self._call(fetch, sql, place, part, given)
            except ServiceError as error:
                if error.reason != OVER_BYTES_LIMIT or len(part) == 1:
                    raise
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
            else:
                yield part, rows

    def _call(
        self, method: Callable[..., T], sql: str, place: Place, days: Sequence[int], given: dict[str, Parameter]
    ) -> T:
        conditions, parameters = [], dict(given)
        starts, ends = [day for day in days if day - 1 not in days], [day + 1 for day in days if day + 1 not in days]
        for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
            since, until = f"since{number or ''}", f"until{number or ''}"
            conditions.append(f"j.creation_time >= @{since} AND j.creation_time < @{until}")
            parameters |= {since: to_datetime(start * DAY), until: to_datetime(end * DAY)}
        return method(
            sql.replace("{days}", " OR ".join(conditions)),
            place.region,
            self._deadline,
            doing=f"reading the job history of {place.project or 'the organisation'} in {place.region}",
            remedy=grant(place.project, RESOURCE_VIEWER) if place.project else _ORGANIZATION_REMEDY,
            parameters=parameters,
        )
