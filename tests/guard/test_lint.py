"""`lint`, as a function on DAGs and as a command on files."""

import textwrap

import pytest
from airflow.providers.common.compat.sdk import task
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.google.cloud.operators import bigquery as google
from airflow.providers.google.cloud.operators.gcs import GCSDeleteObjectsOperator
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from airflow_dataplex_lineage.compat import DAG
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard import guarded, lint
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator
from airflow_dataplex_lineage.sensors import DataplexImpactSensor
from tests.guard.stock import BashOperator, BranchPythonOperator, EmptyOperator, ShortCircuitOperator

pytestmark = pytest.mark.airflow
ORDERS = "shop.raw.orders"


def check(targets=ORDERS, cls=DataplexImpactCheckOperator, task_id="check", **arguments):
    return cls(task_id=task_id, targets=targets, **arguments)


def drop(table=ORDERS, **arguments):
    return google.BigQueryDeleteTableOperator(task_id="drop", deletion_dataset_table=table, **arguments)


def job(sql):
    return google.BigQueryInsertJobOperator(task_id="job", configuration={"query": {"query": sql}})


def run(sql):
    return SQLExecuteQueryOperator(task_id="sql", conn_id="warehouse", sql=sql)


def files(**what):
    return GCSDeleteObjectsOperator(task_id="files", bucket_name="landing", **what)


def dataset():
    return google.BigQueryDeleteDatasetOperator(task_id="dataset", dataset_id="raw", delete_contents=True)


def drops(tables):
    return google.BigQueryDeleteTableOperator.partial(task_id="drops").expand(deletion_dataset_table=tables)


def bash(command, **arguments):
    return BashOperator(task_id="bash", bash_command=command, **arguments)


def empty(task_id="between", **arguments):
    return EmptyOperator(task_id=task_id, **arguments)


def short_circuit(**arguments):
    return ShortCircuitOperator(task_id="if", python_callable=bool, **arguments)


def soft(**arguments):
    return check(cls=DataplexImpactSensor, **arguments)


@task
def names():
    return [ORDERS]


def rules(dag):
    result = lint(dag)
    return " ".join(finding.rule for finding in result.findings + result.notes)


