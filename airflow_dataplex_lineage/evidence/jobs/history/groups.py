"""The summary of job history: one line for each group of jobs that are alike, with the hours in which they ran.

BigQuery does the grouping, and the lines are stored as it returns them. They hold no SQL. Where the SQL can be read,
a line has a hash of it, a hash of each word in it, and the id of one job from which the text can be fetched.
"""

from __future__ import annotations

import functools
import hashlib
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import unquote

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL
from airflow_dataplex_lineage.names import BigQueryName, split_table_id

#: The mark of a job that BigQuery runs to maintain a materialized view, an index or a metadata cache.
UPKEEP = "upkeep"
#: How the id of a job starts, and the mark that this gives it. Anywhere else in an id, these words may be a user's.
ID_MARKS = {
    "sheets_dataconnector": "sheets_connector",
    "scheduled_query": "data_source_id=scheduled_query",
    "dataform-": "dataform_repository_id",
    "materialized_view_refresh_": UPKEEP,
    "metadata_cache_refresh_": UPKEEP,
}
LOOKER_USER = "looker-context-user_id"
#: The labels that say who is behind a job. A value that changes with every job would defeat the grouping.
LABELS_WITH_VALUES = (
    "airflow-dag",
    "airflow-task",
    "requestor",
    "looker_studio_report_id",
    "data_source_id",
    LOOKER_USER,
)
LABELS_WITHOUT_VALUES = (OUR_LABEL, "dbt_invocation_id", "sheets_connector", "dataform_repository_id")
#: The values of :attr:`JobGroup.coverage`.
COMPLETE, CACHED, CUT_SHORT, UNFINISHED = "", "cached", "cut", "unfinished"
#: Starts the line in which BigQuery gives its own time.
CLOCK = "clock\t"
#: Texts that differ only in a date, a compared number or Looker's comment count as the same SQL.
VARYING = r"""-- Looker Query Context '[^']*'|'[0-9][0-9:.TZ +-]*'|"[0-9][0-9:.TZ +-]*"|[=<>] *[0-9]+"""
HOUR = 3_600_000
DAY = 24 * HOUR
_WORD = "[a-z0-9_]+"
_HASH_LENGTH = 6


class Run(NamedTuple):
    """The jobs of one group that began in one hour."""

    last: int
    jobs: int
    span: int
    """The milliseconds from the first of them to the last."""


