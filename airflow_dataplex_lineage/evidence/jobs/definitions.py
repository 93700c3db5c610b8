"""Follows a job's SQL through views to a table. Job history names only the tables at the far end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from airflow_dataplex_lineage.api.bigquery import TableInfo
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import bigquery_name, is_scratch
from airflow_dataplex_lineage.sql import Query
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, single_objects
from airflow_dataplex_lineage.warehouses.bigquery.matching import names_in, parse

#: The kinds of object that job history does not, or need not, list among a job's referenced tables.
UNLISTED_KINDS = ("view", "materialized view", "routine", "model")


class Definition(NamedTuple):
    """A live view or routine."""

    info: TableInfo
    query: Query


class Definitions:
    """The SQL of the views and routines that jobs name, wherever they are, fetched as it is needed."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: dict[str, Definition | None] = {}
        self._opaque: set[str] = set()

    def load(self, names: Iterable[str]) -> None:
        """Fetch the definitions of these names, and of all that they name."""
        level = set(names)
        while level := level - self._known.keys():
            self._known |= dict.fromkeys(level)
            asked = [fqn for fqn in single_objects(level) if not is_scratch(fqn)]
            level = set()
            for fqn, info in self._catalog.describe(asked).items():
                if isinstance(info, TableInfo) and info.definition and (name := bigquery_name(info.name)):
                    query = parse(info.definition, name.project)
                    self._known[fqn] = Definition(info, query)
                    level.update(names_in(query))
                    if not query.parsed:
                        self._opaque.add(fqn)
                elif isinstance(info, ServiceError) or (info and info.kind.endswith("view")):
                    self._opaque.add(fqn)

    def get(self, name: str) -> Definition | None:
        """Return a loaded definition. A table has none."""
        return self._known.get(name)

    def below(self, names: Iterable[str]) -> Iterator[str]:
        """Yield these names and all that they read through views, each once."""
        waiting = list(names)
        seen = set(waiting)
        while waiting:
            yield (name := waiting.pop())
            if definition := self.get(name):
                new = [other for other in names_in(definition.query) if other not in seen]
                seen.update(new)
                waiting += new

    def hides(self, names: Iterable[str]) -> str | None:
        """Return something at or below these names that could not be read, and so may read anything."""
        return next((name for name in self.below(names) if name in self._opaque), None)

    def bases(self, view: str) -> list[str]:
        """List the tables that job history shows for a read of this view. Empty if that cannot be told."""
        if self.hides([view]):
            return []
        return [name for name in self.below([view]) if not self.get(name) and name != view and ":routine:" not in name]
