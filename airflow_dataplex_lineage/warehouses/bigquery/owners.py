"""Whom to ask about a BigQuery table: its labels, its contacts in the catalogue, or else its dataset's labels."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping

from airflow_dataplex_lineage.api.bigquery import CALLS_AT_ONCE, BigQueryApi, TableInfo
from airflow_dataplex_lineage.api.contacts import table_contacts
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.warehouses.bigquery.catalog import dataset_of, each, single_objects

#: The most tables whose contacts are looked up, and the most datasets whose labels are. Each costs a call.
MOST_LOOKUPS = 50
_SECONDS = 5
_OWNER_LABEL = re.compile(r"(\w+[_-])?(owners?|team|contact|steward|maintainer)([_-](name|email|team))?")

Labels = Mapping[str, str]


def find_owners(
    connection: ApiSession, labels: Mapping[str, Labels], seconds: float = _SECONDS
) -> dict[str, list[str]]:
    """Return the owners of tables. It never raises: what cannot be read in a few seconds is left out.

    :param labels: Each table's labels, by its FQN, with the tables that matter most first.
    """
    api, deadline = BigQueryApi(connection), Deadline(min(seconds, _SECONDS), retries=False)
    tables = single_objects(labels)
    homes = list(dict.fromkeys(map(dataset_of, tables.values())))[:MOST_LOOKUPS]
    answers = each(lambda home: api.describe(home, deadline), homes)
    datasets = {home: info for home, info in answers.items() if isinstance(info, TableInfo)}
    owners = {fqn: _named_in(labels[fqn]) for fqn in tables}

    def add_contacts(fqn: str) -> None:
        location = datasets[dataset_of(tables[fqn])].location
        with contextlib.suppress(ServiceError):
            owners[fqn] = [*table_contacts(connection, tables[fqn], location, deadline), *owners[fqn]]

    located = [fqn for fqn, name in tables.items() if dataset_of(name) in datasets]
    map_in_threads(add_contacts, [fqn for fqn in located if not tables[fqn].subtype][:MOST_LOOKUPS], CALLS_AT_ONCE)
    of_datasets = {home: _named_in(dict(info.labels)) for home, info in datasets.items()}
    return owners | {fqn: of_datasets[dataset_of(tables[fqn])] for fqn in located if not owners[fqn]}


def _named_in(labels: Labels) -> list[str]:
    return [value for key, value in sorted(labels.items()) if value and _OWNER_LABEL.fullmatch(key)]
