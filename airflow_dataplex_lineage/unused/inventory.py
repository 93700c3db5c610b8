"""Lists the tables and views of some BigQuery datasets and projects, with what each costs to store."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from airflow_dataplex_lineage.api.bigquery import information_schema
from airflow_dataplex_lineage.api.bigquery_resources import kind_of
from airflow_dataplex_lineage.drops.objects import Objects, Resource, in_parallel, name_of
from airflow_dataplex_lineage.drops.refusals import mirrors_another_catalog
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.names import BigQueryName, split_table_id

# Google's list prices for the US multi-region, in dollars for one GiB and month: active, and long-term.
_PRICES = {"logical": (0.02, 0.01), "physical": (0.04, 0.02)}
_SIZES = """
SELECT table_schema, table_name, storage_last_modified_time, total_logical_bytes, active_logical_bytes,
  long_term_logical_bytes, active_physical_bytes, long_term_physical_bytes
FROM {view}
WHERE NOT deleted AND table_schema IN UNNEST(@datasets)
"""


@dataclass(slots=True)
class Table:
    """A table or view. A figure is ``None`` where BigQuery did not give it."""

    name: str
    kind: str
    labels: dict[str, str]
    bytes: int | None = None
    """Logical bytes."""
    monthly_cost: float | None = None
    """An estimate in US dollars."""
    last_written: datetime | None = None


@dataclass
class Inventory:
    """What some datasets hold."""

    tables: dict[str, Table] = field(default_factory=dict)
    """By FQN."""
    notes: list[str] = field(default_factory=list)


def take_inventory(objects: Objects, scopes: Sequence[str], locations: Sequence[str]) -> Inventory:
    """List everything in the scopes, with one query for each project and region.

    :param scopes: Each is ``project`` or ``project.dataset``.
    :param locations: With regional endpoints, those to ask for a project's datasets.
    """
    if not scopes:
        raise InputError("Give at least one project, or one dataset as project.dataset.")
    names: list[BigQueryName] = []
    for project, *dataset in map(_read_scope, scopes):
        names += [BigQueryName(project, dataset[0])] if dataset else objects.datasets(project, locations)
    found = Inventory()
    by_region: dict[tuple[str, str], dict[str, Resource]] = defaultdict(dict)
    for name, resource in zip(names, in_parallel(objects.get, names), strict=True):
        if not resource:
            raise InputError(f"BigQuery has no dataset {name.id}. Check the name and its letter case.")
        if mirrors_another_catalog(resource):
            found.notes.append(f"{name.id} is left out: it is external or linked, so its tables are kept elsewhere.")
        else:
            project, dataset_id = name_of(resource["datasetReference"])[:2]
            by_region[project, resource["location"].lower()][dataset_id] = resource

    listed = [BigQueryName(project, dataset) for (project, _), datasets in by_region.items() for dataset in datasets]
    for items in in_parallel(objects.tables, listed):
        for item in items:
            table = Table(name_of(item["tableReference"]).fqn, kind_of(item.get("type")), item.get("labels", {}))
            if table.kind in ("view", "external"):
                table.bytes, table.monthly_cost = 0, 0.0
            found.tables[table.name] = table
    in_parallel(lambda region: _add_sizes(objects, found, *region, by_region[region]), by_region)
    return found


def _read_scope(scope: str) -> list[str]:
    parts = split_table_id(re.sub(r"^bigquery:(//)?", "", scope.strip()).replace("/", "."))
    if not re.fullmatch(r"[\w.:-]+(/\w+)?", "/".join(parts), re.ASCII):
        raise InputError(f"Cannot read {scope!r} as a project or as project.dataset. For one table, use impact.")
    return parts


def _add_sizes(objects: Objects, found: Inventory, project: str, location: str, datasets: dict[str, Resource]) -> None:
    """Fill in sizes. They do not bear on any verdict, so a failure is only a note."""
    try:
        query = _SIZES.format(view=information_schema(project, location, "TABLE_STORAGE"))
        rows = objects.rows(query, location, "reading sizes in", BigQueryName(project, ""), datasets=list(datasets))
    except ServiceError as error:
        found.notes.append(f"Sizes in {project} ({location}) are not known. {error}")
        return
    for row in rows:
        if table := found.tables.get(BigQueryName(project, row.table_schema, row.table_name).fqn):
            model = "physical" if datasets[row.table_schema].get("storageBillingModel") == "PHYSICAL" else "logical"
            (active, long_term), sizes = _PRICES[model], (row[f"active_{model}_bytes"], row[f"long_term_{model}_bytes"])
            table.monthly_cost = (active * (sizes[0] or 0) + long_term * (sizes[1] or 0)) / 2**30
            table.bytes, table.last_written = row.total_logical_bytes, row.storage_last_modified_time
