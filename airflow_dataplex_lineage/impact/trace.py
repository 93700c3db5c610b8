"""Exploring: the lineage around a name, and the source of each field of a table."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import COPY, TRANSFORM, Direction, Link
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import Fields, FieldSource, Gap, Trace, TracedLink
from airflow_dataplex_lineage.lineage.columns import ColumnLineage, folded
from airflow_dataplex_lineage.lineage.graph import Node
from airflow_dataplex_lineage.lineage.search import Limits, Search
from airflow_dataplex_lineage.lineage.tables import TableLineage
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import values

N = TypeVar("N")


def trace(
    connection: Connection,
    targets: Sequence[Target],
    *,
    direction: str = "downstream",
    depth: int | str | None = None,
    dependency: str | None = None,
    limits: Limits = Limits(),  # noqa: B008
) -> Trace:
    """Follow table links, or column links if the targets have columns. The ``since`` setting narrows by time.

    :param dependency: Follow only ``copy`` or only ``transform`` links, which only column links are.
    """
    way = _checked(targets, direction, dependency)
    depth = _read_depth(depth)
    search = Search(connection, Deadline(connection.settings.audit_timeout), limits=limits)
    since = connection.settings.cutoff()
    steps: Iterable[tuple[Node, Node, int, Link]]
    if targets[0].column:
        columns = ColumnLineage(search, targets, way, max_depth=depth, since=since)
        roots = columns.walk_from(targets)

        def onward(node: Node) -> Iterable[tuple[Node, Link]]:
            links = (link for link in columns.links_from(*node) if dependency in (None, link.dependency))
            return ((columns.ends(link)[1], link) for link in links)

        # A link may name a part of the field that led to it. It is shown under its own path.
        hopped = _steps(roots, onward, depth)
        steps = (((near[0], columns.ends(link)[0][1]), far, hops, link) for near, far, hops, link in hopped)
    else:
        pending = search.read_spool()
        tables = TableLineage(search, targets, way, pending=pending, max_depth=depth, since=since)
        tables.walk(names := [target.name for target in targets])
        found = _steps(names, lambda name: tables.links_from(name).items(), depth)
        steps = (((near, ()), (far, ()), hops, link) for near, far, hops, link in found)
    links: dict[tuple[Node, Node], TracedLink] = {}
    for near, far, hops, link in steps:
        source, target = (near, far) if way == "downstream" else (far, near)
        fields = ".".join(source[1]) or None, ".".join(target[1]) or None
        links.setdefault(
            (source, target), TracedLink(source[0], target[0], hops, *fields, link.dependency, link.last_seen)
        )
    ordered = sorted(links.values(), key=lambda row: (row.depth, *row[:2], row.source_field, row.target_field))
    return Trace(list(targets), way, ordered, search.gaps, {"lineage": search.describe()})


def _checked(targets: Sequence[Target], direction: str, dependency: str | None) -> Direction:
    with_column = {bool(target.column) for target in targets}
    if len(with_column) != 1:
        raise InputError("Give a trace at least one target, and either all with a column or all without.")
    if dependency not in (None, COPY, TRANSFORM):
        raise InputError(f"Cannot use dependency={dependency!r}. Choose copy or transform.")
    if dependency and with_column == {False}:
        raise InputError("Only column links have a dependency type. Name a column, or leave dependency out.")
    if direction not in ("downstream", "upstream"):
        raise InputError(f"Cannot trace in the direction {direction!r}. Choose downstream or upstream.")
    return "downstream" if direction == "downstream" else "upstream"


def _read_depth(depth: object) -> int | None:
    try:
        return None if depth is None else values.whole()(depth)
    except ValueError as error:
        raise InputError(f"Cannot use depth={depth!r}. {error} Leave it out for no limit.") from None


def _steps(
    roots: Sequence[N], onward: Callable[[N], Iterable[tuple[N, Link]]], max_depth: int | None
) -> Iterator[tuple[N, N, int, Link]]:
    """Yield each link once, breadth-first, with its near end, its far end and its depth."""
    depths = dict.fromkeys(roots, 0)
    queue = deque(depths)
    while queue:
        near = queue.popleft()
        for far, link in onward(near) if depths[near] != max_depth else ():
            yield near, far, depths[near] + 1, link
            if far not in depths:
                depths[far] = depths[near] + 1
                queue.append(far)


def fields(connection: Connection, targets: Sequence[Target], *, to_origin: bool = False) -> Fields:
    """Find the source fields of a table's fields: one hop back, or those with no source of their own.

    :param targets: One table, or some of its columns. A whole table means every field that has a link.
    """
    table = targets[0]
    search = Search(connection, Deadline(connection.settings.audit_timeout))
    depth = None if to_origin else 1
    lineage = ColumnLineage(search, [table], "upstream", max_depth=depth, since=connection.settings.cutoff())
    paths = [target.field for target in targets if target.column]
    if not paths:
        paths, complete = lineage.fields_of(table.name)
        if not (complete or search.gaps):
            why = "it has too many column links" if search.can_stream else "the streaming search is not served"
            reason = f"The fields of {table.name} could not all be listed, as {why}."
            search.note_gap("listing", Gap(reason, "Name them with --column."))
    lineage.walk([(table.name, path) for path in paths])
    paths = list({folded(table.name, path): path for path in paths}.values())
    rows = [row for path in paths for row in _sources(lineage, (table.name, path), depth)]
    return Fields(table.name, rows, to_origin, search.gaps, {"lineage": search.describe()})


def _sources(lineage: ColumnLineage, root: Node, depth: int | None) -> list[FieldSource]:
    # The state carries the dependency so far, so a field that is reached both ways is seen both ways.
    def onward(state: tuple[Node, str | None]) -> Iterable[tuple[tuple[Node, str | None], Link]]:
        for link in lineage.links_from(*state[0]):
            kinds = (state[1], link.dependency)
            yield (lineage.ends(link)[1], TRANSFORM if TRANSFORM in kinds else COPY if all(kinds) else None), link

    reached: dict[Node, FieldSource] = {}
    start: tuple[Node, str | None] = (root, COPY)
    for _, (node, kind), hops, _ in _steps([start], onward, depth):
        row = reached.setdefault(node, FieldSource(".".join(root[1]), node[0], ".".join(node[1]), kind, hops))
        if kind == TRANSFORM:
            reached[node] = row._replace(dependency=kind)

    def is_origin(node: Node) -> bool:
        return all(lineage.ends(link)[1] == node for link in lineage.links_from(*node))

    # Where every way back runs in a circle there is no origin, so all that was reached is shown.
    ends = [row for node, row in reached.items() if depth or is_origin(node)] or list(reached.values())
    return sorted(ends, key=lambda row: row[1:3]) or [FieldSource(".".join(root[1]), None, None, None, 0)]
