"""One deadline for everything that a piece of work waits on."""

from __future__ import annotations

import _thread
import contextvars
import functools
import math
import os
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TypeVar

from airflow_dataplex_lineage.errors import ServiceError

T = TypeVar("T")

# Inside `Deadline.run`: the moment at which its caller stops waiting.
_abandoned_at = contextvars.ContextVar("abandoned_at", default=math.inf)
# Bulk work runs thousands of short jobs a second, so a thread waits a moment for the next before it ends.
_IDLE_SECONDS = 0.1
_idle: list[SimpleQueue[Callable[[], None]]] = []
os.register_at_fork(after_in_child=_idle.clear)


class Deadline:
    """A moment, some seconds from now, after which nothing more is tried.

    :param retries: Whether a call that fails may be repeated in the time that is left.
    """

    def __init__(self, seconds: float, *, retries: bool = True) -> None:
        self.seconds = seconds
        self.retries = retries
        self._end = time.monotonic() + seconds

    def left(self) -> float:
        """Return the seconds that remain, and 0 once it has passed."""
        return max(0.0, self._end - time.monotonic())

    def within(self, seconds: float) -> Deadline:
        """Return the earlier of this deadline and one ``seconds`` from now."""
        return self if self.left() <= seconds else Deadline(seconds, retries=self.retries)

    def missed(self, doing: str) -> ServiceError:
        """Return the error for work that this deadline cut short. ``doing`` completes "while ..."."""
        return ServiceError(
            f"The deadline of {round(self.seconds, 2):g} s passed while {doing}.",
            "Try again, or allow more time.",
            reason="DEADLINE",
            transient=True,
        )

    def run(self, work: Callable[[], T], doing: str) -> T:
        """Run work that could hang, such as a file operation, in a thread, and raise if it is not done in time.

        Late work is abandoned, not stopped, and does not keep the process from exiting. Calls nested under the same
        deadline share one thread, so wrapping a loop of small operations makes each of them cheaper.
        """
        if not self.left():
            raise self.missed(doing)
        if _abandoned_at.get() <= self._end:
            return work()
        results: list[T] = []
        errors: list[BaseException] = []

        def keep_outcome() -> None:
            _abandoned_at.set(self._end)
            try:
                results.append(work())
            except BaseException as error:
                errors.append(error)
            finished.release()

        finished = threading.Lock()
        finished.acquire()
        # Airflow keeps a task's logging and secrets state in context variables.
        _start(functools.partial(contextvars.copy_context().run, keep_outcome))
        finished.acquire(timeout=min(self.left(), threading.TIMEOUT_MAX))
        if errors:
            raise errors[0]
        if not results:
            raise self.missed(doing)
        return results[0]


def _start(job: Callable[[], None]) -> None:
    """Hand a job to an idle thread, or to a new one. Unlike an executor's threads, these are not joined at exit."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        _thread.start_new_thread(_serve, (inbox,))
    inbox.put(job)


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        try:
            job = inbox.get(timeout=_IDLE_SECONDS)
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # Someone has just taken it, and a job is on its way.
                continue
            return
        job()
        _idle.append(inbox)
