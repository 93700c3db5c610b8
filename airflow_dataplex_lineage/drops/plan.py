"""What a drop would remove and where each backup would go. Nothing here changes anything."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from airflow_dataplex_lineage.api.bigquery_resources import kind_of
from airflow_dataplex_lineage.drops.entries import KINDS, WITH_ROWS, Entry, name_in_bigquery
from airflow_dataplex_lineage.drops.objects import Objects, Resource, side_by_side
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import BigQueryName, Target, is_container, split_table_id
from airflow_dataplex_lineage.settings import Settings

#: A backup's name starts with this and ends in a letter, so that no wildcard or shard family takes it in.
BACKUP_PREFIX = "safe_drop_backup_"
MOST_OBJECTS = 10_000


@dataclass
class Found:
    """What BigQuery holds of the targets."""

    entries: list[Entry] = field(default_factory=list)
    resources: dict[str, Resource] = field(default_factory=dict)
    """By FQN."""
    missing: list[Target] = field(default_factory=list)


def fields_of(resource: Resource) -> dict[str, Resource]:
    """Return a table's top-level columns by their names in lower case."""
    return {item["name"].lower(): item for item in resource.get("schema", {}).get("fields", ())}


def survey(objects: Objects, targets: Sequence[Target]) -> Found:
    """Look up the targets, with all that is in a dataset or under a wildcard."""
    for target in targets:
        _require_droppable(target)
    asked = list(dict.fromkeys(target.name for target in targets))
    listings = dict(zip(asked, side_by_side(lambda name: _listing(objects, name), asked), strict=True))
    kinds = {name: kind for listing in listings.values() for name, kind in listing.items()}
    if len(kinds) > MOST_OBJECTS:
        raise InputError(f"One safe drop takes {MOST_OBJECTS:,} objects, not {len(kinds):,}. Split the step.")
    answers = side_by_side(lambda name: objects.get(name_in_bigquery(name), kinds[name]), kinds)
    live = {name: resource for name, resource in zip(kinds, answers, strict=True) if resource}

    found = Found()
    entries: dict[str, Entry] = {}
    for target in sorted(targets, key=lambda target: bool(target.column)):  # A whole table takes its columns along.
        column = target.column and target.column.lower()
        names = [n for n in listings[target.name] if n in live and (not column or column in fields_of(live[n]))]
        if not names:
            found.missing.append(target)
        for name in names:
            entry = _entry(name, kinds[name], live[name])
            is_new = entry.name not in entries
            entry, found.resources[entry.name] = entries.setdefault(entry.name, entry), live[name]
            if column and (is_new or entry.columns):
                entry.columns = list(dict.fromkeys([*entry.columns, _droppable_column(entry, live[name], column)]))
    found.entries = list(entries.values())
    for entry in found.entries:  # A routine does not say where it is.
        entry.location = entry.location or _location(found.resources.get(_dataset_of(entry).fqn))
        entry.location = entry.location or _location(objects.get(_dataset_of(entry)))
    return found


def place_backups(objects: Objects, settings: Settings, entries: Sequence[Entry]) -> None:
    """Give each entry with rows a snapshot that no earlier try has used, or say why there can be none."""
    now = datetime.now(UTC)
    doomed = {entry.name for entry in entries if entry.kind == "dataset"}
    if model := next((entry for entry in entries if entry.kind == "model"), None):
        raise InputError(f"The {model} cannot be backed up. Export it and drop it first, or set backup=False.")
    with_rows = [entry for entry in entries if entry.kind in WITH_ROWS]
    home, location = _backup_dataset(objects, settings) if with_rows and settings.backup_dataset else (None, None)
    for entry in with_rows:
        dataset = home or _dataset_of(entry)
        if dataset.fqn in doomed:
            raise InputError(
                f"The backup of {entry} would be dropped with the dataset {dataset.id}. "
                f"Set backup_dataset to another dataset in {entry.location}."
            )
        if home and location != entry.location:
            raise InputError(
                f"The {entry} is in {entry.location} and backup_dataset {home.id} is in {location}, but a snapshot "
                f"stays in its table's region. Pass a backup_dataset in {entry.location}."
            )
        origin = re.sub(r"\W", "_", f"{entry.parts.dataset[:100]}_{str(entry.parts.table)[:100]}")
        table = f"{BACKUP_PREFIX}{origin}_{os.urandom(4).hex()}_{now:%Y%m%dT%H%M%SZ}"
        entry.snapshot = dataset._replace(table=table).fqn
        entry.snapshot_expires = (now + timedelta(days=settings.backup_days)).isoformat(" ", "seconds")


