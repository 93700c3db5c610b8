"""Links and processes as plain values, whichever search found them."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

Direction = Literal["downstream", "upstream"]
Field = tuple[str, ...]
"""The path to one column or nested field. It is empty for a whole table."""

COPY, TRANSFORM = "copy", "transform"
#: Our word for each dependency type, by the service's number and by its name.
DEPENDENCIES: dict[int | str, str] = {1: COPY, "EXACT_COPY": COPY, 3: TRANSFORM, "OTHER": TRANSFORM}
_JOB_ID_KEYS = ("job_id", "bigquery_job_id")


class Entity(NamedTuple):
    """A table, or one field of it."""

    name: str
    field: Field = ()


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


class Stream(NamedTuple):
    """The answer of one streaming search. The service does not say when a limit cut it short."""

    links: list[Link]
    unreachable: list[str]
    """Locations that did not answer."""


def describe_process(name: str, display_name: str, attributes: Mapping[str, Any]) -> str:
    """Say in a few words what a process is."""
    job = next((attributes[key] for key in _JOB_ID_KEYS if attributes.get(key)), None)
    return f"BigQuery job {job}" if job else display_name or name
