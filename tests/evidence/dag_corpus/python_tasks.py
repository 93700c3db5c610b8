"""One Airflow DAG for each way in which Python code can name a table. Each table is named after its way."""

import functools
import logging
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG, BaseOperator, Variable, task
from airflow.providers.common.compat.standard.operators import PythonOperator
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.postgres.hooks.postgres import PostgresHook
from shared import names
from shared.names import Source, Table, qualified

log = logging.getLogger(__name__)
TABLES = {"used": "dict_used", "unused": "dict_unused"}
TEMPLATE = "SELECT id FROM {dataset}.{table}"
SOURCE = Source("d", "property")


def run(sql):
    return BigQueryHook().get_client().query(sql).result()


def count(table, **context):
    log.info("Counting for %s", context["ds"])
    run(f"SELECT count(*) FROM d.{table}")


class Warehouse:
    def __init__(self, dataset):
        self.dataset = dataset

    def read(self, table):
        return run("SELECT id FROM " + self.dataset + "." + table)


class CountOperator(BaseOperator):
    template_fields = ("what",)

    def __init__(self, what, **options):
        super().__init__(**options)
        self.what = what

    def execute(self, context):
        run(self._sql())

    def _sql(self):
        return f"SELECT count(*) FROM d.{self.what}"


with DAG(
    "python", schedule="@daily", start_date=datetime(2024, 1, 1, tzinfo=UTC), catchup=False, params={"t": "param"}
):

    @task
    def constants():
        """It used to read p.d.in_docstring."""
        # And p.d.in_python_comment.
        run(f"SELECT id FROM {qualified('helper')} JOIN d.{TABLES['used']} USING (id)")
        run(TEMPLATE.format(dataset="d", table="formatted"))
        run(f"SELECT id FROM `{SOURCE.full_name}` JOIN {names.PROJECT}.d.{Table.FIRST.value} USING (id)")
        Warehouse("d").read("method")

    @task
    def loops(params=None):
        for table in ("for_a", "for_b"):
            sql = "SELECT id"
            sql += f" FROM d.{table}"
            run(sql)
        table = "if_a" if datetime.now(UTC).day == 1 else "if_b"
        run(f"SELECT id FROM {Variable.get('dataset')}.{table} JOIN d.{params['t']} USING (id)")

    @task
    def files():
        from shared.late import QUERY

        run(QUERY)
        run((Path(__file__).parent / "sql" / "opened.sql").read_text())

    @task
    def hooks():
        hook = PostgresHook(postgres_conn_id="shop")
        rows = hook.get_records("SELECT id FROM hook_read")
        hook.insert_rows("hook_written", rows)
        with hook.get_conn() as connection, connection.cursor() as cursor:
            cursor.execute("CREATE TABLE py_stage (id int)")
            cursor.execute("SELECT id FROM py_stage")
        BigQueryHook().list_rows(dataset_id="d", table_id="listed")
        BigQueryHook().delete_table("p.d.py_deleted")

    @task
    def dated(**context):
        day = context["logical_date"] - timedelta(days=3)
        run(f"SELECT id FROM d.pyday_{day:%Y%m%d}")

    @task
    def each(table):
        run(f"SELECT id FROM d.{table}")

    constants(), loops(), files(), hooks(), dated(), each.expand(table=["each_a", "each_b"])
    PythonOperator(task_id="keywords", python_callable=count, op_kwargs={"table": "keyword_{{ params.t }}"})
    PythonOperator(task_id="partial", python_callable=functools.partial(count, "partial"))
    PythonOperator(task_id="lambda", python_callable=lambda: run("SELECT id FROM d.lambda"))
    CountOperator(task_id="custom", what="custom_{{ params.t }}")

with DAG("mentions", schedule=None):

    @task
    def shell():
        subprocess.run(["export-table", "p.d.subprocess"], check=True)

    @task
    def from_xcom(ti=None):
        run(f"SELECT id FROM {ti.xcom_pull('table')}")

    @task
    def maybe_made(ti=None):
        if ti.xcom_pull("fresh"):
            run("CREATE OR REPLACE TABLE d.maybe_made AS SELECT 1 id")
        run("SELECT id FROM d.maybe_made")

    shell(), from_xcom(), maybe_made()
