"""What a task logs and writes. `test_in_airflow.py` covers XCom."""

import json
import logging
from types import SimpleNamespace

import pytest

from airflow_dataplex_lineage import report, task_reports
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.settings import Settings
from tests.report.samples import DENIED, shop, table, trace_of, wide
from tests.support.gcs import gcs  # noqa: F401

pytestmark = pytest.mark.airflow


@pytest.fixture
def logged(caplog):
    """Airflow stops its task logger from propagating, so listen on ours."""
    import airflow  # noqa: F401  It sets up logging when it is first imported.

    task_reports.log.addHandler(caplog.handler)
    with caplog.at_level(logging.INFO, task_reports.log.name):
        yield caplog
    task_reports.log.removeHandler(caplog.handler)


def publish(impact, context=None, path=None, folder=None):
    connection = connect(Settings.resolve(reports=folder))
    return task_reports.publish(impact, context or {}, connection=connection, report_path=path)


def task_instance(**place):
    place = {"dag_id": "d", "run_id": "r", "task_id": "t", "map_index": -1, "try_number": 1} | place
    return {"ti": SimpleNamespace(xcom_push=lambda **_: None, xcom_pull=lambda **_: None, **place)}


def test_the_log_has_the_verdict_a_bounded_tree_what_was_cut_and_what_was_searched(logged):
    summary = publish(wide(5000))
    text = logged.records[0].getMessage()
    assert text.startswith("BLOCKED: 4,286 consumers")
    assert f"├─ {table(1)}" in text
    assert "Not shown here: 4,900 more consumers." in text
    assert "lineage: locations us" in text
    assert len(text.splitlines()) < 200
    assert (summary["verdict"], summary["report"]) == ("blocked", None)


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize(("suffix", "form"), [("HTML", "html"), ("json", "json"), ("md", "markdown"), ("csv", "csv")])
def test_the_full_report_is_written_in_the_form_of_its_suffix(tmp_path, scheme, suffix, form):
    file = tmp_path / "new" / f"report.{suffix}"
    summary = publish(wide(200), path=f"{scheme}{file}", folder=str(tmp_path / "unused"))
    assert file.read_text(encoding="utf-8") == report.render(wide(200), form)
    assert summary["report"] == f"{scheme}{file}"
    assert not (tmp_path / "unused").exists()


def test_a_report_goes_to_cloud_storage_through_the_connection(gcs):  # noqa: F811
    task_reports.write(shop(), "gs://test-bucket/reports/run+1.md", connect(Settings.resolve(), in_task=True))
    assert gcs.buckets["test-bucket"] == {"reports/run+1.md": report.render(shop(), "markdown").encode()}


def test_each_try_gets_a_file_of_its_own_inside_the_folder(tmp_path):
    places = [{}, {"try_number": 2}, {"map_index": 0}, {"run_id": "../../x"}, {"run_id": ".."}]
    for context in [{}, *(task_instance(**place) for place in places)]:
        publish(shop(), context, folder=str(tmp_path))
    assert len(list(tmp_path.rglob("*.html"))) == 6
    assert len(list((tmp_path / "d").rglob("*.html"))) == 5
    assert (tmp_path / "d/r/t/try-2.html").exists()


@pytest.mark.parametrize("path", ["{}/taken/report.html", "{}/report.pdf", "nowhere://bucket/report.html"])
def test_a_report_that_cannot_be_written_is_logged_and_leaves_the_verdict(tmp_path, logged, path):
    (tmp_path / "taken").touch()
    summary = publish(shop(), path=path.format(tmp_path))
    assert (summary["verdict"], summary["report"]) == ("blocked", None)
    assert logged.records[-1].levelname == "ERROR"
    assert logged.messages[-1].startswith("COULD NOT write the report")


def test_a_wrong_suffix_is_explained_without_a_traceback(tmp_path, logged):
    publish(shop(), path=str(tmp_path / "report.pdf"))
    assert "End its name in one of .html" in logged.messages[-1]
    assert not logged.records[-1].exc_info


def test_an_xcom_that_cannot_be_pushed_is_logged_and_leaves_the_verdict(logged):
    assert publish(shop(), {"ti": object()})["verdict"] == "blocked"
    assert logged.messages[-1].startswith("COULD NOT push")


def test_a_trace_is_written_and_a_partial_csv_is_warned_of(tmp_path, logged):
    trace = trace_of(shop(), [DENIED])
    task_reports.write(trace, str(tmp_path / "trace.json"), None)
    assert json.loads((tmp_path / "trace.json").read_text())["complete"] is False
    task_reports.write(trace, str(tmp_path / "trace.csv"), None)
    assert logged.messages[-1].startswith("Partial result")
    with pytest.raises(InputError, match=r"End its name in one of \.html"):
        task_reports.write(trace, str(tmp_path / "trace"), None)
