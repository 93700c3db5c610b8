"""On real Airflow: guarded drops are stopped by what other DAGs will do, and not by what they have ceased to do."""

import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_dataplex_lineage.demo.sandbox import IS_AIRFLOW_3
from tests.support.postgres import Database, find_programs, serve_postgres

pytestmark = pytest.mark.airflow

ROOT = str(Path(__file__).parents[2])
PRELUDE = """
    from datetime import datetime
    from airflow.providers.common.compat.sdk import DAG, Asset, Variable, task
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
    from airflow.providers.google.cloud.operators import bigquery as bq
    from airflow.providers.google.cloud.sensors.bigquery import BigQueryTableExistenceSensor
    from airflow.providers.postgres.hooks.postgres import PostgresHook
    from airflow_dataplex_lineage.guard import guarded
    from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator
    from tests.guard.stock import BashOperator, EmptyOperator

    LIVE = {"start_date": datetime(2024, 1, 1), "catchup": False, "default_args": {"owner": "finance"}}

    def job(task_id, query):
        configuration = {"query": {"query": query, "useLegacySql": False}}
        return bq.BigQueryInsertJobOperator(task_id=task_id, configuration=configuration, location="US")

    def delete(table):
        name = f"test-project.shop.{table}"
        return guarded(bq.BigQueryDeleteTableOperator(task_id=table, deletion_dataset_table=name))

    def pg(task_id, sql, conn_id="warehouse"):
        return SQLExecuteQueryOperator(task_id=task_id, conn_id=conn_id, sql=sql)
"""
OTHERS = """
    import os
    if os.environ.get("DATAPLEX_LINEAGE_LOADING_DAGS"):  # Airflow itself imports the file too.
        Variable.set("written_at_import", "yes")

    with DAG("yearly", schedule="@yearly", **LIVE):
        job("report", "SELECT id FROM {{ var.value.dataset }}.yearly")
    with DAG("paused", schedule="@daily", is_paused_upon_creation=True, **LIVE):
        EmptyOperator(task_id="use", inlets=[Asset("bigquery://test-project/shop/paused")])
    with DAG("never_run", schedule=None, **LIVE):
        job("report", f"SELECT id FROM {Variable.get('dataset')}.never_run")
        BigQueryTableExistenceSensor(task_id="wait", project_id="test-project", dataset_id="shop", table_id="awaited")
        bq.BigQueryGetDataOperator(task_id="get", dataset_id="shop", table_id="fetched")
    with DAG("on_asset", schedule=[Asset("bigquery://test-project/shop/asset")], **LIVE):
        EmptyOperator(task_id="react")
    with DAG("hourly", schedule="@hourly", **LIVE):
        job("insert", "INSERT INTO shop.inserted (id, email) VALUES (1, 'a')")
    with DAG("hook_reader", schedule="@daily", **LIVE):
        @task
        def read():
            return BigQueryHook().get_first("SELECT id FROM shop.rebuilt")
        read()
    with DAG("Migrated.EU", schedule="@daily", **LIVE):
        job("report", "SELECT id FROM shop.v2 JOIN shop.wide USING (id)")
    with DAG("opaque", schedule="@daily", **LIVE):
        job("report", "SELECT id FROM shop.v2") >> BashOperator(task_id="more", bash_command="./export")
    with DAG("through_view", schedule="@daily", **LIVE):
        job("report", "SELECT id FROM elsewhere.views.hidden")
    with DAG("own_copy", schedule="@daily", **LIVE):
        job("make", "CREATE OR REPLACE TABLE shop.remade AS SELECT 1 AS id") >> job("use", "SELECT id FROM shop.remade")
    with DAG("loader", schedule="@daily", **LIVE):
        job("load", "CREATE TABLE shop.events_{{ ds_nodash }} AS SELECT 1 AS id")
        job("sum", "SELECT id FROM shop.events_{{ macros.ds_add(ds, -7) | replace('-', '') }}")
    with DAG("wildcard", schedule="@daily", **LIVE):
        job("recent", "SELECT id FROM `shop.events_*` WHERE _TABLE_SUFFIX BETWEEN '2020' AND '{{ ds_nodash }}'")
        job("fixed", "SELECT id FROM `shop.events_*` WHERE _TABLE_SUFFIX = '20200101'")
    with DAG("postgres", schedule="@daily", **LIVE):
        pg("count", "SELECT count(*) FROM counted")
        pg("other_host", "SELECT id FROM aliased", "by_name")
        pg("proxy", "SELECT id FROM proxied", "by_proxy")
        pg("other_server", "SELECT id FROM namesake", "other_server")
        pg("other_schema", "SELECT id FROM idle")
"""
ASKING = """
    with DAG("retire", schedule=None) as retire:
        for table in TABLES:
            delete(table)
        guarded(job("column_inserted", "ALTER TABLE shop.inserted DROP COLUMN email"))
        guarded(job("column_unused", "ALTER TABLE shop.wide DROP COLUMN email"))
        for table in ("counted", "aliased", "proxied", "namesake", "archive.idle"):
            guarded(pg(table, f"DROP TABLE {table}"))

    with DAG("nightly", schedule="@daily", **LIVE) as nightly:
        job("rebuild", "CREATE OR REPLACE TABLE shop.rebuilt AS SELECT 1 AS id") >> delete("rebuilt")
        delete("too_soon") >> job("too_late", "SELECT id FROM shop.too_soon")

        @task
        def make():
            PostgresHook("warehouse").run("CREATE TABLE stage AS SELECT 1 AS id")

        make() >> pg("use", "CREATE TABLE result AS SELECT id FROM stage") >> guarded(pg("clean", "DROP TABLE stage"))

    with DAG("checked", schedule=None) as checked:
        check = DataplexImpactCheckOperator(task_id="check", targets="test-project.shop.checked")
        copy = job("copy", "CREATE TABLE shop.kept AS SELECT id FROM shop.checked")
        check >> copy >> job("drop", "DROP TABLE shop.checked")
"""
BROKEN = """
    import airflow, no_such_package  # A DAG that reads test-project.shop.in_broken_file.
"""


