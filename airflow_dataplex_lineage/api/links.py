"""Links and processes as plain values, whichever search found them."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

Direction = Literal["downstream", "upstream"]
Field = tuple[str, ...]
"""The path to one column or nested field. It is empty for a whole table."""

COPY, TRANSFORM = "copy", "transform"
#: Our word for each dependency type, by the service's number and by its name.
DEPENDENCIES: dict[int | str, str] = {1: COPY, "EXACT_COPY": COPY, 3: TRANSFORM, "OTHER": TRANSFORM}
#: Starts the description of a process that BigQuery made for one of its jobs.
BIGQUERY_JOB = "BigQuery job "
_JOB_ID_KEYS = ("job_id", "bigquery_job_id")


class Entity(NamedTuple):
    """A table, or one field of it."""

    name: str
    field: Field = ()

    def as_json(self) -> dict[str, object]:
        """Return it as a search request names it."""
        return {"fullyQualifiedName": self.name, **({"field": list(self.field)} if self.field else {})}


class Link(NamedTuple):
    """Data flows from ``source`` to ``target``. A column link has a field on both ends."""

    source: str
    target: str
    source_field: Field = ()
    target_field: Field = ()
    dependency: str | None = None
    """``copy`` or ``transform``, on column links."""
    last_seen: datetime | None = None
    """The streaming search gives no times."""
    processes: tuple[str, ...] = ()
    """What made the link, in words: a DAG, or a BigQuery job. Filled in only where it was asked for."""
    name: str = ""
    """The resource name, which only the paged search gives."""
    depth: int = 0
    """Hops from the nearest root, which only the streaming search gives."""
    first_seen: datetime | None = None
    """The time of its first event. Like ``last_seen``, the streaming search does not give it."""


class Stream(NamedTuple):
    """The answer of one streaming search. The service does not say when a limit cut it short."""

    links: list[Link]
    unreachable: list[str]
    """Locations that did not answer."""


def read_link(link: dict[str, Any]) -> Link:
    """Read a link in the JSON of either search. One of the wrong shape raises ``ValueError`` or the like."""
    source, target, depth = link["source"], link["target"], link.get("depth", 0)
    names = source["fullyQualifiedName"], target["fullyQualifiedName"]
    if not (type(names[0]) is type(names[1]) is str and all(names) and type(depth) is int):
        raise ValueError("it holds a link without two names")
    if not ("field" in source or "processes" in link or "name" in link):  # Nearly every link of a large stream.
        return Link(names[0], names[1], (), (), None, None, (), "", depth)
    types = [info.get("dependencyType", 0) for info in link.get("dependencyInfo", ())]
    processes = [entry.get("process", {}) for entry in link.get("processes", ())]
    first, last = (_time(link.get(key)) for key in ("startTime", "endTime"))
    return Link(
        *names,
        _field(source),
        _field(target),
        # It is a copy only if nothing ever transformed it.
        max((DEPENDENCIES[kind] for kind in types if kind in DEPENDENCIES), default=None),
        last or first,
        tuple(
            describe_process(process.get("name", ""), process.get("displayName", ""), process.get("attributes", {}))
            for process in processes
        ),
        str(link.get("name", "")),
        depth,
        first,
    )


def _time(text: str | None) -> datetime | None:
    return None if text is None else datetime.fromisoformat(text).astimezone(UTC)


def _field(entity: dict[str, Any]) -> Field:
    path = entity.get("field", [])
    if not isinstance(path, list) or not all(isinstance(part, str) for part in path):
        raise ValueError("it holds a field path that is no list of names")
    return tuple(path)


def describe_process(name: str, display_name: str, attributes: Mapping[str, Any]) -> str:
    """Say in a few words what a process is."""
    job = next((attributes[key] for key in _JOB_ID_KEYS if attributes.get(key)), None)
    return f"{BIGQUERY_JOB}{job}" if job else display_name or name
