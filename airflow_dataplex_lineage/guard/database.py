"""Adds what a script on a SQL database destroys to its step."""

from __future__ import annotations

from typing import Any

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.guard.step import Step
from airflow_dataplex_lineage.warehouses import Database, Warehouse


def add_script(step: Step, text: str, hook: Any) -> None:
    """Add a script, with its tables named as the OpenLineage provider names them for this hook's connection."""
    warehouse = step.warehouses.open_database(Database.from_hook(hook))
    try:
        scope = warehouse.sql_scope()
        assert scope is not None
        read = warehouse.read_script if step.warehouses.may_ask else sql.find_changes
        script = read(text, scope, strict=False)
        step.request.add_script(script)
        for change in step.replacements(script) if step.warehouses.may_ask else ():
            _compare(step, change, warehouse)
    except ServiceError as error:
        step.request.gaps.append(Gap.from_error(error))


def _compare(step: Step, change: sql.Change, warehouse: Warehouse) -> None:
    if before := warehouse.columns(change.target):
        after = warehouse.query_columns(change.query, change.scope) if change.query and change.scope else None
        if after is not None:
            step.add_vanishing(change.target, before, after)
        else:
            step.note_not_compared(change.target, "they are not known until the script runs")
