"""Publish Guandata BI's field lineage, so that an audit of a warehouse column finds the cards and metrics on it."""

from datetime import UTC, datetime, timedelta

from airflow.providers.common.compat.sdk import DAG

from airflow_dataplex_lineage.operators import DataplexImportFieldLineageOperator

# Two queries are yours to write. Each may read a table of yours, or list its rows: SELECT 'a', 'b' UNION ALL ...
QUERIES = {
    # The warehouse table behind each BI dataset, in any accepted form. This is where the two graphs join.
    "warehouse_tables": "SELECT ds_id, table_name FROM lineage_warehouse_table",
    # Each ETL's input and output datasets. They are in data_flow.inputs and outputs, in an undocumented encoding.
    # They keep the graph whole where an ETL has no field lineage.
    "etl_datasets": "SELECT input_ds_id, output_ds_id FROM lineage_etl_dataset",
}

with DAG(
    "guandata_field_lineage",
    schedule="@daily",  # Links expire after 30 days, and a new card is protected only once it is published.
    start_date=datetime(2027, 1, 1, tzinfo=UTC),
    catchup=False,
    user_defined_macros=QUERIES,
    tags=["dataplex-lineage"],
) as dag:
    DataplexImportFieldLineageOperator(
        task_id="publish",
        conn_id="guandata_metadata",
        sql="sql/guandata_field_lineage.sql",
        display_name="Guandata BI",
        retries=2,
        retry_delay=timedelta(minutes=5),
    )
