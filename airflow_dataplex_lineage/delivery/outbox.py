"""Save, send, then delete: where an entry is kept at each step, and what happens when a place fails or is full."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.folder import Folder
from airflow_dataplex_lineage.delivery.pause import Pause
from airflow_dataplex_lineage.delivery.spool import REFUSED, Spool, Survey, own_spools
from airflow_dataplex_lineage.delivery.tally import Tally
from airflow_dataplex_lineage.errors import ServiceError

_SURVEY_SECONDS = 2.0


class Held(NamedTuple):
    """An entry, and where it is saved. ``spool`` is ``None`` when it could not be."""

    entry: Entry
    spool: Spool | None = None
    key: str = ""


class Outbox:
    """The spools of one connection, for one piece of work. Its methods note their failures in the tally.

    Entries are saved in the folder first, as that needs no credentials. A ``gs://`` spool takes them over before the
    send. Managed Airflow's bucket takes over only those that could not be sent.
    """

    def __init__(self, connection: Connection, tally: Tally) -> None:
        self.settings = connection.settings
        self.tally = tally
        self.local, *remote = own_spools(connection)
        self.bucket = remote[0] if remote else None
        self.used_bucket = False
        assert isinstance(self.local.store, Folder)
        self.folder = self.local.store
        self._surveys: dict[str, tuple[float, Survey]] = {}
        self._added: dict[str, int] = {}

    def save(self, entry: Entry, deadline: Deadline) -> Held:
        """Save an entry in the folder."""
        with self.noting():
            return self._move(Held(entry), self.local, deadline)
        return Held(entry)

    def secure(self, held: Held, deadline: Deadline) -> Held:
        """Move an entry that is about to be sent to the bucket, if the user chose one as the spool."""
        return self.shelter(held, deadline) if self.settings.spool else held

    def shelter(self, held: Held, deadline: Deadline) -> Held:
        """Move an entry to the bucket, if there is one and it answers."""
        if self.bucket is None or (held.spool and held.spool.is_remote):
            return held
        pause = Pause(self.folder, self.bucket.where)
        if held.spool and (reason := pause.reason()):
            self.tally.note(f"The bucket was not tried, after a recent failure: {reason}")
            return held
        try:
            held = self._move(held, self.bucket, deadline)
            self.used_bucket = True
            pause.end()
        except ServiceError as error:
            self.tally.note(error)
            pause.start(error.cause)
        return held

    def leave(self, held: Held, deadline: Deadline) -> None:
        """Let an entry wait, in the safest place that will have it."""
        self.keep(self.shelter(held, deadline))

    def keep(self, held: Held) -> None:
        """Let an entry wait where it is."""
        self.tally.count("spooled" if held.spool else "lost")
        _flush(held)

    def settle(self, held: Held, refused: Sequence[Entry], deadline: Deadline) -> None:
        """Record the service's answer. The entry is forgotten only once its refused parts are safe."""
        kept = []
        for part in refused:
            self.tally.note(f"{part.reason} Once the cause is mended, run `dataplex-lineage replay --refused`.")
            saved = Held(part)
            if held.spool:  # It takes the place of the held entry, so the bound does not apply.
                with self.noting():
                    saved = Held(part, held.spool, held.spool.save(part, deadline))
            else:
                saved = self.save(part, deadline)
            kept.append(self.shelter(saved, deadline))
            _flush(kept[-1])
        safe = all(part.spool for part in kept)
        self.tally.count("sent" if not refused else "refused" if safe else "spooled" if held.spool else "lost")
        if safe and not any(part.spool is held.spool and part.key == held.key for part in kept):
            self._forget(held, deadline)

    def survey(self, spool: Spool, deadline: Deadline) -> Survey:
        """Return a recent look at a spool. One that cannot be listed in time looks empty, and may still take events."""
        taken, survey = self._surveys.get(spool.where, (0.0, None))
        if survey is None or time.monotonic() - taken > _SURVEY_SECONDS:
            if survey:  # Other threads go on with the old one meanwhile.
                self._surveys[spool.where] = time.monotonic(), survey
            survey = Survey(0, [])
            with contextlib.suppress(ServiceError):
                survey = spool.survey(deadline.within(deadline.left() / 2))
            self._surveys[spool.where], self._added[spool.where] = (time.monotonic(), survey), 0
        return survey

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        """Note a spool's failure and go on: it must never stop a send."""
        try:
            yield
        except ServiceError as error:
            self.tally.note(error)

    def _move(self, held: Held, spool: Spool, deadline: Deadline) -> Held:
        weight, most = _weight(held.entry), self.settings.spool_max_mb
        if self.survey(spool, deadline).size + self._added.get(spool.where, 0) + weight > most * 2**20:
            raise ServiceError(
                f"The spool {spool.where} is full ({most:g} MB), and keeps no more events.",
                f"Run `dataplex-lineage replay`, empty its {REFUSED} folder, or raise spool_max_mb.",
            )
        saved = Held(held.entry, spool, spool.save(held.entry, deadline))
        self._grew(spool, weight)
        self._forget(held, deadline)
        return saved

    def _forget(self, held: Held, deadline: Deadline) -> None:
        if held.spool:
            with self.noting():
                held.spool.remove(held.key, deadline)
                self._grew(held.spool, -_weight(held.entry))

    def _grew(self, spool: Spool, size: int) -> None:
        # Threads may miss each other's changes here. The next survey puts that right.
        self._added[spool.where] = self._added.get(spool.where, 0) + size


def _flush(held: Held) -> None:
    """Only an entry that stays is worth the wait for the device."""
    if held.spool and isinstance(held.spool.store, Folder):
        held.spool.store.flush(held.key)


def _weight(entry: Entry) -> int:
    """Return about the size of the stored form, without encoding it."""
    return len(entry.body) + len(entry.process) + sum(len(name) + 3 for name in (*entry.sources, *entry.targets)) + 320
