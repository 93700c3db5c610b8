"""Retire a table: a week's notice, two quiet weeks, a person's approval, one more check and a safe drop."""

from airflow.providers.common.compat.sdk import DAG
from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_1_PLUS
from airflow.providers.smtp.notifications.smtp import SmtpNotifier

from airflow_dataplex_lineage.guard import retire_table

TABLE = "shop.raw.orders_v1"


def ask_a_person():
    from airflow.providers.standard.operators.hitl import ApprovalOperator

    return ApprovalOperator(
        task_id="approve",
        subject=f"Drop {TABLE}?",
        body="Its quiet period is over. If you approve, it is checked once more, backed up and dropped.",
    )


with DAG("retire_table", schedule=None, tags=["dataplex-lineage"]) as dag:
    retire_table(
        TABLE,
        notice="7d",
        quiet_for="14d",
        notifier=SmtpNotifier(
            from_email="airflow@example.com",
            to="data-users@example.com",
            subject="{{ retirement.table }} is being retired",
            html_content="<pre>{{ retirement.message | e }}</pre>",
        ),
        approval=ask_a_person if AIRFLOW_V_3_1_PLUS else None,  # Earlier versions have no approval step.
    )
