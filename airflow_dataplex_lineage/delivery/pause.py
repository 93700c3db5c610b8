"""Lets one process tell later ones not to try something for a while. Each of a task's forks starts knowing nothing."""

from __future__ import annotations

import contextlib
import hashlib
import time

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.delivery.folder import Folder

SECONDS = 30


class Pause:
    """A marker file, which counts for 30 s from its last change. Where it cannot be written there is no pause."""

    def __init__(self, folder: Folder, *subject: object) -> None:
        self._folder = folder
        self._name = f".pause-{hashlib.sha256(repr(subject).encode()).hexdigest()[:16]}"
        self._path = folder.root / self._name

    def reason(self) -> str:
        """Return why we pause, or ``""``. The first to find a pause over renews it, so that it alone tries again."""
        with contextlib.suppress(OSError):
            if abs(time.time() - self._path.stat().st_mtime) < SECONDS:
                return self._path.read_text(encoding="utf-8", errors="replace")
            self._path.touch()
        return ""

    def start(self, reason: str) -> None:
        """Begin a pause."""
        with contextlib.suppress(OSError):
            self._folder.put(self._name, reason.encode(errors="replace"), Deadline(0))

    def end(self) -> None:
        """Let everyone try again."""
        with contextlib.suppress(OSError):
            self._path.unlink()


def end_all(folder: Folder) -> None:
    """End every pause that is recorded in a folder."""
    for marker in folder.root.glob(".pause-*"):
        with contextlib.suppress(OSError):
            marker.unlink()
