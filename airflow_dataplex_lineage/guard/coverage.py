"""Which of a DAG's tasks the cluster policy guards."""

from __future__ import annotations

import fnmatch
import functools
from collections.abc import Callable
from typing import Any

from airflow_dataplex_lineage.guard.acts import deletes_files, reader_of
from airflow_dataplex_lineage.guard.attach import Guard, attach, guard_of, log
from airflow_dataplex_lineage.settings import OPTIONS


class Coverage:
    """The policy in one DAG.

    :param setting: Returns the text of a key in ``[dataplex_lineage]``, which is empty if it is not set.
    """

    def __init__(self, dag_id: str, setting: Callable[[str], str]) -> None:
        def read(key: str, if_wrong: object) -> Any:
            return _read(key, setting(key), if_wrong)

        def matches(globs: tuple[str, ...]) -> bool:
            return any(glob == "*" or fnmatch.fnmatchcase(dag_id, glob) for glob in globs)

        self.mode: str = read("guard", "enforce")
        self._covers_dag = matches(read("guard_dags", ("*",))) and not matches(read("guard_exempt_dags", ()))
        self._covers_files: bool = read("guard_gcs", True)
        self._guard = Guard({}, mode=self.mode, replaced_tables=read("guard_replaced_tables", False))

    def covers(self, task: Any) -> bool:
        """Tell whether the policy guards this task."""
        reader = reader_of(task) if self._covers_dag else None
        return reader is not None and (self._covers_files or not deletes_files(reader))

    def apply(self, task: Any) -> None:
        """Guard a task that is covered, unless ``guarded`` already has."""
        if self.covers(task) and not ((own := guard_of(task)) and own.mode is None):
            attach(task, self._guard)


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
