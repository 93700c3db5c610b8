"""``guarded``: all that can be checked while the DAG file is parsed."""

from __future__ import annotations

from typing import Any, TypeVar

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage.errors import InputError, suggest
from airflow_dataplex_lineage.guard.attach import Guard, attach
from airflow_dataplex_lineage.operators.audit import AUDIT_FIELDS

Task = TypeVar("Task")


def guarded(task: Task, *, routine: bool = False, **arguments: Any) -> Task:
    """Make a task audit its ``targets`` before it acts, and return what was given."""
    for key in arguments.keys() - AUDIT_FIELDS:
        raise InputError(f"guarded() has no argument {key!r}. {suggest(key, [*AUDIT_FIELDS, 'routine'])}")
    operator = task.operator if isinstance(task, compat.XComArg) else task
    if arguments.get("targets") is None:
        raise InputError("Name what the task destroys in targets=.")
    compat.XComArg.apply_upstream_relationship(operator, arguments)
    attach(operator, Guard(arguments, routine=routine))
    return task
