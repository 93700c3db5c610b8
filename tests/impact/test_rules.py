"""The rules on history: recurring jobs, a pipeline's own tables, and dated families."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dataplex_lineage.auditing import open_warehouses, run_request
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.impact.recurrence import describe_pattern, is_recurring
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.state.tables import TableLog
from airflow_dataplex_lineage.task_run import TaskRun, is_job_of

NOW = datetime.now(UTC)
ORDERS, STAGE = "shop.raw.orders", "bigquery:shop.raw.stage"
OWN = {"airflow-dag": "nightly", "airflow-task": "load"}


@pytest.fixture
def shop(bigquery):
    bigquery.table(ORDERS, days_ago=200)
    return bigquery


def ago(*days):
    return [NOW - timedelta(days=day) for day in days]


@pytest.mark.parametrize(
    ("days", "recurring", "pattern"),
    [
        ([80], False, "once, 80 days ago"),
        ([1, 2, 3], True, "daily, last seen yesterday"),
        ([4, 5, 6], False, "daily, last seen 4 days ago"),
        ([20, 50, 80], True, "monthly, last seen 20 days ago"),
        ([day + statement / 5000 for day in (2, 3, 4) for statement in range(5)], True, "daily, last seen 2 days ago"),
        ([day for day in range(4, 30) if day % 7 not in (2, 3)], True, "daily, last seen 4 days ago"),
    ],
)
def test_a_job_has_stopped_once_it_has_missed_three_intervals(days, recurring, pattern):
    assert is_recurring(ago(*days), NOW) == recurring
    assert describe_pattern(ago(*days), NOW, are_all_runs=True) == pattern


@given(st.integers(1, 2000), st.integers(2, 40), st.integers(1, 6), st.floats(0, 2.9))
def test_a_regular_job_of_any_number_of_statements_is_recurring_until_it_misses_three(hours, runs, statements, missed):
    starts = [NOW - timedelta(hours=hours * (missed + run)) for run in range(runs)]
    assert is_recurring([start + timedelta(seconds=second) for start in starts for second in range(statements)], NOW)


@pytest.mark.parametrize(("days", "verdict"), [([20, 50, 80], "blocked"), ([20, 21, 22], "clear"), ([20], "clear")])
@pytest.mark.parametrize("output", ["shop.mart.gone", "shop.mart.work_for_run_{}"])
def test_a_job_whose_output_is_gone_counts_while_it_recurs(shop, impact, days, verdict, output):
    shop.dataset("shop.mart")
    for day in days:
        shop.job(f"SELECT id FROM {ORDERS}", writes=output.format(day), days_ago=day)
    assert impact(ORDERS)["verdict"] == verdict


@pytest.mark.parametrize(
    ("statement", "days", "verdict"),
    [
        ("INSERT", [hour / 24 for hour in range(1, 9)], "blocked"),
        ("MERGE", [1, 2, 3], "blocked"),
        ("INSERT", [10, 11, 12], "clear"),
        ("INSERT", [1], "clear"),
        ("CREATE_TABLE_AS_SELECT", [1, 2, 3], "clear"),
    ],
)
def test_a_job_that_writes_into_the_table_counts_while_it_recurs(shop, impact, statement, days, verdict):
    for day in days:
        shop.job("SELECT 1", writes=ORDERS, statement_type=statement, days_ago=day)
    result = impact(ORDERS)
    assert (result["verdict"], result["writers"][0]["jobs"]) == (verdict, len(days))


def test_each_consumer_shows_its_pattern_of_use(shop, impact):
    for day in (1, 2, 3, 4):
        shop.job(f"SELECT id FROM {ORDERS}", days_ago=day, user="daily@example.com")
    shop.job(f"SELECT id FROM {ORDERS}", days_ago=80, user="once@example.com")
    assert [row["pattern"] for row in impact(ORDERS)["consumers"]] == [
        "daily, last seen yesterday",
        "once, 80 days ago",
    ]


@pytest.mark.parametrize(("newer", "verdict"), [(["events_20240102"], "clear"), (["events_20231231"], "blocked")])
def test_a_wildcard_lets_an_old_table_go_only_if_a_newer_one_stays(shop, impact, newer, verdict):
    for table in ("events_20240101", *newer):
        shop.table(f"shop.raw.{table}")
    shop.view("shop.mart.events", "SELECT id FROM `shop.raw.events_*`")
    assert impact("shop.raw.events_20240101")["verdict"] == verdict
    assert impact("shop.raw.events_*")["verdict"] == "blocked"


@pytest.mark.parametrize(
    ("job", "is_ours"),
    [
        ("Shop", True),
        ("Shop.*", True),
        ("Shop.group.load.query.2", True),
        ("shop/renamed", True),
        ("Shop.eu", False),
        ("Shop_2", False),
        ("", False),
    ],
)
def test_history_is_attributed_to_a_dag_only_on_proof(job, is_ours):
    assert is_job_of(job, "Shop", ["group.load"]) == is_ours


def run(run_id, dag_id="nightly", hours_ago=1):
    return TaskRun(dag_id, "clean", run_id, NOW - timedelta(hours=hours_ago), ["load", "clean"])


def log(task):
    return TableLog(connect(Settings.resolve()), task)


def clean_up(task):
    with open_warehouses(connect(Settings.resolve(evidence="lineage,views,jobs"))) as warehouses:
        return run_request(AuditRequest([Target(STAGE)], task=task), warehouses).verdict


@pytest.fixture
def stage(shop):
    shop.table("shop.raw.stage", days_ago=0.01)
    shop.job("SELECT id FROM shop.raw.stage", writes=ORDERS, labels=OWN)
    return shop


def test_a_dag_does_not_depend_on_the_table_that_its_run_made(stage):
    assert clean_up(run("tonight")) == "clear"
    assert clean_up(run("tonight", "another")) == clean_up(None) == "blocked"


def test_a_cleared_run_remembers_what_it_made(stage):
    cleared = run("tonight", hours_ago=0)
    assert clean_up(cleared) == "blocked"
    log(cleared).record_made({STAGE: None})
    assert clean_up(cleared) == "clear"


@pytest.mark.parametrize(
    ("events", "verdict"),
    [
        ([("tonight", True)], "clear"),
        ([("earlier", None), ("earlier", "removed")], "clear"),
        ([("earlier", True), ("tonight", False)], "clear"),
        ([], "blocked"),
        ([("tonight", False)], "blocked"),
        ([("earlier", "removed"), ("tonight", False)], "blocked"),
        ([("tonight", "removed"), ("tonight", True)], "blocked"),
    ],
)
def test_use_of_an_earlier_table_does_not_count_if_the_name_was_gone_since(stage, events, verdict):
    stage.job("SELECT id FROM shop.raw.stage", days_ago=80)
    for run_id, event in events:
        log(run(run_id)).record_removed([STAGE]) if event == "removed" else log(run(run_id)).record_made({STAGE: event})
    assert clean_up(run("tonight")) == verdict


def test_a_name_that_someone_else_brought_back_did_not_stay_gone(stage):
    stage.job("SELECT id FROM shop.raw.stage", days_ago=80)
    log(run("earlier")).record_removed([STAGE])
    stage.job("SELECT 1", writes="shop.raw.stage", statement_type="CREATE_TABLE_AS_SELECT", days_ago=-0.001)
    assert clean_up(run("tonight")) == "blocked"


def test_an_outside_read_of_tonights_table_counts_even_on_the_same_account(stage):
    log(run("tonight")).record_made({STAGE: True})
    stage.job("SELECT id FROM shop.raw.stage", days_ago=-0.001)
    assert clean_up(run("tonight")) == "blocked"


@pytest.mark.parametrize("damage", ["", "[]", "{", '{"format": 2}', "future", "other table"])
def test_damaged_state_only_makes_the_audit_stricter(stage, damage):
    stage.job("SELECT id FROM shop.raw.stage", days_ago=80)
    log(run("tonight")).record_made({STAGE: True})
    (file,) = Path(Settings.resolve().state_location()).glob("tables/??/*.json")
    document = json.loads(file.read_text())
    changes = {
        "future": {"events": [document["events"][0] | {"at": "2999-01-01T00:00Z"}]},
        "other table": {"name": "x"},
    }
    file.write_text(json.dumps(document | changes[damage]) if damage in changes else damage)
    assert clean_up(run("tonight")) == "blocked"


def test_a_task_that_only_reads_is_a_consumer(lineage_emulator, command, impact, tmp_path):
    event = {
        "eventType": "COMPLETE",
        "eventTime": NOW.isoformat(),
        "inputs": [{"namespace": "bigquery", "name": "p.d.t"}],
    }
    event |= {"run": {"runId": "0b0e7c5e-8a56-4c0e-9a52-3a1f7a2f5c11"}, "job": {"namespace": "spark", "name": "count"}}
    (file := tmp_path / "event.json").write_text(json.dumps(event))
    assert command("emit", file).status == 0
    assert list(impact("p.d.t")["found"]) == ["reader:spark/count"]


def test_queries_into_anonymous_tables_are_one_reader_for_each_process(service, seed_links, impact):
    for number in range(30):
        seed_links("p.d.t", f"p._0a1b2c.anon{number:032x}", process=f"bi:dashboard_{number % 2}")
    assert list(impact("p.d.t")["found"]) == ["reader:query/bi:dashboard_0", "reader:query/bi:dashboard_1"]


@pytest.mark.parametrize(
    ("present", "new", "verdict"), [(1, "2099", "clear"), (1, "2001", "blocked"), (None, "2099", "blocked")]
)
def test_moving_an_expiry_later_breaks_nothing(shop, impact, tmp_path, present, new, verdict):
    expiry = {"expirationTime": str(int((NOW + timedelta(days=present)).timestamp() * 1000))} if present else {}
    shop.table("shop.raw.soon", **expiry)
    shop.view("shop.mart.v", "SELECT id FROM raw.soon")
    (script := tmp_path / "x.sql").write_text(
        f"ALTER TABLE shop.raw.soon SET OPTIONS (expiration_timestamp = TIMESTAMP '{new}-01-01')"
    )
    assert impact("--sql", script)["verdict"] == verdict
