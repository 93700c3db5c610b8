"""Tell the team who stands in the way of a drop. Any Airflow notifier can read the summary like this one does."""

from airflow.providers.common.compat.sdk import DAG
from airflow.providers.google.cloud.operators.bigquery import BigQueryDeleteTableOperator
from airflow.providers.smtp.notifications.smtp import SmtpNotifier

from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

TABLE = "shop.raw.orders_v1"

# The check pushes its summary before it fails. There is none if it failed before it could audit.
MESSAGE = """
{% set impact = ti.xcom_pull(task_ids=ti.task_id, key="impact") %}
<pre>{{ (impact.message if impact else exception) | e }}</pre>
"""

with DAG("notify_on_block", schedule=None, tags=["dataplex-lineage"]):
    check = DataplexImpactCheckOperator(
        task_id="check",
        targets=[TABLE],
        on_failure_callback=SmtpNotifier(
            from_email="airflow@example.com",
            to="data-platform@example.com",
            subject=f"{TABLE} was not dropped",
            html_content=MESSAGE,
        ),
    )
    check >> BigQueryDeleteTableOperator(task_id="drop", deletion_dataset_table=TABLE)
