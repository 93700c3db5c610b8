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
    failed = dict.fromkeys(["plain", "argument", "mapped[0]", "from_xcom", "purge[0]", "nest"], "failed")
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
    assert "of type sqlite" in airflow.log.read_text()
