"""Where the connections of other DAGs point, and whether that is the server of the table under audit."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Callable

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage._airflow import connections, lookups
from airflow_dataplex_lineage.errors import DataplexLineageError, InputError, ServiceError
from airflow_dataplex_lineage.evidence.dags.matching import Wanted
from airflow_dataplex_lineage.evidence.dags.model import ConnectionInfo
from airflow_dataplex_lineage.evidence.dags.references import BIGQUERY, Name
from airflow_dataplex_lineage.warehouses import Database, Warehouses
from airflow_dataplex_lineage.warehouses.database import DatabaseWarehouse

_SECONDS_TO_CONNECT = 10


def describe_connection(conn_id: str) -> ConnectionInfo | None:
    """Say where an Airflow connection points, without opening it. ``None`` if it is not defined."""
    fields = lookups.look_up("connection", conn_id)
    if not fields:
        return None
    extra = {}
    with contextlib.suppress(ValueError, AttributeError):
        extra = {key.rpartition("__")[2]: value for key, value in json.loads(fields["extra"] or "{}").items()}
    if fields["conn_type"] in ("google_cloud_platform", "gcpbigquery"):
        return ConnectionInfo(BIGQUERY, database=extra.get("project") or None)
    database = _database(conn_id)
    if database is None:
        return ConnectionInfo(str(fields["conn_type"]))
    if database.dialect != "postgres":
        schema = "main" if database.dialect == "sqlite" else fields["schema"]
        return ConnectionInfo(database.dialect, database.namespace, database.name, (schema,) if schema else ())
    path = re.search(r"search_path=([\w,]+)", str(extra.get("options")))
    schemas = tuple(path[1].split(",")) if path else ()
    return ConnectionInfo("postgres", database.namespace, database.name or fields["login"], schemas)


def _database(conn_id: str) -> Database | None:
    with lookups.one_at_a_time, contextlib.suppress(Exception):  # Each hook raises its own kinds.
        return Database.from_hook(connections.database_hook(conn_id))
    return None


class Servers:
    """Tells whether a name on some connection is on the server, and in the schema, of the table under audit.

    :param may_connect: Whether other DAGs' connections can be opened from this process.
    """

    def __init__(self, warehouses: Warehouses, *, may_connect: bool) -> None:
        self._warehouses = warehouses
        self._may_connect = may_connect and warehouses.may_ask
        self._probe: Callable[[str], tuple[str, tuple[str, ...]] | None] = functools.cache(self._connect)

    def reaches(self, name: Name, wanted: Wanted) -> bool | None:
        """Return ``None`` if it cannot be told."""
        answers = [self._same_server(name, wanted)]
        schema = wanted.parts[-2:-1]
        if answers[0] is not False and name.schema_is_assumed and name.parts[-2:-1] != schema:
            probed = self._probe(name.conn_id) if name.conn_id else None
            answers.append(schema[0] in probed[1] if probed else False if not self._may_connect else None)
        return False if False in answers else None if None in answers else True

    def _same_server(self, name: Name, wanted: Wanted) -> bool | None:
        if not name.server:
            return None
        namespace = (self._warehouses.connection.settings.namespace_aliases or {}).get(name.server, name.server)
        scope = sql.GenericScope(namespace, None, None, sql.dialect_named(name.system))
        ours = self._warehouses.holding(wanted.fqn)
        with contextlib.suppress(InputError):
            if scope.parts_of(wanted.fqn) is not None or (ours and ours.holds(scope.fqn(*name.parts))):
                return True
        if wanted.system != "postgres" or not name.conn_id:
            return False
        # A pooler or a proxy gives one server an address that no look-up of its host name reveals.
        probed = self._probe(name.conn_id) if isinstance(ours, DatabaseWarehouse) else None
        with contextlib.suppress(ServiceError):
            return probed[0] == ours.server_id if probed and isinstance(ours, DatabaseWarehouse) else None
        return None

    def _connect(self, conn_id: str) -> tuple[str, tuple[str, ...]] | None:
        """Return the identity of a connection's server and its search path, or ``None`` if it does not answer."""
        database = _database(conn_id) if self._may_connect else None
        if database is None:
            return None

        def ask() -> tuple[str, tuple[str, ...]] | None:
            with Warehouses(self._warehouses.connection) as own:
                warehouse = own.open_database(database)
                scope = warehouse.sql_scope()
                if isinstance(warehouse, DatabaseWarehouse) and isinstance(scope, sql.PostgresScope):
                    return warehouse.server_id, (scope.schema, *scope.later_schemas)
            return None

        try:
            return self._warehouses.deadline.within(_SECONDS_TO_CONNECT).run(ask, f"connecting to {conn_id}")
        except DataplexLineageError:
            return None
