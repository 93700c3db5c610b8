"""The log of verdicts, and the command that sums it up."""

import contextlib
import gzip
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.state import open_state
from airflow_dataplex_lineage.state.verdicts import VerdictLog
from tests.support.gcs import gcs  # noqa: F401

DAY = 86_400


def log_at(where):
    return VerdictLog(open_state(ApiSession(Settings(state=str(where)))))


def numbers(log, since=0):
    return sorted(int(record.details[6:-1]) for record in log.read(since, Deadline(60)).records)


def test_concurrent_writers_lose_nothing_and_a_reader_always_sees_what_was_written(tmp_path):
    log, written = log_at(tmp_path), []

    def write(number):
        log.append({"n": number})
        written.append(number)
        if number % 50 == 0:
            before = set(written)
            seen = numbers(log)
            assert before <= set(seen)
            assert len(seen) == len(set(seen))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(1500)))
    assert numbers(log) == list(range(1500))
    assert len(list(tmp_path.rglob("*.gz"))) < 200


def test_a_merge_that_was_cut_short_counts_no_verdict_twice(tmp_path):
    log, chance = log_at(tmp_path), random.Random(1)
    for number in range(200):
        before = {file: file.read_bytes() for file in tmp_path.rglob("*.gz")}
        log.append({"n": number})
        for file, content in before.items():
            if not file.exists() and chance.random() < 0.5:
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(content)
    assert numbers(log) == list(range(200))


def test_a_bucket_is_not_read_once_for_each_verdict(gcs):  # noqa: F811
    log = log_at("gs://test-bucket/state")
    for number in range(100):
        log.append({"n": number})
    gcs.calls.clear()
    assert numbers(log) == list(range(100))
    assert len(gcs.calls) <= 10


def test_old_verdicts_expire(tmp_path):
    log = log_at(tmp_path)
    log.append({"n": 1}, at=time.time() - 100 * DAY)
    for file in filter(Path.is_file, list(tmp_path.rglob("*"))):
        os.utime(file, (0, 0)) if file.suffix == ".gz" else file.unlink()
    log.append({"n": 2}, at=time.time() - 10 * DAY)
    log.append({"n": 3})
    assert (numbers(log), numbers(log, time.time() - DAY)) == ([2, 3], [3])
    assert len(list(tmp_path.rglob("*.gz"))) == 2


@pytest.fixture
def check(lineage_emulator):
    from airflow_dataplex_lineage.compat import DAG, AirflowFailException
    from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

    def run(task_id, **arguments):
        task = DataplexImpactCheckOperator(task_id=task_id, dag=DAG("nightly", schedule=None), **arguments)
        with contextlib.suppress(AirflowFailException):
            return task.execute({"task": task})["verdict"]

    return run


def state_files():
    return sorted(Path(os.environ["AIRFLOW__DATAPLEX_LINEAGE__STATE"]).glob("verdicts/**/*.gz"))


@pytest.mark.airflow
def test_verdicts_are_summed_up_with_their_remedies_and_waivers(check, seed_links, command, monkeypatch):
    assert "No verdict was recorded" in command("verdicts").out
    seed_links("p.d.a", "p.d.b")
    for _ in range(3):
        check("drop_a", targets="p.d.a")
    check("drop_b", targets="p.d.b")
    steps = command("verdicts", "--format", "json").json["steps"]
    assert [(s["dag_id"], s["task_id"], s["verdict"], s["went_ahead"], s["count"]) for s in steps] == [
        ("nightly", "drop_a", "blocked", False, 3),
        ("nightly", "drop_b", "clear", True, 1),
    ]
    text = command("verdicts").out
    assert "stops 1 of 2 audited tasks" in text
    (waiver,) = [line for line in text.splitlines() if line.startswith("- {")]
    idle = "- {consumer: p.d.idle, reason: r, expires: 2999-01-01}"
    monkeypatch.setenv("AIRFLOW_VAR_DATAPLEX_LINEAGE_WAIVERS", f"{waiver}\n{idle}")
    assert check("drop_a", targets="p.d.a") == "clear"
    text = command("verdicts").out
    assert "stops none of 2" in text
    assert "Waiver: bigquery:p.d.b, 1 time" in text
    assert "matched nothing in this period: p.d.idle." in text
    assert command("verdicts", "--dag", "other*", "--format", "json").json["steps"] == []
    assert command("verdicts", "--since", "soon").status == 2


@pytest.mark.airflow
def test_a_mapped_task_is_resolved_only_when_each_of_its_steps_is(check, seed_links, command, monkeypatch):
    seed_links("p.d.a", "p.d.b", "p.d.c")
    for table in "abc":
        check("drop", targets=f"p.d.{table}")
    waivers = command("verdicts", "--format", "json").json["steps"][0]["waivers_to_paste"]
    assert len(waivers) == 2
    monkeypatch.setenv("AIRFLOW_VAR_DATAPLEX_LINEAGE_WAIVERS", "\n".join(waivers))
    check("drop", targets="p.d.b")
    stopped = command("verdicts", "--format", "json").json["steps"][0]
    assert (stopped["resolved"], stopped["targets"]) == (False, ["bigquery:p.d.a"])
    check("drop", targets="p.d.a")
    assert command("verdicts", "--format", "json").json["steps"][0]["resolved"]


@pytest.mark.airflow
def test_the_state_holds_no_sql_and_names_stay_text(check, seed_links, command):
    seed_links("p.d.a", "custom:<img src=x>")
    check("drop", sql="DROP TABLE p.d.a; DROP TABLE 'private-words'; EXECUTE IMMEDIATE (SELECT 'private-words')")
    stored = gzip.decompress(state_files()[0].read_bytes()).decode()
    assert "private-words" not in stored
    assert "DROP" not in stored
    page = command("verdicts", "--format", "html").out
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page


@pytest.mark.airflow
def test_damaged_or_unwritable_state_changes_no_verdict(check, seed_links, command, monkeypatch):
    seed_links("p.d.a", "p.d.b")
    check("one", targets="p.d.b"), check("two", targets="p.d.b")
    state_files()[0].write_bytes(b"\x1f\x8b cut")
    summary = command("verdicts", "--format", "json").json
    assert len(summary["steps"]) == 1
    assert "damaged" in summary["notes"][0]
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__STATE", str(state_files()[0]))
    assert (check("one", targets="p.d.b"), check("two", targets="p.d.a")) == ("clear", None)


@pytest.mark.airflow
def test_verdicts_are_counted_in_airflow_s_metrics(check, seed_links, monkeypatch):
    from airflow.providers.common.compat.sdk import Stats

    counted = []
    monkeypatch.setenv("AIRFLOW__METRICS__STATSD_ON", "true")
    monkeypatch.setattr(Stats, "incr", lambda name, count, tags: counted.append((name, tags["task_id"])), raising=False)
    seed_links("p.d.a", "p.d.b")
    check("drop", targets="p.d.a")
    assert counted == [("dataplex_lineage.verdict.blocked", "drop"), ("dataplex_lineage.step.stopped", "drop")]
