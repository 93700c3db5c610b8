"""A running task's state, which Airflow shows only under private names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS


def is_resuming(ti: Any) -> bool:
    """Tell whether a task instance is coming back from a deferral."""
    source = getattr(ti, "_ti_context_from_server", None) if AIRFLOW_V_3_0_PLUS else ti
    return isinstance(getattr(source, "next_method", None), str)


def run_yielding_pre_execute(method: Callable[..., Any], context: Any) -> None:
    """Run a ``pre_execute`` method that yields asset metadata, as Airflow 3 does. Airflow 2 never starts one."""
    if AIRFLOW_V_3_0_PLUS:
        from airflow.sdk.execution_time.callback_runner import create_executable_runner

        create_executable_runner(method, context["outlet_events"], logger=context["task"].log).run(context)
