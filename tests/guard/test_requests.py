"""Under the policy, a request is checked whichever hook, client, driver, thread or command sends it."""

import contextlib
import io
import json
import os
import pickle
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow.providers.common.compat.sdk import task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.transfers.bigquery_to_bigquery import BigQueryToBigQueryOperator
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from google.api_core.exceptions import GoogleAPIError
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery as google
from google.cloud import storage

from airflow_dataplex_lineage.guard import guarded
from tests.guard.running import start
from tests.guard.stock import BashOperator
from tests.guard.test_bigquery import query
from tests.guard.test_bigquery import shop as shop
from tests.support.gcs import gcs as gcs

pytestmark = pytest.mark.airflow
ORDERS = "test-project.raw.orders"
COLUMNS = {"id": "INTEGER", "email": "STRING", "note": "STRING"}


@pytest.fixture(autouse=True)
def enforce(setting):
    setting(guard="enforce")


def in_task(function, **arguments):
    step = task(lambda: function(), task_id="python")()
    return start((guarded(step, **arguments) if arguments else step).operator)


def client():
    return google.Client("test-project", AnonymousCredentials())


def replacing(**more):
    return google.LoadJobConfig(write_disposition="WRITE_TRUNCATE", **more)


def schema(*names):
    return [google.SchemaField(name, COLUMNS[name]) for name in names]


def discovery():
    from google_auth_httplib2 import AuthorizedHttp
    from googleapiclient.discovery import build

    endpoint = {"api_endpoint": f"{os.environ['BIGQUERY_EMULATOR_HOST']}/bigquery/v2/"}
    return build("bigquery", "v2", http=AuthorizedHttp(AnonymousCredentials()), client_options=endpoint)


def to_gbq():
    import pandas
    import pandas_gbq

    pandas_gbq.to_gbq(
        pandas.DataFrame({"id": [1]}),
        ORDERS,
        "test-project",
        if_exists="replace",
        bigquery_client=client(),
        credentials=AnonymousCredentials(),
    )


def in_thread():
    with ThreadPoolExecutor() as pool:
        pool.submit(client().delete_table, ORDERS).result()


WAYS = {
    "hook": lambda: BigQueryHook().delete_table(table_id=ORDERS),
    "client": lambda: client().delete_table(ORDERS, not_found_ok=True),
    "query": lambda: client().query("DROP TABLE raw.orders").result(),
    "query_and_wait": lambda: client().query_and_wait("ALTER TABLE raw.orders DROP COLUMN email"),
    "dataset": lambda: client().delete_dataset("raw", delete_contents=True),
    "multipart load": lambda: client().load_table_from_json(
        [{"id": 1}], ORDERS, job_config=replacing(schema=schema("id"))
    ),
    "resumable load": lambda: client().load_table_from_file(
        io.BytesIO(b"1"), ORDERS, job_config=replacing(schema=schema("id"))
    ),
    "discovery": lambda: (
        discovery().tables().delete(projectId="test-project", datasetId="raw", tableId="orders").execute()
    ),
    "pandas": to_gbq,
    "thread": in_thread,
    "subprocess": lambda: subprocess.run(["bq", "rm", "-f", "test-project:raw.orders"]),
    "os.system": lambda: os.system("bq query 'DROP TABLE raw.orders'"),
}


@pytest.fixture(autouse=True)
def bq(tmp_path, monkeypatch):
    """Stands in for the real program, and leaves a file if it is run."""
    (tmp_path / "bq").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    (tmp_path / "bq").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path / "ran"


def columns(bigquery, table=ORDERS):
    return [field["name"] for field in bigquery.resource(table)["schema"]["fields"]]


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_break_a_bigquery_table_is_stopped(shop, bq, way):
    result = in_task(WAYS[way])
    assert (result.outcome, result.summary and result.summary["verdict"]) == ("fails", "blocked"), result
    assert columns(shop) == list(COLUMNS)
    assert not bq.exists()


@pytest.mark.parametrize(("names", "outcome"), [(["id"], "fails"), (["id", "email", "note"], "goes on")])
def test_transfer_operators_are_compared(shop, names, outcome):
    fields = [field.to_api_repr() for field in schema(*names)]
    shop.table(
        "test-project.raw.next", ", ".join(f"{name} {COLUMNS[name]}".replace("INTEGER", "INT64") for name in names)
    )
    both = {"destination_project_dataset_table": ORDERS, "write_disposition": "WRITE_TRUNCATE"}
    load = GCSToBigQueryOperator(task_id="load", bucket="b", source_objects=["x"], schema_fields=fields, **both)
    copy = BigQueryToBigQueryOperator(task_id="copy", source_project_dataset_tables="test-project.raw.next", **both)
    assert [(result.outcome, result.error) for result in map(start, (load, copy))] == [(outcome, None)] * 2
    assert columns(shop) == list(COLUMNS)


