"""Reads an Airflow Variable from a task, a trigger, the web server or a command."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable

from airflow_dataplex_lineage._airflow.config import is_airflow_loaded
from airflow_dataplex_lineage.errors import InputError

_SECONDS = 60
_MARK = "\nThe Variable is: "
_PRINT = f"""
import json, sys
from airflow.models.variable import Variable
print({_MARK!r} + json.dumps(Variable.get_variable_from_secrets(sys.argv[1])))
"""


def read(key: str, has_store: Callable[[], bool]) -> str | None:
    """Return a Variable's text, or ``None`` if it is not set.

    :param has_store: Tells whether Airflow has a database or a secrets backend here. If not, it is not started.
    :raises InputError: Airflow refused or failed to read it.
    """
    task_runner = sys.modules.get("airflow.sdk.execution_time.task_runner")
    try:
        if getattr(task_runner, "SUPERVISOR_COMMS", None) is not None:  # A task or trigger of Airflow 3.
            from airflow.sdk import Variable as TaskVariable

            value: str | None = TaskVariable.get(key, default=None)
            return value
        if not has_store():
            return os.environ.get(f"AIRFLOW_VAR_{key.upper()}")
        if not is_airflow_loaded():
            return _read_in_another_process(key)
        from airflow.models.variable import Variable

        return Variable.get_variable_from_secrets(key)
    except Exception as error:  # Each secrets backend has errors of its own.
        raise InputError(f"It cannot be read: {error}") from error


def _read_in_another_process(key: str) -> str | None:
    """Importing Airflow here would take over the command's logging, and write to its standard output."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _PRINT, key],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"Airflow did not answer in {_SECONDS} s.") from None
    if _MARK not in done.stdout:
        raise InputError(done.stderr.strip().rpartition("\n")[2][:300])
    value: str | None = json.loads(done.stdout.rpartition(_MARK)[2].partition("\n")[0])
    return value
