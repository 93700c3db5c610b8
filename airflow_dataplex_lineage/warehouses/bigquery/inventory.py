"""What a project defines in one region, from one query of ``INFORMATION_SCHEMA``."""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from airflow_dataplex_lineage.api.bigquery import METADATA_VIEWER, information_schema
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import BigQueryName
from airflow_dataplex_lineage.sql import Query
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, each
from airflow_dataplex_lineage.warehouses.bigquery.matching import Link, parse

EXTERNAL_TABLE, FOREIGN_KEY = "external table", "foreign key"
# A function in JavaScript can read no table, but a Spark procedure can.
_SQL = f"""
SELECT 'view' AS kind, table_catalog AS project, table_schema AS dataset, table_name AS name,
  view_definition AS text, use_standard_sql AS dialect
FROM {{VIEWS}}
UNION ALL
SELECT CASE table_type WHEN 'MATERIALIZED VIEW' THEN 'materialized view' WHEN 'EXTERNAL' THEN '{EXTERNAL_TABLE}'
  ELSE '{FOREIGN_KEY}' END, table_catalog, table_schema, table_name, ddl, ''
FROM {{TABLES}}
WHERE table_type IN ('MATERIALIZED VIEW', 'EXTERNAL') OR (table_type = 'BASE TABLE' AND ddl LIKE '%FOREIGN KEY%')
UNION ALL
SELECT 'routine', routine_catalog, routine_schema, routine_name, routine_definition, routine_body
FROM {{ROUTINES}}
WHERE routine_body = 'SQL' OR routine_type = 'PROCEDURE'
UNION ALL
SELECT 'link', catalog_name, schema_name, linked_schema_name,
  IFNULL(linked_schema_catalog_name, CAST(linked_schema_catalog_number AS STRING)), ''
FROM {{SCHEMATA_LINKS}}"""


@dataclass(eq=False)
class Definition:
    """A view, a materialized view or a routine, with its SQL. For an external table or a foreign key, its DDL."""

    name: BigQueryName
    kind: str
    text: str
    is_googlesql: bool = True

    @functools.cached_property
    def query(self) -> Query:
        """What the SQL reads."""
        return parse(self.text, self.name.project, is_googlesql=self.is_googlesql)


@dataclass
class Defined:
    """All that one project defines in one region."""

    definitions: list[Definition] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


class Inventory:
    """Queries each project and region once in an audit, also when two threads ask together."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._known: dict[tuple[str, str], Defined | ServiceError] = {}
        self._lock = threading.Lock()

    def of(self, places: Iterable[tuple[str, str]]) -> dict[tuple[str, str], Defined | ServiceError]:
        """Return what each project defines in a region, or why that cannot be read."""
        places = sorted(places)
        with self._lock:
            self._known |= each(self._fetch, [place for place in places if place not in self._known])
        return {place: self._known[place] for place in places}

    def links(self, tables: Mapping[str, BigQueryName]) -> list[Link]:
        """Return the linked datasets through which subscribers can read those of these tables that are targets."""
        own = [name for name in tables.values() if name.project in self._catalog.target_projects]
        datasets: dict[str, set[str]] = defaultdict(set)
        for name in own:
            datasets[name.project].add(name.dataset)
        regions = self._catalog.regions(own)
        answers = self.of((project, region) for project in datasets for region in regions).values()
        links = (link for answer in answers if isinstance(answer, Defined) for link in answer.links)
        return [link for link in dict.fromkeys(links) if link.shared.dataset in datasets[link.shared.project]]

    def _fetch(self, place: tuple[str, str]) -> Defined:
        project, region = place
        views = ("VIEWS", "TABLES", "ROUTINES", "SCHEMATA_LINKS")
        rows = self._catalog.api.rows(
            _SQL.format(**{view: information_schema(project, region, view) for view in views}),
            region,
            self._catalog.deadline,
            doing=f"reading the views and routines of {project} in {region}",
            remedy=grant(project, METADATA_VIEWER),
            purpose="views",
        )
        found = Defined()
        for kind, its_project, dataset, name, text, dialect in rows:
            if kind == "link":
                found.links.append(Link(BigQueryName(its_project, dataset), BigQueryName(text or "unknown", name)))
            else:
                full_name = BigQueryName(its_project, dataset, name, "routine" if kind == "routine" else "")
                found.definitions.append(Definition(full_name, kind, text or "", dialect not in ("NO", "EXTERNAL")))
        return found
