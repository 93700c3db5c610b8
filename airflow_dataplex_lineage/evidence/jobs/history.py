"""Our queries of ``INFORMATION_SCHEMA.JOBS``. Each one aggregates, so that its result stays small."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from airflow_dataplex_lineage.api.bigquery import (
    OUR_LABEL,
    OVER_BYTES_LIMIT,
    RESOURCE_VIEWER,
    Parameter,
    RunningQuery,
    information_schema,
)
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import BigQueryName, split_table_id
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog

T = TypeVar("T")

#: The most distinct SQL texts that are read from one project in one search.
MOST_TEXTS = 5000
_MOST_NAMES_IN_A_PATTERN = 2000

_ORGANIZATION_REMEDY = (
    f"Grant {RESOURCE_VIEWER} on the organisation, or list the projects whose jobs and views matter: "
    "set projects, for example projects=shop,shop-bi."
)

#: The ``id_mark`` of a job that BigQuery runs to maintain a materialized view, an index or a metadata cache.
UPKEEP = "upkeep"
# How the id of a job starts, and what that says about it. Anywhere else in an id, these words may be a user's.
_ID_MARKS = {
    "sheets_dataconnector": "sheets_connector",
    "scheduled_query": "data_source_id=scheduled_query",
    "materialized_view_refresh_": UPKEEP,
    "metadata_cache_refresh_": UPKEEP,
}
_LABELS_WITH_VALUES = ("airflow-dag", "airflow-task", "requestor", "looker_studio_report_id", "data_source_id")
_LABELS_WITHOUT_VALUES = (OUR_LABEL, "dbt_invocation_id", "sheets_connector", "dataform_repository_id")
_SHORTEST_SLICE = timedelta(days=1)

_IN_WINDOW = "j.creation_time >= @since AND j.creation_time < @until"
# Index builds and other background jobs have no job type.
_ID_MARK = "CASE WHEN j.job_type IS NULL THEN '{}' {} END".format(
    UPKEEP, " ".join(f"WHEN STARTS_WITH(j.job_id, '{start}') THEN '{mark}'" for start, mark in _ID_MARKS.items())
)
# A script's children have rows of their own. A dry run has none.
_SUCCEEDED = f"{_IN_WINDOW} AND j.error_result IS NULL"
_IS_SCRIPT = "IFNULL(j.statement_type, '') = 'SCRIPT'"
_COUNTS = f"{_SUCCEEDED} AND NOT ({_IS_SCRIPT})"
# The labels that say who is behind a job. A value that changes with every job would defeat the grouping.
_MARKS = f"""(
    SELECT STRING_AGG(CASE
      WHEN l.key IN {_LABELS_WITH_VALUES}
        THEN CONCAT(l.key, '=', l.value)
      WHEN l.key LIKE 'looker-context-%' THEN 'looker'
      WHEN l.key IN {_LABELS_WITHOUT_VALUES} THEN l.key
    END, ',') FROM UNNEST(j.labels) AS l)"""
_WRITTEN = (
    "CONCAT(j.destination_table.project_id, '.', j.destination_table.dataset_id, '.', j.destination_table.table_id)"
)
_ORIGIN = f"""j.project_id AS project, j.user_email AS principal, j.job_type, j.statement_type, {_MARKS} AS marks,
    {_ID_MARK} AS id_mark,
    CASE WHEN STARTS_WITH(j.destination_table.dataset_id, '_') AND STARTS_WITH(j.destination_table.table_id, 'anon')
      OR j.destination_table.table_id IS NULL THEN NULL ELSE REGEXP_REPLACE({_WRITTEN}, '[$].*', '') END AS destination,
    j.creation_time"""
_GROUP = "project, principal, job_type, statement_type, marks, id_mark, destination"
_TOTALS = """COUNT(*) AS jobs, MIN(creation_time) AS first_seen, MAX(creation_time) AS last_seen,
  STRING_AGG(DISTINCT CAST(DIV(UNIX_SECONDS(creation_time), 3600) AS STRING), ',') AS hours"""
_SOURCE = "CONCAT(r.project_id, '.', r.dataset_id, '.', REGEXP_REPLACE(r.table_id, '[$@].*', ''))"
# BigQuery once documented that the list of referenced tables stops at 50, so a list that long is not trusted.
_CROWDED = "ARRAY_LENGTH(j.referenced_tables) >= 50"
# A subquery can be joined by hash, where a bare UNNEST is searched from its start for every job.
_TABLES, _DATASETS, _BASES = (f"(SELECT id FROM UNNEST(@{name}) AS id)" for name in ("tables", "datasets", "bases"))
_SOURCE_IS_WANTED = f"""LOWER(CONCAT(r.project_id, '.', r.dataset_id)) IN {_DATASETS}
      AND (ENDS_WITH(r.table_id, '*') OR LOWER({_SOURCE}) IN {_TABLES})"""

_USES = f"""
SELECT {_GROUP}, source, {_TOTALS}
FROM (
  SELECT {_ORIGIN}, {_SOURCE} AS source
  FROM {{jobs}} AS j, UNNEST(j.referenced_tables) AS r
  WHERE {_COUNTS} AND {_SOURCE_IS_WANTED}
  UNION ALL
  SELECT {_ORIGIN}, CAST(NULL AS STRING) AS source
  FROM {{jobs}} AS j
  WHERE {_COUNTS} AND LOWER(REGEXP_REPLACE({_WRITTEN}, '[$].*', '')) IN {_TABLES}
  UNION ALL
  SELECT {_ORIGIN}, '' AS source FROM {{jobs}} AS j WHERE {_COUNTS} AND {_CROWDED}
) AS uses
GROUP BY {_GROUP}, source"""

_ACTIVITY = f"""
SELECT j.project_id AS project, COUNT(*) AS jobs, COUNTIF(j.job_type = 'QUERY') AS queries,
  COUNTIF(j.cache_hit) AS cache_hits, COUNTIF(j.job_type IN ('COPY', 'EXTRACT')) AS transfers
