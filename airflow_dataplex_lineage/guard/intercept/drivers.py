"""Patches for database drivers, and for ``DbApiHook.run``, which covers the drivers that have no patch of their own."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from airflow_dataplex_lineage.guard.intercept import watching
from airflow_dataplex_lineage.guard.intercept.watching import wrap

log = logging.getLogger("airflow.task.dataplex_lineage")

_IDLE, _FAILED = 0, 3  # libpq's status of a connection in no transaction, and in one that has failed.
# If no function holds such a word, then none can remove anything, even through another.
FUNCTIONS_QUERY = """
    SELECT lower(regexp_replace(proname, '.*[^[:alnum:]_$]', '')) AS name FROM pg_catalog.pg_proc
    WHERE oid >= 16384 AND EXISTS (
        SELECT 1 FROM pg_catalog.pg_proc WHERE oid >= 16384 AND prosrc ~* 'drop|alter|execute|call|create')"""


class _PandasReplacement(threading.local):
    creation: Callable[[], str] | None = None
    """While this thread is in ``DataFrame.to_sql``, returns the CREATE that will follow a DROP."""


_pandas = _PandasReplacement()


def _watched(original: Any, driver: str, connection_of: Callable[[Any], Any]) -> Any:
    """Wrap a cursor's method whose first argument is SQL. This runs for every statement, so each step counts."""
    form = {"postgres": "SELECT {}()", "mysql": "CALL {}()"}[driver] if original.__name__ == "callproc" else None

    @functools.wraps(original)
    def execute(cursor: Any, *args: Any, **kwargs: Any) -> Any:
        watcher = watching.watcher
        statement = args[0] if args else next((kwargs[key] for key in _SQL_ARGUMENTS if key in kwargs), "")
        if watcher is None or (type(statement) is str and statement in watcher.harmless):
            return original(cursor, *args, **kwargs)
        connection = connection_of(cursor)
        text = statement if type(statement) is str else _text_of(statement, connection)
        if "%" in text and original.__name__ == "execute" and watcher.may_change(text):
            text = _with_parameters(cursor, statement, args, kwargs) or text
        if _pandas.creation and text.lstrip().startswith("DROP TABLE"):
            text = f"{text}\n;{_pandas.creation()}"
        done = watcher.on_statement(form.format(text) if form else text, driver, connection)
        result = original(cursor, *args, **kwargs)
        if done:
            done()
        return result

    return execute


_SQL_ARGUMENTS = ("query", "operation", "statement", "sql", "procname")
_PSYCOPG2_METHODS = ("execute", "executemany", "callproc", "copy_expert")
_PARAMETERS = ("vars", "args", "params")


def _text_of(statement: Any, connection: Any) -> str:
    if isinstance(statement, str):
        return statement
    if hasattr(statement, "as_string"):  # Composed with psycopg's `sql` module.
        return str(statement.as_string(connection))
    if hasattr(statement, "interpolations"):  # A template string, whose values psycopg sends as parameters.
        return "%s".join(statement.strings)
    return statement.decode(errors="replace") if isinstance(statement, bytes | bytearray) else ""


