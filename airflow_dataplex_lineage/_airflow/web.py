"""Serves a page about a task instance from Airflow's web server: FastAPI on Airflow 3, and Flask on Airflow 2.

Every Airflow process loads the plugin, so each function imports the web framework and the models for itself.
"""

from __future__ import annotations

import importlib
import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from airflow.providers.common.compat import sdk
from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

Page = Callable[[Mapping[str, str]], tuple[str, int]]
"""Given a request's query, returns HTML and an HTTP status."""
Overview = Callable[[Mapping[str, str], Collection[str]], tuple[str, int]]
"""Like a page, and also given the ids of the DAGs that the viewer may read."""
_HEADERS = {"Cache-Control": "no-store"}


class TaskKey(NamedTuple):
    """Identifies a task instance, whichever try it is on."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int

    @classmethod
    def from_query(cls, query: Mapping[str, str]) -> TaskKey | None:
        """Read a page's query. Return ``None`` if it does not name one task instance."""
        dag_id, run_id, task_id, index = (query.get(name, "") for name in cls._fields)
        # Airflow's check of access takes an empty DAG id, or "~", to mean "any DAG".
        if not (re.fullmatch(r"[\w.-]+", dag_id) and run_id and task_id):
            return None
        # For a task that is not mapped, the UI leaves its placeholder for the index as it is.
        return cls(dag_id, run_id, task_id, int(index) if re.fullmatch(r"[0-9]{1,9}", index) else -1)


class TaskState(NamedTuple):
    """Where a task instance stands now."""

    state: str | None
    try_number: int


def web_root() -> str:
    """Return the path under which Airflow's UI is served, with no slash at its end."""
    base_url = sdk.conf.get("api" if AIRFLOW_V_3_0_PLUS else "webserver", "base_url", fallback="")
    return urlsplit(base_url or "").path.rstrip("/")


def read_state(task: TaskKey) -> TaskState | None:
    """Return the state of a task's latest try, or ``None`` if Airflow's database has no such task instance."""
    from airflow.models.taskinstance import TaskInstance
    from airflow.utils.session import create_session

    with create_session() as session:
        found = TaskInstance.get_task_instance(**task._asdict(), session=session)
        return TaskState(found.state and str(found.state), found.try_number) if found else None


def read_xcom(task: TaskKey, key: str, earlier_try: int | None = None) -> Any:
    """Return an XCom of a task's latest try.

    :param earlier_try: Read that try's instead. Only Airflow 3.4 and later keep the XComs of each try apart.
    """
    if not AIRFLOW_V_3_0_PLUS:
        return None if earlier_try else sdk.XCom.get_one(key=key, **task._asdict())
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    if earlier_try and "try_number" not in inspect.signature(XComModel.get_many).parameters:
        return None
    which: dict[str, Any] = {"try_number": earlier_try} if earlier_try else {}
    query = XComModel.get_many(
        run_id=task.run_id, key=key, task_ids=task.task_id, dag_ids=task.dag_id, map_indexes=task.map_index, **which
    )
    with create_session() as session:
        row = session.scalars(query).first()
        # Like Airflow's own API, this neither builds objects from a task's value nor calls an XCom backend.
        value = row.value if row else None
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value


def fastapi_apps(name: str, path: str, page: Page, forbidden: Page, overviews: Mapping[str, Overview]) -> list[Any]:
    """Return a plugin's ``fastapi_apps``, which serve a page on Airflow 3 to those who may read that DAG's XComs.

    Someone who is not signed in is sent to sign in, and then back. Anyone else gets the page ``forbidden``.

    :param overviews: Pages about many DAGs, by their paths, which are siblings of ``path``.
    """
    if not AIRFLOW_V_3_0_PLUS:
        return []
    from airflow.api_fastapi.app import get_auth_manager
    from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
    from airflow.api_fastapi.core_api.security import get_user, requires_access_dag
    from fastapi import Depends, FastAPI
    from fastapi.responses import HTMLResponse, RedirectResponse

    def serve(request: Any) -> Any:
        return HTMLResponse(*page(request.query_params), headers=_HEADERS)

    def serve_overview(request: Any, user: Any = Depends(get_user)) -> Any:  # noqa: B008
        readable = get_auth_manager().get_authorized_dag_ids(user=user)
        return HTMLResponse(*overviews[path_of(request)](request.query_params, readable), headers=_HEADERS)

    def path_of(request: Any) -> str:
        return f"{prefix}/{request.url.path.rpartition('/')[2]}"

    def sign_in(request: Any, _: Exception) -> Any:
        back = f"{web_root()}{path_of(request)}?{request.url.query}"
        return RedirectResponse(f"{web_root()}/api/v2/auth/login?{urlencode({'next': back})}", headers=_HEADERS)

    def refuse(request: Any, _: Exception) -> Any:
        return HTMLResponse(*forbidden(request.query_params), headers=_HEADERS)

    app = FastAPI(openapi_url=None, exception_handlers={HTTPStatus.UNAUTHORIZED: sign_in, HTTPStatus.FORBIDDEN: refuse})
    prefix, _, route = path.rpartition("/")
    # FastAPI picks a parameter's value by its annotation, and cannot resolve a name that was imported in a function.
    for function in (serve, serve_overview):
        function.__annotations__["request"] = importlib.import_module("fastapi").Request
    for other in overviews:
        app.get(other.removeprefix(prefix))(serve_overview)
    app.get(f"/{route}", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.XCOM))])(serve)
    return [{"name": name, "app": app, "url_prefix": prefix}]


def flask_blueprints(name: str, path: str, page: Page) -> list[Any]:
    """Return a plugin's ``flask_blueprints``, which do the same on Airflow 2. It has its own page for a refusal."""
    if AIRFLOW_V_3_0_PLUS:
        return []
    flask, auth = importlib.import_module("flask"), importlib.import_module("airflow.www.auth")

    def serve() -> Any:
        return *page(flask.request.args), _HEADERS

    blueprint = flask.Blueprint(name, __name__)
    blueprint.add_url_rule(path, view_func=auth.has_access_dag("GET", auth.DagAccessEntity.XCOM)(serve))
    return [blueprint]
