"""PostgreSQL as a warehouse. It is asked in read-only transactions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Self

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Findings, Gap
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.warehouses.base import Database, Lookup, ObjectInfo
from airflow_dataplex_lineage.warehouses.database import DatabaseWarehouse
from airflow_dataplex_lineage.warehouses.postgres.catalog import Catalog, parts_of, same_column
from airflow_dataplex_lineage.warehouses.postgres.session import Session


class PostgresWarehouse(DatabaseWarehouse):
    """One server. Each of its databases has a catalogue of its own, which is read when it is first needed."""

    def __init__(self, database: Database, connection: ApiSession, deadline: Deadline) -> None:
        super().__init__(database, connection, deadline)
        self._session = Session(database, deadline)
        self._other_sessions: list[Session] = []
        self._catalogs: dict[str, Catalog | None] = {}

    @classmethod
    def for_database(cls, database: Database, connection: ApiSession, deadline: Deadline) -> Self | None:
        return cls(database, connection, deadline) if database.dialect == "postgres" else None

    @functools.cached_property
    def server_id(self) -> str:
        return f"PostgreSQL started at {self._session.rows('SELECT extract(epoch FROM pg_postmaster_start_time())')}"

    def look_up(self, targets: Sequence[Target]) -> dict[str, Lookup]:
        found: dict[str, Lookup] = {}
        for name in (target.name for target in targets):
            try:
                catalog, own = self._catalog_of(name)
                names = catalog.objects(own) if catalog else None
                found[name] = None if names is None else list(map(ObjectInfo, names))
            except ServiceError as error:
                found[name] = error
        return found

    def missing(self, names: Collection[str]) -> set[str]:
        catalogs = [catalog for catalog in self._catalogs.values() if catalog]
        return {name for name in names if any(one.has_vanished(self.own_name(name) or name) for one in catalogs)}

    def similar_names(self, name: str) -> Iterable[str]:
        catalog, own = self._catalog_of(name)
        return (catalog and catalog.objects(own.rpartition(".")[0])) or ()

    def columns(self, name: str) -> Mapping[str, str]:
        catalog, own = self._catalog_of(name)
        return catalog.columns(own) if catalog else {}

    def has_column(self, columns: Collection[str], column: str) -> bool:
        return any(same_column(column, real) for real in columns)

    def columns_lost_with(self, name: str, column: str) -> Iterable[str]:
        catalog, own = self._catalog_of(name)
        return catalog.generated_from(own, column) if catalog else ()

    def dependents(self, names: Sequence[str]) -> Findings:
        found = Findings(searched={self.namespace: "views, routines, keys, policies, triggers and publications"})
        try:
            by_catalog: dict[Catalog | None, list[str]] = {}
            for catalog, own in map(self._catalog_of, names):
                by_catalog.setdefault(catalog, []).append(own)
            found.uses += [use for catalog, own in by_catalog.items() if catalog for use in catalog.dependents(own)]
        except ServiceError as error:
            found.gaps.append(Gap.from_error(error))
        return found

    def is_missed_by_lineage(self, name: str) -> bool:
        with contextlib.suppress(ServiceError):
            catalog, own = self._catalog_of(name)
            return bool(catalog and catalog.is_missed_by_lineage(own))
        return False

    def sql_scope(self, default_schema: str | None = None) -> sql.PostgresScope:
        database, path = self._session.defaults
        first, *later = [default_schema] if default_schema else path or ["public"]
        return sql.PostgresScope(self.namespace, self.database.name or database, first, tuple(later))

    def read_script(self, text: str, scope: sql.Scope, *, strict: bool = True) -> sql.Script:
        """``DROP ... CASCADE`` and then ``CREATE`` is a plain replacement, if all that depends on it comes back too."""
        read = functools.partial(sql.find_changes, text, scope, stored_routines=self._session.routines, strict=strict)
        script = read()
        cascades = [(at, change) for at, change in enumerate(script.changes) if change.cascade]
        for at, change in cascades:
            if change.kind not in ("table", "view", "materialized view"):
                return script
            catalog, own = self._catalog_of(change.target)
            taken = catalog.recorded_dependents(catalog.objects(own) or ()) if catalog else []
            if any(script.created.get(use.consumer, 0) <= at for use in taken):
                return script
        return read(takes_nothing=lambda _: True) if cascades else script

    def query_columns(self, query: str, scope: sql.Scope) -> tuple[sql.Column, ...] | None:
        names = self._session.columns_of(query, scope.schema if isinstance(scope, sql.PostgresScope) else None)
        return tuple(map(sql.Column, names)) if names else None

    def close(self) -> None:
        for session in (self._session, *self._other_sessions):
            session.close()

    def _catalog_of(self, name: str) -> tuple[Catalog | None, str]:
        """Return the catalogue of a name's database, or ``None`` if there is no such database, and our spelling."""
        own = self.own_name(name) or name
        parts, database = parts_of(self.namespace, own), self.sql_scope().database
        if not f"{'.'.join(parts)}.".startswith(f"{database}."):  # The database's name may hold a dot.
            database = [*parts, ""][0]
        if database not in self._catalogs:
            session = self._session
            if database != self.sql_scope().database:
                if database not in session.databases:
                    return None, own
                session = Session(self.database, self.deadline, database)
                self._other_sessions.append(session)
            self._catalogs[database] = Catalog(session, self.namespace, database)
        return self._catalogs[database], own
