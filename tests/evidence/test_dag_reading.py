"""Which tasks depend on a table, for DAGs written in many styles. The DAG files are in `dag_corpus`."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.evidence.dags import loading, placeholders
from airflow_dataplex_lineage.evidence.dags.connections import describe_connection
from airflow_dataplex_lineage.evidence.dags.dependence import Dependence
from airflow_dataplex_lineage.evidence.dags.index import DagIndex
from airflow_dataplex_lineage.evidence.dags.matching import Wanted
from airflow_dataplex_lineage.evidence.dags.references import Resolver
from airflow_dataplex_lineage.names import parse_target

pytestmark = [pytest.mark.airflow, pytest.mark.xdist_group("dag_corpus")]

CORPUS = Path(__file__).parent / "dag_corpus"
GOOGLE = {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True, "project": "p"}}
SHOP = "postgres://127.0.0.1:5432/shop"


@pytest.fixture(scope="module")
def index():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AIRFLOW_VAR_DATASET", "d")
        patch.setenv("AIRFLOW_CONN_SHOP", SHOP)
        patch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", json.dumps(GOOGLE))
        environment = loading.load_dags(Deadline(200), [str(CORPUS)])
        connections = {name: describe_connection(name) for name in ("shop", "google_cloud_default")}
    assert [Path(file.file).name for file in environment.unread] == ["broken.py"]
    return DagIndex(environment.dags, Resolver(connections.get), lambda name, wanted: name.parts == wanted.parts)


def needs(index, name, *, columns_go=False):
    name = f"{SHOP}/{name[3:]}" if name.startswith("pg:") else name if set(name) & set(".:") else f"p.d.{name}"
    wanted = Wanted.of(parse_target(name).name)
    return [
        (dag, need)
        for dag, hits in index.find(wanted)
        for need in Dependence(dag, hits, wanted, columns_go=columns_go).in_another_dag()
    ]


def users(index, name, **options):
    """Return the tasks that depend on a name. A question mark follows one that only may."""
    found = [(dag, need) for dag, need in needs(index, name, **options) if not need.excuse]
    certain = {(dag.dag_id, need.task_id) for dag, need in found if not need.hit.doubt}
    return " ".join(
        sorted({f"{d.dag_id}/{n.task_id}" + "?" * ((d.dag_id, n.task_id) not in certain) for d, n in found})
    )


USERS = {
    "sql/plain": "plain",
    "sql/short": "short",
    "sql/file": "from_file from_include",
    "sql/variable": "variable",
    "sql/insert": "inserted",
    "sql/branch": "rare_branch usual_branch",
    "sql/inline": "rare_inline usual_inline",
    "sql/loop": "loop_a loop_b",
    "sql/in_place": "in_place",
    "sql/wildcard": "wild_2020",
    "sql/destination": "never",
    "sql/check": "checked",
    "sql/count": "pg:public/counted",
    "sql/listed": "pg:sales/updated",
    "sql/mapped": "mapped_text mapped_file",
    "unknowns/macro": "macro",
    "unknowns/unset?": "unset_variable",
    "unknowns/suffix?": "suffix_eu",
    "unknowns/unparsed?": "unparsed",
    "unknowns/legacy": "legacy",
    "unknowns/shell?": "shell shell_file gs://b/shell.csv",
    "unknowns/pod?": "pod",
    "arguments/get": "got",
    "arguments/wait": "awaited",
    "arguments/export": "exported",
    "arguments/copy": "copied",
    "arguments/load": "gs://b/in/one.csv",
    "arguments/file": "gs://b/awaited.csv",
    "arguments/dump": "pg:public/dumped",
    "arguments/columns": "pg:public/column_checked",
    "arguments/transfer": "transferred pg:public/filled",
    "arguments/declared": "inlet pg:public/inlet",
    "arguments/declared?": "outlet",
    "on_asset/": "trigger gs://b/trigger.csv",
    "staging/race": "unordered",
    "staging/anyway": "skippable",
    "staging/sum": "history",
    "xcom/statements?": "from_xcom",
    "python/constants": "helper dict_used formatted property enum_used method",
    "python/loops": "for_a for_b if_a if_b param",
    "python/files": "late_import opened_file",
    "python/hooks": "pg:public/hook_read pg:public/hook_written listed",
    "python/each": "each_a each_b",
    "python/keywords": "keyword_param",
    "python/partial": "partial",
    "python/lambda": "lambda",
    "python/custom": "custom_param",
    "mentions/shell?": "subprocess",
    "mentions/maybe_made": "maybe_made",
}
UNUSED = """
    in_comment other_project other_dataset only_dropped pg:public/elsewhere pg:sales/counted anything_at_all plain_v2
    shell_dropped bare_word in_docs copy_made appended deleted gs://b/deleted.csv gs://b/out.csv gs://b/in/one.json
    gs://c/awaited.csv audited guarded stage scripted log in_docstring in_python_comment dict_unused enum_unused
    late_unused pg:public/py_stage py_deleted
