"""What PostgreSQL defines on a table and does not record as a dependency: triggers and publications."""

import pytest

pytestmark = pytest.mark.airflow
SHOP = """
    CREATE TABLE users (id int, email text, note text);  CREATE TABLE user_log (id int, email text, note text);
    CREATE FUNCTION log_user() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO user_log (id, email) VALUES (NEW.id, NEW.email); RETURN NEW; END $$;
    CREATE TRIGGER keep AFTER INSERT ON users FOR EACH ROW EXECUTE FUNCTION log_user();
    CREATE TABLE whole (id int, note text);  CREATE TABLE listed (id int, note text);
    CREATE PUBLICATION to_lake FOR TABLE whole, listed (id);
    CREATE SCHEMA shared;  CREATE TABLE shared.t (id int);  CREATE PUBLICATION everything FOR TABLES IN SCHEMA shared;
"""
VERDICTS = {
    "user_log": "blocked",
    "user_log email": "blocked",
    "users": "clear",
    "users email": "blocked",
    "users note": "clear",
    "whole": "blocked",
    "whole note": "blocked",
    "listed id": "blocked",
    "listed note": "clear",
    "shared.t": "blocked",
}


@pytest.fixture
def verdict(postgres, lineage_emulator, command, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")

    def ask(table, *column):
        options = ["--column", *column] if column else []
        return command("impact", table, *options, "--conn-id", "warehouse", "--format", "json").json["verdict"]

    return ask


def test_triggers_and_publications_count(postgres, verdict):
    postgres.run(SHOP)
    assert {asked: verdict(*asked.split()) for asked in VERDICTS} == VERDICTS


def test_a_first_drop_on_a_server_that_lineage_has_never_seen_is_clear(postgres, verdict):
    postgres.run("CREATE TABLE idle (id int)")
    assert verdict("idle") == "clear"


def test_another_database_of_the_same_server_is_asked_too(postgres, verdict, monkeypatch):
    postgres.run("CREATE TABLE orders (id int); CREATE VIEW contacts AS TABLE orders")
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", postgres.uri.replace(postgres.name, "postgres"))
    assert (verdict(postgres.fqn("orders")), verdict(postgres.fqn("contacts"))) == ("blocked", "clear")
