"""Move from `orders_v1` to `orders_v2`. Each destructive task audits its own SQL or table just before it acts."""

from airflow.providers.common.compat.sdk import DAG
from airflow.providers.google.cloud.operators.bigquery import BigQueryDeleteTableOperator, BigQueryInsertJobOperator

from airflow_dataplex_lineage.guard import Waiver, guarded


def query(task_id, sql):
    return BigQueryInsertJobOperator(task_id=task_id, configuration={"query": {"query": sql, "useLegacySql": False}})


with DAG("bigquery_guarded_migration", schedule=None) as dag:
    backfill = query("backfill", "CREATE OR REPLACE TABLE shop.raw.orders_v2 AS SELECT * FROM shop.raw.orders_v1")

    # Stops if anything uses the column, even in a filter or a join.
    drop_column = guarded(query("drop_column", "ALTER TABLE shop.raw.orders_v2 DROP COLUMN IF EXISTS fax"))

    # The backfill has made orders_v2 a consumer of orders_v1. The waiver sets it aside, and all that lies behind it.
    drop_table = guarded(
        BigQueryDeleteTableOperator(
            task_id="drop_table", deletion_dataset_table="shop.raw.orders_v1", ignore_if_missing=True
        ),
        waivers=[Waiver("shop.raw.orders_v2", reason="Backfilled once from orders_v1.", expires="2027-12-31")],
    )

    backfill >> drop_column >> drop_table
