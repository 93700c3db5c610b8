"""The stand-in behaves as BigQuery is documented to, for Google's client and Airflow's stock operators."""

from datetime import UTC, datetime

import pytest
from google.api_core.exceptions import BadRequest, Conflict, NotFound
from google.auth.credentials import AnonymousCredentials
from google.cloud.bigquery import Client, CopyJobConfig


@pytest.fixture
def client(shop):
    return Client("test-project", AnonymousCredentials())


def test_information_schema_has_the_documented_limits(shop, client):
    shop.view("shop._hidden.v", "SELECT 1 AS a")
    shop.job("SELECT id FROM shop.raw.orders", cache_hit=True)
    shop.export_job("shop.raw.orders", "gs://b/f")
    jobs = "`region-us`.INFORMATION_SCHEMA.JOBS"
    assert [row[0] for row in client.query_and_wait(f"SELECT referenced_tables FROM {jobs}")] == [[], []]
    assert not list(client.query_and_wait("SELECT * FROM shop.`region-us`.INFORMATION_SCHEMA.VIEWS"))
    with pytest.raises(BadRequest):
        client.query_and_wait(f"SELECT query FROM {jobs}_BY_ORGANIZATION")
    with pytest.raises(NotFound):
        client.query_and_wait(f"SELECT job_id FROM {jobs}", location="EU")


def test_a_snapshot_outlives_its_table_and_restores_the_rows(shop, client):
    before = shop.rows("shop.raw.orders")
    snapshot = "CREATE SNAPSHOT TABLE shop.raw.snap CLONE shop.raw.orders"
    client.query(f"{snapshot} OPTIONS (expiration_timestamp = TIMESTAMP '2999-01-01 00:00:00+00')").result()
    with pytest.raises(Conflict):
        client.query(snapshot).result()
    client.query("ALTER TABLE shop.raw.orders DROP COLUMN email; DROP TABLE shop.raw.orders").result()
    assert client.get_table("shop.raw.snap").expires == datetime(2999, 1, 1, tzinfo=UTC)
    client.copy_table("shop.raw.snap", "shop.raw.orders", job_config=CopyJobConfig(operation_type="RESTORE")).result()
    assert [tuple(row) for row in client.list_rows("shop.raw.orders")] == before


def test_labels_are_merged(client):
    table = client.get_table("shop.raw.orders")
    for labels in ({"a": "1", "b": "2"}, {"a": None, "c": "3"}):
        table.labels = labels
        client.update_table(table, ["labels"])
    assert client.get_table("shop.raw.orders").labels == {"b": "2", "c": "3"}


@pytest.mark.airflow
def test_stock_operators_work_and_their_jobs_name_the_dag(shop, evidence):
    from airflow import DAG
    from airflow.providers.google.cloud.operators import bigquery as stock

    class TaskInstance:
        try_number, stats_tags = 1, {}

        def xcom_push(self, *args, **kwargs):
            pass

    def run(operator, **arguments):
        with DAG("nightly", schedule=None):
            task = operator(task_id="step", **arguments)
        context = {"logical_date": datetime.now(UTC), "task": task, "ti": TaskInstance()}
        task.execute(context | {"task_instance": context["ti"]})

    query = {"query": "CREATE TABLE shop.raw.copy AS SELECT id FROM shop.raw.orders", "useLegacySql": False}
    run(stock.BigQueryInsertJobOperator, configuration={"query": query}, project_id="test-project", location="US")
    assert shop.rows("shop.raw.copy") == [(1,)]
    (read,) = evidence().jobs(["bigquery:shop.raw.orders"]).uses
    assert (read.consumer, read.job.partition("/")[0]) == ("bigquery:shop.raw.copy", "nightly")

    where = {"project_id": "shop", "dataset_id": "raw"}
    added = [{"name": "note", "type": "STRING"}]
    run(stock.BigQueryUpdateTableSchemaOperator, table_id="copy", schema_fields_updates=added, **where)
    assert shop.rows("shop.raw.copy") == [(1, None)]
    run(stock.BigQueryDeleteTableOperator, deletion_dataset_table="shop.raw.copy")
    assert not shop.exists("shop.raw.copy")
    run(stock.BigQueryDeleteDatasetOperator, delete_contents=True, **where)
    assert not shop.exists("shop.raw")
