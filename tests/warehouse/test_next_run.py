"""Users of a BigQuery table that job history misses, and past jobs that say nothing about the next run."""

import pytest

from airflow_dataplex_lineage.evidence import logs
from tests.support.bigquery.catalog import reference
from tests.support.gcs import gcs  # noqa: F401
from tests.warehouse.conftest import outcome

SELECT = "SELECT id FROM shop.raw.orders"
CLEAR = ("clear", [])
SCHEDULE = "reader:scheduled-query/quarterly"
SPARK = "reader:storage-api/analyst@example.com"


@pytest.mark.parametrize("paused", [False, True])
def test_a_scheduled_query_blocks_however_long_ago_it_ran(shop, impact, paused):
    shop.scheduled_query("quarterly", "SELECT id FROM raw.orders WHERE total > @run_time", disabled=paused)
    shop.scheduled_query("other", "SELECT id FROM raw.orders_v2 -- was raw.orders")
    shop.job(SELECT, days_ago=120, job_id="scheduled_query_1")
    report = impact("--since", "1d")
    assert outcome(report) == ("blocked", [SCHEDULE])
    assert report["consumers"][0]["owners"] == ["analyst@example.com"]
    assert [impact("--column", column)["verdict"] for column in ("total", "email")] == ["blocked", "clear"]


@pytest.mark.parametrize(
    ("sql", "options", "verdict"),
    [
        ("INSERT INTO raw.orders (id) VALUES (1)", {}, "blocked"),
        ("SELECT 1 AS id", {"writes": "raw.orders", "appends": True}, "blocked"),
        ("SELECT 1 AS id", {"writes": "raw.orders"}, "clear"),
        ("CREATE OR REPLACE TABLE raw.orders AS SELECT 1 AS id; INSERT INTO raw.orders SELECT 2", {}, "clear"),
        ("SELECT id FROM raw.orders; CREATE OR REPLACE TABLE raw.orders AS SELECT 1 AS id;", {}, "blocked"),
        ("CREATE OR REPLACE TABLE raw.orders AS SELECT id FROM raw.orders; SELECT 1", {}, "blocked"),
        ("SELECT ((( FROM raw.orders", {}, "unknown"),
    ],
)
def test_a_scheduled_query_that_writes_blocks_unless_it_creates_the_table(shop, impact, sql, options, verdict):
    shop.scheduled_query("quarterly", sql, **options)
    assert impact()["verdict"] == verdict


def test_a_routine_that_creates_the_table_first_does_not_need_it(shop, impact):
    shop.routine("shop.raw.p", f"BEGIN CREATE OR REPLACE TABLE shop.raw.orders AS SELECT 1 AS id; {SELECT}; END")
    assert outcome(impact()) == CLEAR


@pytest.mark.parametrize(
    ("permission", "role", "others"),
    [
        ("transfers.get", "roles/bigquery.user", "views,jobs,logs"),
        ("logEntries.list", "roles/logging.privateLogViewer", "views,jobs,schedules"),
        ("privateLogEntries.list", "roles/logging.privateLogViewer", "views,jobs,schedules"),
    ],
)
def test_a_missing_role_is_a_gap_that_doctor_names_too(shop, impact, command, permission, role, others):
    shop.logged_read("shop.raw.other")
    shop.deny("shop", permission)
    report = impact()
    assert (report["verdict"], role in report["gaps"][0]["remedy"]) == ("unknown", True)
    checks = command("doctor", "--projects", "shop", "--format", "json").json["checks"]
    assert any(role in check["fix"] for check in checks if check["status"] == "failed")
    assert outcome(impact("--evidence", others)) == CLEAR


def test_a_read_that_is_no_job_blocks_the_table_and_the_columns_that_it_took(shop, impact):
    shop.logged_read("shop.raw.orders", columns=["id"], days_ago=20)
    assert outcome(impact()) == outcome(impact("--column", "id")) == ("blocked", [SPARK])
    assert outcome(impact("--column", "email")) == outcome(impact("--since", "7d")) == CLEAR
    shop.logged_read("shop.raw.orders", "TABLEDATA_LIST_REQUEST", columns=["id"], truncated=True)
    assert impact("--column", "email")["verdict"] == "unknown"


def test_the_log_alone_clears_nothing_and_is_skipped_once_blocked(shop, impact):
    assert impact("--evidence", "logs")["verdict"] == "unknown"
    shop.view("shop.mart.v", SELECT)
    assert "skipped" in impact()["searched"]["logs"]


