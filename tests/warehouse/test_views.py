"""The ``views`` evidence."""

import pytest

from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.sql import ColumnUse

ORDERS = "bigquery:shop.raw.orders"


def readers(findings):
    assert not findings.gaps
    return {read.consumer.rpartition(".")[2]: read for read in findings.uses}


def test_sql_decides_and_a_substring_does_not(shop, evidence):
    reading = {
        "quoted": "SELECT id FROM `shop.raw.orders`",
        "in_parts": "SELECT id FROM `shop`.`raw`.`orders`",
        "short": "SELECT id FROM raw.orders",
        "nested": "SELECT 1 AS a FROM raw.other WHERE EXISTS (SELECT 1 FROM shop.raw.orders)",
        "wildcard": "SELECT id FROM `shop.raw.ord*`",
        "whole_dataset": "SELECT id FROM `shop.raw.*`",
        "legacy": "SELECT id FROM [shop:raw.orders]",
        "legacy_range": "SELECT id FROM TABLE_DATE_RANGE([raw.ord], TIMESTAMP('2024-01-01'), CURRENT_TIMESTAMP())",
        "legacy_query": "SELECT id FROM TABLE_QUERY([shop:raw], 'true')",
    }
    others = {
        "longer": "SELECT id FROM raw.orders_v2",
        "comment": "SELECT 1 AS a -- was shop.raw.orders",
        "text": "SELECT 'shop.raw.orders' AS a",
        "cte": "WITH orders AS (SELECT 1 AS raw) SELECT * FROM orders",
        "other_project": "SELECT id FROM other.raw.orders",
        "other_case": "SELECT id FROM raw.Orders",
        "other_wildcard": "SELECT id FROM `shop.raw.events_*`",
        "unparsed_elsewhere": "SELECT ((( FROM archive.orders",
    }
    for name, sql in (reading | others).items():
        shop.view(f"shop.mart.{name}", sql, legacy="legacy" in name, columns=["id"])
    shop.sql(
        "CREATE SNAPSHOT TABLE shop.mart.snap CLONE shop.raw.orders; CREATE TABLE shop.mart.c CLONE shop.raw.orders"
    )
    found = readers(evidence().views([ORDERS]))
    assert found.keys() == reading.keys()
    assert not any(read.doubt for read in found.values())
    wildcards = {name for name, read in found.items() if read.through_wildcard}
    assert wildcards == {"wildcard", "whole_dataset", "legacy_range", "legacy_query"}


def test_readers_are_followed_through_views_and_routines_even_in_a_circle(shop, evidence):
    shop.view("shop.mart.a", "SELECT id FROM raw.orders", materialized=True)
    shop.routine("shop.mart.f", "(SELECT MAX(id) FROM mart.a) + 1", "SCALAR_FUNCTION")
    shop.view("shop.mart.b", "SELECT mart.f() AS id UNION ALL SELECT id FROM mart.c")
    shop.view("shop.mart.c", "SELECT id FROM mart.b")
    shop.routine("shop.mart.p", "BEGIN IF TRUE THEN SELECT * FROM mart.c; END IF; END")
    shop.routine("shop.mart.js", "return 'raw.orders'", "SCALAR_FUNCTION", "JAVASCRIPT")
    steps = {(r.source.split(".")[-1], r.consumer.split(".")[-1], r.kind) for r in evidence().views([ORDERS]).uses}
    assert steps == {
        ("orders", "a", "materialized view"),
        ("a", "f", "routine"),
        ("f", "b", "view"),
        ("b", "c", "view"),
        ("c", "b", "view"),
        ("c", "p", "routine"),
    }


def test_a_model_can_be_the_target(shop, evidence):
    shop.model("shop.raw.churn")
    shop.view("shop.mart.scores", "SELECT * FROM ML.PREDICT(MODEL raw.churn, TABLE raw.orders)", columns=["id"])
    assert readers(evidence().views(["bigquery:shop.raw.churn"])).keys() == {"scores"}


def test_a_procedure_that_only_fills_the_table_is_a_writer(shop, evidence):
    shop.routine("shop.mart.fill", "BEGIN INSERT INTO raw.orders (id) VALUES (1); END")
    found = evidence().views([ORDERS])
    assert [(use.action, use.consumer) for use in found.uses] == [("writes", "bigquery:routine:shop.mart.fill")]


