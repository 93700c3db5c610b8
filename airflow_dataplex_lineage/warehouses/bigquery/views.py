"""Finds the live views, materialized views, routines and foreign keys that depend on some BigQuery tables."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from airflow_dataplex_lineage.api.bigquery import METADATA_VIEWER, TableInfo
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Findings, Gap, Use
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name
from airflow_dataplex_lineage.sql import BigQueryScope, ColumnUse, identifiers, mentions
from airflow_dataplex_lineage.warehouses.bigquery.catalog import NO_REGION, Catalog, dataset_of, single_objects
from airflow_dataplex_lineage.warehouses.bigquery.inventory import EXTERNAL_TABLE, FOREIGN_KEY, Definition, Inventory
from airflow_dataplex_lineage.warehouses.bigquery.matching import Link, Wanted, definition_use, uses_in

_KINDS_WITH_SQL = ("view", "materialized view", "routine")


class ViewSearch:
    """The searches of one audit. It parses only the definitions whose words could name a wanted table."""

    def __init__(self, catalog: Catalog, inventory: Inventory) -> None:
        self._catalog = catalog
        self._inventory = inventory
        self._tables: dict[str, BigQueryName] = {}
        self._projects: set[str] = set()
        self._links: list[Link] = []
        self._places: set[tuple[str, str]] = set()
        self._denied_subscribers: dict[str, ServiceError] = {}
        self._indexed: set[BigQueryName] = set()
        self._by_word: dict[str, list[Definition]] = defaultdict(list)
        self._wildcards_by_word: dict[str, list[Definition]] = defaultdict(list)
        self._followed: set[str] = set()
        self._uses: dict[tuple[object, ...], Use] = {}
        self._gaps: dict[object, Gap] = {}

    def search(self, tables: Collection[str], more_projects: Collection[str]) -> Findings:
        """Return the uses of these tables and of those of earlier calls, and the uses of their consumers in turn.

        :param more_projects: Searched as well, unless the user has listed ``projects``.
        """
        self._tables |= single_objects(tables)
        if not self._tables:
            return Findings()
        listed, theirs = self._catalog.settings.projects, {name.project for name in self._tables.values()}
        self._projects |= {*listed, *(self._catalog.target_projects or theirs)} if listed else {*theirs, *more_projects}
        regions = self._catalog.regions(self._tables.values())
        self._fetch(self._projects, regions)
        self._links = self._inventory.links(self._tables)
        subscribers = {link.linked.project for link in self._links}
        self._fetch(subscribers, regions, are_subscribers=True)
        self._follow({table: name for table, name in self._tables.items() if table not in self._followed})
        searched: dict[str, object] = {
            "projects": sorted(self._projects | subscribers),
            "regions": regions,
            "definitions": len(self._indexed),
            "bytes billed": self._catalog.api.budget.billed["views"],
            "not searched": "Views and routines in any other project, unless the dataset authorises them.",
        }
        return Findings(list(self._uses.values()), list(self._gaps.values()) if regions else [NO_REGION], searched)

    def _fetch(self, projects: Iterable[str], regions: list[str], *, are_subscribers: bool = False) -> None:
        places = {(project, region) for project in projects for region in regions} - self._places
        self._places |= places
        if places:
            self._followed.clear()
        for (project, region), answer in self._inventory.of(places).items():
            if not isinstance(answer, ServiceError):
                for definition in answer.definitions:
                    self._index(definition, region)
            elif are_subscribers and not answer.transient:
                self._denied_subscribers[project] = answer
            else:
                self._gaps.setdefault((project, answer.remedy), Gap.from_error(answer))  # One missing role is one gap.

    def _index(self, definition: Definition, region: str) -> None:
        name = definition.name
        if definition.kind == EXTERNAL_TABLE or name in self._indexed:
            return
        if not definition.text and definition.kind != "routine":  # A Spark procedure may keep its code in a file.
            reason = f"BigQuery does not show the SQL of some views of {name.project}.{name.dataset} in {region}."
            self._gaps[name.project, name.dataset] = Gap(reason, grant(name.project, METADATA_VIEWER))
        self._indexed.add(name)
        words = identifiers(definition.text)
        has_wildcard = any(word[-1] == "*" for word in words)
        for word in words:
            self._by_word[word].append(definition)
            if has_wildcard:
                self._wildcards_by_word[word].append(definition)

    def _follow(self, level: dict[str, BigQueryName]) -> None:
        """Find the consumers of these names, then theirs, and so on."""
        while level:
            self._followed.update(level)
            self._add_authorized(level)
            wanted = Wanted(level, self._catalog, self._links)
            for project, error in self._denied_subscribers.items():
                self._keep(wanted.possible_subscribers(project, "views", error))
            suspects: dict[Definition, dict[str, BigQueryName]] = defaultdict(dict)
            for fqn, name in level.items():
                for definition in self._candidates(name, wanted):
                    suspects[definition][fqn] = name
            self._add_foreign_keys([one.name.fqn for one in suspects if one.kind == FOREIGN_KEY], wanted)
            level = {}
            for definition, tables in suspects.items():
                if not self._catalog.deadline.left():
                    self._gaps["deadline"] = Gap.from_error(self._catalog.deadline.missed("reading the SQL of views"))
                    return
                if self._add_uses(definition, wanted, tables) and definition.name.fqn not in self._followed:
                    level[definition.name.fqn] = definition.name

    def _add_authorized(self, tables: Mapping[str, BigQueryName]) -> None:
        """Index the views and routines that these tables' datasets authorise, in whichever project they are."""
        for dataset, info in self._catalog.datasets(tables.values()).items():
            authorized = info.authorized if isinstance(info, TableInfo) else ()
            names = {fqn: name for fqn in authorized if (name := bigquery_name(fqn))}
            names = {fqn: name for fqn, name in names.items() if name.project not in self._projects}
            listings = self._catalog.members([fqn for fqn, name in names.items() if not name.table])
            members = (one for listing in listings.values() if isinstance(listing, list) for one in listing)
            single = [*(names.keys() - listings.keys()), *(one.name for one in members if one.kind in _KINDS_WITH_SQL)]
            for fqn, answer in (listings | self._catalog.describe(single)).items():
                if isinstance(answer, TableInfo) and (name := bigquery_name(answer.name)):
                    self._index(Definition(name, answer.kind, answer.definition or ""), answer.location)
                elif isinstance(answer, ServiceError) and answer.transient:
                    self._gaps[fqn] = Gap.from_error(answer)
                elif isinstance(answer, ServiceError):
                    doubt = f"The dataset authorises it, and its SQL could not be read. {answer}"
                    held = (table for table, name in tables.items() if dataset_of(name) == dataset)
                    self._keep(Use(table, fqn, "views", "authorised view", True, doubt=doubt) for table in held)

    def _candidates(self, name: BigQueryName, wanted: Wanted) -> list[Definition]:
        """List the definitions that hold the rarest word of the table's name, or its dataset and some wildcard."""
        datasets, words = wanted.dataset_words(name), identifiers(str(name.table))
        named = min((self._by_word.get(word, []) for word in words or datasets[:1]), key=len)
        return [*named, *(one for word in datasets for one in self._wildcards_by_word.get(word, []))]

    def _add_foreign_keys(self, tables: Collection[str], wanted: Wanted) -> None:
        for table, info in self._catalog.describe(tables).items():
            if isinstance(info, ServiceError):
                self._gaps[table] = Gap.from_error(info)
            for key in info.foreign_keys if isinstance(info, TableInfo) else ():
                use_of = functools.partial(_use_in_key, key.columns)
                for match in wanted.match(key.table):
                    use = definition_use(match, table, "views", "", use_of)
                    self._keep([use._replace(processes=(f"A foreign key on {', '.join(key.columns)}",))])

    def _add_uses(self, definition: Definition, wanted: Wanted, suspects: dict[str, BigQueryName]) -> bool:
        """Note which of the wanted tables a definition reads or writes, and tell whether there are any."""
        words = identifiers(definition.text)
        # A view must write the dataset out. A routine may put a name together as it runs.
        named = [
            table
            for table, name in suspects.items()
            if mentions(words, table)
            and (definition.kind == "routine" or not words.isdisjoint(wanted.dataset_words(name)))
        ]
        if not named or definition.kind == FOREIGN_KEY:
            return False
        template = Use("", definition.name.fqn, "views", definition.kind, is_definition=True)
        uses = list(
            uses_in(definition.text, definition.query, BigQueryScope(definition.name.project), wanted, named, template)
        )
        self._keep(uses)
        return any(use.source != use.consumer for use in uses)

    def _keep(self, uses: Iterable[Use]) -> None:
        for use in uses:
            if use.source != use.consumer:
                key = use.source, use.consumer, use.action, use.doubt, use.through_wildcard, use.processes
                self._uses.setdefault(key, use)


def _use_in_key(columns: Collection[str], column: str) -> ColumnUse:
    return ColumnUse.NAMED if column.lower() in columns else ColumnUse.UNUSED
