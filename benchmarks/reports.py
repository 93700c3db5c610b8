"""Every form of a report, on a small graph, a large one, a hub and a long chain."""

from __future__ import annotations

import io
import json
import time
from collections.abc import Callable, Iterator
from functools import partial

from rich.console import Console
from rich.tree import Tree

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.impact.result import Fields, FieldSource, Impact
from benchmarks.harness import Row, duration, print_table
from tests.report.samples import ORDERS, trace_of, wide

GRAPHS = {
    "2,000 nodes": (2000, 4),
    "20,000 nodes": (20_000, 4),
    "hub of 50,000": (50_000, 50_000),
    "chain of 5,000": (5000, 1),
}


def cost(write: Callable[[], str]) -> str:
    """Return the CPU time and the size of what was written."""
    started = time.process_time()
    try:
        size = len(write().encode())
    except RecursionError:
        return "RecursionError"
    return f"{duration(time.process_time() - started)}, {size / 1000:,.0f} kB"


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
    for name, shape in GRAPHS.items():
        yield from _rows(name, wide(*shape))


def _rows(name: str, impact: Impact) -> Iterator[Row]:
    trace = trace_of(impact)
    sources = [FieldSource(f"field_{i // 4}", c.name, "id", "copy", c.depth) for i, c in enumerate(impact.consumers)]
    peers = {
        ("impact", "json"): ("json.dumps, indented", lambda: json.dumps(report.to_json(impact), indent=2)),
        ("trace", "nested"): ("json.dumps", lambda: json.dumps(report.trace_value(trace, "nested"))),
    }
    if impact.consumers[-1].depth < 50:  # Deeper than the console is wide, rich leaves the names out.
        peers["impact", "text"] = ("rich.tree", partial(rich_tree, impact))
    for kind, result in {"impact": impact, "trace": trace, "fields": Fields(ORDERS, sources, True)}.items():
        for form in report.FORMATS[kind]:
            ours, peer = cost(partial(report.render, result, form)), peers.get((kind, form))
            yield Row(f"{kind} as {form}", name, ours, f"{peer[0]}: {cost(peer[1])}" if peer else "")
    yield Row("summary for XCom", name, cost(lambda: json.dumps(report.summary(impact))))
    yield Row("page for XCom", name, cost(lambda: json.dumps(report.stored(impact))))


if __name__ == "__main__":
    print_table(measure())
