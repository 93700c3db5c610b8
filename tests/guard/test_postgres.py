"""`SQLExecuteQueryOperator` on a real PostgreSQL."""

import pytest
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from psycopg2 import sql as composing

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage.compat import DAG
from airflow_dataplex_lineage.guard import guarded
from tests.guard.running import start

pytestmark = pytest.mark.airflow
LONG = "n" * 63
SHOP = f"""
    CREATE TABLE orders (id int, email text, note text);
    CREATE VIEW contacts AS SELECT id FROM orders WHERE email > '';
    CREATE TABLE idle (id int);  CREATE TABLE fed (id int);  CREATE TABLE fed_next (id int);
    CREATE TABLE whole (id int, note text);  CREATE VIEW dump AS SELECT id, to_json(whole) FROM whole;
    CREATE TABLE "Odd.Name" (id int);  CREATE VIEW odd AS SELECT * FROM "Odd.Name";
    CREATE TABLE {LONG} (id int);  CREATE VIEW long AS SELECT * FROM {LONG};
    CREATE TABLE events (id int) PARTITION BY LIST (id);  CREATE VIEW ones AS SELECT 1 AS id;
    CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);  CREATE VIEW first AS SELECT * FROM events_1;
    CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
    CREATE FUNCTION one() RETURNS int LANGUAGE sql AS 'SELECT 1';  CREATE VIEW called AS SELECT one();
    CREATE TABLE typed (id int);  CREATE FUNCTION rows() RETURNS SETOF typed LANGUAGE sql AS 'SELECT 1';
    CREATE SCHEMA old;  CREATE TABLE old.t (id int);  CREATE MATERIALIZED VIEW of_old AS SELECT * FROM old.t;
    CREATE SCHEMA closed;  CREATE TABLE closed.t (id int);  CREATE VIEW closed.v AS SELECT * FROM closed.t;
"""


@pytest.fixture
def shop(postgres, seed_links, setting, uncommitted):
    setting(evidence="lineage,views")  # The steps of one test share a DAG, and are not each other's consumers.
    postgres.run(SHOP)
    seed_links(postgres.fqn("fed_next"), postgres.fqn("fed"), postgres.fqn("idle"))
    return postgres


def verdict(sql, task_id="sql", operator=None, **arguments):
    with DAG("shop", schedule=None):  # In one DAG, each step would count as a user of the others' tables.
        alone = compat.DAG("shop", schedule=None)  # Other tasks of its DAG would count as readers.
    step = SQLExecuteQueryOperator(task_id=task_id, dag=alone, conn_id="warehouse", sql=sql, **operator or {})
    result = start(guarded(step, **arguments))
    return result.summary["verdict"] if result.summary else result.message or None


VERDICTS = {
    "DROP TABLE orders CASCADE": "blocked",
    "DROP TABLE fed": "blocked",
    "DROP TABLE idle": "clear",
    "DROP TABLE IF EXISTS gone": "clear",
    "DROP VIEW contacts; DROP TABLE orders": "clear",
    "ALTER TABLE orders DROP COLUMN email CASCADE": "blocked",
    "ALTER TABLE orders DROP COLUMN note": "clear",
    "ALTER TABLE orders DROP COLUMN IF EXISTS gone": "clear",
    "ALTER TABLE whole DROP COLUMN note": "unknown",
    'DROP TABLE "Odd.Name" CASCADE': "blocked",
    f"DROP TABLE {LONG}_and_more CASCADE": "blocked",
    "DROP TABLE events CASCADE": "blocked",
    "DROP TABLE events_2": "clear",
    "DROP FUNCTION one() CASCADE": "blocked",
    "DROP TABLE typed CASCADE": "blocked",
    "DROP SCHEMA old CASCADE": "blocked",
    "DROP SCHEMA closed CASCADE": "clear",
    "DROP SCHEMA IF EXISTS gone CASCADE": "clear",
    "DROP DATABASE template1": "clear",
    "DROP TABLE %(name)s": "unknown",
    "DROP TABLE IF EXISTS fed CASCADE; CREATE TABLE fed AS SELECT 1 AS id WHERE 'a' LIKE '%'": None,
    "DROP TABLE IF EXISTS orders CASCADE; CREATE TABLE orders (id int, email text, note text)": "blocked",
    "DROP TABLE fed; CREATE TABLE fed (other int)": "unknown",
    "ALTER TABLE fed RENAME TO was; ALTER TABLE fed_next RENAME TO fed; DROP TABLE was": "clear",
    "ALTER TABLE fed_next RENAME TO elsewhere": "blocked",
    "TRUNCATE orders": None,
}


