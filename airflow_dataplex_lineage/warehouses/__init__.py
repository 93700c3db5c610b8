"""Warehouses say what exists, which columns it has, and what the database itself defines on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Self, TypeVar

from airflow_dataplex_lineage import registry
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.warehouses.base import Database, Lookup, ObjectInfo, Warehouse

__all__ = ["Database", "Lookup", "ObjectInfo", "Warehouse", "Warehouses"]

W = TypeVar("W", bound=Warehouse)


class Warehouses:
    """The warehouses of one audit. Each is opened when it is first needed, and all are closed by ``with``.

    :param find_databases: Yields the databases to try for a name that no open warehouse holds.
    """

    def __init__(self, connection: ApiSession, find_databases: Callable[[], Iterable[Database]] = tuple) -> None:
        self.connection = connection
        self.deadline = Deadline(connection.settings.audit_timeout)
        self._find_databases = find_databases
        self._open: list[Warehouse] = []
        self._candidates: list[Warehouse] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for warehouse in self._open:
            warehouse.close()

    def __iter__(self) -> Iterator[Warehouse]:
        return iter(list(self._open))

    @property
    def may_ask(self) -> bool:
        """False if the user has chosen lineage as the only evidence. Then no warehouse confirms a name."""
        return self.connection.settings.evidence != ("lineage",)

    def holding(self, name: str) -> Warehouse | None:
        """Return the open warehouse that holds a name."""
        return next((warehouse for warehouse in self._open if warehouse.holds(name)), None)

    def open(self, name: str) -> Warehouse | None:
        """Return the warehouse that holds a name, or ``None`` if none can be reached."""
        if found := self.holding(name):
            return found
        for entry in registry.WAREHOUSES.values():
            kind: type[Warehouse] | None = entry.load() if entry.covers(name) else None
            if kind and (found := kind.for_name(name, self.connection, self.deadline)):
                return self._keep(found)
        if self._candidates is None:
            self._candidates = list(map(self._behind, self._find_databases()))
        return next((self._keep(candidate) for candidate in self._candidates if candidate.holds(name)), None)

    def open_database(self, database: Database) -> Warehouse:
        """Return the warehouse behind a database connection. It is the first to be asked about its names."""
        self._open.insert(0, self._behind(database))
        return self._open[0]

    def named(self, name: str) -> Warehouse:
        """Return a registered warehouse that needs no database connection, such as ``bigquery``."""
        warehouse: Warehouse = self.of_type(registry.WAREHOUSES[name].load())
        return warehouse

    def of_type(self, kind: type[W]) -> W:
        """Return the one warehouse of a class that needs no database connection."""
        found = next((warehouse for warehouse in self._open if isinstance(warehouse, kind)), None)
        return found or self._keep(kind(self.connection, self.deadline))

    def _behind(self, database: Database) -> Warehouse:
        kinds = (entry.load() for entry in registry.WAREHOUSES.values())
        found = (kind.for_database(database, self.connection, self.deadline) for kind in kinds)
        warehouse: Warehouse = next(filter(None, found))  # The generic one accepts any.
        return warehouse

    def _keep(self, warehouse: W) -> W:
        self._open.append(warehouse)
        return warehouse