def test_sql_that_names_the_table_and_cannot_be_parsed_is_in_doubt(shop, evidence):
    shop.view("shop.mart.odd", "SELECT ((( FROM raw.orders")
    shop.routine("shop.mart.dynamic", "BEGIN EXECUTE IMMEDIATE FORMAT('SELECT 1 FROM %s.orders', home); END")
    shop.routine("shop.mart.spark", "spark.read.load('shop.raw.orders').show()", language="PYTHON")
    found = readers(evidence().views([ORDERS]))
    assert found.keys() == {"odd", "dynamic", "spark"}
    assert all(read.doubt and not read.use_of for read in found.values())


def test_the_sql_tells_how_a_column_is_used(shop, evidence):
    expected = {
        "SELECT email FROM raw.orders": ColumnUse.NAMED,
        "SELECT id FROM raw.orders WHERE email LIKE 'a%'": ColumnUse.NAMED,
        "SELECT 1 AS a FROM raw.orders JOIN raw.people USING (email)": ColumnUse.NAMED,
        "SELECT * EXCEPT (email) FROM raw.orders": ColumnUse.NAMED,
        "SELECT * FROM raw.orders": ColumnUse.STAR,
        "SELECT id FROM raw.orders": ColumnUse.UNUSED,
        "SELECT id FROM `raw.ord*`": ColumnUse.UNSURE,
    }
    for number, sql in enumerate(expected):
        shop.view(f"shop.mart.v{number}", sql, columns=["id"])
    found = readers(evidence().views([ORDERS]))
    assert {sql: found[f"v{number}"].use_of("email") for number, sql in enumerate(expected)} == expected


def test_any_letter_case_reads_a_table_of_a_case_insensitive_dataset(bigquery, evidence):
    bigquery.dataset("shop.raw", case_insensitive=True)
    bigquery.table("shop.raw.orders")
    bigquery.view("shop.mart.v", "SELECT email FROM RAW.Orders")
    assert readers(evidence().views([ORDERS]))["v"].use_of("email") is ColumnUse.NAMED


def test_a_name_with_spaces_dashes_or_other_scripts_is_found(bigquery, evidence):
    bigquery.table("example.com:shop.raw.订单 2-b")
    bigquery.view("example.com:shop.mart.v", "SELECT id FROM `example.com:shop.raw.订单 2-b`")
    assert readers(evidence().views(["bigquery:`example.com:shop`.raw.`订单 2-b`"])).keys() == {"v"}


@pytest.mark.parametrize(
    ("listed", "named", "searched"),
    [(None, [], ["shop"]), (None, ["bi"], ["bi", "shop"]), ("bi", ["lab"], ["bi", "shop"])],
)
def test_which_projects_are_searched(shop, evidence, listed, named, searched):
    for project in ("shop", "bi", "lab"):
        shop.view(f"{project}.mart.{project}", "SELECT id FROM shop.raw.orders")
    found = evidence(projects=listed).views([ORDERS], named)
    assert sorted(readers(found)) == found.searched["projects"] == searched
    assert "other project" in found.searched["not searched"]


def test_a_later_round_fetches_only_the_new_project_and_searches_it_for_earlier_tables(shop, evidence):
    shop.view("shop.mart.v", "SELECT id FROM raw.orders")
    shop.view("bi.mart.w", "SELECT id FROM shop.mart.v")
    audit = evidence()
    audit.views([ORDERS])
    assert readers(audit.views(["bigquery:shop.raw.more"], ["bi"])).keys() == {"v", "w"}
    assert len(shop.queries) == len(set(shop.queries)) == 2


def test_the_region_of_the_table_is_searched_whatever_is_configured(bigquery, evidence):
    bigquery.dataset("shop.raw", "europe-west1")
    bigquery.table("shop.raw.orders")
    bigquery.view("shop.raw.v", "SELECT id FROM raw.orders")
    audit = evidence()
    audit.look_up([Target(ORDERS)])
    found = audit.views([ORDERS])
    assert (list(readers(found)), found.searched["regions"]) == (["v"], ["europe-west1", "us"])


def test_a_denied_project_is_one_gap_and_the_others_still_answer(shop, evidence):
    shop.view("shop.mart.v", "SELECT id FROM raw.orders")
    shop.deny("bi")
    found = evidence(projects="bi").views([ORDERS])
    (gap,) = found.gaps
    assert "bi --member=serviceAccount:EMAIL --role=roles/bigquery.metadataViewer" in gap.remedy
    assert (len(found.uses), gap.transient) == (1, False)


def test_a_hang_is_a_transient_gap(shop, evidence):
    shop.hang("ROUTINES")
    gaps = evidence(seconds=0.5).views([ORDERS]).gaps
    assert gaps
    assert all(gap.transient for gap in gaps)