CASES = [
    (lambda: drop(), "unchecked"),
    (lambda: [check(), drop()], "unchecked"),
    (lambda: guarded(drop(trigger_rule="all_done")), ""),
    (lambda: drop("shop.raw.orders${{ ds_nodash }}"), ""),
    (lambda: job("CREATE OR REPLACE TABLE raw.t_{{ ds_nodash }} AS SELECT 1 -- DROP"), ""),
    (lambda: job("{% for t in params.all %} DROP TABLE raw.{{ t }}; {% endfor %}"), "unchecked"),
    (lambda: job("EXECUTE IMMEDIATE @text"), "unreadable"),
    (lambda: job("{{ params.sql }}"), "undecided"),
    (lambda: job("missing.sql"), "undecided"),
    (lambda: run(["DROP TABLE t", "CREATE TABLE t (id int)"]), ""),
    (lambda: run("RENAME TABLE `t` TO old"), "unchecked"),
    # Shell commands, and work that is out of reach
    (lambda: bash("bq rm -f shop:raw.t_{{ ds_nodash }}"), "unchecked"),
    (lambda: check() >> bash("bq query 'DROP TABLE raw.'$T", env={"T": "orders"}), ""),
    (lambda: bash("bq rm -f $1"), "undecided"),
    (lambda: bash("echo {{ ds }}"), ""),
    (lambda: bash("cd shop && dbt run"), "out-of-reach"),
    (lambda: check() >> bash("dbt run"), ""),
    (lambda: guarded(bash("psql -f a.sql"), targets=ORDERS), ""),
    # Names
    (lambda: check() >> empty() >> drop("shop:raw.orders"), ""),
    (lambda: check("bigquery://shop/raw") >> drop(), ""),
    (lambda: check("bigquery://shop/raw") >> dataset(), ""),
    (lambda: check() >> dataset(), "other-target"),
    (lambda: check("shop.raw.orders_v2") >> drop(), "other-target"),
    (lambda: check("other.raw.orders") >> drop(), "other-target"),
    (lambda: check(column="email") >> drop(), "other-target"),
    (lambda: check(column="Email") >> job("ALTER TABLE raw.orders DROP COLUMN email"), ""),
    (lambda: check(column="id") >> job("ALTER TABLE raw.orders DROP COLUMN email"), "other-target"),
    (lambda: check("postgres://db/shop/public/orders") >> run("DROP TABLE orders"), ""),
    (lambda: check(None, sql="CALL raw.purge()") >> job("CALL raw.purge()"), ""),
    (lambda: check(None, sql="DROP TABLE raw.orders") >> drop(), ""),
    (lambda: check("gs://landing/in/") >> files(objects=["in/a.csv"]), ""),
    (lambda: check("gs://landing/in/a.csv") >> files(prefix="in/"), "other-target"),
    (lambda: check() >> drops([ORDERS, "shop.raw.other"]), "other-target"),
    # Templates
    (lambda: check("shop.raw.t_{{ds}}") >> drop("shop.raw.t_{{ ds }}"), ""),
    (lambda: check("{{ params.table }}") >> job("DROP TABLE `{{ params.table }}`"), ""),
    (lambda: check("{{ params.table }}") >> drop(), "undecided"),
    (lambda: check("shop.raw.t_{{ ds }}") >> drop("shop.raw.t_{{ ds_nodash }}"), "undecided"),
    (lambda: check("shop.raw.a_{{ ds }}") >> drop("shop.raw.b_{{ ds }}"), "other-target"),
    (lambda: check(tables := names()) >> drops(tables), ""),
    (lambda: drops(names()), "unchecked"),
    # Wiring
    (lambda: check() >> drop(trigger_rule="all_done"), "bypassed"),
    (lambda: check() >> empty(trigger_rule="all_done") >> drop(), "bypassed"),
    (lambda: check() >> empty(trigger_rule="one_failed") >> drop(), "bypassed"),
    (lambda: check() >> drop(trigger_rule="none_failed"), ""),
    (lambda: check() >> drop(trigger_rule="one_success"), ""),
    (lambda: [check(), empty()] >> drop(trigger_rule="one_success"), "bypassed"),
    (lambda: [check(), check(task_id="again")] >> drop(trigger_rule="one_success"), ""),
    (lambda: [check(), empty(trigger_rule="all_done")] >> drop(), ""),
    (lambda: check() >> drop().as_teardown(), "bypassed"),
    (lambda: check().as_setup() >> drop().as_teardown(), ""),
    (lambda: soft(soft_fail=True) >> drop(), ""),
    (lambda: soft(soft_fail=True) >> empty() >> drop(trigger_rule="none_failed"), "bypassed"),
    (lambda: soft(never_fail=True) >> drop(trigger_rule="none_failed"), "bypassed"),
    (lambda: soft(soft_fail=True) >> drop(trigger_rule="none_failed_min_one_success"), ""),
    (lambda: short_circuit() >> check() >> drop(trigger_rule="none_failed"), ""),
    (
        lambda: short_circuit(ignore_downstream_trigger_rules=False) >> check() >> drop(trigger_rule="none_failed"),
        "bypassed",
    ),
    (
        lambda: BranchPythonOperator(task_id="if", python_callable=list) >> check() >> drop(trigger_rule="none_failed"),
        "bypassed",
    ),
]


@pytest.mark.parametrize(("build", "expected"), CASES)
def test_each_wiring_gets_its_finding(dag, build, expected):
    build()
    assert rules(dag) == expected, lint(dag)


