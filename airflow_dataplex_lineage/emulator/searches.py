"""The three searches: one hop, the processes behind links, and the breadth-first stream."""

from __future__ import annotations

import collections
import json
import re
import zlib
from collections.abc import Iterator

from airflow_dataplex_lineage.emulator import messages, resources
from airflow_dataplex_lineage.emulator.call import Call
from airflow_dataplex_lineage.emulator.faults import Faults
from airflow_dataplex_lineage.emulator.store import RETENTION, Link, LinkFilter, Store, field_key
from airflow_dataplex_lineage.emulator.wire import ApiError, Json, require

_LINK_NAME = re.compile(r"projects/[^/]+/locations/[^/]+/links/p:0{17}([0-9a-f]{15})")
_LINKS_PER_CHUNK = 100
# name: (default, maximum)
_LIMITS = {"maxDepth": (5, 100), "maxResults": (1000, 10_000), "maxProcessPerLink": (0, 100)}

#: An FQN and a stored field, where ``None`` stands for every column.
_Node = tuple[str, str | None]


def retained(store: Store, faults: Faults) -> LinkFilter:
    """Return the filter that keeps every link that has not expired."""
    return LinkFilter(ended_since=store.time_ago(RETENTION) if faults.retention_from == "event" else "")


def _visible(call: Call) -> LinkFilter:
    return retained(call.store, call.faults)._replace(
        arrived_by=call.store.now() - call.faults.index_lag if call.faults.index_lag else None,
        hidden_projects=list(call.faults.denied_projects),
    )


def search_links(call: Call) -> Json:
    request = messages.SEARCH_LINKS(call.body)
    given = [key for key in ("source", "target", "sources", "targets") if key in request]
    require(len(given) == 1, "Exactly one of source, target, sources and targets is required.")
    entities = request[given[0]].get("entities", [request[given[0]]])
    require(len({entity["fullyQualifiedName"] for entity in entities}) == 1, "All entities must have the same FQN.")
    link_filter, end = _visible(call), given[0].removesuffix("s")

    def fetch(after: int, limit: int) -> list[tuple[int, Link]]:
        pages = (call.store.link_page(link_filter, call.location, end, entity, after, limit) for entity in entities)
        return sorted({link[0]: link for page in pages for link in page}.items())[:limit]

    found, more = call.page(request, 10, fetch)
    links = [
        {
            "name": f"projects/{project}/locations/{call.location}/links/p:{link[0]:032x}",
            **_render(call, link),
            "startTime": start_time,
            "endTime": end_time,
        }
        for *link, project, start_time, end_time in found
    ]
    return ({"links": links} if links else {}) | more


def search_link_processes(call: Call) -> Json:
    request = messages.SEARCH_LINK_PROCESSES(call.body)
    link_filter = _visible(call)
    processes: dict[int, Json] = {}
    for name in dict.fromkeys(request["links"]):
        require(re.fullmatch(r"projects/[^/]+/locations/[^/]+/links/[^/]+", name), f"{name[:200]!r} is no link name.")
        if match := _LINK_NAME.fullmatch(name):
            for key, process, start, end in call.store.link_processes(link_filter, int(match[1], 16), call.location):
                entry = processes.setdefault(key, {"process": process, "links": []})
                entry["links"].append({"link": name, "startTime": start, "endTime": end})
    found, more = call.page(
        request, 10, lambda after, limit: [item for item in sorted(processes.items()) if item[0] > after][:limit]
    )
    return ({"processLinks": found} if found else {}) | more