"""


@pytest.mark.parametrize(("user", "names"), USERS.items())
def test_a_task_depends_on_what_it_names(index, user, names):
    assert {name: users(index, name) for name in names.split()} == dict.fromkeys(names.split(), user)


def test_nothing_depends_on_a_table_that_is_only_made_removed_or_spoken_of(index):
    assert {name: found for name in UNUSED.split() if (found := users(index, name))} == {}


@pytest.mark.parametrize(
    ("family", "user", "days_back"), [("daily", "staging/last_week", 7), ("pyday", "python/dated", 3)]
)
def test_a_dated_name_reaches_only_the_tables_of_coming_runs(index, family, user, days_back):
    def table(days_ago):
        return f"{family}_{datetime.now(UTC) - timedelta(days=days_ago):%Y%m%d}"

    assert [users(index, table(days)) for days in (-30, 0, days_back, days_back + 3, 30)] == [user] * 3 + [""] * 2


def test_a_dataset_is_needed_by_whoever_makes_a_table_in_it(index):
    assert "staging/make" in users(index, "bigquery:p.d").split()
    assert users(index, "bigquery:p.e") == "sql/other_project"


def test_create_if_not_exists_does_not_bring_back_a_column(index):
    assert users(index, "log", columns_go=True) == "staging/log"
    assert users(index, "stage", columns_go=True) == ""


@pytest.mark.parametrize(
    ("table", "column", "use"),
    [
        ("plain", "id", "named"),
        ("plain", "email", "unused"),
        ("inserted", "email", "named"),
        ("got", "total", "named"),
        ("got", "email", "unused"),
        ("exported", "email", "star"),
        ("awaited", "email", "unused"),
        ("pg:public/hook_read", "email", "unused"),
    ],
)
def test_the_use_of_a_column_is_known(index, table, column, use):
    ((_, need),) = needs(index, table)
    assert need.hit.reference.use_of(column) == use


def test_only_tasks_that_could_hide_a_table_are_opaque(index):
    opaque = {
        f"{dag.dag_id}/{name}" for dag in index.dags for name, task in dag.tasks.items() if index.why_opaque(task)
    }
    unknowns = {f"unknowns/{name}" for name in ("anything", "unparsed", "legacy", "shell", "shell_drop", "pod")}
    assert opaque == unknowns | {"xcom/run", "mentions/shell", "mentions/from_xcom"}


@pytest.mark.parametrize(("table", "line"), [("got", 'task_id="get"'), ("plain", 'job("plain"'), ("method", "@task")])
def test_a_task_has_its_place_in_its_file(index, table, line):
    ((dag, need),) = needs(index, table)
    file, _, number = dag.tasks[need.task_id].location.rpartition(":")
    assert line in Path(file).read_text().splitlines()[int(number) - 1]
    assert dag.tasks[need.task_id].owners == (("ana", "finance") if table == "got" else ())


DATES = st.datetimes(datetime(2001, 1, 1), datetime(2090, 1, 1))  # noqa: DTZ001


@given(
    DATES, DATES, st.integers(-400, 400), st.sampled_from(["t_%Y%m%d", "y=%Y/m=%m/d=%d/x", "v2_%Y-%m-%dT%H", "t%Y%m"])
)
def test_a_date_placeholder_fits_that_date_and_all_later_ones(first, other, shift, form):
    texts = [format(date + timedelta(days=shift), form) for date in placeholders.sample_dates(first)]
    name = format(other, form)
    assert (placeholders.match(placeholders.merge_dates(texts), name) is not None) == (name >= texts[0])
