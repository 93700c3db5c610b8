"""Decides which of the wanted tables a name in SQL or in job history stands for."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from airflow_dataplex_lineage.api.bigquery import TableInfo
from airflow_dataplex_lineage.findings import Use
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, canonical
from airflow_dataplex_lineage.sql import BigQueryScope, ColumnUse, Query, legacy_tables, read_query
from airflow_dataplex_lineage.warehouses.bigquery.catalog import Catalog, dataset_of

UseOf = Callable[[str], ColumnUse]

#: Stands for a job's default dataset, which job history does not show.
UNKNOWN_DATASET = "_default_dataset_of_a_job"


class Match(NamedTuple):
    """A wanted table that a name stands for."""

    table: str
    through_wildcard: bool = False
    doubt: str = ""


class Wanted:
    """Some tables, indexed so that a name is matched in constant time."""

    def __init__(self, names: Mapping[str, BigQueryName], catalog: Catalog) -> None:
        self.names = names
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

    def _match(self, reference: str) -> list[Match]:
        used = bigquery_name(canonical(reference))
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


def reads_in(query: Query, wanted: Wanted, mentioned: Iterable[str]) -> Iterator[tuple[Match, UseOf | None]]:
    """Yield each wanted table that some SQL reads, with how it uses the table's columns.

    :param mentioned: The wanted tables whose names are in the text. If it cannot be parsed, each may be read.
    """
    found = set()
    for reference in names_in(query):
        for match in wanted.match(reference):
            found.add(match.table)
            yield match, use_in(query, reference)
    for match in (match for reference in sorted(query.unexplained) for match in wanted.match(reference)):
        if match.table not in found:
            found.add(match.table)
            yield match._replace(doubt="Its SQL names it in a way that was not understood."), None
    if not query.parsed:
        for table in mentioned:
            if table not in found:
                yield Match(table, doubt="Its SQL names it but cannot be parsed."), None


def definition_use(match: Match, consumer: str, evidence: str, kind: str, use_of: UseOf | None) -> Use:
    """Return the use of a table by a live view or routine."""
    table, through_wildcard, doubt = match
    return Use(table, consumer, evidence, kind, True, doubt=doubt, through_wildcard=through_wildcard, use_of=use_of)