def search_streaming(call: Call) -> list[Json]:
    """Return the stream's chunks. Like the service, they do not say when a limit cut the search short."""
    request = messages.SEARCH_STREAMING(call.body)
    require(call.location in request["locations"], "locations: It must contain the location of parent.")
    require(request["direction"] != "SEARCH_DIRECTION_UNSPECIFIED", "The field direction is required.")
    limits = {}
    for name, (default, most) in _LIMITS.items():
        limits[name] = request.get("limits", {}).get(name) or default
        require(limits[name] <= most, f"limits: {name} is at most {most}.")
    link_filter = _filtered(_visible(call), request.get("filters", {}))
    locations = dict.fromkeys(request["locations"])
    reachable = [location for location in locations if location not in call.faults.unreachable_locations]

    chunks: list[Json] = []
    for depth, location, level in _walk(call.store, link_filter, reachable, request, limits):
        links = [_render(call, link) for link in level]
        for link, rendered in zip(level, links, strict=True):
            rendered["depth"], rendered["location"] = depth, location
            if limits["maxProcessPerLink"]:
                rendered["processes"] = _processes(call, link_filter, link[0], location, limits["maxProcessPerLink"])
        chunks += [{"links": links[at : at + _LINKS_PER_CHUNK]} for at in range(0, len(links), _LINKS_PER_CHUNK)]
    number = call.project if call.project.isdigit() else zlib.crc32(call.project.encode())
    if missed := [f"projects/{number}/locations/{location}" for location in locations if location not in reachable]:
        chunks.append({"unreachable": missed})
    return chunks or [{}]


def _filtered(link_filter: LinkFilter, filters: Json) -> LinkFilter:
    times = filters.get("timeRange", {})
    if len(times) > 1:
        raise ApiError("filters: At most one of startTime and endTime can be set.")
    return link_filter._replace(
        ended_since=max(link_filter.ended_since, times.get("startTime", "")),
        started_before=times.get("endTime", ""),
        only_projects=[project.removeprefix("projects/") for project in filters.get("projects", ())],
        dependencies=[messages.DEPENDENCY_TYPES[name] for name in filters.get("dependencyTypes", ())],
    )


def _walk(
    store: Store, link_filter: LinkFilter, locations: list[str], request: Json, limits: Json
) -> Iterator[tuple[int, str, list[Link]]]:
    """Yield a depth, a location and links found there, nearest first and each link once."""
    end, far_end = ("source", 3) if request["direction"] == "DOWNSTREAM" else ("target", 1)
    tables_only = request.get("filters", {}).get("entitySet") == "ENTITIES"
    frontier: list[_Node] = [
        (root["fullyQualifiedName"], None if root.get("field") == ["*"] else field_key(root))
        for root in request["rootCriteria"]["entities"]["entities"]
        if not (tables_only and root.get("field"))
    ]
    every_column = {fqn for fqn, field in frontier if field is None}
    expanded: set[_Node] = set()
    room = limits["maxResults"]
    for depth in range(1, limits["maxDepth"] + 1):
        by_field = collections.defaultdict(list)
        for node in frontier:
            if node not in expanded and not (node[1] and node[0] in every_column):
                expanded.add(node)
                by_field[node[1]].append(node[0])
        frontier = []
        for location in locations:
            level: list[Link] = []
            for field, fqns in by_field.items():
                level += store.links_from(link_filter, location, end, fqns, field, room - len(level))
            yield depth, location, level
            room -= len(level)
            if not room:
                return
            frontier += [(link[far_end], link[far_end + 1]) for link in level]


def _render(call: Call, link: Link) -> Json:
    _, source, source_field, target, target_field, dependencies = link
    rendered: Json = {"source": {"fullyQualifiedName": source}, "target": {"fullyQualifiedName": target}}
    if source_field:
        rendered["source"]["field"] = json.loads(source_field)
        rendered["target"]["field"] = json.loads(target_field)
        for name, number in messages.DEPENDENCY_TYPES.items():
            if number and str(number) in dependencies.split(","):
                info = {"dependencyType": call.enum(messages.DEPENDENCY_TYPES, name)}
                rendered.setdefault("dependencyInfo", []).append(info)
    return rendered


def _processes(call: Call, link_filter: LinkFilter, link_id: int, location: str, most: int) -> list[Json]:
    """Give only names, unless the field mask asks for the processes themselves."""
    found = [name for _, name, _, _ in call.store.link_processes(link_filter, link_id, location)[:most]]
    if any(path[:3] == ("links", "processes", "process") for path in call.mask):
        return [{"process": resources.render(call, call.store.get(name) or {})} for name in found]
    return [{"process": {"name": name}} for name in found]
