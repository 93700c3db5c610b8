"""A circuit breaker that processes share through a file. Airflow forks for every event, so memory would not do."""

from __future__ import annotations

import contextlib
import hashlib
import time

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import DataplexLineageError, ServiceError
from airflow_dataplex_lineage.storage import Folder

_PREFIX = ".pause-"
# Trying again costs a task almost nothing if the failure comes at once, and its whole deadline if nothing answers.
_PAUSE_AFTER_ERROR = 1.0
_PAUSE_AFTER_TIMEOUT = 5.0


class CircuitBreaker:
    """After a failure, tells the processes of this machine not to try the same thing for a short time.

    The file holds the length of the pause and its reason, and the pause counts from the file's last change. Where the
    file cannot be read or written in time there is no pause.

    :param subject: What is being tried, such as an endpoint and a project.
    :ivar failed_before: Whether :meth:`check` found that the last try failed.
    """

    def __init__(self, folder: Folder, *subject: object) -> None:
        self.failed_before = False
        self._folder = folder
        self._name = f"{_PREFIX}{hashlib.sha256(repr(subject).encode()).hexdigest()[:16]}"

    def check(self, deadline: Deadline) -> str:
        """Return the reason for the pause, or ``""`` to go ahead.

        The first process to find that a pause is over starts it again, so that it alone makes the next try.
        """

        def read() -> str:
            path = self._folder.root / self._name
            age = abs(time.time() - path.stat().st_mtime)
            self.failed_before = True
            seconds, _, reason = path.read_text(encoding="utf-8", errors="replace").partition(" ")
            if age < float(seconds):
                return reason
            path.touch()
            return ""

        with contextlib.suppress(ServiceError, ValueError):
            return self._folder.run(read, "read", deadline)
        return ""

    def trip(self, error: DataplexLineageError, deadline: Deadline) -> None:
        """Start the pause that suits a failure, or the one that the server asked for."""
        if isinstance(error, ServiceError):
            usual = _PAUSE_AFTER_TIMEOUT if error.reason in ("TIMEOUT", "DEADLINE") else _PAUSE_AFTER_ERROR
            self.pause(max(usual, error.retry_after), error.cause, deadline)
        else:
            self.pause(_PAUSE_AFTER_TIMEOUT, str(error), deadline)

    def pause(self, seconds: float, reason: str, deadline: Deadline) -> None:
        """Start a pause."""
        with contextlib.suppress(ServiceError):
            self._folder.write(self._name, f"{seconds} {reason}".encode(errors="replace"), deadline)

    def reset(self, deadline: Deadline) -> None:
        """Note a success, so that everyone goes ahead again."""
        if self.failed_before:
            with contextlib.suppress(ServiceError):
                self._folder.delete(self._name, deadline)


def reset_all(folder: Folder, deadline: Deadline) -> None:
    """End every pause that is recorded in a folder."""
    for file in folder.list(_PREFIX, deadline):
        folder.delete(file.name, deadline)
