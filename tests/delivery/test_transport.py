"""The transport against the emulator: what a task pays, and what is left when something fails."""

import copy
import json
import os
import re
import stat
import subprocess
import sys
import textwrap
import time
import warnings

import pytest
from openlineage.client import OpenLineageClient, event_v2

from airflow_dataplex_lineage.delivery import breaker
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS
from tests.delivery.events import DAG_RUN, age, event, links, pending, received, stored, table, transport, wide_event

SECRET = "marker-7f3a"


@pytest.fixture(autouse=True)
def long_pauses(monkeypatch):
    """A pause then ends when a test ages it, and not because the machine was busy."""
    monkeypatch.setattr(breaker, "_PAUSE_AFTER_ERROR", 30)
    monkeypatch.setattr(breaker, "_PAUSE_AFTER_TIMEOUT", 30)


def run_python(source, **environment):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("family", ["run", "event_v2"])
def test_both_families_of_event_classes_arrive_through_a_plain_client(lineage_emulator, spool, family):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        classes = __import__(f"openlineage.client.{family}", fromlist=["RunEvent"])
        sent = classes.RunEvent(
            eventType=classes.RunState.COMPLETE,
            eventTime="2027-01-01T03:00:00+02:00",
            run=classes.Run(DAG_RUN),
            job=classes.Job("n", "job"),
            producer="tests",
            inputs=[classes.InputDataset(**table("in0"))],
            outputs=[classes.OutputDataset(**table("out0"))],
        )
    client = OpenLineageClient(config={"transport": {"type": TRANSPORT_CLASS, "name": "x", "send_timeout": 30}})
    client.emit(sent)
    before = copy.deepcopy(sent)
    client.transport.emit(sent)
    assert lineage_emulator.links() == links(0)
    assert lineage_emulator.accepted_events == 1
    assert sent == before
    assert not [path for path in spool.rglob("*") if path.is_file()]


def test_outside_airflow_neither_airflow_nor_a_google_library_is_loaded(lineage_emulator):
    run_python(f"""
        import sys
        from airflow_dataplex_lineage.transport import DataplexLineageConfig, DataplexLineageTransport
        DataplexLineageTransport(DataplexLineageConfig(send_timeout=30)).emit({event()})
        assert not {{"airflow", "google.auth", "grpc", "sqlglot"}} & set(sys.modules)
    """)
    assert lineage_emulator.links() == links(0)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"projectid": "p"}, "Did you mean 'project_id'"),
        ({"spool": "s3://b/x"}, "gs://"),
        ({"spool": "gs://"}, "no bucket"),
    ],
)
def test_a_wrong_configuration_is_refused_when_the_transport_is_built(lineage_emulator, config, message):
    with pytest.raises(InputError, match=message):
        OpenLineageClient(config={"transport": {"type": TRANSPORT_CLASS, **config}})


def test_a_project_has_no_default_and_must_be_an_id_alone():
    with pytest.raises(InputError, match="No project_id"):
        transport(location="us")
    with pytest.raises(InputError, match="id or number alone"):
        transport(project_id="projects/p", location="us")


def test_emit_never_raises_and_skips_what_the_service_does_not_take(lineage_emulator, logs):
    static = event_v2.DatasetEvent(
        eventTime="2027-01-01T00:00:00Z", dataset=event_v2.StaticDataset("bigquery", "p.d.t")
    )
    for each in (static, event_v2.JobEvent(eventTime="2027-01-01T00:00:00Z", job=event_v2.Job("n", "j")), None, "text"):
        transport().emit(each)
    assert [(level, message.split(": ")[2][:7]) for level, message in logs] == [("INFO", "skipped")] * 2 + [
        ("ERROR", "invalid")
    ] * 2
    assert not lineage_emulator.requests


def test_no_secret_reaches_the_wire_the_spool_or_the_log(lineage_emulator, spool, logs):
    step = {"type": "DIRECT", "description": SECRET}
    field = {
        "inputFields": [table("in0") | {"field": "a", "transformations": [step]}],
        "transformationDescription": SECRET,
    }
    leaky = event(
        run_facets={
            "airflow": {"task": {"op_kwargs": SECRET}},
            "errorMessage": {"message": SECRET, "stackTrace": SECRET},
            "environmentVariables": {"environmentVariables": [{"name": "KEY", "value": SECRET}]},
            "environment-properties": {"environment-properties": {"spark.app.id": "app-1", "password": SECRET}},
            "processing_engine": {"name": "Airflow", "version": "3", "extra": SECRET},
            "spark.logicalPlan": {"plan": SECRET},
        },
        job_facets={"sql": {"query": SECRET}, "sourceCode": {"sourceCode": SECRET}},
        inputs=[{"namespace": f"postgres://me:{SECRET}@db:5432", "name": "d.s.t", "inputFacets": {"x": {"y": SECRET}}}],
        outputs=[table("out0", columnLineage={"fields": {"a": field}}, dataSource={"uri": SECRET})],
    ) | {"extra": SECRET}
    leaky["run"]["facets"]["parent"]["job"]["facets"] = {"sql": {"query": SECRET}}
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(leaky)
    everything = json.dumps([received(lineage_emulator), logs, [path.read_text() for path in stored(spool)]])
    assert SECRET not in everything
    assert "app-1" in everything


