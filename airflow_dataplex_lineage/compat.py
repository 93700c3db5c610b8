"""Everything that differs between Airflow 2 and 3."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from airflow.providers.common.compat import sdk
from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS

from airflow_dataplex_lineage.errors import InputError, ServiceError

if TYPE_CHECKING:
    from airflow.sdk import (
        DAG,
        BaseHook,
        BaseNotifier,
        BaseOperator,
        BaseOperatorLink,
        BaseSensorOperator,
        Context,
        ObjectStoragePath,
        TaskGroup,
        XComArg,
    )
    from airflow.sdk.bases.xcom import BaseXCom as XCom
    from airflow.sdk.configuration import conf
    from airflow.sdk.definitions.mappedoperator import MappedOperator
    from airflow.sdk.exceptions import (
        AirflowException,
        AirflowFailException,
        AirflowNotFoundException,
        AirflowSensorTimeout,
        AirflowSkipException,
    )
    from airflow.sdk.plugins_manager import AirflowPlugin

    Stats: Any

__all__ = [
    "AIRFLOW_V_3_0_PLUS",
    "DAG",
    "AirflowException",
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowPlugin",
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "BaseHook",
    "BaseNotifier",
    "BaseOperator",
    "BaseOperatorLink",
    "BaseSensorOperator",
    "Context",
    "MappedOperator",
    "ObjectStoragePath",
    "Stats",
    "TaskGroup",
    "XCom",
    "XComArg",
    "XComPage",
    "conf",
    "in_running_task",
    "is_resuming",
    "load_dags",
    "run_yielding_pre_execute",
    "task_errors",
    "web_root",
    "xcom_page_apps",
    "xcom_page_blueprints",
]

XComPage = Callable[[Callable[[str], Any]], tuple[str, int]]
"""Given a way to read one task instance's XComs by key, returns HTML and an HTTP status."""
_PAGE_HEADERS = {"Cache-Control": "no-store"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import each name on first use: some are slow, and some cycle while Airflow itself is starting."""
        if name not in __all__:
            raise AttributeError(name)
        return getattr(sdk, name)


@contextlib.contextmanager
def task_errors() -> Iterator[None]:
    """End the task without retries on an error that a retry cannot mend. Transient ones pass, and are retried."""
    try:
        yield
    except (InputError, ServiceError) as error:
        if isinstance(error, ServiceError) and error.transient:
            raise
        raise sdk.AirflowFailException(str(error)) from None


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


def is_resuming(ti: Any) -> bool:
    """Tell whether a task instance is coming back from a deferral."""
    source = getattr(ti, "_ti_context_from_server", None) if AIRFLOW_V_3_0_PLUS else ti
    return isinstance(getattr(source, "next_method", None), str)


def run_yielding_pre_execute(method: Callable[..., Any], context: Any) -> None:
    """Run a ``pre_execute`` method that yields asset metadata, as Airflow 3 does. Airflow 2 never starts one."""
    if AIRFLOW_V_3_0_PLUS:
        from airflow.sdk.execution_time.callback_runner import create_executable_runner

        create_executable_runner(method, context["outlet_events"], logger=context["task"].log).run(context)


def in_running_task() -> bool:
    """Tell whether this code was called by a task's ``execute``."""
    try:
        sdk.get_current_context()
    except (RuntimeError, sdk.AirflowException):
        return False
    return True


def load_dags(path: str, *, safe_mode: bool) -> Any:
    """Parse a DAG file or folder as Airflow does, cluster policies included, and return the ``DagBag``."""
    try:
        bag = importlib.import_module("airflow.dag_processing.dagbag").DagBag
    except ModuleNotFoundError:  # It moved there in Airflow 3.2.
        bag = importlib.import_module("airflow.models.dagbag").DagBag
    examples = {"include_examples": False} if "include_examples" in inspect.signature(bag).parameters else {}
    return bag(path, safe_mode=safe_mode, **examples)
