"""Send the lineage events that an outage left in the spool. The task fails while any still wait, so alert on it."""

from datetime import UTC, datetime, timedelta

from airflow.providers.common.compat.sdk import DAG

from airflow_dataplex_lineage.operators import DataplexReplayEventsOperator

with DAG(
    "replay_spool",
    schedule=timedelta(minutes=30),
    start_date=datetime(2027, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    tags=["dataplex-lineage"],
):
    DataplexReplayEventsOperator(task_id="replay", retries=2, retry_delay=timedelta(minutes=5))
