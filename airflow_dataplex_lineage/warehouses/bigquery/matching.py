"""Decides which of the wanted tables a name in SQL or in job history stands for."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from airflow_dataplex_lineage.api.bigquery import TableInfo
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import READER_PREFIX, Use
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, canonical
from airflow_dataplex_lineage.sql import (
    BigQueryScope,
    ColumnUse,
    Query,
    find_changes,
    legacy_tables,
    read_query,
    selects_shard,
)
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, dataset_of

UseOf = Callable[[str], ColumnUse]

#: Stands for a job's default dataset, which job history does not show.
UNKNOWN_DATASET = "_default_dataset_of_a_job"
_MOST_STATEMENTS = 200


class Match(NamedTuple):
    """A wanted table that a name stands for."""

    table: str
    through_wildcard: bool = False
    doubt: str = ""


class Link(NamedTuple):
    """A shared dataset, and the linked dataset under which a subscriber sees its tables."""

    shared: BigQueryName
    linked: BigQueryName


class Wanted:
    """Some tables, indexed so that a name is matched in constant time."""

    def __init__(self, names: Mapping[str, BigQueryName], catalog: Catalog, links: Collection[Link] = ()) -> None:
        self.names = names
        self.links = links
        self._shared = {link.linked[:2]: link.shared for link in links}
        datasets = catalog.datasets(names.values())
        self._any_case = {fqn for fqn, info in datasets.items() if isinstance(info, TableInfo) and info.ignores_case}
        self._by_table: dict[str, list[str]] = defaultdict(list)
        self._by_dataset: dict[str, list[str]] = defaultdict(list)
        self._matched: dict[str, list[Match]] = {}
        for fqn, name in names.items():
            self._by_table[str(name.table).lower()].append(fqn)
            self._by_dataset[name.dataset.lower()].append(fqn)

    def match(self, reference: str) -> list[Match]:
        """Return the tables that an FQN reads. It may hold a decorator or a wildcard."""
        if reference not in self._matched:
            self._matched[reference] = self._match(reference)
        return self._matched[reference]

    def dataset_words(self, name: BigQueryName) -> list[str]:
        """Return, in lower case, the names of a table's dataset: its own, and then those that subscribers gave it."""
        linked = (link.linked.dataset for link in self.links if link.shared[:2] == name[:2])
        return [dataset.lower() for dataset in (name.dataset, *linked)]

    def possible_subscribers(self, project: str, evidence: str, error: ServiceError) -> list[Use]:
        """Return a possible use of each shared table by a subscriber whose project may not be searched."""
        doubt = f"A subscriber has linked its dataset, and that project could not be searched. {error}"
        return [
            Use(fqn, f"{READER_PREFIX}subscriber/{link.linked.id}", evidence, "linked dataset", True, doubt=doubt)
            for link in self.links
            if link.linked.project == project
            for fqn in self._by_dataset.get(link.shared.dataset.lower(), [])
            if self.names[fqn][:2] == link.shared[:2]
        ]

    def _match(self, reference: str) -> list[Match]:
        used = bigquery_name(canonical(reference))
        if used and (shared := self._shared.get(used[:2])):
            used = used._replace(project=shared.project, dataset=shared.dataset)
        if not used or not used.table:
            return []
        wildcard, bare = used.table.endswith("*"), used.dataset == UNKNOWN_DATASET
        if not wildcard:
            candidates = self._by_table.get(used.table.lower(), [])
        else:
            candidates = list(self.names) if bare else self._by_dataset.get(used.dataset.lower(), [])
        found = []
        for fqn in candidates:
            name = self.names[fqn]
            fold = str.lower if self._any_case and dataset_of(name) in self._any_case else str
            table, written = fold(str(name.table)), fold(used.table)
            if name.subtype != used.subtype or not (table.startswith(written[:-1]) if wildcard else table == written):
                continue
            if bare:
                found.append(Match(fqn, wildcard, f"Its SQL names {used.table} without a dataset."))
            elif fold(name.dataset) != fold(used.dataset):
                continue
            elif name.project.lower() == used.project.lower():
                found.append(Match(fqn, wildcard))
            elif name.project.isdigit() != used.project.isdigit():
                found.append(Match(fqn, wildcard, f"Project {used.project} may be {name.project}, by another name."))
        return found


