"""Lineage for the demo's SQLite tasks.

Airflow's OpenLineage provider reads the tables from the SQL of a BigQuery or PostgreSQL task, but not of a SQLite one.
This extractor fills that hole with the same parser, so that the demo's DAGs need no hand-written inlets either.
"""

from __future__ import annotations

from typing import Any

import openlineage_sql
from airflow.providers.openlineage.extractors import BaseExtractor, OperatorLineage
from openlineage.client.event_v2 import Dataset


class SqliteExtractor(BaseExtractor):
    """Reports the tables that a task's statements read and write."""

    @classmethod
    def get_operator_classnames(cls) -> list[str]:
        """Name the operator that this extractor handles."""
        return ["SQLExecuteQueryOperator"]

    def _execute_extraction(self) -> OperatorLineage[Any, Any]:
        sql = self.operator.sql
        parsed = openlineage_sql.parse([sql] if isinstance(sql, str) else sql, dialect="sqlite")
        namespace = f"sqlite://{self.operator.get_db_hook().connection.host}"
        inputs, outputs = (
            [Dataset(namespace, t.name) for t in tables] for tables in (parsed.in_tables, parsed.out_tables)
        )
        return OperatorLineage(inputs=inputs, outputs=outputs)
