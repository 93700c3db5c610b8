"""Serves a page in Airflow's web UI, to those who may read a DAG's XComs."""

from __future__ import annotations

import importlib
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from airflow.providers.common.compat import sdk
from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

XComPage = Callable[[Callable[[str], Any]], tuple[str, int]]
"""Given a way to read one task instance's XComs by key, returns HTML and an HTTP status."""
_PAGE_HEADERS = {"Cache-Control": "no-store"}


def web_root() -> str:
    """Return the path under which Airflow's UI is served, with no slash at its end."""
    base_url = sdk.conf.get("api" if AIRFLOW_V_3_0_PLUS else "webserver", "base_url", fallback="")
    return urlsplit(base_url or "").path.rstrip("/")


def xcom_page_apps(name: str, path: str, page: XComPage) -> list[Any]:
    """Return a plugin's ``fastapi_apps``, which serve a page on Airflow 3 to those who may read that DAG's XComs."""
    if not AIRFLOW_V_3_0_PLUS:
        return []
    from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
    from airflow.api_fastapi.core_api.security import requires_access_dag
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session
    from fastapi import Depends, FastAPI, Query
    from fastapi.responses import HTMLResponse

    app = FastAPI(openapi_url=None)
    prefix, _, route = path.rpartition("/")

    # Airflow checks the `dag_id` in the query. It takes an empty one, or "~", to mean "any DAG".
    @app.get(f"/{route}", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))])
    def serve(run_id: str, task_id: str, dag_id: str = Query(pattern=r"^[^~]+$"), map_index: str = "") -> Any:
        # The UI leaves its placeholder as it is for a task that is not mapped.
        index = int(map_index) if re.fullmatch(r"[0-9]{1,9}", map_index) else -1

        def read(key: str) -> Any:
            query = XComModel.get_many(run_id=run_id, key=key, task_ids=task_id, dag_ids=dag_id, map_indexes=index)
            with create_session() as session:
                row = session.scalars(query).first()
                # Like Airflow's own API, this neither builds objects from a task's value nor calls an XCom backend.
                value = row.value if row else None
            return json.loads(value) if isinstance(value, str) and value.startswith("{") else value

        return HTMLResponse(*page(read), headers=_PAGE_HEADERS)

    return [{"name": name, "app": app, "url_prefix": prefix}]


def xcom_page_blueprints(name: str, path: str, page: XComPage) -> list[Any]:
    """Return a plugin's ``flask_blueprints``, which do on Airflow 2 what ``xcom_page_apps`` does on 3."""
    if AIRFLOW_V_3_0_PLUS:
        return []
    flask, auth = importlib.import_module("flask"), importlib.import_module("airflow.www.auth")

    def serve() -> Any:
        query = flask.request.args
        place = {key: query.get(key) or flask.abort(400) for key in ("dag_id", "run_id", "task_id")}
        map_index = query.get("map_index", -1, type=int)
        return *page(lambda key: sdk.XCom.get_one(key=key, map_index=map_index, **place)), _PAGE_HEADERS

    blueprint = flask.Blueprint(name, __name__)
    blueprint.add_url_rule(path, view_func=auth.has_access_dag("GET", auth.DagAccessEntity.XCOM)(serve))
    return [blueprint]
