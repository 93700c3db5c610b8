"""The page in Airflow while a real scheduler clears, retries and waits. All these tests share one scheduler."""

import contextlib
import json
import sqlite3
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from airflow_dataplex_lineage.demo.sandbox import IS_AIRFLOW_3
from airflow_dataplex_lineage.emulator import Emulator

pytestmark = [pytest.mark.airflow, pytest.mark.slow, pytest.mark.xdist_group("tries"), pytest.mark.timeout(600)]
PATIENCE = 180_000

DAGS = """
from datetime import datetime, timedelta
from airflow.providers.common.compat.sdk import DAG, task
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow_dataplex_lineage.guard import guarded
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator
from airflow_dataplex_lineage.sensors import DataplexImpactSensor

with DAG("tries", schedule="@once", start_date=datetime(2024, 1, 1)):
    DataplexImpactCheckOperator(task_id="check", targets="p.d.quiet", evidence="lineage")
    for name, how in {"rescheduled": {"mode": "reschedule"}, "deferred": {"deferrable": True}}.items():
        DataplexImpactSensor(task_id=name, targets="p.d.busy", evidence="lineage", poke_interval=3600, **how)

    @task(retries=1, retry_delay=timedelta(hours=1))
    def flaky():
        raise RuntimeError("It fails after its audit.")

    guarded(flaky(), targets=["p.d.idle"], evidence="lineage")

    @task
    def warned():
        SqliteHook("shop").run("DROP TABLE orders")

    warned()
"""


@pytest.fixture(scope="module")
def site(make_airflow, tmp_path_factory):
    shop = tmp_path_factory.mktemp("shop") / "shop.db"
    with contextlib.closing(sqlite3.connect(shop)) as database:
        database.executescript("CREATE TABLE orders (id); CREATE VIEW open_orders AS SELECT id FROM orders")
    with Emulator() as emulator:
        emulator.add_links([("p.d.busy", "p.d.dashboard"), ("p.d.source", "p.d.quiet"), ("p.d.source", "p.d.idle")])
        airflow = make_airflow(
            DATAPLEX_LINEAGE_EMULATOR_HOST=emulator.host,
            AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID="test-project",
            AIRFLOW__DATAPLEX_LINEAGE__LOCATION="us",
            AIRFLOW__DATAPLEX_LINEAGE__GUARD="warn",
            AIRFLOW__OPENLINEAGE__DISABLED="True",
            AIRFLOW_CONN_SHOP=json.dumps({"conn_type": "sqlite", "host": str(shop)}),
        )
        airflow.write_dags(DAGS)
        airflow.ask_for_no_login()
        with airflow.scheduler(ui=True) as processes:
            [(run_id,)] = airflow.wait_for(lambda: airflow.query("SELECT run_id FROM dag_run"), "a run", processes)
            yield SimpleNamespace(airflow=airflow, emulator=emulator, run_id=run_id)


def open_page(site, tab, task_id, state):
    """Open a task's page at once, and leave it to follow the task into this state."""
    query = urlencode({"dag_id": "tries", "run_id": site.run_id, "task_id": task_id})
    tab.goto(f"{site.airflow.url}/dataplex-lineage/report?{query}")
    expect(tab.locator("#task")).to_contain_text(f"State {state}", timeout=PATIENCE)


def test_an_open_page_follows_a_cleared_task_to_its_next_verdict(site, tab):
    open_page(site, tab, "check", "success")
    if IS_AIRFLOW_3:
        tab.route(lambda url: "/logs/" in url, lambda route: route.abort())
        tab.goto(f"{site.airflow.url}/dags/tries/runs/{site.run_id}/tasks/check/plugin/impact")
    report = tab.frame_locator("iframe[title=Impact]") if IS_AIRFLOW_3 else tab
    expect(report.locator(".badge")).to_have_text("Clear", timeout=PATIENCE)
    site.emulator.add_links([("p.d.quiet", "p.d.new_report")])
    site.airflow.run("tasks", "clear", "tries", "--task-regex", "^check$", "--yes")
    expect(report.locator("#task")).to_contain_text("Try 2State failed", timeout=PATIENCE)
    expect(report.locator(".badge")).to_have_text("Blocked")
    expect(report.locator(".next")).to_contain_text("p.d.new_report")


def test_a_pending_retry_shows_the_verdict_of_the_try_before(site, tab):
    open_page(site, tab, "flaky", "up for retry")
    expect(tab.locator("#alert")).to_contain_text("This is the audit of try 1. The task is now up for retry.")
    expect(tab.locator(".badge")).to_have_text("Clear")


@pytest.mark.parametrize(("task_id", "state"), [("rescheduled", "up for reschedule"), ("deferred", "deferred")])
def test_a_waiting_sensor_shows_its_verdict_and_whom_it_waits_for(site, tab, task_id, state):
    open_page(site, tab, task_id, state)
    expect(tab.locator("#alert")).to_contain_text("The sensor is waiting for bigquery:p.d.dashboard")
    expect(tab.locator(".badge")).to_have_text("Blocked")


def test_a_drop_that_the_guard_only_warned_of_is_shown_as_having_gone_ahead(site, tab):
    open_page(site, tab, "warned", "success")
    expect(tab.locator(".badge")).to_have_text("Went ahead")
    expect(tab.locator(".next")).to_contain_text("open_orders")
    summary = site.airflow.xcom("tries", "warned")
    assert (summary["verdict"], summary["went_ahead"]) == ("blocked", True)


def test_a_page_that_cannot_reach_airflow_says_that_it_may_be_out_of_date(site, tab):
    open_page(site, tab, "deferred", "deferred")
    tab.route(lambda url: "poll" in url, lambda route: route.abort())
    expect(tab.locator("#offline")).to_be_visible(timeout=PATIENCE)
