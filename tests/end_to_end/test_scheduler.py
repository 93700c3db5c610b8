"""The main job and the sensors under a real scheduler and a real triggerer."""

import json

import pytest

from airflow_dataplex_lineage.emulator import Emulator

pytestmark = [pytest.mark.airflow, pytest.mark.xdist_group("scheduler"), pytest.mark.timeout(420)]

DAGS = """
from datetime import datetime, timedelta
from airflow.providers.common.compat.sdk import DAG, AirflowSkipException, task
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator, DataplexTraceLineageOperator
from airflow_dataplex_lineage.sensors import DataplexImpactSensor, DataplexLineageSensor
from openlineage.client.event_v2 import Dataset

ONCE = {"schedule": "@once", "start_date": datetime(2024, 1, 1)}

with DAG("main_job", default_args={"retry_delay": timedelta(0)}, **ONCE):
    @task(inlets=[Dataset("bigquery", "shop.raw.orders")], outlets=[Dataset("bigquery", "shop.mart.revenue")],
          retries=1)
    def build(ti=None):
        if ti.try_number == 1:
            raise RuntimeError("the first try fails")

    @task
    def skipped():
        raise AirflowSkipException()

    @task
    def drop():
        pass

    @task
    def visit(name):
        return name

    built = build()
    skipped()
    built >> DataplexImpactCheckOperator(task_id="check", targets=["shop.raw.orders"], retries=2) >> drop()
    trace = DataplexTraceLineageOperator(task_id="trace", targets="shop.raw.orders")
    built >> trace
    visit.expand(name=trace.output)

with DAG("sensors", default_args={"poke_interval": 1, "retries": 1, "retry_delay": timedelta(0)}, **ONCE):
    # Airflow fails a try that is queued again before its executor has reported the last poke, so leave it time.
    rescheduled = {"mode": "reschedule", "poke_interval": 12}
    deferred = {"deferrable": True, "poke_interval": 12}
    for mode, how in {"poke": {}, "reschedule": rescheduled, "deferred": deferred}.items():
        timeout = 12 if how is deferred else 2
        DataplexImpactSensor(task_id=f"clear_{mode}", targets=f"p.d.late_{mode}", **how)
        DataplexImpactSensor(task_id=f"timeout_{mode}", targets="p.d.busy", timeout=timeout, **how)
    DataplexLineageSensor(task_id="links", links=[("p.d.source", "p.d.late_links")], **deferred)
"""
MODES = ("poke", "reschedule", "deferred")


@pytest.fixture(scope="module")
def ran(make_airflow):
    with Emulator() as emulator:
        emulator.record = True
        emulator.add_links([("p.d.busy", "p.d.dashboard")])
        airflow = make_airflow(
            DATAPLEX_LINEAGE_EMULATOR_HOST=emulator.host,
            AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID="test-project",
            AIRFLOW__DATAPLEX_LINEAGE__LOCATION="us",
            AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE="lineage",
        )
        airflow.write_dags(DAGS)
        events = set()

        def collect():
            for request in list(emulator.requests):
                if request.method == "ProcessOpenLineageRunEvent":
                    event = json.loads(request.body)
                    events.add((event["job"]["name"], event["eventType"]))
            return events

        def is_waiting(kind):
            task = kind if kind == "links" else f"clear_{kind}"
            if kind in ("poke", "reschedule"):
                return "Unknown" in airflow.task_logs(task)
            return airflow.task_states("sensors").get(task) == "deferred"

        awaited = {*MODES, "links"}

        def both_dags_ended():
            # Each sensor gets its link once it has been seen waiting. Airflow 2 runs only one task at a time here.
            for kind in list(filter(is_waiting, awaited)):
                awaited.remove(kind)
                emulator.add_links([("p.d.source", f"p.d.late_{kind}")])
            return {("main_job", "FAIL"), ("sensors", "FAIL")} <= collect()

        with airflow.scheduler(triggerer=True) as processes:
            airflow.wait_for(both_dags_ended, "both DAGs", processes)
        yield airflow, emulator, events


def test_the_drop_of_a_table_in_use_is_stopped_with_no_retry(ran):
    airflow, emulator, _ = ran
    assert ("bigquery:shop.raw.orders", "bigquery:shop.mart.revenue") in emulator.links()
    states = airflow.task_states("main_job")
    assert (states["check"], states["drop"], airflow.tries("main_job", "check")) == ("failed", "upstream_failed", 1)
    assert airflow.xcom("main_job", "check")["consumers"][0]["name"] == "bigquery:shop.mart.revenue"
    assert all(word in airflow.task_logs("check") for word in ("BLOCKED", "shop.mart.revenue", "Searched"))


def test_events_arrive_for_the_dag_and_for_success_failure_skip_and_retry(ran):
    _, _, events = ran
    expected = {"": "START FAIL", ".build": "START FAIL COMPLETE", ".check": "START FAIL", ".skipped": "START"}
    assert {(f"main_job{task}", kind) for task, kinds in expected.items() for kind in kinds.split()} <= events


def test_a_trace_feeds_expand(ran):
    assert ran[0].xcom("main_job", "visit", "return_value", 0) == "bigquery:shop.mart.revenue"


@pytest.mark.parametrize("mode", MODES)
def test_the_impact_sensor_waits_until_clear(ran, mode):
    airflow = ran[0]
    assert airflow.task_states("sensors")[f"clear_{mode}"] == "success"
    assert airflow.xcom("sensors", f"clear_{mode}")["verdict"] == "clear"


@pytest.mark.parametrize("mode", MODES)
def test_a_timeout_reports_who_is_left_and_is_not_retried(ran, mode):
    airflow, task = ran[0], f"timeout_{mode}"
    assert (airflow.task_states("sensors")[task], airflow.tries("sensors", task)) == ("failed", 1)
    assert airflow.xcom("sensors", task)["consumers"][0]["name"] == "bigquery:p.d.dashboard"
    assert "Still waiting" in airflow.task_logs(task)


def test_the_lineage_sensor_is_woken_by_the_triggerer(ran):
    assert ran[0].task_states("sensors")["links"] == "success"
