"""What can be told from an operator's attributes, before it runs.

A running task is judged by the requests that it sends, so the guard needs this only for what no request shows: a
registered operator, and a list of files that will be deleted one by one. ``lint`` has nothing else to go by.
Operators are matched by name, so that no provider is imported.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard.operations import DeleteFiles, Operation, RemoveTargets, RunSql

Reader = Callable[[Any], list[Operation]]

_registered: dict[type, Reader] = {}


def register(
    operator: type,
    *,
    targets: Callable[[Any], object] | None = None,
    sql: Callable[[Any], str | Sequence[str]] | None = None,
) -> None:
    """Say what an operator and its subclasses destroy outside the task's process, where the guard cannot watch.

    :param targets: Given the rendered task, returns what it removes: one name or several, or nothing.
    :param sql: Given the rendered task, returns the GoogleSQL that it runs.
    """
    given = [function for function in (targets, sql) if function is not None]
    if not (isinstance(operator, type) and given and all(map(callable, given))):
        raise InputError("register() takes an operator's class, and a function of the task as targets=, sql= or both.")

    def read(task: Any) -> list[Operation]:
        found: list[Operation] = [RemoveTargets(names)] if targets and (names := targets(task)) else []
        return [*found, RunSql(joined(sql(task)), {})] if sql else found

    _registered[operator] = read


def classes_of(task: Any) -> tuple[type, ...]:
    """Return the operator class of a plain or mapped task, and then its bases."""
    operator = getattr(task, "operator_class", None)
    return (operator if isinstance(operator, type) else type(task)).__mro__


def argument_of(task: Any, name: str, default: object = None) -> Any:
    """Return an argument of a plain task, or one that all the expansions of a mapped task share."""
    return getattr(task, "partial_kwargs", {}).get(name, getattr(task, name, default))


def is_registered(task: Any) -> bool:
    """Tell whether :func:`register` was called for this task's operator or one of its bases."""
    return any(cls in _registered for cls in classes_of(task))


def declared_by(task: Any) -> list[Operation]:
    """Return what a task is known to do before it sends anything."""
    for cls in classes_of(task):
        if cls in _registered:
            return _registered[cls](task)
        if cls.__name__ == "GCSDeleteObjectsOperator":
            prefixes = listed(task.prefix) if task.objects is None else []
            return [DeleteFiles(task.bucket_name, listed(task.objects), prefixes)]
        if cls.__name__ == "GCSDeleteBucketOperator" and task.force:
            return [DeleteFiles(task.bucket_name, [], [""])]
    return []


def listed(value: Any) -> list[Any]:
    """Return an argument that may be one item, several or ``None`` as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence | set) and not isinstance(value, str) else [value]


def joined(statements: Any) -> str:
    """Make one script of a list, so that a DROP in one item is undone by a CREATE in the next."""
    return "\n;".join(map(str, listed(statements)))
