"""Adds an operation on BigQuery or Cloud Storage to a step."""

from __future__ import annotations

import dataclasses
import fnmatch
import functools
from collections.abc import Mapping
from typing import Any

from airflow_dataplex_lineage import auditing, sql
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.guard.audits import Audits
from airflow_dataplex_lineage.guard.operations import DeleteFiles, Opaque, Operation, RemoveTargets, RunSql, Write
from airflow_dataplex_lineage.guard.readers.rest import default_dataset_of, rest_fields
from airflow_dataplex_lineage.guard.step import Step
from airflow_dataplex_lineage.impact.replacements import Columns, Replacement
from airflow_dataplex_lineage.names import BigQueryName, Target, bigquery_name, is_container, parse_target
from airflow_dataplex_lineage.storage.bucket import Bucket
from airflow_dataplex_lineage.warehouses.bigquery import BigQueryWarehouse

_NAME_IT = "Write the names out, or name what it destroys in targets= and set accept_unknown=."


class GoogleReader:
    """Asks BigQuery about tables with the credentials of the task's own request, which can read all that its job reads.

    :param appends: The task's jobs so far that create their destination if it does not exist.
    """

    def __init__(self, audits: Audits, task: Any, appends: list[Write]) -> None:
        self._audits, self._task, self._appends = audits, task, appends
        self._credentials: Any = None

    def add(self, step: Step, operation: Operation, credentials: Any) -> None:
        """Add one operation. ``credentials`` are those of its request, if it is one."""
        self._credentials = credentials or self._credentials
        if isinstance(operation, Opaque):
            step.request.gaps.append(Gap(operation.reason, _NAME_IT))
        elif isinstance(operation, RemoveTargets):
            step.add_removed(auditing.read_targets(self._audits.settings, operation.targets))
        elif isinstance(operation, DeleteFiles):
            self._add_files(step, operation)
        elif isinstance(operation, RunSql):
            self._add_script(step, operation)
        elif isinstance(operation, Write):
            self._add_write(step, operation)
        self._find_work_tables(step)

    def warehouse_of(self, name: str) -> BigQueryWarehouse:
        """Return a warehouse that has looked nothing up yet, for asking about this table."""
        parts = bigquery_name(name)
        return self._warehouse(parts.project if parts else None)

    def _warehouse(self, project: str | None) -> BigQueryWarehouse:
        settings = self._audits.settings
        settings = dataclasses.replace(settings, project_id=project or settings.project_id)
        connection = (
            ApiSession(settings, lambda: self._credentials) if self._credentials else connect(settings, in_task=True)
        )
        return BigQueryWarehouse(connection, Deadline(settings.audit_timeout))

    def _project(self, operation: Operation) -> str | None:
        """Return the project that runs a job. Only a shell command or a registered operator leaves it out."""
        project = operation.project or getattr(self._task, "project_id", None)
        if not project and self._audits.identity:
            from airflow.providers.google.common.hooks.base_google import GoogleBaseHook  # Takes most of a second.

            project = GoogleBaseHook(**self._audits.identity).project_id
        return project or self._audits.settings.project_id

    def _scope(self, operation: Operation, job: Mapping[str, Any]) -> sql.BigQueryScope:
        return sql.BigQueryScope.of(*default_dataset_of(job, self._project(operation)))

    def _add_script(self, step: Step, script: RunSql) -> None:
        """Legacy SQL has no DDL, so reading it as GoogleSQL finds nothing."""
        job = {**(script.job or {}), "useLegacySql": False}
        warehouse = self._warehouse(self._project(script))
        probe = functools.partial(warehouse.query_columns, job=job, location=script.location)
        step.add_script(script.text, self._scope(script, job), warehouse, probe)
        if not script.project:
            step.request.gaps += auditing.wrong_project_gaps(script.text, step.request.changes, warehouse)

    def _add_write(self, step: Step, write: Write) -> None:
        name, _, partition, _ = self._target(write, write.reference)
        kind = "routine" if ":routine:" in name else "dataset" if is_container(name) else "table"
        is_breaking = write.effect in ("drop", "expire") and not partition
        warehouse = self._warehouse(self._project(write))
        if write.effect == "create":
            step.add_creations([name], warehouse)
            return
        change = sql.Change(0, write.effect, name, None, is_breaking, kind, partition=partition)
        step.request.changes.append(change._replace(lingers=write.effect == "expire", expires_at=write.expires_at))
        if is_breaking and "projectId" not in write.reference:
            step.request.gaps += auditing.wrong_project_gaps("", step.request.changes[-1:], warehouse)
        if write.effect == "replace" and not partition:
            step.request.created.add(name)
        kind = "view" if write.effect == "reshape" else kind
        if write.effect in ("replace", "reshape") and not partition and step.compares(name, kind):
            before = warehouse.schema(name)
            after = self._new_columns(write, warehouse) if before else None
            step.add_replacement(Replacement(name, kind, sql.dialect_named("bigquery"), before, after))
        elif write.effect == "replace" and not partition:
            step.add_creations([name], warehouse)

    def _new_columns(self, write: Write, warehouse: BigQueryWarehouse) -> Columns | None:
        shape = dict(write.shape or {})
        if query := shape.get("query"):
            if shape.get("useLegacySql") is None:  # Left out, it means legacy SQL.
                shape["useLegacySql"] = not query.lstrip().lower().startswith("#standardsql")
            return warehouse.query_columns(query, self._scope(write, shape), job=shape, location=write.location)
        if source := shape.get("sourceTable") or next(iter(shape.get("sourceTables") or ()), None):
            return warehouse.schema(self._target(write, source).name)
        fields = None if shape.get("hivePartitioningOptions") else shape.get("schema")  # Partition keys add columns.
        return (
            sql.columns_from_bigquery((fields.get("fields") if isinstance(fields, Mapping) else fields) or ()) or None
        )

    def _target(self, operation: Operation, reference: Any) -> Target:
        parts = {key: str(value) for key, value in rest_fields(reference).items() if value is not None}
        project = parts.get("projectId") or self._project(operation)
        if not project:
            raise InputError("The task does not say in which project it acts. Write the project in the name.")
        member = parts.get("tableId") or parts.get("modelId") or parts.get("routineId")
        subtype = "routine" if "routineId" in parts else ""
        return parse_target(BigQueryName(project, parts.get("datasetId", ""), member, subtype).fqn)

    def _find_work_tables(self, step: Step) -> None:
        """Look whether a job of this task created, by writing to it, a table that the step is about to remove."""
        removed = {change.target for change in step.request.audited_changes} - step.tables.work_tables
        for name in removed & {self._target(one, one.reference).name for one in self._appends} if removed else ():
            step.tables.note_created_since_start(name, self.warehouse_of(name).created(name))

    def _add_files(self, step: Step, files: DeleteFiles) -> None:
        paths = list(map(str, files.objects))
        url, warehouses = f"gs://{files.bucket}", step.warehouses
        try:
            for prefix in files.prefixes:
                listed = Bucket(url, warehouses.connection).list(str(prefix), warehouses.deadline)
                paths += [file.name for file in listed if fnmatch.fnmatchcase(file.name, f"{files.glob}*")]
        except ServiceError as error:
            if error.status != 404 or "" not in files.prefixes:  # Otherwise the whole bucket is to go, and already has.
                step.request.gaps.append(Gap.from_error(error))
        aliases = self._audits.settings.namespace_aliases
        step.add_removed((parse_target({"namespace": url, "name": path}, aliases=aliases) for path in paths), "file")
