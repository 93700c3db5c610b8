"""The clients for scheduled queries and audit logs."""

import pytest

from airflow_dataplex_lineage.api.audit_logs import AuditLogsApi, batches
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.scheduled_queries import ScheduledQueriesApi
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import BigQueryName
from airflow_dataplex_lineage.settings import Settings
from tests.support.bigquery.values import ago
from tests.warehouse.test_faulty_replies import FAULTS

ORDERS = BigQueryName("shop", "raw", "orders")


@pytest.fixture
def schedules(bigquery):
    return ScheduledQueriesApi(ApiSession(Settings.resolve()))


@pytest.fixture
def logs(bigquery):
    return AuditLogsApi(ApiSession(Settings.resolve()))


def test_scheduled_queries_are_listed_page_by_page_for_one_location(bigquery, schedules):
    bigquery.other_services.page_size = 1
    bigquery.scheduled_query("a", "SELECT 1", writes="mart.a", appends=True)
    bigquery.scheduled_query("b", "SELECT 2", disabled=True)
    bigquery.scheduled_query("elsewhere", "SELECT 3", location="eu")
    bigquery.scheduled_query("a transfer", "", dataSourceId="amazon_s3")
    first, second = schedules.list("shop", "us", Deadline(60))
    assert first[1:] == ("a", "SELECT 1", "every 24 hours", False, "mart", "a", True)
    assert (second.is_paused, schedules.owner(second, Deadline(60))) == (True, "analyst@example.com")


def test_reads_are_found_behind_empty_pages_and_jobs_are_left_out(bigquery, logs):
    bigquery.other_services.empty_log_pages = 2
    bigquery.logged_read("shop.raw.orders", columns=["ID"], days_ago=2)
    bigquery.logged_read("shop.raw.orders", "TABLEDATA_LIST_REQUEST", columns=["id"], truncated=True)
    bigquery.logged_read("shop.raw.orders", "JOB")
    bigquery.logged_read("shop.raw.other")
    found = logs.reads("shop", [ORDERS], ago(30), Deadline(60))
    assert [(read.kind, read.columns) for read in found] == [("tabledata", None), ("storage-api", ("id",))]


def test_thousands_of_names_are_split_into_filters_that_the_service_accepts(bigquery, logs):
    bigquery.logged_read("shop.raw.t1999")
    groups = batches(ORDERS._replace(table=f"t{number}") for number in range(2000))
    assert [read.table.table for group in groups for read in logs.reads("shop", group, ago(30), Deadline(60))] == [
        "t1999"
    ]


def test_a_denial_or_a_disabled_api_names_its_remedy(bigquery, schedules, logs):
    calls = [lambda: schedules.list("shop", "us", Deadline(60)), lambda: logs.has_entries("shop", ago(1), Deadline(60))]
    bigquery.deny("shop")
    for call, role in zip(calls, ["bigquery.user", "privateLogViewer"], strict=True):
        with pytest.raises(ServiceError, match=role):
            call()
    bigquery.other_services.disabled_apis = {"logging", "bigquerydatatransfer"}
    for call in calls:
        with pytest.raises(ServiceError, match="gcloud services enable"):
            call()


@pytest.mark.parametrize("fault", sorted(FAULTS.keys() - {"an empty object"}))  # Both send that for "none".
def test_a_faulty_reply_is_an_error_and_not_an_empty_list(bigquery, schedules, logs, fault):
    bigquery.scheduled_query("a", "SELECT 1")
    bigquery.logged_read("shop.raw.orders")
    bigquery.rewrite(".list", FAULTS[fault])
    with pytest.raises(ServiceError):
        schedules.list("shop", "us", Deadline(60, retries=False))
    with pytest.raises(ServiceError):
        list(logs.reads("shop", [ORDERS], ago(30), Deadline(60, retries=False)))