def in_drop_order(entries: Sequence[Entry], readers_first: Sequence[str]) -> list[Entry]:
    """Put what reads before what it reads, and a dataset after all that is in it."""
    place = {name: index for index, name in enumerate(readers_first)}
    return sorted(entries, key=lambda e: (e.kind == "dataset", place.get(e.name, len(place))))


def _require_droppable(target: Target) -> None:
    name_in_bigquery(target.name)
    if target.partition:
        raise InputError(f"A safe drop does not take the partition {target.partition}. Delete it in a guarded() task.")
    if target.column and is_container(target.name):
        raise InputError(f"{target.name} names many tables. To drop a column, name each table.")
    if target.column and "." in target.column:
        raise InputError(f"BigQuery cannot drop the nested field {target.column}. Rebuild the table without it.")


def _listing(objects: Objects, fqn: str) -> dict[str, str]:
    """Return the names that a target may stand for, each with its kind as far as that is known."""
    name = name_in_bigquery(fqn)
    if not is_container(fqn):
        return {fqn: name.subtype or "table"}
    members = objects.members(fqn)
    if not name.table:
        return members | {fqn: "dataset"}
    return {member: kind for member, kind in members.items() if f".{BACKUP_PREFIX}" not in member}


def _entry(fqn: str, kind: str, resource: Resource) -> Entry:
    name = name_in_bigquery(fqn)
    # A dataset may ignore letter case, and then BigQuery's own spelling is the one to compare.
    if spelt := resource.get("tableReference") or resource.get("datasetReference"):
        name = name._replace(dataset=spelt["datasetId"], table=spelt.get("tableId"))
    kind = kind_of(resource.get("type")) if "tableReference" in resource else kind
    if kind not in KINDS:
        raise InputError(f"{name.id} is a {kind}, which a safe drop cannot back up. Drop it in a guarded() task.")
    return Entry(name.fqn, kind, _location(resource), str(resource.get("creationTime")))


def _droppable_column(entry: Entry, table: Resource, column: str) -> str:
    if entry.kind != "table":
        raise InputError(f"BigQuery drops columns only from tables, and not from the {entry}. Define it anew.")
    partitioning = table.get("timePartitioning") or table.get("rangePartitioning") or {}
    if column in (
        name.lower() for name in [partitioning.get("field", ""), *table.get("clustering", {}).get("fields", ())]
    ):
        raise InputError(f"{entry.parts.id} is partitioned or clustered by {column}. Rebuild the table without it.")
    return str(fields_of(table)[column]["name"])


def _backup_dataset(objects: Objects, settings: Settings) -> tuple[BigQueryName, str]:
    parts = split_table_id(str(settings.backup_dataset).removeprefix("bigquery:"))
    parts = [str(settings.project_id), *parts] if len(parts) == 1 else parts
    if len(parts) != 2 or not re.fullmatch(r"[\w.:-]+ \w+", " ".join(parts)):
        raise InputError(f"Cannot read backup_dataset={settings.backup_dataset!r}. Give project.dataset.")
    name = BigQueryName(*parts)
    dataset = objects.get(name)
    if not dataset:
        raise InputError(f"BigQuery has no dataset {name.id}. Create it, or correct backup_dataset.")
    spelt = dataset["datasetReference"]
    return BigQueryName(spelt["projectId"], spelt["datasetId"]), _location(dataset)


def _dataset_of(entry: Entry) -> BigQueryName:
    return BigQueryName(*entry.parts[:2])


def _location(resource: Resource | None) -> str:
    return str((resource or {}).get("location", "")).lower()
