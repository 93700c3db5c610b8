"""The cluster policy. Every Airflow process loads this module, so it imports nothing until ``guard`` is set."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow.policies import hookimpl

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.coverage import Coverage

# Airflow hands over a DAG's tasks one after the other, so the settings are read only for the first.
_latest: tuple[object, Coverage | None] = (None, None)


@hookimpl(trylast=True)
def task_policy(task: Any) -> None:
    """Guard a task whose operator is known, if the settings cover it and it has no guard of its own."""
    global _latest
    dag, coverage = _latest
    if task.dag is not dag:
        _latest = dag, coverage = task.dag, coverage_of(task.dag_id)
    if coverage:
        coverage.apply(task)


def coverage_of(dag_id: str) -> Coverage | None:
    """Return what the policy does in this DAG, or ``None`` if it is off."""
    from airflow.configuration import conf

    def setting(key: str) -> str:
        return (conf.get("dataplex_lineage", key, fallback="") or "").strip()

    if setting("guard").lower() in ("", "off"):
        return None
    from airflow_dataplex_lineage.guard.coverage import Coverage

    return Coverage(dag_id, setting)