class JobGroup(NamedTuple):
    """One line. Tables are written ``project.dataset.table``, and times as milliseconds since the epoch."""

    project: str
    principal: str
    job_type: str
    statement_type: str
    marks: str
    """Labels and marks of the job's id, as in ``airflow-dag=daily,airflow-task=load``."""
    coverage: str
    """Whether ``sources`` is complete, or why it may not be."""
    sources: str
    """The tables that the jobs read, with commas between them. A view is listed as the tables under it."""
    destination: str
    """Empty for a query's anonymous result. For an export that has been looked up, the FQNs of its files."""
    shape: str
    """A hash of the SQL. For a copy or an export that has not been looked up yet, the job's id."""
    words: str
    """A hash of each word in the SQL."""
    template: str
    """A hash of the SQL without any digit. It stays the same when a job moves on to the next dated table."""
    sample: str
    """The time and the id of the latest job, with a space between them."""
    first: str
    last: str
    """The least and the greatest :attr:`Run.last`."""
    hours: str
    """The :meth:`runs`, as in ``1700000000000x3x60000,1700003600000x1x0``."""

    @classmethod
    def read(cls, line: str) -> JobGroup:
        """Parse a line."""
        return cls(*line.split("\t"))

    @property
    def line(self) -> str:
        """The group as one line of text."""
        return "\t".join(self)

    @property
    def is_transfer(self) -> bool:
        """Whether these are copy or export jobs."""
        return self.job_type in ("COPY", "EXTRACT")

    @property
    def is_upkeep(self) -> bool:
        """Whether BigQuery ran these jobs by itself."""
        return UPKEEP in self.marks.split(",")

    @property
    def last_seen(self) -> datetime:
        """When the latest job began."""
        return to_datetime(int(self.last))

    @property
    def job_id(self) -> str:
        """The id of the latest job."""
        return self.sample.partition(" ")[2]

    @property
    def written(self) -> str | None:
        """The FQN of the table or the files that the jobs write."""
        return unquote(self.destination) or None if self.job_type == "EXTRACT" else fqn_of(self.destination)

    def runs(self) -> list[Run]:
        """Return each hour in which there were jobs."""
        return [Run(*map(int, hour.split("x"))) for hour in self.hours.split(",")]

    def with_runs(self, runs: Iterable[Run]) -> JobGroup | None:
        """Return the group with other :meth:`runs`, or ``None`` if there are none."""
        by_hour: dict[int, Run] = {}
        for run in runs:
            if other := by_hour.get(run.last // HOUR):
                first, last = min(run.last - run.span, other.last - other.span), max(run.last, other.last)
                run = Run(last, run.jobs + other.jobs, last - first)
            by_hour[run.last // HOUR] = run
        if not (ordered := sorted(by_hour.values())):
            return None
        hours = ",".join(f"{last}x{jobs}x{span}" for last, jobs, span in ordered)
        return self._replace(first=str(ordered[0].last), last=str(ordered[-1].last), hours=hours)

    def between(self, start: int, end: int) -> JobGroup | None:
        """Return the part of the group that ran from ``start`` until before ``end``, if any."""
        if int(self.last) < start or int(self.first) >= end:
            return None
        if start <= int(self.first) and int(self.last) < end:
            return self
        return self.with_runs(run for run in self.runs() if start <= run.last < end)


@functools.lru_cache(maxsize=2**16)
def fqn_of(table_id: str) -> str | None:
    """Return the FQN for a ``project.dataset.table``."""
    parts = split_table_id(table_id)
    return BigQueryName(*parts).fqn if len(parts) == 3 else None


def merged(groups: Iterable[JobGroup]) -> Iterator[JobGroup]:
    """Join the groups that differ only in when they ran."""
    alike: dict[tuple[str, ...], list[JobGroup]] = {}
    for group in groups:
        alike.setdefault(group[: JobGroup._fields.index("words")], []).append(group)
    for parts in alike.values():
        latest = max(parts, key=lambda part: part.sample)
        yield latest if len(parts) == 1 else latest.with_runs(run for part in parts for run in part.runs()) or latest


def to_millis(time: datetime) -> int:
    """Return a time as milliseconds since the epoch."""
    return int(time.timestamp() * 1000)


def to_datetime(millis: int) -> datetime:
    """Return the time for milliseconds since the epoch."""
    return datetime.fromtimestamp(millis / 1000, UTC)


def words_in(name: str) -> list[str]:
    """Split a table's name into words, as the summary splits SQL."""
    return re.findall(_WORD, name.lower())


def word_hash(word: str) -> str:
    """Return what :attr:`JobGroup.words` holds for a word."""
    return hashlib.md5(word.encode(), usedforsecurity=False).hexdigest()[:_HASH_LENGTH]


def _table_id(record: str) -> str:
    return (
        f"CONCAT({record}.project_id, '.', {record}.dataset_id, '.', REGEXP_REPLACE({record}.table_id, '[$@].*', ''))"
    )


_IS_SCRIPT = "j.statement_type = 'SCRIPT'"  # Its statements have rows of their own.
_LABEL_MARKS = f"""(
      SELECT STRING_AGG(CASE
        WHEN l.key IN {LABELS_WITH_VALUES} THEN CONCAT(l.key, '=', l.value)
        WHEN l.key LIKE 'looker-context-%' THEN 'looker'
        WHEN l.key IN {LABELS_WITHOUT_VALUES} THEN l.key
      END, ',') FROM UNNEST(j.labels) AS l)"""
# Index builds and other background jobs have no job type.
_ID_MARK = "CASE WHEN j.job_type IS NULL THEN ',{}' {} ELSE '' END".format(
    UPKEEP, " ".join(f"WHEN STARTS_WITH(j.job_id, '{start}') THEN ',{mark}'" for start, mark in ID_MARKS.items())
)
# BigQuery once documented that the list of referenced tables stops at 50, so a list that long is not trusted.
_COVERAGE = f"""CASE WHEN j.state != 'DONE' THEN '{UNFINISHED}' WHEN j.cache_hit THEN '{CACHED}'
      WHEN ARRAY_LENGTH(j.referenced_tables) >= 50 THEN '{CUT_SHORT}' ELSE '' END"""
_SOURCES = f"""CASE WHEN {_IS_SCRIPT} THEN ''
      ELSE IFNULL((SELECT STRING_AGG({_table_id("r")}, ',') FROM UNNEST(j.referenced_tables) AS r), '') END"""
_DESTINATION = f"""CASE WHEN {_IS_SCRIPT} OR j.destination_table.table_id IS NULL
      OR STARTS_WITH(j.destination_table.dataset_id, '_') AND STARTS_WITH(j.destination_table.table_id, 'anon')
      THEN '' ELSE {_table_id("j.destination_table")} END"""
#: Finds the id of the node in the comment that dbt adds to its SQL.
DBT_NODE = '"node_id": "([A-Za-z0-9_.-]+)"'
_NODE_MARK = f"CONCAT(',dbt_node=', NULLIF(REGEXP_EXTRACT(j.query, '{DBT_NODE}'), ''))"
_SHAPE = "SUBSTR(TO_HEX(MD5(REGEXP_REPLACE(j.query, @varying, ''))), 1, 20)"
_TEMPLATE = """SUBSTR(TO_HEX(MD5(
  NULLIF(REGEXP_REPLACE(REGEXP_REPLACE(sql_text, @varying, ''), '[0-9]+', ''), ''))), 1, 12)"""
_WORDS = f"""(
  SELECT STRING_AGG(DISTINCT SUBSTR(TO_HEX(MD5(word)), 1, {_HASH_LENGTH}), ' ')
  FROM UNNEST(REGEXP_EXTRACT_ALL(LOWER(sql_text), '{_WORD}')) AS word)"""


def summary_sql(view: str, *, has_sql: bool) -> str:
    """Return a query for the lines of one ``JOBS`` view. ``{days}`` in it stands for a condition on ``j``.

    :param has_sql: Whether the view has the column ``query``. That of a whole organisation does not.
    """
    text, node, shape, words, template = (
        f"IFNULL({part}, '')" if has_sql else "''" for part in ("j.query", _NODE_MARK, _SHAPE, _WORDS, _TEMPLATE)
    )
    return f"""
SELECT project, coverage, CONCAT(alike, '\\t', {words}, '\\t', {template}, '\\t', sample, '\\t',
  CAST(first_time AS STRING), '\\t', CAST(last_time AS STRING), '\\t', hours) AS line
FROM (
 SELECT project, coverage, alike, MAX(sql_text) AS sql_text, MAX(sample) AS sample, MIN(time) AS first_time,
  MAX(time) AS last_time,
  STRING_AGG(CONCAT(CAST(time AS STRING), 'x', CAST(jobs AS STRING), 'x', CAST(span AS STRING)), ',') AS hours
 FROM (
  SELECT project, coverage, alike, MAX(sql_text) AS sql_text, MAX(millis) AS time, COUNT(*) AS jobs,
    MAX(millis) - MIN(millis) AS span, MAX(CONCAT(CAST(millis AS STRING), ' ', job_id)) AS sample
  FROM (
   SELECT j.project_id AS project, {_COVERAGE} AS coverage, UNIX_MILLIS(j.creation_time) AS millis,
    IFNULL(j.job_id, '') AS job_id, {text} AS sql_text,
    CONCAT(j.project_id, '\\t', IFNULL(j.user_email, ''), '\\t', IFNULL(j.job_type, ''), '\\t',
      IFNULL(j.statement_type, ''), '\\t', IFNULL({_LABEL_MARKS}, ''), {_ID_MARK}, {node},
      '\\t', {_COVERAGE}, '\\t',
      {_SOURCES}, '\\t', {_DESTINATION}, '\\t',
      CASE WHEN j.job_type IN ('COPY', 'EXTRACT') THEN j.job_id ELSE {shape} END
    ) AS alike
   FROM {view} AS j
   WHERE ({{days}}) AND j.error_result IS NULL
  ) AS each_job
  GROUP BY project, coverage, alike, DIV(millis, {HOUR})
 ) AS each_hour
 GROUP BY project, coverage, alike
) AS each_group"""


#: A query for the line that starts with :data:`CLOCK`.
CLOCK_SQL = "SELECT 0 AS part, CONCAT('clock\\t', CAST(UNIX_MILLIS(CURRENT_TIMESTAMP()) AS STRING)) AS line"
