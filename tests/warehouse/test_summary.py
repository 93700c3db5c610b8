"""Job history is read once and kept in the state, and an audit from the summary equals one from a full scan."""

import gzip
import os
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_dataplex_lineage.api.bigquery import BigQueryApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.evidence.jobs.history import JobHistory, Place, queries, store
from airflow_dataplex_lineage.evidence.jobs.history.groups import merged
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.storage import open_storage
from tests.support.bigquery.billing import MINIMUM
from tests.support.gcs import gcs  # noqa: F401
from tests.warehouse.conftest import outcome

SELECT = "SELECT id FROM shop.raw.orders"
READER = "reader:query/analyst@example.com"
either_scope = pytest.mark.parametrize("options", [[], ["--projects", "shop"]])


@pytest.fixture
def state(shop):
    return Path(os.environ["AIRFLOW__DATAPLEX_LINEAGE__STATE"])


def history(folder, now, project="shop", days=20):
    """Return a place's jobs as one audit at the time ``now`` sees them."""
    connection = ApiSession(Settings.resolve())
    storage = open_storage(folder, connection, setting="state")
    found = JobHistory(BigQueryApi(connection), storage, Deadline(120), now, days).groups(Place(project, "us"), [""])
    groups = (group for group in merged(found) if "airflow-dataplex-lineage" not in group.marks)
    return sorted((*group[:9], sorted(group.runs())) for group in groups)


def long_scans(shop):
    days = [
        datetime.fromisoformat(parameter["parameterValue"]["value"])
        for request in shop.requests
        if "JOBS" in request.sql
        for parameter in request.body["configuration"]["query"]["queryParameters"]
        if parameter["name"] == "since"
    ]
    return sum(datetime.now(UTC) - day > timedelta(days=2) for day in days)


@either_scope
def test_a_repeated_audit_runs_two_queries_and_reads_only_the_latest_days(shop, impact, options):
    shop.table("shop.raw.t1")
    shop.many_jobs(20_000, dataset="shop.raw", tables=20, users=5, project="shop")
    first = impact(*options, target="shop.raw.t1")
    whole_window = sum(shop.jobs.billing.scanned)
    shop.jobs.billing.scanned.clear()
    again = impact(*options, target="shop.raw.t1")
    assert (again["consumers"], len(again["consumers"])) == (first["consumers"], 5)
    assert len(shop.jobs.billing.scanned) == 2
    assert sum(shop.jobs.billing.scanned) < whole_window / 50  # A day and a half of 99, at most.
    assert [again["searched"][source]["bytes billed"] for source in ("views", "jobs")] == [MINIMUM, MINIMUM]


@either_scope
def test_a_job_or_a_view_from_just_now_blocks_a_repeated_audit(shop, impact, options):
    assert outcome(impact(*options)) == ("clear", [])
    shop.job(SELECT, project="shop")
    shop.view("shop.mart.v", SELECT)
    assert outcome(impact(*options)) == ("blocked", ["shop.mart.v", READER])


@either_scope
def test_sql_and_copies_are_not_read_again_and_the_state_holds_no_sql(shop, impact, state, options):
    shop.job("SELECT id FROM shop.raw.orders WHERE email = 'hunter2'", project="shop", days_ago=40)
    shop.export_job("shop.raw.orders", "gs://feeds/a\tb", project="shop", days_ago=50)
    first = impact(*options, "--column", "email")
    shop.requests.clear()
    assert impact(*options, "--column", "email")["consumers"] == first["consumers"]
    assert (len(first["consumers"]), len(shop.queries), long_scans(shop)) == (2, 2, 0)
    assert sum(request.method == "jobs.get" for request in shop.requests) == 1
    stored = b"".join(gzip.decompress(file.read_bytes()) for file in state.rglob("*.gz"))
    assert (b"shop.raw.orders" in stored, b"hunter2" in stored, b"FROM" in stored) == (True, False, False)


def test_audits_that_start_together_share_one_scan(shop, state):
    shop.job(SELECT, project="shop", days_ago=9)
    found = map_in_threads(lambda _: history(state, datetime.now(UTC)), range(12), 12)
    assert ({len(groups) for groups in found}, long_scans(shop)) == ({1}, 1)


def test_an_audit_goes_on_after_the_one_that_was_scanning_is_killed(shop, impact, state, monkeypatch):
    monkeypatch.setattr(store, "LOCK_TIMEOUT", 0.3)
    shop.job(SELECT, days_ago=9)
    shop.hang("JOBS", times=1)
    with subprocess.Popen([sys.executable, "-m", "airflow_dataplex_lineage.cli", "impact", "shop.raw.orders"]) as other:
        while other.poll() is None and not long_scans(shop):
            time.sleep(0.05)
        other.kill()
    assert list(state.rglob("lock"))
    assert outcome(impact()) == ("blocked", [READER])
    assert not list(state.rglob("lock"))


def test_state_that_cannot_be_used_only_costs_a_full_scan(shop, impact, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__STATE", "/dev/null/state")
    shop.job(SELECT, days_ago=9)
    report = impact()
    assert (outcome(report), report["gaps"]) == (("blocked", [READER]), [])


def test_a_file_that_has_lost_a_line_is_read_again(shop, impact, state):
    shop.job(SELECT, days_ago=9)
    impact()
    (file,) = state.rglob("*.gz")
    file.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()).splitlines(keepends=True)[0]))
    assert outcome(impact()) == ("blocked", [READER])


