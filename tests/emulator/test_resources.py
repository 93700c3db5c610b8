import json

import pytest
from google.api_core import exceptions

from tests.emulator.calls import PARENT, TIME, entity, new_run, pairs, record, search

A, B, C = entity("a"), entity("b"), entity("c")


def test_a_process_comes_back_as_created_and_an_update_replaces_all_of_it(client):
    given = {"name": f"{PARENT}/processes/a:b.c", "display_name": "订单 load", "origin": {"source_type": "CUSTOM"}}
    created = client.create_process(parent=PARENT, process=given)
    assert client.get_process(name=given["name"]) == created
    assert (created.display_name, created.origin.source_type.name) == ("订单 load", "CUSTOM")
    with pytest.raises(exceptions.Conflict):
        client.create_process(parent=PARENT, process=given)

    client.update_process(process={"name": created.name, "display_name": "b"}, update_mask={"paths": ["display_name"]})
    updated = client.get_process(name=created.name)
    assert updated.display_name == "b"
    assert "origin" not in updated


def test_an_update_creates_only_with_allow_missing(client):
    run = {"name": f"{new_run(client)}2", "start_time": TIME, "state": "FAILED"}
    with pytest.raises(exceptions.NotFound):
        client.update_run(run=run)
    client.update_run(request={"run": run, "allow_missing": True})
    assert client.get_run(name=run["name"]).state.name == "FAILED"


def test_a_slash_in_a_display_name_passes_creation_but_not_an_update(client):
    process = client.create_process(parent=PARENT, process={"display_name": "a/b"})
    with pytest.raises(exceptions.BadRequest, match="slash"):
        client.update_process(process=process)


def test_lists_default_to_50_cap_at_100_and_keep_to_their_location(client, send):
    for _ in range(101):
        send(f"/v1/{PARENT}/processes", {})
    for size, expected in ((0, [50, 50, 1]), (500, [100, 1])):
        pages = client.list_processes(request={"parent": PARENT, "page_size": size}).pages
        assert [len(page.processes) for page in pages] == expected
    assert not list(client.list_processes(parent="projects/test-project/locations/eu"))


def test_a_link_lasts_until_the_last_event_that_saw_it_is_deleted(client, lineage_emulator):
    first, second = new_run(client), new_run(client)
    event = record(client, first, (A, B), (A, C))
    record(client, second, (A, B))
    assert list(client.list_lineage_events(parent=first)) == [client.get_lineage_event(name=event.name)] == [event]

    client.delete_lineage_event(name=event.name)
    assert search(client, source=A) == ["a>b"]
    client.delete_run(name=second).result()
    assert search(client, source=A) == []
    assert lineage_emulator.links() == set()


def test_deleting_a_process_takes_its_runs_and_spares_one_with_a_longer_name(client, lineage_emulator):
    for name, target in (("p", B), ("p-2", C)):
        process = client.create_process(parent=PARENT, process={"name": f"{PARENT}/processes/{name}"})
        run = client.create_run(parent=process.name, run={"name": f"{process.name}/runs/r", "start_time": TIME})
        record(client, run.name, (A, target))
    operation = client.delete_process(name=f"{PARENT}/processes/p")
    assert operation.metadata.resource == f"{PARENT}/processes/p"
    assert lineage_emulator.links() == set(pairs("a>c"))
    with pytest.raises(exceptions.NotFound):
        client.get_run(name=f"{PARENT}/processes/p/runs/r")


def test_operations_can_be_read_listed_cancelled_and_deleted(client):
    missing = f"{PARENT}/processes/missing"
    with pytest.raises(exceptions.NotFound):
        client.delete_process(name=missing)
    request = {"name": client.delete_process(request={"name": missing, "allow_missing": True}).operation.name}
    assert client.get_operation(request).done
    client.cancel_operation(request)
    assert [operation.name for operation in client.list_operations({"name": PARENT}).operations] == [request["name"]]
    client.delete_operation(request)
    assert not client.list_operations({"name": PARENT}).operations


def test_a_repeated_request_id_gets_the_first_answer(client):
    request = {"parent": PARENT, "process": {"display_name": "once"}, "request_id": "same"}
    assert client.create_process(request=request) == client.create_process(request=request)
    assert len(list(client.list_processes(parent=PARENT))) == 1


def test_a_run_needs_its_process(client):
    with pytest.raises(exceptions.NotFound):
        client.create_run(parent=f"{PARENT}/processes/missing", run={"start_time": TIME})


@pytest.mark.parametrize(
    ("links", "more", "cause"),
    [
        ([(A, B)] * 101, {}, "At most 100"),
        ([(A, entity("x" * 4000))], {}, "4000 characters"),
        ([(A, {"fully_qualified_name": "homemade:x"})], {}, "Unrecognized FQN"),
        ([(entity("a", "x"), B)], {}, "both ends"),
        ([(entity("a", *"x" * 21), entity("b", "x"))], {}, "At most 20"),
        ([(entity("a", "x" * 501), entity("b", "x"))], {}, "500 characters"),
        ([(A, B)], {"start_time": None}, "startTime is required"),
        ([(A, B)], {"end_time": "2026-01-01T00:00:00Z"}, "before"),
        ([(A, B)], {"name": f"{PARENT}/processes/other/runs/r/lineageEvents/e"}, "must start with"),
    ],
)
def test_a_bad_lineage_event_is_refused_whole(client, lineage_emulator, links, more, cause):
    with pytest.raises(exceptions.BadRequest, match=cause):
        record(client, new_run(client), *links, **more)
    assert not lineage_emulator.links()


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("projects/p/locations/US/processes", {}, "lower-case location"),
        ("projects/My%20Project/locations/us/processes", {}, "project id"),
        (f"{PARENT}/processes?requestId={'x' * 37}", {}, "36 ASCII"),
        (f"{PARENT}/processes", "{", "Invalid JSON"),
        (f"{PARENT}/processes", "[]", "Expected an object"),
        (f"{PARENT}/processes", '{"attributes": {"x": NaN}}', "Invalid JSON"),
        (f"{PARENT}/processes", {"colour": "red"}, "Unknown name"),
        (f"{PARENT}/processes", {"name": f"{PARENT}/processes/a b"}, "An id has"),
        (f"{PARENT}/processes", {"displayName": "x" * 201}, "display name"),
        (f"{PARENT}/processes", {"attributes": dict.fromkeys(map(str, range(101)), 1)}, "100 attributes"),
        (f"{PARENT}/processes", {"origin": {"sourceType": "COMPOSER", "name": "mine"}}, "origin.name"),
        (f"{PARENT}:searchLinks", {"source": entity("\ud800")}, "UTF-8"),
    ],
)
def test_bad_input_gets_an_error_in_googles_shape(send, path, body, cause):
    response = send(f"/v1/{path}", body)
    error = response.json()["error"]
    assert (response.status, error["code"], error["status"]) == (400, 400, "INVALID_ARGUMENT")
    assert cause in error["message"]


def test_enums_come_by_name_unless_numbers_are_asked_for(send):
    name = send(f"/v1/{PARENT}/processes", json.dumps({"origin": {"source_type": 1}})).json()["name"]
    assert send(f"/v1/{name}").json()["origin"] == {"sourceType": "CUSTOM"}
    assert send(f"/v1/{name}?%24alt=json%3Benum-encoding%3Dint").json()["origin"] == {"sourceType": 1}
