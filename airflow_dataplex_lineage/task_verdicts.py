"""Records a task's verdict in the state and in Airflow's metrics."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage._airflow import metrics
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.state import open_state
from airflow_dataplex_lineage.state.verdicts import VerdictLog
from airflow_dataplex_lineage.verdicts.record import details_of

log = logging.getLogger("airflow.task.dataplex_lineage")


def record(impact: Impact, context: Mapping[str, Any], connection: ApiSession) -> None:
    """Record a verdict, if this is a task. It never raises: the verdict alone decides the task."""
    _record(impact, context, lambda: connection)


def record_failure(error: Exception, context: Mapping[str, Any]) -> None:
    """Record as ``unknown`` an error that ``guard = warn`` let pass, since ``enforce`` would stop the task for it."""
    if not isinstance(error, compat.AirflowException | compat.AirflowFailException):  # These follow a recorded verdict.
        _record(None, context, lambda: connect(Settings.resolve(), in_task=True))


def _record(impact: Impact | None, context: Mapping[str, Any], connection: Callable[[], ApiSession]) -> None:
    if (task := context.get("task")) is None:
        return
    try:
        details = details_of(task.dag_id, task.task_id, impact)
        try:
            VerdictLog(open_state(connection())).append(details)
        finally:
            outcome = "allowed" if details["allowed"] else "warned" if details["went_ahead"] else "stopped"
            counts = {f"verdict.{details['verdict']}": 1, f"step.{outcome}": 1}
            metrics.count(counts, tags={"dag_id": task.dag_id, "task_id": task.task_id})
    except Exception as error:
        log.warning("This verdict was not recorded, so `dataplex-lineage verdicts` will not show it. %s", error)
