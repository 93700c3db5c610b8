"""Builds an audit from a user's arguments and runs it. The command, the hook and every task come through here."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from airflow_dataplex_lineage import sql as sql_reader
from airflow_dataplex_lineage._airflow import connections
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.drops.receipts import receipts_for
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.impact.audit import audit
from airflow_dataplex_lineage.impact.project_review import File, add_project
from airflow_dataplex_lineage.impact.replacements import compare_script, replaced_by
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.names import BigQueryName, Target, bigquery_name, parse_targets
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.task_run import TaskRun
from airflow_dataplex_lineage.warehouses import Database, Warehouse, Warehouses


def run_audit(
    connection: ApiSession,
    *,
    targets: object = None,
    column: str | Iterable[str] | None = None,
    sql: str | Iterable[str] | None = None,
    default_dataset: str | None = None,
    conn_id: str | None = None,
    dbt: File | None = None,
    dataform: File | None = None,
    base: File | None = None,
    accept_unknown: str | None = None,
    context: Mapping[str, Any] | None = None,
    other_conn_ids: Sequence[str] = (),
    each_alone: bool = False,
) -> Impact:
    """Audit the targets, and all that the SQL destroys or changes.

    :param conn_id: The database that completes short names and runs the SQL. Without it, that is BigQuery.
    :param dbt: A compiled dbt project, whose next run is audited. ``dataform`` is the same for Dataform.
    :param base: The same project as production has it. Without one, it is compared with the warehouse.
    :param context: Airflow's context, in a task.
    :param other_conn_ids: Connections to try for a target's database, besides those of the task's DAG.
    :param each_alone: Judge each target as if the others stayed.
    """
    scripts = [sql] if isinstance(sql, str) else list(sql or ())
    project = dbt or dataform
    if (dbt and dataform) or (base and not project):
        raise InputError("Give one project, as dbt or dataform. A base is the same project as production has it.")
    if not (targets or project or any(script.strip() for script in scripts)):
        raise InputError("There is nothing to audit, and that is no reason to go on. Give targets or SQL.")
    if column and not targets:
        raise InputError("A column narrows targets, and none is given. The columns in SQL are found without it.")
    task = TaskRun.from_context(context or {})
    request = AuditRequest(audit_all_changes=True, accept_unknown=accept_unknown, task=task, each_alone=each_alone)
    with open_warehouses(connection, context, other_conn_ids) as warehouses:
        database = open_database(warehouses, conn_id) if conn_id else None
        try:
            if targets:
                request.targets += read_targets(connection.settings, targets, column, database)
            for script in scripts:
                _add_script(request, warehouses, script, database, default_dataset)
            if project:
                add_project(request, warehouses, "dbt" if dbt else "dataform", project, base)
        except ServiceError as error:
            request.gaps.append(Gap.from_error(error))
        if request.is_empty and not (project or request.compared):
            request.notes.append("The SQL destroys nothing.")
        return run_request(request, warehouses)


def run_request(request: AuditRequest, warehouses: Warehouses) -> Impact:
    """Audit a step that the caller has already read, as the guard does."""
    return audit(request, warehouses, functools.partial(receipts_for, warehouses.connection))


def open_warehouses(
    connection: ApiSession, context: Mapping[str, Any] | None = None, conn_ids: Sequence[str] = ()
) -> Warehouses:
    """Return the warehouses of one audit. A target's database is looked for among the connections of the DAG."""

    def databases() -> Iterable[Database]:
        wanted = [*conn_ids, *connections.conn_ids_of_dag(context or {})]
        return map(Database.from_hook, connections.database_hooks(wanted))

    return Warehouses(connection, databases)


def open_database(warehouses: Warehouses, conn_id: str) -> Warehouse:
    """Return the warehouse behind an Airflow connection."""
    return warehouses.open_database(Database.from_hook(connections.database_hook(conn_id)))


def read_targets(
    settings: Settings, targets: object, column: str | Iterable[str] | None = None, database: Warehouse | None = None
) -> list[Target]:
    """Read targets in any accepted form, named as the transport would name them.

    :param database: Completes short names, such as ``public.orders``. It may raise ``ServiceError``.
    """
    if database:
        several = isinstance(targets, list | tuple | set) and not isinstance(targets, Target)
        given: Any = targets if several else [targets]
        targets = [database.complete(one) if isinstance(one, str) and ":" not in one else one for one in given]
    return parse_targets(targets, project=settings.project_id, columns=column, aliases=settings.namespace_aliases)


def _add_script(
    request: AuditRequest, warehouses: Warehouses, text: str, database: Warehouse | None, default_dataset: str | None
) -> None:
    project = warehouses.connection.settings.project_id
    scope = database.sql_scope(default_dataset) if database else sql_reader.BigQueryScope.of(project, default_dataset)
    if scope is None:
        raise InputError("That connection runs no SQL. Give conn_id a database's connection.")
    if not warehouses.may_ask:
        request.add_script(sql_reader.find_changes(text, scope))
        return
    warehouse = database or warehouses.named("bigquery")
    script = warehouse.read_script(text, scope)
    request.add_script(script)
    for replacement in compare_script(text, script, scope, warehouse, replaced_by(script)):
        request.add_replacement(replacement)
        if replacement.after is not None and not replacement.differences:
            request.notes.append(f"The replacement of {replacement.name} loses no column.")
    request.gaps += wrong_project_gaps(text, script.changes, warehouse)


def wrong_project_gaps(text: str, changes: Iterable[sql_reader.Change], warehouse: Warehouse) -> list[Gap]:
    """A name that is gone is harmless. But SQL that names no project may run in another, where the name does exist."""
    project = warehouse.settings.project_id
    if any(f"{project}{mark}" in text for mark in (".", "`.", ":")):
        return []
    names = (bigquery_name(change.target) for change in changes if change.breaking)
    datasets = {BigQueryName(*name[:2]).fqn: name for name in names if name and name.project == project}
    return [
        Gap(
            f"Project {project} has no dataset {datasets[dataset].dataset}, so the SQL may be meant for another.",
            "Write the project in the SQL's names.",
        )
        for dataset in sorted(warehouse.missing(datasets) if datasets else ())
    ]
