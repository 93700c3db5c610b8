import itertools
from datetime import UTC, datetime, timedelta

import pytest
from google.api_core import exceptions
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.emulator.calls import PARENT, between, entity, new_run, pairs, record, search, short, stream, walk

A = entity("a")
NOW = datetime.now(UTC)
fresh_locations = (f"place-{number}" for number in itertools.count())


def hub(size):
    return pairs(*(f"a>t{number}" for number in range(size)))


@pytest.fixture
def columns(lineage_emulator):
    lineage_emulator.add_links(pairs("a>table"))
    lineage_emulator.add_links([(("custom:a", "x"), ("custom:b", "y"))], dependency="EXACT_COPY")
    others = [(("custom:a", "s.t"), ("custom:b", "z")), (("custom:b", "y"), ("custom:c", "y"))]
    lineage_emulator.add_links(others, dependency="OTHER")


def test_one_hop_matches_exactly_in_one_location_and_every_project(client, lineage_emulator):
    lineage_emulator.add_links(pairs("a>b", "b>c", "A>upper"))
    lineage_emulator.add_links(pairs("a>elsewhere"), project="123456")
    lineage_emulator.add_links(pairs("a>europe"), location="eu")
    assert search(client, source=A) == ["a>b", "a>elsewhere"]
    assert search(client, target=entity("c")) == ["b>c"]
    assert search(client, "projects/p/locations/eu", source=A) == ["a>europe"]
    assert search(client, source=entity("typo")) == []


def test_pages_default_to_10_cap_at_100_and_a_token_fits_one_request(client, lineage_emulator):
    lineage_emulator.add_links(hub(120))
    first = client.search_links(request={"parent": PARENT, "source": A})
    assert len(first.links) == 10
    pages = client.search_links(request={"parent": PARENT, "source": A, "page_size": 1000}).pages
    assert [len(page.links) for page in pages] == [100, 20]
    with pytest.raises(exceptions.BadRequest, match="page token"):
        search(client, target=A, page_token=first.next_page_token)


def test_a_link_spans_its_events_and_names_its_processes(client, lineage_emulator):
    early, late = NOW - timedelta(days=2), NOW - timedelta(days=1)
    lineage_emulator.add_links(pairs("a>b"), when=late, process="late")
    lineage_emulator.add_links(pairs("a>b"), when=early, process="early")
    (link,) = client.search_links(request={"parent": PARENT, "source": A})
    assert (link.start_time, link.end_time) == (early, late)

    found = client.batch_search_link_processes(request={"parent": PARENT, "links": [link.name], "page_size": 1})
    seen = {client.get_process(name=item.process).display_name: item.links[0].end_time for item in found}
    assert seen == {"early": early, "late": late}
    with pytest.raises(exceptions.BadRequest, match="At most 100"):
        client.batch_search_link_processes(request={"parent": PARENT, "links": [link.name] * 101})


@pytest.mark.usefixtures("columns")
def test_table_links_and_column_links_are_separate_graphs(client):
    assert search(client, source=A) == ["a>table"]
    both = {"entities": [entity("a", "x"), entity("a", "s", "t")]}
    assert search(client, sources=both, page_size=1) == ["a.x>b.y", "a.s.t>b.z"]
    for field in ("X", "s", "s.t", "*"):
        assert search(client, source=entity("a", field)) == []
    assert walk(client, A) == [(1, "a>table")]
    assert walk(client, entity("a", "x")) == [(1, "a.x>b.y"), (2, "b.y>c.y")]
    assert walk(client, entity("c", "y"), direction="UPSTREAM") == [(1, "b.y>c.y"), (2, "a.x>b.y")]


@pytest.mark.usefixtures("columns")
def test_a_stream_takes_a_star_for_every_column_and_filters(client):
    roots = (A, entity("a", "*"), entity("a", "x"))
    assert sorted(walk(client, *roots)) == [(1, "a.s.t>b.z"), (1, "a.x>b.y"), (1, "a>table"), (2, "b.y>c.y")]
    assert walk(client, *roots, filters={"entity_set": "ENTITIES"}) == [(1, "a>table")]
    ((link,),) = (chunk.links for chunk in stream(client, *roots, filters={"dependency_types": ["EXACT_COPY"]}))
    assert (short(link), [info.dependency_type.name for info in link.dependency_info]) == ("a.x>b.y", ["EXACT_COPY"])


def test_a_stream_filters_by_time_and_project(client, lineage_emulator, send):
    lineage_emulator.add_links(pairs("a>old"), when=NOW - timedelta(days=9), project="other")
    lineage_emulator.add_links(pairs("a>new"))
    bound = NOW - timedelta(days=5)
    assert walk(client, A, filters={"time_range": between(start_time=bound)}) == [(1, "a>new")]
    assert walk(client, A, filters={"time_range": between(end_time=bound)}) == [(1, "a>old")]
    request = {"locations": ["us"], "direction": "DOWNSTREAM", "rootCriteria": {"entities": {"entities": [A]}}}
    response = send(f"/v1/{PARENT}:searchLineageStreaming", request | {"filters": {"projects": ["projects/other"]}})
    assert [link["target"] for link in response.json()[0]["links"]] == [{"fullyQualifiedName": "custom:old"}]


