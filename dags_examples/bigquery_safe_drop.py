"""One DAG backs up and drops a table and its view. The other restores them from the drop's receipt."""

from airflow.providers.common.compat.sdk import DAG

from airflow_dataplex_lineage.operators import BigQueryRestoreDropOperator, BigQuerySafeDropOperator

# A run only rehearses until it is triggered with dry_run switched off.
with DAG("bigquery_safe_drop", schedule=None, params={"dry_run": True}, tags=["dataplex-lineage"]):
    drop = BigQuerySafeDropOperator(
        task_id="drop",
        targets=["shop.raw.orders_v1", "shop.raw.orders_v1_latest"],
        backup_dataset="shop.backups",
        dry_run="{{ params.dry_run }}",
        retries=2,
    )

# Trigger it with the receipt's path, which is in the drop's log and in its XCom "receipt".
with DAG("bigquery_restore_drop", schedule=None, params={"receipt": ""}, tags=["dataplex-lineage"]):
    BigQueryRestoreDropOperator(task_id="restore", receipt="{{ params.receipt }}")
