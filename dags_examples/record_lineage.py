"""Put steps into the graph that report no lineage themselves: with an operator, and from inside a task."""

from airflow.providers.common.compat.sdk import DAG, task

from airflow_dataplex_lineage.hooks import DataplexLineageHook
from airflow_dataplex_lineage.operators import DataplexRecordLineageOperator

ORDERS = "shop.raw.orders"


@task
def export_orders() -> list[str]:
    """Stands for a script that writes files, and knows their names only once it has run."""
    return [f"gs://shop-exports/orders/{region}.csv" for region in ("emea", "apac")]


@task
def score_customers() -> None:
    """Stands for a model that reads two columns and writes one."""
    DataplexLineageHook().record_lineage(
        ORDERS, "shop.ml.scores", columns={"score": ["amount", "ordered_at"]}, display_name="Score customers"
    )


with DAG("record_lineage", schedule=None, tags=["dataplex-lineage"]) as dag:
    DataplexRecordLineageOperator(
        task_id="record_export",
        sources=[ORDERS],
        targets=export_orders(),
        display_name="Export orders",
        attributes={"team": "finance"},
    )
    score_customers()
