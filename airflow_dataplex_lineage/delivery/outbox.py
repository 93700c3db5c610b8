"""Where an entry is kept before, during and after its send, and what happens when a place fails or is full."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.delivery.breaker import CircuitBreaker
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.places import disk_is_temporary
from airflow_dataplex_lineage.delivery.spool import REFUSED, Spool, Survey, own_spools
from airflow_dataplex_lineage.delivery.stats import DeliveryStats
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.storage import Folder

_SURVEY_SECONDS = 2.0
_OPTIONAL_DISK_SECONDS = 0.5
_AVOID_SLOW_DISK_SECONDS = 30.0
_TEMPORARY_DISK = (
    "This executor deletes the task's disk when the task ends, and no bucket took the event. "
    "Set spool to a gs:// URL or to a folder on a persistent volume."
)


class Queued(NamedTuple):
    """An entry, and where it is saved. ``spool`` is ``None`` if it is only in memory."""

    entry: Entry
    spool: Spool | None = None
    key: str = ""


class Outbox:
    """The spools of one connection. A spool's failure must never stop a send, so it is noted and not raised.

    Entries are saved in the folder first, as that needs no credentials. If ``spool`` is a ``gs://`` URL, they move
    there before the send. A bucket that we found ourselves, such as Managed Airflow's, gets only the unsent ones.
    """

    def __init__(self, connection: ApiSession, stats: DeliveryStats) -> None:
        self.settings = connection.settings
        self.stats = stats
        self.local, *remote = own_spools(connection)
        self.bucket = remote[0] if remote else None
        self.used_bucket = False
        assert isinstance(self.local.storage, Folder)
        self.folder = self.local.storage
        self._avoid_disk_until = 0.0
        self._surveys: dict[str, tuple[float, Survey]] = {}
        self._surveying = threading.Lock()
        self._added: dict[str, int] = {}

    def save(self, entry: Entry, deadline: Deadline) -> Queued:
        """Save an entry in the folder, unless that disk has just proved too slow."""
        return self._save(entry, deadline) if time.monotonic() > self._avoid_disk_until else Queued(entry)

    def optional(self, deadline: Deadline) -> Deadline:
        """Return the deadline for disk work that can be done without: short, and none at all on a slow disk."""
        return deadline.within(_OPTIONAL_DISK_SECONDS if time.monotonic() > self._avoid_disk_until else 0)

    def is_safe(self, queued: Queued) -> bool:
        """Tell whether an entry is saved in a place that outlives this task."""
        return queued.spool is not None and (queued.spool.is_remote or not self._disk_is_temporary)

    @functools.cached_property
    def _disk_is_temporary(self) -> bool:
        return disk_is_temporary(self.settings)

    def upload_if_configured(self, queued: Queued, deadline: Deadline) -> Queued:
        """Move an entry that is about to be sent to the bucket, if the user chose one as the spool."""
        return self.move_to_bucket(queued, deadline) if self.settings.spool else queued

    def move_to_bucket(self, queued: Queued, deadline: Deadline) -> Queued:
        """Move an entry to the bucket, if there is one and it answers."""
        if self.bucket is None or (queued.spool and queued.spool.is_remote):
            return queued
        breaker = CircuitBreaker(self.folder, self.bucket.where)
        if (reason := breaker.check(self.optional(deadline))) and self.is_safe(queued):
            self.stats.note(f"The bucket was not tried, after a recent failure: {reason}")
            return queued
        try:
            moved = self._put(queued.entry, self.bucket, deadline)
        except ServiceError as error:
            self.stats.note(error)
            breaker.trip(error, self.optional(Deadline(0.1)))
            return queued
        self.used_bucket = True
        breaker.reset(self.optional(deadline))
        self._remove(queued, self.optional(deadline))
        return moved

    def defer(self, queued: Queued, deadline: Deadline) -> None:
        """Leave an unsent entry in the safest place that will take it, and count it as ``spooled`` or ``lost``."""
        self.stats.count("spooled" if self.is_safe(self._keep(queued, deadline)) else "lost")

    def record_answer(self, queued: Queued, refused: Sequence[Entry], deadline: Deadline) -> None:
        """Count an entry that the service answered. It is deleted only once its refused parts are saved."""
        kept = []
        for part in refused:
            self.stats.note(f"{part.reason} Once the cause is fixed, run `dataplex-lineage replay --refused`.")
            saved = Queued(part)
            if queued.spool:  # It takes the place of the queued entry, so the size limit does not apply.
                with self.noting_failure():
                    saved = Queued(part, queued.spool, queued.spool.save(part, deadline))
            kept.append(self._keep(saved, deadline))
        if all(map(self.is_safe, kept)):
            self.stats.count("refused" if kept else "sent")
            if not any(part.spool is queued.spool and part.key == queued.key for part in kept):
                self._remove(queued, deadline)
        else:
            self.stats.count("spooled" if self.is_safe(queued) else "lost")

    def survey(self, spool: Spool, deadline: Deadline) -> Survey:
        """Return a recent look at a spool. One that cannot be listed in time looks empty, and may still take events."""
        taken, survey = self._surveys.get(spool.where, (0.0, Survey(0, [])))
        is_fresh = taken and time.monotonic() - taken < _SURVEY_SECONDS
        # While one thread looks, the others use the last survey, or wait for the first.
        if is_fresh or not self._surveying.acquire(timeout=0 if taken else deadline.left() / 3):
            return survey
        try:
            if self._surveys.get(spool.where, (0.0,))[0] == taken:
                with contextlib.suppress(ServiceError):
                    survey = spool.survey(deadline.within(deadline.left() / 3))
                self._surveys[spool.where], self._added[spool.where] = (time.monotonic(), survey), 0
            return self._surveys[spool.where][1]
        finally:
            self._surveying.release()

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Note a spool's failure and go on."""
        try:
            yield
        except ServiceError as error:
            self.stats.note(error)

    def _save(self, entry: Entry, deadline: Deadline) -> Queued:
        try:
            return self._put(entry, self.local, deadline)
        except ServiceError as error:
            self.stats.note(error)
            if error.reason == "DEADLINE":
                self._avoid_disk_until = time.monotonic() + _AVOID_SLOW_DISK_SECONDS
            return Queued(entry)

    def _keep(self, queued: Queued, deadline: Deadline) -> Queued:
        """Store an entry that will stay. Only such an entry is worth flushing to the device."""
        queued = self.move_to_bucket(queued, deadline if queued.spool else deadline.within(deadline.left() * 0.8))
        if not queued.spool:
            queued = self._save(queued.entry, deadline)
        if queued.spool:
            with contextlib.suppress(ServiceError):
                queued.spool.storage.flush(queued.key, self.optional(deadline))
            if not self.is_safe(queued):
                self.stats.note(_TEMPORARY_DISK)
        return queued

    def _put(self, entry: Entry, spool: Spool, deadline: Deadline) -> Queued:
        size, limit = _stored_size(entry), self.settings.spool_max_mb
        if self.survey(spool, deadline).size + self._added.get(spool.where, 0) + size > limit * 2**20:
            raise ServiceError(
                f"The spool {spool.where} is full ({limit:g} MB), and keeps no more events.",
                f"Run `dataplex-lineage replay`, empty its {REFUSED} folder, or raise spool_max_mb.",
            )
        self._grew(spool, size)  # Before the write, so that other threads allow for it.
        return Queued(entry, spool, spool.save(entry, deadline))

    def _remove(self, queued: Queued, deadline: Deadline) -> None:
        """Delete a saved copy. One that stays is sent again later, which the request id makes harmless."""
        if queued.spool:
            with self.noting_failure():
                queued.spool.storage.delete(queued.key, deadline)
                self._grew(queued.spool, -_stored_size(queued.entry))

    def _grew(self, spool: Spool, size: int) -> None:
        # Threads may miss each other's changes here. The next survey corrects that.
        self._added[spool.where] = self._added.get(spool.where, 0) + size


def _stored_size(entry: Entry) -> int:
    """Estimate the size of the stored form, without encoding it."""
    return len(entry.body) + len(entry.process) + sum(len(name) + 3 for name in (*entry.sources, *entry.targets)) + 320
