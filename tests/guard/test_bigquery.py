"""Google's BigQuery operators under `guarded` and under the policy, against the stand-in."""

import json

import pytest
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.google.cloud.operators import bigquery as google
from airflow.providers.google.cloud.operators.gcs import GCSDeleteObjectsOperator

from airflow_dataplex_lineage.guard import guarded
from tests.guard.running import start

pytestmark = pytest.mark.airflow
ORDERS = {"projectId": "test-project", "datasetId": "raw", "tableId": "orders"}
NARROW = {"fields": [{"name": "id", "type": "INTEGER"}]}
TRUNCATE = {"destinationTable": ORDERS, "writeDisposition": "WRITE_TRUNCATE"}


@pytest.fixture
def shop(bigquery):
    """`orders.email` is read by a view, whose `email` is read by another. Nothing reads `note` or `idle`."""
    bigquery.table("test-project.raw.orders", "id INT64, email STRING, note STRING", days_ago=50)
    bigquery.table("test-project.raw.idle", "id INT64", days_ago=50)
    bigquery.view("test-project.mart.contacts", "SELECT id, email FROM `test-project.raw.orders`")
    bigquery.view("test-project.mart.mailing", "SELECT email FROM `test-project.mart.contacts`")
    return bigquery


def job(configuration, **arguments):
    return google.BigQueryInsertJobOperator(task_id="job", configuration=configuration, **arguments)


def query(sql, **more):
    return job({"query": {"query": sql, "useLegacySql": False, **more}})


def update(resource, **arguments):
    return google.BigQueryUpdateTableOperator(
        task_id="update", table_resource=resource, **{"dataset_id": "raw", "table_id": "orders"} | arguments
    )


def delete(table):
    return google.BigQueryDeleteTableOperator(task_id="delete", deletion_dataset_table=table)


def delete_dataset(**arguments):
    return google.BigQueryDeleteDatasetOperator(task_id="delete", dataset_id="raw", **arguments)


STEPS = {
    "drop": (lambda: query("DROP TABLE raw.orders"), "blocked"),
    "drop in the default dataset": (
        lambda: query("DROP TABLE orders", default_dataset={"dataset_id": "raw"}),
        "blocked",
    ),
    "drop of a used column": (lambda: query("ALTER TABLE raw.orders DROP COLUMN email"), "blocked"),
    "drop of an unused column": (lambda: query("ALTER TABLE raw.orders DROP COLUMN note"), "clear"),
    "drop of what is gone": (lambda: query("DROP TABLE IF EXISTS raw.gone"), "clear"),
    "drop in the job's project": (lambda: job({"query": {"query": "DROP TABLE raw.orders"}}, project_id="b"), "clear"),
    "a project number": (lambda: job({"query": {"query": "DROP TABLE raw.idle"}}, project_id="123"), "unknown"),
    "dynamic SQL": (lambda: query("EXECUTE IMMEDIATE (SELECT x FROM raw.idle)"), "unknown"),
    "dry run": (lambda: job({"dryRun": True, "query": {"query": "DROP TABLE raw.orders"}}), None),
    "legacy SQL": (lambda: job({"query": {"query": "SELECT id FROM [test-project:raw.orders]"}}), None),
    "narrower table": (lambda: query("CREATE OR REPLACE TABLE raw.orders AS SELECT 1 AS id"), "blocked"),
    "table less an unused column": (
        lambda: query("CREATE OR REPLACE TABLE raw.orders (id INT64, EMAIL STRING)"),
        "clear",
    ),
    "narrower LOAD DATA": (
        lambda: query("LOAD DATA OVERWRITE raw.orders (id INT64) FROM FILES (uris = ['x'])"),
        "blocked",
    ),
    "load with columns from its path": (
        lambda: query("LOAD DATA OVERWRITE raw.orders (id INT64) FROM FILES (uris = ['x']) WITH PARTITION COLUMNS"),
        None,
    ),
    "same table": (lambda: query("CREATE OR REPLACE TABLE raw.orders AS SELECT * FROM raw.orders"), None),
    "new table": (lambda: query("CREATE OR REPLACE TABLE raw.fresh AS SELECT 1 AS id"), None),
    "narrower view": (lambda: query("CREATE OR REPLACE VIEW mart.contacts AS SELECT id FROM raw.orders"), "blocked"),
    "narrower query": (lambda: query("SELECT 1 AS id", **TRUNCATE), "blocked"),
    "narrower load": (lambda: job({"load": {"schema": NARROW, **TRUNCATE}}), "blocked"),
    "narrower copy": (lambda: job({"copy": {"sourceTables": [ORDERS | {"tableId": "idle"}], **TRUNCATE}}), "blocked"),
    "load with no schema": (lambda: job({"load": {"autodetect": True, **TRUNCATE}}), "blocked"),
    "rows only": (lambda: query("SELECT 1 AS id", **TRUNCATE | {"writeDisposition": "WRITE_TRUNCATE_DATA"}), None),
    "one partition": (
        lambda: query("SELECT 1 AS id", **TRUNCATE | {"destinationTable": ORDERS | {"tableId": "orders$20270101"}}),
        None,
    ),
    "delete": (lambda: delete("raw.orders"), "blocked"),
    "delete unused": (lambda: delete("raw.idle"), "clear"),
    "delete a partition": (lambda: delete("raw.orders$20200101"), None),
    "delete a dataset's contents": (lambda: delete_dataset(delete_contents=True), "blocked"),
    "delete a dataset if empty": (delete_dataset, None),
    "expire": (lambda: update({"expirationTime": 1}, fields=["expires"]), "blocked"),
    "expire another table": (
        lambda: update({"expirationTime": 1, "tableReference": ORDERS}, table_id="idle"),
        "blocked",
    ),
    "lift an expiry": (lambda: update({"expirationTime": None}), None),
    "an expiry that is not sent": (lambda: update({"expirationTime": 1, "labels": {}}, fields=["labels"]), None),
    "narrower schema": (lambda: update({"schema": NARROW}), "blocked"),
    "narrower view by update": (
        lambda: update(
            {"view": {"query": "SELECT 1 AS id", "useLegacySql": False}}, dataset_id="mart", table_id="contacts"
        ),
        "blocked",
    ),
    "merged schema": (
        lambda: google.BigQueryUpdateTableSchemaOperator(
            task_id="schema", dataset_id="raw", table_id="orders", schema_fields_updates=NARROW["fields"]
        ),
        None,
    ),
    "default expiry": (
        lambda: google.BigQueryUpdateDatasetOperator(
            task_id="dataset", dataset_id="raw", dataset_resource={"defaultTableExpirationMs": 3600000}
        ),
        None,
    ),
}


