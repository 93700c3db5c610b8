"""An audit inside a task: the arguments that the check, the sensor and the guard share, and how a verdict ends it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage import auditing, compat, report
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.impact.waiver_sources import is_url
from airflow_dataplex_lineage.settings import OPTIONS, Settings, values


def is_blank(value: object) -> bool:
    """Tell whether an argument was left out, or is a template that had nothing to render."""
    return value is None or (isinstance(value, str) and value.strip() in ("", "None"))


def connection_for(arguments: Mapping[str, Any], context: Mapping[str, Any]) -> ApiSession:
    """Resolve the settings among a task's rendered arguments. A waiver file is found from the DAG's folder."""
    given = {key: value for key, value in arguments.items() if key in OPTIONS and not is_blank(value)}
    folder = getattr(context.get("dag"), "folder", None)
    if folder and given.get("waivers"):
        waivers = values.items(given["waivers"])
        given["waivers"] = [
            Path(folder, item) if isinstance(item, str | os.PathLike) and not is_url(item) else item for item in waivers
        ]
    if given.get("manifests"):
        given["manifests"] = [_beside_dag(file, context) for file in values.items(given["manifests"])]
    return connect(Settings.resolve(**given), in_task=True)


def _beside_dag(file: Any, context: Mapping[str, Any]) -> Any:
    folder = getattr(context.get("dag"), "folder", None)
    return Path(folder, file) if folder and "://" not in str(file) else file


def audit(connection: ApiSession, arguments: Mapping[str, Any], context: Mapping[str, Any]) -> Impact:
    """Audit the ``targets`` and the ``sql`` among a task's rendered arguments."""
    names = ("targets", "column", "sql", "default_dataset", "conn_id", "accept_unknown", "other_conn_ids")
    given = {name: arguments[name] for name in names if not is_blank(arguments.get(name))}
    files = (name for name in ("dbt", "dataform", "base") if not is_blank(arguments.get(name)))
    given |= {name: _beside_dag(arguments[name], context) for name in files}
    return auditing.run_audit(connection, context=context, **given)


def stop_unless_clear(impact: Impact) -> None:
    """Fail the task unless the step may go ahead. It is retried only if that could close a gap."""
    if not impact.may_proceed:
        failure = compat.AirflowException if impact.worth_retrying else compat.AirflowFailException
        raise failure(report.headline(impact))
