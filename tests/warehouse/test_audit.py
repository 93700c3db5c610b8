"""The `impact` command with every source of evidence, where lineage has no link unless a test seeds one."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.warehouse.conftest import outcome

SELECT = "SELECT id FROM shop.raw.orders"
READER = "reader:query/analyst@example.com"


def test_an_unused_table_is_clear_and_the_report_says_what_was_searched(shop, impact):
    shop.job("INSERT INTO shop.raw.orders (id) VALUES (1)", statement_type="INSERT")
    impact()
    report = impact()
    assert outcome(report) == ("clear", [])
    assert report["searched"].keys() >= {"lineage", "views", "jobs", "schedules", "logs"}
    assert [writer["jobs"] for writer in report["writers"]] == [1]


def test_a_view_made_90_days_ago_and_unread_since_blocks(shop, impact):
    shop.view("shop.mart.old", SELECT, days_ago=90)
    assert outcome(impact()) == outcome(impact("--since", "7d")) == ("blocked", ["shop.mart.old"])


@pytest.mark.parametrize("options", [[], ["--projects", "shop,bi"]])
def test_dashboards_and_sheets_in_a_second_project_block(shop, impact, options):
    shop.job(SELECT, project="bi", user="bi@bi.iam.gserviceaccount.com", labels={"requestor": "looker_studio"})
    shop.job(SELECT, project="bi", job_id="sheets_dataconnector_1")
    readers = ["reader:looker-studio/bi@bi.iam.gserviceaccount.com", "reader:sheets/analyst@example.com"]
    assert outcome(impact(*options)) == ("blocked", readers)
    assert (
        outcome(impact(*options, "--ignore", "reader:looker-studio/*", "--ignore", "reader:*/analyst@*"))[0] == "clear"
    )


@pytest.mark.parametrize(("days", "verdict"), [(0, "blocked"), (60, "blocked"), (95, "blocked"), (101, "clear")])
def test_a_plain_select_blocks_for_100_days(shop, impact, days, verdict):
    shop.job(SELECT, days_ago=days)
    assert impact()["verdict"] == verdict


def test_a_view_that_only_filters_on_the_column_blocks(shop, impact):
    shop.view("shop.mart.v", f"{SELECT} WHERE email IS NOT NULL")
    assert outcome(impact("--column", "email")) == ("blocked", ["shop.mart.v"])


def test_a_view_that_provably_does_not_use_the_column_is_cleared_with_its_readers(shop, impact, seed_links):
    shop.view("shop.mart.v", SELECT)
    shop.view("shop.mart.w", "SELECT * FROM mart.v")
    shop.job("SELECT * FROM shop.mart.w")
    seed_links("shop.raw.orders", "shop.mart.v")
    report = impact("--column", "email")
    assert outcome(report) == ("clear", [])
    assert {row["name"] for row in report["set_aside"]} == {"bigquery:shop.mart.v", "bigquery:shop.mart.w", READER}
    assert outcome(impact("--column", "id")) == ("blocked", ["shop.mart.v", "shop.mart.w", READER])


def test_with_since_an_old_use_of_a_column_does_not_pass_for_a_recent_one(shop, impact):
    shop.job("SELECT email FROM shop.raw.orders", days_ago=50)
    shop.job(SELECT)
    assert impact("--column", "email")["verdict"] == "blocked"
    assert impact("--column", "email", "--since", "14d")["verdict"] == "clear"


def test_retiring_a_table_after_a_backfill_takes_one_waiver(shop, impact, seed_links, tmp_path):
    shop.table("shop.raw.orders_v1")
    shop.table("shop.raw.orders_v2")
    shop.job("INSERT INTO shop.raw.orders_v2 SELECT * FROM shop.raw.orders_v1", statement_type="INSERT")
    shop.view("shop.mart.v", "SELECT id FROM raw.orders_v2")
    shop.job("SELECT id FROM shop.mart.v", project="bi")
    seed_links("shop.raw.orders_v1", "shop.raw.orders_v2", "shop.mart.v")
    assert impact(target="shop.raw.orders_v1")["verdict"] == "blocked"
    (waivers := tmp_path / "waivers.yaml").write_text(
        "- {consumer: shop.raw.orders_v2, reason: backfilled, expires: 2999-01-01}"
    )
    assert outcome(impact("--waivers", waivers, target="shop.raw.orders_v1")) == ("clear", [])


def test_a_waived_view_takes_its_readers_with_it_but_not_those_of_the_table(shop, impact, tmp_path):
    shop.view("shop.mart.v", SELECT)
    shop.job("SELECT id FROM shop.mart.v")
    (waivers := tmp_path / "waivers.yaml").write_text(
        "- {consumer: shop.mart.v, reason: moves too, expires: 2999-01-01}"
    )
    assert outcome(impact("--waivers", waivers)) == ("clear", [])
    shop.job("SELECT id FROM shop.mart.v JOIN shop.raw.orders USING (id)")
    assert outcome(impact("--waivers", waivers)) == ("blocked", [READER])


def test_one_consumer_found_three_ways_is_one_row(shop, impact, seed_links):
    shop.view("shop.mart.v", SELECT)
    shop.job(SELECT, writes="shop.mart.v", statement_type="CREATE_VIEW")
    seed_links("shop.raw.orders", "shop.mart.v")
    assert [row["evidence"] for row in impact()["consumers"]] == [["lineage", "views", "jobs"]]


def test_a_table_built_from_a_view_blocks_that_view(shop, impact):
    shop.view("shop.mart.v", SELECT)
    shop.table("shop.mart.out")
    shop.job("SELECT id FROM shop.mart.v", writes="shop.mart.out")
    assert outcome(impact(target="shop.mart.v")) == ("blocked", ["shop.mart.out"])


def test_a_wildcard_view_blocks_a_shard_and_a_partition_stands_for_its_table(shop, impact):
    shop.table("shop.raw.events_20240101")
    shop.view("shop.mart.v", "SELECT id FROM `shop.raw.events_*`")
    shop.job(SELECT)
    assert outcome(impact(target="shop.raw.events_20240101")) == ("blocked", ["shop.mart.v"])
    assert outcome(impact(target="shop.raw.orders$20240101")) == ("blocked", [READER])


def test_a_chain_through_a_temporary_table_that_is_gone_reaches_the_model(shop, impact):
    shop.table("shop.mart.m")
    shop.job(SELECT, writes="shop.mart.m__dbt_tmp")
    shop.job("SELECT id FROM shop.mart.m__dbt_tmp", reads=["shop.mart.m__dbt_tmp"], writes="shop.mart.m")
    assert outcome(impact()) == ("blocked", ["shop.mart.m"])


def test_a_batch_gets_a_drop_order_and_a_dataset_is_blocked_only_from_outside(shop, impact):
    shop.view("shop.raw.v", SELECT)
    report = impact(target="bigquery:shop.raw")
    assert outcome(report) == ("clear", [])
    assert report["drop_order"].index("bigquery:shop.raw.v") < report["drop_order"].index("bigquery:shop.raw.orders")
    shop.view("shop.mart.w", "SELECT id FROM raw.v")
    assert outcome(impact(target="bigquery:shop.raw")) == ("blocked", ["shop.mart.w"])


def test_a_view_of_a_deleted_dataset_is_set_aside(shop, impact):
    shop.view("shop.old.v", SELECT)
    shop.sql("DROP SCHEMA shop.old CASCADE")
    report = impact()
    assert (report["verdict"], report["set_aside"][0]["reason"]) == ("clear", "no longer exists")


def test_readers_in_the_tables_own_region_are_found(shop, impact):
    shop.dataset("shop.eu", "europe-west1")
    shop.table("shop.eu.t")
    shop.job("SELECT id FROM shop.eu.t")
    shop.export_job("shop.eu.t", "gs://feeds/t", location="europe-west1")
    assert outcome(impact(target="shop.eu.t")) == ("blocked", ["gcs:feeds.t", READER])


def test_a_typo_is_unknown_but_a_repeated_drop_goes_ahead(shop, impact, tmp_path):
    assert impact(target="shop.raw.ordres")["verdict"] == "unknown"
    (script := tmp_path / "drop.sql").write_text("DROP TABLE shop.raw.ordres")
    assert impact("--sql", script, target=None)["verdict"] == "clear"


def test_a_denied_project_or_the_byte_cap_is_unknown(shop, monkeypatch, impact):
    shop.deny("bi", "jobs.listAll")
    assert impact("--projects", "shop,bi")["verdict"] == "unknown"
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__MAX_BYTES_BILLED", "1000")
    report = impact()
    assert report["verdict"] == "unknown"
    assert all("max_bytes_billed" in gap["remedy"] for gap in report["gaps"])


def test_with_lineage_alone_bigquery_is_never_called(shop, impact):
    impact("--evidence", "lineage")
    assert shop.requests == []


@pytest.mark.parametrize(("days", "verdict"), [(2, "unknown"), (10, "clear")])
def test_a_vanished_table_is_a_possible_consumer_while_its_job_may_be_new(shop, impact, seed_links, days, verdict):
    seed_links("shop.raw.orders", "shop.mart.gone", when=datetime.now(UTC) - timedelta(days=days))
    assert impact()["verdict"] == verdict


def test_a_view_that_was_dropped_yesterday_does_not_block(shop, impact, seed_links):
    shop.view("shop.mart.gone", SELECT)
    seed_links("shop.raw.orders", "shop.mart.gone")
    shop.sql("DROP VIEW shop.mart.gone")
    shop.job("DROP VIEW shop.mart.gone", reads=[], writes="shop.mart.gone", statement_type="DROP_VIEW")
    report = impact()
    assert (report["verdict"], report["set_aside"][0]["reason"]) == ("clear", "no longer exists")


def test_the_targets_own_project_is_searched_for_jobs_when_others_are_listed(shop, impact):
    shop.job(SELECT, project="shop")
    assert impact("--projects", "bi")["verdict"] == "blocked"


def test_views_are_searched_where_a_reading_job_ran(shop, impact):
    shop.view("bi.reports.unread", SELECT)
    shop.job(SELECT, project="bi", days_ago=50)
    assert outcome(impact("--since", "7d")) == ("blocked", ["bi.reports.unread"])