STAGED = "CREATE OR REPLACE TABLE raw.stage AS SELECT {}; CREATE OR REPLACE TABLE raw.orders AS SELECT * FROM raw.stage"


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (STAGED.format("1 AS id"), "blocked"),
        (STAGED.format("1 AS id, 'a' AS email, 'b' AS note, 2 AS more"), None),
        ("DROP TABLE raw.orders; CREATE TABLE raw.orders (id INT64)", "blocked"),
        ("CREATE OR REPLACE TABLE raw.orders AS SELECT 'x' AS id, email, note FROM raw.orders", "blocked"),
        ("CREATE OR REPLACE TABLE raw.orders AS SELECT 1.5 AS id, email, note FROM raw.orders", None),
        ("CREATE OR REPLACE TABLE raw.orders AS SELECT id, email, 1 AS note FROM raw.orders", "clear"),
    ],
)
def test_the_guard_and_the_command_compare_a_rebuild_alike(shop, command, tmp_path, script, verdict):
    shop.table("test-project.raw.stage", "id INT64, email STRING, note STRING")
    (tmp_path / "a.sql").write_text(script)
    assert command("impact", "--sql", tmp_path / "a.sql", "--format", "json").json["verdict"] == (verdict or "clear")
    result = start(query(script))
    assert (result.summary and result.summary["verdict"], result.error) == (verdict, None)


def test_columns_that_are_not_known_beforehand_are_compared_afterwards(shop):
    def load(table):
        return lambda: client().load_table_from_uri("gs://b/x", table, job_config=replacing(autodetect=True)).result()

    assert in_task(load("raw.idle")).outcome == "goes on"
    result = in_task(load(ORDERS))
    assert (result.outcome, result.summary["verdict"]) == ("fails", "blocked")
    assert "bq cp 'test-project:raw.orders@" in result.message


def test_a_caught_exception_destroys_nothing_and_its_report_stays(shop):
    def tidy():
        for table in (ORDERS, "raw.idle"):
            with contextlib.suppress(Exception):
                client().delete_table(table)

    assert in_task(tidy).summary["verdict"] == "blocked"
    assert (shop.exists(ORDERS), shop.exists("test-project.raw.idle")) == (True, False)


def test_a_library_that_wraps_the_exception_does_not_cause_a_retry(shop):
    def tidy():
        try:
            client().delete_table(ORDERS)
        except Exception as error:
            raise RuntimeError("The model failed.") from error

    assert in_task(tidy).outcome == "fails"


def test_work_tables_go_without_an_audit_and_jobs_are_labelled(shop, setting):
    setting(project_id="", location="")

    def work():
        own = client()
        own.create_table(google.Table("test-project.raw.a", schema("id")))
        own.query("CREATE TABLE IF NOT EXISTS raw.b (id INT64)").result()
        own.query("SELECT id FROM raw.a", google.QueryJobConfig(destination="test-project.raw.c")).result()
        own.copy_table("raw.c", "raw.d", job_config=google.CopyJobConfig(write_disposition="WRITE_TRUNCATE")).result()
        own.query_and_wait("CREATE OR REPLACE TABLE raw.d AS SELECT 1 AS other")
        for name in "abcd":
            own.delete_table(f"raw.{name}")

    result = in_task(work)
    assert (result.outcome, result.summary, result.error) == ("goes on", None, None), result
    jobs = [
        one.body.get("configuration", one.body) for one in shop.requests if one.method in ("jobs.insert", "jobs.query")
    ]
    assert [job["labels"] for job in jobs] == [{"airflow-dag": "shop", "airflow-task": "python"}] * 4


@pytest.mark.parametrize(
    "touch",
    [
        "CREATE TABLE IF NOT EXISTS raw.orders (id INT64)",
        "CREATE TABLE raw.orders (id INT64)",
        "CREATE OR REPLACE TABLE raw.orders AS SELECT * FROM raw.orders",
        None,
    ],
)
def test_a_table_that_was_there_before_is_no_work_table(shop, touch):
    append = google.QueryJobConfig(destination=ORDERS, write_disposition="WRITE_APPEND")

    def work():
        with contextlib.suppress(GoogleAPIError):
            client().query(touch or "SELECT 1 AS id", None if touch else append).result()
        client().delete_table(ORDERS)

    assert in_task(work).outcome == "fails"


