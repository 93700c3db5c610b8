"""A reply that does not have its method's shape is a gap. It is never "no rows" or "not found"."""

import json
import random
import subprocess
import sys

import pytest

from airflow_dataplex_lineage.api import retry
from tests.support.bigquery.server import Reply

SELECT = "SELECT id FROM shop.raw.orders"


def without(*keys):
    return lambda true: Reply(200, json.dumps({key: value for key, value in true.items() if key not in keys}))


FAULTS = {
    "an error with HTTP 200": lambda true: Reply(200, '{"error": {"code": 403, "message": "Blocked"}}'),
    "a login page": lambda true: Reply(200, "<html>Sign in</html>"),
    "no body": lambda true: Reply(200, ""),
    "no content": lambda true: Reply(204, ""),
    "an empty object": lambda true: Reply(200, "{}"),
    "another object": lambda true: Reply(200, '{"status": "ok"}'),
    "a list": lambda true: Reply(200, "[]"),
    "null": lambda true: Reply(200, "null"),
    "wrong types": lambda true: Reply(200, json.dumps(dict.fromkeys(true, 0))),
    "half of the text": lambda true: Reply(200, json.dumps(true)[: len(json.dumps(true)) // 2]),
    "a dropped connection": lambda true: Reply(200, json.dumps(true)[:-5], missing_bytes=5),
    "a 404 page": lambda true: Reply(404, "<html>Not found: /bigquery</html>"),
    "a gateway's JSON 404": lambda true: Reply(
        404, '{"error": {"code": 404, "message": "Not Found", "errors": [{"reason": "notFound"}]}}'
    ),
}
# For each method, a world in which only its reply shows that the table is in use.
USES = {
    "datasets.get": lambda shop: shop.view("shop.mart.v", SELECT),
    "tables.get": lambda shop: shop.view("shop.mart.v", SELECT),
    "tables.list": lambda shop: shop.view("shop.mart.v", SELECT),
    "jobs.insert": lambda shop: shop.job(SELECT),
    "jobs.getQueryResults": lambda shop: shop.job(SELECT),
    "jobs.get ": lambda shop: shop.copy_job("shop.raw.orders", "shop.raw.kept"),
    "jobs.list": lambda shop: shop.job(SELECT, project="shop", state="RUNNING", days_ago=30),
}


@pytest.fixture
def verdict(shop, command, tmp_path, monkeypatch):
    """Audit a drop with IF EXISTS, for which a table that is gone is clear."""
    monkeypatch.setattr(retry.time, "sleep", lambda seconds: None)
    shop.table("shop.raw.kept")

    def run(sql="DROP TABLE IF EXISTS shop.raw.orders"):
        (tmp_path / "drop.sql").write_text(sql)
        words = ["--sql", tmp_path / "drop.sql", "--evidence", "views,jobs", "--format", "json"]
        return command("impact", *words).json["verdict"]

    return run


@pytest.mark.parametrize("method", USES)
def test_no_faulty_reply_clears_a_table_in_use(shop, verdict, method):
    USES[method](shop)
    sql = ["DROP SCHEMA IF EXISTS shop.raw CASCADE"] if method == "tables.list" else []
    assert verdict(*sql) == "blocked"
    for name, fault in FAULTS.items():
        shop.heal()
        shop.rewrite(method, fault)
        assert verdict(*sql) != "clear", name


@pytest.mark.parametrize("lost", [["rows"], ["rows", "totalRows"], ["rows", "totalRows", "schema"], ["pageToken"]])
def test_a_result_with_rows_missing_is_a_gap(shop, verdict, lost):
    shop.routes.page_size = 1
    for name in ("a", "b"):
        shop.view(f"shop.mart.{name}", "SELECT 1 AS one")
    shop.view("shop.mart.v", SELECT)
    shop.rewrite("jobs.getQueryResults", without(*lost))
    assert verdict() == "unknown"


@pytest.mark.parametrize("lost", [["tables", "nextPageToken"], ["nextPageToken"]])
def test_a_list_with_tables_missing_is_a_gap(shop, verdict, lost):
    shop.routes.page_size = 1
    shop.view("shop.mart.v", "SELECT id FROM shop.raw.kept")
    shop.rewrite("tables.list", without(*lost))
    assert verdict("DROP SCHEMA shop.raw CASCADE") == "unknown"


def test_a_job_list_that_leaves_a_location_out_is_a_gap(shop, verdict):
    shop.rewrite("jobs.list", lambda true: Reply(200, json.dumps(true | {"unreachable": ["us"]})))
    assert verdict() == "unknown"


def test_faults_on_random_calls_never_clear_a_table_in_use(shop, verdict):
    shop.view("shop.mart.v", SELECT)
    for seed in range(12):
        chance = random.Random(seed)
        shop.heal()
        shop.rewrite(lambda _, c=chance: c.random() < 0.5, lambda true, c=chance: c.choice([*FAULTS.values()])(true))
        assert verdict() != "clear", seed


def test_the_command_exits_at_its_deadline_while_a_reply_trickles_in(shop):
    shop.rewrite("jobs.getQueryResults", lambda true: Reply(200, json.dumps(true) + " " * 10_000, 0.2))
    words = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "impact", "shop.raw.orders", "--timeout", "3"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert (done.returncode, "deadline" in done.stdout) == (3, True)
