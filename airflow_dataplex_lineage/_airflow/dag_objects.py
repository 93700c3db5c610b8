"""What Airflow's DAG and task objects hold, on every version: mapped arguments, schedules, and places in files."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import itertools
import sys
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import pendulum
from airflow.providers.common.compat import sdk
from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

from airflow_dataplex_lineage.errors import InputError

MAX_EXPANSIONS = 1024
_CALLBACKS = ("on_execute_callback", "on_success_callback", "on_failure_callback", "pre_execute", "post_execute")


def expansions(task: Any, unknown: str) -> Iterator[tuple[type, dict[str, Any]]]:
    """Yield the class and the own arguments of a task, or of each task that a mapped one expands into.

    :param unknown: Stands for whatever comes from an XCom.
    """
    if not hasattr(task, "partial_kwargs"):
        yield type(task), _own_arguments(vars(task))
        return
    if hasattr(task, "op_kwargs_expand_input"):  # A @task function.
        for row in _mapped_arguments(task.op_kwargs_expand_input.value, unknown):
            given = {"op_kwargs": {**(task.partial_kwargs.get("op_kwargs") or {}), **row}}
            yield (
                task.operator_class,
                _own_arguments(task.partial_kwargs | given | {"python_callable": task.python_callable}),
            )
        return
    for row in _mapped_arguments(task.expand_input.value, unknown):
        try:
            arguments = vars(task.unmap(row))
        except Exception:  # Its constructor refuses a placeholder.
            arguments = task.partial_kwargs | row
        yield task.operator_class, _own_arguments(arguments) | {"params": row.get("params")}


def _mapped_arguments(given: Any, unknown: str) -> Iterator[dict[str, Any]]:
    if isinstance(given, Mapping):
        choices = [_choices(values) or [unknown] for values in given.values()]
        rows: Any = (dict(zip(given, row, strict=True)) for row in itertools.product(*choices))
    else:
        rows = given if isinstance(given, list | tuple) else [given]
    for number, row in enumerate(rows):
        if number == MAX_EXPANSIONS:
            raise InputError(f"only the first {MAX_EXPANSIONS:,} of its expansions were read")
        # With arguments that all come from an XCom, any SQL or table may be among them.
        yield dict(row) if isinstance(row, Mapping) else {"sql": unknown}


def _choices(values: Any) -> list[Any]:
    if isinstance(values, Mapping):
        return list(values.items())
    return list(values) if isinstance(values, list | tuple) else []


def _own_arguments(attributes: Mapping[str, Any]) -> dict[str, Any]:
    common = _common_attributes()
    return {key: value for key, value in attributes.items() if key not in common and not key.startswith("_Base")}


@functools.cache
def _common_attributes() -> frozenset[str]:
    """Return the names of what every operator has, such as its documentation and its pool."""
    declared = {name for cls in sdk.BaseOperator.__mro__ for name in vars(cls).get("__annotations__", ())}
    private = {"_dag", "_log", "_defined_at", "_pre_execute_hook", "_post_execute_hook", "execute", "hook"}
    return frozenset({*vars(sdk.BaseOperator(task_id="any")), *declared, *private, *_CALLBACKS, "dag", "task_group"})


def callbacks(task: Any) -> list[Any]:
    """Return the functions that run around a task."""
    given = getattr(task, "partial_kwargs", None) or vars(task)
    found = [given.get(key) for name in _CALLBACKS for key in (name, f"_{name}_hook")]
    return [one for value in found for one in (value if isinstance(value, list | tuple) else [value]) if one]


def may_be_skipped(task: Any) -> bool:
    """Tell whether a task can be skipped, by its own arguments, when all the tasks just upstream have succeeded."""
    given = getattr(task, "partial_kwargs", None) or vars(task)
    expands = getattr(task, "op_kwargs_expand_input", None) or getattr(task, "expand_input", None)
    lists = [] if expands is None else expands.value.values() if isinstance(expands.value, Mapping) else [expands.value]
    return bool(
        task.trigger_rule in ("all_failed", "one_failed", "all_skipped", "always")
        or given.get("soft_fail")
        or given.get("never_fail")
        or not all(isinstance(values, list | tuple | Mapping) and values for values in lists)  # It may be empty.
        or task.get_closest_mapped_task_group()
        or any("combine_hooks" in getattr(one, "__qualname__", "") for one in callbacks(task))  # @task.skip_if
        or "exit 99" in str(given.get("bash_command"))
    )


def may_skip_others(task: Any) -> bool:
    """Tell whether a task is a branch, a short circuit or the like."""
    names = {cls.__name__ for cls in getattr(task, "operator_class", type(task)).__mro__}
    return "SkipMixin" in names and "BaseSensorOperator" not in names  # On Airflow 2 every sensor has the mixin.


def schedule_assets(dag: Any) -> list[Any]:
    """Return the Assets whose updates start a DAG, alone or with others, or beside a timetable."""
    waiting = [getattr(dag.timetable, name, None) for name in ("asset_condition", "dataset_condition")]
    found = []
    for condition in waiting:
        if inner := getattr(condition, "objects", None):
            waiting += inner
        elif hasattr(condition, "uri") or hasattr(condition, "name"):
            found.append(condition)
    return found


def recurs(dag: Any) -> bool:
    """Tell whether a DAG's schedule starts it more than once."""
    return type(dag.timetable).__name__ not in ("NullTimetable", "OnceTimetable")


