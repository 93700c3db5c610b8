"""The streaming search: a breadth-first walk that the service does for us."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from airflow_dataplex_lineage.api import failures, wire
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import DEPENDENCIES, Direction, Entity, Link, Stream, describe_process

MAX_ROOTS = 20
MAX_DEPTH = 100
MAX_RESULTS = 10_000
MAX_PROCESSES_PER_LINK = 100
_METHOD = "search_lineage_streaming"
_DIRECTIONS = {"downstream": 1, "upstream": 2}
_TABLES_ONLY = 1


def search(
    connection: Connection,
    parent: str,
    roots: Sequence[Entity],
    *,
    direction: Direction,
    locations: Sequence[str],
    deadline: Deadline,
    max_depth: int = MAX_DEPTH,
    max_results: int = MAX_RESULTS,
    processes_per_link: int = 0,
    since: datetime | None = None,
) -> Stream:
    """Search from up to 20 roots. A root's field may be ``("*",)``, for all of its columns."""
    entities = [{"fullyQualifiedName": name, **({"field": list(field)} if field else {})} for name, field in roots]
    request: dict[str, Any] = {
        "locations": list(dict.fromkeys([parent.rpartition("/")[2], *locations])),
        "rootCriteria": {"entities": {"entities": entities}},
        "direction": _DIRECTIONS[direction],
        "limits": {"maxDepth": max_depth, "maxResults": max_results},
    }
    query = {}
    if not any(root.field for root in roots):
        request["filters"] = {"entitySet": _TABLES_ONLY}
    if since:
        start = since.astimezone(UTC).isoformat().replace("+00:00", "Z")
        request.setdefault("filters", {})["timeRange"] = {"startTime": start}
    if processes_per_link:
        request["limits"]["maxProcessPerLink"] = processes_per_link
        query["fields"] = "links,links.processes.process,unreachable"  # A mask without `unreachable` would hide it.
    body = json.dumps(request).encode()
    return wire.post(connection, _METHOD, parent, body, query, deadline, lambda answer: _read(answer, parent))


def _read(answer: bytes, parent: str) -> Stream:
    chunks = json.loads(answer)
    if not isinstance(chunks, list):
        raise ValueError("the answer is not a stream of links")
    stream = Stream([], [])
    for chunk in chunks:
        if "error" in chunk:  # The status line has long gone out when a stream fails.
            raise failures.refusal(chunk["error"].get("code", 500), json.dumps(chunk).encode(), _METHOD, parent)
        stream.links.extend(map(_link, chunk.get("links", ())))
        stream.unreachable.extend(place.rpartition("/")[2] for place in chunk.get("unreachable", ()))
    return stream


def _link(link: dict[str, Any]) -> Link:
    source, target = link["source"], link["target"]
    names = source["fullyQualifiedName"], target["fullyQualifiedName"]
    if not (source.get("field") or link.get("processes")):  # Nearly every link, ten thousand at a time.
        return Link(names[0], names[1], (), (), None, None, (), "", link.get("depth", 0))
    processes = [entry.get("process", {}) for entry in link.get("processes", ())]
    return Link(
        *names,
        tuple(source.get("field", ())),
        tuple(target.get("field", ())),
        dependency_of([info.get("dependencyType", 0) for info in link.get("dependencyInfo", ())]),
        processes=tuple(
            describe_process(process.get("name", ""), process.get("displayName", ""), process.get("attributes", {}))
            for process in processes
        ),
        depth=link.get("depth", 0),
    )


def dependency_of(types: Sequence[int | str]) -> str | None:
    """Sum up a link's dependency types: it is a copy only if nothing ever transformed it."""
    return max((DEPENDENCIES[kind] for kind in types if kind in DEPENDENCIES), default=None)
