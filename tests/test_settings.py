"""Where settings come from, and what a wrong one says."""

import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.hooks import DataplexLineageHook
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS


def test_an_argument_beats_the_section_which_beats_managed_airflow(monkeypatch, tmp_path):
    for key, value in {"COMPOSER_ENVIRONMENT": "prod", "COMPOSER_LOCATION": "asia-east1", "GCP_PROJECT": "env"}.items():
        monkeypatch.setenv(key, value)
    assert Settings.resolve().home() == ("env", "asia-east1")

    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID", "variable")
    assert Settings.resolve().project_id == "variable"
    assert Settings.resolve(project_id=1234).project_id == "1234"


def test_the_audit_learns_the_spool_of_a_transport_inside_a_composite(monkeypatch):
    ours = {"type": TRANSPORT_CLASS, "project_id": "p", "location": "eu", "spool": "/var/spool/x"}
    composite = {"type": "composite", "transports": {"marquez": {"type": "http"}, "google": ours}}
    monkeypatch.setenv("AIRFLOW__OPENLINEAGE__TRANSPORT", json.dumps(composite))
    assert (Settings.resolve().spool, Settings.resolve().home()) == ("/var/spool/x", ("p", "eu"))


@pytest.mark.parametrize(("given", "missing"), [({}, "project_id"), ({"project_id": "p"}, "location")])
def test_project_and_location_have_no_default(given, missing):
    with pytest.raises(InputError, match=f"No {missing} is set"):
        Settings.resolve(**given).home()


def test_an_unknown_key_suggests_the_nearest(monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__LOCATON", "us")
    with pytest.raises(InputError, match="Did you mean 'location'"):
        Settings.resolve()


@pytest.mark.parametrize(
    ("given", "remedy"),
    [
        ({"project_id": "projects/p"}, "project id or number alone"),
        ({"location": "us-central1-a"}, "Give its region, us-central1"),
        ({"location": "global"}, "regional"),
        ({"evidence": ["view"]}, "Did you mean 'views'"),
        ({"evidence": []}, "no evidence"),
        ({"since": "2999-01-01"}, "future"),
        ({"since": "01/02/2026"}, "Give a date"),
        ({"since": 7}, "7d"),
        ({"since": timedelta(0)}, "above zero"),
        ({"job_history_days": 181}, "180 at most"),
        ({"guard": "enforced"}, "Did you mean 'enforce'"),
    ],
)
def test_a_wrong_value_names_the_fix(given, remedy):
    with pytest.raises(InputError, match=remedy):
        Settings.resolve(**given)


def test_since_takes_an_age_or_a_date():
    assert Settings.resolve(since="36 hours").since == timedelta(hours=36)
    assert Settings.resolve(since="2020-02-03").cutoff() == datetime(2020, 2, 3, tzinfo=UTC)


RESOLVE = """
import dataclasses, json, sys
if sys.argv[1] == "task":
    import airflow.providers.openlineage.plugins.listener
from airflow_dataplex_lineage.settings import Settings
print(json.dumps(dataclasses.asdict(Settings.resolve()), default=str))
"""
OURS = {"type": TRANSPORT_CLASS, "spool": "/var/spool/ours", "location": "eu"}
CONFIGURATIONS = {
    "section": {"AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(OURS)},
    "variables": {f"OPENLINEAGE__TRANSPORT__{key.upper()}": value for key, value in OURS.items()},
    "file": {"OPENLINEAGE_CONFIG": "transport.yml"},
    "connection": {
        "AIRFLOW__OPENLINEAGE__CONFIG_CONN_ID": "lineage",
        "AIRFLOW_CONN_LINEAGE": json.dumps({"conn_type": "generic", "extra": {"transport": OURS}}),
    },
}


@pytest.mark.airflow
@pytest.mark.parametrize("way", CONFIGURATIONS)
def test_the_command_resolves_the_same_values_as_a_task(way, tmp_path):
    from airflow.providers.openlineage import conf

    if way == "connection" and not hasattr(conf, "config_conn_id"):
        pytest.skip("this version of the OpenLineage provider has no config_conn_id")
    (tmp_path / "transport.yml").write_text(json.dumps({"transport": OURS}))
    (tmp_path / "airflow.cfg").write_text(
        "[dataplex_lineage]\nproject_id = file\nprojects = a,\n  b\nreports = $AIRFLOW_HOME/100%%\nsince =\n"
    )
    environment = os.environ | CONFIGURATIONS[way] | {"AIRFLOW_HOME": str(tmp_path)}
    environment["AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID"] = "007"

    def resolved(where):
        words = [sys.executable, "-c", RESOLVE, where]
        done = subprocess.run(words, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    found = resolved("command")
    assert found == resolved("task")
    assert [found[key] for key in ("spool", "location", "project_id", "projects", "reports")] == [
        *("/var/spool/ours", ["eu"], "007", ["a", "b"], f"{tmp_path}/100%")
    ]


@pytest.mark.airflow
def test_the_project_of_the_google_connection_is_the_last_default(monkeypatch):
    connection = {"conn_type": "google_cloud_platform", "extra": {"project": "from-connection"}}
    monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", json.dumps(connection))
    assert DataplexLineageHook().connection.settings.project_id == "from-connection"
    assert DataplexLineageHook(project_id="own").connection.settings.project_id == "own"