def shard(days_ago):
    return f"events_{datetime.now(UTC) - timedelta(days=days_ago):%Y%m%d}"


def consumers(summary):
    return [consumer["name"] for consumer in summary["consumers"]]


@pytest.fixture
def proxy_port(postgres):
    """Another port that leads to the same PostgreSQL server, as a pooler's does."""

    class Forward(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", postgres.port)) as server:
                other = {server: self.request, self.request: server}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Forward) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy.server_address[1]
        proxy.shutdown()


def test_drops_are_judged_by_the_code_of_every_dag(postgres, proxy_port, bigquery, make_airflow):
    blocked = {
        "yearly": "yearly/report",
        "paused": "paused/use",
        "never_run": "never_run/report",
        "awaited": "never_run/wait",
        "fetched": "never_run/get",
        "asset": "on_asset/schedule",
        "inserted": "hourly/insert",
        shard(5): "loader/sum",
        "events_20200101": "wildcard/fixed",
    }
    cleared, kept_by_history = ["v1", "remade", shard(30)], ["v1_opaque", "under_view"]
    tables = [*blocked, *cleared, *kept_by_history, "in_broken_file"]
    for table in (*tables, "v2", "wide", "too_soon", "checked", shard(1)):
        bigquery.table(f"test-project.shop.{table}", days_ago=60)
    bigquery.view("elsewhere.views.hidden", "SELECT id FROM `test-project.shop.under_view`")
    for days_ago in (3, 4, 5):
        history = {"migrated-eu": "v1", "opaque": "v1_opaque", "own_copy": "remade", "through_view": "under_view"}
        for dag, table in [*history.items(), ("migrated-eu", "wide")]:
            labels = {"airflow-dag": dag, "airflow-task": "report"}
            bigquery.job(f"SELECT id, email FROM shop.{table}", days_ago=days_ago, labels=labels)
    postgres.run("CREATE SCHEMA archive")
    for table in ("counted", "aliased", "proxied", "namesake", "idle", "archive.idle"):
        postgres.run(f"CREATE TABLE {table} (id int)")

    with serve_postgres(find_programs()) as other_port:
        Database(other_port, "postgres").run(f"CREATE DATABASE {postgres.name}")
        airflow = make_airflow(
            AIRFLOW__DATAPLEX_LINEAGE__PROJECTS="test-project",
            AIRFLOW_CONN_BY_NAME=postgres.uri.replace("127.0.0.1", "localhost"),
            AIRFLOW_CONN_BY_PROXY=Database(proxy_port, postgres.name).uri,
            AIRFLOW_CONN_OTHER_SERVER=Database(other_port, postgres.name).uri,
            AIRFLOW__OPENLINEAGE__DISABLED="true",
            AIRFLOW_VAR_DATASET="shop",
            PYTHONPATH=ROOT,
        )
        airflow.write_dags(BROKEN, "broken.py")
        others = airflow.write_dags(PRELUDE + OTHERS, "others.py")
        airflow.run_dags(PRELUDE + ASKING.replace("TABLES", repr(tables)))

    blocked |= {"column_inserted": "hourly/insert", "counted": "postgres/count"}
    blocked |= {"aliased": "postgres/other_host", "proxied": "postgres/proxy"}
    stopped = dict.fromkeys([*blocked, *kept_by_history, "in_broken_file"], "failed")
    ran = dict.fromkeys([*cleared, "column_unused", "namesake", "archive.idle"], "success")
    assert airflow.task_states("retire") == stopped | ran
    summaries = {name: airflow.xcom("retire", name) for name in stopped}
    found = {name: (summaries[name]["verdict"], consumers(summaries[name])) for name in blocked}
    assert found == {name: ("blocked", [f"reader:dag.{user}"]) for name, user in blocked.items()}
    assert [bigquery.exists(f"test-project.shop.{table}") for table in tables] == [one not in cleared for one in tables]

    (yearly,) = summaries["yearly"]["consumers"]
    file, _, line = yearly["location"].rpartition(":")
    assert (file, yearly["owners"]) == (str(others), ["finance"])
    assert ".yearly" in others.read_text().splitlines()[int(line) - 1]
    unknown = summaries["in_broken_file"]
    assert (unknown["verdict"], consumers(unknown)) == ("unknown", ["reader:dag-file/broken.py"])
    assert "DAG Migrated.EU no longer uses it" in json.dumps(airflow.xcom("retire", "v1")["set_aside"])

    nightly = airflow.task_states("nightly")
    assert [nightly[name] for name in ("rebuilt", "too_soon", "clean")] == ["failed", "failed", "success"]
    assert consumers(airflow.xcom("nightly", "rebuilt")) == ["reader:dag.hook_reader/read"]
    assert consumers(airflow.xcom("nightly", "too_soon")) == ["reader:dag.nightly/too_late"]
    assert set(airflow.task_states("checked").values()) == {"success"}
    assert airflow.query("SELECT key FROM variable") == []


