"""Takes backups, and tells whether one still shows its object as it is."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.drops.entries import DEFINED, RESTORED_LABEL, WITH_ROWS, Entry, name_in_bigquery
from airflow_dataplex_lineage.drops.objects import Objects, Resource, side_by_side
from airflow_dataplex_lineage.drops.plan import fields_of
from airflow_dataplex_lineage.drops.quiet import DEPRECATED_LABEL, QUIET_LABEL
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import BigQueryName

# What BigQuery fills in itself, and an expiry, which may have passed by the time of a restore.
_NOT_DEFINITION = {"kind", "etag", "id", "selfLink", "creationTime", "lastModifiedTime", "expirationTime", "type"}
_NOT_DEFINITION |= {"materializedViewStatus", "satisfiesPzs", "satisfiesPzi", "replicas"}
_MILLISECONDS_A_DAY = 86_400_000


def definition_of(entry: Entry, resource: Resource) -> Resource:
    """Return what it takes, besides any snapshot, to bring an object back."""
    if entry.columns:
        return {"fields": [fields_of(resource)[name.lower()] for name in entry.columns]}
    if entry.kind in WITH_ROWS:
        kept = {key: resource[key] for key in ("description", "labels") if resource.get(key)}
        if _partition_days(resource) < math.inf:
            kept["partition_expiration_days"] = _partition_days(resource)
    else:
        wanted = (key for key in resource if not (key in _NOT_DEFINITION or key.startswith("num")))
        kept = copy.deepcopy({key: resource[key] for key in wanted if not key.endswith("Reference")})
        kept.get("materializedView", {}).pop("lastRefreshTime", None)
    labels, ours = kept.pop("labels", {}), (RESTORED_LABEL, QUIET_LABEL, DEPRECATED_LABEL)
    labels = {key: value for key, value in labels.items() if key not in ours}  # What is brought back is wanted again.
    return kept | ({"labels": labels} if labels else {})


def is_unchanged(entry: Entry, before: Resource, now: Resource) -> bool:
    """Tell whether this is the object that was audited, and its backup, if it has one, is still whole."""
    if str(now.get("creationTime")) != entry.created:
        return False
    if entry.snapshot:
        return all(before.get(key) == now.get(key) for key in ("lastModifiedTime", "numRows", "streamingBuffer"))
    return entry.kind not in DEFINED or entry.definition in (None, definition_of(entry, now))


def require_no_buffer(entry: Entry, resource: Resource) -> None:
    """Refuse to snapshot a table that is being streamed to."""
    if entry.snapshot and resource.get("streamingBuffer") is not None:
        raise ServiceError(
            f"{entry.parts.id} has rows in its streaming buffer, which a snapshot leaves out.",
            "Stop whatever streams to it, and try again once BigQuery has emptied the buffer.",
            transient=True,
        )


def take_backups(objects: Objects, entries: Sequence[Entry], resources: Mapping[str, Resource]) -> None:
    """Fill in the DDL of what has no rows, and snapshot what has."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.kind in DEFINED:
            groups[entry.parts[:2], entry.kind == "routine"].append(entry)
    side_by_side(lambda group: _read_ddl(objects, group), groups.values())
    side_by_side(lambda entry: _snapshot(objects, entry, resources[entry.name]), [e for e in entries if e.snapshot])


def _read_ddl(objects: Objects, entries: list[Entry]) -> None:
    """The entries share a dataset, and are all routines or none."""
    dataset, location = BigQueryName(*entries[0].parts[:2]), entries[0].location
    column, view = ("routine_name", "ROUTINES") if entries[0].kind == "routine" else ("table_name", "TABLES")
    sql = f"SELECT {column}, ddl FROM {quoted(*dataset[:2])}.INFORMATION_SCHEMA.{view} WHERE {column} IN UNNEST(@names)"
    names = [str(entry.parts.table) for entry in entries]
    found = {row[0]: row[1] for row in objects.rows(sql, location, "reading the DDL in", dataset, names=names)}
    for entry in entries:  # A hidden dataset shows none. A restore needs only the definition.
        entry.ddl = found.get(entry.parts.table)


def _snapshot(objects: Objects, entry: Entry, table: Resource) -> None:
    objects.run(entry.backup_sql(), entry.location, "backing up", entry.parts)
    name = name_in_bigquery(str(entry.snapshot))
    snapshot = objects.get(name)
    if not snapshot:
        raise ServiceError(f"The backup {name.id} was made, but is not there.", "Try again.", transient=True)
    # A snapshot does not keep its table's partition expiry, and may be given its dataset's default.
    if _partition_days(snapshot) < _partition_days(table):
        raise ServiceError(
            f"The backup {name.id} would lose partitions older than {_partition_days(snapshot):g} days.",
            "Set backup_dataset to a dataset with no default partition expiry.",
        )


def _partition_days(table: Resource) -> float:
    return float(table.get("timePartitioning", {}).get("expirationMs") or math.inf) / _MILLISECONDS_A_DAY
