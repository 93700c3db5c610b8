"""Every entry point gives the same verdict, and names the same consumers, for the same target."""

import json
from datetime import UTC, datetime

import pytest

pytestmark = pytest.mark.airflow

DAGS = """
import json, os
from pathlib import Path

from airflow.providers.common.compat.sdk import DAG, task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
from airflow_dataplex_lineage import policy, report
from airflow_dataplex_lineage.guard import guarded
from airflow_dataplex_lineage.hooks import DataplexLineageHook
from airflow_dataplex_lineage.operators import BigQuerySafeDropOperator, DataplexImpactCheckOperator
from airflow_dataplex_lineage.sensors import DataplexImpactSensor


@task
def ask_the_hook(target, column):
    return report.to_json(DataplexLineageHook().audit(target, column=column))


@task
def nothing(): ...


with DAG("agree", schedule=None) as dag:
    for case, (target, column, table) in json.loads(os.environ["CASES"]).items():
        asked = {"targets": target, "column": column}
        # The statement fails once the guard has read it, so every entry point sees the same tables.
        drop = f"ALTER TABLE {table} DROP COLUMN {column}" if column else f"DROP TABLE {table}"
        sql = f"SELECT no_such_column; {drop}"

        def step(task_id):
            if target.startswith("postgresql:"):
                return SQLExecuteQueryOperator(task_id=task_id, conn_id="warehouse", sql=sql)
            query = {"query": sql, "useLegacySql": False}
            return BigQueryInsertJobOperator(task_id=task_id, configuration={"query": query})

        policy.task_policy(step(f"policy_{case}"))
        guarded(step(f"guard_{case}"))
        guarded(nothing.override(task_id=f"targets_{case}")(), **asked)
        DataplexImpactCheckOperator(task_id=f"check_{case}", **asked)
        DataplexImpactSensor(task_id=f"sensor_{case}", timeout=0.01, poke_interval=0.01, **asked)
        ask_the_hook.override(task_id=f"hook_{case}")(target, column)
        if not target.startswith("postgresql:"):
            BigQuerySafeDropOperator(task_id=f"rehearsal_{case}", dry_run=True, **asked)
"""


def outcome(report):
    return report and (report["verdict"], [row["name"] for row in report["consumers"]])


def test_all_entry_points_agree(bigquery, postgres, seed_links, make_airflow, command, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE", "lineage,views,jobs")
    for table in ("viewed", "idle", "queried", "events_20240101", "events_20240102"):
        bigquery.table(f"test-project.raw.{table}", days_ago=50)
    bigquery.view("test-project.mart.contacts", "SELECT id FROM raw.viewed")
    bigquery.view("test-project.mart.events", "SELECT id FROM `raw.events_*`")
    bigquery.job("SELECT * FROM raw.queried", days_ago=40)
    postgres.run("""
        CREATE TABLE viewed (id int, email text); CREATE VIEW contacts AS SELECT id FROM viewed;
        CREATE TABLE idle (id int); CREATE TABLE linked (id int, email text); CREATE TABLE fed (id int)
    """)
    seed_links(postgres.fqn("linked"), postgres.fqn("fed"), when=datetime.now(UTC))
    expected = {
        ("test-project.raw.viewed", None): "blocked",
        ("test-project.raw.viewed", "email"): "clear",
        ("test-project.raw.queried", None): "blocked",
        ("test-project.raw.events_20240101", None): "clear",
        (postgres.fqn("viewed"), None): "blocked",
        (postgres.fqn("idle"), None): "clear",
        (postgres.fqn("linked"), "email"): "unknown",
    }
    cases = {
        f"case{number}": (target, column, target.rpartition(".")[2] if ":" in target else f"`{target}`")
        for number, (target, column) in enumerate(expected)
    }
    airflow = make_airflow(CASES=json.dumps(cases), AIRFLOW__DATAPLEX_LINEAGE__GUARD="enforce")
    airflow.environment["AIRFLOW__OPENLINEAGE__DISABLED"] = "true"
    airflow.run_dags(DAGS, "agree")

    for case, (target, column, _) in cases.items():
        options = ["--column", column] * bool(column) + ["--conn-id", "warehouse"] * (":" in target)
        asked = outcome(command("impact", target, *options, "--format", "json").json)
        entries = ["policy", "guard", "targets", "check", "sensor"] + ["rehearsal"] * (":" not in target)
        found = {entry: outcome(airflow.xcom("agree", f"{entry}_{case}")) for entry in entries}
        found["hook"] = outcome(airflow.xcom("agree", f"hook_{case}", "return_value"))
        assert asked[0] == expected[target, column]
        assert found == dict.fromkeys(found, asked), target


def test_a_database_that_cannot_be_asked_is_a_gap(postgres, seed_links, command, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    postgres.run("CREATE TABLE orders (id int); CREATE VIEW contacts AS TABLE orders")
    seed_links("shop.raw.source", postgres.fqn("orders"))
    done = command("impact", postgres.fqn("orders"))
    assert (done.status, "--conn-id" in done.out) == (3, True)
    for name in ("orders", "public.orders", postgres.fqn("orders").replace("127.0.0.1", "localhost")):
        assert command("impact", name, "--conn-id", "warehouse").status == 1


def test_a_conn_id_in_default_args_does_not_turn_bigquery_names_into_others(lineage_emulator):
    from airflow_dataplex_lineage.compat import DAG
    from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

    with DAG("shop", schedule=None, default_args={"conn_id": "warehouse"}):
        inherited = DataplexImpactCheckOperator(task_id="a", targets="raw.orders")
        own = DataplexImpactCheckOperator(task_id="b", targets="raw.orders", conn_id="warehouse")
    assert (inherited.conn_id, own.conn_id) == (None, "warehouse")