def describe_schedule(dag: Any) -> str:
    """Return a text that is the same for two DAGs only if their runs have the same dates."""
    timetable = dag.timetable
    if not type(timetable).__module__.startswith("airflow."):
        return str(dag.dag_id)
    return f"{type(timetable)} {getattr(timetable, 'serialize', timetable.__repr__)()} {dag.start_date}"


def next_interval(dag: Any, next_due: datetime | None) -> tuple[datetime, datetime, datetime]:
    """Return the earliest logical date, and its data interval, that a run of this DAG has now or will have.

    :param next_due: The logical date of the run that the scheduler will create next, if the DAG is catching up.
    """
    now = pendulum.now("UTC")
    with contextlib.suppress(Exception):  # A user's timetable can raise anything.
        timetable = dag.timetable
        if not hasattr(timetable, "next_dagrun_info"):  # From Airflow 3.2, a DAG's own timetable cannot compute.
            timetable = importlib.import_module("airflow.serialization.encoders").coerce_to_core_timetable(timetable)
        restriction = importlib.import_module("airflow.timetables.base").TimeRestriction
        starts = [(dag.start_date, False), *([(pendulum.instance(next_due), True)] if next_due else [])]
        runs = [
            timetable.next_dagrun_info(last_automated_data_interval=None, restriction=restriction(start, None, catchup))
            for start, catchup in starts
        ]
        start, end = min(run.data_interval for run in runs if run)
        if recurs(dag) and start < now:
            return start, start, end
    return now, now, now


def place_of(task: Any) -> tuple[str, int] | None:
    """Return the file and line that define a task, if it is a function or was made under :func:`recording_places`."""
    function = inspect.unwrap(getattr(task, "python_callable", None) or len)
    if str(getattr(task, "operator_name", "")).startswith("@") and hasattr(function, "__code__"):
        return function.__code__.co_filename, function.__code__.co_firstlineno
    return recorded_place(task)


def recorded_place(task: Any) -> tuple[str, int] | None:
    """Return the file and line at which a task was added to its DAG under :func:`recording_places`."""
    place: tuple[str, int] | None = vars(task).get("_defined_at")
    return place


@contextlib.contextmanager
def recording_places() -> Iterator[None]:
    """Note where each task is defined while DAG files load, which Airflow does not record."""
    add_task = sdk.DAG.add_task

    @functools.wraps(add_task)
    def recording(dag: Any, task: Any) -> None:
        frame: Any = sys._getframe(1)
        while frame and not _defines(frame, dag, task):
            frame = frame.f_back
        if frame:
            vars(task).setdefault("_defined_at", (frame.f_code.co_filename, frame.f_lineno))
        add_task(dag, task)

    sdk.DAG.add_task = recording  # type: ignore[method-assign, assignment]
    try:
        yield
    finally:
        sdk.DAG.add_task = add_task  # type: ignore[method-assign]


def _defines(frame: Any, dag: Any, task: Any) -> bool:
    """Tell whether a frame is in the DAG's file, and is not a helper that was merely given the task's id."""
    code = frame.f_code
    if code.co_filename != dag.fileloc and not str(frame.f_globals.get("__name__")).startswith("unusual_prefix_"):
        return False
    given = (frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    return code.co_name != "__init__" and not any(isinstance(one, str) and one == task.task_id for one in given)


def template_macros() -> Any:
    """Return what templates know as ``macros``."""
    return importlib.import_module("airflow.sdk.execution_time.macros" if AIRFLOW_V_3_0_PLUS else "airflow.macros")
