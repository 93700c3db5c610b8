"""On real Airflow: a drop that a later request or task makes good breaks only the columns that are lost."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.evidence.test_dags_in_airflow import PRELUDE, ROOT

pytestmark = pytest.mark.airflow

HELPERS = """
    from tests.guard.stock import BranchPythonOperator

    def drop(table):
        return bq.BigQueryDeleteTableOperator(task_id="drop", deletion_dataset_table=f"test-project.shop.{table}")

    def create(table, columns="1 AS id, 'a' AS email"):
        return job("create", f"CREATE TABLE shop.{table} AS SELECT {columns}")

    def send(file):
        # SQL that cannot be read ahead: it is chosen when the task runs.
        from pathlib import Path
        for statement in filter(None, (Path.cwd() / file).read_text().split(";")):
            BigQueryHook().get_client(project_id="test-project").query(statement).result()

    @task
    def unseen(file):
        send(file)

    def dag(dag_id):
        return globals().setdefault(f"dag_{dag_id}", DAG(dag_id, schedule=None))
"""
READABLE = """
    with dag("same"):
        guarded(drop("same")) >> EmptyOperator(task_id="between") >> create("same")
    with dag("unused_lost"):
        schema = {"fields": [{"name": "email", "type": "STRING"}]}
        guarded(drop("unused_lost")) >> bq.BigQueryCreateTableOperator(
            task_id="create", dataset_id="shop", table_id="unused_lost", table_resource={"schema": schema}
        )
    with dag("used_lost"):
        guarded(drop("used_lost")) >> create("used_lost", "1 AS id")
    with dag("retyped"):
        guarded(drop("retyped")) >> create("retyped", "1 AS id, 2 AS email")
    with dag("branched"):
        branch = BranchPythonOperator(task_id="branch", python_callable=lambda: "create")
        guarded(drop("branched")) >> branch >> create("branched")
    with dag("dropped_again"):
        guarded(drop("dropped_again")) >> create("dropped_again") >> job("again", "DROP TABLE shop.dropped_again")
    with dag("one_task"):
        @task(task_id="drop")
        def both():
            client = BigQueryHook().get_client(project_id="test-project")
            client.delete_table("test-project.shop.one_task")
            client.query("CREATE TABLE shop.one_task AS SELECT 1 AS id, 'a' AS email").result()
        guarded(both())
    with dag("creation_fails"):
        guarded(drop("creation_fails")) >> create("creation_fails", "id, email FROM shop.no_such_table")
    for name in ("word_kept", "word_broken", "word_narrower"):
        with dag(name):
            guarded(drop(name), rebuilds=f"shop.{name}") >> unseen(name) >> EmptyOperator(task_id="end")
    with dag("postgres"):
        guarded(pg("drop", "DROP TABLE orders")) >> pg("create", "CREATE TABLE orders (id int, email text)")
    with dag("postgres_lost"):
        guarded(pg("drop", "DROP TABLE people")) >> pg("create", "CREATE TABLE people (id int)")
    with DAG("reader", schedule=None):
        pg("read", "SELECT orders.email, people.email FROM orders JOIN people USING (id)")
"""
TABLES = """
    same unused_lost used_lost retyped branched dropped_again one_task creation_fails word_kept word_broken
    word_narrower
