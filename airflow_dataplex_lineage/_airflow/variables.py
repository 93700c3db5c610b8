"""Reads an Airflow Variable from a task, a trigger, the web server or a command."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable

from airflow_dataplex_lineage._airflow.config import is_airflow_loaded
from airflow_dataplex_lineage.errors import InputError


def read(key: str, has_store: Callable[[], bool]) -> str | None:
    """Return a Variable's text, or ``None`` if it is not set.

    :param has_store: Tells whether Airflow has a database or a secrets backend here. If not, it is not imported.
    :raises InputError: Airflow refused or failed to read it.
    """
    task_runner = sys.modules.get("airflow.sdk.execution_time.task_runner")
    try:
        if getattr(task_runner, "SUPERVISOR_COMMS", None) is not None:  # Airflow 3 gives these no database.
            from airflow.sdk import Variable as TaskVariable

            value: str | None = TaskVariable.get(key, default=None)
            return value
        if not has_store():
            return os.environ.get(f"AIRFLOW_VAR_{key.upper()}")
        # Airflow logs to the standard output that it finds when it starts, and a command may print JSON there.
        with contextlib.nullcontext() if is_airflow_loaded() else contextlib.redirect_stdout(sys.stderr):
            from airflow.models.variable import Variable

            return Variable.get_variable_from_secrets(key)
    except Exception as error:  # Each secrets backend has errors of its own.
        raise InputError(f"It cannot be read: {error}") from error
