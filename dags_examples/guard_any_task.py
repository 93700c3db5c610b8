"""The guard reads the requests that a task sends, so Python code, a shell command and SQL need no list of targets.

With `guard = enforce`, leave `guarded` out: every task is then guarded in the same way.
"""

from airflow.providers.common.compat.sdk import DAG, task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

from airflow_dataplex_lineage.guard import guarded


@task
def delete_scratch_tables():
    """Each table is audited just before its deletion is sent. The task stops at the first one that is in use."""
    from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook

    client = BigQueryHook().get_client(project_id="shop")
    for table in client.list_tables("shop.scratch"):
        client.delete_table(table)


@task.bash
def remove_table():
    return "bq rm -f -t shop:raw.orders_v1"


with DAG("guard_any_task", schedule=None, tags=["dataplex-lineage"]):
    guarded(delete_scratch_tables())
    guarded(remove_table())
    guarded(SQLExecuteQueryOperator(task_id="drop_fax", conn_id="crm", sql="ALTER TABLE customers DROP COLUMN fax"))
