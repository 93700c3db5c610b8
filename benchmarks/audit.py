"""The audit, the trace and the sensors at 30 ms of latency, beside the usual recursive walk."""

import json
import logging
import os
import sys

from benchmarks import graphs
from benchmarks.graphs import SERVICE, table
from benchmarks.harness import COMMAND, Row, duration, emulator_process, print_table, run_process, timed

LATENCY = ("--latency", "0.03")
HOME = {"project_id": "test-project", "location": "us"}


def recursive_walk(host, root):
    """One search for each path, at the default page size, as the scripts in circulation do."""
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.datacatalog_lineage_v1 import LineageClient

    options = {"api_endpoint": f"http://{host}"}
    client = LineageClient(credentials=AnonymousCredentials(), transport="rest", client_options=options)

    def visit(name):
        request = {"parent": "projects/test-project/locations/us", "source": {"fully_qualified_name": name}}
        return {
            link.target.fully_qualified_name: visit(link.target.fully_qualified_name)
            for link in client.search_links(request)
        }

    return visit(root)


def counted(host, work):
    before = graphs.calls(host)
    seconds, result = timed(work)
    return seconds, graphs.calls(host) - before, result


def beside_the_recursive_walk():
    from airflow_dataplex_lineage.hooks import DataplexLineageHook

    pairs = graphs.layers(100, 500)
    pairs += [(0, child) for child in range(101, 101 + 975 - len(pairs))]
    size = f"500 tables, {len(set(pairs)):,} links"
    with emulator_process(*LATENCY) as host:
        graphs.load_tables(host, pairs)
        peer_seconds, peer_calls, _ = counted(host, lambda: recursive_walk(host, table(0)))
        for method in ("streaming", "paged"):
            graphs.control(host, "faults", {"no_streaming": method == "paged"})
            DataplexLineageHook(evidence="lineage", **HOME).audit(table(499))  # Both sides are timed with imports done.
            hook = DataplexLineageHook(evidence="lineage", **HOME)
            seconds, calls, impact = counted(host, lambda hook=hook: hook.audit(table(0)))
            assert len(impact.consumers) == 499
            peer = f"recursive walk: {duration(peer_seconds)}, {peer_calls:,} calls ({peer_seconds / seconds:,.0f}x)"
            yield Row(f"Hook `audit`, {method} search", size, f"{duration(seconds)}, {calls:,} calls", peer)


def command_row(host, words, size, expected_status, check):
    _, calls, done = counted(host, lambda: run_process(*COMMAND, *words, "--format", "json", *SERVICE))
    assert done.status == expected_status and check(json.loads(done.output)), done.output[:2000]
    return Row(
        f"`{' '.join(word for word in words if 'bigquery:' not in word and word != '--evidence=lineage')}`",
        size,
        f"{done}, {calls:,} call{'s' * (calls != 1)}",
    )


def shapes():
    cases = {
        "2,000 tables, 4,000 links": graphs.two_parents(2000),
        "20,000 tables, 40,000 links": graphs.two_parents(20_000),
        "20,000 tables in 40 layers": graphs.layers(500, 20_000),
        "chain of 500": graphs.chain(500),
        "chain of 5,000": graphs.chain(5000),
        "hub of 5,000": graphs.hub(5000),
        "hub of 50,000": graphs.hub(50_000),
        "dense cycles, 200 tables, 4,000 links": graphs.dense_cycles(200),
        "dense cycles, 2,000 tables, 40,000 links": graphs.dense_cycles(2000),
    }
    for size, pairs in cases.items():
        reached = len({target for _, target in pairs} - {0})
        with emulator_process(*LATENCY) as host:
            graphs.load_tables(host, pairs)
            words = ["impact", table(0), "--evidence=lineage"]
            yield command_row(
                host, words, size, 1, lambda found, n=reached: len(found["consumers"]) == n and not found["gaps"]
            )
            if size.endswith("0 links") and "dense" not in size:
                yield command_row(
                    host, ["trace", table(0)], size, 0, lambda found, all_=pairs: len(found["links"]) == len(all_)
                )
                yield from tasks(size, reached)


def tasks(size, reached):
    from airflow_dataplex_lineage.compat import AirflowFailException
    from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator, DataplexTraceLineageOperator
    from airflow_dataplex_lineage.sensors import DataplexImpactSensor, DataplexLineageSensor

    def check():
        try:
            DataplexImpactCheckOperator(targets=table(0), evidence="lineage", **common).execute({})
        except AirflowFailException as blocked:
            return f"{reached:,} consumers" in str(blocked)

    common = {"task_id": "timed", **HOME}
    links = [(table(source), table(target)) for source, target in graphs.two_parents(reached + 1)[: reached // 20]]
    works = {
        ("Check operator", size): check,
        ("Trace operator", size): lambda: (
            len(DataplexTraceLineageOperator(targets=table(0), **common).execute({})) == reached
        ),
        ("Impact sensor, one poke", size): lambda: (
            not DataplexImpactSensor(targets=table(0), evidence="lineage", **common).poke({})
        ),
        ("Lineage sensor, one poke", f"{len(links):,} awaited links"): lambda: DataplexLineageSensor(
            links=links, **common
        ).poke({}),
    }
    for (interface, given), work in works.items():
        seconds, as_expected = timed(work)
        assert as_expected, interface
        yield Row(interface, given, duration(seconds))


def wide_tables():
    for width in (1000, 10_000):
        with emulator_process(*LATENCY) as host:
            graphs.load_tables(host, graphs.chain(2))
            columns = [f"c{number}" for number in range(width)]
            graphs.load(host, [((table(n), column), (table(n + 1), column)) for n in (0, 1) for column in columns])
            size = f"3 tables of {width:,} columns"
            words = ["impact", table(0), f"--column={columns[-1]}", "--evidence=lineage"]
            yield command_row(
                host, words, size, 1, lambda found: [row["certainty"] for row in found["consumers"]] == ["certain"] * 2
            )
            yield command_row(
                host, ["fields", table(2), "--origin"], size, 0, lambda found, n=width: len(found["sources"]) == n
            )


def measure():
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "CRITICAL"
    logging.disable(logging.ERROR)
    if "--no-peer" not in sys.argv:
        yield from beside_the_recursive_walk()
    yield from shapes()
    yield from wide_tables()


if __name__ == "__main__":
    print_table(measure())
