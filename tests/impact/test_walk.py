"""Both search methods find exactly what is reachable, whatever the cuts, and no fault yields `clear`."""

import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dataplex_lineage import registry
from airflow_dataplex_lineage.auditing import run_audit
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.emulator import Emulator, Faults
from airflow_dataplex_lineage.evidence.lineage import LineageSource
from airflow_dataplex_lineage.impact.trace import trace
from airflow_dataplex_lineage.lineage.search import Limits
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import Settings

nodes = st.integers(0, 17)
graphs = st.lists(st.tuples(nodes, nodes, st.sampled_from(["us", "eu"])), min_size=8, max_size=60)
limits = st.builds(Limits, st.integers(1, 5), st.integers(1, 6), st.integers(1, 25))


def name(number):
    return f"bigquery:p.d.t{number}" if number % 4 else f"gcs:b.`o{number}.csv`"


def hops(pairs, root):
    """Shortest distances by plain relaxation, which shares nothing with the walk."""
    found = {root: 0}
    for _ in pairs:
        for near, far in pairs:
            if near in found and found[near] + 1 < found.get(far, 99):
                found[far] = found[near] + 1
    return found


def serve(links, faults):
    emulator = Emulator(faults=faults)
    for source, target, location in links:
        emulator.add_links([(name(source), name(target))], location=location)
    return emulator


def connection_to(emulator, **more):
    os.environ["DATAPLEX_LINEAGE_EMULATOR_HOST"] = emulator.host  # The fixture restores it.
    return connect(Settings.resolve(location=["us", "eu"], **more))


def audit_with(cuts, connection, target):
    """Audit with a lineage source whose searches are cut short much sooner than the service's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry.EVIDENCE, "lineage", registry.Entry(type("Cut", (LineageSource,), {"limits": cuts})))
        return run_audit(connection, targets=target)


@settings(max_examples=50)
@given(graphs, limits, st.booleans(), st.none() | st.integers(1, 4))
def test_consumers_and_depths_match_an_independent_search(lineage_emulator, links, cuts, paged, page_limit):
    pairs = [(name(source), name(target)) for source, target, _ in links]
    root = pairs[0][0]
    with serve(links, Faults(no_streaming=paged, page_limit=page_limit)) as emulator:
        impact = audit_with(cuts, connection_to(emulator), root)
    expected = hops(pairs, root)
    assert not impact.gaps
    assert {root: 0} | {row.name: row.depth for row in impact.consumers} == expected
    assert all((row.via, row.name) in pairs and expected[row.via] == row.depth - 1 for row in impact.consumers)


@settings(max_examples=40)
@given(graphs, limits, st.booleans(), st.none() | st.integers(1, 4))
def test_an_upstream_trace_to_a_depth_matches_an_independent_search(lineage_emulator, links, cuts, paged, depth):
    pairs = [(name(target), name(source)) for source, target, _ in links]
    root = pairs[0][0]
    with serve(links, Faults(no_streaming=paged)) as emulator:
        found = trace(connection_to(emulator), [Target(root)], direction="upstream", depth=depth, limits=cuts)
    near = {node for node, distance in hops(pairs, root).items() if distance < (depth or 99)}
    assert {(row.target, row.source) for row in found.links} == {(a, b) for a, b in pairs if a in near and a != b}


faults = st.builds(
    Faults,
    error_rate=st.sampled_from([0.0, 0.3, 1.0]),
    error_status=st.sampled_from([400, 403, 404, 429, 500, 503]),
    lost_reply_rate=st.sampled_from([0.0, 0.3]),
    broken_stream_rate=st.sampled_from([0.0, 0.5, 1.0]),
    unreachable_locations=st.sets(st.sampled_from(["us", "eu"]), max_size=1),
    no_streaming=st.booleans(),
    page_limit=st.none() | st.integers(1, 3),
    seed=st.integers(0, 99),
)


@settings(max_examples=30)
@given(graphs, limits, faults)
def test_no_fault_clears_a_table_in_use_or_hides_a_consumer_silently(lineage_emulator, links, cuts, chosen):
    # The way to the only real consumer leads through ignored tables, so a walk that stops early would be clear.
    links = [*links, (links[0][0], 20, "eu"), (20, 21, "us"), (21, 99, "eu")]
    ignored = [name(number) for number in range(22)]
    with serve(links, chosen) as emulator:
        connection = connection_to(emulator, ignore=ignored, audit_timeout=0.4)
        impact = audit_with(cuts, connection, name(links[0][0]))
    assert impact.verdict != "clear"
    assert impact.gaps or [row.name for row in impact.consumers] == [name(99)]


def test_a_chain_deeper_than_one_search_comes_back_whole(lineage_emulator, impact):
    lineage_emulator.add_links((f"p.d.t{n}", f"p.d.t{n + 1}") for n in range(1500))
    assert impact("p.d.t0")["found"]["t1500"]["depth"] == 1500


def test_500_tables_take_a_handful_of_calls_or_one_each(service, impact):
    chance = random.Random(1)
    service.add_links({(f"p.d.t{chance.randrange(n)}", f"p.d.t{n}") for n in range(1, 500) for _ in range(2)})
    assert len(impact("p.d.t0")["consumers"]) == 499
    assert service.calls.total() <= (510 if service.faults.no_streaming else 12)


@pytest.mark.parametrize(
    ("setting", "value", "fault"), [("MAX_NODES", "5", "latency"), ("AUDIT_TIMEOUT", "0.3", "hang")]
)
def test_reaching_a_limit_is_a_gap_that_names_it(service, impact, monkeypatch, setting, value, fault):
    service.add_links((f"p.d.t{n}", f"p.d.t{n + 1}") for n in range(20))
    service.faults.hang = fault == "hang"
    monkeypatch.setenv(f"AIRFLOW__DATAPLEX_LINEAGE__{setting}", value)
    result = impact("p.d.t0", "--ignore", "p.d.*")
    assert result["verdict"] == "unknown"
    assert any(setting.lower() in gap["remedy"] for gap in result["gaps"])
