"""What every form draws from: a result's counts, and the result as a tree."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from airflow_dataplex_lineage.impact.result import (
    CERTAIN,
    Consumer,
    Fields,
    FieldSource,
    Impact,
    SetAside,
    Trace,
    TracedLink,
)
from airflow_dataplex_lineage.names import Target, field_path

Result = Impact | Trace | Fields
_Key = tuple[str, ...]
LISTS = ("targets", "consumers", "set_aside", "gaps", "writers", "waivers", "notes", "drop_order")
"""The parts of an audit that grow with its input."""


@dataclass(frozen=True)
class Excerpt(Impact):
    """The first part of an audit. It has the verdict of the whole, and remembers the counts of the whole."""

    totals: dict[str, int] = field(default_factory=dict)


def counts(impact: Impact) -> dict[str, int]:
    """Count each list of the whole audit, and its certain, possible and direct consumers."""
    if isinstance(impact, Excerpt):
        return impact.totals
    certain = sum(consumer.certainty == CERTAIN for consumer in impact.consumers)
    return {part: len(getattr(impact, part)) for part in LISTS} | {
        "certain": certain,
        "possible": len(impact.consumers) - certain,
        "direct": sum(consumer.depth == 1 for consumer in impact.consumers),
    }


def cut(impact: Impact) -> dict[str, int]:
    """Count the entries that each list of an excerpt leaves out."""
    totals = counts(impact)
    return {part: missing for part in LISTS if (missing := totals[part] - len(getattr(impact, part)))}


@dataclass(slots=True, eq=False)
class Node:
    """A place in the tree."""

    name: str
    column: str | None = None
    depth: int = 0
    found: Consumer | SetAside | TracedLink | FieldSource | None = None
    """The consumer, set-aside node or link that put it here, if any did."""
    parent: Node | None = field(default=None, repr=False)
    first: Node | None = field(default=None, repr=False)
    """For a node that is reached again, the place where it is expanded."""
    children: list[Node] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        if self.parent:
            self.parent.children.append(self)

    def __str__(self) -> str:
        return str(Target(self.name, self.column))


def tree(result: Result) -> list[Node]:
    """Return every node, each after its parent, and each expanded once: on a shortest path.

    The roots are the targets, and any step that the result leads on from without saying how it was reached.
    Only those have a depth above zero.
    """
    if isinstance(result, Impact):
        return _impact_tree(result)
    return _trace_tree(result) if isinstance(result, Trace) else list(_fields_tree(result))


def reached(nodes: list[Node]) -> list[Node]:
    """Return each node once, without the targets."""
    return [node for node in nodes if node.depth and not node.first]


def flows_outwards(result: Result) -> bool:
    """Tell whether data flows from the roots of the tree to its leaves."""
    return isinstance(result, Impact) or (isinstance(result, Trace) and result.direction == "downstream")


def _impact_tree(impact: Impact) -> list[Node]:
    columns: dict[str, list[str]] = {}
    for target in impact.targets:
        columns.setdefault(target.name, []).extend([target.column] if target.column else [])
    roots = {name: Node(name, ", ".join(names) or None) for name, names in columns.items()}
    # Apart from the roots, since one target may also be listed as the consumer of another.
    placed: dict[str, Node] = {}
    nodes = list(roots.values())
    entries: list[Consumer | SetAside] = [*impact.consumers, *impact.set_aside]
    for entry in sorted(entries, key=lambda entry: entry.depth):
        parent = (placed.get(entry.via) if entry.depth > 1 else None) or roots.get(entry.via) or placed.get(entry.via)
        if parent is None:
            parent = roots[entry.via] = Node(entry.via, depth=max(entry.depth - 1, 0))
            nodes.append(parent)
        nodes.append(Node(entry.name, None, entry.depth, entry, parent))
        placed.setdefault(entry.name, nodes[-1])
    return nodes


def _trace_tree(trace: Trace) -> list[Node]:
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

    for target in trace.targets:
        add(Node(target.name, target.column))
    for link in trace.links:
        near, far = (link.source, link.source_field), (link.target, link.target_field)
        if trace.direction == "upstream":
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
    path = field_path(column.lower() if name.startswith("bigquery:") else column)
    return [(name, *path[:length]) for length in range(len(path), 0, -1)]


def _fields_tree(fields: Fields) -> Iterator[Node]:
    roots = {source.field: Node(fields.table, source.field) for source in fields.sources}
    yield from roots.values()
    for source in fields.sources:
        if source.source_table:
            yield Node(source.source_table, source.source_field, source.depth, source, roots[source.field])