@pytest.mark.parametrize(("script", "outcome"), [("bq rm -f raw.$TABLE", "fails"), ("bq rm -f raw.idle", "goes on")])
def test_a_bash_command_is_read_with_its_environment(shop, bq, script, outcome):
    assert (
        start(BashOperator(task_id="bash", bash_command=script, env={"TABLE": "orders"}, append_env=True)).outcome
        == outcome
    )
    assert bq.exists() == (outcome == "goes on")


@pytest.mark.parametrize("in_batch", [False, True])
def test_storage_is_opt_in_and_a_list_of_files_is_audited_once(
    gcs, seed_links, monkeypatch, lineage_emulator, in_batch
):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    gcs.buckets["test-bucket"] |= dict.fromkeys(["a.csv", "used.csv"], b"1")
    seed_links("gs://test-bucket/used.csv", "gs://test-bucket/made.csv")

    def delete():
        own = storage.Client("test-project", AnonymousCredentials())
        if not in_batch:
            return own.bucket("test-bucket").delete_blobs(["a.csv", "used.csv"])
        with own.batch():
            return [own.bucket("test-bucket").delete_blob(name) for name in ("a.csv", "used.csv")]

    assert in_task(delete, since="90d").outcome == "fails"
    assert len(gcs.buckets["test-bucket"]) == 2
    assert in_task(delete).outcome == "goes on"