FROM {{jobs}} AS j
WHERE {_IN_WINDOW}
GROUP BY project"""

_TRANSFERS = f"""
SELECT project, principal, job_type, marks, id_mark,
  STRING_AGG(job_id, ',' ORDER BY creation_time DESC) AS job_ids, MAX(creation_time) AS last_seen
FROM (
  SELECT {_ORIGIN}, j.job_id FROM {{jobs}} AS j WHERE {_COUNTS} AND j.job_type IN ('COPY', 'EXTRACT')
) AS transfers
GROUP BY project, principal, job_type, marks, id_mark"""

#: Texts that differ only in a date, a compared number or Looker's comment count as one.
VARYING = r"""-- Looker Query Context '[^']*'|'[0-9][0-9:.TZ +-]*'|"[0-9][0-9:.TZ +-]*"|[=<>] *[0-9]+"""
_REFERRING = f"""
    OR j.job_id IN (
      SELECT j.job_id FROM {{jobs}} AS j, UNNEST(j.referenced_tables) AS r
      WHERE {_IN_WINDOW} AND (({_SOURCE_IS_WANTED})
        OR (LOWER({_SOURCE}) IN {_BASES} AND NOT REGEXP_CONTAINS(LOWER(j.query), @base_names))))"""
_TEXTS = f"""
SELECT {_GROUP}, sources, cached, crowded, MAX(base_count) AS bases, MAX(query) AS sql_text, {_TOTALS}
FROM (
  SELECT {_ORIGIN}, j.query, IFNULL(j.cache_hit, FALSE) AS cached, IFNULL({_CROWDED}, FALSE) AS crowded,
    (SELECT STRING_AGG({_SOURCE}, ',') FROM UNNEST(j.referenced_tables) AS r WHERE {_SOURCE_IS_WANTED}) AS sources,
    (SELECT COUNT(*) FROM UNNEST(j.referenced_tables) AS r WHERE LOWER({_SOURCE}) IN {_BASES}) AS base_count
  FROM {{jobs}} AS j
  WHERE {_SUCCEEDED} AND j.job_type = 'QUERY' AND (NOT ({_IS_SCRIPT}) OR REGEXP_CONTAINS(LOWER(j.query), @routines))
    AND (REGEXP_CONTAINS(LOWER(j.query), @names)
    OR ((j.cache_hit OR {_CROWDED}) AND REGEXP_CONTAINS(LOWER(j.query), @cached_names)){_REFERRING})
) AS queries
GROUP BY {_GROUP}, sources, cached, crowded, REGEXP_REPLACE(query, @varying, '')
ORDER BY cached, last_seen DESC
LIMIT {MOST_TEXTS + 1}"""


