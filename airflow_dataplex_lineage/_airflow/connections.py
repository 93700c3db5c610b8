"""Airflow connections: finding those that a DAG uses, and opening a database through its hook."""

from __future__ import annotations

import contextlib
import copy
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from airflow_dataplex_lineage.errors import InputError

_CONN_ID_IN_CODE = re.compile(r"""(?:conn_id\s*=|Hook\(|get_(?:connection|hook)\()\s*(?:["']([\w.-]+)["']|(\w+))""")


def google_project(conn_id: str) -> str | None:
    """Return the ``project`` extra of a Google connection, or ``None`` if it has none or does not exist."""
    from airflow.providers.common.compat.sdk import AirflowNotFoundException, BaseHook

    try:
        extra = BaseHook.get_connection(conn_id).extra_dejson
    except AirflowNotFoundException:
        return None
    return str(extra.get("project") or extra.get("extra__google_cloud_platform__project") or "") or None


def database_hook(conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
    """Return the ``DbApiHook`` of a connection.

    :raises InputError: There is no such connection, or it runs no SQL.
    """
    from airflow.providers.common.compat.sdk import BaseHook
    from airflow.providers.common.sql.hooks.sql import DbApiHook

    try:
        hook = BaseHook.get_connection(conn_id).get_hook(hook_params=hook_params)
    except Exception as error:  # A missing connection, a missing provider and a secret backend each raise their own.
        raise InputError(f"Cannot use the connection {conn_id!r}: {error}. Create it, or correct conn_id.") from error
    if not isinstance(hook, DbApiHook):
        raise InputError(f"The connection {conn_id!r} runs no SQL. Give conn_id a database's connection.")
    return hook


def database_hooks(conn_ids: Iterable[str]) -> Iterator[Any]:
    """Yield the hooks of those of the connections that exist and run SQL."""
    for conn_id in conn_ids:
        with contextlib.suppress(InputError):
            yield database_hook(conn_id)


def conn_ids_of_dag(context: Mapping[str, Any]) -> list[str]:
    """Return the ids of the connections that the tasks of the running DAG name, the running task's first."""
    tasks = [context["task"], *getattr(context.get("dag"), "tasks", ())] if "task" in context else []
    found = (conn_id for task in tasks for conn_id in conn_ids_of_task(task))
    return list(dict.fromkeys(found))


def conn_ids_of_task(task: Any) -> list[str]:
    """Return the ids of the connections, other than Google's, in a task's arguments and in its Python function."""
    arguments = {**vars(task), **getattr(task, "partial_kwargs", {})}
    if isinstance(arguments.get("op_kwargs"), Mapping):
        arguments |= arguments["op_kwargs"]
    found = [value for key, value in arguments.items() if key.endswith("conn_id") and not key.startswith("gcp")]
    if function := arguments.get("python_callable"):
        with contextlib.suppress(OSError, TypeError):  # It has no source file.
            constants = getattr(function, "__globals__", {})
            found += [
                text or constants.get(name) for text, name in _CONN_ID_IN_CODE.findall(inspect.getsource(function))
            ]
    return [conn_id for conn_id in found if isinstance(conn_id, str) and "{{" not in conn_id]


def connect_to(hook: Any, database: str | None) -> Any:
    """Open a DB-API connection through a hook, to its own database or to another on the same server."""
    if database:
        hook = copy.copy(hook)
        hook.database = database
    return hook.get_conn()