def test_the_database_itself_says_what_exists_and_what_depends_on_it(shop):
    """`None` means that there was nothing to audit."""
    assert {sql: verdict(sql, f"sql_{number}") for number, sql in enumerate(VERDICTS)} == VERDICTS


FUNCTIONS = """
    CREATE FUNCTION purge() RETURNS void LANGUAGE plpgsql AS $$ BEGIN DROP TABLE fed; END $$;
    CREATE FUNCTION nightly() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM purge(); END $$;
    CREATE FUNCTION old.tidy() RETURNS void LANGUAGE sql AS 'DROP TABLE idle';
    CREATE FUNCTION any_table(t text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE 'DROP TABLE ' || t; END $$;
    CREATE FUNCTION total(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN n + total(n - 1); END $$;
    CREATE FUNCTION atomic() RETURNS void LANGUAGE sql BEGIN ATOMIC SELECT purge(); END;
    CREATE FUNCTION old.one() RETURNS int LANGUAGE plpgsql AS $$ BEGIN DROP TABLE fed; RETURN 1; END $$;
    CREATE FUNCTION old.idle() RETURNS void LANGUAGE sql AS 'DROP TABLE fed';
    CREATE FUNCTION "Own"() RETURNS void LANGUAGE plpgsql SET search_path = old AS $$
        #variable_conflict use_column
        BEGIN DROP TABLE t CASCADE; END $$;
    CREATE PROCEDURE note(n int) LANGUAGE sql SECURITY DEFINER SET search_path = public AS 'INSERT INTO fed VALUES (n)';
    CREATE FUNCTION scratch() RETURNS void LANGUAGE plpgsql SET search_path = public
        AS $$ BEGIN CREATE TEMP TABLE fed (id int); DROP TABLE fed; END $$;
"""
CALLS = {
    "SELECT purge()": "blocked",
    "SELECT * FROM public.NIGHTLY ()": "blocked",
    "DROP TABLE events_2; SELECT purge()": "blocked",
    'SELECT "public"."purge"()': "blocked",
    'SELECT "Own"()': "blocked",
    "SELECT atomic()": "blocked",
    "CALL note(old.one())": "blocked",
    "CREATE FUNCTION w() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM purge(); END $$; SELECT w()": "blocked",
    "SET search_path = old, public; CALL note(1); CALL note(2)": None,
    "SET search_path = old, public; INSERT INTO idle (id) VALUES (1)": None,
    "SELECT old.tidy()": "clear",
    "SELECT any_table('idle')": "unknown",
    "SELECT total(3), one(), count(*) AS purge FROM fed": None,
    "SELECT scratch()": None,
    "GRANT EXECUTE ON FUNCTION purge() TO public": None,
}


def test_a_query_is_followed_into_the_functions_that_it_calls(shop):
    shop.run(FUNCTIONS)
    assert {sql: verdict(sql, f"sql_{number}") for number, sql in enumerate(CALLS)} == CALLS


