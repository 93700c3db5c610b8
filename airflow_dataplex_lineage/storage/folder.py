"""Storage in a folder, on a local or a network disk."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.storage.base import StoredFile

T = TypeVar("T")

_DRAFT = ".draft-"
_DRAFT_ABANDONED_AFTER = 3600
_FILES_IN_A_PAGE = 256


class Folder:
    """A :class:`Storage` in which every change is one atomic rename, so it needs no locks.

    A private folder's files are their owner's alone, unless an administrator made the folder writable by a group.
    """

    is_remote = False

    def __init__(self, root: Path, setting: str, *, private: bool = True) -> None:
        self.root = root
        self.where = str(root)
        self._setting = setting
        self._private = private

    def read(self, name: str, deadline: Deadline) -> bytes | None:
        def read() -> bytes | None:
            try:
                with open(f"{self.where}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 - Path doubles the cost.
                    return file.read()
            except FileNotFoundError:
                return None

        return self.run(read, "read", deadline)

    def write(self, name: str, data: bytes, deadline: Deadline) -> None:
        self.run(lambda: self._publish(name, data, os.replace, deadline), "write to", deadline)

    def create(self, name: str, data: bytes, deadline: Deadline) -> bool:
        def link(draft: Path, final: Path) -> bool:
            try:
                os.link(draft, final)  # Unlike a rename, it fails if the name is taken.
            except FileExistsError:
                made = False
            else:
                made = True
            draft.unlink()
            return made

        return self.run(lambda: self._publish(name, data, link, deadline), "write to", deadline)

    def flush(self, name: str, deadline: Deadline) -> None:
        def flush() -> None:
            file = self.root / name
            for path in (file, *file.parents[: name.count("/") + 1]):
                # It may have been deleted meanwhile, and some network disks do not support this.
                with contextlib.suppress(OSError):
                    descriptor = os.open(path, os.O_RDONLY)
                    try:
                        os.fsync(descriptor)
                    finally:
                        os.close(descriptor)

        self.run(flush, "write to", deadline)

    def delete(self, name: str, deadline: Deadline) -> None:
        def delete() -> None:
            path = self.root / name
            path.unlink(missing_ok=True)
            if "/" in name:  # Empty folders would slow every listing.
                with contextlib.suppress(OSError):
                    path.parent.rmdir()

        self.run(delete, "delete from", deadline)

    def list(self, prefix: str, deadline: Deadline) -> Iterator[StoredFile]:
        folder, slash, start = prefix.rpartition("/")
        files = self._walk(folder + slash, start)
        while True:
            page = self.run(lambda: [*itertools.islice(files, _FILES_IN_A_PAGE)], "read", deadline)
            yield from page
            if len(page) < _FILES_IN_A_PAGE:
                return

    def remove_drafts(self, deadline: Deadline) -> None:
        """Remove the half-written files that killed writers left an hour or more ago."""

        def remove() -> None:
            for draft in self.root.glob(f"{_DRAFT}*"):
                with contextlib.suppress(OSError):
                    if time.time() - draft.stat().st_mtime > _DRAFT_ABANDONED_AFTER:
                        draft.unlink()

        self.run(remove, "delete from", deadline)

    def run(self, operation: Callable[[], T], verb: str, deadline: Deadline) -> T:
        """Run file operations under the deadline, and turn their failure into a ``ServiceError``."""
        try:
            return deadline.run(operation, f"waiting for the disk of {self.where}")
        except OSError as error:
            remedy = f"Check its permissions and free space, or set {self._setting} to another folder."
            cause = f"Cannot {verb} the {self._setting} folder {self.where}: {error.strerror}."
            raise ServiceError(cause, remedy) from error

    def _publish(self, name: str, data: bytes, move: Callable[[Path, Path], T], deadline: Deadline) -> T:
        """Write a draft, then ``move`` it to its name."""
        folder_mode, file_mode = (0o700, 0o600) if self._private else (0o777, 0o666)
        try:
            shared = self.root.stat().st_mode & stat.S_IWGRP and self._private
        except FileNotFoundError:
            self.root.mkdir(folder_mode, parents=True, exist_ok=True)
            shared = False
        draft, final = self.root / f"{_DRAFT}{os.urandom(8).hex()}", self.root / name
        try:
            with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, file_mode)) as file:
                file.write(data)
            if shared:
                draft.chmod(0o660)
            while True:
                try:
                    return move(draft, final)
                except FileNotFoundError:  # Its folder is new, or another process has just emptied and removed it.
                    if not (deadline.left() and draft.exists()):
                        raise
                for folder in reversed(final.parents[: name.count("/")]):
                    with contextlib.suppress(FileExistsError, FileNotFoundError):
                        folder.mkdir(folder_mode)
                        if shared:
                            folder.chmod(0o2770)
        except OSError:
            draft.unlink(missing_ok=True)
            raise

    def _walk(self, folder: str, start: str = "") -> Iterator[StoredFile]:
        try:
            with os.scandir(f"{self.where}/{folder}") as found:
                items = {item.name + "/" * item.is_dir(): item for item in found if item.name.startswith(start)}
        except FileNotFoundError:
            return
        for name in sorted(items):
            if name.endswith("/"):
                yield from self._walk(folder + name)
            elif not name.startswith(_DRAFT):
                try:
                    status = items[name].stat()
                except FileNotFoundError:
                    continue
                yield StoredFile(folder + name, status.st_size, status.st_mtime)