def test_a_busy_table_hides_no_reader_in_the_log(shop, impact):
    shop.table("shop.raw.quiet")
    shop.logged_read("shop.raw.quiet", days_ago=9)
    for _ in range(logs.MOST_ENTRIES + 1):
        shop.logged_read("shop.raw.orders", user="robot")
    report = impact("shop.raw.quiet", "--ignore", "reader:*/robot")
    assert [target["verdict"] for target in report["targets"]] == ["unknown", "blocked"]


@pytest.mark.parametrize(("kind", "path"), [("view", "far.mart.v"), ("dataset", "far.mart"), ("routine", "far.mart.v")])
def test_what_the_dataset_authorises_is_looked_at_in_any_project(shop, impact, kind, path):
    shop.table("shop.raw.other")
    shop.routine("far.mart.v", SELECT, "TABLE_VALUED_FUNCTION") if kind == "routine" else shop.view(
        "far.mart.v", SELECT
    )
    shop.authorize("shop.raw", path, kind)
    shop.authorize("shop.raw", "far.mart.deleted")
    assert outcome(impact("--projects", "shop")) == ("blocked", [f"{'routine:' * (kind == 'routine')}far.mart.v"])
    assert outcome(impact(target="shop.raw.other")) == CLEAR
    shop.deny("far")
    assert impact("--projects", "shop", target="shop.raw.other")["verdict"] == "unknown"


@pytest.mark.parametrize("options", [[], ["--projects", "shop"]])
def test_a_subscribers_views_and_jobs_count_under_the_linked_name(shop, impact, options):
    shop.link("shop.raw", "partner.from_shop")
    assert outcome(impact(*options)) == CLEAR
    shop.view("partner.mart.v", "SELECT id FROM from_shop.orders")
    shop.job("SELECT id FROM from_shop.orders", reads=["partner.from_shop.orders"], project="partner")
    assert outcome(impact(*options)) == ("blocked", ["partner.mart.v", "reader:query/analyst@example.com"])


@pytest.mark.parametrize("options", [[], ["--projects", "shop"]])
def test_a_subscriber_that_cannot_be_searched_is_a_possible_consumer(shop, impact, options):
    shop.link("shop.raw", "partner.from_shop")
    shop.deny("partner")
    assert outcome(impact(*options)) == ("unknown", ["reader:subscriber/partner.from_shop"])
    assert outcome(impact(*options, "--ignore", "reader:subscriber/partner.*")) == CLEAR


def test_a_foreign_key_blocks_the_table_and_its_column(shop, impact):
    shop.table("shop.mart.lines", "order_id INT64")
    shop.foreign_key("shop.mart.lines", "order_id", "shop.raw.orders", "id")
    assert outcome(impact()) == outcome(impact("--column", "id")) == ("blocked", ["shop.mart.lines"])
    assert outcome(impact("--column", "email")) == outcome(impact(target="shop.mart.lines")) == CLEAR


@pytest.mark.parametrize(
    ("uri", "verdict"),
    [
        ("gs://test-bucket/orders/*.parquet", "blocked"),
        ("gs://test-bucket/orders/day=1/a.parquet", "blocked"),
        ("gs://test-bucket/orders/metadata/v1.metadata.json", "blocked"),
        ("gs://test-bucket/orders/*.csv", "clear"),
        ("gs://test-bucket/order", "clear"),
        ("gs://test-bucket-2/orders/*", "clear"),
    ],
)
def test_files_under_an_external_table_are_in_use(shop, gcs, impact, uri, verdict):  # noqa: F811
    gcs.buckets["test-bucket"]["orders/day=1/a.parquet"] = b"1"
    shop.dataset("test-project.lake", "europe-west1")
    shop.external_table("test-project.lake.orders", uri)
    assert impact(target="gs://test-bucket/orders/")["verdict"] == verdict


def test_a_job_of_dbt_names_its_node(shop, impact):
    shop.job(f'/* {{"app": "dbt", "node_id": "test.shop.unique_id.a1"}} */ {SELECT}', labels={"dbt_invocation_id": "1"})
    assert "through dbt test.shop.unique_id.a1 in" in str(impact()["consumers"])


@pytest.fixture
def events(shop):
    """Ten tables, ``events_20240101`` to ``events_20240110``."""
    for day in range(1, 11):
        shop.table(f"shop.raw.events_202401{day:02}")
    return shop


