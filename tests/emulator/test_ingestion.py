import json
import random
import uuid
from datetime import datetime
from pathlib import Path

import pytest
from google.api_core import exceptions
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.emulator.calls import PARENT, emit, pairs, run_event

RECORDED = Path(__file__).parents[3] / "shared/data/dataplex-recorded"
INGEST = f"/v1/{PARENT}:processOpenLineageRunEvent"


def ancestor(job, run):
    return {"job": {"namespace": "airflow", "name": job}, "run": {"runId": str(uuid.UUID(int=run))}}


def ends(link):
    return link["source"]["fully_qualified_name"], link["target"]["fully_qualified_name"]


def times(resource):
    return datetime.fromisoformat(resource["start_time"]), datetime.fromisoformat(resource["end_time"])


@pytest.mark.skipif(not RECORDED.exists(), reason="the recorded events are not on this machine")
@pytest.mark.parametrize("seed", range(3))
def test_the_recorded_events_in_any_order_leave_what_google_stored(client, lineage_emulator, send, seed):
    files = sorted((RECORDED / "events").iterdir())
    random.Random(seed).shuffle(files)
    assert [send(INGEST, file.read_bytes()).status for file in files] == [200] * 32
    stored = {file.stem: json.loads(file.read_text()) for file in (RECORDED / "stored").iterdir()}

    processes = list(client.list_processes(parent=PARENT))
    assert sorted(process.display_name for process in processes) == ["airflow:BQ", "airflow:dag", "airflow:gcs_hook"]
    runs = [run for process in processes for run in client.list_runs(parent=process.name)]
    assert sorted((run.display_name, run.state, run.start_time, run.end_time) for run in runs) == sorted(
        (run["display_name"], run["state"], *times(run)) for run in stored["runs"]
    )
    attributes = {run.display_name: type(run).to_dict(run)["attributes"] for run in runs}
    assert all(run["attributes"].items() <= attributes[run["display_name"]].items() for run in stored["runs"])

    events = [type(e).to_dict(e) for run in runs for e in client.list_lineage_events(parent=run.name)]
    ours, theirs = (
        sorted((times(event), sorted(map(ends, event["links"]))) for event in side)
        for side in (events, stored["lineage_events"])
    )
    assert ours == theirs

    assert lineage_emulator.links() == set(map(ends, stored["links"]))
    for expected in stored["links"]:
        found = client.search_links(request={"parent": PARENT, "source": expected["source"]})
        (link,) = (link for link in found if link.target.fully_qualified_name == ends(expected)[1])
        assert (link.start_time, link.end_time) == times(expected)


def test_descendants_fold_into_the_root_that_they_or_an_earlier_event_name(client):
    task = emit(client, run_event(job="task", run=2, facets={"parent": ancestor("dag", 1)}))
    query = emit(client, run_event(job="query", facets={"parent": ancestor("task", 2)}))
    rooted = emit(client, run_event(job="stage", facets={"parent": ancestor("app", 3) | {"root": ancestor("dag", 1)}}))
    sibling = emit(client, run_event(job="stage2", facets={"parent": ancestor("app", 3)}))
    assert task.run == query.run == rooted.run == sibling.run
    assert client.get_process(name=task.process).display_name == "airflow:dag"
    assert client.get_run(name=task.run).state.name == "STARTED"


def test_runs_that_name_each_other_as_parent_are_accepted(client, lineage_emulator):
    for own, parent in ((1, 2), (2, 1), (1, 2), (3, 3)):
        emit(client, run_event(run=own, facets={"parent": ancestor("job", parent)}))
    assert lineage_emulator.accepted_events == 4


@pytest.mark.parametrize(
    ("event_type", "state", "links"),
    [("START", "STARTED", 1), ("COMPLETE", "COMPLETED", 1), ("FAIL", "FAILED", 0), ("ABORT", "ABORTED", 0)],
)
def test_the_event_type_sets_the_state_and_a_failure_makes_no_link(client, lineage_emulator, event_type, state, links):
    reply = emit(client, run_event(eventType=event_type))
    assert client.get_run(name=reply.run).state.name == state
    assert len(lineage_emulator.links()) == links


def test_a_thousand_links_are_grouped_by_the_hundred(client, lineage_emulator):
    assert len(emit(client, run_event(range(40), range(25))).lineage_events) == 10
    assert len(lineage_emulator.links()) == 1000


def test_a_resend_is_counted_again_only_under_a_new_request_id(client, lineage_emulator):
    event = run_event()
    replies = [emit(client, event, request_id=request_id) for request_id in ("one", "one", "two")]
    assert replies[0] == replies[1] == replies[2]
    assert (lineage_emulator.calls["ProcessOpenLineageRunEvent"], lineage_emulator.accepted_events) == (3, 2)


def test_a_column_lineage_facet_gives_table_links_only(client, lineage_emulator):
    event = run_event()
    fields = {"y": {"inputFields": [{"namespace": "custom", "name": "a", "field": "x"}]}}
    event["outputs"][0]["facets"] = {"columnLineage": {"fields": fields}}
    emit(client, event)
    assert (lineage_emulator.links(), lineage_emulator.column_links()) == (set(pairs("a>b")), set())


def test_the_gcp_lineage_facet_sets_an_origin_that_must_be_in_the_same_place(client):
    event = run_event()
    origin = {"sourceType": "COMPOSER", "name": f"{PARENT}/environments/prod"}
    event["job"]["facets"] = {"gcp_lineage": {"displayName": "Nightly", "origin": origin}}
    process = client.get_process(name=emit(client, event).process)
    assert (process.display_name, process.origin.source_type.name) == ("Nightly", "COMPOSER")
    with pytest.raises(exceptions.BadRequest, match=r"origin\.name"):
        emit(client, event, parent="projects/test-project/locations/eu")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"run": {"runId": "run-1"}}, "not a UUID"),
        ({"run": {"run_id": str(uuid.UUID(int=1))}}, "runId is required"),
        ({"run": None}, "run is required"),
        ({"eventTime": "2027-01-01T03:00:00"}, "with a zone"),
        ({"eventType": "DONE"}, "eventType"),
        ({"schemaURL": "https://openlineage.io/spec/3-0-0/OpenLineage.json"}, "OpenLineage 1 or 2"),
        ({"inputs": [{"namespace": "custom", "name": "a"}, {"namespace": "hive://h", "name": "t"}]}, "Unrecognized"),
        ({"inputs": run_event(range(1001))["inputs"]}, "1000 links"),
        ({"producer": "x" * 5_000_000}, "5000000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_fault_sinks_the_whole_event(client, lineage_emulator, send, change, cause):
    response = send(INGEST, run_event() | change)
    assert response.status == 400
    assert cause in response.json()["error"]["message"]
    assert not list(client.list_processes(parent=PARENT))
    assert lineage_emulator.accepted_events == 0


KEYS = st.sampled_from(
    ["run", "runId", "job", "name", "namespace", "facets", "parent", "root", "gcp_lineage", "origin"]
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=100)
@given(key=st.sampled_from(sorted(run_event())), junk=JUNK, as_facets=st.booleans())
def test_a_malformed_event_is_never_a_server_error(send, key, junk, as_facets):
    event = run_event()
    event[key] = event[key] | {"facets": junk} if as_facets and key in ("run", "job") else junk
    assert send(INGEST, event).status in (200, 400)
