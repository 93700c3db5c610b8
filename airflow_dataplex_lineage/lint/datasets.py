"""Tells which tasks will report no datasets to OpenLineage, and so leave no lineage for an audit to find."""

from __future__ import annotations

import warnings
from typing import Any

from airflow_dataplex_lineage._airflow import openlineage

_REPORTING_METHODS = ("get_openlineage_facets_on_start", "get_openlineage_facets_on_complete")


def why_no_datasets(task: Any) -> str | None:
    """Complete "Task T ..." for a task that will report no datasets. Return ``None`` if it may, or moves no data."""
    kind = task.operator_class if isinstance(task.operator_class, type) else type(task)
    if task.inherits_from_empty_operator or kind.__module__.startswith("airflow_dataplex_lineage."):
        return None
    with warnings.catch_warnings(action="ignore"):
        if openlineage.is_switched_off(task):
            return "will report no datasets: OpenLineage's settings switch it off."
    if task.inlets or task.outlets or any(hasattr(kind, method) for method in _REPORTING_METHODS):
        return None
    if openlineage.has_custom_extractor(task):
        return None
    return (
        "will report no datasets, unless a hook that it calls reports them. "
        "If it reads or writes tables, name them in its inlets and outlets."
    )
