"""On real Airflow: tasks are stopped, and what they would have dropped is still there."""

import json

import pytest

pytestmark = pytest.mark.airflow

PRELUDE = """
    from pathlib import Path
    from airflow.providers.common.compat.sdk import DAG, task
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql
    from airflow.triggers.testing import SuccessTrigger
    from airflow_dataplex_lineage.guard import guarded

    ON = {"conn_id": "warehouse"}

    def mark(word):
        with Path("marks").open("a") as file:
            file.write(word + " ")

    class Overriding(Sql):
        def pre_execute(self, context):
            mark("method")
"""
GUARDED = """
    from airflow.providers.postgres.hooks.postgres import PostgresHook
    from airflow.providers.openlineage.utils.selective_enable import enable_lineage

    def redirect(context):
        context["task"].sql = "DROP TABLE orders"

    class Deferring(Sql):
        def execute(self, context):
            super().execute(context)
            self.defer(trigger=SuccessTrigger(), method_name="resume")

        def resume(self, context, event=None):
            mark("resumed")

    @task
    def name():
        return "ORDERS"

    @task
    def purge(table):
        mark("purged-" + table.rpartition(".")[2])

    @task
    def tidy():
        PostgresHook("warehouse").run("DROP TABLE orders")

    @task
    def nest():
        guarded(Sql(task_id="inner", sql="DROP TABLE orders", **ON)).execute({})

    with DAG("guarded", schedule=None) as dag:
        build = enable_lineage(Sql(task_id="build", sql="CREATE TABLE revenue AS SELECT id FROM orders", **ON))
        build >> [
            guarded(Sql(task_id="plain", sql="DROP TABLE {{ 'orders' }}", retries=2, **ON)),
            guarded(Sql(task_id="argument", sql="SELECT 1", pre_execute=redirect, **ON)),
            guarded(Overriding.partial(task_id="mapped", **ON).expand(sql=["DROP TABLE orders", "DROP TABLE idle"])),
            guarded(purge.override(task_id="from_xcom")("x"), targets=name()),
            guarded(purge.expand(table=["ORDERS", "REVENUE"]), targets="{{ task.op_kwargs.table }}"),
            # Once it has run, a second audit would find its target missing.
            guarded(Deferring(task_id="deferred", sql="DROP TABLE spare", **ON), targets="SPARE"),
            nest(),
            guarded(tidy()),
        ]
"""
UNEDITED = """
    with DAG("unedited", schedule=None) as dag:
        Overriding(task_id="column", sql="ALTER TABLE orders DROP COLUMN email CASCADE", **ON)
        each = [{"sql": "DROP TABLE orders CASCADE", "pre_execute": None}, {"sql": "DROP TABLE idle"}]
        Sql.partial(task_id="mapped", **ON).expand_kwargs(each)
        Sql(task_id="daily", sql="DELETE FROM orders", **ON)
        Sql(task_id="other_dialect", sql="DROP TABLE IF EXISTS orders", conn_id="lite")
"""


