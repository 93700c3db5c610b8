"""Where settings come from, and what a wrong one says."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS


def test_an_argument_beats_the_section_which_beats_managed_airflow(monkeypatch, tmp_path):
    for key, value in {"COMPOSER_ENVIRONMENT": "prod", "COMPOSER_LOCATION": "asia-east1", "GCP_PROJECT": "env"}.items():
        monkeypatch.setenv(key, value)
    assert Settings.resolve().home() == ("env", "asia-east1")

    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    (tmp_path / "airflow.cfg").write_text(
        "[core]\nx = %\n\n[dataplex_lineage]\n# comment\nproject_id = file\nlocation = EU,\n  us\nspool =\n[next]\ny=1"
    )
    assert (Settings.resolve().project_id, Settings.resolve().location) == ("file", ("eu", "us"))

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
