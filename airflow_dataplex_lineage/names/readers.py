"""Names for jobs that read a table and write nothing else.

The service links each input to each output, so such a job would leave no link. The transport gives it an output that
stands for the job itself: ``custom:reader/NAMESPACE/DAG/TASK``, or ``custom:reader/NAMESPACE/JOB`` outside Airflow.
"""

from __future__ import annotations

from typing import NamedTuple
from urllib.parse import unquote

_PREFIX = "custom:reader/"


class ReadingJob(NamedTuple):
    """The OpenLineage job that a reader node stands for."""

    namespace: str
    name: str
    """The job's name. An Airflow task's is ``dag_id.task_id``."""
    dag_id: str | None = None
    """Set only for an Airflow task."""

    @property
    def task_id(self) -> str | None:
        """The Airflow task, with its task group if it has one."""
        return self.name.removeprefix(f"{self.dag_id}.") if self.dag_id else None

    @property
    def fqn(self) -> str:
        """The name of the node."""
        parts = [self.namespace, self.dag_id, self.task_id] if self.dag_id else [self.namespace, self.name]
        return _PREFIX + "/".join(str(part).replace("%", "%25").replace("/", "%2F") for part in parts)


def reading_job(fqn: str) -> ReadingJob | None:
    """Return the job that a canonical FQN stands for, or ``None`` if it is not a reader node."""
    match [unquote(part) for part in fqn.removeprefix(_PREFIX).split("/")] if fqn.startswith(_PREFIX) else []:
        case [namespace, name]:
            return ReadingJob(namespace, name)
        case [namespace, dag_id, task_id]:
            return ReadingJob(namespace, f"{dag_id}.{task_id}", dag_id)
    return None
