"""Every form of a report, on a small graph, a large one, a hub and a long chain."""

from __future__ import annotations

import io
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from rich.console import Console
from rich.tree import Tree

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.impact.result import Fields, FieldSource, Impact, TracedLink
from benchmarks.harness import Row, print_table
from tests.report.samples import ORDERS, trace_of, wide

# Each is a number of nodes, and of children to a node.
GRAPHS = {"2,000": (2000, 4), "20,000": (20_000, 4), "hub": (50_000, 50_000), "chain": (5000, 1)}
PEERS = {"`impact` as text": "rich.tree", "`impact` as json": "json.dumps"}
Writers = dict[str, Callable[[], str]]


def cost(write: Callable[[], str] | None) -> str:
    """Return the CPU time in milliseconds."""
    if write is None:
        return "-"
    started = time.process_time()
    assert write()
    return f"{(time.process_time() - started) * 1000:,.0f}"


def rich_tree(impact: Impact) -> str:
    """The usual way to print a tree, with names alone."""
    branches = {ORDERS: Tree(ORDERS)}
    for consumer in impact.consumers:
        branches[consumer.name] = branches[consumer.via].add(consumer.name)
    output = io.StringIO()
    Console(file=output, width=200).print(branches[ORDERS])
    return output.getvalue()


def measure() -> Iterator[Row]:
    report.render(wide(1), "text")  # Imports the renderers.
    ours, peers = defaultdict(list), defaultdict(list)
    for shape in GRAPHS.values():
        impact = wide(*shape)
        others = _peers(impact)
        for what, write in _writers(impact).items():
            ours[what].append(cost(write))
            if what in PEERS:
                peers[what].append(cost(others.get(what)))
    for what, costs in ours.items():
        peer = f"{PEERS[what]}: {' / '.join(peers[what])} ms" if what in PEERS else ""
        yield Row(what, " / ".join(GRAPHS), f"{' / '.join(costs)} ms", peer)


def _writers(impact: Impact) -> Writers:
    sources = [FieldSource(f"field_{i // 4}", c.name, "id", "copy", c.depth) for i, c in enumerate(impact.consumers)]
    links = [TracedLink(s.source_table, ORDERS, 1, s.source_field, s.field, s.dependency) for s in sources]
    results = {"impact": impact, "trace": trace_of(impact), "fields": Fields(ORDERS, sources, True, links=links)}
    forms = {
        f"`{kind}` as {form}": partial(report.render, result, form)
        for kind, result in results.items()
        for form in report.FORMATS[kind]
    }
    return forms | {
        "Summary for XCom": lambda: json.dumps(report.summary(impact)),
        "Page for XCom": lambda: json.dumps(report.stored(impact)),
    }


def _peers(impact: Impact) -> Writers:
    peers: Writers = {"`impact` as json": lambda: json.dumps(report.to_json(impact), indent=2)}
    if impact.consumers[-1].depth < 50:  # Deeper than the console is wide, rich leaves the names out.
        peers["`impact` as text"] = partial(rich_tree, impact)
    return peers


if __name__ == "__main__":
    print_table(measure())