INDIRECT = """
    CREATE SCHEMA kinds;  CREATE DOMAIN kinds.mail AS text;  CREATE TABLE people (mails kinds.mail[]);
    CREATE TABLE sums (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED);
    CREATE VIEW doubled AS SELECT twice FROM sums;
    CREATE TABLE counted (id serial);  CREATE VIEW latest AS SELECT last_value FROM counted_id_seq;
    CREATE TABLE numbered (id serial);
    CREATE TABLE first_read (id int);  CREATE TABLE second_read (id int);  CREATE TABLE third_read (id int);
    CREATE FUNCTION report() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
        PERFORM 1 AS idle FROM public.first_read AS a, "second_read" WHERE true;  -- Not from idle.
        EXECUTE 'DELETE FROM idle USING third_read';
        CREATE TABLE events_2 (id int);  PERFORM * FROM events_2;
    END $$;
"""
INDIRECT_VERDICTS = {
    "DROP SCHEMA kinds CASCADE": "blocked",
    "ALTER TABLE sums DROP COLUMN n CASCADE": "blocked",
    "ALTER TABLE sums DROP CONSTRAINT sums_pkey CASCADE": "unknown",
    "ALTER TABLE sums DROP CONSTRAINT sums_pkey": None,
    "DROP TABLE counted CASCADE": "blocked",
    "DROP TABLE numbered CASCADE": "clear",
    "DROP TABLE first_read": "unknown",
    "DROP TABLE second_read": "unknown",
    "DROP TABLE third_read": "unknown",
    "DROP TABLE idle": "unknown",
    "DROP TABLE events_2": "clear",
    "DROP TABLE fed; SELECT id INTO fed FROM fed_next": None,
    "DROP TABLE fed; SELECT id AS other INTO fed FROM fed_next": "unknown",
    "DROP TABLE fed; SELECT id INTO TEMP fed FROM fed_next": "blocked",
}


def test_what_depends_on_a_target_indirectly_is_found(shop):
    shop.run(INDIRECT)
    assert {sql: verdict(sql, f"sql_{number}") for number, sql in enumerate(INDIRECT_VERDICTS)} == INDIRECT_VERDICTS


def test_a_list_is_one_script_and_composed_sql_is_read(shop):
    assert verdict(["DROP TABLE fed -- for now", "CREATE TABLE fed (id int)"], "listed") is None
    assert verdict(composing.SQL("DROP TABLE {}").format(composing.Identifier("fed")), "composed") == "unknown"


def test_a_bare_name_is_followed_down_the_search_path(shop):
    shop.run(f"ALTER DATABASE {shop.name} SET search_path = closed, public")
    assert verdict("DROP TABLE orders CASCADE") == "blocked"


def test_the_database_argument_and_dictionary_rows_are_honoured(shop, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", shop.uri.replace(shop.name, "postgres?cursor=dictcursor"))
    assert verdict("DROP TABLE fed", operator={"database": shop.name}) == "blocked"


def test_an_alias_renames_the_server(shop, setting, seed_links):
    setting(namespace_aliases=f'{{"postgres://127.0.0.1:{shop.port}": "postgres://primary:5432"}}')
    seed_links(f"postgres://primary/{shop.name}/public/idle", "shop.raw.idle")
    assert verdict("DROP TABLE idle", evidence="lineage") == "blocked"
    assert verdict("DROP TABLE orders CASCADE", "viewed") == "blocked"


def test_with_lineage_alone_the_catalogue_vouches_for_nothing(shop):
    assert verdict("DROP TABLE IF EXISTS gone", evidence="lineage") == "unknown"


def test_a_missing_name_or_column_in_targets_may_be_a_typo(shop):
    assert verdict("SELECT 1", targets=shop.fqn("gone")) == "unknown"
    assert verdict("SELECT 1", "column", targets=shop.fqn("idle"), column="gone") == "unknown"


def test_a_database_that_does_not_answer_is_retried(shop, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", shop.uri.replace("postgres@", "nobody@"))
    step = SQLExecuteQueryOperator(task_id="sql", conn_id="warehouse", sql="DROP TABLE idle")
    assert start(guarded(step)).outcome == "retries"
