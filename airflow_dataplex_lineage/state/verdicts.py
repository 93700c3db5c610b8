"""The log of every verdict that a task was given.

Each verdict is first a file of its own, so tasks need no lock. Whoever finds 32 files of one level merges them into
one file of the next. So 100,000 verdicts are about 150 files, and reading them from a bucket takes as many calls.

A merged file is written before its parts are deleted, and each verdict has an id. A writer that is killed can
therefore leave a verdict in two files, but never in none, and a reader counts it once.
"""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.state import expire
from airflow_dataplex_lineage.storage import Storage

FORMAT = 1
KEPT_FOR = timedelta(days=90)
_FOLDER = f"verdicts/v{FORMAT}"
_FILES_TO_MERGE = 32
_LAST_LEVEL = 2
_WRITE_SECONDS, _MERGE_SECONDS = 5, 10
_THREADS = 16


class Record(NamedTuple):
    """One verdict."""

    id: str
    at: float
    """Seconds since the epoch."""
    details: str
    """A JSON object. A task's verdicts mostly repeat, so each distinct text is stored and parsed only once."""


class Contents(NamedTuple):
    """What the log holds."""

    records: list[Record]
    damaged_files: int


class VerdictLog:
    """The verdicts in a state folder or bucket. Its methods raise ``ServiceError`` if that cannot be reached."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def append(self, details: Mapping[str, Any], at: float | None = None) -> None:
        """Add a verdict, then tidy the log. A failure to tidy is left to the next writer."""
        record = Record(os.urandom(8).hex(), at or time.time(), json.dumps(details))
        self._write(0, [record], Deadline(_WRITE_SECONDS))
        deadline = Deadline(_MERGE_SECONDS)
        with contextlib.suppress(ServiceError):
            for level in range(_LAST_LEVEL):
                if not self._merge(level, deadline):
                    break
        expire(self._storage, _FOLDER, KEPT_FOR)

    def read(self, since: float, deadline: Deadline) -> Contents:
        """Return the verdicts given at or after a time, each once and the oldest first."""
        since = max(since, time.time() - KEPT_FOR.total_seconds())
        files: dict[str, list[Record] | None] = {}
        # Verdicts only move up. Reading each level before listing the next finds those that move meanwhile.
        for level in range(_LAST_LEVEL + 1):
            wanted = [name for name in self._names(level, deadline) if _newest_in(name) >= int(since)]
            files |= zip(wanted, self._read_all(wanted, deadline), strict=True)
        records = sorted(_distinct(files.values(), since), key=lambda record: record.at)
        return Contents(records, sum(found is None for found in files.values()))

    def _merge(self, level: int, deadline: Deadline) -> bool:
        """Merge a level's oldest files if there are enough, and tell whether this call did."""
        names = self._names(level, deadline)[: 4 * _FILES_TO_MERGE]
        if len(names) < _FILES_TO_MERGE:
            return False
        # The lock only saves work when many tasks end at once. A killed holder's lock lapses within a minute.
        lock = f"{_FOLDER}/merging/{level}-{int(time.time() // 60)}"
        if not self._storage.create(lock, os.urandom(8), deadline):
            return False
        # A file that seems damaged stays: the fault may have been in the reading of it.
        sound = {n: found for n, found in zip(names, self._read_all(names, deadline), strict=True) if found is not None}
        if records := _distinct(sound.values(), time.time() - KEPT_FOR.total_seconds()):
            self._storage.flush(self._write(level + 1, records, deadline), deadline)
        map_in_threads(lambda name: self._storage.delete(name, deadline), sound, _THREADS)
        self._storage.delete(lock, deadline)
        return True

    def _names(self, level: int, deadline: Deadline) -> list[str]:
        return [file.name for file in self._storage.list(f"{_FOLDER}/{level}/", deadline)]

    def _write(self, level: int, records: Sequence[Record], deadline: Deadline) -> str:
        texts: dict[str, int] = {}
        rows = [(record.id, record.at, texts.setdefault(record.details, len(texts))) for record in records]
        content = json.dumps({"format": FORMAT, "details": list(texts), "verdicts": rows}).encode()
        name = f"{_FOLDER}/{level}/{int(max(record.at for record in records))}-{os.urandom(8).hex()}.json.gz"
        self._storage.write(name, gzip.compress(content, 6), deadline)
        return name

    def _read_all(self, names: Sequence[str], deadline: Deadline) -> list[list[Record] | None]:
        """Return each file's verdicts: none if it has just been merged, and ``None`` if it is damaged."""
        return [_parse(data) for data in map_in_threads(lambda n: self._storage.read(n, deadline), names, _THREADS)]


def _parse(data: bytes | None) -> list[Record] | None:
    if data is None:
        return []
    try:
        document = json.loads(gzip.decompress(data))
        texts = document["details"]
        return [Record(str(key), float(at), str(texts[index])) for key, at, index in document["verdicts"]]
    except (OSError, EOFError, zlib.error, ValueError, TypeError, LookupError):
        return None


def _distinct(files: Iterable[list[Record] | None], since: float) -> list[Record]:
    return list({record.id: record for found in files for record in found or () if record.at >= since}.values())


def _newest_in(name: str) -> float:
    seconds = name.rpartition("/")[2].partition("-")[0]
    return int(seconds) if seconds.isdecimal() else float("inf")
