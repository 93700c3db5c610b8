"""Lets an audit ask a database through the driver connection that the task is about to use.

That connection needs no credentials of ours, and it sees what the statement will see: the same search path, and all
that the open transaction has done so far. The audit must leave it as it was, so it gets a proxy.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import sqlalchemy
from wrapt import ObjectProxy

from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.guard.intercept.drivers import plain_postgres_cursor
from airflow_dataplex_lineage.warehouses import Database

_IDLE = 0  # libpq's status of a connection that is in no transaction.
_SQLALCHEMY_URLS = {"MySQLdb": "mysql+mysqldb://", "pymysql": "mysql+pymysql://", "mysql": "mysql+mysqlconnector://"}


def database_of(driver: str, connection: Any) -> Database:
    """Describe the database of an open connection, named as the OpenLineage provider would name it."""
    if driver == "postgres":
        info = connection.info
        if info.server_version < 90000:  # Redshift, which has no savepoints.
            return _database(f"redshift://{info.host}:{info.port}", "redshift", info.dbname, _refuse, "postgresql://")
        borrowed = _PostgresConnection(connection)
        return _database(f"postgres://{info.host}:{info.port}", driver, info.dbname, lambda: borrowed, "postgresql://")
    if driver == "sqlite":
        path = _sqlite_cursor(connection).execute("PRAGMA database_list").fetchone()[2]
        return _database(f"sqlite://{path}", driver, None, lambda: _Borrowed(connection, _sqlite_cursor), "sqlite://")
    packages = (cls.__module__.partition(".")[0] for cls in connection.__class__.__mro__)
    package = next(name for name in packages if name in _SQLALCHEMY_URLS)
    if package == "mysql":
        host, port, plain = connection.server_host, connection.server_port, None
    else:
        host = connection.host if package == "pymysql" else connection.get_host_info().split()[0].lower()
        port, plain = connection.port, importlib.import_module(f"{package}.cursors").Cursor

    def cursor(own: Any) -> Any:
        return own.cursor(plain) if plain else own.cursor(buffered=True)

    namespace = f"mysql://{host}:{port or 3306}"
    return _database(namespace, driver, None, lambda: _Borrowed(connection, cursor), _SQLALCHEMY_URLS[package])


def _database(namespace: str, dialect: str, name: str | None, borrow: Callable[[], Any], url: str) -> Database:
    def make_engine() -> Any:
        return sqlalchemy.create_engine(url, creator=borrow, poolclass=sqlalchemy.pool.StaticPool)

    return Database(namespace, dialect, name, lambda other: _refuse() if other else borrow(), make_engine, True)


def _refuse() -> None:
    remedy = "Run the statement through a hook's run(), or look for consumers yourself and set accept_unknown=."
    raise ServiceError("That database cannot be asked through the task's own connection.", remedy)


def _sqlite_cursor(connection: Any) -> Any:
    cursor = connection.cursor()
    cursor.row_factory = None
    return cursor


class _Borrowed(ObjectProxy):  # type: ignore[misc, type-arg, unused-ignore]
    """Gives rows as tuples, whatever the task prefers, and ignores what would end or alter the task's session."""

    def __init__(self, connection: Any, cursor: Callable[[Any], Any]) -> None:
        super().__init__(connection)
        self._self_cursor = cursor

    def cursor(self, *args: Any, **kwargs: Any) -> Any:
        return self._self_cursor(self.__wrapped__)

    def _ignore(self, *args: Any, **kwargs: Any) -> None:
        pass

    close = commit = rollback = create_function = _ignore


class _PostgresConnection:
    """Runs each query of the audit in a transaction of its own, or in a savepoint of the task's."""

    autocommit = False

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._undo: tuple[str, ...] = ()

    def cursor(self) -> Any:
        cursor = plain_postgres_cursor(self._connection)
        if self._connection.info.transaction_status != _IDLE:
            cursor.execute("SAVEPOINT dataplex_lineage")
            self._undo = "ROLLBACK TO SAVEPOINT dataplex_lineage", "RELEASE SAVEPOINT dataplex_lineage"
        elif self._connection.autocommit:
            cursor.execute("BEGIN")
            self._undo = ("ROLLBACK",)
        else:
            self._undo = ()  # The driver begins a transaction, so it must end it too.
        return cursor

    def rollback(self) -> None:
        if not self._undo:
            self._connection.rollback()
            return
        with plain_postgres_cursor(self._connection) as cursor:
            for statement in self._undo:  # A pipeline takes one statement at a time.
                cursor.execute(statement)

    def close(self) -> None:
        pass
