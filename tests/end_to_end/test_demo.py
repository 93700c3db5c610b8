"""The demo, as a new user runs it."""

import re
import signal
import socket
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from airflow_dataplex_lineage.demo.sandbox import IS_AIRFLOW_3
from tests.report.conftest import browser, tab  # noqa: F401

COMMAND = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "demo"]


def test_the_demo_passes_a_clean_up_stops_a_drop_and_lets_it_through_with_waivers(tmp_path):
    done = subprocess.run(COMMAND, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = ["staging_orders was dropped", "orders is still there", "orders was dropped"]
    assert re.findall(r"=> The table (.*)\.", done.stdout) == outcomes
    assert "main.staging_orders -> custom:sqlite:///shop.db/main.orders" in done.stdout
    assert len(done.stderr.splitlines()) < 10, "only progress, and none of Airflow's log"
    page = (tmp_path / "dataplex-lineage-demo.html").read_text()
    assert all(consumer in page for consumer in ("open_orders", "year_end_report"))


@pytest.mark.airflow
@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_ui_shows_the_report_runs_a_cleared_task_and_stops_with_its_terminal(tmp_path, tab):  # noqa: F811
    with subprocess.Popen([*COMMAND, "--ui"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = next(line for line in demo.stdout if "report in Airflow" in line).split()[-1]
            url = urlsplit(address)
            tab.goto(address)
            expect(tab.locator(".badge")).to_have_text("Blocked", timeout=60_000)
            place = {key: value for key, [value] in parse_qs(url.query).items()}
            root = f"http://{url.netloc}/api/v{2 if IS_AIRFLOW_3 else 1}/dags/drop_orders"
            body = {"dry_run": False, "reset_dag_runs": True, "dag_run_id": place["run_id"]}
            assert tab.request.post(f"{root}/clearTaskInstances", data=body).ok
            expect(tab.locator("#task")).to_contain_text("Try 2State failed", timeout=180_000)
            log = tab.request.get(f"{root}/dagRuns/{place['run_id']}/taskInstances/drop/logs/1").text()
            assert "BLOCKED" in log
        finally:
            demo.send_signal(signal.SIGHUP)
    with socket.socket() as probe:
        assert probe.connect_ex((url.hostname, url.port)) != 0
