"""The requests that Airflow's own operators will send, as far as their attributes tell before they run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow_dataplex_lineage.guard.operations import Operation, RunSql, Write
from airflow_dataplex_lineage.guard.readers.operators import classes_of, declared_by, is_registered, joined
from airflow_dataplex_lineage.guard.readers.rest import read_job, read_update, rest_fields


class RunShell(Operation):
    """Run a shell script, which may be the name of a template file."""

    def __init__(self, text: str) -> None:
        self.text = text


def reader_of(task: Any) -> Callable[[Any], list[Operation]] | None:
    """Return the function that reads this plain or mapped task, or ``None`` if its operator is not known."""
    if is_registered(task):
        return declared_by
    names = [cls.__name__ for cls in classes_of(task)]
    if "DecoratedOperator" in names:  # Such as @task.sql, whose SQL is not written until it executes.
        return None
    return next((_READERS[name] for name in names if name in _READERS), None)


def _delete_table(task: Any) -> list[Operation]:
    table = str(task.deletion_dataset_table)
    return [] if "$" in table else [Write("drop", table)]  # A decorator names one partition.


def _update_table(task: Any) -> list[Operation]:
    """Read an update or an upsert. The resource's own reference wins over the operator's arguments."""
    resource = rest_fields(task.table_resource)
    reference = {"datasetId": task.dataset_id, "tableId": getattr(task, "table_id", None)}
    sent = rest_fields(dict.fromkeys(getattr(task, "fields", None) or resource))
    expiry = resource.get("expirationTime") if sent.keys() & {"expirationTime", "expires"} else None
    return read_update(reference | (resource.get("tableReference") or {}), {"expirationTime": expiry})


_READERS: dict[str, Callable[[Any], list[Operation]]] = {
    "BashOperator": lambda task: [RunShell(str(task.bash_command))],
    "BigQueryDeleteDatasetOperator": lambda task: (
        [Write("drop", {"datasetId": task.dataset_id})] if task.delete_contents else []
    ),
    "BigQueryDeleteRoutineOperator": lambda task: [
        Write("drop", {"datasetId": task.dataset_id, "routineId": task.routine_id})
    ],
    "BigQueryDeleteTableOperator": _delete_table,
    "BigQueryInsertJobOperator": lambda task: read_job(task.configuration),
    "BigQueryUpdateTableOperator": _update_table,
    "BigQueryUpsertTableOperator": _update_table,
    "GCSDeleteBucketOperator": declared_by,
    "GCSDeleteObjectsOperator": declared_by,
    "SQLExecuteQueryOperator": lambda task: [RunSql(joined(task.sql), None)],
}
