"""Documented behaviour of BigQuery that an audit has to allow for."""

import pytest

from tests.warehouse.conftest import outcome

SELECT = "SELECT id FROM shop.raw.orders"
READER = "reader:query/analyst@example.com"


@pytest.mark.parametrize("options", [[], ["--since", "1d"], ["--projects", "bi", "--since", "1d"]])
@pytest.mark.parametrize("days_ago", [1.5, 140])
def test_a_continuous_query_is_a_current_reader(shop, impact, days_ago, options):
    shop.job("SELECT 1", project="bi")
    shop.job(SELECT, project="bi", state="RUNNING", days_ago=days_ago)
    assert outcome(impact(*options)) == ("blocked", [READER])


def test_a_running_query_counts_by_its_sql_before_its_tables_are_listed(shop, impact):
    shop.view("bi.mart.v", SELECT)
    shop.job("SELECT * FROM bi.mart.v", project="shop", reads=[], state="RUNNING", days_ago=9)
    assert outcome(impact("--evidence", "jobs"))[0] == "blocked"


def test_a_running_query_does_not_block_other_tables_or_columns(shop, impact):
    shop.table("shop.raw.other")
    shop.job(SELECT, project="shop", state="RUNNING", days_ago=9)
    assert impact(target="shop.raw.other")["verdict"] == impact("--column", "email")["verdict"] == "clear"
    assert impact("--column", "id")["verdict"] == "blocked"


def test_readers_in_the_region_of_a_replica_are_found(shop, impact):
    shop.dataset("shop.sales", "US", replicas=["europe-west1"])
    shop.table("shop.sales.orders")
    shop.job("SELECT id FROM shop.sales.orders", location="europe-west1")
    assert outcome(impact(target="shop.sales.orders")) == ("blocked", [READER])


@pytest.mark.parametrize(
    "job",
    [
        {"job_id": "materialized_view_refresh_Ab12", "user": "bigquery-adminbot@system.gserviceaccount.com"},
        {"job_id": "metadata_cache_refresh_Ab12"},
        {"job_id": "search_index_Ab12", "job_type": None},
    ],
)
def test_upkeep_by_bigquery_is_no_reader(shop, impact, job):
    shop.job(SELECT, **job)
    assert outcome(impact()) == outcome(impact("--column", "id")) == ("clear", [])


def test_a_users_job_that_is_named_like_upkeep_is_a_reader(shop, impact):
    shop.job(SELECT, job_id="airflow_nightly_materialized_view_refresh_search_index_1")
    assert outcome(impact()) == ("blocked", [READER])


def test_a_refresh_leads_to_a_materialized_view_in_a_project_that_is_not_listed(shop, impact):
    shop.view("bi.mart.totals", SELECT, materialized=True)
    shop.job(SELECT, project="shop", writes="bi.mart.totals", job_id="materialized_view_refresh_1")
    assert outcome(impact("--projects", "shop")) == ("blocked", ["bi.mart.totals"])


def test_a_window_whose_estimate_is_over_the_cap_is_read_in_slices(shop, impact):
    for days_ago in range(0, 100, 3):
        shop.job(SELECT, days_ago=days_ago)
    shop.jobs.billing.overestimate = 2 * 10**7
    report = impact()
    assert (outcome(report), report["gaps"]) == (("blocked", [READER]), [])
    assert sum("UNION ALL" in sql for sql in shop.queries) > 1
    assert "34 jobs" in str(report["consumers"])


def test_a_missing_table_with_a_dash_is_gone(shop, impact, tmp_path):
    (tmp_path / "drop.sql").write_text("DROP TABLE IF EXISTS `shop.raw.old-orders`")
    assert outcome(impact("--sql", tmp_path / "drop.sql", target=None)) == ("clear", [])


def test_regional_endpoints_serve_a_whole_audit(shop, impact, monkeypatch):
    monkeypatch.setenv("COMPOSER_ENVIRONMENT", "production")
    monkeypatch.setenv("USE_REGIONAL_ENDPOINTS", "True")
    monkeypatch.setenv("LINEAGE_GLOBAL_ENDPOINT_RESTRICTED", "true")
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__LOCATION", "us,europe-west1")
    shop.routes.global_endpoint_blocked = True
    shop.logged_read("shop.raw.other")
    shop.dataset("shop.sales", "europe-west1")
    shop.table("shop.sales.orders")
    shop.job("SELECT id FROM shop.sales.orders", project="shop", state="RUNNING", days_ago=9)
    report = impact(target="shop.sales.orders")
    assert (outcome(report), report["gaps"]) == (("blocked", [READER]), [])
    assert outcome(impact()) == ("clear", [])


def test_a_dataset_that_no_configured_regional_endpoint_serves_is_not_gone(shop, impact, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__ENDPOINT", "regional")
    shop.dataset("shop.sales", "europe-west1")
    shop.table("shop.sales.orders")
    (tmp_path / "drop.sql").write_text("DROP TABLE IF EXISTS shop.sales.orders")
    report = impact("--sql", tmp_path / "drop.sql", target=None)
    assert (report["verdict"], "location" in report["gaps"][0]["remedy"]) == ("unknown", True)
