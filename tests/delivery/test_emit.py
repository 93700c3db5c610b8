"""`dataplex-lineage emit`, on files as other tools write them."""

import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.delivery.bulk import send_events
from airflow_dataplex_lineage.delivery.files import read_events
from tests.delivery.events import connection, event, links, stored

EVENTS = [event(number, job_facets={"documentation": {"description": '订单 ] } \\ "'}}) for number in range(3)]
LINES = [json.dumps(each, ensure_ascii=False) for each in EVENTS]
PRETTY = [json.dumps(each, indent=2) for each in EVENTS]
FORMS = {
    "lines": "\n".join(LINES).encode(),
    "windows lines": ("\r\n\r\n".join(LINES) + "\r\n").encode("utf-8-sig"),
    "powershell": "\r\n".join(LINES).encode("utf-16"),
    "array": json.dumps(EVENTS).encode(),
    "pretty array": json.dumps(EVENTS, indent=2).encode(),
    "joined": "".join(PRETTY).encode(),
    "marquez": json.dumps({"events": EVENTS, "totalCount": 3}, indent=2).encode(),
    "marquez with more": json.dumps({"next": None, "events": EVENTS}).encode(),
    "marquez with more after": json.dumps({"events": EVENTS, "next": None, "page": {"size": [3]}}).encode(),
    "marquez pages": "\n".join(json.dumps({"totalCount": 3, "events": [each]}) for each in EVENTS).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_of_file_gives_the_same_events(tmp_path, form):
    (tmp_path / "events").write_bytes(FORMS[form])
    assert [found.event for found in read_events([tmp_path / "events"])] == EVENTS


@settings(max_examples=25)
@given(st.integers(2**18 - 700, 2**18 + 10), st.sampled_from([None, 2]))
def test_an_event_may_straddle_the_reads_at_any_point(tmp_path, padding, indent):
    events = [{"pad": "x" * padding}, {"a": [True, None, -1.5e10, "\u8ba2"]} | EVENTS[0], EVENTS[1]]
    (tmp_path / "events").write_text(json.dumps(events, indent=indent))
    assert [found.event for found in read_events([tmp_path / "events"])] == events


def test_files_folders_and_standard_input_are_sent(lineage_emulator, command, tmp_path, monkeypatch, spool):
    folder = tmp_path / "events"
    (folder / "day=1").mkdir(parents=True)
    (folder / "day=1" / "part.jsonl.gz").write_bytes(gzip.compress(FORMS["lines"]))
    (folder / "event-20270101").write_text(json.dumps(event(3)))
    for other in ("README.md", "_SUCCESS", ".DS_Store"):
        (folder / other).write_text("no event")
    static = {"eventTime": "2027-01-01T00:00:00Z", "dataset": {"namespace": "bigquery", "name": "p.d.t"}}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps([event(4), static]).encode())))
    assert command("emit", folder, "-") == (0, "5 sent, 1 skipped\n", "")
    assert (lineage_emulator.links(), stored(spool)) == (links(*range(5)), [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n".join([LINES[0], LINES[1][:200], LINES[2]]), "line 2: This is not JSON"),
        ("\n".join([LINES[0], '{"run": ', LINES[2]]), "line 2: This is not JSON"),
        ("\n".join([LINES[0], "INFO starting", LINES[2]]), "line 2: This is not JSON"),
        ("\n".join([LINES[0], "42", LINES[2]]), "line 2: This is no JSON object"),
        ("\n".join([LINES[0], '{"a": 1}', LINES[2]]), "line 2: This is no OpenLineage run event"),
        ("\n".join([LINES[0], '{"a":' * 500_000, LINES[2]]), "line 2: The event is nested too deeply"),
        ("\n".join([LINES[0], LINES[1].replace("订", "\udce9"), LINES[2]]), "line 2: The event is not in UTF-8"),
        ("\n".join([PRETTY[0], PRETTY[1].replace('"job":', "job:"), PRETTY[2]]), "double quotes on line"),
        (json.dumps(EVENTS, indent=2).replace('"shop.task1"', "oops"), "expecting value on line"),
        (f"[{LINES[0]}, {LINES[1].replace(':', '', 1)}, {LINES[2]}]", "line 1: This is not JSON"),
        (f"[{LINES[0]},\n{LINES[2]}", "ends inside an array"),
    ],
    ids=range(11),
)
def test_a_bad_event_is_named_and_costs_no_good_one(lineage_emulator, command, tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content, errors="surrogateescape")
    done = command("emit", tmp_path / "bad.json")
    assert (done.status, done.out) == (2, "2 sent, 1 invalid\n")
    assert message in done.err
    assert "bad.json" in done.err
    assert lineage_emulator.links() == links(0, 2)