def test_a_facet_can_be_opted_in(lineage_emulator):
    transport(facets=["sql"]).emit(event(job_facets={"sql": {"query": "select 1"}, "sourceCode": {"sourceCode": "x"}}))
    assert set(received(lineage_emulator)[0]["job"]["facets"]) == {"sql", "gcp_lineage"}


def test_errors_and_lost_replies_are_retried_without_doubling(lineage_emulator, spool):
    lineage_emulator.faults.update({"error_rate": 0.2, "lost_reply_rate": 0.1})
    for number in range(20):
        transport().emit(event(number))
    assert (lineage_emulator.links(), lineage_emulator.accepted_events) == (links(*range(20)), 20)
    assert not stored(spool)


def test_a_hung_service_is_tried_once_and_later_events_go_straight_to_the_spool(lineage_emulator, spool, logs):
    lineage_emulator.faults.hang = True
    transport(send_timeout=1).emit(event(0))
    for number in (1, 2):
        transport().emit(event(number))
    assert len(lineage_emulator.requests) <= 1
    assert [level for level, _ in logs] == ["WARNING", "INFO", "INFO"]
    assert pending() == links(0, 1, 2)


def test_later_emits_drain_the_spool_once_the_pause_is_over(lineage_emulator, spool):
    lineage_emulator.faults.denied_projects = {"test-project"}
    for number in range(3):
        transport().emit(event(number))
    lineage_emulator.faults.denied_projects = set()
    age(spool)
    for number in range(3, 6):
        transport().emit(event(number))
    assert lineage_emulator.links() == links(*range(6))
    assert not [path for path in spool.rglob("*") if path.is_file()]


def test_a_start_that_waited_goes_out_before_the_end_of_its_run(lineage_emulator, spool):
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event(kind="START"))
    lineage_emulator.faults.denied_projects = set()
    age(spool)
    transport().emit(event())
    assert [body["eventType"] for body in received(lineage_emulator)] == ["START", "START", "COMPLETE"]


@pytest.mark.parametrize(
    ("fault", "remedy"),
    [
        ({"disabled_reason": "SERVICE_DISABLED"}, "gcloud services enable"),
        ({"denied_projects": ["test-project"]}, "roles/datalineage.producer"),
        ({"error_rate": 1, "error_status": 401}, "did not accept the credentials"),
    ],
)
def test_a_fault_that_can_be_mended_gives_one_remedy_and_the_events_wait(lineage_emulator, spool, logs, fault, remedy):
    lineage_emulator.faults.update(fault)
    for number in range(3):
        transport().emit(event(number))
    assert [remedy in message for _, message in logs] == [True, False, False]
    assert (len(stored(spool, "waiting")), len(lineage_emulator.requests)) == (3, 1)


def test_one_project_s_pause_does_not_hold_back_another(lineage_emulator):
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event(0))
    transport(project_id="other").emit(event(1))
    assert lineage_emulator.links() == links(1)


def test_a_refused_event_is_kept_apart_with_the_reason_and_starts_no_pause(lineage_emulator, spool, logs):
    lineage_emulator.faults.update({"error_rate": 1, "error_status": 400})
    transport().emit(event(0))
    lineage_emulator.faults.error_rate = 0
    transport().emit(event(1))
    (kept,) = stored(spool)
    assert (kept.parts[-3], "HTTP 400" in kept.read_text(), logs[0][0]) == ("refused", True, "ERROR")
    assert (lineage_emulator.links(), pending()) == (links(1), links(0))


def test_the_default_spool_is_private_and_in_the_airflow_home(lineage_emulator, home, monkeypatch):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__SPOOL")
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__STATE")
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event())
    folder = home / "dataplex_lineage" / "spool"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *stored(folder))] == [0o700, 0o600]


