"""The less usual ways to use a database driver. The guard must neither miss a drop nor fail harmless work."""

import contextlib
import dataclasses
import io
import socket
import sqlite3
import subprocess

import pandas
import psycopg
import psycopg2
import pymysql
import pytest
import sqlalchemy
from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.providers.mysql.hooks.mysql import MySqlHook
from psycopg import rows
from psycopg2.extensions import AsIs

from tests.guard.test_requests import database as database
from tests.guard.test_requests import enforce as enforce
from tests.guard.test_requests import in_task

pytestmark = pytest.mark.airflow


def send(driver, database, *statements, **options):
    """Run each statement, which may come with parameters, and commit nothing."""
    with contextlib.closing(driver.connect(database.uri, **options)) as connection:
        for statement in statements:
            connection.cursor().execute(*([statement] if isinstance(statement, str) else statement))


def through_socket(database, *statements):
    send(psycopg2, database, *statements, host=database.run("SHOW unix_socket_directories")[0][0])


def copy_expert(database):
    with contextlib.closing(psycopg2.connect(database.uri)) as connection:
        connection.cursor().copy_expert("DROP TABLE orders CASCADE; COPY idle TO STDOUT", io.StringIO())


def in_pipeline(database):
    with psycopg.connect(database.uri) as connection, connection.pipeline():
        for statement in ("INSERT INTO idle (id) VALUES (1)", "CREATE TABLE work (id int)", "DROP TABLE work"):
            connection.execute(statement)


def after_an_error(database):
    with contextlib.closing(psycopg2.connect(database.uri)) as connection:
        for statement in ("SELECT 1 / 0", "SELECT twice(1)"):
            with contextlib.suppress(psycopg2.Error):
                connection.cursor().execute(statement)


def without_the_catalogue(database):
    database.run(f"CREATE USER {database.name}; REVOKE SELECT ON pg_proc FROM public")
    send(psycopg2, database, "SELECT abs(1)", user=database.name)


def through_an_earlier_connection(database):
    """The class is psycopg2's own, as it is for a connection that was opened while the DAG file was imported."""
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg2://", creator=lambda: psycopg2.extensions.connection(database.uri)
    )
    with engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE orders CASCADE")


@dataclasses.dataclass
class Row:
    n: int


DESTRUCTIVE = {
    "socket": lambda db: through_socket(db, "DROP TABLE orders CASCADE"),
    "parameter": lambda db: send(psycopg2, db, ("DROP TABLE %s CASCADE", [AsIs("orders")])),
    "parameter in quotes": lambda db: send(psycopg2, db, ('DROP TABLE "ord%(x)s" CASCADE', {"x": AsIs("ers")})),
    "copy_expert": copy_expert,
    "scalar rows": lambda db: send(psycopg, db, "SELECT tidy()", row_factory=rows.scalar_row),
    "earlier connection": through_an_earlier_connection,
}
HARMLESS = {
    "socket": lambda db: through_socket(db, "DROP TABLE idle", 'DROP TABLE IF EXISTS "no.such"'),
    "parameter": lambda db: send(psycopg2, db, ("DROP TABLE %s", [AsIs("idle")])),
    "scalar rows": lambda db: send(psycopg, db, "DROP TABLE idle", row_factory=rows.scalar_row),
    "raw cursor": lambda db: send(psycopg, db, "ALTER TABLE idle DROP id", cursor_factory=psycopg.RawCursor),
    "pipeline": in_pipeline,
    "class rows": lambda db: send(psycopg, db, "SELECT twice(1) AS n", row_factory=rows.class_row(Row)),
    "isolation": lambda db: send(psycopg2, db, "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT twice(1)"),
    "after an error": after_an_error,
    "without the catalogue": without_the_catalogue,
}


@pytest.mark.parametrize("way", DESTRUCTIVE)
def test_a_postgres_drop_is_read_however_it_is_sent(database, way):
    result = in_task(lambda: DESTRUCTIVE[way](database))
    assert (result.outcome, result.summary and result.summary["verdict"]) == ("fails", "blocked"), result
    assert [row["name"].rpartition(".")[2] for row in result.summary["consumers"]] == ["contacts"]


@pytest.mark.parametrize("way", HARMLESS)
def test_harmless_postgres_work_goes_on(database, way):
    database.run("CREATE TABLE idle (id int)")
    result = in_task(lambda: HARMLESS[way](database))
    assert (result.outcome, result.error) == ("goes on", None), result