def parse(text: str, project: str, dataset: str | None = None, *, is_googlesql: bool = True) -> Query:
    """Read GoogleSQL, or find the tables of legacy SQL. Any other language counts as unparsed.

    Legacy SQL is never cleared of a column: it cannot read a table at all once a column has been dropped from it.
    """
    scope = BigQueryScope(project, dataset)
    query = read_query(text, scope)
    legacy = legacy_tables(text) if not query.parsed or not is_googlesql or "table_" in text.lower() else []
    if is_googlesql and query.parsed and not any(name.endswith("*") for name in legacy):
        return query
    named = {table for name in legacy for table in read_query(f"SELECT 1 FROM `{name}`", scope).tables}
    if is_googlesql and not named:
        return query
    return query._replace(parsed=False, tables=query.tables | named)


def names_in(query: Query) -> list[str]:
    """List the tables and routines that some SQL names."""
    return sorted({*query.tables, *query.routines})


def use_in(query: Query, reference: str) -> UseOf | None:
    """Return how some SQL uses the columns of one of the names in it, if it could be parsed."""
    return functools.partial(_use, query, reference) if query.parsed else None


def _use(query: Query, reference: str, column: str) -> ColumnUse:
    use = query.use_of(reference, column)
    # BigQuery refuses a wildcard query once any column has been dropped from one of its tables.
    return ColumnUse.UNSURE if use is ColumnUse.UNUSED and "*" in reference else use


def reads_in(
    query: Query, wanted: Wanted, mentioned: Iterable[str], definition: str | None = None
) -> Iterator[tuple[Match, UseOf | None]]:
    """Yield each wanted table that some SQL reads, with how it uses the table's columns.

    :param mentioned: The wanted tables whose names are in the text. If it cannot be parsed, each may be read.
    :param definition: The text, if it will run again as it is. A dated table that it picks out of a wildcard is then
        read as if by name.
    """
    found = set()
    for reference in names_in(query):
        for match in wanted.match(reference):
            found.add(match.table)
            if definition and match.through_wildcard and picks_out(definition, reference, wanted.names[match.table]):
                match = match._replace(through_wildcard=False)
            yield match, use_in(query, reference)
    for match in (match for reference in sorted(query.unexplained) for match in wanted.match(reference)):
        if match.table not in found:
            found.add(match.table)
            yield match._replace(doubt="Its SQL names it in a way that was not understood."), None
    if not query.parsed:
        for table in mentioned:
            if table not in found:
                yield Match(table, doubt="Its SQL names it but cannot be parsed."), None


def picks_out(text: str, wildcard: str, table: BigQueryName) -> bool:
    """A wildcard such as ``events_2023*`` never comes to match newer tables, and nor does a fixed ``_TABLE_SUFFIX``."""
    prefix = str((bigquery_name(wildcard) or table).table).removesuffix("*")
    return bool(re.search("[0-9]{4}$", prefix)) or selects_shard(text, str(table.table)[len(prefix) :])


def uses_in(
    text: str, query: Query, scope: BigQueryScope, wanted: Wanted, mentioned: Iterable[str], template: Use
) -> Iterator[Use]:
    """Yield the reads and writes of wanted tables by SQL that will run again, each as a copy of ``template``.

    :param mentioned: The wanted tables whose names are in the text.
    """
    uses = [("reads", *pair) for pair in reads_in(query, wanted, mentioned, text)]
    uses += [("writes", match, use_in(query, name)) for name in sorted(query.written) for match in wanted.match(name)]
    made = _created_first(text, scope) if uses and ";" in text else ()
    for action, (table, through_wildcard, doubt), use_of in uses:
        yield template._replace(
            source=table,
            action="reads" if action == "reads" else "writes",
            doubt=doubt,
            through_wildcard=through_wildcard,
            use_of=use_of,
            excuse="it creates the table before using it" if table in made else "",
        )


@functools.lru_cache(maxsize=64)
def _created_first(text: str, scope: BigQueryScope) -> set[str]:
    """Return the tables that a script is sure to create before it reads or writes them."""
    waiting, found = set(find_changes(text, scope, strict=False).created), set()
    for end in [match.end() for match in re.finditer(";", text)][:_MOST_STATEMENTS] if waiting else ():
        if made := waiting & find_changes(text[:end], scope, strict=False).created.keys():
            so_far = read_query(text[:end], scope)
            found |= made - so_far.tables - so_far.written - so_far.unexplained if so_far.parsed else set()
            waiting -= made
    return found


def definition_use(match: Match, consumer: str, evidence: str, kind: str, use_of: UseOf | None) -> Use:
    """Return the use of a table by a live view or routine."""
    table, through_wildcard, doubt = match
    return Use(table, consumer, evidence, kind, True, doubt=doubt, through_wildcard=through_wildcard, use_of=use_of)