SCHEDULED = """
    from airflow_dataplex_lineage.sensors import DataplexImpactSensor

    with DAG("retire", schedule="@once", start_date=datetime(2024, 1, 1)):
        @task
        def afterwards():
            Variable.set("seen", Variable.get("dataset"))

        delete("used")
        delete("idle") >> afterwards()
        wait = DataplexImpactSensor(
            task_id="wait", targets="test-project.shop.leaving", deferrable=True, poke_interval=1, timeout=200
        )
        wait >> BashOperator(task_id="remove", bash_command="echo test-project.shop.leaving")
"""
READERS = """
    import os
    if os.environ.get("DATAPLEX_LINEAGE_LOADING_DAGS"):
        Variable.set("written_at_import", "yes")

    with DAG("readers", schedule=None):
        job("used", f"SELECT id FROM {Variable.get('dataset')}.used")
        job("leaving", f"SELECT id FROM {Variable.get('dataset')}.leaving")
"""


@pytest.mark.slow
def test_dags_are_read_under_a_scheduler_and_in_the_triggerer(bigquery, make_airflow):
    for table in ("used", "idle", "leaving"):
        bigquery.table(f"test-project.shop.{table}")
    airflow = make_airflow(AIRFLOW__OPENLINEAGE__DISABLED="true", PYTHONPATH=ROOT)
    airflow.run("variables", "set", "dataset", "shop")
    airflow.write_dags(PRELUDE + SCHEDULED)
    readers = airflow.write_dags(PRELUDE + READERS, "readers.py")
    if IS_AIRFLOW_3:  # The readers are in a bundle of their own.
        (airflow.home / "team").mkdir()
        readers = readers.rename(airflow.home / "team" / readers.name)
        local = "airflow.dag_processing.bundles.local.LocalDagBundle"
        bundles = [
            {"name": name, "classpath": local, "kwargs": {"path": f"{airflow.home}/{name}"}}
            for name in ("dags", "team")
        ]
        airflow.environment["AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST"] = json.dumps(bundles)

    def trigger_has_looked():
        logs = [airflow.log, *airflow.home.glob("logs/*/*/task_id=wait/**/*trigger*")]
        return airflow.task_states("retire").get("wait") == "deferred" and any(
            "readers/leaving" in log.read_text() for log in logs
        )

    with airflow.scheduler(triggerer=True) as processes:
        airflow.wait_for(trigger_has_looked, "the trigger's first look", processes)
        readers.write_text(readers.read_text().replace("}.leaving", "}.v2"))
        airflow.wait_for(lambda: airflow.run_state("retire"), "the DAG", processes, seconds=150)
    ran = dict.fromkeys(["idle", "afterwards", "wait", "remove"], "success")
    assert airflow.task_states("retire") == {"used": "failed"} | ran
    assert consumers(airflow.xcom("retire", "used")) == ["reader:dag.readers/used"]
    assert dict(airflow.query("SELECT key, val FROM variable")) == {"dataset": "shop", "seen": "shop"}


