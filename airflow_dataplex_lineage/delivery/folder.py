"""Keeps a spool's entries in a folder. Every change is one atomic step, so any number of processes can share it."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline

_DRAFT = ".draft-"
_ABANDONED_AFTER = 3600


class Stored(NamedTuple):
    """One file or object in a listing."""

    name: str
    size: int
    saved: float
    """Seconds since the epoch."""


class Folder:
    """Files named ``<area>/<shard>/<file>``. Failures raise ``OSError``."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.where = str(root)

    def put(self, name: str, data: bytes, deadline: Deadline) -> None:
        """Write a file, which no reader ever sees half done."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        # Private, unless an administrator made the folder writable by a group so that several users can share it.
        shared = self.root.stat().st_mode & stat.S_IWGRP
        draft, final = self.root / f"{_DRAFT}{os.urandom(8).hex()}", self.root / name
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(data)
            if shared:
                draft.chmod(0o660)
            while not self._moved(draft, final):
                for folder in reversed(final.parents[: name.count("/")]):
                    with contextlib.suppress(FileExistsError, FileNotFoundError):
                        folder.mkdir(0o700)
                        if shared:
                            folder.chmod(0o2770)
                if not deadline.left() and not final.parent.is_dir():
                    raise FileNotFoundError(f"Cannot create {final.parent}")
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    @staticmethod
    def _moved(draft: Path, final: Path) -> bool:
        try:
            draft.replace(final)
        except FileNotFoundError:  # The shard is new, or another process has just emptied and removed it.
            draft.stat()
            return False
        return True

    def flush(self, name: str) -> None:
        """Make a file outlast a power cut, with the folders that lead to it."""
        file = self.root / name
        for path in (file, *file.parents[: name.count("/")]):
            # It may have been sent meanwhile, and some network disks take no such request.
            with contextlib.suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def get(self, name: str, deadline: Deadline) -> bytes | None:
        """Read a file, or return ``None`` if it has gone."""
        try:
            with open(f"{self.where}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - Path costs as much again.
                return file.read()
        except FileNotFoundError:
            return None

    def delete(self, name: str, deadline: Deadline) -> None:
        """Remove a file, and its shard once that is empty: every emit looks through the shards."""
        path = self.root / name
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.parent.rmdir()

    def scan(self, area: str, deadline: Deadline, shard: str = "") -> Iterator[Stored]:
        """Yield the files of an area, or of one shard of it, shard by shard in order."""
        shards = [shard] if shard else sorted(item.name for item in _items(f"{self.where}/{area}") if item.is_dir())
        for shard in shards:
            for item in _items(f"{self.where}/{area}/{shard}"):
                with contextlib.suppress(FileNotFoundError):
                    status = item.stat()
                    yield Stored(f"{area}/{shard}/{item.name}", status.st_size, status.st_mtime)

    def sweep(self) -> None:
        """Remove the drafts of writers that were killed."""
        for draft in self.root.glob(f"{_DRAFT}*"):
            with contextlib.suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                    draft.unlink()


def _items(folder: str) -> Iterator[os.DirEntry[str]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as items:
        yield from items
