"""Airflow's public names, the same on Airflow 2 and 3. Private ones are used only in ``_airflow``."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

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
    "TaskGroup",
    "XCom",
    "XComArg",
    "conf",
    "current_context",
    "task_errors",
]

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


def current_context() -> Mapping[str, Any]:
    """Return the running task's context, which is empty outside a task."""
    try:
        context: Mapping[str, Any] = sdk.get_current_context()
    except (RuntimeError, sdk.AirflowException):  # Airflow 3 raises the first, and Airflow 2 the second.
        return {}
    return context
