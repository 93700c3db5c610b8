"""Puts a guard into a task, so that it runs after the task's own ``pre_execute`` and before ``execute``.

The guard shadows the ``pre_execute`` method on the instance. The ``pre_execute=`` argument would not do: on Airflow 2
an overriding method can skip it, on Airflow 3 that method runs after it, and ``expand_kwargs`` can replace it.
Nothing here is serialised, so guarding a task does not make a new version of its DAG.

Each module costs a task up to a millisecond, so whatever a harmless task does not need is imported where it is used.
"""

from __future__ import annotations

import inspect
import logging
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.guard.acts import Script, Write, reader_of

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.acts import Act

log = logging.getLogger("airflow.task.dataplex_lineage")


class Guard:
    """What one task's guard was asked to do. It holds no task, since Airflow runs a copy of the one in the DAG.

    :param arguments: The audit arguments, not yet rendered.
    :param routine: Audit routine changes too.
    :param mode: The cluster policy's mode, or ``None`` for ``guarded``.
    :param replaced_tables: Look for columns that vanish when a table is replaced. A view's are always looked for.
    """

    def __init__(
        self,
        arguments: Mapping[str, Any],
        *,
        routine: bool = False,
        mode: str | None = None,
        replaced_tables: bool = True,
    ) -> None:
        self.arguments = arguments
        self.routine = routine
        self.mode = mode
        self.replaced_tables = replaced_tables

    def run(self, task: Any, context: Mapping[str, Any]) -> None:
        """Raise unless the rendered task may act. In ``warn`` mode, never raise."""
        try:
            reader = reader_of(task)
            acts = [act for act in (reader(task) if reader else ()) if self._deserves_a_look(act)]
            if acts or self.mode is None:
                from airflow_dataplex_lineage.guard.check import check

                check(self, task, acts, context)
        except Exception as error:
            if self.mode != "warn":
                from airflow_dataplex_lineage.compat import task_errors

                with task_errors():
                    raise
            log.warning("guard = warn lets this task go on, and guard = enforce would stop it. %s", error)

    def _deserves_a_look(self, act: Act) -> bool:
        """Let the harmless go at once: this is all that most tasks ever pay for the cluster policy."""
        if self.mode is None:
            return True
        if isinstance(act, Script):
            from airflow_dataplex_lineage import sql

            return sql.may_break(act.text, or_replace=self.replaced_tables or _may_name_a_view(act.text))
        if isinstance(act, Write):
            return act.effect != "update" and (act.effect != "replace" or self.replaced_tables)
        return True


def _may_name_a_view(text: str) -> bool:
    lower = text.lower()
    return "view" in lower and re.search(r"\bview\b", lower) is not None


class _PreExecute:
    """Stands in for an operator's ``pre_execute``."""

    def __init__(self, guard: Guard, shadowed: Any) -> None:
        self.guard = guard
        self._shadowed = shadowed

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        context = args[0] if args else kwargs["context"]
        task = context["task"]
        method = self._shadowed or type(task).pre_execute.__get__(task)
        if inspect.isgeneratorfunction(method):
            from airflow_dataplex_lineage._airflow.tasks import run_yielding_pre_execute

            run_yielding_pre_execute(method, context)
        else:
            method(*args, **kwargs)
        self.guard.run(task, context)


class _Unmap:
    """Stands in for a mapped operator's ``unmap``, which builds the operator that really runs."""

    def __init__(self, guard: Guard, mapped: Any) -> None:
        self.guard = guard
        self._mapped = mapped

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        task = type(self._mapped).unmap(self._mapped, *args, **kwargs)
        attach(task, self.guard)
        return task


def is_mapped(task: Any) -> bool:
    """Tell a mapped operator from a plain one."""
    return hasattr(task, "partial_kwargs")


def guard_of(task: Any) -> Guard | None:
    """Return the guard that a task has."""
    holder = vars(task).get("pre_execute") or vars(task).get("unmap")
    return holder.guard if holder and isinstance(holder, _PreExecute | _Unmap) else None


def attach(task: Any, guard: Guard) -> None:
    """Give a task this guard, in place of any that it had."""
    own = vars(task)
    if is_mapped(task):
        own["unmap"] = _Unmap(guard, task)
    elif isinstance(own.get("pre_execute"), _PreExecute):
        own["pre_execute"] = _PreExecute(guard, own["pre_execute"]._shadowed)
    else:
        own["pre_execute"] = _PreExecute(guard, own.get("pre_execute"))