@pytest.mark.parametrize("step", STEPS)
def test_guarded_gives_each_step_its_verdict(shop, step):
    """`None` means that there was nothing to audit."""
    build, verdict = STEPS[step]
    result = start(guarded(build()))
    assert (result.summary and result.summary["verdict"]) == verdict, result
    assert result.outcome == ("fails" if verdict in ("blocked", "unknown") else "goes on")


def test_sql_files_and_procedure_bodies_are_read(shop, tmp_path):
    shop.routine("test-project.raw.purge", "BEGIN DROP TABLE `test-project.raw.orders`; END")
    (tmp_path / "purge.sql").write_text("CALL raw.{{ name }}()")
    assert start(guarded(query("purge.sql")), name="purge").summary["verdict"] == "blocked"


def test_a_bigquery_connection_is_read_as_googlesql(shop, monkeypatch):
    extra = {"is_anonymous": True, "project": "test-project", "use_legacy_sql": False}
    monkeypatch.setenv("AIRFLOW_CONN_BQ", json.dumps({"conn_type": "gcpbigquery", "extra": extra}))
    step = SQLExecuteQueryOperator(task_id="sql", conn_id="bq", sql=["SELECT 1 -- first", "DROP TABLE raw.orders"])
    assert start(guarded(step)).summary["verdict"] == "blocked"


def test_routine_changes_are_audited_when_asked(shop):
    assert start(guarded(query("TRUNCATE TABLE raw.orders"), routine=True)).summary["verdict"] == "blocked"


def test_a_missing_name_in_targets_may_be_a_typo(shop):
    assert start(guarded(delete("raw.gone"), targets="raw.gone")).summary["verdict"] == "unknown"


def test_a_denied_comparison_is_a_gap(shop):
    shop.fail("raw.orders", "accessDenied", status=403)
    assert start(guarded(query("SELECT 1 AS id", **TRUNCATE))).summary["verdict"] == "unknown"


def test_the_location_of_the_job_is_searched_too(seed_links, bigquery, setting):
    setting(evidence="lineage")
    seed_links("shop.raw.orders", "shop.mart.revenue", location="eu")
    step = job({"query": {"query": "DROP TABLE shop.raw.orders"}}, location="EU")
    assert start(guarded(step)).summary["verdict"] == "blocked"


DAILY = {
    "merge": lambda: query("MERGE raw.orders o USING raw.idle i ON o.id = i.id WHEN MATCHED THEN DELETE -- no DROP"),
    "replace": lambda: query("CREATE OR REPLACE TABLE raw.orders AS SELECT *, 1 AS more FROM raw.orders"),
    "drop and create": lambda: query("DROP TABLE IF EXISTS raw.idle; CREATE TABLE raw.idle AS SELECT 1.5 AS id"),
    "overwrite": lambda: query("SELECT * FROM raw.orders", **TRUNCATE),
    "load": lambda: job({"load": {"schema": NARROW, **TRUNCATE, "destinationTable": ORDERS | {"tableId": "idle"}}}),
    "copy": lambda: job(
        {"copy": {"sourceTable": ORDERS, **TRUNCATE, "destinationTable": ORDERS | {"tableId": "idle"}}}
    ),
    "retention": lambda: query("ALTER TABLE raw.orders SET OPTIONS (partition_expiration_days = 30)"),
    "partition": lambda: delete("raw.orders$20200101"),
    "create": lambda: query("CREATE TABLE IF NOT EXISTS raw.orders (id INT64)"),
}


