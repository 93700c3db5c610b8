"""Takes backups, and tells whether one still shows its object as it is."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.drops.entries import DEFINED, Entry
from airflow_dataplex_lineage.drops.objects import Objects, Resource, in_parallel
from airflow_dataplex_lineage.drops.properties import definition_of, partition_days
from airflow_dataplex_lineage.drops.refusals import protected_table_remedy
from airflow_dataplex_lineage.errors import ServiceError

log = logging.getLogger(__name__)


def is_unchanged(entry: Entry, before: Resource, now: Resource) -> bool:
    """Tell whether this is the object that was audited, and nothing has changed that its backup would lack."""
    if str(now.get("creationTime")) != entry.created:
        return False
    if entry.snapshot:
        return all(before.get(key) == now.get(key) for key in ("lastModifiedTime", "numRows", "streamingBuffer"))
    return entry.kind not in DEFINED or entry.definition in (None, definition_of(entry, now))


def take_backups(objects: Objects, entries: Sequence[Entry], resources: Mapping[str, Resource]) -> None:
    """Snapshot each table, and fill in the DDL of everything that has no rows."""
    groups: dict[object, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.kind in DEFINED:
            groups[entry.dataset, entry.kind == "routine"].append(entry)
    in_parallel(lambda group: _read_ddl(objects, group), groups.values())
    in_parallel(lambda entry: _snapshot(objects, entry, resources[entry.name]), [e for e in entries if e.snapshot])


def clone_or_copy(clone: Callable[[], object], copy: Callable[[], object]) -> None:
    """Make a clone or a snapshot and, if BigQuery calls that invalid, a full copy.

    BigQuery allows three clones or snapshots in a chain, and 1,000 of one table. It does not show how many there are.
    """
    try:
        clone()
    except ServiceError as error:
        if error.status != 400 or error.transient:
            raise
        log.info("Making a full copy instead. %s", error.cause)
        copy()


def _read_ddl(objects: Objects, entries: list[Entry]) -> None:
    """Fill in the DDL of entries that share a dataset, and are either all routines or none."""
    dataset, location = entries[0].dataset, entries[0].location
    column, view = ("routine_name", "ROUTINES") if entries[0].kind == "routine" else ("table_name", "TABLES")
    sql = f"SELECT {column}, ddl FROM {quoted(*dataset[:2])}.INFORMATION_SCHEMA.{view} WHERE {column} IN UNNEST(@names)"
    names = [str(entry.parts.table) for entry in entries]
    found = {row[0]: row[1] for row in objects.rows(sql, location, "reading the DDL in", dataset, names=names)}
    for entry in entries:  # A hidden dataset shows none. A restore needs only the definition.
        entry.ddl = found.get(entry.parts.table)


def _snapshot(objects: Objects, entry: Entry, table: Resource) -> None:
    def back_up(copy: bool) -> None:
        objects.run(entry.backup_sql(copy=copy), entry.location, "backing up", entry.parts)

    try:
        clone_or_copy(lambda: back_up(copy=False), lambda: back_up(copy=True))
    except ServiceError as error:
        if error.status == 403 and not error.transient and (remedy := protected_table_remedy(entry, table)):
            raise ServiceError(error.cause, f"{remedy} If it has that: {error.remedy}", status=403) from error
        raise
    snapshot = objects.get(entry.backup)
    if not snapshot:
        raise ServiceError(f"The backup {entry.backup.id} was made, but is not there.", "Try again.", transient=True)
    # A snapshot does not keep its table's partition expiry, and may be given its dataset's default.
    if partition_days(snapshot) < partition_days(table):
        raise ServiceError(
            f"The backup {entry.backup.id} would lose partitions older than {partition_days(snapshot):g} days.",
            "Set backup_dataset to a dataset with no default partition expiry.",
        )
