"""The interface that a folder and a bucket share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from airflow_dataplex_lineage.api.deadline import Deadline


class StoredFile(NamedTuple):
    """One file in a listing."""

    name: str
    size: int
    modified: float
    """Seconds since the epoch."""


class Storage(Protocol):
    """Files by relative name, such as ``waiting/3f/event.jsonl``. Any number of processes may share them.

    Every method returns by its deadline, even on a stalled disk, and raises ``ServiceError`` on any failure. A write
    that missed its deadline may still take effect later.
    """

    where: str
    """The absolute path or the URL, with no slash at the end."""
    is_remote: bool

    def read(self, name: str, deadline: Deadline) -> bytes | None:
        """Return a file's content, or ``None`` if there is no such file."""

    def write(self, name: str, data: bytes, deadline: Deadline) -> None:
        """Create or replace a file. No reader ever sees it half written."""

    def create(self, name: str, data: bytes, deadline: Deadline) -> bool:
        """Write a file only if there is none, and tell whether this call made it.

        Of several writers with different ``data``, exactly one gets ``True``, so it can serve as a lock.
        """

    def flush(self, name: str, deadline: Deadline) -> None:
        """Make a written file outlast a power cut. In a bucket it already does."""

    def delete(self, name: str, deadline: Deadline) -> None:
        """Remove a file, if it is there."""

    def list(self, prefix: str, deadline: Deadline) -> Iterator[StoredFile]:
        """Yield the files whose names start with ``prefix``, at any depth, in order of name."""
