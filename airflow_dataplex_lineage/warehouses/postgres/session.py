"""Read-only queries on one PostgreSQL database."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.sql import StoredRoutine
from airflow_dataplex_lineage.warehouses.base import Database
from airflow_dataplex_lineage.warehouses.database import DriverCalls

# A body in the standard's syntax is kept as a tree, and shown only inside the whole definition.
_ROUTINES = r"""
    SELECT nspname::text, proname::text,
        CASE WHEN lanname NOT IN ('sql', 'plpgsql') THEN NULL WHEN prosrc <> '' THEN prosrc
            ELSE substring(pg_get_functiondef(p.oid) FROM '\n((?:BEGIN ATOMIC|RETURN ).*)') END AS body,
        (SELECT substr(setting, 13) FROM unnest(proconfig) AS setting WHERE setting ~ '^search_path=') AS path
    FROM pg_catalog.pg_proc AS p
    JOIN pg_catalog.pg_namespace AS n ON n.oid = pronamespace JOIN pg_catalog.pg_language AS l ON l.oid = prolang
    WHERE nspname NOT IN ('pg_catalog', 'information_schema') AND (prokind = 'p' OR lanname IN ('sql', 'plpgsql'))
"""


class Session:
    """Runs each query in a read-only transaction that is rolled back. It connects on the first one.

    :param name: Another database of the same server to open.
    """

    def __init__(self, database: Database, deadline: Deadline, name: str | None = None) -> None:
        self._connect, self._deadline = functools.partial(database.connect, name), deadline
        self._connection: Any = None
        self._calls = DriverCalls(database, deadline)

    def rows(self, query: str, *parameters: str) -> list[tuple[Any, ...]]:
        """Return a query's rows, or raise ``ServiceError``."""
        return self._ask(query, parameters)[1]

    @functools.cached_property
    def databases(self) -> set[str]:
        """The names of all the databases on the server."""
        return {name for (name,) in self.rows("SELECT datname::text FROM pg_catalog.pg_database")}

    @functools.cached_property
    def defaults(self) -> tuple[str, list[str]]:
        """The database, and the schemas in which a bare name is looked for."""
        database, path = self.rows("SELECT current_database()::text AS name, current_schemas(false)::text[] AS path")[0]
        return database, path

    @functools.cached_property
    def routines(self) -> list[StoredRoutine]:
        """Every procedure, and every function in SQL or PL/pgSQL."""
        return [StoredRoutine(*row) for row in self.rows(_ROUTINES)]

    def columns_of(self, query: str, schema: str | None) -> list[str] | None:
        """Return the columns that a query would give, or ``None`` if it cannot run by itself. It reads no row."""
        try:
            return self._ask(f"SELECT * FROM (\n{query}\n) AS probe LIMIT 0", (), schema)[0]
        except ServiceError as error:
            if error.transient:
                raise
            return None

    def close(self) -> None:
        """Give the connection back."""
        if self._connection is not None:
            self._calls.close(self._connection.close)

    def _ask(
        self, query: str, parameters: tuple[str, ...], schema: str | None = None
    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        def ask() -> tuple[list[str], list[tuple[Any, ...]]]:
            if self._connection is None:
                self._connection = self._connect()
                self._connection.autocommit = False
            with self._connection.cursor() as cursor:
                try:
                    cursor.execute("SET TRANSACTION READ ONLY")
                    cursor.execute(f"SET LOCAL statement_timeout = {int(self._deadline.left() * 1000) + 1}")
                    if schema:
                        path = "quote_ident(%s) || ',' || current_setting('search_path')"
                        cursor.execute(f"SELECT set_config('search_path', {path}, true)", (schema,))
                    cursor.execute(query, parameters or None)
                    # The connection's extras may ask for rows as dictionaries.
                    rows = [tuple(row.values() if isinstance(row, Mapping) else row) for row in cursor.fetchall()]
                    return [column[0] for column in cursor.description], rows
                finally:
                    self._connection.rollback()

        return self._calls.run(ask)
