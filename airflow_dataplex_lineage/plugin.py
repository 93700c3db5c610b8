"""Serves a task's impact report from XCom: as a tab on Airflow 3, and behind the task's link on both versions.

Every Airflow process loads this module, so whatever only the web server needs is imported when it asks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from airflow_dataplex_lineage._airflow import web
from airflow_dataplex_lineage.compat import AirflowPlugin
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.task_reports import PAGE_KEY, PAGE_PATH, SUMMARY_KEY

_NAME = "dataplex_lineage"


def _report_page(read_xcom: Callable[[str], Any]) -> tuple[str, int]:
    from airflow_dataplex_lineage.report import impact_from_json
    from airflow_dataplex_lineage.report.page import notice, page

    summary = read_xcom(SUMMARY_KEY)
    if summary is None:
        why = "A report appears here once an impact check, an impact sensor or a guard has audited this task's targets."
        return notice("This task has no impact report", why), HTTPStatus.NOT_FOUND
    if not isinstance(summary, dict):
        why = "This task's XCom is kept outside Airflow's database, or holds no report. The task's log has the verdict."
        return notice("The report cannot be shown", why), HTTPStatus.NOT_FOUND
    try:
        fuller = read_xcom(PAGE_KEY) if summary.get("cut") else None
        impact = impact_from_json(fuller if isinstance(fuller, dict) else summary)
    except InputError as error:
        return notice("The report cannot be shown", str(error)), HTTPStatus.UNPROCESSABLE_ENTITY
    return page(impact, summary.get("report")), HTTPStatus.OK


class _OnFirstUse:
    """A lazy attribute that works on the class too: Airflow reads a provider's plugin without instantiating it."""

    def __init__(self, build: Callable[[str, str, web.XComPage], list[Any]]) -> None:
        self._value = functools.cache(lambda: build(_NAME, PAGE_PATH, _report_page))

    def __get__(self, instance: object, owner: type) -> Any:
        return self._value()


class DataplexLineagePlugin(AirflowPlugin):
    """Adds the page and its tab."""

    name = _NAME
    fastapi_apps: Any = _OnFirstUse(web.xcom_page_apps)
    flask_blueprints: Any = _OnFirstUse(web.xcom_page_blueprints)
    external_views: Any = [  # noqa: RUF012
        {
            "name": "Impact",
            "destination": "task_instance",
            "url_route": "impact",
            # Relative, so that it follows the UI to whatever path it is served under.
            "href": PAGE_PATH[1:] + "?dag_id={DAG_ID}&run_id={RUN_ID}&task_id={TASK_ID}&map_index={MAP_INDEX}",
        }
    ]
