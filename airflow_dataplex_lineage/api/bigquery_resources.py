"""What we keep of BigQuery's resources, read from the objects of Google's client."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from google.cloud import bigquery

from airflow_dataplex_lineage.names import BigQueryName, canonical, sendable_dataset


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


class Transfer(NamedTuple):
    """What a copy or an export job read and wrote."""

    job_id: str
    created: datetime
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    """Canonical FQNs, as are the sources: a table, or files in Cloud Storage."""


def kind_of(table_type: str | None) -> str:
    """Put a table's type into the words of :attr:`TableInfo.kind`."""
    return (table_type or "table").lower().replace("_", " ")


def column_paths(fields: Iterable[Any], parent: str = "") -> Iterator[str]:
    """Yield a schema's columns and nested fields as dotted paths in lower case."""
    for field in fields:
        yield (path := parent + field.name.lower())
        yield from column_paths(field.fields, f"{path}.")


def _fqn(table: Any) -> str:
    name = getattr(table, "table_id", None) or table.model_id
    return canonical(BigQueryName(table.project, table.dataset_id, name).fqn)


def _file_fqn(uri: str) -> str:
    scheme, _, path = uri.partition("://")
    bucket, _, name = path.partition("/")
    return canonical(sendable_dataset(f"{scheme}://{bucket}", name).fqn)


def dataset_info(dataset: Any) -> TableInfo:
    """Read a dataset."""
    name, location = BigQueryName(dataset.project, dataset.dataset_id).fqn, (dataset.location or "").lower()
    return TableInfo(name, "dataset", location, created=dataset.created, ignores_case=dataset.is_case_insensitive)


def table_info(table: Any) -> TableInfo:
    """Read a table or a view."""
    location, columns = (table.location or "").lower(), tuple(column_paths(table.schema))
    definition = table.view_query or table.mview_query
    return TableInfo(_fqn(table), kind_of(table.table_type), location, columns, table.created, definition)


def model_info(model: Any) -> TableInfo:
    """Read a model."""
    return TableInfo(_fqn(model), "model", (model.location or "").lower(), created=model.created)


def routine_info(routine: Any) -> TableInfo:
    """Read a routine. It does not say where it is."""
    name = BigQueryName(routine.project, routine.dataset_id, routine.routine_id, "routine").fqn
    body = routine.body if routine.language in (None, "SQL") else None
    return TableInfo(name, "routine", "", created=routine.created, definition=body)


def transfer_of(job: Any) -> Transfer | None:
    """Read a copy or an export job. Any other kind of job gives ``None``."""
    if isinstance(job, bigquery.CopyJob):
        return Transfer(job.job_id, job.created, tuple(map(_fqn, job.sources)), (_fqn(job.destination),))
    if isinstance(job, bigquery.ExtractJob):
        # The API has an older field for a single URI, which the client does not read.
        uris = job.destination_uris or [job.to_api_repr()["configuration"]["extract"]["destinationUri"]]
        return Transfer(job.job_id, job.created, (_fqn(job.source),), tuple(map(_file_fqn, uris)))
    return None
