"""Attach a guard to a task, so that it watches all that the task's own code sends.

Airflow never runs the operator that is in the DAG. It runs a copy from ``prepare_for_execution``, or for a mapped task
from ``unmap``. The guard replaces that one method on the instance, and wraps the entry points of the copy. So it sees
``pre_execute``, ``execute`` and the callbacks as they finally are, whatever a policy or the DAG file assigned to them.
Nothing here is serialised, so guarding a task does not make a new version of its DAG.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage._airflow.tasks import ENTRY_POINTS

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.watcher import TaskWatcher


_NEAREST_DROPPERS = 5
WARNING = "guard = warn lets this task go on, and guard = enforce would stop it. %s"


class Guard:
    """What one task's guard was asked to do.

    :param arguments: The audit arguments, not yet rendered.
    :param routine: Audit non-breaking changes too.
    :param mode: The cluster policy's mode, or ``None`` for ``guarded``. ``record`` checks nothing, and only labels
        the task's jobs and records the tables that it makes.
    :param replaced_tables: Compare the columns of replaced tables. Those of views always are.
    :param files: Audit deletions in Cloud Storage.
    """

    def __init__(
        self,
        arguments: Mapping[str, Any],
        *,
        routine: bool = False,
        mode: str | None = None,
        replaced_tables: bool = True,
        files: bool = True,
    ) -> None:
        self.arguments = arguments
        self.routine = routine
        self.mode = mode
        self.replaced_tables = replaced_tables
        self.files = files

    def attach_unless_guarded(self, task: Any) -> None:
        """Give a task this guard, unless ``guarded`` has given it one."""
        if not ((own := guard_of(task)) and own.mode is None):
            attach(task, self)


def attach(task: Any, guard: Guard) -> None:
    """Give a plain or mapped task this guard, in place of any that it had."""
    name = _maker_of_copies(task)
    vars(task)[name] = _GuardedCopies(guard, task, name)


def record_around(task: Any) -> None:
    """If a task is guarded, have other tasks of its DAG record their work.

    Its audit then knows the DAG's own use by those before it. Those after it see that a table it drops comes back.
    """
    own = guard_of(task)
    if not own or own.mode is not None:
        return
    for direction in ("upstream_list", *(["downstream_list"] if _may_drop(task) else [])):
        seen, waiting = set(), list(getattr(task, direction))
        while waiting:
            if (other := waiting.pop()).task_id not in seen:
                seen.add(other.task_id)
                if not (guard := guard_of(other)):
                    attach(other, Guard({}, mode="record", files=False))
                # Another guarded task does the same for those before it.
                waiting += (
                    [] if guard and guard.mode is None and direction == "upstream_list" else getattr(other, direction)
                )


def droppers_before(task: Any) -> list[Any]:
    """Return the tasks upstream that may have dropped a table for this one to make again.

    Each costs a look at an XCom, so only the nearest few are taken, and all that say ``rebuilds=``.
    """
    found: list[Any] = []
    seen, waiting = set(), sorted(task.upstream_task_ids)
    for task_id in waiting:
        if task_id not in seen:
            seen.add(task_id)
            earlier = task.dag.task_dict[task_id]
            waiting += sorted(earlier.upstream_task_ids)
            if (guard := guard_of(earlier)) and guard.mode != "record":
                is_near = len(found) < _NEAREST_DROPPERS and _may_drop(earlier)
                found += [earlier] if is_near or "rebuilds" in guard.arguments else []
    return found


def _may_drop(task: Any) -> bool:
    """Tell, from a glance at its class and arguments, whether a task may drop a table."""
    guard, given = guard_of(task), getattr(task, "partial_kwargs", None) or vars(task)
    if is_mapped(task) or (guard and not guard.arguments.keys().isdisjoint(["rebuilds", "targets"])):
        return True
    code = getattr(given.get("python_callable"), "__code__", None)
    texts = [type(task).__name__, code and (code.co_names, code.co_consts)]
    text = str([*texts, *(given.get(name) for name in ("sql", "configuration", "bash_command"))]).lower()
    return any(word in text for word in ("drop", "deletetable", "delete_table", "rename", " rm ", ".sql'"))


def guard_of(task: Any) -> Guard | None:
    """Return the guard that a task has."""
    holder = vars(task).get(_maker_of_copies(task))
    return holder.guard if isinstance(holder, _GuardedCopies) else None


def is_mapped(task: Any) -> bool:
    """Tell a mapped operator from a plain one."""
    return hasattr(task, "partial_kwargs")


def _maker_of_copies(task: Any) -> str:
    return "unmap" if is_mapped(task) else "prepare_for_execution"


class _GuardedCopies:
    """Stands in for the method that makes the operator which really runs."""

    def __init__(self, guard: Guard, task: Any, method: str) -> None:
        self.guard, self._task, self._method = guard, task, method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from airflow_dataplex_lineage.guard.watcher import TaskWatcher  # Only a running task pays for this import.

        running = getattr(type(self._task), self._method)(self._task, *args, **kwargs)
        watcher = TaskWatcher(self.guard, running)
        for name in ENTRY_POINTS:
            if isinstance(value := getattr(running, name, None), list | tuple):
                vars(running)[name] = [_watched(watcher, name, callback) for callback in value]
            elif value:
                vars(running)[name] = _watched(watcher, name, value)
        return running


def _watched(watcher: TaskWatcher, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an entry point. Airflow looks at its name and at whether it yields, and may pickle the task."""
    run = _run_generator if inspect.isgeneratorfunction(function) else _run
    return functools.update_wrapper(functools.partial(run, watcher, name, function), function, updated=())


def _run(watcher: TaskWatcher | None, name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if watcher is None:  # The task has been pickled.
        return function(*args, **kwargs)
    with watcher.watching(name, _context_among(name, args, kwargs)):
        return function(*args, **kwargs)


def _run_generator(
    watcher: TaskWatcher, name: str, function: Any, /, *args: Any, **kwargs: Any
) -> Generator[Any, Any, Any]:
    with watcher.watching(name, _context_among(name, args, kwargs)):
        return (yield from function(*args, **kwargs))


def _context_among(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    position = 2 if name == "resume_execution" else 0
    return kwargs.get("context", args[position] if position < len(args) else {})
