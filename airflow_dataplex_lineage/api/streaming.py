"""The streaming search: a breadth-first walk that the service does for us."""

from __future__ import annotations

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from airflow_dataplex_lineage.api import failures, replies, rest
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Direction, Entity, Stream, read_link
from airflow_dataplex_lineage.api.session import ApiSession

MAX_ROOTS = 20
MAX_DEPTH = 100
MAX_RESULTS = 10_000
MAX_PROCESSES_PER_LINK = 100
_METHOD = "search_lineage_streaming"
_DIRECTIONS = {"downstream": 1, "upstream": 2}
_TABLES_ONLY = 1
_CHUNK = {"links": list, "unreachable": list}


def search(
    connection: ApiSession,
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
    request: dict[str, Any] = {
        "locations": list(dict.fromkeys([parent.rpartition("/")[2], *locations])),
        "rootCriteria": {"entities": {"entities": [root.as_json() for root in roots]}},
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
    return rest.call(connection, _METHOD, parent, lambda reply: _read(reply, parent), deadline, body=body, query=query)


def _read(chunks: object, parent: str) -> Stream:
    if not isinstance(chunks, list):
        replies.checked(chunks, _CHUNK)  # If it holds an error, that says more.
        raise ValueError("it is not a stream of links")
    stream = Stream([], [])
    for chunk in chunks:
        if "error" in chunk:  # The status line has long gone out when a stream fails.
            raise failures.refusal(int(chunk["error"].get("code", 500)), json.dumps(chunk).encode(), _METHOD, parent)
        replies.checked(chunk, _CHUNK)
        stream.links.extend(map(read_link, chunk.get("links", ())))
        stream.unreachable.extend(place.rpartition("/")[2] for place in chunk.get("unreachable", ()))
    return stream
