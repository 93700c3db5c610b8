"""Shows a watcher each request, SQL statement and command just before it leaves this process.

Libraries are patched once, when a guarded task first runs, and as they are imported after that. The patches do nothing
while no watcher is set. To cover another library, write a function that patches it, and list it in ``_PATCHES``.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType

from airflow_dataplex_lineage.guard.intercept import drivers, google, processes, watching
from airflow_dataplex_lineage.guard.intercept.watching import Done, Watcher, is_internal, watch

__all__ = ["Done", "Watcher", "failures", "install", "is_internal", "watch"]

_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    "google.auth.transport.requests": google.patch_requests,
    "google_auth_httplib2": google.patch_httplib2,
    "google.cloud.storage.bucket": google.patch_bucket,
    "airflow.providers.common.sql.hooks.sql": drivers.patch_hooks,
    "psycopg": drivers.patch_psycopg,
    "psycopg2": drivers.patch_psycopg2,
    "sqlite3": drivers.patch_sqlite,
    "MySQLdb.cursors": drivers.patch_mysql,
    "pymysql.cursors": drivers.patch_mysql,
    "mysql.connector.cursor": drivers.patch_mysql,
    "mysql.connector.cursor_cext": drivers.patch_mysql,
    "subprocess": processes.patch_subprocess,
    "os": processes.patch_os,
}

failures: list[str] = []
"""One sentence for each library that could not be patched, most likely because a new version has changed it."""


@functools.cache
def install() -> None:
    """Patch the libraries that are loaded, and arrange to patch the others when they are."""
    from wrapt import register_post_import_hook  # Takes 3 ms, which DAG parsing is spared.

    for name in _PATCHES:
        register_post_import_hook(_patch, name)


def _patch(module: ModuleType) -> None:
    try:
        _PATCHES[module.__name__](module)
    except Exception as error:
        failures.append(f"It cannot watch {module.__name__}: {type(error).__name__}: {error}.")
        if watching.watcher:
            watching.watcher.on_failure_to_patch()