def test_gsutil_is_read_where_storage_is_guarded(gcs, seed_links, setting, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    setting(guard_gcs="true")
    gcs.buckets["test-bucket"] |= dict.fromkeys(["in/used.csv", "in/idle.tmp"], b"1")
    seed_links("gs://test-bucket/in/used.csv", "gs://test-bucket/made.csv")
    script = "exit 0; gsutil -m rm gs://test-bucket/in/*"
    steps = [BashOperator(task_id=end, bash_command=f"{script}.{end}") for end in ("csv", "tmp")]
    assert [start(step).summary["verdict"] for step in steps] == ["blocked", "clear"]


@pytest.fixture
def database(postgres, lineage_emulator, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    postgres.run("""
        CREATE TABLE orders (id int, email text); CREATE VIEW contacts AS SELECT email FROM orders;
        CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS $$ BEGIN DROP TABLE orders CASCADE; END $$;
        CREATE FUNCTION twice(n int) RETURNS int LANGUAGE sql AS 'SELECT 2 * n'""")
    return postgres


def connect(driver, uri):
    return contextlib.closing(__import__(driver).connect(uri))


def execute(driver, uri, *statements, autocommit=False):
    with connect(driver, uri) as connection:
        connection.autocommit = autocommit
        for statement in statements:
            connection.cursor().execute(statement)
        connection.commit()


def through_engine():
    with PostgresHook("warehouse").get_sqlalchemy_engine().begin() as connection:
        connection.exec_driver_sql("DROP TABLE orders CASCADE")


def with_dictionary_rows(uri):
    from psycopg2 import extras, sql

    with contextlib.closing(extras.psycopg2.connect(uri, connection_factory=extras.RealDictConnection)) as connection:
        connection.cursor().execute(sql.SQL("DROP TABLE {} CASCADE").format(sql.Identifier("orders")))


POSTGRES_WAYS = {
    "hook": lambda uri: PostgresHook("warehouse").run("DROP TABLE orders CASCADE"),
    "function": lambda uri: PostgresHook("warehouse").get_records("SELECT twice(1), tidy()"),
    "engine": lambda uri: through_engine(),
    "psycopg": lambda uri: execute("psycopg", uri, "SELECT twice(1)", "ALTER TABLE orders DROP email CASCADE"),
    "psycopg2": lambda uri: execute("psycopg2", uri, "SELECT twice(1)", "SELECT tidy()", autocommit=True),
    "search path": lambda uri: execute(
        "psycopg2", uri, "CREATE SCHEMA s", "SET search_path = s, public", "DROP TABLE orders CASCADE"
    ),
    "dictionary rows": with_dictionary_rows,
}


@pytest.mark.parametrize("way", POSTGRES_WAYS)
def test_each_way_to_break_a_postgres_table_is_stopped(database, way):
    result = in_task(lambda: POSTGRES_WAYS[way](database.uri))
    assert (result.outcome, result.summary and result.summary["verdict"]) == ("fails", "blocked"), result
    assert database.run("SELECT * FROM contacts") == []


@pytest.mark.parametrize("autocommit", [False, True])
@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_the_audit_sees_the_open_transaction_and_leaves_it_as_it_was(database, driver, autocommit):
    statements = [
        "CREATE TABLE kept (id int)",
        "INSERT INTO kept VALUES (1)",
        "DROP VIEW contacts",
        "DROP TABLE orders",
    ]
    more = ["CREATE TABLE work (id int)", "DROP TABLE work", "INSERT INTO kept VALUES (twice(1))"]
    result = in_task(lambda: execute(driver, database.uri, *statements, *more, autocommit=autocommit))
    assert (result.outcome, result.error) == ("goes on", None), result
    assert (database.tables(), database.run("TABLE kept")) == ({"kept"}, [(1,), (2,)])


@pytest.mark.parametrize("driver", ["operator", "MySQLdb", "pymysql", "mysql.connector"])
def test_a_mysql_table_under_a_view_is_kept(mariadb, lineage_emulator, monkeypatch, driver):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    mariadb.run("CREATE TABLE orders (id int)", "CREATE VIEW ids AS SELECT id FROM orders")
    statements = ["CREATE TABLE work (id int)", "DROP TABLE work", "RENAME TABLE `orders` TO old"]

    def work():
        module = pytest.importorskip(driver)
        with contextlib.closing(module.connect(host="127.0.0.1", port=mariadb.port, user="root")) as connection:
            for statement in (f"USE {mariadb.name}", *statements):
                connection.cursor().execute(statement)

    operator = SQLExecuteQueryOperator(task_id="sql", conn_id="mariadb", sql=statements)
    result = start(operator) if driver == "operator" else in_task(work)
    assert (result.outcome, result.summary and result.summary["verdict"]) == ("fails", "blocked"), result
    assert [row["name"] for row in result.summary["consumers"]] == [mariadb.fqn("ids")]


def test_a_mysql_procedure_is_judged_by_its_body(mariadb, lineage_emulator, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    mariadb.run("CREATE TABLE orders (id int)", "CREATE VIEW ids AS SELECT id FROM orders")
    mariadb.run("CREATE PROCEDURE fill() BEGIN DELETE FROM orders; END", "CREATE PROCEDURE tidy() DROP TABLE orders")
    steps = [
        SQLExecuteQueryOperator(task_id=name, conn_id="mariadb", sql=f"CALL {name}()") for name in ("fill", "tidy")
    ]
    assert [result.summary and result.summary["verdict"] for result in map(start, steps)] == [None, "blocked"]


@pytest.mark.parametrize("through", ["operator", "driver"])
def test_a_sqlite_table_under_a_view_is_kept(tmp_path, lineage_emulator, monkeypatch, through):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    monkeypatch.setenv("AIRFLOW_CONN_LITE", json.dumps({"conn_type": "sqlite", "host": str(tmp_path / "a.db")}))

    def run(script, file=tmp_path / "a.db"):
        with contextlib.closing(sqlite3.connect(file)) as connection:
            connection.row_factory = lambda cursor, row: {"row": row}
            connection.execute("SELECT 1").executescript(script)

    run(make := "CREATE TABLE orders (id); CREATE VIEW ids AS SELECT id FROM orders")
    operator = SQLExecuteQueryOperator(task_id="sql", conn_id="lite", sql="DROP TABLE orders")
    result = start(operator) if through == "operator" else in_task(lambda: run("DROP TABLE orders"))
    assert (result.outcome, result.summary and result.summary["verdict"]) == ("fails", "blocked"), result
    run("SELECT * FROM ids")
    assert in_task(lambda: run(f"{make}; DROP TABLE orders; DROP TABLE IF EXISTS x", ":memory:")).summary is None


@pytest.mark.parametrize(("mode", "outcome"), [("enforce", "fails"), ("warn", "goes on")])
def test_a_library_that_cannot_be_watched_fails_the_task_with_the_cause(setting, tmp_path, mode, outcome):
    setting(guard=mode)
    (tmp_path / "pymysql").mkdir()
    for name in ("__init__", "cursors"):
        (tmp_path / "pymysql" / f"{name}.py").write_text("")
    program = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
from airflow.providers.common.compat.sdk import DAG, task
from tests.guard.running import start
with DAG("shop", schedule=None):
    result = start(task(lambda: __import__("pymysql.cursors") and None, task_id="t")().operator)
print("outcome:", result.outcome, result.message)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert f"outcome: {outcome}" in done.stdout, done.stderr
    assert "It cannot watch pymysql.cursors" in done.stdout + done.stderr


def test_a_running_task_can_still_be_pickled():
    step = guarded(BashOperator(task_id="bash", bash_command="true")).prepare_for_execution()
    assert pickle.loads(pickle.dumps(step.execute.args[:2])) == (None, "execute")