"""


def add_tables_in_use(bigquery, names):
    for name in names:
        bigquery.table(f"test-project.shop.{name}", days_ago=9)
        bigquery.view(f"test-project.mart.{name}", f"SELECT LOWER(email) AS email FROM shop.{name}")


def test_a_drop_is_a_replacement_only_if_the_table_is_sure_to_come_back(postgres, bigquery, make_airflow):
    add_tables_in_use(bigquery, TABLES.split())
    postgres.run("CREATE TABLE orders (id int, email text); CREATE TABLE people (id int, email text)")
    airflow = make_airflow(AIRFLOW__OPENLINEAGE__DISABLED="true", PYTHONPATH=ROOT)
    (airflow.home / "word_kept").write_text("CREATE TABLE shop.word_kept AS SELECT 'a' AS email")
    (airflow.home / "word_broken").write_text("")
    (airflow.home / "word_narrower").write_text("CREATE TABLE shop.word_narrower AS SELECT 1 AS id")
    names = [*TABLES.split(), "postgres", "postgres_lost"]
    run_with_policy(airflow, PRELUDE + HELPERS + READABLE, names)

    failed = {name: [task for task, state in airflow.task_states(name).items() if state == "failed"] for name in names}
    assert failed == {
        **{name: [] for name in ("same", "unused_lost", "one_task", "word_kept", "postgres")},
        **{name: ["drop"] for name in ("used_lost", "retyped", "branched", "dropped_again", "postgres_lost")},
        "creation_fails": ["create"],
        "word_broken": ["unseen"],
        "word_narrower": ["unseen"],
    }
    gone = [name for name in TABLES.split() if not bigquery.exists(f"test-project.shop.{name}")]
    assert gone == ["creation_fails", "word_broken"]
    columns = {
        name: airflow.xcom(name, "drop")["targets"][0]["column"] for name in ("used_lost", "retyped", "branched")
    }
    assert columns == {"used_lost": "email", "retyped": "email", "branched": None}
    assert airflow.xcom("word_narrower", "unseen")["consumers"][0]["name"] == "bigquery:test-project.mart.word_narrower"
    for name in gone:
        loud = [line for line in airflow.log.read_text().splitlines() if f"{name} was dropped by task drop" in line]
        assert f"bq cp 'test-project:shop.{name}@" in loud[0]


def run_with_policy(airflow, source, dag_ids):
    """Run DAGs as a worker loads them, which is through the cluster policy."""
    script = "\n".join(
        [
            "import sys",
            "from airflow_dataplex_lineage._airflow.dag_loading import load_dags",
            "bag = load_dags(sys.argv[1], safe_mode=False)",
            "assert not bag.import_errors, bag.import_errors",
            "for dag_id in sys.argv[2:]: bag.dags[dag_id].test()",
        ]
    )
    with airflow.start(["-c", script, str(airflow.write_dags(source)), *dag_ids]) as process:
        airflow.wait_for(lambda: process.poll() is not None, "its DAGs", [process])


UNREADABLE = """
    @task
    def set_up_next_run(**context):
        from pathlib import Path
        for file in Path.cwd().glob("*.next"):
            file.rename(file.with_suffix(""))

    with dag("within"):
        unseen("within")
    with dag("across"):
        drop("across") >> unseen("across")
    with dag("stale"):
        unseen("stale")
    with dag("first"):
        unseen("first")
    with dag("next"):
        set_up_next_run()
"""


@pytest.mark.slow
def test_code_that_cannot_be_read_ahead_is_trusted_to_do_as_on_its_last_run(bigquery, make_airflow, tmp_path):
    names = ["within", "across", "stale"]
    add_tables_in_use(bigquery, [*names, "first"])
    airflow = make_airflow(AIRFLOW__OPENLINEAGE__DISABLED="true", PYTHONPATH=ROOT)
    airflow.environment |= {
        "AIRFLOW__DATAPLEX_LINEAGE__GUARD": "warn",
        "AIRFLOW__DATAPLEX_LINEAGE__STATE": str(tmp_path),
    }
    for name in (*names, "first"):
        dropping = "" if name == "across" else f"DROP TABLE shop.{name};"
        (airflow.home / name).write_text(f"{dropping}CREATE TABLE shop.{name} AS SELECT 1 AS id, 'a' AS email")
        (airflow.home / f"{name}.next").write_text(dropping)
    source = PRELUDE + HELPERS + UNREADABLE
    run_with_policy(airflow, source, names)
    for file in tmp_path.glob("tables/*/*.json"):
        if (record := json.loads(file.read_text()))["dag_id"] == "stale":
            for event in record["events"]:
                event["at"] = (datetime.now(UTC) - timedelta(days=30)).isoformat()
            file.write_text(json.dumps(record))

    airflow.environment["AIRFLOW__DATAPLEX_LINEAGE__GUARD"] = "enforce"
    run_with_policy(airflow, source, [*names, "first", "next", "within", "across"])
    runs = airflow.query("SELECT dag_id, state FROM dag_run WHERE dag_id != 'next' ORDER BY id")[3:]
    kept = [("within", "success"), ("across", "success"), ("stale", "failed"), ("first", "failed")]
    assert runs == [*kept, ("within", "failed"), ("across", "failed")]
    assert [bigquery.exists(f"test-project.shop.{name}") for name in (*names, "first")] == [False, False, True, True]
    assert all(f"bq cp 'test-project:shop.{name}@" in airflow.log.read_text() for name in ("within", "across"))
    assert airflow.log.read_text().count("has not come back. Its readers were not") >= 2
