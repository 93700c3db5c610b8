"""Adds a task's impact report to Airflow's UI: as a tab on Airflow 3, and behind a link on both versions.

Every Airflow process loads this module, so whatever only the web server needs is imported when it asks.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus
from typing import Any

from airflow_dataplex_lineage._airflow import web
from airflow_dataplex_lineage.compat import AirflowPlugin
from airflow_dataplex_lineage.links import PAGE_PATH, AuditedTaskLink

_NAME = "dataplex_lineage"
_VERDICTS_PATH = "/dataplex-lineage/verdicts"


def _task_page(query: Mapping[str, str]) -> tuple[str, int]:
    from airflow_dataplex_lineage.task_page import task_page

    return task_page(query)


def _verdicts_page(query: Mapping[str, str], readable_dags: Collection[str]) -> tuple[str, int]:
    from airflow_dataplex_lineage.verdicts_page import verdicts_page

    return verdicts_page(query, readable_dags)


def _forbidden(_: Mapping[str, str]) -> tuple[str, int]:
    from airflow_dataplex_lineage.report.page import notice

    why = "It takes the right to read that DAG and its XComs. Ask an administrator of this Airflow, or sign in again."
    return notice("You may not read this report", why), HTTPStatus.FORBIDDEN


class _OnFirstUse:
    """A lazy attribute that works on the class too: Airflow reads a provider's plugin without instantiating it."""

    def __init__(self, build: Callable[[], list[Any]]) -> None:
        self._value = functools.cache(build)

    def __get__(self, instance: object, owner: type) -> Any:
        return self._value()


class DataplexLineagePlugin(AirflowPlugin):
    """Adds a task's page with its tab and link, and on Airflow 3 the page of all verdicts."""

    name = _NAME
    fastapi_apps: Any = _OnFirstUse(
        lambda: web.fastapi_apps(_NAME, PAGE_PATH, _task_page, _forbidden, {_VERDICTS_PATH: _verdicts_page})
    )
    flask_blueprints: Any = _OnFirstUse(lambda: web.flask_blueprints(_NAME, PAGE_PATH, _task_page))
    global_operator_extra_links: Any = [AuditedTaskLink()]  # noqa: RUF012
    external_views: Any = [  # noqa: RUF012
        {
            "name": "Impact",
            "destination": "task_instance",
            "url_route": "impact",
            # Relative, so that it follows the UI to whatever path it is served under.
            "href": PAGE_PATH[1:] + "?dag_id={DAG_ID}&run_id={RUN_ID}&task_id={TASK_ID}&map_index={MAP_INDEX}",
        },
        {
            "name": "Guard verdicts",
            "destination": "nav",
            "category": "browse",
            "url_route": "guard-verdicts",
            "href": _VERDICTS_PATH[1:],
        },
    ]
