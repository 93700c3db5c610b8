"""Buttons on a task instance: to its impact report, and to its table in Google's console."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage._airflow import web
from airflow_dataplex_lineage.compat import BaseOperatorLink
from airflow_dataplex_lineage.names import bigquery_name
from airflow_dataplex_lineage.task_reports import PAGE_PATH, SUMMARY_KEY


class ImpactReportLink(BaseOperatorLink):
    """Leads to the report that the plugin serves, behind Airflow's own check of access to the DAG."""

    name = "Impact report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Return the page's address on Airflow's own host."""
        place = {key: getattr(ti_key, key) for key in ("dag_id", "run_id", "task_id")}
        map_index = -1 if ti_key.map_index is None else ti_key.map_index
        return f"{web.web_root()}{PAGE_PATH}?{urlencode(place | {'map_index': map_index})}"


class ConsoleLink(BaseOperatorLink):
    """Leads to the first BigQuery target of the task's audit."""

    name = "BigQuery console"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Return the address, or nothing if no audit has named a BigQuery target."""
        # Only the summary has the targets as they were rendered, or read from SQL.
        summary = compat.XCom.get_value(ti_key=ti_key, key=SUMMARY_KEY) or {}
        for target in summary.get("targets", ()):
            if name := bigquery_name(target["name"]):
                query = {"project": name.project, "p": name.project, "d": name.dataset, "page": "dataset"}
                if name.table and not name.subtype and not name.table.endswith("*"):
                    query |= {"t": name.table, "page": "table"}
                return f"https://console.cloud.google.com/bigquery?{urlencode(query)}"
        return ""
