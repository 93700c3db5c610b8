"""Which DAGs the cluster policy guards, and how."""

from __future__ import annotations

import fnmatch
import functools
import logging
from collections.abc import Callable
from typing import Any

from airflow_dataplex_lineage.guard.arming import Guard
from airflow_dataplex_lineage.settings import OPTIONS

log = logging.getLogger("airflow.task.dataplex_lineage")


def policy_guard(dag_id: str, setting: Callable[[str], str]) -> Guard | None:
    """Return the guard that the policy gives the tasks of a DAG, or ``None`` if it leaves the DAG alone.

    :param setting: Returns the text of a key in ``[dataplex_lineage]``, which is empty if it is not set.
    """

    def read(key: str, if_wrong: object) -> Any:
        return _read(key, setting(key), if_wrong)

    def matches(globs: tuple[str, ...]) -> bool:
        return any(glob == "*" or fnmatch.fnmatchcase(dag_id, glob) for glob in globs)

    if not matches(read("guard_dags", ("*",))) or matches(read("guard_exempt_dags", ())):
        return None
    mode, files = read("guard", "enforce"), read("guard_gcs", True)
    return Guard({}, mode=mode, replaced_tables=read("guard_replaced_tables", True), files=files)


@functools.cache
def _read(key: str, text: str, if_wrong: object) -> Any:
    """Read a setting. A wrong one must neither switch the policy off nor keep every DAG from loading.

    So it is logged, and each destructive task meets the same error when its audit reads the settings.
    """
    try:
        return OPTIONS[key].metadata["read"](text) if text else OPTIONS[key].default
    except ValueError as error:
        log.error("Cannot use [dataplex_lineage] %s = %s. %s No destructive task can be cleared.", key, text, error)
        return if_wrong
