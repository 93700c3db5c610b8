"""The ``views`` evidence: live views, materialized views and routines whose SQL reads a table."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from airflow_dataplex_lineage.api.bigquery import METADATA_VIEWER, information_schema
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Findings, Gap, Use
from airflow_dataplex_lineage.names import BigQueryName
from airflow_dataplex_lineage.sql import Query, identifiers, mentions
from airflow_dataplex_lineage.warehouses.bigquery.catalog import NO_REGION, Catalog, each, single_objects
from airflow_dataplex_lineage.warehouses.bigquery.matching import Match, Wanted, definition_use, parse, reads_in, use_in

# For each kind: its INFORMATION_SCHEMA view, and a query for the name, the SQL and, if it may vary, the language.
_QUERIES = {
    "view": ("VIEWS", "SELECT table_catalog, table_schema, table_name, view_definition, use_standard_sql FROM {}"),
    "materialized view": (
        "TABLES",
        "SELECT table_catalog, table_schema, table_name, ddl FROM {} WHERE table_type = 'MATERIALIZED VIEW'",
    ),
    # A function in JavaScript can read no table, but a Spark procedure can.
    "routine": (
        "ROUTINES",
        "SELECT routine_catalog, routine_schema, routine_name, routine_definition, routine_body FROM {} "
        "WHERE routine_body = 'SQL' OR routine_type = 'PROCEDURE'",
    ),
}


@dataclass(eq=False)
class _Definition:
    name: BigQueryName
    kind: str
    text: str
    is_googlesql: bool

    @functools.cached_property
    def query(self) -> Query:
        return parse(self.text, self.name.project, is_googlesql=self.is_googlesql)


class ViewSearch:
    """Fetches each project's definitions once, and parses only those that could name a wanted table."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._tables: dict[str, BigQueryName] = {}
        self._places: set[tuple[str, str]] = set()
        self._projects: set[str] = set()
        self._gaps: list[Gap] = []
        self._count = 0
        self._by_word: dict[str, list[_Definition]] = defaultdict(list)
        self._wildcards_by_word: dict[str, list[_Definition]] = defaultdict(list)
        self._followed: set[str] = set()
        self._reads: dict[tuple[Match, str, str], Use] = {}

    def search(self, tables: Collection[str], more_projects: Collection[str]) -> Findings:
        """Return the reads of these tables and of those of earlier calls, and the reads of those readers."""
        self._tables |= single_objects(tables)
        if not self._tables:
            return Findings()
        listed, theirs = self._catalog.settings.projects, {name.project for name in self._tables.values()}
        self._projects |= {*listed, *(self._catalog.target_projects or theirs)} if listed else {*theirs, *more_projects}
        regions = self._catalog.regions(self._tables.values())
        self._fetch({(project, region) for project in self._projects for region in regions} - self._places)
        self._follow({table: name for table, name in self._tables.items() if table not in self._followed})
        searched: dict[str, object] = {
            "projects": sorted(self._projects),
            "regions": regions,
            "definitions": self._count,
            "not searched": "Views and routines in any other project.",
        }
        return Findings(list(self._reads.values()), list(self._gaps) if regions else [NO_REGION], searched)

    def _fetch(self, places: set[tuple[str, str]]) -> None:
        self._places |= places
        if places:
            self._followed.clear()
        asked = [(project, region, kind) for project, region in sorted(places) for kind in _QUERIES]
        failures: dict[tuple[str, str], Gap] = {}
        for (project, region, kind), rows in each(lambda key: self._rows(*key), asked).items():
            if isinstance(rows, ServiceError):
                failures.setdefault((project, rows.remedy), Gap.from_error(rows))  # One missing role is one gap.
                continue
            for project_id, dataset, table, text, *language in rows:
                name = BigQueryName(project_id, dataset, table, "routine" if kind == "routine" else "")
                if text:
                    self._index(_Definition(name, kind, text, language not in (["NO"], ["EXTERNAL"])))
                elif kind != "routine":  # A Spark procedure may keep its code in a file.
                    reason = f"BigQuery does not show the SQL of some views of {project}.{dataset} in {region}."
                    failures[project, dataset] = Gap(reason, grant(project, METADATA_VIEWER))
        self._gaps += failures.values()

    def _rows(self, project: str, region: str, kind: str) -> list[Any]:
        view, sql = _QUERIES[kind]
        return self._catalog.warehouse.rows(
            sql.format(information_schema(project, region, view)),
            region,
            self._catalog.deadline,
            doing=f"reading the {kind}s of {project} in {region}",
            remedy=grant(project, METADATA_VIEWER),
        )

    def _index(self, definition: _Definition) -> None:
        self._count += 1
        words = identifiers(definition.text)
        has_wildcard = any(word[-1] == "*" for word in words)
        for word in words:
            self._by_word[word].append(definition)
            if has_wildcard:
                self._wildcards_by_word[word].append(definition)

    def _candidates(self, name: BigQueryName) -> list[_Definition]:
        """List the definitions that hold the rarest word of the table's name, or its dataset and some wildcard."""
        in_dataset = self._by_word.get(name.dataset.lower(), [])
        named = min((self._by_word.get(word, []) for word in identifiers(str(name.table))), key=len, default=in_dataset)
        return [*named, *self._wildcards_by_word.get(name.dataset.lower(), [])]

    def _follow(self, level: dict[str, BigQueryName]) -> None:
        """Find the readers of these names, then theirs, and so on."""
        while level:
            self._followed.update(level)
            suspects: dict[_Definition, dict[str, BigQueryName]] = defaultdict(dict)
            for fqn, name in level.items():
                for definition in self._candidates(name):
                    suspects[definition][fqn] = name
            wanted, level = Wanted(level, self._catalog), {}
            for definition, tables in suspects.items():
                if not self._catalog.deadline.left():
                    self._gaps.append(Gap.from_error(self._catalog.deadline.missed("reading the SQL of views")))
                    return
                if self._note_reads(definition, wanted, tables) and definition.name.fqn not in self._followed:
                    level[definition.name.fqn] = definition.name

    def _note_reads(self, definition: _Definition, wanted: Wanted, suspects: dict[str, BigQueryName]) -> bool:
        """Note which of the wanted tables a definition reads, and tell whether there are any."""
        words, consumer = identifiers(definition.text), definition.name.fqn
        # A view must write the dataset out. A routine may put a name together as it runs.
        named = [
            table
            for table, name in suspects.items()
            if mentions(words, table) and (definition.kind == "routine" or name.dataset.lower() in words)
        ]
        if not named:
            return False
        found = [pair for pair in reads_in(definition.query, wanted, named) if pair[0].table != consumer]
        for match, use_of in found:
            self._reads.setdefault(
                (match, consumer, "reads"), definition_use(match, consumer, "views", definition.kind, use_of)
            )
        for name in definition.query.written:
            for match in wanted.match(name):
                use = definition_use(match, consumer, "views", definition.kind, use_in(definition.query, name))
                self._reads.setdefault((match, consumer, "writes"), use._replace(action="writes"))
        return bool(found)
