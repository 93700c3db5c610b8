"""Finds what BigQuery would refuse before anything is changed, so that a batch does not stop half done."""

from __future__ import annotations

from collections.abc import Iterable

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.drops import partitions
from airflow_dataplex_lineage.drops.entries import Entry, path
from airflow_dataplex_lineage.drops.objects import Objects, Resource, fields_of
from airflow_dataplex_lineage.errors import InputError, ServiceError

_NO_BACKUP = "or set backup=False to drop it with no way back."


def mirrors_another_catalog(dataset: Resource | None) -> bool:
    """Tell whether a dataset is external or linked. The tables that it shows are kept elsewhere, and are read-only."""
    return bool(dataset and (dataset.get("externalDatasetReference") or dataset.get("linkedDatasetSource")))


def check_drop(entry: Entry, resource: Resource, dataset: Resource | None) -> None:
    """Raise :class:`InputError` if BigQuery would refuse to drop this object or these columns."""
    if entry.kind != "dataset" and mirrors_another_catalog(dataset):
        raise InputError(f"The {entry} is in an external or linked dataset, which is read-only. Drop it at its source.")
    if not entry.columns:
        return
    if entry.kind != "table":
        raise InputError(f"BigQuery drops columns only from tables, and not from the {entry.kind} {entry.parts.id}.")
    if entry.row_policies:
        raise InputError(
            f"BigQuery drops no column from {entry.parts.id} while it has a row access policy "
            f"({', '.join(entry.row_policies)}). Drop the policies first, and create them again afterwards."
        )
    if len(entry.columns) == len(fields_of(resource)):
        raise InputError(f"{entry.parts.id} would have no column left. Drop the whole table.")
    for column in entry.columns:
        if obstacle := _obstacle(resource, column.lower()):
            raise InputError(f"Cannot drop {column}: {entry.parts.id} {obstacle}")


def check_backup(objects: Objects, entry: Entry, resource: Resource) -> None:
    """Raise if this object cannot be backed up, or could not be brought back."""
    if entry.kind == "model":
        raise InputError(f"The {entry} cannot be backed up. Export it and drop it first, {_NO_BACKUP}")
    if resource.get("linkedDatasetSource"):
        raise InputError(f"The {entry} is linked, and comes back only by subscribing again. Unsubscribe, {_NO_BACKUP}")
    if entry.kind == "table" and (
        resource.get("biglakeConfiguration") or resource.get("managedTableType") == "BIGLAKE"
    ):
        raise InputError(
            f"{entry.parts.id} is an Iceberg table, of which BigQuery takes no snapshot or copy. "
            f"Leave it out, or save its rows with CREATE TABLE ... AS SELECT and set backup=False."
        )
    if entry.kind in ("table", "snapshot") and (tagged := _tagged_columns(resource)):
        query = f"SELECT {', '.join(map(quoted, tagged))} FROM {path(entry.name)} AS r"
        query += f" WHERE {partitions.all_rows(resource, 'r')}"
        try:
            objects.dry_run(query, resource["location"], "checking access to", entry.parts)
        except ServiceError as error:
            if error.status != 403 or error.transient:
                raise
            raise ServiceError(error.cause, protected_table_remedy(entry, resource), status=403) from error


def require_no_streaming_buffer(entry: Entry, resource: Resource) -> None:
    """Refuse, for now, to snapshot a table that is being streamed to."""
    if entry.snapshot and resource.get("streamingBuffer") is not None:
        raise ServiceError(
            f"{entry.parts.id} has rows in its streaming buffer, which a snapshot leaves out.",
            "Stop whatever streams to it, and try again once BigQuery has emptied the buffer.",
            transient=True,
        )


def protected_table_remedy(entry: Entry, table: Resource) -> str:
    """Say what a backup of this table needs beyond the usual roles, since it must read every column and row."""
    needs = []
    if tagged := _tagged_columns(table):
        needs.append(f"roles/datacatalog.categoryFineGrainedReader on the policy tags of {', '.join(tagged)}")
    if entry.row_policies:
        needs.append("a row access policy with the filter TRUE")
    return f"To back up {entry.parts.id}, this account needs {' and '.join(needs)}." if needs else ""


def _obstacle(table: Resource, column: str) -> str | None:
    def has(names: Iterable[str]) -> bool:
        return column in map(str.lower, names)

    keys = table.get("tableConstraints", {})
    if has([partitions.column_of(table) or "", *table.get("clustering", {}).get("fields", ())]):
        return f"is partitioned or clustered by {column}. Rebuild the table without it."
    if has(keys.get("primaryKey", {}).get("columns", ())):
        return "has it in its primary key. Run ALTER TABLE ... DROP PRIMARY KEY first."
    for key in keys.get("foreignKeys", ()):
        if has(pair["referencingColumn"] for pair in key.get("columnReferences", ())):
            return f"has it in a foreign key. Run ALTER TABLE ... DROP CONSTRAINT {key.get('name', '')} first."
    return None


def _tagged_columns(table: Resource) -> list[str]:
    def is_tagged(field: Resource) -> bool:
        return bool(field.get("policyTags", {}).get("names")) or any(map(is_tagged, field.get("fields", ())))

    return [field["name"] for field in fields_of(table).values() if is_tagged(field)]