class Place(NamedTuple):
    """Where jobs ran."""

    project: str | None
    """``None`` for the whole organisation."""
    region: str


def fqn_of(table_id: str | None) -> str | None:
    """Read a ``project.dataset.table`` of a result."""
    parts = split_table_id(table_id or "")
    return BigQueryName(*parts).fqn if len(parts) == 3 else None


class History:
    """Job history over the audit's window. A row's first columns say who ran the jobs and what they wrote."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.since = datetime.now(UTC) - timedelta(days=catalog.settings.job_history_days)

    def uses(self, place: Place, tables: Collection[BigQueryName]) -> list[Any]:
        """Group the jobs that use these tables.

        ``source`` is the table that they refer to, ``None`` if they write one, or empty if they may refer to any.
        """
        return self._rows(_USES, place, _filter(tables))

    def activity(self, place: Place) -> list[Any]:
        """Count each project's ``jobs``, ``queries``, ``cache_hits`` and ``transfers``."""
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for row in self._rows(_ACTIVITY, place, {}):
            totals[row.project].update({key: count for key, count in row.items() if key != "project"})
        return [SimpleNamespace(project=project, **counts) for project, counts in totals.items()]

    def running(self, place: Place) -> list[Any]:
        """Return the queries that one project is running now, in the form of the rows of :meth:`texts`.

        A continuous query can run for months, but job history shows it only for its first two days.
        """
        jobs = self._catalog.warehouse.running_queries(str(place.project), place.region, self._catalog.deadline)
        return [_running_row(job, place) for job in jobs if job.location == place.region]

    def transfers(self, place: Place) -> list[Any]:
        """Group copies and exports, with the ``job_ids`` of each group, newest first."""
        return self._rows(_TRANSFERS, place, {})

    def texts(
        self,
        place: Place,
        in_full: Collection[BigQueryName],
        if_cached: Collection[BigQueryName],
        bases: Collection[BigQueryName],
    ) -> list[Any]:
        """Return the distinct SQL of one project, cache hits last.

        :param in_full: Take every job that refers to one of these, or names it.
        :param if_cached: Take the jobs that name one of these and whose referenced tables may be missing.
        :param bases: Take the jobs that refer to one of these without naming it, and so through a view.
        """
        qualified = (f"{name.dataset}`?[.]`?{_loosely(name)}" for name in bases)
        parameters: dict[str, Parameter] = {
            **_filter(in_full),
            "bases": _ids(bases),
            "varying": VARYING,
            "names": _any_table(in_full),
            "routines": _any_table(name for name in in_full if name.subtype),  # A CALL shows only in its script.
            "cached_names": _any_table(if_cached),
            "base_names": _any_of(qualified),
        }
        rows = self._rows(_TEXTS if in_full else _TEXTS.replace(_REFERRING, ""), place, parameters)
        return sorted(rows, key=lambda row: row.cached)

    def _rows(self, sql: str, place: Place, parameters: dict[str, Parameter]) -> list[Any]:
        """Run a query over the window. While a part of it is over ``max_bytes_billed``, halve that part.

        BigQuery compares the cap with an estimate, which for job history can be far above what it then bills.
        """
        rows, slices = [], [(self.since, datetime.now(UTC) + timedelta(hours=1))]  # This machine's clock may be slow.
        while slices:
            since, until = slices.pop()
            try:
                rows += self._call(
                    self._catalog.warehouse.rows, sql, place, parameters | {"since": since, "until": until}
                )
            except ServiceError as error:
                if error.reason != OVER_BYTES_LIMIT or until - since <= _SHORTEST_SLICE:
                    raise
                middle = since + (until - since) / 2
                slices += [(since, middle), (middle, until)]
        return rows

    def estimate(self, place: Place) -> int:
        """Return BigQuery's estimate of the bytes that reading the whole window would scan."""
        window: dict[str, Parameter] = {"since": self.since, "until": datetime.now(UTC)}
        return self._call(self._catalog.warehouse.estimate, _USES, place, _filter([]) | window)

    def _call(self, method: Callable[..., T], sql: str, place: Place, parameters: dict[str, Parameter]) -> T:
        warehouse, (project, region) = self._catalog.warehouse, place
        view = "JOBS" if project else "JOBS_BY_ORGANIZATION"
        return method(
            sql.format(jobs=information_schema(project or warehouse.project, region, view)),
            region,
            self._catalog.deadline,
            doing=f"reading the job history of {project or 'the organisation'} in {region}",
            remedy=grant(project, RESOURCE_VIEWER) if project else _ORGANIZATION_REMEDY,
            parameters=parameters,
        )


