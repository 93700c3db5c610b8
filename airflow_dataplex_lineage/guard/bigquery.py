"""Adds what a BigQuery task destroys to its step. A replacement's columns are compared with the live ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.guard.acts import Write, rest_fields
from airflow_dataplex_lineage.guard.step import UNKNOWN, Step
from airflow_dataplex_lineage.names import BigQueryName, Target, bigquery_name, parse_target, split_table_id


def scope_of(job: Mapping[str, Any], project: str | None) -> sql.BigQueryScope:
    """Return what completes short names in a query job that runs in this project."""
    job = rest_fields(job)
    properties = {item.get("key"): item.get("value") for item in job.get("connectionProperties") or ()}
    default = rest_fields(job.get("defaultDataset"))
    *home, dataset = split_table_id(str(default.get("datasetId") or properties.get("dataset_id") or "")) or [""]
    dataset_project = home[0] if home else default.get("projectId")
    return sql.BigQueryScope(properties.get("dataset_project_id") or project, dataset or None, dataset_project)


def add_script(step: Step, text: str, job: Mapping[str, Any]) -> None:
    """Add a GoogleSQL script. Legacy SQL has no DDL, so reading it as GoogleSQL finds nothing."""
    scope = scope_of(job, UNKNOWN)
    if not step.concerns(text, scope):
        return
    offline = sql.find_changes(text, scope, strict=False)
    if offline.unreadable or step.replacements(offline) or any(UNKNOWN in change.target for change in offline.changes):
        scope = scope_of(job, step.project)  # Finding the project may take a call for credentials.
    read = step.warehouses.named("bigquery").read_script if step.warehouses.may_ask else sql.find_changes
    try:
        script = read(text, scope, strict=False)
    except ServiceError as error:
        step.request.gaps.append(Gap.from_error(error))
        return
    step.request.add_script(script)
    for change in step.replacements(script):
        shape = {**job, "query": change.query, "useLegacySql": False} if change.query else {}
        _compare(step, change.target, shape, change.scope if isinstance(change.scope, sql.BigQueryScope) else scope)


def add_write(step: Step, write: Write) -> None:
    """Add a change that is made through the API."""
    breaking = write.effect in ("drop", "expire")
    if not (breaking or step.guard.routine or (write.effect != "update" and not step.lineage_only)):
        return
    target = _target(step, write.reference)
    step.add_removed([target], breaking=breaking)
    if not (breaking or step.guard.routine or target.partition):
        shape = dict(write.shape or {})
        if shape.get("query") and shape.get("useLegacySql") is None:  # Left out, it means legacy SQL.
            shape["useLegacySql"] = not shape["query"].lstrip().lower().startswith("#standardsql")
        _compare(step, target.name, shape, scope_of(shape, step.project))


def _target(step: Step, reference: Any) -> Target:
    if not isinstance(reference, Mapping):
        text = str(reference)
        return parse_target(text, project=_project(step) if len(split_table_id(text)) == 2 else None)
    parts = {key: str(value) for key, value in rest_fields(reference).items() if value is not None}
    project, dataset = parts.get("projectId") or _project(step), parts.get("datasetId", "")
    if routine := parts.get("routineId"):
        return parse_target(BigQueryName(project, dataset, routine, "routine").fqn)
    return parse_target(BigQueryName(project, dataset, parts.get("tableId")).fqn)


def _project(step: Step) -> str:
    if not step.project:
        raise InputError(
            "The task leaves out the project of what it changes, and its connection gives no project id. "
            "Write the project in the name, or set the operator's project_id."
        )
    return step.project


def _compare(step: Step, table: str, shape: Mapping[str, Any], scope: sql.BigQueryScope) -> None:
    """Add the columns that a table or view has now and will not have."""
    name = bigquery_name(table)
    if step.lineage_only or not name:
        return
    if not any(shape.get(key) for key in ("query", "schema", "sourceTable", "sourceTables")):
        step.note_not_compared(table, "they are not known until the job runs")
        return
    from airflow_dataplex_lineage.api.bigquery import BigQueryApi

    warehouse = BigQueryApi(step.connection_as_task(step.project or name.project))
    deadline = Deadline(step.settings.audit_timeout)
    try:
        live = warehouse.describe(table, deadline)
        if live is None or not live.columns:
            return
        if query := shape.get("query"):
            columns = warehouse.columns_of(query, scope, deadline, location=step.location, configuration=shape)
        elif schema := shape.get("schema"):
            columns = list(_paths(schema.get("fields") or () if isinstance(schema, Mapping) else schema))
        else:
            source = _target(step, shape.get("sourceTable") or shape["sourceTables"][0])
            columns = list((warehouse.describe(source.name, deadline) or live).columns)
    except ServiceError as error:
        # A statement that needs the script's variables, or a table that the script builds, cannot run by itself.
        if error.status in (400, 404) and not error.transient:
            step.note_not_compared(table, error.cause)
        else:
            step.request.gaps.append(Gap.from_error(error))
        return
    step.add_vanishing(live.name, live.columns, columns)


def _paths(fields: Iterable[Mapping[str, Any]], parent: str = "") -> Iterator[str]:
    for field in fields:
        yield (path := parent + field["name"].lower())
        yield from _paths(field.get("fields") or (), f"{path}.")
