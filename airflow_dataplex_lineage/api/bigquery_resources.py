"""The parts of BigQuery's REST resources that an audit uses."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from google.cloud.bigquery import SchemaField

from airflow_dataplex_lineage.names import BigQueryName, canonical, sendable_dataset
from airflow_dataplex_lineage.sql import Column, columns_from_bigquery

Resource = dict[str, Any]
JOB_KINDS = ("query", "copy", "extract", "load")


class ForeignKey(NamedTuple):
    """What one of a table's foreign keys points at."""

    table: str
    columns: tuple[str, ...]
    """The columns of that table, in lower case."""


class TableInfo(NamedTuple):
    """A dataset, or something in one. A listing leaves the columns and the definition out."""

    name: str
    """The FQN, as BigQuery spells it."""
    kind: str
    """``table``, ``view``, ``materialized view``, ``external``, ``snapshot``, ``model``, ``routine`` or ``dataset``."""
    location: str
    """In lower case."""
    columns: tuple[str, ...] = ()
    """Dotted paths in lower case. A record is listed as well as its fields."""
    created: datetime | None = None
    definition: str | None = None
    """The SQL of a view, a materialized view or a routine."""
    ignores_case: bool = False
    """For a dataset: whether its name and its tables' names may be written in any letter case."""
    replicas: tuple[str, ...] = ()
    """For a dataset: the locations of its replicas, in lower case."""
    authorized: tuple[str, ...] = ()
    """For a dataset: the FQNs of the views, routines and whole datasets that it authorises to read it."""
    foreign_keys: tuple[ForeignKey, ...] = ()
    expires: datetime | None = None
    source_uris: tuple[str, ...] = ()
    """For an external table: the files that it reads, such as ``gs://lake/orders/*.parquet``."""
    schema: tuple[Column, ...] = ()
    """The columns with their types."""
    labels: tuple[tuple[str, str], ...] = ()


class Transfer(NamedTuple):
    """What a copy or an export job read and wrote."""

    job_id: str
    sources: tuple[str, ...]
    destination: str
    """The table that a copy wrote, as ``project.dataset.table``. The sources are written in the same way."""
    files: tuple[str, ...] = ()
    """The FQNs of what an export wrote."""


class RunningQuery(NamedTuple):
    """A query job that has not finished."""

    job_id: str
    location: str
    principal: str | None
    labels: dict[str, str]
    sql: str
    statement_type: str | None
    referenced: tuple[str, ...]
    destination: str | None
    """As ``project.dataset.table``, as are the referenced tables."""


def kind_of(table_type: str | None) -> str:
    """Return the :attr:`TableInfo.kind` for a table's ``type``, such as ``MATERIALIZED_VIEW``."""
    return (table_type or "table").lower().replace("_", " ")


def column_paths(fields: Iterable[Any], parent: str = "") -> Iterator[str]:
    """Yield a schema's columns and nested fields as dotted paths in lower case."""
    for field in fields:
        yield (path := parent + field.name.lower())
        yield from column_paths(field.fields, f"{path}.")


def created(resource: Resource) -> datetime | None:
    """Return when a resource was made, if it says."""
    return _time(resource.get("creationTime"))


def expires(resource: Resource) -> datetime | None:
    """Return when a table expires, if it does."""
    return _time(resource.get("expirationTime"))


def labels(resource: Resource) -> tuple[tuple[str, str], ...]:
    """Return a resource's labels as pairs of key and value."""
    return tuple(resource.get("labels", {}).items())


def _time(millis: str | None) -> datetime | None:
    return datetime.fromtimestamp(int(millis) / 1000, UTC) if millis else None


def _name(reference: Resource) -> BigQueryName:
    member = reference.get("tableId") or reference.get("modelId") or reference["routineId"]
    subtype = "routine" if "routineId" in reference else ""
    return BigQueryName(reference["projectId"], reference["datasetId"], member, subtype)


def _fqn(reference: Resource) -> str:
    return canonical(_name(reference).fqn)


def _table_id(reference: Resource) -> str:
    return re.sub("[$@].*", "", _name(reference).id)


def _file_fqn(uri: str) -> str:
    scheme, _, path = uri.partition("://")
    bucket, _, name = path.partition("/")
    return canonical(sendable_dataset(f"{scheme}://{bucket}", name).fqn)


def _authorized(entry: Resource) -> str | None:
    if dataset := entry.get("dataset", {}).get("dataset"):
        return BigQueryName(dataset["projectId"], dataset["datasetId"]).fqn
    member = entry.get("view") or entry.get("routine")
    return _name(member).fqn if member else None