def _with_parameters(cursor: Any, statement: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Return the SQL as a driver will send it, if that driver fills in parameters itself. One may be part of a name."""
    parameters = args[1] if len(args) > 1 else next((kwargs[key] for key in _PARAMETERS if key in kwargs), None)
    if isinstance(parameters, list | tuple | dict):
        with contextlib.suppress(Exception):  # The driver reports wrong parameters itself.
            return _text_of(cursor.mogrify(statement, parameters), None)
    return ""


def plain_postgres_cursor(connection: Any) -> Any:
    """Return a cursor that takes ``%s`` and gives tuples, whichever cursors and rows the task has chosen."""
    psycopg = sys.modules.get("psycopg")
    if psycopg and isinstance(connection, psycopg.Connection):
        return psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row)
    return connection.cursor(cursor_factory=sys.modules["psycopg2"].extensions.cursor)


def functions_that_may_run_ddl(connection: Any, before: str) -> set[str] | None:
    """Ask PostgreSQL for their names. Return ``None`` if the connection is in no state to run a statement.

    Threads may share the connection, so its transaction is left open wherever that is possible.

    :param before: The task's statement, which is sent next.
    """
    if connection.closed or (status := connection.info.transaction_status) == _FAILED:
        return None
    names: set[str] = set()
    if connection.info.server_version < 90000:  # Redshift, whose functions cannot run DDL.
        return names
    must_come_first = "set transaction" in " ".join(before.lower().split())
    try:
        with plain_postgres_cursor(connection) as cursor:
            cursor.execute(FUNCTIONS_QUERY)
            names = {name for (name,) in cursor.fetchall()}
    except connection.Error as error:
        if status != _IDLE:  # The task's transaction has failed with it.
            raise
        log.warning("The guard cannot list this database's functions, so it misses any DDL that they run: %s", error)
        must_come_first = True
    if must_come_first and status == _IDLE and not connection.closed:
        connection.rollback()
    return names


def _connection(cursor: Any) -> Any:
    return cursor.connection


def _watch_methods(cursor_class: type, names: tuple[str, ...], driver: str, connection_of: Any = _connection) -> None:
    for name in names:
        setattr(cursor_class, name, _watched(getattr(cursor_class, name), driver, connection_of))


_watched_classes: set[type] = set()


@functools.cache
def _watched_subclass(cursor_class: type, names: tuple[str, ...], driver: str) -> type:
    """Return a watched subclass of a cursor that is written in C, and so cannot be patched."""
    subclass = type(cursor_class.__name__, (cursor_class,), {"__module__": cursor_class.__module__})
    _watch_methods(subclass, names, driver)
    _watched_classes.add(subclass)
    return subclass


def patch_psycopg(module: ModuleType) -> None:
    """Watch psycopg 3. ``Connection.execute`` and the other synchronous cursors all come through these methods."""
    _watch_methods(module.Cursor, ("execute", "executemany", "stream", "copy"), "postgres")


def patch_mysql(module: ModuleType) -> None:
    """Watch the cursors of mysqlclient, PyMySQL or mysql-connector. Their ``executemany`` calls ``execute``."""
    owners = [cls for cls in vars(module).values() if isinstance(cls, type) and cls.__module__ == module.__name__]
    owners = [cls for cls in owners if "execute" in vars(cls)]
    if not owners:
        raise AttributeError("no cursor has a method 'execute'")
    is_connector = module.__name__.startswith("mysql.")
    for cls in owners:
        names = tuple(name for name in ("execute", "callproc") if name in vars(cls))
        _watch_methods(cls, names, "mysql", (lambda cursor: cursor._connection) if is_connector else _connection)


def patch_psycopg2(module: ModuleType) -> None:
    """Watch the psycopg2 connections that are opened from now on."""

    @functools.cache
    def watched(base: Any) -> type:
        def cursor(connection: Any, name: Any = None, cursor_factory: Any = None, *args: Any, **kwargs: Any) -> Any:
            chosen = cursor_factory or connection.cursor_factory
            if not chosen:  # A class such as DictConnection chooses its own.
                with base.cursor(connection) as sample:
                    chosen = type(sample)
            factory = _watched_subclass(chosen, _PSYCOPG2_METHODS, "postgres")
            return base.cursor(connection, name, *args, cursor_factory=factory, **kwargs)

        return type(base.__name__, (base,), {"cursor": cursor, "__module__": base.__module__})

    # The private function serves those too who have imported `connect` by name.
    @wrap(module, "_connect")
    def _(original: Any) -> Any:
        def connect(dsn: str, connection_factory: Any = None, **kwargs: Any) -> Any:
            if kwargs.get("async") or kwargs.get("async_"):  # No audit can wait for an answer on such a connection.
                return original(dsn, connection_factory=connection_factory, **kwargs)
            base = connection_factory or module.extensions.connection
            return original(dsn, connection_factory=watched(base) if isinstance(base, type) else base, **kwargs)

        return connect


def patch_psycopg2_engines(module: ModuleType) -> None:
    """Watch the connections that a SQLAlchemy engine has kept from before the task, as one in a DAG file does."""

    @wrap(module.PGExecutionContext_psycopg2, "create_default_cursor")
    def _(original: Any) -> Any:
        def create_default_cursor(context: Any) -> Any:
            cursor = original(context)
            if not watching.watcher or cursor.__class__ in _watched_classes:
                return cursor
            factory = _watched_subclass(cursor.__class__, _PSYCOPG2_METHODS, "postgres")
            return cursor.connection.cursor(cursor_factory=factory)

        return create_default_cursor


def patch_sqlite(module: ModuleType) -> None:
    """Watch the SQLite connections that are opened from now on, if their file exists. A new one has no consumers."""
    methods = ("execute", "executemany", "executescript")

    @functools.cache
    def watched(base: Any) -> type:
        def cursor(connection: Any, factory: Any = module.Cursor) -> Any:
            return base.cursor(connection, _watched_subclass(factory, methods, "sqlite"))

        def shortcut(name: str) -> Any:  # The originals make a plain cursor.
            return lambda connection, *args: getattr(cursor(connection), name)(*args)

        return type(base.__name__, (base,), {"cursor": cursor, **{name: shortcut(name) for name in methods}})

    @wrap(module.dbapi2, "connect")
    def _(original: Any) -> Any:
        def connect(database: Any, *args: Any, **kwargs: Any) -> Any:
            if watching.watcher and len(args) < 4 and _is_existing_file(database, kwargs.get("uri")):
                kwargs["check_same_thread"] = False  # An audit asks from threads of its own, while the task waits.
                kwargs["factory"] = watched(kwargs.get("factory", module.Connection))
            return original(database, *args, **kwargs)

        return connect

    module.connect = module.dbapi2.connect  # type: ignore[attr-defined]


def _is_existing_file(database: Any, is_uri: object) -> bool:
    path = os.fsdecode(database)
    if is_uri and path.startswith("file:"):
        from urllib.parse import unquote, urlsplit

        path = unquote(urlsplit(path).path)
    return os.path.isfile(path) and os.path.getsize(path) > 0  # noqa: PTH113, PTH202


def patch_pandas(module: ModuleType) -> None:
    """Show the DROP of ``to_sql(if_exists="replace")`` with its CREATE, so that it is read as a replacement."""
    with contextlib.suppress(AttributeError):  # Without this patch, the guard is only stricter.

        @wrap(module.SQLTable, "create")
        def _(original: Any) -> Any:
            def create(table: Any, *args: Any, **kwargs: Any) -> Any:
                _pandas.creation = getattr(table, "sql_schema", None)
                try:
                    return original(table, *args, **kwargs)
                finally:
                    _pandas.creation = None

            return create


def patch_hooks(module: ModuleType) -> None:
    """Watch ``run`` of ``DbApiHook``, and of each subclass that has its own, present or future."""

    def patch(cls: Any) -> None:
        if "run" in vars(cls):
            wrap(cls, "run")(_watched_run)
        for subclass in cls.__subclasses__():
            patch(subclass)

    def __init_subclass__(cls: type, /, **kwargs: Any) -> None:
        super(module.DbApiHook, cls).__init_subclass__(**kwargs)
        patch(cls)

    if "run" not in vars(module.DbApiHook):
        raise AttributeError("DbApiHook has no method 'run'")
    patch(module.DbApiHook)
    module.DbApiHook.__init_subclass__ = classmethod(__init_subclass__)


def _watched_handler(handler: Any) -> Any:
    """A result handler of the user's may send statements of its own, which were not read with the script."""
    if not (watching.watcher and callable(handler)) or str(getattr(handler, "__module__", "")).startswith("airflow."):
        return handler
    in_handler = watching.watcher.in_result_handler

    def handle(*args: Any, **kwargs: Any) -> Any:
        with in_handler():
            return handler(*args, **kwargs)

    return handle


def _watched_run(original: Any) -> Any:
    def run(hook: Any, *args: Any, **kwargs: Any) -> Any:
        if not watching.watcher or not (args or "sql" in kwargs):  # A subclass may give `run` any signature.
            return original(hook, *args, **kwargs)
        sql = args[0] if args else kwargs["sql"]
        if hasattr(sql, "__next__"):
            sql = list(sql)
            args, kwargs = ((sql, *args[1:]), kwargs) if args else (args, kwargs | {"sql": sql})
        statements = sql if isinstance(sql, list | tuple) else [sql]
        # A composed statement can be read only with a connection, so the driver's patch sees it.
        text = "\n;".join(statements) if all(isinstance(one, str) for one in statements) else ""
        args = (*args[:3], *map(_watched_handler, args[3:4]), *args[4:])
        kwargs = {key: _watched_handler(value) if key == "handler" else value for key, value in kwargs.items()}
        with watching.watcher.on_hook_run(text, hook):
            return original(hook, *args, **kwargs)

    return run
