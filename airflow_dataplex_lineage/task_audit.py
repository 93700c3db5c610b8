"""An audit inside a task: the arguments that the check, the sensor and the guard share, and how a verdict ends it."""

from __future__ import annotations

import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage import compat, report, sql, task_reports
from airflow_dataplex_lineage.auditing import build_request
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.guard.acts import listed
from airflow_dataplex_lineage.impact.request import AuditRequest, DagRun
from airflow_dataplex_lineage.settings import OPTIONS, Settings, values

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.connection import Connection
    from airflow_dataplex_lineage.impact.result import Impact

# Where the checks, copies, exports and SQL operators name their tables.
_UNLABELLED_READS = (
    "sql",
    "table",
    "source_project_dataset_table",
    "source_project_dataset_tables",
    "destination_project_dataset_table",
)


def is_blank(value: object) -> bool:
    """Tell whether an argument was left out, or is a template that had nothing to render."""
    return value is None or (isinstance(value, str) and value.strip() in ("", "None"))


def connection_for(arguments: Mapping[str, Any], context: Mapping[str, Any]) -> Connection:
    """Resolve the settings among a task's rendered arguments. A waiver file is found from the DAG's folder."""
    given = {key: value for key, value in arguments.items() if key in OPTIONS and not is_blank(value)}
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
    if run is None or not run.start_date:
        return None
    words = functools.cache(
        lambda: {
            word
            for value in rendered_upstream(context, _UNLABELLED_READS)
            for text in listed(value)
            for word in sql.identifiers(str(text))
        }
    )
    return DagRun(run.dag_id, run.start_date, lambda table: sql.mentions(words(), table))


def rendered_upstream(
    context: Mapping[str, Any], fields: Sequence[str], wanted: Callable[[Any], bool] = lambda _: True
) -> Iterator[Any]:
    """Yield these fields of the tasks upstream, as this run renders them. One that cannot be rendered is left out."""
    for task in filter(wanted, context["task"].get_flat_relatives(upstream=True) if "task" in context else ()):
        for value in filter(None, (getattr(task, name, None) for name in fields)):
            with contextlib.suppress(Exception):  # A template can raise anything.
                theirs: Any = copy.copy(context)
                theirs["task"] = task
                theirs["params"] = {**task.params, **(getattr(context.get("dag_run"), "conf", None) or {})}
                yield task.render_template(value, theirs)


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
