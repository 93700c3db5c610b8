"""What the spools hold: lineage that the service does not know yet, and that an audit must still count."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.delivery.entry import NO_LINKS, Entry, file_name, links_of
from airflow_dataplex_lineage.delivery.spool import REFUSED, WAITING, Spool, all_spools
from airflow_dataplex_lineage.errors import ServiceError

_READERS = 32


class Backlog(NamedTuple):
    """What one spool holds."""

    where: str
    waiting: int
    refused: int
    bytes: int
    oldest_seconds: float | None
    """How long its oldest entry has been there."""


def pending_links(connection: Connection, deadline: Deadline) -> Iterator[Link]:
    """Yield, once each, the table links that wait or were refused in any spool of this installation.

    Call it before searching the service: an entry that is sent between the two is then seen at least once.

    :raises ServiceError: A spool or an entry cannot be read. The links that could be read have been yielded.
    """
    found: dict[tuple[str, str], dict[str, str]] = {}
    errors: list[Exception] = []
    for spool in all_spools(connection):
        for entry in _entries(spool, deadline, errors):
            for pair in itertools.product(entry.sources, entry.targets):
                seen = found.setdefault(pair, {})
                seen[entry.process] = max(entry.time, seen.get(entry.process, ""))
    for (source, target), seen in found.items():
        yield Link(source, target, last_seen=datetime.fromisoformat(max(seen.values())), processes=tuple(sorted(seen)))
    if errors:
        raise errors[0]


def _entries(spool: Spool, deadline: Deadline, errors: list[Exception]) -> Iterator[Entry]:
    """A task repeats the same links run after run, so only the newest entry of each kind is read."""

    def newest(keys: list[str]) -> Entry | None:
        for key in sorted(keys, key=file_name, reverse=True):
            try:
                if not deadline.left():
                    raise deadline.missed(f"reading the spool {spool.where}")
                if entry := spool.read(key, deadline):
                    return entry
            except ServiceError as error:
                errors[:] = errors[:1] or [error]
        return None

    # Waiting entries are read first, so that one which is refused meanwhile is met in its new place.
    for area in (WAITING, REFUSED):
        alike: dict[str, list[str]] = {}
        try:
            for stored in spool.scan(area, deadline):
                if (links := links_of(stored.name)) != NO_LINKS:
                    alike.setdefault(links, []).append(stored.name)
        except ServiceError as error:
            errors.append(error)
            return
        with ThreadPoolExecutor(_READERS) as pool:
            yield from filter(None, (pool.map if spool.is_remote else map)(newest, alike.values()))


def backlog(connection: Connection, deadline: Deadline) -> list[Backlog]:
    """Count what each spool of this installation holds.

    :raises ServiceError: A spool cannot be listed.
    """
    return [_count(spool, deadline) for spool in all_spools(connection)]


def _count(spool: Spool, deadline: Deadline) -> Backlog:
    counts, size, oldest = {WAITING: 0, REFUSED: 0}, 0, time.time()
    for area in counts:
        for stored in spool.scan(area, deadline):
            counts[area] += 1
            size, oldest = size + stored.size, min(oldest, stored.saved)
    age = time.time() - oldest if any(counts.values()) else None
    return Backlog(spool.where, counts[WAITING], counts[REFUSED], size, age)
