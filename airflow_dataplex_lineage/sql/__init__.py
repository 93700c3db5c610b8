"""What a SQL script destroys (:func:`find_changes`), what a query reads (:func:`read_query`), and which
columns either one leaves (:func:`columns_after`, :func:`infer_columns`).

Every guarded statement goes through :func:`may_break`, and most go no further. So each other name is imported on
first use, and sqlglot only when a query is parsed; ``python -m benchmarks sql`` shows the difference.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.sql.prefilter import may_break

_MODULES = {
    "dialects": ("Dialect", "dialect_named"),
    "dialects.googlesql": ("BigQueryScope",),
    "dialects.postgres": ("PostgresScope",),
    "loose": ("legacy_tables", "tables_in_body"),
    "model": ("Change", "ColumnUse", "Query", "Script", "StoredRoutine", "Unreadable"),
    "naming": ("GenericScope", "Scope"),
    "query": ("read_query",),
    "schemas.model": ("Column", "ColumnChange", "columns_from_bigquery", "compare_columns"),
    "schemas.queries": ("QueryColumns", "infer_columns"),
    "schemas.scripts": ("columns_after",),
    "script": ("find_changes",),
    "shards": ("selects_shard",),
    "words": ("identifiers", "mentions"),
}

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql.dialects import Dialect, dialect_named
    from airflow_dataplex_lineage.sql.dialects.googlesql import BigQueryScope
    from airflow_dataplex_lineage.sql.dialects.postgres import PostgresScope
    from airflow_dataplex_lineage.sql.loose import legacy_tables, tables_in_body
    from airflow_dataplex_lineage.sql.model import Change, ColumnUse, Query, Script, StoredRoutine, Unreadable
    from airflow_dataplex_lineage.sql.naming import GenericScope, Scope
    from airflow_dataplex_lineage.sql.query import read_query
    from airflow_dataplex_lineage.sql.schemas.model import Column, ColumnChange, columns_from_bigquery, compare_columns
    from airflow_dataplex_lineage.sql.schemas.queries import QueryColumns, infer_columns
    from airflow_dataplex_lineage.sql.schemas.scripts import columns_after
    from airflow_dataplex_lineage.sql.script import find_changes
    from airflow_dataplex_lineage.sql.shards import selects_shard
    from airflow_dataplex_lineage.sql.words import identifiers, mentions
else:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{module}"), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "BigQueryScope",
    "Change",
    "Column",
    "ColumnChange",
    "ColumnUse",
    "Dialect",
    "GenericScope",
    "PostgresScope",
    "Query",
    "QueryColumns",
    "Scope",
    "Script",
    "StoredRoutine",
    "Unreadable",
    "columns_after",
    "columns_from_bigquery",
    "compare_columns",
    "dialect_named",
    "find_changes",
    "identifiers",
    "infer_columns",
    "legacy_tables",
    "may_break",
    "mentions",
    "read_query",
    "selects_shard",
    "tables_in_body",
]
