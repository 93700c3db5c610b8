"""Sends many events at once, from an iterable or from the spool, paced under the quota and in flat memory."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.delivery import breaker
from airflow_dataplex_lineage.delivery.entry import Entry, file_name, is_ending, run_of
from airflow_dataplex_lineage.delivery.outbox import Outbox, Queued
from airflow_dataplex_lineage.delivery.prepare import prepare_all
from airflow_dataplex_lineage.delivery.send import send
from airflow_dataplex_lineage.delivery.spool import REFUSED, WAITING, Spool, all_spools, own_spools
from airflow_dataplex_lineage.delivery.stats import DeliveryStats
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.storage import Folder

Progress = Callable[[str], object]
"""Takes a line of text, every few seconds."""

WORKERS = 32
_PROGRESS_SECONDS = 2.0
_SAVE_SECONDS = 5.0
_SEND_SECONDS = 15.0
_LISTING_SECONDS = 600.0
# Quota is counted by the minute. When two have passed with nothing let through, more waiting will not help.
_QUOTA_SECONDS = 130.0
# One entry that keeps failing is no outage.
_FAILURES_IN_AN_OUTAGE = 8


def send_events(connection: ApiSession, events: Iterable[object], *, progress: Progress | None = None) -> DeliveryStats:
    """Prepare, save and send events: objects, dicts or :class:`LocatedEvent`. A bad one costs only itself."""
    connection.settings.home()
    with _SenderPool(connection, progress) as senders:
        for where, (entries, problems) in prepare_all(events, connection.settings):
            if problems or not entries:
                senders.stats.count("invalid" if problems else "skipped")
            for problem in problems:
                senders.stats.note(f"{where}: {problem}")
            for entry in entries:
                senders.submit(entry.name, functools.partial(senders.send_new, entry))
    return senders.stats


def replay(
    connection: ApiSession, *, refused: bool = False, everywhere: bool = True, progress: Progress | None = None
) -> DeliveryStats:
    """Send what is spooled, oldest first, each entry to its own project and location.

    :param refused: Also try again the entries that the service refused. Otherwise they are only counted.
    :param everywhere: Cover every spool of this installation, and not only those of the connection's settings.
    :raises ServiceError: A spool cannot be listed. The others have been replayed.
    """
    spools = all_spools(connection) if everywhere else own_spools(connection)
    errors = []
    with _SenderPool(connection, progress) as senders:
        for spool in spools:
            try:
                waiting, rejected = list(_keys(spool, WAITING)), list(_keys(spool, REFUSED))
            except ServiceError as error:
                errors.append(error)
                continue
            if refused:
                waiting += rejected
            elif rejected:
                senders.stats.count("refused", len(rejected))
                senders.stats.note(f"{spool.where}/{REFUSED} holds refused events. Retry them with `replay --refused`.")
            senders.expected += len(waiting)
            for key in sorted(waiting, key=file_name):
                senders.submit(key, functools.partial(senders.send_stored, spool, key))
    for folder in (spool.storage for spool in spools if isinstance(spool.storage, Folder)):
        with contextlib.suppress(ServiceError):
            folder.remove_drafts(Deadline(_SAVE_SECONDS))
            if not senders.stats.counts["spooled"]:
                breaker.reset_all(folder, Deadline(_SAVE_SECONDS))
    if errors:
        cause = f"{errors[0].cause} From the other spools: {senders.stats}." if len(spools) > 1 else errors[0].cause
        raise ServiceError(cause, errors[0].remedy, status=errors[0].status, transient=errors[0].transient)
    return senders.stats


def _keys(spool: Spool, area: str) -> Iterator[str]:
    return (file.name for file in spool.scan(area, Deadline(_LISTING_SECONDS)))


class _SenderPool:
    """A pool of senders that takes work only as fast as it sends, and stops calling a service that is down."""

    def __init__(self, connection: ApiSession, progress: Progress | None) -> None:
        self.stats = DeliveryStats()
        self.outbox = Outbox(connection, self.stats)
        self.expected = 0
        self._connection = connection
        self._progress = progress
        self._pool = ThreadPoolExecutor(WORKERS, "dataplex-lineage")
        self._room = threading.Semaphore(2 * WORKERS)
        self._queued: dict[Future[None], Callable[[], None]] = {}
        self._opening: dict[str, Future[None]] = {}
        self._failures: dict[str, int] = {}
        self._crashes: list[BaseException] = []
        self._stopped = threading.Event()
        self._started = self._answered = time.monotonic()

    def __enter__(self) -> _SenderPool:
        threading.Thread(target=self._report, daemon=True, name="dataplex-lineage").start()
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        try:
            if not error:
                self._pool.shutdown()
        finally:
            # After Ctrl-C or a crash, what is queued is only saved. The workers may be stuck in calls, so do it here.
            self._stopped.set()
            for future, work in list(self._queued.items()):
                if future.cancel():
                    work()
            self._pool.shutdown()
        if self._crashes and not error:
            raise self._crashes[0]

    def submit(self, name: str, work: Callable[[], None]) -> None:
        """Queue the sending of a named entry. The end of a run waits for its start, so that the run stays ended."""
        self._room.acquire()
        run, ends_run = run_of(name), is_ending(name)
        before = self._opening.get(run) if ends_run else None

        def in_turn() -> None:
            try:
                if before:
                    wait([before])
                work()
            except BaseException as crash:
                self._crashes[:] = [crash]
            finally:
                self._room.release()

        future = self._pool.submit(in_turn)
        self._queued[future] = work
        future.add_done_callback(self._queued.pop)
        if not ends_run:
            self._opening = {key: other for key, other in self._opening.items() if not other.done()} | {run: future}

    def send_new(self, entry: Entry) -> None:
        """Save an entry and send it."""
        queued = self.outbox.save(entry, Deadline(_SAVE_SECONDS))
        queued = self.outbox.upload_if_configured(queued, Deadline(_SEND_SECONDS))
        if not self._sent(queued):
            self.outbox.defer(queued, Deadline(_SEND_SECONDS))

    def send_stored(self, spool: Spool, key: str) -> None:
        """Send an entry from a spool, unless someone else has."""
        left = True
        if self._failures.get(spool.where, 0) < _FAILURES_IN_AN_OUTAGE:
            try:
                entry = spool.read(key, Deadline(_SEND_SECONDS))
                self._failures[spool.where] = 0
                left = entry is not None and not self._sent(Queued(entry, spool, key))
            except ServiceError as error:
                self._failures[spool.where] = self._failures.get(spool.where, 0) + error.transient
                self.stats.note(error)
        if left:
            self.stats.count("refused" if key.startswith(REFUSED) else "spooled")

    def _sent(self, queued: Queued) -> bool:
        parent = queued.entry.parent
        if self._stopped.is_set() or self._failures.get(parent, 0) >= _FAILURES_IN_AN_OUTAGE:
            return False
        try:
            refused = self._send_within_quota(queued.entry)
        except ServiceError as error:
            self._failures[parent] = self._failures.get(parent, 0) + 1
            self.stats.note(error)
            return False
        self._failures[parent], self._answered = 0, time.monotonic()
        self.outbox.record_answer(queued, refused, Deadline(_SEND_SECONDS))
        return True

    def _send_within_quota(self, entry: Entry) -> list[Entry]:
        started = time.monotonic()
        while True:
            try:
                return send(self._connection, entry, Deadline(_SEND_SECONDS))
            except ServiceError as error:
                starved = time.monotonic() - max(started, self._answered) > _QUOTA_SECONDS
                if error.status != 429 or starved or self._stopped.wait(0.5):
                    raise

    def _report(self) -> None:
        while self._progress and not self._stopped.wait(_PROGRESS_SECONDS):
            rate = self.stats.counts["sent"] / (time.monotonic() - self._started)
            self._progress(f"{self.stats}{f' of {self.expected:,}' if self.expected else ''} ({rate:,.0f} a second)")