def test_the_command_reads_dags_and_leaves_airflows_home_alone(bigquery, tmp_path):
    for table in ("used", "by_variable", "idle"):
        bigquery.table(f"test-project.shop.{table}")
    home = tmp_path / "home"
    environment = os.environ | {"AIRFLOW_HOME": str(home)}

    def impact(*words):
        command = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "impact", "--format", "json", *words]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    without = impact("test-project.shop.used")
    assert (without.returncode, home.exists()) == (0, False)
    assert "no folder of DAGs" in json.loads(without.stdout)["searched"]["dags"]["not used"]
    mistyped = impact("test-project.shop.used", "--dags", str(tmp_path / "typo"))
    assert (mistyped.returncode, "There is no folder of DAGs" in mistyped.stderr) == (2, True)

    (home / "dags").mkdir(parents=True)
    (home / "dags" / "sales.py").write_text(FOR_THE_COMMAND)
    done = impact(*(f"test-project.shop.{table}" for table in ("used", "by_variable", "idle")))
    (home / "dags" / "broken.py").write_text("import airflow, no_such_package  # dag")
    doctor = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "doctor", "--evidence", "dags"]
    assert "broken.py is searched as text" in " ".join(
        subprocess.run(doctor, env=environment, capture_output=True, text=True).stdout.split()
    )
    (home / "dags" / "broken.py").unlink()
    assert [target["verdict"] for target in json.loads(done.stdout)["targets"]] == ["blocked", "unknown", "clear"]
    assert sorted(path.name for path in home.rglob("*") if "dataplex_lineage" not in str(path.relative_to(home))) == [
        "dags",
        "sales.py",
    ]


FOR_THE_COMMAND = """
from airflow.providers.common.compat.sdk import DAG, Variable
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator as Sql

with DAG("sales", schedule=None):
    Sql(task_id="plain", conn_id="only_in_production", sql="SELECT id FROM `test-project.shop.used`")
    Sql(task_id="variable", conn_id="google_cloud_default", sql=f"SELECT 1 FROM {Variable.get('x', 'dev')}.by_variable")
"""