def test_a_folder_that_a_group_may_write_to_keeps_its_entries_open_to_that_group(lineage_emulator, spool):
    spool.chmod(0o770)
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event())
    (entry,) = stored(spool)
    assert [path.stat().st_mode & 0o777 for path in (entry, *entry.parents[:2])] == [0o660, 0o770, 0o770]


def test_a_spool_that_cannot_be_written_does_not_stop_the_send(lineage_emulator, tmp_path, logs):
    (tmp_path / "file").touch()
    transport(spool=tmp_path / "file" / "spool").emit(event())
    assert lineage_emulator.links() == links(0)
    assert "sent. Cannot write to the spool" in logs[0][1]


def test_a_full_spool_is_loud_keeps_what_it_has_and_still_sends(lineage_emulator, spool, logs):
    lineage_emulator.faults.denied_projects = {"test-project"}
    for number in range(6):
        transport(spool_max_mb=0.004).emit(event(number))
    kept = len(stored(spool))
    assert 0 < sum(path.stat().st_size for path in stored(spool)) < 0.0042 * 2**20
    assert [level for level, _ in logs[kept:]] == ["ERROR"] * (6 - kept)
    assert "lost. The spool" in logs[-1][1]
    lineage_emulator.faults.denied_projects = set()
    transport(spool_max_mb=0.004).emit(event(6))
    assert links(6) <= lineage_emulator.links()


def test_a_bucket_holds_the_event_while_it_is_being_sent(lineage_emulator, gcs):
    transport(spool="gs://test-bucket/spool").emit(event())
    assert [verb for verb, _ in gcs.calls if verb != "GET"] == ["POST", "DELETE"]
    assert (lineage_emulator.links(), gcs.buckets["test-bucket"]) == (links(0), {})


def test_what_one_worker_left_in_a_bucket_another_replays(lineage_emulator, gcs, home, monkeypatch, command):
    gcs.page_size = 2
    lineage_emulator.faults.denied_projects = {"test-project"}
    for number in range(5):
        transport(spool="gs://test-bucket/a b/").emit(event(number))
    assert not stored(home / "dataplex_lineage" / "spool")
    monkeypatch.setenv("AIRFLOW_HOME", str(home / "elsewhere"))
    assert pending(spool="gs://test-bucket/a b") == links(*range(5))
    lineage_emulator.faults.denied_projects = set()
    assert command("replay", "--spool", "gs://test-bucket/a b").status == 0
    assert (lineage_emulator.links(), gcs.buckets["test-bucket"]) == (links(*range(5)), {})


def test_a_hung_bucket_neither_stops_the_send_nor_is_tried_again_at_once(lineage_emulator, gcs):
    gcs.hang = True
    transport(spool="gs://test-bucket/spool", send_timeout=3).emit(event(0))
    calls = len(gcs.calls)
    transport(spool="gs://test-bucket/spool").emit(event(1))
    assert (lineage_emulator.links(), len(gcs.calls)) == (links(0, 1), calls)


def test_when_the_bucket_and_the_service_both_fail_the_event_stays_on_this_machine(lineage_emulator, gcs, home):
    gcs.status = 403
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport(spool="gs://test-bucket/spool").emit(event())
    assert len(stored(home / "dataplex_lineage" / "spool")) == 1


def test_managed_airflow_supplies_the_project_the_region_and_the_facets(lineage_emulator, managed):
    airflow = {"dag": {"dag_id": "shop"}, "dagRun": {"run_id": "r1"}, "task": {"task_id": "t", "operator_class": "Op"}}
    transport().emit(event(run_facets={"airflow": airflow, "processing_engine": {"version": "2.11.1+composer"}}))
    transport().emit(event(1))
    assert lineage_emulator.links("europe-west1") == links(0, 1)
    body = received(lineage_emulator)[0]
    origin = {"sourceType": "CUSTOM", "name": "projects/managed/locations/europe-west1/environments/prod"}
    assert body["job"]["facets"]["gcp_lineage"]["origin"] == origin
    assert body["run"]["facets"]["gcp_composer_run"]["dagRunId"] == "r1"
    assert body["job"]["facets"]["gcp_composer_job"].items() >= {
        "environmentName": "prod", "dagId": "shop", "taskId": "t", "operator": "Op", "composerVersion": "3",
        "airflowVersion": "2.11.1+composer",
    }.items()  # fmt: skip
    assert [verb for verb, _ in managed.calls] == ["GET", "GET"]


