"""What a drop would remove and where each backup would go. Nothing here changes anything."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from airflow_dataplex_lineage.api.bigquery_resources import kind_of
from airflow_dataplex_lineage.drops import refusals
from airflow_dataplex_lineage.drops.entries import KINDS, WITH_ROWS, Entry, name_in_bigquery
from airflow_dataplex_lineage.drops.objects import Objects, Resource, fields_of, in_parallel
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import BigQueryName, Target, is_container, split_table_id
from airflow_dataplex_lineage.names.backups import is_backup, new_backup_name
from airflow_dataplex_lineage.settings import Settings

MOST_OBJECTS = 10_000


@dataclass
class Found:
    """What BigQuery holds of the targets."""

    entries: list[Entry] = field(default_factory=list)
    resources: dict[str, Resource] = field(default_factory=dict)
    """By FQN."""
    missing: list[Target] = field(default_factory=list)
    wildcards_with_backups: set[str] = field(default_factory=set)
    """Wildcards that also match backups of earlier drops. The backups are left out."""


def survey(objects: Objects, targets: Sequence[Target]) -> Found:
    """Look up the targets, with all that is in a dataset or under a wildcard, and check that they can be dropped."""
    for target in targets:
        _require_droppable(target)
    asked = list(dict.fromkeys(target.name for target in targets))
    homes = list({_dataset_of(name) for name in asked})
    datasets = dict(zip(homes, in_parallel(objects.get, homes), strict=True))
    listed = in_parallel(lambda name: _listing(objects, name, datasets[_dataset_of(name)]), asked)
    listings = dict(zip(asked, listed, strict=True))
    found = Found()
    for wildcard in (name for name in asked if is_container(name) and name_in_bigquery(name).table):
        if any(map(is_backup, listings[wildcard])):
            found.wildcards_with_backups.add(wildcard)
            listings[wildcard] = {name: kind for name, kind in listings[wildcard].items() if not is_backup(name)}
    kinds = {name: kind for listing in listings.values() for name, kind in listing.items()}
    if len(kinds) > MOST_OBJECTS:
        raise InputError(f"One safe drop takes {MOST_OBJECTS:,} objects, not {len(kinds):,}. Split the step.")
    answers = in_parallel(lambda name: objects.get(name_in_bigquery(name), kinds[name]), kinds)
    live = {name: resource for name, resource in zip(kinds, answers, strict=True) if resource}

    entries: dict[str, Entry] = {}
    for target in sorted(targets, key=lambda target: bool(target.column)):  # A whole table takes its columns along.
        column = target.column and target.column.lower()
        names = [n for n in listings[target.name] if n in live and (not column or column in fields_of(live[n]))]
        if not names:
            found.missing.append(target)
        for name in names:
            entry = _entry(name, kinds[name], live[name])
            is_new = entry.name not in entries
            datasets[entry.dataset] = datasets[_dataset_of(target.name)]
            entry, found.resources[entry.name] = entries.setdefault(entry.name, entry), live[name]
            if column and (is_new or entry.columns):
                entry.columns = list(dict.fromkeys([*entry.columns, fields_of(live[name])[column]["name"]]))
    found.entries = list(entries.values())

    def complete(entry: Entry) -> None:
        entry.location = entry.location or _location(datasets[entry.dataset])  # A routine does not say where it is.
        if entry.kind in (*WITH_ROWS, "external"):
            entry.row_policies = objects.row_policies(entry.parts)
        refusals.check_drop(entry, found.resources[entry.name], datasets[entry.dataset])

    in_parallel(complete, found.entries)
    return found


def place_backups(objects: Objects, settings: Settings, found: Found) -> None:
    """Choose a new name for the snapshot of each table, or raise if something cannot be backed up."""
    now, entries = datetime.now(UTC), found.entries
    doomed = {entry.name for entry in entries if entry.kind == "dataset"}
    in_parallel(lambda entry: refusals.check_backup(objects, entry, found.resources[entry.name]), entries)
    with_rows = [entry for entry in entries if entry.kind in WITH_ROWS]
    home, location = _backup_dataset(objects, settings) if with_rows and settings.backup_dataset else (None, None)
    for entry in with_rows:
        dataset = home or entry.dataset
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
        entry.snapshot = dataset._replace(table=new_backup_name(entry.parts, now)).fqn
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


def _listing(objects: Objects, fqn: str, dataset: Resource | None) -> dict[str, str]:
    """Return the names that a target may stand for, each with its kind as far as that is known."""
    name = name_in_bigquery(fqn)
    if not is_container(fqn):
        return {fqn: name.subtype or "table"}
    if not dataset:
        return {}
    if not name.table:
        return ({} if refusals.mirrors_another_catalog(dataset) else objects.members(fqn)) | {fqn: "dataset"}
    return objects.members(fqn)


def _entry(fqn: str, kind: str, resource: Resource) -> Entry:
    name = name_in_bigquery(fqn)
    # A dataset may ignore letter case, and then BigQuery's own spelling is the one to compare.
    if spelt := resource.get("tableReference") or resource.get("datasetReference"):
        name = name._replace(dataset=spelt["datasetId"], table=spelt.get("tableId"))
    kind = kind_of(resource.get("type")) if "tableReference" in resource else kind
    if kind not in KINDS:
        raise InputError(f"{name.id} is a {kind}, which a safe drop cannot back up. Drop it in a guarded() task.")
    return Entry(name.fqn, kind, _location(resource), str(resource.get("creationTime")))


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


def _dataset_of(fqn: str) -> BigQueryName:
    return BigQueryName(*name_in_bigquery(fqn)[:2])


def _location(resource: Resource | None) -> str:
    return str((resource or {}).get("location", "")).lower()
