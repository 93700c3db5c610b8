"""The operators. Importing them loads no Google library and no SQL parser."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_dataplex_lineage.operators.check import DataplexImpactCheckOperator
    from airflow_dataplex_lineage.operators.delivery import DataplexEmitEventsOperator, DataplexReplayEventsOperator
    from airflow_dataplex_lineage.operators.publish import (
        DataplexDeleteProcessOperator,
        DataplexImportFieldLineageOperator,
        DataplexRecordLineageOperator,
    )
    from airflow_dataplex_lineage.operators.safe_drop import BigQueryRestoreDropOperator, BigQuerySafeDropOperator
    from airflow_dataplex_lineage.operators.trace import DataplexTraceLineageOperator
    from airflow_dataplex_lineage.operators.unused import DataplexFindUnusedOperator

_MODULES = {
    "BigQueryRestoreDropOperator": "safe_drop",
    "BigQuerySafeDropOperator": "safe_drop",
    "DataplexDeleteProcessOperator": "publish",
    "DataplexEmitEventsOperator": "delivery",
    "DataplexFindUnusedOperator": "unused",
    "DataplexImpactCheckOperator": "check",
    "DataplexImportFieldLineageOperator": "publish",
    "DataplexRecordLineageOperator": "publish",
    "DataplexReplayEventsOperator": "delivery",
    "DataplexTraceLineageOperator": "trace",
}
__all__ = [
    "BigQueryRestoreDropOperator",
    "BigQuerySafeDropOperator",
    "DataplexDeleteProcessOperator",
    "DataplexEmitEventsOperator",
    "DataplexFindUnusedOperator",
    "DataplexImpactCheckOperator",
    "DataplexImportFieldLineageOperator",
    "DataplexRecordLineageOperator",
    "DataplexReplayEventsOperator",
    "DataplexTraceLineageOperator",
]


def __getattr__(name: str) -> Any:
    """Build only the operators that a DAG file uses: it is parsed twice a minute."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
