"""The sources of evidence and the warehouses that an audit can use.

Each is named by its import path, and is imported only when an audit has a target in one of its systems. So an audit
of a PostgreSQL table does not load Google's BigQuery client.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Collection
from typing import Any, NamedTuple

_SQL_DATABASES = ("athena", "db2", "mysql", "oracle", "postgresql", "redshift", "snowflake", "sqlserver", "trino")


class Entry(NamedTuple):
    """A registered class."""

    implementation: str | type
    """The class, or its path as ``module:Class``. A path that starts with a dot is inside this package."""
    systems: Collection[str] | None = None
    """The FQN prefixes that it knows about, such as ``bigquery``. ``None`` means all."""

    def covers(self, fqn: str) -> bool:
        """Tell whether a name is in one of its systems."""
        return self.systems is None or fqn.partition(":")[0] in self.systems

    def load(self) -> Any:
        """Return the class."""
        path = self.implementation
        if isinstance(path, type):
            return path
        return pkgutil.resolve_name(f"{__package__}{path}" if path.startswith(".") else path)


#: By the name that the ``evidence`` setting takes, in the order in which reports list them.
EVIDENCE: dict[str, Entry] = {
    "lineage": Entry(".evidence.lineage:LineageSource"),
    "views": Entry(".evidence.views:ViewsSource"),
    "models": Entry(".evidence.models:ModelsSource", ["bigquery"]),
    "jobs": Entry(".evidence.jobs:JobsSource", ["bigquery"]),
    "dags": Entry(".evidence.dags.source:DagsSource"),
    "schedules": Entry(".evidence.schedules:SchedulesSource", ["bigquery"]),
    "logs": Entry(".evidence.logs:LogsSource", ["bigquery"]),
}

#: The first one that accepts a name or a connection is used, so the generic one stays last.
WAREHOUSES: dict[str, Entry] = {
    "postgres": Entry(".warehouses.postgres:PostgresWarehouse", ["postgresql"]),
    "gcs": Entry(".warehouses.gcs:GcsWarehouse", ["gcs"]),
    "bigquery": Entry(".warehouses.bigquery:BigQueryWarehouse", ["bigquery"]),
    "generic": Entry(".warehouses.generic:GenericWarehouse", _SQL_DATABASES),
}


def register_evidence(name: str, source: str | type, *, systems: Collection[str] | None = None) -> None:
    """Add a subclass of ``EvidenceSource``. Every audit that it applies to then uses it by default."""
    EVIDENCE[name] = Entry(source, systems)


def register_warehouse(name: str, warehouse: str | type, *, systems: Collection[str]) -> None:
    """Add a subclass of ``Warehouse``."""
    WAREHOUSES[name] = Entry(warehouse, systems)
    WAREHOUSES["generic"] = WAREHOUSES.pop("generic")
