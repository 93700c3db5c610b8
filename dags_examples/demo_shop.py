"""The DAGs that `dataplex-lineage demo` runs, on the SQLite database behind the connection `shop`.

Nothing here mentions the provider. The setting `guard = enforce` is all that protects these tables.
"""

from airflow.providers.common.compat.sdk import DAG, task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.sqlite.hooks.sqlite import SqliteHook

with DAG("build_shop", schedule=None):
    queries = {
        "staging_orders": "SELECT * FROM checkouts WHERE paid",
        "orders": "SELECT id, day, amount, shipped FROM staging_orders",
    }
    stage, load = (
        SQLExecuteQueryOperator(task_id=name, conn_id="shop", sql=f"CREATE TABLE IF NOT EXISTS {name} AS {query}")
        for name, query in queries.items()
    )
    stage >> load >> SQLExecuteQueryOperator(task_id="clean_up", conn_id="shop", sql="DROP TABLE staging_orders")

# This one has never run, so no lineage and no query history knows that it needs `orders`.
with DAG("year_end_report", schedule=None, default_args={"owner": "finance"}):
    SQLExecuteQueryOperator(task_id="total", conn_id="shop", sql="SELECT SUM(amount) FROM orders")

with DAG("drop_orders", schedule=None):

    @task
    def drop():
        SqliteHook("shop").run("DROP TABLE orders")

    drop()
