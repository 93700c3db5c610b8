"""Which properties of an object a receipt saves, and which of them a restored object still lacks."""

from __future__ import annotations

import copy
import math
from datetime import UTC, datetime

from airflow_dataplex_lineage.drops.entries import RESTORED_LABEL, WITH_ROWS, Entry
from airflow_dataplex_lineage.drops.objects import Resource, fields_of
from airflow_dataplex_lineage.drops.retirement_labels import without_retirement_labels

# What can be set on an object that exists. A clone of a snapshot may come without any of these.
_SETTABLE = (
    *("description", "friendlyName", "resourceTags", "defaultCollation", "defaultRoundingMode"),
    *("requirePartitionFilter", "tableConstraints", "maxStaleness"),
)
_SET_BY_BIGQUERY = {
    *("kind", "etag", "id", "selfLink", "creationTime", "lastModifiedTime", "type", "restrictions", "tags"),
    *("tableReference", "datasetReference", "routineReference", "materializedViewStatus", "buildStatus"),
    *("satisfiesPzs", "satisfiesPzi", "catalogSource", "policyMember"),
}
_MILLISECONDS_A_DAY = 86_400_000


def definition_of(entry: Entry, resource: Resource) -> Resource:
    """Return what it takes, besides any snapshot, to bring an object back."""
    if entry.columns:
        return {"fields": [fields_of(resource)[name.lower()] for name in entry.columns]}
    if entry.kind in WITH_ROWS:
        kept = {key: resource[key] for key in (*_SETTABLE, "labels", "expirationTime") if resource.get(key)}
        if partition_days(resource) < math.inf:
            kept["partition_expiration_days"] = partition_days(resource)
    else:
        wanted = (key for key in resource if not (key in _SET_BY_BIGQUERY or key.startswith("num")))
        kept = copy.deepcopy({key: resource[key] for key in wanted if resource[key] is not None})
        kept.get("materializedView", {}).pop("lastRefreshTime", None)
    labels = without_retirement_labels(kept.pop("labels", {}))
    labels.pop(RESTORED_LABEL, None)
    return kept | ({"labels": labels} if labels else {})


def partition_days(table: Resource) -> float:
    """Return the age at which a table's partitions expire, which is infinite if they never do."""
    return float(table.get("timePartitioning", {}).get("expirationMs") or math.inf) / _MILLISECONDS_A_DAY


def expiry_of(resource: Resource) -> datetime | None:
    """Return when a table or view expires."""
    milliseconds = resource.get("expirationTime")
    return datetime.fromtimestamp(int(milliseconds) / 1000, UTC) if milliseconds else None


def passed_expiry(entry: Entry) -> datetime | None:
    """Return the saved expiry if it is in the past. Setting it again would delete the restored object."""
    expiry = expiry_of(entry.definition or {})
    return expiry if expiry and expiry <= datetime.now(UTC) else None


def changes_needed(entry: Entry, live: Resource) -> Resource:
    """Return the patch that gives a restored object its saved properties. It is empty if it has them all."""
    saved = entry.definition or {}
    changes = {key: saved[key] for key in _SETTABLE if saved.get(key) and live.get(key) != saved[key]}
    if labels := dict(saved.get("labels", {}).items() - live.get("labels", {}).items()):
        changes["labels"] = labels
    # A new table takes both expiries from its dataset's defaults, so they may have to be removed as well as set.
    expiry = None if passed_expiry(entry) else saved.get("expirationTime")
    if live.get("expirationTime") != expiry:
        changes["expirationTime"] = expiry
    days = saved.get("partition_expiration_days", partition_days(saved))
    if "timePartitioning" in live and entry.kind == "table" and not math.isclose(days, partition_days(live)):
        milliseconds = str(round(days * _MILLISECONDS_A_DAY)) if days < math.inf else None
        changes["timePartitioning"] = live["timePartitioning"] | {"expirationMs": milliseconds}
    fields = list(fields_of(live).values())
    if (described := _with_descriptions(fields, list(fields_of(saved).values()))) != fields:
        changes["schema"] = {"fields": described}
    return changes


def _with_descriptions(fields: list[Resource], saved: list[Resource]) -> list[Resource]:
    """Copy the descriptions of a view's columns, which can only be set once the view exists."""
    by_name, described = {item["name"]: item for item in saved}, []
    for item in map(dict, fields):
        old = by_name.get(item["name"], {})
        if old.get("description"):
            item["description"] = old["description"]
        if "fields" in item:
            item["fields"] = _with_descriptions(item["fields"], old.get("fields", []))
        described.append(item)
    return described
