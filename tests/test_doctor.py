"""`doctor` finds each fault of a set-up and names its fix."""

import json
from pathlib import Path

import pytest

from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS


@pytest.fixture
def doctor(lineage_emulator, command, monkeypatch):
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
    assert not (lineage_emulator.links() or lineage_emulator.column_links())


@pytest.mark.airflow
def test_it_runs_as_a_dag(airflow):
    airflow.run_dags((Path(__file__).parents[1] / "dags_examples" / "doctor.py").read_text())
    assert airflow.run_state("dataplex_lineage_doctor") == "success"
    assert "Ours is active" in airflow.log.read_text()
