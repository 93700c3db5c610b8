"""`lint` lists the tasks that will leave no lineage."""

import pytest

pytestmark = pytest.mark.airflow

DAGS = """
from airflow.providers.common.compat.sdk import DAG, Asset, task
from airflow.providers.common.compat.standard.operators import PythonOperator
from airflow.providers.common.sql.operators.sql import SQLCheckOperator, SQLExecuteQueryOperator
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

with DAG("shop", schedule=None):
    SQLExecuteQueryOperator(task_id="sql", conn_id="db", sql="SELECT 1")
    SQLExecuteQueryOperator.partial(task_id="mapped_sql", conn_id="db").expand(sql=["SELECT 1"])
    SQLCheckOperator(task_id="switched_off", conn_id="db", sql="SELECT 1", inlets=[Asset("gs://b/a")])
    DataplexImpactCheckOperator(task_id="check", targets="p.d.t")
    PythonOperator(task_id="python", python_callable=print)
    PythonOperator(task_id="declared", python_callable=print, outlets=[Asset("gs://b/a")])

    @task
    def mapped(number):
        pass

    mapped.expand(number=[1])
"""


def test_tasks_with_no_datasets_are_listed_and_do_not_fail_lint(command, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    operator = "airflow.providers.common.sql.operators.sql.SQLCheckOperator"
    monkeypatch.setenv("AIRFLOW__OPENLINEAGE__DISABLED_FOR_OPERATORS", operator)
    (tmp_path / "shop.py").write_text(DAGS)
    done = command("lint", tmp_path / "shop.py")
    assert done.status == 0, done
    assert "OpenLineage's settings switch it off.\n  shop: switched_off\n" in done.out
    assert "its inlets and outlets.\n  shop: python, mapped\n" in done.out
