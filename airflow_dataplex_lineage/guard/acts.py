"""What each known operator is about to do, read from its attributes alone.

Every task under the cluster policy loads this module, so it imports next to nothing, makes no call, and has plain
classes, which are much quicker to define than named tuples.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.errors import InputError


class Script:
    """SQL to run.

    :param job: A BigQuery job's ``query`` configuration, or ``None`` where the task's connection decides the dialect.
    """

    def __init__(self, text: str, job: Mapping[str, Any] | None) -> None:
        self.text, self.job = text, job


class Write:
    """A change to something in BigQuery that is made without SQL.

    :param effect: ``drop`` and ``expire`` break. ``reshape`` and ``replace`` (the rows too) may. ``update`` cannot.
    :param reference: A table id, or a REST reference to a dataset, table or routine. It may leave out the project.
    :param shape: What gives the new columns: a ``schema``, a ``query`` or a ``sourceTable``, as in a job.
    """

    def __init__(self, effect: str, reference: Any, shape: Mapping[str, Any] | None = None) -> None:
        self.effect, self.reference, self.shape = effect, reference, shape


class Files:
    """Objects in Cloud Storage to delete."""

    def __init__(self, bucket: str, objects: Sequence[str], prefixes: Sequence[str]) -> None:
        self.bucket, self.objects, self.prefixes = bucket, objects, prefixes


class Names:
    """What a registered operator removes, as targets in any accepted form."""

    def __init__(self, targets: object) -> None:
        self.targets = targets


if TYPE_CHECKING:
    Act = Script | Write | Files | Names
    Reader = Callable[[Any], list[Act]]

_registered: dict[type, Reader] = {}


def register(
    operator: type,
    *,
    targets: Callable[[Any], object] | None = None,
    sql: Callable[[Any], str | Sequence[str]] | None = None,
) -> None:
    """Teach ``guarded``, the cluster policy and ``lint`` what an operator and its subclasses destroy.

    :param targets: Given the rendered task, returns what it removes: one name or several, or nothing.
    :param sql: Given the rendered task, returns the GoogleSQL that it runs.
    """
    given = [function for function in (targets, sql) if function is not None]
    if not (isinstance(operator, type) and given and all(map(callable, given))):
        raise InputError("register() takes an operator's class, and a function of the task as targets=, sql= or both.")

    def read(task: Any) -> list[Act]:
        acts: list[Act] = [Names(names)] if targets and (names := targets(task)) else []
        return [*acts, Script(joined(sql(task)), {})] if sql else acts

    _registered[operator] = read


def reader_of(task: Any) -> Reader | None:
    """Return the function that reads this plain or mapped task, or ``None`` if its operator is not known."""
    operator = getattr(task, "operator_class", None)
    for cls in (operator if isinstance(operator, type) else type(task)).__mro__:
        if cls in _registered:
            return _registered[cls]
        if cls.__name__ == "DecoratedOperator":  # Such as @task.sql, whose SQL is not written until it executes.
            return None
        # By name, so that no provider is imported.
        if cls.__name__ in _READERS and cls.__module__.startswith("airflow.providers."):
            return _READERS[cls.__name__]
    return None


def deletes_files(reader: Reader) -> bool:
    """Tell whether this reads one of the Cloud Storage operators."""
    return reader in (_delete_objects, _delete_bucket)


def rest_fields(resource: object) -> dict[str, Any]:
    """Return part of a REST resource with its keys in camel case. Google's APIs take snake case too."""
    if not isinstance(resource, Mapping | None):
        raise InputError(f"Cannot read {str(resource)[:100]!r} as part of a BigQuery resource. Give a dictionary.")
    return {
        re.sub("_(.)", lambda match: match[1].upper(), key) if "_" in key else key: value
        for key, value in (resource or {}).items()
    }


def listed(value: Any) -> list[Any]:
    """Return an argument that may be one item, several or ``None`` as a list."""
    if value is None:
        return []
    return list(value) if isinstance(value, Sequence | set) and not isinstance(value, str) else [value]


def joined(statements: Any) -> str:
    """Make one script of a list, so that a DROP in one item is made good by a CREATE in the next."""
    return "\n;".join(map(_sql_text, listed(statements)))


