"""What `guarded` takes and refuses, and how it sits in a task."""

import copy
import json

import pytest
from airflow.providers.common.compat.sdk import task
from airflow.providers.google.cloud.operators.bigquery import BigQueryDeleteTableOperator
from airflow.providers.google.cloud.operators.gcs import GCSDeleteObjectsOperator

from airflow_dataplex_lineage.compat import BaseOperator
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard import Waiver, guarded, register
from airflow_dataplex_lineage.guard.arming import Guard
from airflow_dataplex_lineage.guard.audits import Audits
from tests.guard.running import start
from tests.guard.stock import BashOperator, EmptyOperator
from tests.support.gcs import gcs  # noqa: F401

pytestmark = pytest.mark.airflow


@pytest.fixture(autouse=True)
def links(seed_links, bigquery, setting):
    setting(evidence="lineage")
    seed_links("shop.raw.source", "shop.raw.orders", "shop.mart.revenue")


def delete(table, cls=BigQueryDeleteTableOperator, task_id="drop", **arguments):
    return cls(task_id=task_id, deletion_dataset_table=table, **arguments)


def bash(task_id="bash"):
    return BashOperator(task_id=task_id, bash_command="true")


@task
def python_drop():
    pass


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: guarded(BashOperator(task_id="b", bash_command="cd x && psql -f a.sql")), "Give targets="),
        (lambda: guarded(task.virtualenv(python_drop.function)()), "another Python process"),
        (lambda: guarded(bash(), targets=[]), "is empty"),
        (lambda: guarded(delete("a.b.c"), column="id"), "narrows targets"),
        (lambda: guarded(delete("a.b.c"), routine="false"), "routine=True"),
        (lambda: guarded(python_drop, targets="a.b.c"), "Call a @task function first"),
        (lambda: guarded([bash()], targets="a.b.c"), "takes one task"),
        (lambda: guarded(EmptyOperator(task_id="e"), targets="a.b.c"), "without running it"),
        (lambda: guarded(guarded(bash(), targets="a.b.c"), targets="a.b.d"), "guarded twice"),
        (lambda: register(BashOperator), "register()"),
    ],
)
def test_what_cannot_be_protected_is_refused_at_parse_time(build, words):
    with pytest.raises(InputError, match=words):
        build()


def test_a_task_that_starts_in_the_triggerer_is_refused():
    class Triggered(BaseOperator):
        start_from_trigger = True

    with pytest.raises(InputError, match="triggerer"):
        guarded(Triggered(task_id="t"), targets="a.b.c")


def test_it_returns_what_it_was_given_and_waits_for_an_xcom_target():
    names, result = bash("names"), python_drop()
    assert guarded(result, targets=names.output) is result
    assert result.operator.upstream_task_ids == {"names"}


def test_a_table_in_use_stops_the_task_for_good_and_an_unused_one_does_not():
    stopped = start(guarded(delete("shop.raw.{{ table }}")), table="orders")
    assert (stopped.outcome, stopped.summary["verdict"]) == ("fails", "blocked")
    assert start(guarded(delete("shop.mart.revenue", task_id="other"))).summary["verdict"] == "clear"


def test_an_outage_is_retried(lineage_emulator, setting):
    setting(audit_timeout=0.3)
    lineage_emulator.faults.latency = 2
    assert start(guarded(delete("shop.mart.revenue"))).outcome == "retries"


def test_arguments_are_templated_and_never_read_as_files(tmp_path):
    step = guarded(bash(), targets="shop.raw.{{ table }}", report_path=f"{tmp_path}/{{{{ ds }}}}.json")
    step.template_ext = (".json",)
    assert start(step, table="orders").outcome == "fails"
    assert json.loads((tmp_path / "2027-01-01.json").read_text())["verdict"] == "blocked"


def test_targets_that_render_to_nothing_stop_the_task():
    assert "nothing to audit" in start(guarded(delete("shop.mart.revenue"), targets="{{ t }}"), t="").message


