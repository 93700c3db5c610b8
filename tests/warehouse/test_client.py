"""``BigQueryApi``: Google's client with deadlines, bounded retries and errors that name a remedy."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL, BigQueryApi, information_schema, quoted
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.sql import BigQueryScope
from tests.support.googlesql import needs_escapes_in_names

ORDERS = "bigquery:shop.raw.orders"


def soon():
    return Deadline(60)


def rows(warehouse, sql, location="us", **parameters):
    found = warehouse.rows(sql, location, soon(), doing="testing", remedy="Ask for it.", parameters=parameters)
    return [tuple(row) for row in found]


def test_a_running_job_is_awaited_for_its_rows_or_its_failure(bigquery, warehouse):
    bigquery.dataset("shop.raw", "europe-west1")
    bigquery.table("shop.raw.orders", rows=[(1, "a@example.com")])
    bigquery.jobs.running_answers = 3
    bigquery.fail("jobs.get ", times=1)
    assert rows(warehouse, "SELECT id FROM shop.raw.orders", "europe-west1") == [(1,)]
    assert sum(str(request).startswith("jobs.get ") for request in bigquery.requests) == 4
    with pytest.raises(ServiceError, match="nothing"):
        warehouse.run("SELECT id FROM shop.raw.nothing", "europe-west1", soon(), doing="testing", remedy="")


def test_a_job_that_never_ends_is_given_up_at_the_deadline(shop, warehouse):
    warehouse.describe(ORDERS, soon())
    shop.jobs.running_answers = 10**6
    with pytest.raises(ServiceError, match="testing") as late:
        warehouse.run("SELECT 1", "us", Deadline(1), doing="testing", remedy="")
    assert late.value.transient


def test_a_table_is_described_with_its_place_and_nested_columns(bigquery, warehouse):
    bigquery.dataset("shop.Raw", "EU", case_insensitive=True)
    bigquery.table("shop.Raw.Orders", "ID INT64, Address STRUCT<City STRING>, lines ARRAY<STRUCT<sku STRING>>")
    info = warehouse.describe(ORDERS, soon())
    assert info[:4] == (
        "bigquery:shop.Raw.Orders",
        "table",
        "eu",
        ("id", "address", "address.city", "lines", "lines.sku"),
    )
    assert info.created.tzinfo


def test_every_kind_of_object_is_described_and_listed(shop, warehouse):
    shop.routes.page_size = 2
    shop.view("shop.raw.v", "SELECT 1 AS a")
    shop.view("shop.raw.mv", "SELECT id FROM raw.orders", materialized=True)
    shop.model("shop.raw.churn")
    shop.routine("shop.raw.tidy", "BEGIN SELECT 1; END")
    members = warehouse.members("bigquery:shop.raw", soon())
    assert [info.kind for info in members] == ["table", "view", "materialized view", "model", "routine"]
    assert [warehouse.describe(info.name, soon())[:3] for info in members] == [info[:3] for info in members]
    assert warehouse.procedure_body("bigquery:routine:shop.raw.tidy", soon()) == "BEGIN SELECT 1; END"


@pytest.mark.parametrize("name", ["bigquery:shop.raw.events_*", "bigquery:sharded:shop.raw.events_"])
def test_a_family_lists_only_its_own_tables(shop, warehouse, name):
    shop.table("shop.raw.events_20240101")
    assert [info.name for info in warehouse.members(name, soon())] == ["bigquery:shop.raw.events_20240101"]


def test_what_is_not_found_is_none_and_what_is_denied_names_the_role(shop, warehouse):
    for name in ("shop.raw.nothing", "shop.nowhere.t", "shop.nowhere", "routine:shop.raw.nothing"):
        assert warehouse.describe(f"bigquery:{name}", soon()) is None
    assert warehouse.members("bigquery:shop.nowhere", soon()) is None
    shop.deny("shop")
    with pytest.raises(ServiceError, match=r"roles/bigquery\.metadataViewer") as denied:
        warehouse.describe(ORDERS, soon())
    assert not denied.value.transient


def test_the_404_page_of_a_proxy_does_not_mean_that_a_table_is_gone(warehouse, monkeypatch):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"127.0.0.1:{proxy.server_port}")
        with pytest.raises(ServiceError) as error:
            warehouse.describe(ORDERS, soon())
    assert error.value.status == 404


@pytest.mark.parametrize("reason", ["backendError", "rateLimitExceeded"])
def test_a_passing_failure_is_retried(shop, warehouse, reason):
    shop.fail("tables.get", reason, times=2)
    assert warehouse.describe(ORDERS, soon()).kind == "table"


def test_a_server_that_never_answers_is_left_at_the_deadline(shop, warehouse):
    shop.hang("tables.get")
    with pytest.raises(ServiceError) as error:
        warehouse.describe(ORDERS, Deadline(0.3))
    assert error.value.transient


def test_a_statement_whose_answer_was_lost_runs_once(shop, warehouse):
    shop.fail("jobs.insert", times=1, after=True)
    warehouse.run("INSERT INTO shop.raw.orders (id) VALUES (2)", "us", soon(), doing="testing", remedy="")
    assert len(shop.rows("shop.raw.orders")) == 2


def test_queries_are_labelled_capped_paged_and_billed_to_our_project(shop, warehouse):
    shop.routes.page_size = 2
    texts = ["a'b", "c\\", "d", "e", "f"]
    assert rows(warehouse, "SELECT x FROM UNNEST(@texts) AS x ORDER BY x", texts=texts) == [(text,) for text in texts]
    (request,) = (request for request in shop.requests if request.sql)
    assert request.project == "test-project"
    assert OUR_LABEL in request.body["configuration"]["labels"]
    assert request.body["configuration"]["query"]["maximumBytesBilled"] == str(100 * 2**30)


def test_a_denial_of_running_jobs_names_its_own_role(shop, warehouse):
    shop.deny("test-project", "jobs.create")
    with pytest.raises(ServiceError, match=r"test-project .*roles/bigquery\.jobUser"):
        rows(warehouse, "SELECT 1")


def test_a_dry_run_gives_the_columns_and_changes_nothing(shop, warehouse):
    query = "SELECT * EXCEPT (email), STRUCT(@n AS Inner_one) AS S FROM orders"
    parameter = {"name": "n", "parameterType": {"type": "INT64"}, "parameterValue": {"value": "1"}}
    job = {
        "queryParameters": [parameter],
        "destinationTable": {"projectId": "shop", "datasetId": "raw", "tableId": "x"},
    }
    schema = warehouse.columns_of(query, BigQueryScope("etl", "raw", "shop"), soon(), configuration=job)
    assert [column.name.lower() for column in (*schema, *schema[2].fields)] == ["id", "total", "s", "inner_one"]
    assert schema[0].type == "INT64"
    assert not shop.exists("shop.raw.x")


def test_without_a_project_the_error_names_the_setting(bigquery):
    with pytest.raises(InputError, match="project_id"):
        BigQueryApi(ApiSession(Settings())).describe(ORDERS, soon())


@needs_escapes_in_names
@given(st.text("ab `\\'\n;-", min_size=1))
def test_a_quoted_name_stays_one_token(name):
    assert len(sqlglot.tokenize(quoted(name), read="bigquery")) == 1


def test_a_project_that_is_no_id_never_reaches_sql():
    with pytest.raises(ServiceError, match="Cannot search"):
        information_schema("shop` x", "us", "VIEWS")