def _sql_text(statement: Any) -> str:
    if hasattr(statement, "as_string"):  # Composed by psycopg.
        try:
            return str(statement.as_string(None))
        except (
            TypeError
        ):  # psycopg2 quotes a name only with a connection. A placeholder is unreadable, as it should be.
            parts = getattr(statement, "seq", None)
            return "".join(map(_sql_text, parts)) if parts else "%s"
    return statement.decode() if isinstance(statement, bytes) else str(statement)


def _execute_query(task: Any) -> list[Act]:
    return [Script(joined(task.sql), None)]


def _insert_job(task: Any) -> list[Act]:
    configuration = rest_fields(task.configuration)
    if configuration.get("dryRun") is True:
        return []
    acts: list[Act] = []
    for kind in ("query", "load", "copy"):
        job = rest_fields(configuration.get(kind))
        if kind == "query" and job:
            acts.append(Script(joined(job.get("query")), job))
        disposition = str(job.get("writeDisposition")).upper()
        if job.get("destinationTable") and disposition.startswith("WRITE_TRUNCATE"):
            effect = "replace" if disposition == "WRITE_TRUNCATE" else "update"  # WRITE_TRUNCATE_DATA keeps the schema.
            acts.append(Write(effect, job["destinationTable"], job))
    return acts


def _delete_table(task: Any) -> list[Act]:
    table = str(task.deletion_dataset_table)
    return [Write("update" if "$" in table else "drop", table)]  # A decorator names one partition.


def _delete_dataset(task: Any) -> list[Act]:
    # Without delete_contents, BigQuery itself refuses a dataset that holds anything.
    return [Write("drop" if task.delete_contents else "update", {"datasetId": task.dataset_id})]


def _delete_routine(task: Any) -> list[Act]:
    return [Write("drop", {"datasetId": task.dataset_id, "routineId": task.routine_id})]


def _update_table(task: Any) -> list[Act]:
    """Read an update or an upsert. The resource's own reference wins over the operator's arguments."""
    resource = rest_fields(task.table_resource)
    reference = {"datasetId": task.dataset_id, "tableId": getattr(task, "table_id", None)}
    reference |= resource.get("tableReference") or {}
    sent = rest_fields(dict.fromkeys(getattr(task, "fields", None) or resource)).keys()
    acts: list[Act] = [Write("update", reference)]
    if sent & {"expirationTime", "expires"} and resource.get("expirationTime") is not None:
        acts.append(Write("expire", reference))
    if sent & {"view", "viewQuery"} and (view := rest_fields(resource.get("view"))).get("query"):
        acts.append(Write("reshape", reference, view))
    elif "schema" in sent and resource.get("schema"):
        acts.append(Write("reshape", reference, {"schema": resource["schema"]}))
    return acts


def _update_schema(task: Any) -> list[Act]:
    # The hook merges the updates into the live schema, so no column can go.
    return [Write("update", {"datasetId": task.dataset_id, "tableId": task.table_id})]


def _update_dataset(task: Any) -> list[Act]:
    # A dataset's default expiry applies only to the tables that are created later.
    given = {key: value for key, value in (task.dataset_resource.get("datasetReference") or {}).items() if value}
    return [Write("update", {"datasetId": task.dataset_id} | given)]


def _delete_objects(task: Any) -> list[Act]:
    return [Files(task.bucket_name, listed(task.objects), listed(task.prefix) if task.objects is None else [])]


def _delete_bucket(task: Any) -> list[Act]:
    return [Files(task.bucket_name, [], [""])] if task.force else []


_READERS: dict[str, Reader] = {
    "BigQueryDeleteDatasetOperator": _delete_dataset,
    "BigQueryDeleteRoutineOperator": _delete_routine,
    "BigQueryDeleteTableOperator": _delete_table,
    "BigQueryInsertJobOperator": _insert_job,
    "BigQueryUpdateDatasetOperator": _update_dataset,
    "BigQueryUpdateTableOperator": _update_table,
    "BigQueryUpdateTableSchemaOperator": _update_schema,
    "BigQueryUpsertTableOperator": _update_table,
    "GCSDeleteBucketOperator": _delete_bucket,
    "GCSDeleteObjectsOperator": _delete_objects,
    "SQLExecuteQueryOperator": _execute_query,
}
