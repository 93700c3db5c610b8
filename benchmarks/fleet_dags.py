"""The DAGs that `benchmarks.fleet` runs: each builds a chain of tables, then tries three guarded drops."""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, chain

from airflow_dataplex_lineage.guard import guarded

SHOPS, STEPS = (int(os.environ[name]) for name in ("FLEET_SHOPS", "FLEET_STEPS"))
RETRIES = {"retries": 12, "retry_delay": timedelta(seconds=10)}


def sql(task_id, text):
    return SQLExecuteQueryOperator(task_id=task_id, conn_id="warehouse", sql=text)


for shop in (f"shop{number}" for number in range(SHOPS)):
    with DAG(shop, schedule="@once", start_date=datetime(2024, 1, 1, tzinfo=UTC), default_args=RETRIES):
        builds = [
            sql(f"build{n}", f"INSERT INTO {shop}_t{n} SELECT * FROM {shop}_t{n - 1}") for n in range(1, STEPS + 1)
        ]
        chain(*builds)
        # Each drop follows at once on the one task that makes its table used, so it depends on that task's event.
        for used in (3, STEPS - 2):
            builds[used] >> guarded(sql(f"drop_used{used}", f"DROP TABLE {shop}_t{used}"))
        builds[-1] >> guarded(sql("drop_unused", f"DROP TABLE IF EXISTS {shop}_t{STEPS}"))
