"""What DAG code may ask of Airflow while it is read: Variables, connections, and when a DAG is next due.

Airflow is imported only by a look-up.
"""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Callable
from datetime import datetime
from typing import Any

_CONNECTION_FIELDS = ("conn_type", "host", "schema", "login", "password", "port", "extra")
#: Before Airflow 3.1, and under `dags test`, the line to the supervisor takes one question at a time.
one_at_a_time = threading.RLock()


def look_up(kind: str, name: str) -> Any:
    """Return a ``variable``, the fields of a ``connection``, or a DAG's ``next_due`` date, or else ``None``."""
    with one_at_a_time:
        try:
            return _LOOK_UPS[kind](name)
        except Exception:  # Each version and each secrets backend has its own way to say "not found".
            return None


def _variable(key: str) -> str | None:
    in_task = _supervisor() is not None
    value: str | None = importlib.import_module("airflow.sdk" if in_task else "airflow.models").Variable.get(key)
    return value


def _connection(conn_id: str) -> dict[str, Any]:
    connection = importlib.import_module("airflow.providers.common.compat.sdk").BaseHook.get_connection(conn_id)
    return {name: getattr(connection, name) for name in _CONNECTION_FIELDS}


def _next_due(dag_id: str) -> datetime | None:
    if _supervisor() is not None:
        question = importlib.import_module("airflow.sdk.execution_time.comms").GetDag(dag_id=dag_id)
        model = _supervisor().send(question)
    else:
        model = importlib.import_module("airflow.models").DagModel.get_current(dag_id)
    due: datetime | None = model.next_dagrun
    return due


def _supervisor() -> Any:
    return getattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS", None)


_LOOK_UPS: dict[str, Callable[[str], Any]] = {"variable": _variable, "connection": _connection, "next_due": _next_due}
