"""A rollout under a real scheduler: warn, verdicts, enforce, a block, the pasted waiver, Clear, success."""

import json
import re
import subprocess
import sys

import pytest

from airflow_dataplex_lineage.demo.sandbox import IS_AIRFLOW_3

pytestmark = [pytest.mark.airflow, pytest.mark.slow, pytest.mark.timeout(900)]

DAGS = """
    from datetime import datetime
    from airflow.providers.common.compat.sdk import DAG
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    from airflow_dataplex_lineage.sensors import DataplexImpactSensor

    with DAG("cleanup", schedule="@once", start_date=datetime(2020, 1, 1)):
        SQLExecuteQueryOperator(task_id="drop_orders", conn_id="warehouse", sql="DROP TABLE orders CASCADE")

    with DAG("waiting", schedule=None):
        DataplexImpactSensor(task_id="wait", targets="orders", conn_id="warehouse", deferrable=True, poke_interval=1)
"""
TABLES = 'CREATE TABLE orders (id int); CREATE VIEW "top [10]*" AS SELECT id FROM orders'


def command(airflow, *words):
    words = [sys.executable, "-m", "airflow_dataplex_lineage.cli", *words]
    return subprocess.run(words, env=airflow.environment, capture_output=True, text=True, check=False).stdout


def verdicts(airflow):
    steps = json.loads(command(airflow, "verdicts", "--dag", "cleanup", "--format", "json"))["steps"]
    return {(step["task_id"], step["verdict"], step["went_ahead"], step["count"]) for step in steps}


def log_entries(airflow):
    """Return the level and the text of each entry in the logs of the drop."""
    log = airflow.task_logs("drop_orders")
    if IS_AIRFLOW_3:
        return [(entry["level"].upper(), entry["event"]) for entry in map(json.loads, log.splitlines())]
    return re.findall(r"(?ms)^\[[^\n]*?\} (\w+) - (.*?)(?=^\[|\Z)", log)


def run_states(airflow):
    return [state for (state,) in airflow.query("SELECT state FROM dag_run WHERE dag_id = 'cleanup' ORDER BY id")]


def test_a_team_goes_from_warn_to_enforce_and_unblocks_a_task(postgres, lineage_emulator, make_airflow, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE", "views")
    airflow = make_airflow(AIRFLOW__DATAPLEX_LINEAGE__GUARD="warn", AIRFLOW__OPENLINEAGE__DISABLED="true")
    airflow.write_dags(DAGS)
    postgres.run(TABLES)
    with airflow.scheduler() as processes:
        assert airflow.wait_for(lambda: airflow.run_state("cleanup"), "the run under warn", processes) == "success"
    assert postgres.tables() == set()
    assert [text for level, text in log_entries(airflow) if level == "ERROR"] == []
    assert verdicts(airflow) == {("drop_orders", "blocked", True, 1)}

    postgres.run(TABLES)
    airflow.environment["AIRFLOW__DATAPLEX_LINEAGE__GUARD"] = "enforce"
    for dag_id in ("cleanup", "waiting"):
        airflow.run("dags", "trigger", dag_id)
    with airflow.scheduler(triggerer=True) as processes:
        airflow.wait_for(lambda: run_states(airflow) == ["success", "failed"], "the run under enforce", processes)
        airflow.wait_for(lambda: airflow.task_states("waiting") == {"wait": "deferred"}, "deferring", processes)
        assert "orders" in postgres.tables()

        (waiver,) = {line for _, text in log_entries(airflow) for line in text.splitlines() if line.startswith("- {")}
        assert waiver in command(airflow, "verdicts").splitlines()
        airflow.run("variables", "set", "--", "dataplex_lineage_waivers", waiver)
        assert airflow.wait_for(lambda: airflow.run_state("waiting"), "the sensor", processes) == "success"

        airflow.run("tasks", "clear", "cleanup", "--only-failed", "--yes")
        airflow.wait_for(lambda: run_states(airflow) == ["success", "success"], "the cleared task", processes)
    assert postgres.tables() == set()
    outcomes = [("blocked", True), ("blocked", False), ("clear", True)]
    assert verdicts(airflow) == {("drop_orders", *outcome, 1) for outcome in outcomes}
    summary = command(airflow, "verdicts")
    assert "stops none of 2 audited tasks" in summary
    assert "Waiver: " in summary
    assert "matched nothing" not in summary
    assert "1 in force" in command(airflow, "doctor")
