"""The ``trace`` and ``fields`` searches: the lineage around a name, and the source of each field of a table."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC
from typing import TypeVar, get_args

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import COPY, TRANSFORM, Direction, Link
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import Fields, FieldSource, Gap, Trace, TracedLink
from airflow_dataplex_lineage.lineage.columns import ColumnLineage, folded
from airflow_dataplex_lineage.lineage.graph import Node
from airflow_dataplex_lineage.lineage.search import Limits, Search
from airflow_dataplex_lineage.lineage.tables import TableLineage
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import values

N = TypeVar("N")
_Hop = tuple[Node, Node, int, Link]
"""A link that was followed, after its near end, its far end and its depth."""
# Times cost a call for each table, so only this many of the nearest get their links' times and processes.
_MOST_DETAILED_TABLES = 40


def trace(
    connection: ApiSession,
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
    spooled: Sequence[Link] = ()
    hops: list[_Hop]
    if targets[0].column:
        columns = ColumnLineage(search, targets, way, max_depth=depth, since=since)
        hops = list(_column_hops(columns, columns.walk_from(targets), depth, dependency))
        tables = TableLineage(search, targets, way, max_depth=1)
    else:
        spooled = search.read_spool()
        tables = TableLineage(search, targets, way, pending=spooled, max_depth=depth, since=since)
        tables.walk(names := [target.name for target in targets])
        found = _steps(names, lambda name: tables.links_from(name).items(), depth)
        hops = [((near, ()), (far, ()), number, link) for near, far, number, link in found]
    gaps, searched = _gaps(search, targets, hops, spooled), _searched(search, depth, dependency)
    return Trace(list(targets), way, _traced_links(hops, way, tables), gaps, searched)


def _column_hops(
    columns: ColumnLineage, roots: Sequence[Node], depth: int | None, dependency: str | None = None
) -> Iterator[_Hop]:
    def onward(node: Node) -> Iterable[tuple[Node, Link]]:
        links = (link for link in columns.links_from(*node) if dependency in (None, link.dependency))
        return ((columns.ends(link)[1], link) for link in links)

    # A link may name a part of the field that led to it. It is shown under its own path.
    for near, far, number, link in _steps(roots, onward, depth):
        yield (near[0], columns.ends(link)[0][1]), far, number, link


def _traced_links(hops: Sequence[_Hop], way: Direction, tables: TableLineage) -> list[TracedLink]:
    """Return each link once, with its time and processes. A column link gets those of its tables' link."""
    nearest = list(dict.fromkeys(near[0] for near, *_ in hops))[:_MOST_DETAILED_TABLES]
    tables.walk(name for name in nearest if not tables.reaches(name))
    tables.add_times(nearest)
    tables.add_processes(nearest)
    details = {name: tables.links_from(name) for name in nearest}
    links: dict[tuple[Node, Node], TracedLink] = {}
    for near, far, number, link in hops:
        source, target = (near, far) if way == "downstream" else (far, near)
        fields = ".".join(source[1]) or None, ".".join(target[1]) or None
        detailed = details.get(near[0], {}).get(far[0], link)
        seen = link.last_seen or detailed.last_seen
        row = TracedLink(source[0], target[0], number, *fields, link.dependency, seen, detailed.processes)
        links.setdefault((source, target), row)
    return sorted(links.values(), key=lambda row: (row.depth, *row[:2], row.source_field, row.target_field))


def _gaps(search: Search, targets: Sequence[Target], hops: Sequence[_Hop], spooled: Sequence[Link] = ()) -> list[Gap]:
    """Return the search's gaps. The service answers "no links" for a typo too, so an unknown name is one as well."""
    first = [near for near, _, number, _ in hops if number == 1]
    linked = {name for name, _ in first} | {(name, folded(name, field)[0]) for name, field in first if field}
    unknown = [t for t in targets if ((t.name, folded(t.name, t.field)[0]) if t.column else t.name) not in linked]
    for way in get_args(Direction):
        if unknown and not search.gaps:
            unknown = _without_links(search, unknown, way, spooled)
    if search.gaps:  # After a failed search, "it has no link" would point the user at the wrong cause.
        return search.gaps
    why = f"it has no link in either direction in {', '.join(search.locations)}"
    remedy = "Check its spelling and letter case, the location, and that this account may read its project."
    return [Gap(f"Lineage does not know {target}: {why}.", remedy, target=target.name) for target in unknown]


