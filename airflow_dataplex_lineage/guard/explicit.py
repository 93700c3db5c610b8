"""``guarded``, and all that it can refuse while the DAG file is parsed."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, TypeVar

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard.arming import Guard, attach, guard_of
from airflow_dataplex_lineage.guard.reach import out_of_reach
from airflow_dataplex_lineage.guard.readers.operators import is_registered
from airflow_dataplex_lineage.operators.audit import AUDIT_FIELDS

Task = TypeVar("Task")


def guarded(
    task: Task,
    *,
    targets: object = None,
    column: str | Sequence[str] | None = None,
    conn_id: str | None = None,
    rebuilds: object = None,
    routine: bool = False,
    evidence: str | Sequence[str] | None = None,
    ignore: str | Sequence[str] | None = None,
    waivers: object = None,
    since: datetime | timedelta | str | None = None,
    projects: str | Sequence[str] | None = None,
    accept_unknown: str | None = None,
    report_path: str | None = None,
    project_id: str | None = None,
    location: str | Sequence[str] | None = None,
    gcp_conn_id: str | None = None,
    impersonation_chain: str | Sequence[str] | None = None,
) -> Task:
    """Make a task audit what it is about to destroy, and fail unless the verdict is ``clear``. Return the task.

    Each BigQuery request, SQL statement and ``bq`` command of the task is read before it is sent, on every try.
    The arguments that are not described here are those of ``DataplexImpactCheckOperator``. All are templated.

    :param task: An operator, a mapped operator, or what calling a ``@task`` function returns.
    :param targets: Audited before the task executes. They are needed if it works elsewhere, such as in a pod.
    :param rebuilds: Tables that it drops and that it, or a task after it, makes again in code that cannot be read
        ahead. ``True`` stands for all that it drops. The run fails if one does not come back.
    :param routine: Also audit changes that break nothing, such as a replace, a truncate or a MERGE.
    """
    arguments = {key: value for key, value in locals().items() if key in (*AUDIT_FIELDS, "conn_id", "rebuilds")}
    if not isinstance(routine, bool):
        raise InputError(f"guarded() takes routine=True or routine=False, not {routine!r}.")
    operator = _operator_of(task)
    given = {key: value for key, value in arguments.items() if value is not None}
    if (earlier := guard_of(operator)) and earlier.mode is None:
        for key in given.keys() & earlier.arguments.keys():
            if given[key] != earlier.arguments[key]:
                raise InputError(f"Task {operator.task_id!r} is guarded twice, with different {key}. Guard it once.")
        given, routine = {**earlier.arguments, **given}, routine or earlier.routine
    if obstacle := _obstacle(operator, given):
        raise InputError(f"Cannot guard task {operator.task_id!r}: {obstacle}")
    compat.XComArg.apply_upstream_relationship(operator, given)
    attach(operator, Guard(given, routine=routine))
    return task


def _operator_of(task: Any) -> Any:
    operator = getattr(task, "operator", None) if isinstance(task, compat.XComArg) else task
    if not isinstance(operator, compat.BaseOperator | compat.MappedOperator):
        raise InputError(
            f"guarded() takes one task, not {type(task).__name__}. Call a @task function first, as in "
            "guarded(drop(), targets=...), call expand() on a partial(), and guard the tasks of a group one by one."
        )
    return operator


def _obstacle(operator: Any, arguments: dict[str, Any]) -> str | None:
    instead = "Put a DataplexImpactCheckOperator before it."
    if getattr(operator, "start_from_trigger", False):
        return f"it starts in the triggerer, where no guard runs. {instead}"
    if operator.inherits_from_empty_operator:
        return f"Airflow marks an empty task as done without running it. {instead}"
    if not operator.has_dag() and compat.current_context():
        return "it is built inside another task, and calling execute() arms no guard. Guard that task."
    if "targets" not in arguments:
        if "column" in arguments:
            return "column= narrows targets=, and none is given. The columns in its SQL are found without it."
        if not is_registered(operator) and (unseen := out_of_reach(operator, or_partly=True)):
            return f"it runs {unseen[0]}, which the guard cannot see into. Give targets=, or register() the operator."
    elif isinstance(arguments["targets"], str | list | tuple | set) and not arguments["targets"]:
        return "targets= is empty. Name what it destroys."
    return None
