"""Under an enforcing policy a pipeline may clean up after itself, and a migration may not strand a consumer."""

from datetime import UTC, datetime, timedelta

import pytest
from airflow.providers.common.compat.sdk import task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.google.cloud.operators import bigquery as google
from airflow.providers.google.cloud.operators.gcs import GCSDeleteBucketOperator

from airflow_dataplex_lineage import policy
from airflow_dataplex_lineage.guard import guarded
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator
from airflow_dataplex_lineage.sensors import DataplexImpactSensor
from tests.guard.running import start
from tests.guard.test_bigquery import delete
from tests.support.gcs import gcs  # noqa: F401

pytestmark = pytest.mark.airflow


@pytest.fixture
def lineage_only(bigquery, setting):
    setting(evidence="lineage")


@pytest.fixture(autouse=True)
def enforce(setting):
    setting(guard="enforce")


@pytest.fixture
def database(postgres, seed_links, monkeypatch, uncommitted):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    postgres.run("CREATE TABLE source (id int); CREATE TABLE orders (id int, email text); CREATE TABLE idle (id int)")
    seed_links(postgres.fqn("source"), postgres.fqn("orders"))
    return postgres


@pytest.fixture
def shop(bigquery):
    for table in ("orders", "orders_v2"):
        bigquery.table(f"test-project.raw.{table}", days_ago=50)
    bigquery.view("test-project.mart.contacts", "SELECT id FROM raw.orders WHERE email > ''")
    return bigquery


def run(sql, task_id="sql", conn_id="warehouse", **arguments):
    return SQLExecuteQueryOperator(task_id=task_id, conn_id=conn_id, sql=sql, **arguments)


def verdict(step):
    result = start(step)
    return result.summary["verdict"] if result.summary else result.message or None


@pytest.mark.parametrize(
    ("made_by", "read_by", "expected"),
    [
        ("CREATE TABLE stage (id int)", "shop", "clear"),
        ("DROP TABLE IF EXISTS stage; CREATE TABLE stage AS SELECT 1 AS id", "shop", "clear"),
        ("CREATE TABLE IF NOT EXISTS stage (id int)", "shop", "clear"),
        (None, "shop", "blocked"),
        ("CREATE TABLE stage (id int)", "finance", "blocked"),
    ],
)
def test_a_postgres_table_that_an_earlier_task_made_may_go(database, seed_links, setting, made_by, read_by, expected):
    setting(guard="off", evidence="lineage,views")
    database.run("SELECT 1" if made_by else "CREATE TABLE stage (id int)")
    make = run(made_by or "CREATE TABLE IF NOT EXISTS stage (id int)", "make", autocommit=True)
    make >> run("SELECT 1", "load") >> (clean := guarded(run("DROP TABLE stage")))
    policy.task_policy(clean)
    assert verdict(make) is None
    seed_links(database.fqn("stage"), database.fqn("orders"), process=f"default:{read_by}.load")
    assert verdict(clean) == expected


def test_a_quality_check_before_a_guarded_clean_up_is_labelled_and_does_not_block_it(shop, setting):
    setting(guard="off", evidence="lineage,views,jobs")
    shop.table("test-project.raw.stage")
    count = {"query": {"query": "SELECT COUNT(*) FROM raw.stage", "useLegacySql": False}}
    check = task(lambda: google.BigQueryHook().insert_job(configuration=count), task_id="check")().operator
    check >> (clean := guarded(delete("raw.stage")))
    policy.task_policy(clean)
    assert start(check).error is None
    assert verdict(clean) == "clear"


def test_a_script_may_clear_away_what_its_last_try_left(database, seed_links):
    database.run("CREATE TABLE stage (id int)")
    seed_links(database.fqn("stage"), database.fqn("orders"), process="default:shop.sql")
    script = "DROP TABLE IF EXISTS stage; CREATE TABLE stage (id int); DROP TABLE stage"
    assert verdict(run(script)) == "clear"
    database.run("CREATE VIEW peek AS SELECT * FROM stage")
    assert verdict(run(script, "viewed")) == "blocked"


def test_a_swap_as_dbt_writes_it_passes_unless_it_takes_a_view(database):
    swap = """CREATE TABLE source__dbt_tmp AS SELECT 1 AS id; ALTER TABLE source RENAME TO source__dbt_backup;
        ALTER TABLE source__dbt_tmp RENAME TO source; DROP TABLE IF EXISTS source__dbt_backup CASCADE"""
    assert verdict(run(swap)) is None
    database.run("CREATE VIEW peek AS SELECT * FROM source")
    assert verdict(run(swap, "viewed")) == "blocked"


