"""Writes links as the service's own lineage events. The operators, the import and the transport all come here."""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from airflow_dataplex_lineage.api.client import MAX_LINKS_PER_EVENT, LineageApi, Timeout
from airflow_dataplex_lineage.api.links import COPY, TRANSFORM, Link
from airflow_dataplex_lineage.api.retry import CALL_TIMEOUT
from airflow_dataplex_lineage.errors import ServiceError

#: Any other source type is billed as premium processing.
ORIGIN = {"source_type": "CUSTOM", "name": "airflow-dataplex-lineage"}
_DEPENDENCY_TYPES = {COPY: 1, TRANSFORM: 3}


def digest(*parts: object) -> str:
    """Return 32 hex digits that are the same wherever and whenever the parts are."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def resource_id(readable: str, *identity: object) -> str:
    """Return an id that depends on all of its arguments, and starts with what an id may hold of the first."""
    words = "-".join(re.findall(r"[A-Za-z0-9_]+", readable))[:100]
    return f"{words}-{digest(readable, *identity)}".removeprefix("-")


def distinct(links: Iterable[Link]) -> list[Link]:
    """Return each link once, in a fixed order. One that is both copied and transformed is transformed."""
    found: list[Link] = []
    for link in sorted(links, key=lambda link: (*link[:4], link.dependency or "")):
        if found and found[-1][:4] == link[:4]:
            found.pop()
        found.append(link)
    return found


def batches(links: Sequence[Link]) -> Iterator[Sequence[Link]]:
    """Cut links into what one event may hold."""
    return (links[start : start + MAX_LINKS_PER_EVENT] for start in range(0, len(links), MAX_LINKS_PER_EVENT))


def is_new(create: Callable[[], object]) -> bool:
    """Create something under an id of ours, and tell whether it was not there before."""
    try:
        create()
    except ServiceError as error:
        if error.status != 409 or error.transient:
            raise
        return False
    return True


def record_links(
    api: LineageApi, run: str, links: Sequence[Link], when: datetime, timeout: Timeout = CALL_TIMEOUT
) -> None:
    """Record one batch of links under a run that exists.

    The ids come from the run, the time and the links. The same call again adds nothing, however long the service
    remembers request ids, and a call with other links is never mistaken for it.
    """
    identifier = digest(run, when.timestamp(), [link[:5] for link in links])
    event = {
        "name": f"{run}/lineageEvents/{identifier}",
        "start_time": when,
        "end_time": when,
        "links": list(map(_event_link, links)),
    }
    request_id = str(uuid.UUID(identifier, version=4))
    is_new(lambda: api.create_lineage_event(run, event, request_id=request_id, timeout=timeout))


def _event_link(link: Link) -> dict[str, Any]:
    message: dict[str, Any] = {
        "source": {"fully_qualified_name": link.source, "field": link.source_field},
        "target": {"fully_qualified_name": link.target, "field": link.target_field},
    }
    if link.dependency:
        message["dependency_info"] = {"dependency_type": _DEPENDENCY_TYPES[link.dependency]}
    return message