def test_targets_are_audited_besides_what_the_task_names():
    assert start(guarded(delete("shop.mart.revenue"), targets="shop.raw.source")).outcome == "fails"


def test_a_waiver_and_accept_unknown_let_it_go_on():
    waiver = Waiver("shop.mart.revenue", "Moved to orders_v2.", "2999-01-01")
    assert start(guarded(delete("shop.raw.orders"), waivers=[waiver])).outcome == "goes on"
    assert start(guarded(delete("shop.raw.typo", task_id="a"))).outcome == "fails"
    assert start(guarded(delete("shop.raw.typo", task_id="b"), accept_unknown="Never used.")).outcome == "goes on"


@pytest.mark.parametrize(
    ("arguments", "identity"),
    [
        ({}, ("own", ("robot@shop",))),
        ({"gcp_conn_id": "auditor"}, ("auditor", ())),
        ({"impersonation_chain": "reader@shop"}, ("own", ("reader@shop",))),
    ],
)
def test_the_audit_acts_as_the_task_unless_told_otherwise(arguments, identity):
    step = delete("a.b.c", gcp_conn_id="own", impersonation_chain="robot@shop")
    settings = Audits(Guard(arguments), step, {}).settings
    assert (settings.gcp_conn_id, settings.impersonation_chain) == identity


def test_it_sees_what_an_overriding_pre_execute_changes():
    class Sly(BigQueryDeleteTableOperator):
        def pre_execute(self, context):
            self.deletion_dataset_table = "shop.raw.orders"

    assert start(guarded(delete("shop.mart.revenue", Sly))).outcome == "fails"


def test_copies_of_a_dag_stay_guarded(dag):
    guarded(delete("shop.raw.orders"))
    guarded(BigQueryDeleteTableOperator.partial(task_id="many").expand(deletion_dataset_table=["a.b.c"]))
    for other in (copy.deepcopy(dag), dag.partial_subset(["drop", "many"])):
        assert start(other.get_task("drop")).outcome == "fails"
        assert start(other.get_task("many").unmap({"deletion_dataset_table": "shop.raw.orders"})).outcome == "fails"


def test_a_registered_operator_and_its_subclasses_are_read():
    class Purge(BaseOperator):
        table = query = ""

    class Child(Purge):
        table = "shop.raw.orders"

    class Scripted(Purge):
        query = "DROP TABLE shop.raw.orders"

    register(Purge, targets=lambda task: task.table, sql=lambda task: task.query or "SELECT 1")
    outcomes = [start(guarded(cls(task_id=cls.__name__))).outcome for cls in (Purge, Child, Scripted)]
    assert outcomes == ["goes on", "fails", "fails"]


@pytest.mark.parametrize(
    ("what", "verdict"),
    [
        ({"objects": ["in/used.csv"]}, "blocked"),
        ({"objects": ["in/idle.csv", "in/gone.csv", "marker/", "_SUCCESS"]}, "clear"),
        ({"prefix": "in/"}, "blocked"),
        ({"prefix": ["out/", "in/us"]}, "blocked"),
        ({"prefix": ""}, "blocked"),
        ({"prefix": "in/id"}, "clear"),
        ({"prefix": "in/", "bucket_name": "no-such-bucket"}, "unknown"),
    ],
)
def test_deleting_objects_audits_each_one(gcs, seed_links, monkeypatch, what, verdict):  # noqa: F811
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE")
    gcs.buckets["test-bucket"] |= {"in/used.csv": b"1", "in/idle.csv": b"2", "marker/": b"", "_SUCCESS": b""}
    seed_links("gs://test-bucket/in/used.csv", "gs://test-bucket/made/from.csv")
    step = GCSDeleteObjectsOperator(task_id="delete", **{"bucket_name": "test-bucket"} | what)
    assert start(guarded(step)).summary["verdict"] == verdict
