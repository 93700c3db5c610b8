"""Queries that are running now. A continuous query can run for months, but job history shows only two days of it."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from airflow_dataplex_lineage.api.bigquery import RunningQuery
from airflow_dataplex_lineage.evidence.jobs.history.groups import (
    DBT_NODE,
    ID_MARKS,
    LABELS_WITH_VALUES,
    LABELS_WITHOUT_VALUES,
    UNFINISHED,
    JobGroup,
    to_millis,
)

_ANONYMOUS_RESULT = re.compile(r"\._[^.]*\.anon")


def as_group(job: RunningQuery, project: str) -> JobGroup:
    """Describe a running query as job history would if it had begun just now."""
    marks = [f"{key}={value}" for key, value in job.labels.items() if key in LABELS_WITH_VALUES]
    marks += [key for key in job.labels if key in LABELS_WITHOUT_VALUES]
    marks += ["looker" for key in job.labels if key.startswith("looker-context-")]
    marks += [mark for start, mark in ID_MARKS.items() if job.job_id.startswith(start)]
    marks += [f"dbt_node={node}" for node in re.findall(DBT_NODE, job.sql)[:1]]
    written, now = job.destination or "", str(to_millis(datetime.now(UTC)))
    return JobGroup(
        project=project,
        principal=job.principal or "",
        job_type="QUERY",
        # A script is read whole, because its later statements have no jobs yet.
        statement_type="" if job.statement_type == "SCRIPT" else job.statement_type or "",
        marks=",".join(marks),
        coverage=UNFINISHED,
        sources=",".join(job.referenced),
        destination="" if _ANONYMOUS_RESULT.search(written) else written,
        shape=job.job_id,
        words="",
        template="",
        sample=f"{now} {job.job_id}",
        first=now,
        last=now,
        hours=f"{now}x1x0",
    )
