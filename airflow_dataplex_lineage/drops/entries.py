"""One object in a drop, with its backup, and the SQL that saves it, drops it and brings it back."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from airflow_dataplex_lineage.api.bigquery import quoted
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name

#: Kinds whose rows are backed up, and kinds that are nothing but their definition.
WITH_ROWS = ("table", "snapshot")
DEFINED = ("view", "materialized view", "external", "routine")
KINDS = (*WITH_ROWS, *DEFINED, "dataset", "model")
#: The label that tells what a restore has made from someone else's object of the same name.
RESTORED_LABEL = "restored-from-drop"


def name_in_bigquery(fqn: str) -> BigQueryName:
    """Read an FQN that must be BigQuery's."""
    if name := bigquery_name(fqn):
        return name
    raise InputError(f"{fqn} is not a BigQuery table, view or dataset. Drop it with its own operator, in guarded().")


def path(fqn: str) -> str:
    """Write an FQN as a GoogleSQL identifier."""
    return quoted(*name_in_bigquery(fqn)[:3])


def literal(text: object) -> str:
    """Write a GoogleSQL string, whose escapes include all of JSON's but surrogate pairs."""
    return json.dumps(str(text), ensure_ascii=False)


@dataclass
class Entry:
    """An object that goes, or some columns of a table. A receipt stores these fields under the same names."""

    name: str
    kind: str
    location: str
    created: str
    """BigQuery's ``creationTime``, which tells this object from a later one of the same name."""
    columns: list[str] = field(default_factory=list)
    rows: int | None = None
    snapshot: str | None = None
    """The table that holds the rows: a snapshot or, where BigQuery allows no further one, a copy."""
    snapshot_expires: str | None = None
    definition: dict[str, Any] | None = None
    """The REST resource. For a table, only what a snapshot may not carry. ``None`` if there is no backup."""
    ddl: str | None = None
    grants: list[dict[str, Any]] | None = None
    """The IAM bindings of a table, view or routine. ``None`` in a receipt of version 0.1, which did not save them."""
    row_policies: list[str] = field(default_factory=list)
    """The ids of the table's row access policies, which its snapshot carries."""
    authorised_in: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    """For a view or routine: by dataset FQN, the ``access`` entries that let it read that dataset."""
    dropped_at: str | None = None

    def __str__(self) -> str:
        what = f"column{'s' * (len(self.columns) > 1)} {', '.join(self.columns)} of" if self.columns else self.kind
        return f"{what} {self.parts.id}"

    @property
    def parts(self) -> BigQueryName:
        """The name, taken apart."""
        return name_in_bigquery(self.name)

    @property
    def dataset(self) -> BigQueryName:
        """The dataset that holds it."""
        return BigQueryName(*self.parts[:2])

    @property
    def backup(self) -> BigQueryName:
        """The name of :attr:`snapshot`, taken apart."""
        return name_in_bigquery(str(self.snapshot))

    @property
    def restore_id(self) -> str:
        """The value of :data:`RESTORED_LABEL` while this entry is being restored."""
        return hashlib.sha256((self.snapshot or f"{self.name} {self.created}").encode()).hexdigest()[:16]

    def backup_sql(self, *, copy: bool = False) -> str:
        """Return the statement that saves the rows, as a snapshot or as a full copy."""
        made, how = ("TABLE", "COPY") if copy else ("SNAPSHOT TABLE", "CLONE")
        options = f"expiration_timestamp = TIMESTAMP {literal(self.snapshot_expires)}"
        return f"CREATE {made} {path(str(self.snapshot))} {how} {path(self.name)} OPTIONS({options})"

    def drop_columns_sql(self) -> str:
        """Return the one statement that drops all the columns or none."""
        return f"ALTER TABLE {path(self.name)} " + ", ".join(f"DROP COLUMN {quoted(name)}" for name in self.columns)

    def clone_sql(self, *, copy: bool = False, source: str | None = None) -> str:
        """Return the statement that brings a table back from its backup, or ``source``. It never overwrites."""
        kept = self.definition or {}
        labels = kept.get("labels", {}) | {RESTORED_LABEL: self.restore_id}
        options = [f"labels = [{', '.join(f'({literal(key)}, {literal(value)})' for key, value in labels.items())}]"]
        if "description" in kept:
            options.append(f"description = {literal(kept['description'])}")
        if "partition_expiration_days" in kept and self.kind == "table":
            options.append(f"partition_expiration_days = {float(kept['partition_expiration_days'])}")
        made, how = "TABLE" if self.kind == "table" else "SNAPSHOT TABLE", "COPY" if copy else "CLONE"
        source = path(str(source or self.snapshot))
        return f"CREATE {made} {path(self.name)} {how} {source} OPTIONS({', '.join(options)})"

    def way_back_sql(self) -> str | None:
        """Return SQL for a person to run. For columns it puts the old table beside the live one."""
        if self.definition is None:
            return None
        if self.columns:
            beside = self.parts._replace(table=f"{self.parts.table}_before_drop").fqn
            return f"CREATE TABLE {path(beside)} CLONE {path(str(self.snapshot))};"
        if "externalDatasetReference" in self.definition:
            source = self.definition["externalDatasetReference"]
            connection = ".".join(str(source.get("connection")).split("/")[1::2])
            options = f"external_source = {literal(source.get('externalSource'))}, location = {literal(self.location)}"
            using = f" WITH CONNECTION {quoted(connection)}" if connection else ""
            return f"CREATE EXTERNAL SCHEMA {path(self.name)}{using} OPTIONS({options});"
        if self.kind == "dataset":
            return f"CREATE SCHEMA {path(self.name)} OPTIONS(location = {literal(self.definition.get('location'))});"
        return f"{self.clone_sql()};" if self.snapshot else self.ddl and f"{self.ddl.rstrip().removesuffix(';')};"
