"""The DAGs that `dataplex-lineage demo` runs, on a SQLite warehouse behind the connection `demo_warehouse`."""

from airflow.providers.common.compat.sdk import DAG
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from openlineage.client.event_v2 import Dataset

from airflow_dataplex_lineage.guard import guarded
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

WAREHOUSE = {"conn_id": "demo_warehouse"}
REPORT = "reports/{{ dag.dag_id }}.json"


def table(name):
    # Airflow finds the tables of a BigQuery or PostgreSQL query by itself. For SQLite it must be told.
    return Dataset(namespace="custom", name=f"shop/{name}")


def build(name, query, reads):
    return SQLExecuteQueryOperator(
        task_id=name,
        sql=[f"DROP TABLE IF EXISTS {name}", f"CREATE TABLE {name} AS {query}"],
        inlets=[table(source) for source in reads],
        outlets=[table(name)],
        **WAREHOUSE,
    )


with DAG("demo_build_shop", schedule=None) as build_shop:
    orders = build("orders", "SELECT * FROM checkouts WHERE paid", reads=["checkouts"])
    revenue = build("revenue", "SELECT day, SUM(amount) AS total FROM orders GROUP BY day", reads=["orders"])
    forecast = build("forecast", "SELECT AVG(total) AS per_day FROM revenue", reads=["revenue"])
    old_copy = build("checkouts_old_copy", "SELECT * FROM checkouts", reads=["checkouts"])
    orders >> revenue >> forecast

with DAG("demo_drop_in_use", schedule=None) as drop_in_use:
    check = DataplexImpactCheckOperator(task_id="check", targets=[table("orders")], report_path=REPORT)
    check >> SQLExecuteQueryOperator(task_id="drop", sql="DROP TABLE orders", **WAREHOUSE)

with DAG("demo_drop_unused", schedule=None) as drop_unused:
    check = DataplexImpactCheckOperator(task_id="check", targets=[table("checkouts_old_copy")], report_path=REPORT)
    check >> SQLExecuteQueryOperator(task_id="drop", sql="DROP TABLE checkouts_old_copy", **WAREHOUSE)

with DAG("demo_guarded_drop", schedule=None) as guarded_drop:
    # On BigQuery or PostgreSQL the guard reads the SQL itself, and needs no targets.
    drop = SQLExecuteQueryOperator(task_id="drop", sql="DROP TABLE revenue", **WAREHOUSE)
    guarded(drop, targets=[table("revenue")], report_path=REPORT)
