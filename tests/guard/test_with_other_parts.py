"""Under `guard = enforce`, the provider's own tasks and a DAG's clean-up work as they do without it."""

import os

import pytest
from airflow.providers.common.compat.sdk import task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.google.cloud.operators.gcs import GCSDeleteObjectsOperator
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator
from google.cloud.bigquery import SchemaField, Table

from airflow_dataplex_lineage.guard import Waiver, guarded, retire_table
from airflow_dataplex_lineage.operators import (
    BigQueryRestoreDropOperator,
    BigQuerySafeDropOperator,
    DataplexImpactCheckOperator,
)
from tests.drops.test_retirement import let_days_pass
from tests.guard.running import start
from tests.guard.test_bigquery import delete
from tests.guard.test_bigquery import shop as shop
from tests.guard.test_requests import ORDERS, client, columns
from tests.guard.test_requests import enforce as enforce
from tests.support.gcs import gcs as gcs

pytestmark = pytest.mark.airflow
IDLE = "test-project.raw.idle"
MOVED = [Waiver("test-project.mart.*", "They are unused.", "2999-01-01")]


def run(step):
    result = start(step)
    assert (result.outcome, result.error) == ("goes on", None), result
    return result.value


@pytest.mark.parametrize("column", [None, "email"])
def test_a_safe_drop_keeps_its_waivers_and_can_be_restored(shop, column):
    receipt = run(BigQuerySafeDropOperator(task_id="drop", targets=ORDERS, column=column, waivers=MOVED))
    assert not shop.exists(ORDERS) or "email" not in columns(shop)
    run(BigQueryRestoreDropOperator(task_id="restore", receipt=receipt))
    assert "email" in columns(shop)


def test_a_table_is_retired(shop, dag):
    retire_table(IDLE, group_id="g")
    run(dag.get_task("g.deprecate"))
    run(dag.get_task("g.notify"))
    let_days_pass(shop, 16, IDLE)
    run(dag.get_task("g.drop"))
    assert not shop.exists(IDLE)


@pytest.mark.parametrize(("table", "outcome"), [(IDLE, "goes on"), (ORDERS, "fails")])
def test_a_check_upstream_is_no_consumer_and_lends_no_waiver(shop, table, outcome):
    check, drop = DataplexImpactCheckOperator(task_id="check", targets=table, waivers=MOVED), delete(table)
    check >> drop
    run(check)
    assert start(drop).outcome == outcome


@pytest.mark.parametrize(("loader", "outcome"), [("shop", "goes on"), ("another", "fails")])
def test_a_landing_file_may_go_once_this_dag_has_loaded_it(shop, gcs, lineage_emulator, loader, outcome):
    gcs.buckets["test-bucket"]["in/a.csv"] = b"1"
    lineage_emulator.add_links([("gs://test-bucket/in/a.csv", IDLE)], process=f"default:{loader}")
    files = {"bucket": "test-bucket", "source_objects": ["in/a.csv"]}
    load = GCSToBigQueryOperator(task_id="load", destination_project_dataset_table=IDLE, **files)
    clean = guarded(GCSDeleteObjectsOperator(task_id="clean", bucket_name="test-bucket", objects=["in/a.csv"]))
    load >> clean
    result = start(clean)
    assert (result.outcome, bool(gcs.buckets["test-bucket"])) == (outcome, outcome == "fails"), result


@pytest.mark.parametrize(("column", "outcome"), [("note", "goes on"), ("id", "fails")])
def test_a_postgres_column_may_go_unless_the_reading_task_uses_it(postgres, bigquery, column, outcome):
    postgres.run("CREATE TABLE orders (id int, note text)")
    drop = SQLExecuteQueryOperator(task_id="drop", conn_id="warehouse", sql=f"ALTER TABLE orders DROP {column}")
    SQLExecuteQueryOperator(task_id="read", conn_id="warehouse", sql="SELECT id FROM orders")
    assert start(drop).outcome == outcome


def test_a_report_in_a_bucket_is_not_written_as_the_default_connection(shop, gcs, monkeypatch):
    """It goes over the audit's own connection, which acts as the last account of the chain."""
    broken = '{"conn_type": "google_cloud_platform", "extra": {"key_path": "/no/such/key.json"}}'
    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", broken)
    where = {"report_path": "gs://test-bucket/impact.html", "impersonation_chain": "auditor@example.com"}
    run(DataplexImpactCheckOperator(task_id="check", targets=IDLE, **where))
    assert list(gcs.buckets["test-bucket"]) == ["impact.html"]


CREATE = "CREATE TABLE raw.orders (id INT64, email STRING, note STRING)"


def after_and():
    client().query("DROP TABLE raw.orders").result()
    return os.environ.get("UNSET") and client().query(CREATE).result()


def after_continue():
    for script in [CREATE]:
        client().query("DROP TABLE raw.orders").result()
        if not os.environ.get("UNSET"):
            continue
        client().query(script).result()


def in_a_filtered_list():
    client().query("DROP TABLE raw.orders").result()
    return [client().query(script).result() for script in [CREATE] if os.environ.get("UNSET")]


@pytest.mark.parametrize("function", [after_and, after_continue, in_a_filtered_list])
def test_a_create_that_may_be_passed_over_does_not_excuse_a_drop(shop, function):
    assert start(task(function)().operator).outcome == "fails"
    assert shop.exists(ORDERS)


WIDE = [SchemaField("id", "INTEGER"), SchemaField("email", "STRING")]


def with_the_used_columns():
    client().delete_table("test-project.raw.orders")
    client().create_table(Table("test-project.raw.orders", WIDE))


def without_email():
    client().delete_table("test-project.raw.orders")
    client().create_table(Table("test-project.raw.orders", schema=[SchemaField("id", "INTEGER")]))


@pytest.mark.parametrize(("function", "outcome"), [(with_the_used_columns, "goes on"), (without_email, "fails")])
def test_the_schema_of_a_clients_new_table_is_compared_before_the_old_one_goes(shop, function, outcome):
    result = start(task(function)().operator)
    assert (result.outcome, result.error, "email" in columns(shop)) == (outcome, None, True), result