def test_on_managed_airflow_what_cannot_be_sent_goes_to_the_bucket_and_comes_back(lineage_emulator, managed, home):
    lineage_emulator.faults.disabled_reason = "SERVICE_DISABLED"
    for number in range(2):
        transport().emit(event(number))
    assert (len(managed.buckets["test-bucket"]), stored(home / "dataplex_lineage" / "spool")) == (2, [])
    assert pending() == links(0, 1)
    lineage_emulator.faults.disabled_reason = ""
    age(home)
    managed.created = {key: moment.replace(year=2020) for key, moment in managed.created.items()}
    for number in (2, 3):
        transport().emit(event(number))
    assert (lineage_emulator.links(), managed.buckets["test-bucket"]) == (links(0, 1, 2, 3), {})


def test_a_token_endpoint_that_hangs_is_covered_by_the_deadline(tokens, logs):
    tokens.hang = True
    transport(send_timeout=1).emit(event())
    assert pending() == links(0)
    assert "while getting Google credentials" in logs[0][1]


def test_no_token_is_written_to_the_spool(tokens, lineage_emulator, spool):
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event())
    assert lineage_emulator.requests[0].headers["Authorization"] == "Bearer token-1"
    assert not any(b"token-1" in path.read_bytes() for path in spool.rglob("*") if path.is_file())


@pytest.mark.airflow
def test_with_a_connection_google_s_hook_is_not_imported_and_metrics_count_events(tokens, lineage_emulator):
    output = run_python(
        f"""
        import sys
        from airflow.providers.common.compat.sdk import Stats
        from airflow_dataplex_lineage.transport import DataplexLineageConfig, DataplexLineageTransport

        def emit(event):
            DataplexLineageTransport(DataplexLineageConfig(gcp_conn_id="mine", send_timeout=60)).emit(event)

        Stats.incr = lambda name, count=1, **more: print(f"{{name}}={{count}}")
        emit({event(kind="START", inputs=[])})
        emit({event()})
        assert "airflow.providers.google.common.hooks.base_google" not in sys.modules
        """,
        AIRFLOW_CONN_MINE=tokens.airflow_connection,
        AIRFLOW__METRICS__STATSD_ON="true",
        AIRFLOW__METRICS__STATSD_HOST="127.0.0.1",
    )
    assert [body["eventType"] for body in received(lineage_emulator)] == ["START", "COMPLETE"]
    assert re.findall(r"^dataplex_lineage\.(\w+)=1$", output, re.MULTILINE) == ["sent", "sent"]


def test_a_typo_in_the_shared_section_is_logged_and_costs_no_event(lineage_emulator, monkeypatch, caplog):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__IGNROE", "shop.sandbox.*")
    transport().emit(event(1))
    assert lineage_emulator.accepted_events == 1
    assert "Did you mean 'ignore'" in caplog.text


def test_only_an_entry_that_stays_is_flushed_to_the_device(lineage_emulator, spool, monkeypatch):
    flushed = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    transport().emit(event(0))
    assert not flushed
    lineage_emulator.faults.error_rate, lineage_emulator.faults.error_status = 1, 400
    transport().emit(event(1))
    lineage_emulator.faults.error_status = 403
    transport().emit(event(2))
    transport().emit(event(3))  # This one meets the pause.
    assert len(stored(spool)) == 3
    assert {path.stat().st_ino for file in stored(spool) for path in (file, file.parent)} <= flushed


def test_an_event_that_takes_the_whole_deadline_to_prepare_is_still_saved(lineage_emulator, spool, logs):
    class Slow:
        namespace = "bigquery"

        @property
        def name(self):
            time.sleep(2.3)
            return "shop.d.in0"

    transport(send_timeout=2).emit(event(inputs=[Slow()]))
    assert len(stored(spool)) == 1
    assert ": spooled." in logs[-1][1]


def test_a_token_that_is_turned_down_is_replaced_once(lineage_emulator, tokens):
    sender = transport()
    sender.emit(event(0))
    lineage_emulator.faults.error_rate, lineage_emulator.faults.error_status = 1, 401
    sender.emit(event(1))
    sent = [call.headers["Authorization"] for call in lineage_emulator.requests]
    assert sent == ["Bearer token-1", "Bearer token-1", "Bearer token-2"]
    assert pending() == links(1)


@pytest.mark.parametrize(("inputs", "outputs", "said"), [(0, 1, "0 links"), (1, 1, "1 link"), (40, 40, "1,600 links")])
def test_the_log_line_says_how_many_links_the_event_held(lineage_emulator, logs, inputs, outputs, said):
    transport().emit(wide_event(inputs, outputs))
    assert logs[0][1].startswith(f"Dataplex lineage: COMPLETE event of shop.task0 ({said}): s")
