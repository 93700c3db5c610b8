"""Remembers the datasets of a run from one event to the next, which Airflow sends from another process.

Each run has one file of JSON lines in a local folder. A line holds dataset names only. Files expire after a week.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import time
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.delivery.serialization import encode
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.settings import Settings, sources

log = logging.getLogger(__name__)

FORMAT = 1
KEPT_SECONDS = 7 * 86400
MAX_FILE_BYTES = 4_000_000
_DISK_SECONDS = 0.5
_MAX_BYTES_IN_MEMORY = 1_000_000

T = TypeVar("T")


class Record(NamedTuple):
    """The datasets of one event."""

    job: str
    """The job's name. It is empty in the record that a child run leaves with its parent."""
    ends_run: bool
    inputs: list[list[list[str]]]
    """For each dataset, the namespace, name and FQN of itself and then of each alias."""
    outputs: list[list[list[str]]]
    removed: list[str]

    def dump(self) -> bytes:
        """Return its line in a file."""
        return encode([FORMAT, *self])


class RunLog:
    """The records of recent runs. A disk that fails or stalls never raises: it sets :attr:`failed`."""

    def __init__(self, settings: Settings) -> None:
        self.failed = False
        state = settings.state_location().removeprefix("file://")
        # A bucket would cost every event two more round trips.
        self.folder = Path(sources.local_state() if "://" in state else state).expanduser() / "runs"
        self._scope = repr((settings.home(), settings.spool))
        self._seconds = min(_DISK_SECONDS, settings.send_timeout / 4)

    def read(self, run: str) -> list[Record]:
        """Return a run's records, oldest first."""
        records = []
        for line in self._lines(run):
            with contextlib.suppress(ValueError, TypeError):  # A writer was killed in the middle of it.
                version, *fields = json.loads(line)
                if version == FORMAT:
                    records.append(Record(*fields))
        return records

    def add(self, run: str, record: Record) -> None:
        """Add a record to a run."""
        self._append(run, [record.dump()])

    def _lines(self, run: str) -> list[bytes]:
        def read() -> list[bytes]:
            try:
                return self._path(run).read_bytes().splitlines()
            except FileNotFoundError:
                return []

        return self._on_disk(read) or []

    def _append(self, run: str, lines: list[bytes]) -> None:
        def append() -> None:
            path = self._path(run)
            if not path.parent.is_dir():
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                path.parent.mkdir(exist_ok=True)
            with path.open("ab", buffering=0) as file:  # One write, so that several processes can share a file.
                if file.tell() < MAX_FILE_BYTES:
                    file.write(b"\n%b" % b"\n".join(lines))
            if path.name.startswith("0"):  # One run in sixteen tidies up.
                _remove_expired(path.parent)

        self._on_disk(append)

    def _path(self, run: str) -> Path:
        digest = hashlib.sha256(f"{self._scope}{run}".encode()).hexdigest()
        return self.folder / digest[:2] / digest[2:32]

    def _on_disk(self, work: Callable[[], T]) -> T | None:
        try:
            return None if self.failed else Deadline(self._seconds).run(work, "waiting for the disk")
        except (OSError, ServiceError) as error:
            self.failed = True
            log.warning(
                "Dataplex lineage: cannot use %s (%s), so datasets in separate events of a run are not linked to each "
                "other. Check the folder's permissions and its disk.",
                self.folder,
                getattr(error, "cause", error),
            )
            return None


class BufferedRunLog(RunLog):
    """Keeps records in memory while many events are sent. :meth:`flush` saves the runs that are still incomplete."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._runs: OrderedDict[str, list[bytes]] = OrderedDict()
        self._unsaved: dict[str, list[bytes]] = {}
        self._bytes = 0
        self._seconds = 10.0
        self._has_files = bool(self._on_disk(self.folder.is_dir))

    def add(self, run: str, record: Record) -> None:
        """Add a record to a run."""
        line = record.dump()
        self._lines(run).append(line)
        self._bytes += len(line)
        self._unsaved.setdefault(run, []).append(line)
        self._runs.move_to_end(run)

    def flush(self) -> None:
        """Save each run that has not ended with both inputs and outputs, since a later call may bring the rest."""
        while self._runs:
            self._evict_oldest()

    def _lines(self, run: str) -> list[bytes]:
        if run not in self._runs:
            while self._bytes > _MAX_BYTES_IN_MEMORY:
                self._evict_oldest()
            self._runs[run] = super()._lines(run) if self._has_files else []
            self._bytes += _size(self._runs[run])
        return self._runs[run]

    def _evict_oldest(self) -> None:
        run = next(iter(self._runs))
        own = [record for record in self.read(run) if record.job]
        complete = all(any(getattr(record, part) for record in own) for part in ("ends_run", "inputs", "outputs"))
        self._bytes -= _size(self._runs.pop(run))
        if (lines := self._unsaved.pop(run, None)) and not complete:
            self._append(run, lines)
            self._has_files = True


def _size(lines: list[bytes]) -> int:
    return 300 + sum(map(len, lines))


def _remove_expired(shard: Path) -> None:
    with os.scandir(shard) as files:
        for file in files:
            with contextlib.suppress(OSError):
                if time.time() - file.stat().st_mtime > KEPT_SECONDS:
                    Path(file.path).unlink()
