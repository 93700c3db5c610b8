"""Shows a watcher each request, SQL statement and command just before it leaves this process.

Libraries are patched once, when a guarded task first runs, and as they are imported after that. The patches do nothing
while no watcher is set. To cover another library, write a function that patches it, and list it in ``_PATCHES``.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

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
    "sqlalchemy.dialects.postgresql.psycopg2": drivers.patch_psycopg2_engines,
    "sqlite3": drivers.patch_sqlite,
    "MySQLdb.cursors": drivers.patch_mysql,
    "pymysql.cursors": drivers.patch_mysql,
    "mysql.connector.cursor": drivers.patch_mysql,
    "mysql.connector.cursor_cext": drivers.patch_mysql,
    "pandas.io.sql": drivers.patch_pandas,
    "subprocess": processes.patch_subprocess,
    "os": processes.patch_os,
}

failures: list[str] = []
"""One sentence for each library that could not be patched, most likely because a new version has changed it."""


@functools.cache
def install() -> None:
    """Patch the libraries that are loaded, and arrange to patch the others when they are."""
    sys.meta_path.insert(0, _PatchOnImport())
    for name in _PATCHES.keys() & sys.modules.keys():
        if sys.modules[name] is not None:
            _patch(sys.modules[name])


class _PatchOnImport:
    """An import hook. wrapt has one, but importing that would double what the guard costs a harmless task."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _PATCHES:
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader)
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _patch(module)


def _patch(module: ModuleType) -> None:
    try:
        _PATCHES[module.__name__](module)
    except Exception as error:
        failures.append(f"It cannot watch {module.__name__}: {type(error).__name__}: {error}.")
        if watching.watcher:
            watching.watcher.on_failure_to_patch()