def test_the_summary_can_be_kept_in_a_bucket(shop, gcs, impact, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__STATE", "gs://test-bucket/state")
    shop.job(SELECT, days_ago=9)
    assert (outcome(impact()), outcome(impact()), long_scans(shop)) == (("blocked", [READER]), ("blocked", [READER]), 1)


@either_scope
def test_the_summary_does_not_answer_for_an_account_that_may_not_read_job_history(shop, impact, options):
    assert impact(*options)["verdict"] == "clear"
    shop.fail("INFORMATION_SCHEMA.JOBS", "accessDenied")
    assert impact(*options)["verdict"] == "unknown"


def test_a_clock_that_is_ahead_closes_no_day_early(shop, state):
    history(state, datetime.now(UTC) + timedelta(days=2))
    shop.job(SELECT, project="shop")
    assert len(history(state, datetime.now(UTC) + timedelta(days=2))) == 1


@either_scope
def test_a_history_too_large_to_keep_is_searched_for_the_targets_alone(shop, impact, state, monkeypatch, options):
    monkeypatch.setattr(queries, "MOST_GROUPS", 50)
    shop.many_jobs(2000, dataset="shop.raw", tables=100, users=2, project="shop")
    shop.job(SELECT, project="shop", days_ago=30, cache_hit=True)
    shop.export_job("shop.raw.orders", "gs://feeds/orders", project="shop", days_ago=50)
    assert outcome(impact(*options)) == outcome(impact(*options)) == ("blocked", ["gcs:feeds.orders", READER])
    assert not list(state.rglob("*.gz"))


def test_one_audit_bills_no_more_than_its_limit(shop, impact, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__MAX_AUDIT_BYTES_BILLED", str(3 * MINIMUM))
    report = impact("--projects", "a,b,c")
    assert (report["verdict"], shop.jobs.billing.billed) == ("unknown", 3 * MINIMUM)
    assert all("max_audit_bytes_billed" in gap["remedy"] for gap in report["gaps"])


def damage(chance, folder):
    files = sorted(folder.rglob("*.gz"))
    if not files:
        return
    file, other = chance.choice(files), chance.choice(files)
    data = file.read_bytes()
    at = chance.randrange(10, max(11, len(data)))
    chance.choice(
        [
            file.unlink,
            lambda: file.write_bytes(data[:at]),
            lambda: file.write_bytes(data[:at] + b"?" + data[at + 1 :]),
            lambda: file.write_bytes(gzip.compress(b"")),
            lambda: file.write_bytes(other.read_bytes()),
            lambda: file.with_name("days-1-99999.tsv.gz").write_bytes(data),
            lambda: file.with_name("lock").write_bytes(b"left by a writer that was killed"),
        ]
    )()


@pytest.mark.parametrize(("seed", "project"), [(1, "shop"), (2, ""), (3, "shop")])
def test_the_summary_equals_a_full_scan_as_the_days_go_by(shop, tmp_path, monkeypatch, seed, project):
    monkeypatch.setattr(store, "LOCK_TIMEOUT", 0.2)
    chance, now, kept = random.Random(seed), datetime.now(UTC) - timedelta(days=26), tmp_path / "kept"
    unfinished = {}
    for step in range(14):
        passed = timedelta(hours=chance.choice([1, 24, 30, 40]))
        now += passed
        for job_id in [job_id for job_id, end in unfinished.items() if end <= now]:
            del unfinished[job_id]
            result = chance.choice(["referenced_tables = [('shop', 'raw', 'late')]", "error_result = ('stopped', '')"])
            shop.engine.db.execute(f"UPDATE job_history SET state = 'DONE', {result} WHERE job_id = '{job_id}'")
        for _ in range(chance.randrange(12)):
            table = f"t{chance.randrange(3)}"
            # Some jobs began up to 11 hours before the last audit, and did not show in history then.
            began = now - chance.random() * (passed + timedelta(hours=11))
            job = {"project": "shop", "days_ago": (datetime.now(UTC) - began) / timedelta(days=1)}
            if chance.random() < 0.15:
                shop.copy_job(f"shop.raw.{table}", "shop.raw.copy", **job)
            elif chance.random() < 0.2:
                job_id = shop.job(SELECT, reads=[], state="PENDING", **job)
                unfinished[job_id] = began + timedelta(hours=chance.uniform(1, 48))
            else:
                shop.job(f"SELECT 1 FROM raw.{table}", reads=[f"shop.raw.{table}"], cache_hit=step % 4 == 0, **job)
        if seed > 1 and chance.random() < 0.4:
            damage(chance, kept)
        days = chance.choice([6, 20]) if seed == 3 else 20
        folders = [tmp_path / str(step), kept, *[kept] * chance.randrange(2)]
        whole, *others = map_in_threads(lambda folder: history(folder, now, project, days), folders)  # noqa: B023
        assert all(found == whole for found in others), step
    assert whole
    assert seed > 1 or len(list(kept.rglob("*.gz"))) <= 8