@pytest.mark.parametrize(
    ("table", "schema", "days", "expected"),
    [
        ("gone", "public", 10, "clear"),
        ("gone", "public", 2, "unknown"),
        ("ORDERS", "public", 10, "blocked"),
        ("orders", "None", 10, "blocked"),
    ],
)
def test_a_vanished_postgres_consumer_counts_while_its_job_may_run_again(
    database, seed_links, table, schema, days, expected
):
    seed_links(database.fqn("idle"), database.fqn(table, schema), when=datetime.now(UTC) - timedelta(days=days))
    assert verdict(run("DROP TABLE idle")) == expected


def test_a_host_that_lineage_spells_otherwise_is_searched_too(database, monkeypatch):
    database.run("CREATE TABLE log (id int) PARTITION BY LIST (id); CREATE TABLE log_1 PARTITION OF log DEFAULT")
    assert verdict(run("DROP TABLE idle", "same")) == "clear"
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.uri.replace("127.0.0.1", "localhost"))
    assert verdict(run("DROP TABLE source")) == "blocked"
    assert verdict(run("DROP TABLE log_1", "retention")) == "clear"


def test_what_the_openlineage_provider_cannot_look_up_is_not_cleared(database, seed_links):
    database.run('CREATE TABLE "Leads" (id int); CREATE MATERIALIZED VIEW totals AS SELECT 1 AS id')
    assert verdict(run('DROP TABLE "Leads"')) == verdict(run("DROP MATERIALIZED VIEW totals", "view")) == "unknown"
    seed_links(database.fqn("Leads", "None"), database.fqn("orders"))
    assert verdict(run('DROP TABLE "Leads"', "linked")) == "blocked"


def test_a_postgres_procedure_is_read_from_the_catalogue(database):
    database.run("""
        CREATE PROCEDURE refresh() LANGUAGE plpgsql AS $$
            DECLARE n int; BEGIN TRUNCATE orders; INSERT INTO orders SELECT id FROM source; END $$;
        CREATE PROCEDURE purge() LANGUAGE sql AS 'DROP TABLE source';
        CREATE SCHEMA other;  CREATE TABLE other.idle (id int);  CREATE VIEW other.v AS TABLE other.idle;
        CREATE PROCEDURE moved() LANGUAGE sql SET search_path = other AS 'DROP TABLE idle';
    """)
    found = [verdict(run(f"CALL {name}()", name)) for name in ("refresh", "purge", "moved", "missing")]
    assert found == [None, "blocked", "blocked", "unknown"]


def test_a_postgres_view_counts_as_the_script_leaves_it(database):
    database.run("CREATE VIEW v AS SELECT id FROM orders WHERE email > ''")
    scripts = {
        "ALTER VIEW v RENAME TO w; DROP TABLE orders CASCADE": "blocked",
        "CREATE OR REPLACE VIEW v AS SELECT id FROM source; DROP TABLE orders": "clear",
        "DROP VIEW v; ALTER TABLE orders DROP email; CREATE VIEW v AS SELECT id FROM orders": "clear",
        "DROP TABLE orders CASCADE; CREATE TABLE orders (id int, email text); CREATE VIEW v AS TABLE orders": None,
        "CREATE OR REPLACE VIEW v AS TABLE orders; DROP TABLE orders CASCADE; CREATE TABLE orders ()": "blocked",
    }
    assert {sql: verdict(run(sql, f"sql_{number}")) for number, sql in enumerate(scripts)} == scripts


def test_cascade_does_not_take_a_foreign_key_or_a_policy_unseen(database):
    database.run("""
        CREATE TABLE customers (id int PRIMARY KEY, note text);
        ALTER TABLE orders ADD FOREIGN KEY (id) REFERENCES customers;
        CREATE POLICY own ON orders USING (id IN (SELECT id FROM idle));
    """)
    assert verdict(run("DROP TABLE customers CASCADE")) == verdict(run("DROP TABLE idle CASCADE", "idle")) == "blocked"
    assert verdict(run("ALTER TABLE customers DROP note", "column")) == "clear"


DROP, REPLACE = "DROP TABLE raw.orders", "CREATE OR REPLACE VIEW mart.contacts AS SELECT id FROM"
MIGRATIONS = {
    f"DROP VIEW mart.contacts; {DROP}": "clear",
    f"IF @go THEN DROP VIEW mart.contacts; {DROP}; END IF": "clear",
    f"IF @go THEN DROP VIEW mart.contacts; END IF; {DROP}": "blocked",
    f"IF @go THEN DROP VIEW mart.contacts; ELSE {DROP}; END IF": "blocked",
    f"{DROP}; IF @go THEN RETURN; END IF; DROP VIEW mart.contacts": "blocked",
    f"ALTER VIEW mart.contacts SET OPTIONS (expiration_timestamp = '2999-01-01'); {DROP}": "blocked",
    f"{REPLACE} raw.orders_v2; {DROP}": "clear",
    f"{REPLACE} raw.orders; {DROP}": "blocked",
    f"{REPLACE} `raw.ord*`; {DROP}": "blocked",
    f"{REPLACE} raw.orders_v2; {REPLACE} raw.orders; {DROP}": "blocked",
    f"{REPLACE} raw.orders_v2; DROP TABLE raw.orders_v2": "blocked",
    f"IF @go THEN {REPLACE} raw.orders_v2; END IF; {DROP}": "blocked",
    f"{REPLACE} raw.orders; ALTER TABLE raw.orders DROP COLUMN email": "clear",
    f"{REPLACE} raw.orders ORDER BY email; ALTER TABLE raw.orders DROP COLUMN email": "blocked",
}