def test_a_stream_is_cut_without_a_sign_at_depth_5_and_1000_links(client, lineage_emulator, seed_links):
    seed_links(*(f"custom:{number}" for number in range(9)))
    assert [depth for depth, _ in walk(client, entity(0))] == [1, 2, 3, 4, 5]
    lineage_emulator.add_links(hub(1001))
    chunks = stream(client, A)
    assert len(chunks) > 1
    assert sum(len(chunk.links) for chunk in chunks) == 1000
    assert not any(chunk.unreachable for chunk in chunks)


def test_a_stream_crosses_the_listed_locations_only(client, lineage_emulator):
    for location, link in (("us", "a>b"), ("eu", "b>c"), ("asia", "c>d")):
        lineage_emulator.add_links(pairs(link), location=location)
    found = [
        (short(link), link.location) for chunk in stream(client, A, locations=["us", "eu"]) for link in chunk.links
    ]
    assert found == [("a>b", "us"), ("b>c", "eu")]


@pytest.mark.parametrize(
    ("mask", "display_name", "unreachable"),
    [
        ("", "", True),
        ("links,links.processes.process,unreachable", "seeded", True),
        ("links(depth,processes/process)", "seeded", False),
    ],
)
def test_a_mask_brings_process_details_and_can_hide_unreachable(
    client, lineage_emulator, mask, display_name, unreachable
):
    lineage_emulator.add_links(pairs("a>b"))
    lineage_emulator.faults.unreachable_locations = {"eu"}
    options = {"parent": "projects/123/locations/us", "locations": ["us", "eu"], "limits": {"max_process_per_link": 1}}
    chunks = stream(client, A, metadata=[("x-goog-fieldmask", mask)], **options)
    assert chunks[0].links[0].processes[0].process.display_name == display_name
    assert chunks[-1].unreachable == (["projects/123/locations/eu"] if unreachable else [])


@pytest.mark.parametrize("parameter", ["fields", "%24fields"])
def test_a_mask_in_the_url_narrows_the_reply(lineage_emulator, send, parameter):
    lineage_emulator.add_links(pairs("a>b"))
    response = send(f"/v1/{PARENT}:searchLinks?{parameter}=links.target.fully_qualified_name", {"source": A})
    assert response.json() == {"links": [{"target": {"fullyQualifiedName": "custom:b"}}]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"limits": {"max_depth": 101}}, "at most 100"),
        ({"limits": {"max_results": 10_001}}, "at most 10000"),
        ({"locations": ["eu"]}, "location of parent"),
        ({"locations": ["us", "EU"]}, "lower-case"),
        ({"root_criteria": {"entities": {"entities": [A] * 21}}}, "At most 20"),
        ({"filters": {"time_range": between(start_time=NOW, end_time=NOW)}}, "At most one"),
    ],
)
def test_a_stream_past_a_limit_is_refused(client, options, cause):
    with pytest.raises(exceptions.BadRequest, match=cause):
        stream(client, A, **options)


def test_one_hop_needs_one_table(client):
    with pytest.raises(exceptions.BadRequest, match="same FQN"):
        search(client, sources={"entities": [A, entity("b")]})
    with pytest.raises(exceptions.BadRequest, match="Exactly one"):
        search(client)


def test_everything_expires_30_days_after_its_last_event_arrived(client, lineage_emulator):
    renewed, forgotten = new_run(client), new_run(client)
    record(client, renewed, (A, entity("b")), start_time="2020-01-01T00:00:00Z")
    record(client, forgotten, (A, entity("c")))
    lineage_emulator.advance(timedelta(days=29))
    assert search(client, source=A) == ["a>b", "a>c"]
    record(client, renewed, (A, entity("b")))
    lineage_emulator.advance(timedelta(days=2))
    assert search(client, source=A) == ["a>b"]
    (process,) = client.list_processes(parent=PARENT)
    assert [run.name for run in client.list_runs(parent=process.name)] == [renewed]
    lineage_emulator.advance(timedelta(days=29))
    assert not lineage_emulator.links()


NODES = st.sampled_from(["a", "b", "c", "订单", "😀", 'q"\\', "1", "null"])


@settings(max_examples=60)
@given(
    edges=st.sets(st.tuples(NODES, NODES), max_size=20), root=NODES, depth=st.integers(1, 5), most=st.integers(1, 25)
)
def test_a_stream_gives_the_nearest_links_of_any_graph_once_each(client, lineage_emulator, edges, root, depth, most):
    location = next(fresh_locations)
    lineage_emulator.add_links(pairs(*map(">".join, sorted(edges))), location=location)
    expected, reached = {}, {root}
    for level in range(1, depth + 1):
        new = {edge for edge in edges - expected.keys() if edge[0] in reached}
        expected |= dict.fromkeys(new, level)
        reached |= {target for _, target in new}

    place = {"parent": f"projects/p/locations/{location}", "locations": [location]}
    found = walk(client, entity(root), limits={"max_depth": depth, "max_results": most}, **place)
    assert [level for level, _ in found] == sorted(expected.values())[:most]
    assert len(set(found)) == len(found)
    assert set(found) <= {(level, ">".join(edge)) for edge, level in expected.items()}
