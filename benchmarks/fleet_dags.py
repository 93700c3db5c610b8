"""The DAGs that `benchmarks.fleet` runs. They do not import the provider: only `guard = enforce` protects them.

Each does the same on PostgreSQL and on BigQuery: it fills a chain of tables, cleans up a staging table, and tries to
drop one table that is in use and one that is not.
"""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from airflow.sdk import DAG, chain, task

SHOPS, STEPS = (int(os.environ[name]) for name in ("FLEET_SHOPS", "FLEET_STEPS"))
RETRIES = {"retries": 12, "retry_delay": timedelta(seconds=10)}


@task
def run_on_postgres(sql):
    PostgresHook("warehouse").run(sql)


@task
def run_on_bigquery(sql):
    BigQueryHook(use_legacy_sql=False).get_client("test-project").query(sql).result()


def sql_task(system, name, sql):
    if system == "postgres":
        return SQLExecuteQueryOperator(task_id=f"{system}_{name}", conn_id="warehouse", sql=sql)
    job = {"query": {"query": sql, "useLegacySql": False}}
    return BigQueryInsertJobOperator(task_id=f"{system}_{name}", configuration=job, location="US")


def python_task(system, name, sql):
    return (run_on_postgres if system == "postgres" else run_on_bigquery).override(task_id=f"{system}_{name}")(sql)


for number in range(SHOPS):
    # It runs once now. Its next run is what keeps the chain in use.
    with DAG(f"shop{number}", schedule="@yearly", start_date=datetime(2024, 1, 1, tzinfo=UTC), default_args=RETRIES):
        for system, start in (("postgres", f"shop{number}"), ("bigquery", f"raw.shop{number}")):
            either = python_task if number % 2 else sql_task
            builds = [
                sql_task(system, f"build{n}", f"INSERT INTO {start}_t{n} SELECT * FROM {start}_t{n - 1}")
                for n in range(1, STEPS + 1)
            ]
            chain(*builds, either(system, "drop_used", f"DROP TABLE {start}_t1"))
            chain(
                either(system, "make", f"CREATE TABLE IF NOT EXISTS {start}_stage AS SELECT 1 AS id"),
                sql_task(system, "load", f"INSERT INTO {start}_t0 SELECT * FROM {start}_stage"),
                either(system, "clean", f"DROP TABLE IF EXISTS {start}_stage"),
                either(system, "drop_unused", f"DROP TABLE IF EXISTS {start}_old"),
            )