def test_a_bigquery_view_counts_as_the_script_leaves_it(shop, seed_links):
    seed_links("test-project.raw.orders", "test-project.mart.contacts")
    shop.job("SELECT id FROM mart.contacts")
    shop.fail(
        lambda request: "'airflow-task': 'job_" in str(request.body), "invalid", status=400
    )  # A step that goes ahead changes nothing.
    found = {}
    for number, sql in enumerate(MIGRATIONS):
        step = google.BigQueryInsertJobOperator(task_id=f"job_{number}", configuration={"query": {"query": sql}})
        ignore = "reader:*" if "DROP VIEW" in sql else None
        found[sql] = verdict(guarded(step, ignore=ignore))
    assert found == MIGRATIONS


def test_deleting_a_routine_is_blocked_by_the_view_that_calls_it(shop):
    for name in ("used", "idle"):
        shop.routine(f"test-project.raw.{name}", "1", kind="SCALAR_FUNCTION")
    shop.view("test-project.mart.calls", "SELECT raw.used() AS id", columns=["id"])
    if not hasattr(google, "BigQueryDeleteRoutineOperator"):
        pytest.skip("this version of the Google provider has no such operator")
    steps = [
        google.BigQueryDeleteRoutineOperator(task_id=name, dataset_id="raw", routine_id=name)
        for name in ("used", "idle", "gone")
    ]
    assert list(map(verdict, steps)) == ["blocked", "clear", "clear"]


@pytest.mark.parametrize(
    ("bucket", "force", "expected"),
    [("test-bucket", True, "blocked"), ("test-bucket", False, None), ("idle", True, "clear"), ("gone", True, None)],
)
def test_deleting_a_bucket_audits_what_it_holds(gcs, seed_links, bucket, force, expected):  # noqa: F811
    gcs.buckets |= {"test-bucket": {"in/used.csv": b"1"}, "idle": {"idle.csv": b"2"}}
    seed_links("gs://test-bucket/in/used.csv", "shop.raw.orders")
    assert verdict(guarded(GCSDeleteBucketOperator(task_id="delete", bucket_name=bucket, force=force))) == expected


@pytest.mark.parametrize("blank", ["{{ '' }}", " ", "{{ None }}"])
def test_an_argument_that_renders_to_nothing_is_not_given(seed_links, lineage_only, blank):
    seed_links("shop.raw.orders", "shop.mart.revenue")
    blanks = dict.fromkeys(("evidence", "ignore", "waivers", "since", "projects", "accept_unknown"), blank)
    assert verdict(guarded(delete("shop.raw.orders"), **blanks)) == "blocked"
    sensor = DataplexImpactSensor(task_id="wait", targets="shop.raw.orders", quiet_for=blank, **blanks)
    sensor.render_template_fields({})
    assert sensor.poke({}) is False


@pytest.mark.parametrize("answer", ["{{ None }}", "{{ False }}", "no", "0", " ", False])
def test_no_is_no_reason_to_accept_unknown(lineage_only, answer):
    result = start(guarded(delete("shop.raw.typo"), accept_unknown=answer))
    assert (result.outcome, result.summary["verdict"]) == ("fails", "unknown")


@pytest.mark.parametrize(("name", "outcome"), [("evidence", "fails"), ("since", "fails"), ("ignore", "goes on")])
def test_an_empty_list_never_widens_what_is_cleared(seed_links, lineage_only, name, outcome):
    seed_links("shop.raw.source", "shop.raw.orders")
    assert start(guarded(delete("shop.raw.orders"), waivers=[], **{name: []})).outcome == outcome


@pytest.mark.parametrize("sql", ["DROP TABLE sales.orders", "DROP SCHEMA sales CASCADE"])
def test_a_check_does_not_take_sql_meant_for_another_project_as_done(shop, sql):
    shop.table("other.sales.orders")
    with pytest.raises(Exception, match=r"(?i)unknown"):
        DataplexImpactCheckOperator(task_id="check", sql=sql).execute({})
