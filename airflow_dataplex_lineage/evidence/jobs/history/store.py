"""Keeps the summary of job history in the state, so that each finished day is read from BigQuery only once.

A file covers a range of whole days, is named after that range, and never changes. So writers cannot conflict, and a
file that is missing or damaged only means that its days are read again. No method here raises ``ServiceError``.
"""

from __future__ import annotations

import contextlib
import gzip
import hashlib
import io
import logging
import re
import threading
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.evidence.jobs.history.groups import DAY, JobGroup, merged
from airflow_dataplex_lineage.storage import Storage, StoredFile

log = logging.getLogger(__name__)

#: BigQuery keeps 180 days of job history.
KEPT_DAYS = 181
#: Seconds without a sign of life after which the holder of the lock is taken to have been killed.
LOCK_TIMEOUT = 15.0
_FORMAT = 1
_MOST_FILES = 8
_STORAGE_SECONDS = 60
_TOO_LARGE_SECONDS = 7 * 86400
_FILE = re.compile(r"days-(\d+)-(\d+)\.tsv\.gz")


class Part(NamedTuple):
    """Lines of the summary, of which only the jobs from day ``first`` until before day ``end`` count.

    Days count from the epoch. The lines stay text, because an audit needs few of them.
    """

    first: int
    end: int
    lines: list[str]

    def groups(self, since: int = 0) -> Iterator[JobGroup]:
        """Yield the jobs that count, from the time ``since`` on."""
        start, end = max(since, self.first * DAY), self.end * DAY
        return filter(None, (JobGroup.read(line).between(start, end) for line in self.lines))


class SummaryStore:
    """The files of one project, or one organisation, in one region."""

    def __init__(self, storage: Storage, folder: str, deadline: Deadline) -> None:
        self._storage = storage
        self._folder = f"{folder}/v{_FORMAT}/"
        self._deadline = deadline

    def load(self, first: int, today: int) -> list[Part]:
        """Return the stored days from ``first`` on, up to the first day that is missing."""
        parts: list[Part] = []
        ranges = {(start, end) for start, end in self._ranges() if end <= today}
        while usable := [(start, end) for start, end in ranges if start <= first < end]:
            start, end = max(usable, key=lambda days: days[::-1])
            ranges.remove((start, end))
            if (lines := self._read(start, end)) is not None:
                parts.append(Part(first, end, lines))
                first = end
        return parts

    def save(self, part: Part) -> None:
        """Store days that can no longer change."""
        name = self._name(part.first, part.end)
        body = "".join(f"{group.line}\n" for group in part.groups()).encode()
        with self._tolerating("save"):
            self._storage.write(name, gzip.compress(_header(name, body) + b"\n" + body, 1), self._limit())

    def tidy(self, today: int) -> None:
        """Once there are many files, join them into one, and leave out the days that BigQuery itself has forgotten."""
        ranges = self._ranges()
        if len(ranges) <= _MOST_FILES:
            return
        first = max(today - KEPT_DAYS, min(start for start, _ in ranges))
        # After a hole, such as a long pause, only the latest unbroken run of days is worth keeping.
        reach = first
        for start, end in sorted(ranges):
            first, reach = start if start > reach else first, max(reach, end)
        if parts := self.load(first, today):
            groups = merged(group for part in parts for group in part.groups())
            whole = Part(first, parts[-1].end, [group.line for group in groups])
            self.save(whole)
            if whole[:2] in self._ranges():
                for start, end in ranges:
                    if end <= whole.end and (start, end) != whole[:2]:
                        self._delete(self._name(start, end))

    def is_too_large(self) -> bool:
        """Tell whether the summary turned out, within the last week, to be too large to keep."""
        marker = self._find("too-large")
        return marker is not None and time.time() - marker.modified < _TOO_LARGE_SECONDS

    def mark_too_large(self) -> None:
        """Save later audits the cost of finding that out again."""
        with self._tolerating("save"):
            self._storage.write(f"{self._folder}too-large", b"", self._limit())

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until no other audit is reading this history, so that tasks that start together share one long scan.

        It only saves money. After half of the time that is left, or if the storage fails, it goes on without the lock.
        """
        name, finished = f"{self._folder}lock", threading.Event()

        def show_life() -> None:
            while not finished.wait(LOCK_TIMEOUT / 5):
                with self._tolerating("lock"):
                    self._storage.write(name, uuid.uuid4().bytes, self._limit())

        if not self._acquire(name):
            yield
            return
        heartbeat = threading.Thread(target=show_life, name="dataplex-lineage", daemon=True)
        heartbeat.start()
        try:
            yield
        finally:
            finished.set()
            heartbeat.join()
            self._delete(name)

    def _acquire(self, name: str) -> bool:
        patience, before = Deadline(self._deadline.left() / 2), self._ranges()
        seen, seen_at, pause = None, 0.0, 0.05
        with self._tolerating("lock"):
            while patience.left():
                sign_of_life = self._storage.read(name, self._limit())
                if sign_of_life is None:
                    if self._ranges() != before:  # The holder has finished. All who waited can now go on at once.
                        return False
                    if self._storage.create(name, uuid.uuid4().bytes, self._limit()):
                        return True
                elif sign_of_life != seen:
                    seen, seen_at = sign_of_life, time.monotonic()
                elif time.monotonic() - seen_at > LOCK_TIMEOUT:
                    self._storage.delete(name, self._limit())
                time.sleep(pause := min(pause * 1.5, 1.0))
        return False

    def _read(self, first: int, end: int) -> list[str] | None:
        name = self._name(first, end)
        with self._tolerating("read"):
            if (data := self._storage.read(name, self._limit())) is None:
                return None
            with contextlib.suppress(OSError, EOFError, zlib.error, ValueError):
                header, _, body = gzip.decompress(data).partition(b"\n")
                if header == _header(name, body):
                    return [line.decode()[:-1] for line in io.BytesIO(body)]
            log.warning("%s/%s is damaged, so its days are read from BigQuery again.", self._storage.where, name)
            self._delete(name)
        return None

    def _ranges(self) -> list[tuple[int, int]]:
        names = (file.name.removeprefix(self._folder) for file in self._files())
        return [(int(match[1]), int(match[2])) for match in map(_FILE.fullmatch, names) if match]

    def _find(self, name: str) -> StoredFile | None:
        return next((file for file in self._files() if file.name == self._folder + name), None)

    def _files(self) -> Iterable[StoredFile]:
        with self._tolerating("list"):
            return list(self._storage.list(self._folder, self._limit()))
        return []

    def _delete(self, name: str) -> None:
        with self._tolerating("tidy"):
            self._storage.delete(name, self._limit())

    def _name(self, first: int, end: int) -> str:
        return f"{self._folder}days-{first}-{end}.tsv.gz"

    def _limit(self) -> Deadline:
        return Deadline(min(_STORAGE_SECONDS, self._deadline.left() / 10))

    @contextlib.contextmanager
    def _tolerating(self, verb: str) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            log.warning("Could not %s the summary of job history, so audits will cost more: %s", verb, error)


def _header(name: str, body: bytes) -> bytes:
    """Return a file's first line, which shows if the file has been changed, or put in another's place."""
    return f"{name} {hashlib.sha256(body).hexdigest()}".encode()