@examples(max_examples=40)
@given(st.lists(st.sampled_from(["all_success", "none_failed", "one_success", "all_done", "always"]), max_size=5))
def test_a_chain_is_open_exactly_when_one_of_its_rules_ignores_failure(chain):
    with DAG("chain", schedule=None) as dag:
        last = check()
        for number, rule in enumerate(chain):
            last = last >> empty(f"step_{number}", trigger_rule=rule)
        last >> drop()
    assert rules(dag) == ("bypassed" if {"all_done", "always"} & set(chain) else "")


@pytest.mark.parametrize("text", ["drop.sql", "{% include 'drop.sql' %}"])
def test_sql_files_are_read(dag, tmp_path, text):
    (tmp_path / "drop.sql").write_text("DROP TABLE raw.t_{{ ds_nodash }}")
    job(text)
    assert "removes raw.t_{{ ds_nodash }}," in lint(dag).findings[0].message


@pytest.mark.parametrize(
    ("settings", "build", "expected"),
    [
        ({"guard": "enforce"}, drop, ""),
        ({"guard": "warn"}, drop, "unchecked"),
        ({"guard": "enforce", "guard_exempt_dags": "shop"}, drop, "unchecked"),
        ({"guard": "enforce"}, lambda: files(prefix="in/"), "unchecked"),
        ({"guard": "enforce"}, lambda: run("DROP TABLE orders"), ""),
    ],
)
def test_only_an_enforcing_policy_protects(dag, setting, settings, build, expected):
    setting(**settings)
    build()
    assert rules(dag) == expected


@pytest.mark.parametrize(("mode", "covered"), [("enforce", 3), ("warn", 1)])
def test_it_counts_the_covered_tasks_and_gives_a_remedy_for_the_rest(dag, setting, mode, covered):
    setting(guard=mode)
    empty() >> [
        names(),
        job("SELECT 1"),
        guarded(drop()),
        bash("dbt run"),
        task.virtualenv(names.function, task_id="v")(),
    ]
    result = lint(dag)
    assert (result.tasks, result.covered, result.findings) == (5, covered, [])
    remedies = {note.task_id: note.message for note in result.notes}
    assert remedies.keys() == {"bash", "v"}
    assert "dbt=" in remedies["bash"] and "plain @task" in remedies["v"]


def test_finding_no_dag_is_an_error(tmp_path):
    with pytest.raises(InputError, match="There is no DAG"):
        lint(tmp_path)


DAG_FILE = """\
    from airflow.providers.common.compat.sdk import DAG
    from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
    from lint_neighbour import TABLES
    print("::error::noise")
    with DAG("cleanup", schedule=None):
        for number, table in enumerate(TABLES):
            SQLExecuteQueryOperator(task_id=f"drop_{number}", conn_id="db", sql=f'DROP TABLE "{table}"')
"""


@pytest.fixture
def dags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "dags").mkdir()
    (folder / "a,b.py").write_text(textwrap.dedent(DAG_FILE))
    (folder / "lint_neighbour.py").write_text('TABLES = ["100%\\n::error::x"]')
    return folder


def test_the_command_annotates_the_line_that_defines_the_task(command, dags, monkeypatch, tmp_path):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / "home"))
    done = command("lint", "dags", "--format", "github")
    (line,) = done.out.splitlines()
    assert line.startswith("::error file=dags/a%2Cb.py,line=7,title=unchecked::Task drop_0 in cleanup removes 100%25")
    assert done.status == 1
    assert not (tmp_path / "home").exists()


def test_a_file_that_does_not_import_is_bad_input_and_the_rest_is_still_linted(command, dags):
    (dags / "broken.py").write_text("# An airflow DAG\nimport no_such_module\n")
    done = command("lint", "dags", "--format", "json")
    found = [(row["file"], row["line"], row["rule"]) for row in done.json["findings"]]
    assert found == [("dags/a,b.py", 7, "unchecked"), ("dags/broken.py", 2, "import-error")]
    assert "No module named 'no_such_module'" in done.json["findings"][1]["message"]
    assert done.status == 2