def test_a_missing_file_or_an_empty_folder_is_bad_input(lineage_emulator, command, tmp_path):
    done = command("emit", tmp_path / "typo.json", tmp_path)
    assert done.status == 2
    assert "typo.json: Cannot read it: there is no such file" in done.err
    assert "holds no event files" in done.err


def test_events_that_cannot_be_sent_wait_for_replay(lineage_emulator, command, tmp_path):
    (tmp_path / "events").write_bytes(FORMS["lines"])
    lineage_emulator.faults.denied_projects = {"test-project"}
    done = command("emit", tmp_path / "events", "--format", "json")
    assert (done.status, done.json["spooled"], "roles/datalineage.producer" in done.err) == (3, 3, True)
    lineage_emulator.faults.denied_projects = set()
    assert (command("replay").status, lineage_emulator.links()) == (0, links(0, 1, 2))


def test_refusals_for_quota_are_waited_out(lineage_emulator):
    lineage_emulator.faults.update({"error_rate": 0.3, "error_status": 429})
    assert str(send_events(connection(), map(event, range(100)))) == "100 sent"


def test_the_recorded_events_leave_what_the_real_service_stored(lineage_emulator, command, shared_data):
    recorded = shared_data / "dataplex-recorded"
    for _ in range(2):
        assert command("emit", recorded / "events")[:2] == (0, "32 sent\n")
    client = LineageApi(connection()).get_client()
    processes = list(client.list_processes(parent="projects/test-project/locations/us"))
    runs = [run for process in processes for run in client.list_runs(parent=process.name)]
    found = {
        (link.source.fully_qualified_name, link.target.fully_qualified_name)
        for run in runs
        for each in client.list_lineage_events(parent=run.name)
        for link in each.links
    }
    expected = json.loads((recorded / "stored" / "links.json").read_text())
    assert found == {tuple(link[end]["fully_qualified_name"] for end in ("source", "target")) for link in expected}
    assert len(found) == 12
    assert sorted(process.display_name for process in processes) == ["airflow:BQ", "airflow:dag", "airflow:gcs_hook"]
    assert [run.state.name for run in runs] == ["COMPLETED"] * 3
    assert lineage_emulator.accepted_events == 32


def test_an_empty_file_is_bad_input_when_it_is_named_and_not_when_a_folder_holds_it(
    lineage_emulator, command, tmp_path
):
    (tmp_path / "part-0").touch()
    (tmp_path / "part-1").write_bytes(FORMS["lines"])
    done = command("emit", tmp_path / "part-0")
    assert done.status == 2
    assert "part-0: The file is empty" in done.err
    assert command("emit", tmp_path).status == 0


def test_a_blank_file_is_empty_too(lineage_emulator, command, tmp_path):
    (tmp_path / "events.json").write_text("\r\n")
    assert "The file is empty" in command("emit", tmp_path / "events.json").err


def test_a_folder_is_read_but_for_its_notes_and_markers(tmp_path):
    for name, line in zip(("license_sync.json", "readme_job.jsonl", "_a.json"), LINES, strict=True):
        (tmp_path / name).write_text(line, encoding="utf-8")
    for name in ("README", "LICENSE.txt", "_SUCCESS", "._a.json", "notes.md"):
        (tmp_path / name).write_text("No event.")
    assert [given for _, given in read_events([tmp_path])] == [EVENTS[2], *EVENTS[:2]]


@pytest.mark.parametrize("stray", [None, 7, "text"])
def test_a_stray_value_in_an_array_costs_no_event(tmp_path, stray):
    (tmp_path / "events.json").write_text(json.dumps([EVENTS[0], stray, *EVENTS[1:], stray]))
    found = [given for _, given in read_events([tmp_path])]
    assert ([given for given in found if isinstance(given, dict)], len(found)) == (EVENTS, 5)


def test_a_replay_of_a_folder_that_is_not_there_says_so(lineage_emulator, command, tmp_path):
    assert "There is no folder" in command("replay", "--spool", tmp_path / "typo").err
