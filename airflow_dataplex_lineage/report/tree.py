"""A result as a tree, which the text, Mermaid and HTML forms all draw."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from airflow_dataplex_lineage.impact.result import (
    CERTAIN,
    Consumer,
    Edge,
    Fields,
    Impact,
    SetAside,
    Trace,
    TracedLink,
)
from airflow_dataplex_lineage.names import Target, field_path
from airflow_dataplex_lineage.names.fields import MAX_FIELD_LENGTH
from airflow_dataplex_lineage.report.model import VERDICT_ORDER, Result, certain_first, target_verdicts

_Key = tuple[str, ...]
_LAST = 2


@dataclass(slots=True, eq=False)
class Node:
    """A place in the tree. A name that is reached along several edges has a place for each."""

    name: str
    column: str | None = None
    depth: int = 0
    found: Consumer | SetAside | Edge | TracedLink | None = None
    """The row of the result that put it here, if any did."""
    parent: Node | None = field(default=None, repr=False)
    first: Node | None = field(default=None, repr=False)
    """For a name that is reached again, the place that has its children."""
    children: list[Node] = field(default_factory=list, repr=False)
    urgency: int = _LAST
    """0 if it is or leads to a certain consumer, 1 for a possible one, and otherwise 2."""

    def __post_init__(self) -> None:
        if self.parent:
            self.parent.children.append(self)

    def __str__(self) -> str:
        return str(Target(self.name, self.column)) if self.column else self.name


def tree(result: Result) -> list[Node]:
    """Return every node, each after its parent. In an audit, the branches with certain consumers come first.

    The roots are the targets, at depth zero, and any name that the result leads on from without saying how it was
    reached.
    """
    if isinstance(result, Impact):
        return _impact_tree(result)
    if isinstance(result, Fields):
        roots = (Target(result.table, name) for name in dict.fromkeys(source.field for source in result.sources))
        return _link_tree(roots, result.links, upstream=True)
    return _link_tree(result.targets, result.links, upstream=result.direction == "upstream")


def reached(nodes: list[Node]) -> list[Node]:
    """Return each node once, without the targets."""
    return [node for node in nodes if node.depth and not node.first]


def flows_outwards(result: Result) -> bool:
    """Tell whether data flows from the roots of the tree to its leaves."""
    return isinstance(result, Impact) or (isinstance(result, Trace) and result.direction == "downstream")


def _impact_tree(impact: Impact) -> list[Node]:
    roots: dict[str, Node] = {}
    for target, verdict in target_verdicts(impact).items():
        root = roots.setdefault(target.name, Node(target.name, urgency=VERDICT_ORDER[verdict]))
        root.column = ", ".join(filter(None, (root.column, target.column))) or None
    nodes = _along_paths(list(roots.values()), [*certain_first(impact), *impact.set_aside])
    _pass_urgency_up(nodes)
    repeats = _other_edges(nodes, roots, impact.edges)
    _pass_urgency_up(nodes + repeats if repeats else [])
    by_urgency = attrgetter("urgency")
    for node in nodes:
        if len(node.children) > 1:
            node.children.sort(key=by_urgency)
    return sorted(nodes, key=by_urgency) + repeats


def _along_paths(roots: list[Node], rows: list[Consumer | SetAside]) -> list[Node]:
    """Hang each row under its ``via``."""
    waiting: dict[str, list[Consumer | SetAside]] = defaultdict(list)
    for row in rows:
        waiting[row.via].append(row)

    def with_descendants(nodes: list[Node]) -> list[Node]:
        for parent in nodes:
            for row in waiting.pop(parent.name, ()):
                urgency = _LAST if isinstance(row, SetAside) else int(row.certainty != CERTAIN)
                nodes.append(Node(row.name, None, row.depth, row, parent, urgency=urgency))
        return nodes

    nodes = with_descendants(roots)
    for row in sorted(rows, key=attrgetter("depth")) if waiting else ():
        if row.via in waiting:  # An excerpt has left out the step before it.
            nodes += with_descendants([Node(row.via, depth=max(row.depth - 1, 0))])
    return nodes


def _other_edges(nodes: list[Node], roots: dict[str, Node], edges: list[Edge]) -> list[Node]:
    """Add a repeated node for each edge that is on no consumer's own path."""
    # A target that stays can also be a consumer of another. Edges leave the former, and arrive at the latter.
    arrivals = {node.name: node for node in nodes} if edges else {}
    repeats = []
    for edge in edges:
        parent, first = roots.get(edge.source) or arrivals.get(edge.source), arrivals.get(edge.consumer)
        if parent and first and first.parent is not parent and edge.source != edge.consumer:
            urgency = max(first.urgency, int(edge.certainty != CERTAIN)) if edge.certainty and first.parent else _LAST
            repeats.append(Node(first.name, first.column, parent.depth + 1, edge, parent, first, urgency=urgency))
    return repeats


def _pass_urgency_up(nodes: list[Node]) -> None:
    for node in reversed(nodes):
        if node.parent and node.urgency < node.parent.urgency:
            node.parent.urgency = node.urgency


def _link_tree(targets: Iterable[Target], links: list[TracedLink], *, upstream: bool) -> list[Node]:
    nodes: list[Node] = []
    placed: dict[_Key, Node] = {}
    # A link may lead on from a record that holds the field reached, or from a part of that field.
    held: dict[_Key, Node] = {}

    def add(node: Node) -> Node:
        own, *records = _keys(node.name, node.column)
        node.first = placed.get(own)
        placed.setdefault(own, node)
        for record in records:
            held.setdefault(record, node)
        nodes.append(node)
        return node

    for target in targets:
        add(Node(target.name, target.column))
    for link in links:
        near, far = (link.source, link.source_field), (link.target, link.target_field)
        if upstream:
            near, far = far, near
        own, *records = _keys(*near)
        if own not in placed:
            relative = next((placed[record] for record in records if record in placed), held.get(own))
            add(Node(*near, link.depth - 1, parent=relative))
        add(Node(*far, link.depth, link, placed[own]))
    return nodes


def _keys(name: str, column: str | None) -> list[_Key]:
    """Identify a node, and then each record that its column is a part of."""
    if not column:
        return [(name,)]
    column = column.lower() if name.startswith("bigquery:") else column
    if column.isidentifier() and len(column) <= MAX_FIELD_LENGTH:  # Most are, and splitting is the slow part.
        return [(name, column)]
    path = field_path(column)
    return [(name, *path[:length]) for length in range(len(path), 0, -1)]
