"""Every method of the API, through the hook, Google's client and HTTP."""

import json
import uuid
from datetime import UTC, datetime

import pytest
from google.cloud import datacatalog_lineage_v1 as lineage

from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.hooks import DataplexLineageHook
from tests.emulator.calls import between

pytestmark = pytest.mark.airflow
NOW = datetime.now(UTC)
LINK = {"source": {"fully_qualified_name": "custom:a"}, "target": {"fully_qualified_name": "custom:b"}}


@pytest.fixture
def hook(lineage_emulator):
    return DataplexLineageHook(gcp_conn_id="the_emulator_needs_none")


def test_resources_can_be_created_read_listed_changed_and_deleted(hook, lineage_emulator):
    process = hook.create_process({"display_name": "load"})
    run = hook.create_run(process.name, lineage.Run(start_time=NOW, state="STARTED"))
    event = hook.create_lineage_event(run.name, {"start_time": NOW, "links": [LINK]})
    hook.update_process({"name": process.name, "display_name": "renamed"})
    hook.update_run({"name": run.name, "start_time": NOW, "state": "COMPLETED"})

    assert [found.display_name for found in hook.list_processes()] == ["renamed"]
    assert list(hook.list_runs(process.name)) == [hook.get_run(run.name)]
    assert hook.get_run(run.name).state.name == "COMPLETED"
    assert list(hook.list_lineage_events(run.name)) == [hook.get_lineage_event(event.name)]
    (link,) = hook.search_links(target="custom:b")
    assert (link.source, link.last_seen) == ("custom:a", NOW)
    assert [found.process for found in hook.batch_search_link_processes([link.name])] == [process.name]

    hook.delete_lineage_event(event.name)
    assert not lineage_emulator.links()
    hook.delete_run(run.name)
    hook.delete_process(process.name)
    hook.delete_process(process.name, allow_missing=True)
    with pytest.raises(ServiceError) as caught:
        hook.delete_process(process.name)
    assert (caught.value.status, caught.value.transient) == (404, False)


def test_an_openlineage_event_makes_a_link(hook):
    answer = hook.process_open_lineage_run_event(
        {
            "eventType": "COMPLETE",
            "eventTime": NOW.isoformat(),
            "job": {"namespace": "n", "name": "j"},
            "run": {"runId": str(uuid.uuid4())},
            "inputs": [{"namespace": "bigquery", "name": "p.d.a"}],
            "outputs": [{"namespace": "bigquery", "name": "p.d.b"}],
        }
    )
    assert hook.get_process(answer["process"]).display_name == "n:j"
    assert [link.target for link in hook.search_lineage_streaming("p.d.a").links] == ["bigquery:p.d.b"]


def test_every_page_is_fetched_through_errors_and_empty_pages(hook, lineage_emulator):
    lineage_emulator.add_links(("p.d.hub", f"p.d.t{n}") for n in range(60))
    lineage_emulator.faults.page_limit, lineage_emulator.faults.error_rate = 3, 0.25
    assert len({link.target for link in hook.search_links(source="p.d.hub")}) == 60
    assert lineage_emulator.statuses[503]


def test_a_lost_reply_creates_nothing_twice(hook, lineage_emulator):
    lineage_emulator.faults.lost_reply_rate = 0.3
    for number in range(15):
        hook.create_process({"display_name": f"p{number}"})
    assert len(list(hook.list_processes())) == 15
    assert lineage_emulator.calls["CreateProcess"] > 15


@pytest.mark.parametrize(
    "call",
    [
        lambda hook, **limit: list(hook.list_processes(**limit)),
        lambda hook, **limit: hook.search_lineage_streaming("p.d.t", **limit),
    ],
)
def test_a_silent_service_ends_at_the_deadline(hook, lineage_emulator, call):
    lineage_emulator.faults.hang = True
    with pytest.raises(ServiceError) as caught:
        call(hook, timeout=0.3)
    assert caught.value.transient


def test_a_denial_is_not_retried_and_names_the_role(hook, lineage_emulator):
    lineage_emulator.faults.denied_projects = {"test-project"}
    with pytest.raises(ServiceError, match=r"test-project .*--role=roles/datalineage\.viewer"):
        list(hook.search_links(source="p.d.t"))
    assert lineage_emulator.calls["SearchLinks"] == 1


def test_a_bad_parent_is_caught_before_any_call(hook, lineage_emulator):
    with pytest.raises(InputError, match="project id or number alone"):
        hook.create_process({}, project_id="projects/p/locations/us")
    with pytest.raises(InputError, match="not a resource name"):
        hook.get_process("my-project")
    assert not lineage_emulator.calls


def test_the_streaming_request_is_the_one_that_googles_client_sends(hook, lineage_emulator):
    hook.search_lineage_streaming(["p.d.t"], direction="upstream", locations=["us", "eu"], max_depth=7, since=NOW)
    official = {
        "parent": "projects/test-project/locations/us",
        "locations": ["us", "eu"],
        "root_criteria": {"entities": {"entities": [{"fully_qualified_name": "bigquery:p.d.t"}]}},
        "direction": "UPSTREAM",
        "limits": {"max_depth": 7, "max_results": 10_000},
        "filters": {"entity_set": "ENTITIES", "time_range": between(start_time=NOW)},
    }
    list(hook.get_conn().search_lineage_streaming(official, timeout=30))

    def essence(request):
        body = json.loads(request.body)
        body["filters"]["timeRange"] = datetime.fromisoformat(body["filters"]["timeRange"]["startTime"])
        headers = {key.lower(): value for key, value in request.headers.items()}
        return request.path, request.query, body, headers["x-goog-request-params"]

    ours, theirs = map(essence, lineage_emulator.requests)
    assert ours == theirs