MYSQL = [
    "CREATE TABLE orders_1 (id int)",
    "CREATE VIEW ids AS SELECT id FROM orders_1",
    "CREATE FUNCTION used(n int) RETURNS int DETERMINISTIC RETURN n",
    "CREATE FUNCTION unused(n int) RETURNS int DETERMINISTIC RETURN n",
    "CREATE SEQUENCE counter",
    "CREATE VIEW numbers AS SELECT used(1) AS one, nextval(counter) AS next",
    "CREATE PROCEDURE fill() BEGIN DECLARE n int DEFAULT 1; IF n THEN INSERT INTO orders_1 VALUES (n); END IF; END",
    "CREATE PROCEDURE tidy() BEGIN DROP TABLE orders_1; END",
]


def test_mysql_parameters_routines_and_sequences_are_read(mariadb, lineage_emulator, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    mariadb.run(*MYSQL)

    def execute(*statement, in_database=mariadb.name):
        with pymysql.connect(host="127.0.0.1", port=mariadb.port, user="root", database=in_database) as connection:
            connection.cursor().execute(*statement)

    def outcome(*statement, **options):
        result = in_task(lambda: execute(*statement, **options))
        assert result.error is None
        return result.summary["verdict"] if result.summary else result.outcome

    assert outcome("DROP TABLE `orders_%s`", [1]) == "blocked"
    assert outcome("DROP FUNCTION used") == outcome("DROP SEQUENCE counter") == "blocked"
    assert outcome("DROP FUNCTION unused") == "clear"
    assert outcome("CALL fill()") == "goes on"
    assert outcome("CALL tidy()") == outcome(f"CALL {mariadb.name}.tidy()", in_database="mysql") == "blocked"
    through_hook = in_task(lambda: MySqlHook("mariadb").run("DROP TABLE `orders_%s`", parameters=[1]))
    assert through_hook.summary["verdict"] == "unknown"


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_a_database_that_accepts_and_never_answers_is_a_gap(lineage_emulator, command, monkeypatch, setting, scheme):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    monkeypatch.setattr("airflow_dataplex_lineage.warehouses.database._SECONDS_TO_CLOSE", 0.1)
    setting(audit_timeout=1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("AIRFLOW_CONN_SILENT", f"{scheme}://user@127.0.0.1:{silent.getsockname()[1]}/shop")
        done = command("impact", "orders", "--conn-id", "silent")
    assert (done.status, "deadline of 1 s passed" in done.out) == (3, True), done


def test_a_command_may_be_an_iterator_and_a_hook_may_have_any_run():
    class Own(DbApiHook):
        conn_name_attr = "conn_id"

        def run(self, query):
            return query

    result = in_task(lambda: [subprocess.run(map(str, ["true"])).returncode, Own().run(query="x")])
    assert (result.value, result.error) == ([0, "x"], None)


def test_an_error_that_is_its_own_cause_ends_the_task(database):
    def work():
        send(psycopg2, database, "CREATE TABLE work (id int)")
        error = KeyError("own")
        raise error from error

    assert isinstance(in_task(work).error, KeyError)


@pytest.mark.parametrize("kind", ["sqlite", "mariadb"])
def test_pandas_may_replace_a_table_unless_it_loses_a_column_in_use(request, bigquery, tmp_path, kind):
    tables = ["CREATE TABLE dim (id int, email varchar(50), note text)", "CREATE VIEW ids AS SELECT id, email FROM dim"]
    if kind == "sqlite":
        with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection:
            connection.executescript(";".join(tables))
    elif sqlalchemy.__version__ < "2":
        pytest.skip("pandas needs a later SQLAlchemy")
    else:
        request.getfixturevalue("mariadb").run(*tables)

    def replace(**columns):
        def work():
            to = sqlite3.connect(tmp_path / "a.db") if kind == "sqlite" else MySqlHook(kind).get_sqlalchemy_engine()
            pandas.DataFrame(columns).to_sql("dim", to, if_exists="replace")

        result = in_task(work)
        assert result.error is None
        return result.outcome, result.summary and result.summary["verdict"]

    assert replace(id=[1], email=["a"], note=["b"]) == ("goes on", None)
    assert replace(id=[1], email=["a"]) == ("goes on", "clear")
    assert replace(id=[1]) == ("fails", "blocked")


def test_a_statement_sent_by_a_result_handler_is_read(database):
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    def work():
        script = "CREATE TABLE work (id int)"
        PostgresHook("warehouse").run(script, handler=lambda cursor: cursor.execute("DROP TABLE orders CASCADE"))

    assert (result := in_task(work)).outcome == "fails", result
    assert "orders" in database.tables()
