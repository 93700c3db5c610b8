"""The cluster policy. Every Airflow process loads this module, so it imports nothing until ``guard`` is set."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from airflow.policies import hookimpl

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.arming import Guard

# Airflow hands over a DAG's tasks one after the other, so the settings are read only for the first.
_latest: tuple[object, Guard | None] = (None, None)


@hookimpl(trylast=True)
def task_policy(task: Any) -> None:
    """Guard a task, if the settings cover its DAG and it has no guard of its own."""
    global _latest
    dag, guard = _latest
    if task.dag is not dag:
        _latest = dag, guard = task.dag, guard_for(task.dag_id)
    if guard:
        guard.attach_unless_guarded(task)
    elif arming := sys.modules.get("airflow_dataplex_lineage.guard.arming"):  # Then some task may be guarded.
        arming.record_around(task)


def guard_for(dag_id: str) -> Guard | None:
    """Return the policy's guard for the tasks of this DAG, or ``None`` if it is off there."""
    from airflow.configuration import conf

    def setting(key: str) -> str:
        return (conf.get("dataplex_lineage", key, fallback="") or "").strip()

    if setting("guard").lower() in ("", "off"):
        return None
    from airflow_dataplex_lineage.guard.coverage import policy_guard

    return policy_guard(dag_id, setting)
