"""`doctor` finds each fault of a set-up and names its fix."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS


@pytest.fixture
def doctor(lineage_emulator, command, monkeypatch):
    lineage_emulator.add_links([("p.d.a", "p.d.b")])
    monkeypatch.setenv("AIRFLOW__OPENLINEAGE__TRANSPORT", json.dumps({"type": TRANSPORT_CLASS}))

    def run(*words):
        done = command("doctor", "--format", "json", *words)
        faults = {row["check"]: row for row in done.json["checks"] if row["status"] != "ok"}
        assert done.status == any(row["status"] == "failed" for row in faults.values())
        return faults

    return run


def test_a_sound_set_up_passes_and_nothing_is_written(doctor, lineage_emulator):
    assert doctor() == {}
    assert not (lineage_emulator.accepted_events or lineage_emulator.calls["CreateProcess"])


@pytest.mark.parametrize(
    ("variable", "value", "check", "fix"),
    [
        ("DATAPLEX_LINEAGE__LOCATION", "", "settings", "--location"),
        ("DATAPLEX_LINEAGE__PROJECT", "p", "settings", "Did you mean 'project_id'"),
        ("DATAPLEX_LINEAGE__WAIVERS", "/no/such.yaml", "settings", "full path"),
        ("DATAPLEX_LINEAGE__SPOOL", "/dev/null/spool", "spool", "spool"),
        ("OPENLINEAGE__TRANSPORT", '{"type": "gcplineage"}', "transport", TRANSPORT_CLASS),
        (
            "OPENLINEAGE__TRANSPORT",
            f'{{"type": "{TRANSPORT_CLASS}", "spol": "x"}}',
            "transport",
            "Did you mean 'spool'",
        ),
        ("OPENLINEAGE__DISABLED", "True", "transport", "disabled to False"),
    ],
)
def test_a_wrong_setting_names_its_fix(doctor, monkeypatch, variable, value, check, fix):
    monkeypatch.setenv(f"AIRFLOW__{variable}", value)
    assert fix in doctor()[check]["fix"]


def test_it_says_when_the_last_event_arrived(lineage_emulator, command, tmp_path):
    def last_event():
        rows = command("doctor", "--format", "json").json["checks"]
        return next((row["status"], row["detail"]) for row in rows if row["check"] == "last event")

    def emit(job, time):
        event = {
            "eventType": "COMPLETE",
            "eventTime": time.isoformat(),
            "run": {"runId": str(uuid.uuid4())},
            "job": {"namespace": "airflow", "name": job},
            "inputs": [{"namespace": "bigquery", "name": "p.d.a"}],
            "outputs": [{"namespace": "bigquery", "name": "p.d.b"}],
        }
        (tmp_path / "event.json").write_text(json.dumps(event))
        assert command("emit", tmp_path / "event.json").status == 0

    assert last_event() == ("warning", "No event has arrived in test-project/us, or all have expired.")
    emit("weekly", datetime.now(UTC) - timedelta(days=5))
    status, detail = last_event()
    assert (status, detail.endswith("for airflow:weekly. That is 5 days ago.")) == ("warning", True)
    emit("hourly", now := datetime.now(UTC))
    assert last_event() == ("ok", f"The last one in test-project/us is from {now:%F %H:%M} UTC, for airflow:hourly.")


@pytest.mark.parametrize(
    ("variable", "value", "check", "detail"),
    [
        ("AIRFLOW__OPENLINEAGE__DISABLED_FOR_OPERATORS", "a.Sql; a.Copy", "operators", "a.Sql, a.Copy"),
        ("AIRFLOW__OPENLINEAGE__EMISSION_POLICY", '[{"scope": {}, "controls": {"emit": false}}]', "operators", "every"),
        ("AIRFLOW__OPENLINEAGE__EMISSION_POLICY", "[1]", "operators", "cannot be read"),
        ("AIRFLOW_VAR_DATAPLEX_LINEAGE_WAIVERS", "- {consumer: a}", "waivers", "Add 'reason'"),
        ("AIRFLOW_VAR_DATAPLEX_LINEAGE_WAIVERS", "{consumer: a, reason: r, expires: 2020-01-01}", "waivers", "Expired"),
    ],
)
def test_silenced_operators_and_faulty_waivers_are_warnings(doctor, monkeypatch, variable, value, check, detail):
    monkeypatch.setenv(variable, value)
    finding = doctor()[check]
    assert finding["status"] == "warning"
    assert detail in finding["detail"]


def test_the_worker_role_can_send_but_not_search(doctor, lineage_emulator):
    lineage_emulator.faults.denied_methods = {"SearchLinks", "SearchLineageStreaming"}
    faults = doctor()
    assert "send events" not in faults
    assert "gcloud projects add-iam-policy-binding test-project" in faults["search in us"]["fix"]


def test_sending_is_tried_where_the_transport_sends(doctor, lineage_emulator, monkeypatch):
    monkeypatch.setenv("AIRFLOW__OPENLINEAGE__TRANSPORT", json.dumps({"type": TRANSPORT_CLASS, "project_id": "hub"}))
    lineage_emulator.faults.denied_projects = {"hub"}
    assert "add-iam-policy-binding hub" in doctor()["send events"]["fix"]


def test_a_disabled_api_gives_the_line_that_enables_it(doctor, lineage_emulator):
    lineage_emulator.faults.disabled_reason = "SERVICE_DISABLED"
    assert "gcloud services enable datalineage" in doctor()["send events"]["fix"]


def test_no_streaming_search_is_only_a_warning(doctor, lineage_emulator):
    lineage_emulator.faults.no_streaming = True
    assert [row["status"] for row in doctor().values()] == ["warning"]


def test_bigquery_is_checked_with_the_audits_own_queries(bigquery, doctor):
    assert doctor() == {}
    assert "BigQuery views" not in doctor("--evidence", "jobs", "--projects", "elsewhere")


def test_the_estimate_for_job_history_is_shown_beside_the_cap(bigquery, doctor):
    for days_ago in range(0, 100, 3):
        bigquery.job("SELECT 1", days_ago=days_ago)
    bigquery.jobs.billing.overestimate = 2 * 10**7
    (finding,) = doctor().values()
    assert ("BigQuery estimates" in finding["detail"], finding["status"]) == (True, "warning")


@pytest.mark.parametrize(("keeps_column_links", "faults"), [(True, []), (False, ["column link"])])
def test_the_write_probe_round_trips_and_cleans_up(doctor, lineage_emulator, keeps_column_links, faults):
    lineage_emulator.faults.column_links = keeps_column_links
    assert list(doctor("--write-probe", "--wait", "0")) == faults
    assert lineage_emulator.calls["CreateLineageEvent"] == 2
    assert lineage_emulator.links() == {("bigquery:p.d.a", "bigquery:p.d.b")}
    assert not lineage_emulator.column_links()


@pytest.mark.airflow
def test_it_runs_as_a_dag(airflow):
    airflow.run_dags((Path(__file__).parents[1] / "dags_examples" / "doctor.py").read_text())
    assert airflow.run_state("dataplex_lineage_doctor") == "success"
    assert "Ours is active" in airflow.log.read_text()