def _running_row(job: RunningQuery, place: Place) -> Any:
    marks = [f"{key}={value}" for key, value in job.labels.items() if key in _LABELS_WITH_VALUES]
    marks += [key for key in job.labels if key in _LABELS_WITHOUT_VALUES]
    marks += ["looker" for key in job.labels if key.startswith("looker-context-")]
    is_anonymous = re.search(r"\._[^.]*\.anon", job.destination or "")
    return SimpleNamespace(
        project=place.project,
        principal=job.principal,
        job_type="QUERY",
        # A script is read whole, because its later statements have no jobs yet.
        statement_type=None if job.statement_type == "SCRIPT" else job.statement_type,
        marks=",".join(marks),
        id_mark=next((mark for start, mark in _ID_MARKS.items() if job.job_id.startswith(start)), None),
        destination=None if is_anonymous or not job.destination else job.destination.partition("$")[0],
        sources=",".join(job.referenced),
        cached=False,
        crowded=True,  # Its list of referenced tables may not be filled in yet.
        bases=0,
        sql_text=job.sql,
        jobs=1,
        first_seen=datetime.now(UTC) - timedelta(hours=1),  # It is still running, so it has not stopped.
        last_seen=datetime.now(UTC),
        hours="",
    )


def _ids(names: Iterable[BigQueryName]) -> list[str]:
    return sorted({name.id.lower() for name in names}) or [""]


def _filter(tables: Collection[BigQueryName]) -> dict[str, Parameter]:
    return {"tables": _ids(tables), "datasets": _ids(name._replace(table=None) for name in tables)}


def _loosely(name: BigQueryName) -> str:
    return re.sub(r"[^A-Za-z0-9_]", ".", str(name.table))


def _any_table(names: Iterable[BigQueryName]) -> str:
    # A family of shards becomes one alternative. Each text is checked exactly once it has been fetched.
    words = {re.sub(r"\d{4,}", "[0-9]+", _loosely(name)) for name in names}
    return _any_of(words) if len(words) <= _MOST_NAMES_IN_A_PATTERN else "."


def _any_of(patterns: Iterable[str]) -> str:
    """Return a pattern for any of these as a whole word. With none, it matches only an empty text."""
    alternatives = "|".join(sorted(patterns)).lower()
    return f"(?:^|[^a-z0-9_])(?:{alternatives})(?:$|[^a-z0-9_])" if alternatives else "^$"