def _foreign_key(key: Resource) -> ForeignKey:
    columns = tuple(pair["referencedColumn"].lower() for pair in key["columnReferences"])
    return ForeignKey(_fqn(key["referencedTable"]), columns)


def dataset_info(dataset: Resource) -> TableInfo:
    """Read a dataset."""
    reference = dataset["datasetReference"]
    return TableInfo(
        BigQueryName(reference["projectId"], reference["datasetId"]).fqn,
        "dataset",
        dataset["location"].lower(),
        created=created(dataset),
        ignores_case=bool(dataset.get("isCaseInsensitive")),
        replicas=tuple(replica["location"].lower() for replica in dataset.get("replicas", [])),
        authorized=tuple(filter(None, map(_authorized, dataset.get("access", [])))),
        labels=labels(dataset),
    )


def table_info(table: Resource) -> TableInfo:
    """Read a table or a view."""
    fields = map(SchemaField.from_api_repr, table.get("schema", {}).get("fields", []))
    return TableInfo(
        _fqn(table["tableReference"]),
        kind_of(table["type"]),
        table.get("location", "").lower(),
        tuple(column_paths(fields)),
        created(table),
        (table.get("view") or table.get("materializedView") or {}).get("query"),
        foreign_keys=tuple(map(_foreign_key, table.get("tableConstraints", {}).get("foreignKeys", []))),
        expires=expires(table),
        source_uris=tuple(table.get("externalDataConfiguration", {}).get("sourceUris", [])),
        schema=columns_from_bigquery(table.get("schema", {}).get("fields", [])),
        labels=labels(table),
    )


def model_info(model: Resource) -> TableInfo:
    """Read a model."""
    return TableInfo(_fqn(model["modelReference"]), "model", model.get("location", "").lower(), created=created(model))


def routine_info(routine: Resource) -> TableInfo:
    """Read a routine. Its location is left empty, because the resource has none."""
    body = routine.get("definitionBody") if routine.get("language", "SQL") == "SQL" else None
    return TableInfo(_name(routine["routineReference"]).fqn, "routine", "", created=created(routine), definition=body)


def transfer_of(job: Resource) -> Transfer | None:
    """Read a copy or an export job. Any other kind of job gives ``None``."""
    configuration, job_id = job.get("configuration", {}), job["jobReference"]["jobId"]
    if copy := configuration.get("copy"):
        sources = copy.get("sourceTables") or [copy["sourceTable"]]
        return Transfer(job_id, tuple(map(_table_id, sources)), _table_id(copy["destinationTable"]))
    if export := configuration.get("extract"):
        source, uris = export.get("sourceTable") or export["sourceModel"], export.get("destinationUris")
        return Transfer(job_id, (_table_id(source),), "", tuple(map(_file_fqn, uris or [export["destinationUri"]])))
    return None


def recreates_table(job: Resource) -> bool:
    """Tell whether a load, a copy or a query replaces its whole destination table, and creates it if it is missing."""
    kind, options = next((kind, job["configuration"][kind]) for kind in JOB_KINDS if kind in job["configuration"])
    format_has_schema = options.get("sourceFormat") in ("AVRO", "PARQUET", "ORC", "DATASTORE_BACKUP")
    return (
        options.get("writeDisposition") == "WRITE_TRUNCATE"
        and options.get("createDisposition") != "CREATE_NEVER"
        and "$" not in options.get("destinationTable", {}).get("tableId", "$")
        and bool(kind != "load" or format_has_schema or options.get("schema") or options.get("autodetect"))
    )


def running_query_of(job: Resource) -> RunningQuery | None:
    """Read an unfinished query job. A finished job, or one of another kind, gives ``None``."""
    configuration = job.get("configuration", {})
    if "query" not in configuration or (job.get("state") or job["status"]["state"]) == "DONE":
        return None
    query, statistics = configuration["query"], job.get("statistics", {}).get("query", {})
    written = query.get("destinationTable") or statistics.get("ddlTargetTable")
    return RunningQuery(
        job["jobReference"]["jobId"],
        job["jobReference"]["location"].lower(),
        job.get("user_email"),
        dict(configuration.get("labels") or {}),
        query["query"],
        statistics.get("statementType"),
        tuple(_table_id(table) for table in statistics.get("referencedTables", [])),
        _table_id(written) if written else None,
    )
