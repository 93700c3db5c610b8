"""BigQuery as a warehouse."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Self

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.api.bigquery import BigQueryApi, TableInfo
from airflow_dataplex_lineage.api.bigquery_budget import Budget
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Findings
from airflow_dataplex_lineage.names import BigQueryName, Target, bigquery_name, covers, is_container, parse_fqn
from airflow_dataplex_lineage.warehouses.base import Database, Lookup, ObjectInfo, Warehouse
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, dataset_of
from airflow_dataplex_lineage.warehouses.bigquery.external_tables import find_external_tables
from airflow_dataplex_lineage.warehouses.bigquery.inventory import Inventory
from airflow_dataplex_lineage.warehouses.bigquery.owners import find_owners
from airflow_dataplex_lineage.warehouses.bigquery.views import ViewSearch


class BigQueryWarehouse(Warehouse):
    """Every BigQuery project that the audit's Google identity can see."""

    def __init__(self, connection: ApiSession, deadline: Deadline) -> None:
        super().__init__(connection, deadline)
        #: Shared with the sources of evidence that also ask BigQuery, so that no name is looked up twice.
        self.catalog = Catalog(
            BigQueryApi(connection, Budget(self.settings.max_audit_bytes_billed)), self.settings, deadline
        )
        self.locations = self.catalog.target_locations
        self.inventory = Inventory(self.catalog)
        self._views = ViewSearch(self.catalog, self.inventory)

    @classmethod
    def for_name(cls, name: str, connection: ApiSession, deadline: Deadline) -> Self | None:
        return cls(connection, deadline) if bigquery_name(name) else None

    @classmethod
    def for_database(cls, database: Database, connection: ApiSession, deadline: Deadline) -> Self | None:
        return cls(connection, deadline) if database.dialect == "bigquery" else None

    def holds(self, name: str) -> bool:
        return bigquery_name(name) is not None

    def look_up(self, targets: Sequence[Target]) -> dict[str, Lookup]:
        catalog = self.catalog
        names = {target.name: name for target in targets if (name := bigquery_name(target.name))}
        datasets = catalog.describe({dataset_of(name) for name in names.values()})
        answers: dict[str, TableInfo | list[TableInfo] | ServiceError | None] = {
            **catalog.members([fqn for fqn in names if is_container(fqn)]),
            **catalog.survey(fqn for fqn in names if not is_container(fqn)),
        }
        for target in targets:
            if answers[target.name] is None and not (target.may_be_gone or is_container(target.name)):
                routine = names[target.name]._replace(subtype="routine").fqn  # People write its name like a table's.
                answers[target.name] = (
                    found if isinstance(found := catalog.describe([routine])[routine], TableInfo) else None
                )
        known = (info for info in (*datasets.values(), *answers.values()) if isinstance(info, TableInfo))
        catalog.target_locations |= {place for info in known for place in (info.location, *info.replicas) if place}
        catalog.target_projects |= {name.project for name in names.values()}
        return {fqn: _objects(names[fqn], answer) for fqn, answer in answers.items()}

    def missing(self, names: Collection[str]) -> set[str]:
        return {name for name, found in self.catalog.survey(names).items() if found is None}

    def similar_names(self, name: str) -> Iterable[str]:
        parts = bigquery_name(name)
        listed = self.catalog.members([dataset_of(parts)])[dataset_of(parts)] if parts and parts.table else None
        return [member.name for member in listed] if isinstance(listed, list) else []

    def columns(self, name: str) -> Mapping[str, str]:
        info = self._describe(name)
        return dict.fromkeys(info.columns, "") if info else {}

    def may_read_unseen(self, names: Collection[str], table: str) -> bool:
        seen: set[str] = set()
        while names := set(names) - seen:
            seen |= names
            found = self.catalog.describe([name for name in names if not is_container(name)]).values()
            names = set()
            for info in found:
                if isinstance(info, ServiceError):
                    return True
                if info and info.kind in ("view", "materialized view"):
                    query = sql.read_query(info.definition or "?", sql.BigQueryScope(parse_fqn(info.name)[1][0]))
                    if not query.parsed or query.routines or any(covers(name, table) for name in query.tables):
                        return True
                    names |= query.tables
        return False

    def schema(self, name: str) -> tuple[sql.Column, ...] | None:
        info = self._describe(name)
        return info.schema if info else None

    def created(self, name: str) -> datetime | None:
        """Return when a table was created or last replaced, if it exists."""
        info = self._describe(name)
        return info.created if info else None

    def query_columns(
        self, query: str, scope: sql.Scope, job: Mapping[str, Any] | None = None, location: str | None = None
    ) -> tuple[sql.Column, ...] | None:
        """``job`` is the configuration of the query job that is to run it, for its parameters and its dialect."""
        assert isinstance(scope, sql.BigQueryScope)
        try:
            return self.catalog.api.columns_of(query, scope, self.deadline, location=location, configuration=job)
        except ServiceError as error:
            if error.status in (400, 404) and not error.transient:  # It needs the script's variables or tables.
                return None
            raise

    def _describe(self, name: str) -> TableInfo | None:
        if isinstance(info := self.catalog.describe([name])[name], ServiceError):
            raise info
        return info

    def dependents(self, names: Sequence[str]) -> Findings:
        return self._views.search(names, ())

    def dependents_of_files(self, names: Sequence[str]) -> Findings:
        return find_external_tables(self.catalog, self.inventory, names)

    def follow_dependents(self, names: Collection[str]) -> Findings:
        """Views are likely to be in the projects of the consumers found so far, and in those where their jobs ran."""
        projects = {name.project for name in map(bigquery_name, names) if name}
        return self._views.search((), projects | self.catalog.reader_projects)

    def owners(self, names: Sequence[str]) -> dict[str, list[str]]:
        found = self.catalog.survey(names)
        labels = {name: dict(info.labels) for name in names if isinstance(info := found.get(name), TableInfo)}
        return find_owners(self.connection, labels, self.deadline.left())

    def sql_scope(self, default_schema: str | None = None) -> sql.Scope:
        return sql.BigQueryScope.of(self.settings.project_id, default_schema)

    def read_script(self, text: str, scope: sql.Scope, *, strict: bool = True) -> sql.Script:
        body = functools.cache(lambda name: self.catalog.api.procedure_body(name, self.deadline))
        return sql.find_changes(text, scope, procedure_body=body, strict=strict)


def _objects(name: BigQueryName, answer: TableInfo | list[TableInfo] | ServiceError | None) -> Lookup:
    """An empty dataset exists, but a wildcard that matches nothing does not."""
    if answer is None or isinstance(answer, ServiceError):
        return answer
    found = answer if isinstance(answer, list) else [answer]
    return [ObjectInfo(info.name, info.created, info.expires) for info in found] if found or not name.table else None
