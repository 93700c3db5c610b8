"""Any SQL connection, on a real SQLite and a real MariaDB."""

import contextlib
import json
import sqlite3
import subprocess
import sys

import pytest

pytestmark = pytest.mark.airflow
SHOP = [
    "CREATE TABLE orders (id INT PRIMARY KEY, email TEXT, note TEXT)",
    "CREATE VIEW contacts AS SELECT id FROM orders WHERE email > ''",
    "CREATE VIEW first_contacts AS SELECT * FROM contacts",
    "CREATE TABLE customers (id INT PRIMARY KEY, note TEXT)",
    "CREATE TABLE visits (customer INT, FOREIGN KEY (customer) REFERENCES customers (id))",
    "CREATE TABLE idle (id INT)",
    "CREATE TABLE changes (id INT)",
    "CREATE TRIGGER keep AFTER INSERT ON visits FOR EACH ROW BEGIN INSERT INTO changes (id) VALUES (1); END",
]


@pytest.fixture(params=["sqlite", "mariadb"])
def impact(request, lineage_emulator, command, monkeypatch, tmp_path):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    if request.param == "mariadb":
        request.getfixturevalue("mariadb").run(*SHOP)
    else:
        with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as database:
            database.executescript(";".join(SHOP))
        monkeypatch.setenv("AIRFLOW_CONN_SQLITE", json.dumps({"conn_type": "sqlite", "host": f"{tmp_path}/shop.db"}))

    def run(*words, sql=None):
        if sql:
            (tmp_path / "step.sql").write_text(sql)
            words += ("--sql", tmp_path / "step.sql")
        done = command("impact", *words, "--conn-id", request.param, "--format", "json")
        assert done.out, done.err
        return done.json["verdict"], [row["name"].rpartition(".")[2] for row in done.json["consumers"]]

    return run


def test_views_foreign_keys_and_triggers_block(impact):
    assert impact("orders") == impact("ORDERS") == ("blocked", ["contacts", "first_contacts"])
    assert impact("customers") == ("blocked", ["visits"])
    assert impact("changes") == ("blocked", ["visits"])
    assert impact("idle") == impact("visits") == ("clear", [])


def test_a_column_is_cleared_only_where_no_definition_uses_it(impact):
    assert impact("orders", "--column", "email")[0] == impact("customers", "--column", "id")[0] == "blocked"
    assert impact("orders", "--column", "note") == impact("customers", "--column", "note") == ("clear", [])


def test_standard_ddl_is_read(impact):
    assert impact(sql="DROP TABLE orders")[0] == impact(sql="ALTER TABLE orders DROP COLUMN email")[0] == "blocked"
    assert impact(sql="DROP VIEW first_contacts; DROP VIEW contacts; DROP TABLE orders") == ("clear", [])
    assert impact(sql="DROP TABLE IF EXISTS gone") == ("clear", [])


def test_a_typo_is_unknown(impact):
    assert impact("ordres") == impact("orders", "--column", "emial") == ("unknown", [])


def test_mariadb_tables_have_the_names_that_lineage_gives_them(mariadb, seed_links, command, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    mariadb.run("CREATE TABLE idle (id INT)")
    seed_links(f"mysql://127.0.0.1:{mariadb.port}/{mariadb.name}/idle", "shop.raw.idle")
    report = command("impact", "idle", "--conn-id", "mariadb", "--format", "json").json
    assert (report["verdict"], report["targets"][0]["name"]) == ("blocked", mariadb.fqn("idle"))


def test_a_view_that_may_not_be_read_and_a_dead_server_are_gaps(mariadb, lineage_emulator, command, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    user = f"'{mariadb.name}'@'%'"
    mariadb.run(*SHOP, f"CREATE USER {user}", f"GRANT SELECT, TRIGGER ON {mariadb.name}.* TO {user}")
    for uri in (mariadb.uri.replace("root@", f"{mariadb.name}@"), mariadb.uri.replace("root@", "nobody:wrong@")):
        monkeypatch.setenv("AIRFLOW_CONN_MARIADB", uri)
        assert command("impact", mariadb.fqn("orders"), "--conn-id", "mariadb").status == 3


def test_the_command_finds_a_connection_in_airflows_database(airflow, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript(";".join(SHOP))
    airflow.run("connections", "add", "stored", "--conn-type", "sqlite", "--conn-host", str(tmp_path / "shop.db"))
    words = ["impact", "orders", "--conn-id", "stored", "--evidence", "views", "--format", "json"]
    done = subprocess.run(
        [sys.executable, "-m", "airflow_dataplex_lineage.cli", *words], env=airflow.environment, capture_output=True
    )
    assert (done.returncode, json.loads(done.stdout)["verdict"]) == (1, "blocked"), done.stderr
