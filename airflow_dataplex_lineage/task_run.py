"""The Airflow task that asks for an audit, and how to recognise a DAG's own work in history."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, NamedTuple

# The OpenLineage provider reports each statement of a task as a job of its own, such as `load.query.2`.
_STATEMENT_SUFFIX = re.compile(r"\.query\.\d+$")


class TaskRun(NamedTuple):
    """One task in one DAG run."""

    dag_id: str
    task_id: str
    run_id: str
    started: datetime | None
    """When the DAG run started. Airflow resets this when a run is cleared."""
    task_ids: Collection[str] = ()
    """All the tasks of the DAG."""
    context: Mapping[str, Any] | None = None
    """Airflow's own context of the task."""

    @classmethod
    def from_context(cls, context: Mapping[str, Any]) -> TaskRun | None:
        """Read Airflow's context. Return ``None`` outside a task."""
        task, run = context.get("task"), context.get("dag_run")
        if task is None or run is None:
            return None
        task_ids = getattr(context.get("dag"), "task_dict", ())
        return cls(run.dag_id, task.task_id, getattr(run, "run_id", ""), run.start_date, task_ids, context)

    def is_same_dag(self, job: str) -> bool:
        """Tell whether ``Use.job`` names this DAG."""
        return is_job_of(job, self.dag_id, self.task_ids)

    def is_same_task(self, job: str) -> bool:
        """Tell whether ``Use.job`` names this task."""
        return job in (f"{self.dag_id}/{self.task_id}", f"{as_label(self.dag_id)}/{as_label(self.task_id)}")


def as_label(identifier: str) -> str:
    """Return a DAG's or a task's id as the label of a BigQuery job spells it."""
    return re.sub(r"[^a-z0-9_-]", "-", identifier.lower())[:63]


def is_job_of(job: str, dag_id: str, task_ids: Collection[str] = ()) -> bool:
    """Tell whether ``Use.job`` names this DAG.

    A job's labels and a task's own lineage give ``dag_id/task_id``. A lineage process gives ``dag_id``, ``dag_id.*``
    or ``dag_id.task_id``. Both ids may hold dots, so ``shop.eu`` is the DAG ``shop`` only if that has a task ``eu``.
    """
    if "/" in job:
        return job.partition("/")[0] in (dag_id, as_label(dag_id))
    rest = _STATEMENT_SUFFIX.sub("", job).removeprefix(f"{dag_id}.")
    return job == dag_id or (job.startswith(f"{dag_id}.") and (rest == "*" or rest in task_ids))