def _without_links(search: Search, targets: list[Target], way: Direction, spooled: Sequence[Link]) -> list[Target]:
    """Return the targets that have no link of any age in one direction."""
    tables, columns = (
        TableLineage(search, [], way, pending=spooled, max_depth=1),
        ColumnLineage(search, [], way, max_depth=1),
    )
    tables.walk(target.name for target in targets if not target.column)
    targets = [target for target in targets if target.column or not tables.has_own_link(target.name)]
    columns.list_tables(target.name for target in targets)
    columns.walk_from(targets)
    return [
        t for t in targets if not any(columns.links_from(t.name, t.field) if t.column else columns.links_of(t.name))
    ]


def _searched(search: Search, depth: int | None = None, dependency: str | None = None) -> dict[str, dict[str, object]]:
    """Say what was searched, with every filter in force."""
    described, since = search.describe(), search.settings.cutoff()
    filters = [f"up to depth {depth:,}"] if depth else []
    filters += [f"only {dependency} links"] if dependency else []
    if since:
        filters.append(f"only links seen since {since.astimezone(UTC):%Y-%m-%d %H:%M} UTC")
        described["covers"] = "the projects that this account may read, and at most the 30 days that the service keeps"
    return {"lineage": described | ({"filters": filters} if filters else {})}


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


def fields(connection: ApiSession, targets: Sequence[Target], *, to_origin: bool = False) -> Fields:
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
    hops = list(_column_hops(lineage, [(table.name, path) for path in paths], depth))
    gaps, searched = _gaps(search, targets, hops), _searched(search)
    links = _traced_links(hops, "upstream", TableLineage(search, [table], "upstream", max_depth=1))
    return Fields(table.name, rows, to_origin, gaps, searched, links)


def _sources(lineage: ColumnLineage, root: Node, depth: int | None) -> list[FieldSource]:
    # The state carries the dependency so far, so a field that is reached both ways is seen both ways.
    def onward(state: tuple[Node, str | None]) -> Iterable[tuple[tuple[Node, str | None], Link]]:
        for link in lineage.links_from(*state[0]):
            kinds = (state[1], link.dependency)
            yield (lineage.ends(link)[1], TRANSFORM if TRANSFORM in kinds else COPY if all(kinds) else None), link

    reached: dict[Node, FieldSource] = {}
    start: tuple[Node, str | None] = (root, COPY)
    before: dict[Node, Node] = {}
    for (near, _), (node, kind), hops, _ in _steps([start], onward, depth):
        before.setdefault(node, near)
        row = reached.setdefault(node, FieldSource(".".join(root[1]), node[0], ".".join(node[1]), kind, hops))
        if kind == TRANSFORM:
            reached[node] = row._replace(dependency=kind)

    def is_origin(node: Node) -> bool:
        return all(lineage.ends(link)[1] == node for link in lineage.links_from(*node))

    def through(node: Node) -> tuple[str, ...]:
        between = []
        while (node := before[node]) != root:
            between.append(".".join([node[0], *node[1]]))
        return tuple(reversed(between))

    # Where every way back runs in a circle there is no origin, so all that was reached is shown.
    ends = [node for node in reached if depth or is_origin(node)] or list(reached)
    rows = [reached[node]._replace(through=through(node)) for node in ends]
    return sorted(rows, key=lambda row: row[1:3]) or [FieldSource(".".join(root[1]), None, None, None, 0)]
