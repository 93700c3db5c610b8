"""Buttons on a task instance: to its impact report, and to its table in Google's console."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlencode

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage._airflow.web import TaskKey, web_root
from airflow_dataplex_lineage._airflow.xcom_keys import SUMMARY_KEY, is_report
from airflow_dataplex_lineage.compat import BaseOperatorLink
from airflow_dataplex_lineage.names import bigquery_name

PAGE_PATH = "/dataplex-lineage/report"


class ImpactReportLink(BaseOperatorLink):
    """Leads to the report that the plugin serves, behind Airflow's own check of access to the DAG."""

    name = "Impact report"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Return the page's address on Airflow's own host."""
        return f"{web_root()}{PAGE_PATH}?{urlencode(_task_key(ti_key)._asdict())}"


class AuditedTaskLink(ImpactReportLink):
    """The same link for a task of any operator, since the guard may audit any. The web server works it out."""

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Return the page's address, or nothing if the task has made no audit."""
        from airflow_dataplex_lineage.task_page import has_report

        return super().get_link(operator, ti_key=ti_key) if has_report(_task_key(ti_key)) else ""


class ConsoleLink(BaseOperatorLink):
    """Leads to the first BigQuery target of the task's audit."""

    name = "BigQuery console"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        """Return the address, or nothing if no audit has named a BigQuery target."""
        # Only the summary has the targets as they were rendered, or read from SQL.
        summary = compat.XCom.get_value(ti_key=ti_key, key=SUMMARY_KEY)
        for target in summary["targets"] if is_report(summary) else ():
            if name := bigquery_name(target["name"]):
                query = {"project": name.project, "p": name.project, "d": name.dataset, "page": "dataset"}
                if name.table and not name.subtype and not name.table.endswith("*"):
                    query |= {"t": name.table, "page": "table"}
                return f"https://console.cloud.google.com/bigquery?{urlencode(query)}"
        return ""


def _task_key(ti_key: Any) -> TaskKey:
    return TaskKey(ti_key.dag_id, ti_key.run_id, ti_key.task_id, -1 if ti_key.map_index is None else ti_key.map_index)
