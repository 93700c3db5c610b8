"""Checks that the guard can stop a request in each library that is installed here."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.doctor.finding import FAILED, OK, WARNING, Finding
from airflow_dataplex_lineage.guard import intercept
from airflow_dataplex_lineage.settings import Settings

# No library knows this scheme, so a request that the guard misses fails before it reaches any socket.
_NOWHERE = "unsent://doctor"
_DRIVERS = ("psycopg", "psycopg2", "MySQLdb", "pymysql")


class _StoppedError(Exception):
    """The request was seen."""


class _Refuser:
    """A watcher that stops everything."""

    def __init__(self) -> None:
        self.harmless: set[str] = set()

    def on_failure_to_patch(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        def refuse(*arguments: Any) -> None:
            raise _StoppedError

        return refuse


def arming(settings: Settings) -> Finding:
    """Send a deletion through each client, under a watcher that refuses it. Database drivers are only patched."""
    intercept.install()
    drivers = [name for name in _DRIVERS if importlib.util.find_spec(name)]
    for name in drivers:
        with contextlib.suppress(ImportError):  # A task could not use it either.
            importlib.import_module(name)
    trials = {"BigQuery": _bigquery, "Cloud Storage": _storage, "SQLite": _sqlite, "shell commands": _shell}
    faults = [f"A request to {name} got past it." for name, trial in trials.items() if not _is_stopped(trial)]
    if faults := intercept.failures + faults:
        fix = "Upgrade airflow-dataplex-lineage, or go back to the earlier version of that library."
        return Finding("guard", WARNING if settings.guard == "off" else FAILED, " ".join(faults), fix)
    watched = f", and watches {', '.join(drivers)}" if drivers else ""
    return Finding("guard", OK, f"It stopped a trial request to each of {', '.join(trials)}{watched}.")


def _is_stopped(trial: Callable[[], object]) -> bool:
    refuser: Any = _Refuser()
    try:
        with intercept.watch(refuser):
            trial()
    except Exception as error:
        return isinstance(error, _StoppedError)
    return False


def _client(module: str) -> Any:
    from google.auth.credentials import AnonymousCredentials

    options = {"api_endpoint": _NOWHERE}
    return importlib.import_module(module).Client("doctor", AnonymousCredentials(), client_options=options)


def _bigquery() -> None:
    _client("google.cloud.bigquery").delete_table("doctor.doctor.doctor", retry=None)


def _storage() -> None:
    _client("google.cloud.storage").bucket("doctor").delete_blob("doctor", retry=None)


def _sqlite() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for statement in ("CREATE TABLE t (a)", "DROP TABLE t"):  # Only a file that exists already is watched.
            with contextlib.closing(sqlite3.connect(Path(folder, "doctor.db"))) as connection:
                connection.execute(statement)


def _shell() -> None:
    subprocess.run(["true"], check=False)
