"""An audit inside a task: the arguments that the check, the sensor and the guard share, and how a verdict ends it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage import compat, report, task_reports
from airflow_dataplex_lineage.auditing import build_request
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.impact.request import AuditRequest, DagRun
from airflow_dataplex_lineage.settings import OPTIONS, Settings, values

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.connection import Connection
    from airflow_dataplex_lineage.impact.result import Impact


def connection_for(arguments: Mapping[str, Any], context: Mapping[str, Any]) -> Connection:
    """Resolve the settings among a task's rendered arguments. A waiver file is found from the DAG's folder."""
    given = {key: value for key, value in arguments.items() if key in OPTIONS}
    folder = getattr(context.get("dag"), "folder", None)
    if folder and given.get("waivers"):
        waivers = values.items(given["waivers"])
        given["waivers"] = [Path(folder, item) if isinstance(item, str | os.PathLike) else item for item in waivers]
    return connect(Settings.resolve(**given), in_task=True)


def request_for(connection: Connection, arguments: Mapping[str, Any], context: Mapping[str, Any]) -> AuditRequest:
    """Ask about the ``targets`` and the ``sql`` among a task's rendered arguments."""
    shared = {key: arguments.get(key) for key in ("targets", "column", "default_dataset", "accept_unknown")}
    request = build_request(connection, scripts=arguments.get("sql"), **shared)
    request.dag_run = dag_run_of(context)
    return request


def dag_run_of(context: Mapping[str, Any]) -> DagRun | None:
    """Return the run that a task belongs to."""
    run = context.get("dag_run")
    return DagRun(run.dag_id, run.start_date) if run is not None and run.start_date else None


def publish(impact: Impact, settings: Settings, context: Mapping[str, Any], report_path: str | None) -> dict[str, Any]:
    """Log the result, write its report and push its summary to XCom. Return the summary."""
    return task_reports.publish(
        impact, context, report_path=report_path, reports_folder=settings.reports, gcp_conn_id=settings.gcp_conn_id
    )


def stop_unless_clear(impact: Impact) -> None:
    """Fail the task unless the step may go ahead. It is retried only if that could close a gap."""
    if not impact.may_proceed:
        failure = compat.AirflowException if impact.worth_retrying else compat.AirflowFailException
        raise failure(report.headline(impact))