@pytest.mark.parametrize(
    ("source", "verdicts"),
    [
        ("`shop.raw.events_*` WHERE _TABLE_SUFFIX = '20240102'", ["blocked", "clear"]),
        ("`shop.raw.events_2024*`", ["blocked", "blocked"]),
        ("`shop.raw.events_*` WHERE _TABLE_SUFFIX > FORMAT_DATE('%Y%m%d', CURRENT_DATE() - 7)", ["clear", "clear"]),
    ],
)
def test_a_view_that_picks_an_old_table_out_of_a_wildcard_blocks_it(events, impact, source, verdicts):
    events.view("shop.mart.v", f"SELECT id FROM {source}")
    assert [impact(target=f"shop.raw.events_2024010{day}")["verdict"] for day in (2, 3)] == verdicts


@pytest.mark.parametrize("options", [[], ["--projects", "test-project"]])
@pytest.mark.parametrize(
    ("job", "verdict"),
    [
        (lambda day: {}, "clear"),
        (lambda day: {"column": "abcdefghijk"[day], "labels": {"airflow-dag": "d", "airflow-task": "t"}}, "clear"),
        (lambda day: {"column": "abcdefghijk"[day]}, "blocked"),
        (lambda day: {"user": f"user{day}"}, "blocked"),
    ],
)
def test_a_job_has_moved_on_to_newer_tables_only_on_proof(events, impact, options, job, verdict):
    for day in range(1, 11):
        details = job(day)
        sql = f"SELECT id AS {details.pop('column', 'a')} FROM shop.raw.events_202401{day:02}"
        events.job(sql, days_ago=11 - day, **details)
    assert impact(*options, target="shop.raw.events_20240102")["verdict"] == verdict


def test_a_job_that_compares_each_day_with_an_old_one_has_not_moved_on(events, impact):
    labels = {"airflow-dag": "d", "airflow-task": "t"}
    for day in range(3, 11):
        events.job("SELECT id FROM shop.raw.events_20240102", days_ago=11 - day, labels=labels)
        events.job(f"SELECT id FROM shop.raw.events_202401{day:02}", days_ago=10.9 - day, labels=labels)
    assert impact(target="shop.raw.events_20240102")["verdict"] == "blocked"


@pytest.mark.parametrize(
    ("load", "verdict"),
    [
        ({"writeDisposition": "WRITE_TRUNCATE", "autodetect": True}, "clear"),
        ({"writeDisposition": "WRITE_TRUNCATE", "autodetect": True, "createDisposition": "CREATE_NEVER"}, "blocked"),
        ({"writeDisposition": "WRITE_TRUNCATE"}, "blocked"),
        ({"autodetect": True}, "blocked"),
    ],
)
def test_a_daily_load_needs_the_table_unless_it_would_create_it_again(shop, impact, load, verdict):
    load = {"load": load | {"destinationTable": reference(("shop", "raw", "orders"))}}
    for days_ago in range(5):
        shop.job(None, reads=[], writes="shop.raw.orders", job_type="LOAD", configuration=load, days_ago=days_ago)
    assert impact()["verdict"] == verdict


def test_an_hourly_insert_blocks_only_the_columns_that_it_names(shop, impact):
    for hours in range(5):
        shop.job("INSERT INTO shop.raw.orders (id) VALUES (1)", statement_type="INSERT", days_ago=hours / 24)
    assert [impact("--column", column)["verdict"] for column in ("id", "email")] == ["blocked", "clear"]


@pytest.mark.slow
@pytest.mark.airflow
def test_a_guarded_task_does_not_delete_files_under_an_external_table(shop, gcs, airflow):  # noqa: F811
    gcs.buckets["test-bucket"]["orders/a.parquet"] = b"1"
    shop.external_table("test-project.lake.orders", "gs://test-bucket/orders/*")
    airflow.run_dags("""
from airflow.providers.google.cloud.operators.gcs import GCSDeleteObjectsOperator
from airflow.providers.common.compat.sdk import DAG
from airflow_dataplex_lineage.guard import guarded

with DAG("tidy", schedule=None) as dag:
    guarded(GCSDeleteObjectsOperator(task_id="delete", bucket_name="test-bucket", prefix="orders/"))
""")
    assert (airflow.run_state("tidy"), list(gcs.buckets["test-bucket"])) == ("failed", ["orders/a.parquet"])
    assert "test-project.lake.orders" in airflow.log.read_text()
