"""A check as a task of its own, before a drop. One DAG builds tables, and two try to drop one each.

Replace the project `shop` with your own. To audit inside the dropping task instead, use `guarded`.

No task declares inlets or outlets: Airflow reads the tables from each job, and the transport sends them.
"""

from airflow.providers.common.compat.sdk import DAG
from airflow.providers.google.cloud.operators.bigquery import BigQueryDeleteTableOperator, BigQueryInsertJobOperator

from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator


def build(table, query):
    return BigQueryInsertJobOperator(
        task_id=table.rpartition(".")[2],
        configuration={"query": {"query": f"CREATE OR REPLACE TABLE {table} AS {query}", "useLegacySql": False}},
    )


def check_then_drop(table):
    check = DataplexImpactCheckOperator(task_id="check", targets=[table])
    check >> BigQueryDeleteTableOperator(task_id="drop", deletion_dataset_table=table)


with DAG("bigquery_build_shop", schedule=None) as build_shop:
    orders = build("shop.raw.orders", "SELECT * FROM shop.raw.checkouts WHERE paid")
    orders >> build("shop.mart.revenue", "SELECT day, SUM(amount) AS total FROM shop.raw.orders GROUP BY day")
    build("shop.raw.checkouts_old_copy", "SELECT * FROM shop.raw.checkouts")

with DAG("bigquery_drop_in_use", schedule=None) as drop_in_use:
    check_then_drop("shop.raw.orders")  # Blocked: shop.mart.revenue is built from it.

with DAG("bigquery_drop_unused", schedule=None) as drop_unused:
    check_then_drop("shop.raw.checkouts_old_copy")