@pytest.mark.parametrize("work", DAILY)
def test_daily_work_runs_no_audit_needs_no_project_and_costs_at_most_two_calls(shop, setting, work):
    setting(guard="enforce", project_id="", location="")
    result = start(DAILY[work]())
    assert (result.outcome, result.summary) == ("goes on", None)
    extra = [one for one in shop.requests if one.method == "tables.get" or "'dryRun': True" in str(one.body)]
    assert len(extra) <= 2
    assert any(one.method in ("jobs.insert", "tables.delete") and one not in extra for one in shop.requests)


def test_the_policy_lets_a_run_swap_and_clean_up_its_own_tables(shop, setting, dag):
    setting(guard="enforce")
    for name in ("stage", "next"):
        shop.table(f"test-project.raw.{name}", "id INT64, email STRING, note STRING")
    shop.job("INSERT raw.orders SELECT * FROM raw.stage", labels={"airflow-dag": dag.dag_id})
    swap = "ALTER TABLE raw.orders RENAME TO old; ALTER TABLE raw.next RENAME TO orders; DROP TABLE raw.old"
    assert start(query(swap)).summary["verdict"] == "clear"
    assert start(delete("raw.stage")).summary["verdict"] == "clear"


def test_the_policy_lets_an_old_shard_go(shop, setting):
    setting(guard="enforce")
    for day in ("20200101", "20200102"):
        shop.table(f"test-project.raw.events_{day}", days_ago=900)
    shop.view("test-project.mart.events", "SELECT id FROM `test-project.raw.events_*`")
    assert start(delete("raw.events_20200101")).summary["verdict"] == "clear"


@pytest.mark.parametrize(
    ("step", "settings", "outcome"),
    [
        ("drop", {}, "goes on"),
        ("drop", {"guard": "Enforce"}, "fails"),
        ("drop", {"guard": "enforce", "guard_dags": "finance_*"}, "goes on"),
        ("drop", {"guard": "enforce", "guard_dags": "x, sh*"}, "fails"),
        ("drop", {"guard": "enforce", "guard_exempt_dags": "sh*"}, "goes on"),
        ("narrower view", {"guard": "enforce"}, "fails"),
        ("narrower query", {"guard": "enforce"}, "fails"),
        ("narrower table", {"guard": "enforce"}, "fails"),
        ("narrower table", {"guard": "enforce", "guard_replaced_tables": "false"}, "goes on"),
        ("narrower view", {"guard": "enforce", "guard_replaced_tables": "false"}, "fails"),
        ("delete unused", {"guard": "enforce", "location": ""}, "fails"),
        ("drop", {"guard": "warn", "location": "", "no_such_key": "1"}, "goes on"),
    ],
)
def test_the_settings_decide_what_the_policy_stops(shop, setting, step, settings, outcome):
    setting(**settings)
    assert start(STEPS[step][0]()).outcome == outcome


def test_the_policy_guards_files_when_asked(seed_links, setting):
    setting(guard="enforce", guard_gcs="true")
    seed_links("gs://landing/orders.csv", "shop.raw.orders")
    assert (
        start(GCSDeleteObjectsOperator(task_id="file", bucket_name="landing", objects=["orders.csv"])).outcome
        == "fails"
    )


def test_warn_publishes_and_goes_on_but_does_not_weaken_guarded(shop, setting):
    setting(guard="warn")
    warned = start(query("DROP TABLE raw.orders"))
    assert (warned.outcome, warned.summary["verdict"]) == ("goes on", "blocked")
    assert warned.summary["went_ahead"] and not shop.exists("test-project.raw.orders")
    assert start(guarded(delete("mart.contacts"))).outcome == "fails"


def test_warn_records_what_enforce_would_stop_even_if_no_audit_could_run(shop, setting, command):
    setting(guard="warn", waivers="/no/such/file.yaml")
    assert start(query("DROP TABLE raw.idle")).outcome == "goes on"
    setting(waivers="")
    assert start(delete("raw.orders")).outcome == "goes on"
    steps = command("verdicts", "--format", "json").json["steps"]
    assert sorted((step["verdict"], step["went_ahead"], step["count"]) for step in steps) == [
        ("blocked", True, 1),
        ("unknown", True, 1),
    ]


def test_the_arguments_of_guarded_win_over_the_policy(shop, setting):
    setting(guard="enforce")
    assert start(guarded(delete("raw.orders"), ignore="test-project.mart.*")).outcome == "goes on"


def test_a_mistyped_mode_fails_destructive_tasks_by_name_and_no_others(shop, setting):
    setting(guard="enforced")
    assert "Did you mean 'enforce'" in start(delete("raw.idle")).message
    assert start(query("SELECT 1")).outcome == "goes on"
