"""The page in Airflow that shows a task's latest audit, and says which try it is from."""

from __future__ import annotations

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from airflow_dataplex_lineage._airflow.web import TaskKey, TaskState, read_state, read_xcom
from airflow_dataplex_lineage._airflow.xcom_keys import PAGE_KEY, SUMMARY_KEY, is_report
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.report import impact_from_json, wording
from airflow_dataplex_lineage.report.page import TaskBanner, notice, page

_ENDED = ("success", "failed", "skipped", "upstream_failed", "removed")
# In these states the task is not on the try that left its XComs, even if Airflow has yet to count a new one.
_BETWEEN_TRIES = (None, "up_for_retry", "restarting", "upstream_failed", "removed")
_EARLIER_TRIES = 5


def task_page(query: Mapping[str, str]) -> tuple[str, int]:
    """Return the page and its HTTP status. With ``poll`` in the query, return only the page's current version."""
    task = TaskKey.from_query(query)
    if task is None:
        why = "It must name a dag_id, a run_id and a task_id. Open the report from the task's own page."
        return notice("This address names no task", why), HTTPStatus.BAD_REQUEST
    now = read_state(task)
    if now is None and " " in task.run_id:  # On Airflow 2.11.0, signing in turns an address's "+" into a space.
        task = task._replace(run_id=task.run_id.replace(" ", "+"))
        now = read_state(task)
    document = _latest_report(task, now) if now else None
    version = repr((now, document and [document.get(key) for key in ("try_number", "checked_at", "verdict")]))
    if "poll" in query:
        return TaskBanner([], version).digest, HTTPStatus.OK
    banner = TaskBanner(_names(task, now), version)
    if now is None:
        why = "Its run may have been deleted, and its report with it. For a mapped task, open one of its instances."
        return notice("Airflow has no such task instance", why, banner), HTTPStatus.NOT_FOUND
    if document is None:
        return notice(*_why_no_report(task, now), banner), HTTPStatus.NOT_FOUND
    try:
        impact = impact_from_json(document)
    except InputError as error:
        return notice("The report cannot be shown", str(error), banner), HTTPStatus.UNPROCESSABLE_ENTITY
    return page(impact, document.get("report"), banner._replace(alert=_alert(impact, document, now))), HTTPStatus.OK


def has_report(task: TaskKey) -> bool:
    """Tell whether the page has an audit to show."""
    now = read_state(task)
    return bool(now and _latest_report(task, now))


def _latest_report(task: TaskKey, now: TaskState) -> dict[str, Any] | None:
    """Return the latest try's report. While a new try has yet to audit, return that of the try before it."""
    document = read_xcom(task, PAGE_KEY)
    if is_report(document) and "try_number" in document:
        return dict(document)
    if is_report(summary := read_xcom(task, SUMMARY_KEY)):  # Release 0.1 pushed a page only for a large audit.
        return {**summary, **(document if is_report(document) else {})}
    earlier = range(now.try_number, 0, -1)[: _EARLIER_TRIES + 1] if now.state not in _ENDED else ()
    return next(filter(is_report, (read_xcom(task, PAGE_KEY, number) for number in earlier)), None)


def _names(task: TaskKey, now: TaskState | None) -> list[tuple[str, str]]:
    index = f" [{task.map_index}]" if task.map_index >= 0 else ""
    names = [("DAG", task.dag_id), ("Run", task.run_id), ("Task", task.task_id + index)]
    if now and now.try_number:
        names.append(("Try", str(now.try_number)))
    return [*names, ("State", _state(now))] if now else names


def _state(now: TaskState) -> str:
    return (now.state or "not yet scheduled").replace("_", " ")


def _alert(impact: Impact, document: Mapping[str, Any], now: TaskState) -> str:
    """Say what a reader must know before taking the verdict as the last word."""
    audited = document.get("try_number", now.try_number)
    if audited != now.try_number or now.state in _BETWEEN_TRIES:
        follows = "" if now.state in _ENDED else " This page will show the next audit when it is made."
        return f"This is the audit of try {audited}. The task is now {_state(now)}.{follows}"
    if document.get("waiting") and now.state not in _ENDED:
        return f"The sensor is waiting for {wording.awaited(impact)}."
    return ""


def _why_no_report(task: TaskKey, now: TaskState) -> tuple[str, str]:
    if read_xcom(task, PAGE_KEY) is not None:
        why = "A custom XCom backend keeps it outside Airflow's database. The task's log has the verdict."
        return "The report cannot be shown", why
    why = "A report appears here when an impact check, an impact sensor or the guard audits something in this task."
    if read_xcom(task, SUMMARY_KEY) is not None:
        why += f" The task has an XCom called {SUMMARY_KEY}, but that is not a report."
    if now.state in _ENDED:
        return f"Try {now.try_number} made no audit" if now.try_number else "This task did not run", why
    return "This task has made no audit yet", why
