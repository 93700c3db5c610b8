"""What the spools hold: lineage that the service does not know yet, and that an audit must still count."""

from __future__ import annotations

import contextlib
import itertools
import json
import time
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.api.replies import MALFORMED
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.delivery.entry import NO_LINKS, file_name, links_digest, links_of, summary_in, time_of
from airflow_dataplex_lineage.delivery.spool import REFUSED, WAITING, Spool, all_spools
from airflow_dataplex_lineage.errors import ServiceError

_READERS = 32
_CACHE_FORMAT = 1
_WORTH_CACHING = 4


class _Group(NamedTuple):
    """Entries with the same process and links. A task repeats its links run after run."""

    summary: bytes
    first: datetime
    last: datetime


class Backlog(NamedTuple):
    """What one spool holds."""

    where: str
    waiting: int
    refused: int
    bytes: int
    oldest_seconds: float | None
    """How long its oldest entry has been there."""


def pending_links(connection: ApiSession, deadline: Deadline) -> Iterator[Link]:
    """Yield, once each, the table links that wait or were refused in any spool of this installation.

    Call it before searching the service: an entry that is sent between the two is then seen at least once.

    :raises ServiceError: A spool or an entry cannot be read. The links that could be read have been yielded.
    """
    found: dict[tuple[str, str], Link] = {}
    errors: list[ServiceError] = []
    for spool in all_spools(connection):
        try:
            # Waiting entries come first, so that one which is refused meanwhile is met in its new place.
            for group in itertools.chain.from_iterable(_groups(spool, a, deadline, errors) for a in (WAITING, REFUSED)):
                _add_links(group, found)
        except ServiceError as error:
            errors.append(error)
    yield from found.values()
    if errors:
        raise errors[0]


def _add_links(group: _Group, found: dict[tuple[str, str], Link]) -> None:
    process, sources, targets = json.loads(group.summary)
    for pair in itertools.product(sources, targets):
        first, last, processes = group.first, group.last, [process]
        if (known := found.get(pair)) and known.first_seen and known.last_seen:
            first, last = min(first, known.first_seen), max(last, known.last_seen)
            processes = sorted({process, *known.processes})
        found[pair] = Link(*pair, last_seen=last, first_seen=first, processes=tuple(processes))


def _groups(spool: Spool, area: str, deadline: Deadline, errors: list[ServiceError]) -> list[_Group]:
    """Summarise an area, reading as few entries as possible.

    In a bucket, most names hold their summary. For the others, which are very large or were written by an earlier
    release, one entry of each group is read, and the summaries are cached for the next audit.
    """
    alike: dict[str, list[str]] = {}
    for file in spool.scan(area, deadline):
        if (digest := links_of(file.name)) != NO_LINKS:
            alike.setdefault(digest, []).append(file.name)
    named = {digest: summary for digest, keys in alike.items() if (summary := summary_in(max(keys, key=len)))}
    unnamed = alike.keys() - named.keys()
    use_cache = spool.is_remote and len(unnamed) > _WORTH_CACHING
    known = named | (_read_cache(spool, area, deadline) if use_cache else {})

    def summarise(digest: str) -> _Group | None:
        keys = sorted(alike[digest], key=file_name, reverse=True)
        first, last = time_of(keys[-1]), time_of(keys[0])
        if digest in known and first and last:
            return _Group(known[digest], first, last)
        for key in keys:
            try:
                if entry := spool.read(key, deadline):
                    when = datetime.fromisoformat(entry.time)
                    return _Group(entry.summary, first or when, when)
            except ServiceError as error:
                errors[:] = errors[:1] or [error]
        return None

    if spool.is_remote:
        groups = map_in_threads(summarise, alike, _READERS if unnamed - known.keys() else 1)
    else:
        groups = deadline.run(lambda: [*map(summarise, alike)], f"reading the spool {spool.where}") if alike else []
    if use_cache and len(unnamed - known.keys()) > _WORTH_CACHING:
        summaries = [group.summary for digest, group in zip(alike, groups, strict=True) if group and digest in unnamed]
        _write_cache(spool, area, summaries, deadline)
    return [group for group in groups if group]


def _read_cache(spool: Spool, area: str, deadline: Deadline) -> dict[str, bytes]:
    """Summaries are found by their own digest, so a stale or damaged cache can only cause more reads."""
    try:
        cache = json.loads(spool.storage.read(f"{area}-summaries.json", deadline) or b"")
        summaries = [text.encode() for text in cache["summaries"]] if cache["format"] == _CACHE_FORMAT else []
    except (ServiceError, *MALFORMED):
        return {}
    return {links_digest(summary): summary for summary in summaries}


def _write_cache(spool: Spool, area: str, summaries: list[bytes], deadline: Deadline) -> None:
    cache = {"format": _CACHE_FORMAT, "summaries": [summary.decode() for summary in summaries]}
    with contextlib.suppress(ServiceError):  # An account that only audits may not be allowed to write.
        spool.storage.write(f"{area}-summaries.json", json.dumps(cache).encode(), deadline.within(deadline.left() / 10))


def backlog(connection: ApiSession, deadline: Deadline) -> list[Backlog]:
    """Count what each spool of this installation holds.

    :raises ServiceError: A spool cannot be listed.
    """
    return [_count(spool, deadline) for spool in all_spools(connection)]


def _count(spool: Spool, deadline: Deadline) -> Backlog:
    counts, size, oldest = {WAITING: 0, REFUSED: 0}, 0, time.time()
    for area in counts:
        for file in spool.scan(area, deadline):
            counts[area] += 1
            size, oldest = size + file.size, min(oldest, file.modified)
    age = time.time() - oldest if any(counts.values()) else None
    return Backlog(spool.where, counts[WAITING], counts[REFUSED], size, age)