@pytest.fixture
def shop(postgres, lineage_emulator, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    postgres.run("CREATE TABLE orders (id int, email text); CREATE TABLE idle (id int); CREATE TABLE spare (id int)")
    return postgres


def test_guarded_stops_plain_and_mapped_tasks_on_lineage_that_airflow_itself_sent(shop, make_airflow):
    airflow, source = make_airflow(AIRFLOW__OPENLINEAGE__SELECTIVE_ENABLE="true"), PRELUDE + GUARDED
    for table in ("orders", "revenue", "spare"):
        source = source.replace(table.upper(), shop.fqn(table))
    airflow.run_dags(source)
    failed = dict.fromkeys(["plain", "argument", "mapped[0]", "from_xcom", "purge[0]", "nest", "tidy"], "failed")
    passed = dict.fromkeys(["build", "name", "mapped[1]", "purge[1]", "deferred"], "success")
    assert airflow.task_states("guarded") == failed | passed
    assert shop.tables() == {"orders", "revenue"}
    assert airflow.tries("guarded", "plain") == 1
    assert airflow.xcom("guarded", "plain")["verdict"] == "blocked"
    assert sorted((airflow.home / "marks").read_text().split()) == ["method", "method", "purged-revenue", "resumed"]


def test_the_policy_stops_plain_and_mapped_tasks_with_no_edit(shop, make_airflow, seed_links):
    seed_links(shop.fqn("spare"), shop.fqn("orders"))
    shop.run("CREATE VIEW contacts AS SELECT email FROM orders")
    airflow = make_airflow(AIRFLOW__DATAPLEX_LINEAGE__GUARD="enforce", AIRFLOW__OPENLINEAGE__DISABLED="true")
    airflow.environment["AIRFLOW_CONN_LITE"] = json.dumps({"conn_type": "sqlite", "host": f"{airflow.home}/lite.db"})
    airflow.write_dags(PRELUDE + UNEDITED)
    with airflow.start(["-m", "airflow", "dags", "test", "unedited"]) as process:
        process.wait(250)
    passed = dict.fromkeys(["mapped[1]", "daily", "other_dialect"], "success")
    assert airflow.task_states("unedited") == {"column": "failed", "mapped[0]": "failed"} | passed
    assert shop.tables() == {"orders", "spare"}
    assert shop.run("SELECT email FROM contacts") == []


EVERYTHING = """
    import os
    from airflow.providers.common.compat.sdk import BaseOperator
    from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
    from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
    from airflow.providers.postgres.hooks.postgres import PostgresHook
    from airflow_dataplex_lineage.guard import Waiver

    def job(task_id, sql, **arguments):
        query = {"query": sql, "useLegacySql": False}
        return BigQueryInsertJobOperator(task_id=task_id, configuration={"query": query}, **arguments)

    @task(retries=1)
    def delete(table):
        BigQueryHook().delete_table(table_id=table)

    @task
    def call():
        PostgresHook("warehouse").run("SELECT tidy()")

    @task.bash
    def shell():
        return "bq rm -f test-project:raw.orders"

    class Later(BaseOperator):
        def __init__(self, first=None, then=None, **kwargs):
            super().__init__(**kwargs)
            self.first, self.then = first, then

        def execute(self, context):
            if self.first:
                BigQueryHook().insert_job(configuration=self.first, project_id="test-project")
            self.defer(trigger=SuccessTrigger(), method_name="resume")

        def resume(self, context, event=None):
            if self.then:
                BigQueryHook().delete_table(table_id=self.then)

    def drop_orders(context):
        BigQueryHook().delete_table(table_id="test-project.raw.orders")

    LOADED = {"projectId": "test-project", "datasetId": "raw", "tableId": "loaded"}
    LOAD = {"destinationTable": LOADED, "writeDisposition": "WRITE_TRUNCATE", "sourceUris": ["gs://b/x"]}

    with DAG("everything", schedule=os.environ.get("SCHEDULE"), start_date=__import__("pendulum").yesterday()) as dag:
        delete.expand(table=["test-project.raw.orders", "test-project.raw.idle"])
        call()
        shell()
        job("narrower", "CREATE OR REPLACE TABLE raw.orders AS SELECT 1 AS id", deferrable=True)
        Later(task_id="after_deferral", then="test-project.raw.orders")
        Later(task_id="compared_after_deferral", first={"load": LOAD})
        job("in_pre_execute", "SELECT 1", pre_execute=drop_orders)
        guarded(job("assigned", "DROP TABLE raw.orders"))
        moved = Waiver("test-project.mart.old_ids", "It is unused.", "2999-01-01")
        guarded(job("wrapped", "DROP TABLE raw.old"), waivers=[moved])
"""
SITE_POLICY = """
def task_policy(task):
    if task.task_id == "assigned":
        task.pre_execute = lambda context: None
    if task.task_id == "wrapped":
        inner = task.pre_execute
        task.pre_execute = lambda context: inner(context)
"""


@pytest.mark.parametrize("schedule", [None, pytest.param("@once", marks=pytest.mark.slow)])
def test_nothing_gets_past_the_policy_in_plain_mapped_and_deferred_tasks(shop, bigquery, make_airflow, schedule):
    for table in ("orders", "loaded", "old"):
        bigquery.table(f"test-project.raw.{table}", "id INT64, email STRING", days_ago=50)
        bigquery.view(f"test-project.mart.{table}_ids", f"SELECT id, email FROM raw.{table}")
    bigquery.table("test-project.raw.idle", days_ago=50)
    shop.run("CREATE VIEW contacts AS SELECT email FROM orders")
    shop.run("CREATE FUNCTION tidy() RETURNS void LANGUAGE sql AS 'DROP TABLE orders CASCADE'")
    airflow = make_airflow(
        AIRFLOW__DATAPLEX_LINEAGE__GUARD="enforce",
        AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE="lineage,views,jobs",
        AIRFLOW__OPENLINEAGE__DISABLED="true",
    )
    (airflow.home / "config").mkdir(exist_ok=True)
    (airflow.home / "config" / "airflow_local_settings.py").write_text(SITE_POLICY)
    airflow.write_dags(PRELUDE + EVERYTHING)
    if schedule:
        airflow.environment["SCHEDULE"] = schedule
        with airflow.scheduler(triggerer=True) as processes:
            finished = "SELECT 1 FROM dag_run WHERE state IN ('success', 'failed')"
            airflow.wait_for(lambda: airflow.query(finished), "the run", processes)
    else:
        with airflow.start(["-m", "airflow", "dags", "test", "everything"]) as process:
            process.wait(250)
    stopped = ["call", "shell", "narrower", "after_deferral", "compared_after_deferral", "in_pre_execute", "assigned"]
    expected = dict.fromkeys([*stopped, "delete[0]"], "failed") | dict.fromkeys(["delete[1]", "wrapped"], "success")
    assert airflow.task_states("everything") == expected
    assert {task: airflow.xcom("everything", task)["verdict"] for task in stopped} == dict.fromkeys(stopped, "blocked")
    assert airflow.tries("everything", "delete") == 1
    assert len(bigquery.resource("test-project.raw.orders")["schema"]["fields"]) == 2
    assert "orders" in shop.tables()
