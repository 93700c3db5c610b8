"""Delivers one event of a running task within ``send_timeout``, and then a little of the backlog."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.delivery.breaker import CircuitBreaker
from airflow_dataplex_lineage.delivery.entry import Entry, file_name, run_of
from airflow_dataplex_lineage.delivery.outbox import Outbox, Queued
from airflow_dataplex_lineage.delivery.send import send
from airflow_dataplex_lineage.delivery.spool import WAITING, Spool
from airflow_dataplex_lineage.delivery.stats import DeliveryStats
from airflow_dataplex_lineage.errors import DataplexLineageError, ServiceError

T = TypeVar("T")
R = TypeVar("R")

# Shares of send_timeout. No one place may use it all: whichever of them hangs, the others still get their turn.
_DISK_SHARE = 0.3
_DISK_AND_BUCKET_SHARE = 0.5
_AFTER_SEND_SHARE = 0.3
# Seconds past the deadline in which an unsent event can still be saved.
_GRACE = 0.2
_PARTS_AT_ONCE = 16
_MOST_REPLAYED = 20
_REPLAY_SECONDS = 0.25
_REPLAYED_CALL_SECONDS = 1.0
_EMPTY_BUCKET_SECONDS = 30


class EventSender:
    """One call of the transport's ``emit``. Each entry of the event is counted exactly once, whatever fails.

    :ivar stats: What became of the event's own entries.
    :ivar replayed: What became of earlier ones, from the spool.
    :ivar paused: The recent failure because of which the service was not called.
    """

    def __init__(self, connection: ApiSession, deadline: Deadline) -> None:
        self.stats, self.replayed, self.paused = DeliveryStats(), DeliveryStats(), ""
        self._connection = connection
        self._deadline = deadline
        self._outbox = Outbox(connection, self.stats)

    def deliver(self, entries: Sequence[Entry]) -> None:
        """Save the entries of one event, send them, and delete those that were sent."""
        outbox, settings, parent = self._outbox, self._connection.settings, entries[0].parent
        # These two start now: however long the event took to prepare, it must still be saved.
        overall = Deadline(self._deadline.seconds + _GRACE)
        saving = Deadline(max(_GRACE, self._deadline.seconds * _DISK_SHARE))
        queue = _each(lambda entry: outbox.save(entry, saving), entries)

        identity = settings.gcp_conn_id, settings.impersonation_chain
        breaker = CircuitBreaker(outbox.folder, self._connection.url(parent), parent, identity)
        reason = breaker.check(outbox.optional(saving))
        uploading = overall.within(overall.left() - self._deadline.seconds * (1 - _DISK_AND_BUCKET_SHARE) - _GRACE)
        upload = outbox.move_to_bucket if reason else outbox.upload_if_configured
        queue = _each(lambda queued: upload(queued, uploading), queue)
        # An entry that is not safe has only this one chance, so it is sent even during a pause.
        self.paused = reason if all(map(outbox.is_safe, queue)) else ""
        answers, error = ({}, None) if self.paused else self._send(queue, breaker.failed_before)

        closing = overall.within(self._deadline.left() + _GRACE) if all(each.spool for each in queue) else overall
        if answers:  # If only some parts were sent, the service is well and the event was too large for the time.
            breaker.reset(outbox.optional(closing))
        elif error:
            breaker.trip(error, outbox.optional(closing))
        _each(lambda index: self._finish(queue[index], answers.get(index), closing), _unsent_first(queue, answers))
        if len(answers) == len(queue):
            self._replay_backlog()

    def _send(
        self, queue: Sequence[Queued], failed_before: bool
    ) -> tuple[dict[int, list[Entry]], DataplexLineageError | None]:
        """Return the refused parts of each entry that the service answered, by position, and what stopped the rest."""
        seconds = self._deadline.left()
        if self._outbox.bucket or not all(queued.spool for queued in queue):
            seconds *= 1 - _AFTER_SEND_SHARE
        # During an outage, one attempt is enough to see whether it is over.
        deadline = Deadline(seconds, retries=not (failed_before and all(map(self._outbox.is_safe, queue))))
        answers: dict[int, list[Entry]] = {}

        def send_one(index: int) -> None:
            answers[index] = send(self._connection, queue[index].entry, deadline)

        try:
            # A START that arrives after the end of its run might reopen the run.
            self._replay(self._earlier_of_run(queue, deadline), deadline.within(deadline.left() * 0.75))
            send_one(0)
            deadline.retries = True
            _each(send_one, range(1, len(queue)))
        except DataplexLineageError as error:
            self.stats.note(error)
            return answers, error
        return answers, None

    def _finish(self, queued: Queued, refused: list[Entry] | None, deadline: Deadline) -> None:
        if refused is None:
            self._outbox.defer(queued, deadline)
        else:
            self._outbox.record_answer(queued, refused, deadline)

    def _earlier_of_run(self, queue: Sequence[Queued], deadline: Deadline) -> list[tuple[Spool, str]]:
        """Return what the event's run left in the folder before, oldest first."""
        outbox, own = self._outbox, min(queued.entry.name for queued in queue)
        try:
            keys = [file.name for file in outbox.local.scan(WAITING, outbox.optional(deadline), own[:2])]
        except ServiceError:
            return []
        return [(outbox.local, key) for key in keys if run_of(key) == run_of(own) and key < f"{WAITING}/{own}"]

    def _replay_backlog(self) -> None:
        outbox, deadline = self._outbox, self._deadline.within(_REPLAYED_CALL_SECONDS)
        found = self._backlog(outbox.local, outbox.optional(deadline))
        if outbox.bucket and not found:
            if outbox.used_bucket:
                found = self._backlog(outbox.bucket, deadline)
            elif not outbox.settings.spool:
                # A bucket that takes only unsent events is nearly always empty, and not worth a listing by every task.
                listing = CircuitBreaker(outbox.folder, outbox.bucket.where, "listing")
                if not listing.check(outbox.optional(deadline)):
                    if found := self._backlog(outbox.bucket, deadline):
                        listing.reset(outbox.optional(deadline))
                    else:
                        listing.pause(_EMPTY_BUCKET_SECONDS, "It was empty.", outbox.optional(deadline))
        self._replay(found, deadline)

    def _backlog(self, spool: Spool, deadline: Deadline) -> list[tuple[Spool, str]]:
        # A young entry is probably being sent by its own task.
        latest = time.time() - self._deadline.seconds
        keys = [file.name for file in self._outbox.survey(spool, deadline).waiting if file.modified < latest]
        # Each emit takes the runs in another order, so that they share the work and no entry blocks the rest.
        salt = os.urandom(8)
        return [(spool, key) for key in sorted(keys, key=lambda key: (hash((run_of(key), salt)), file_name(key)))]

    def _replay(self, found: Sequence[tuple[Spool, str]], deadline: Deadline) -> None:
        if not found:
            return
        outbox, enough = Outbox(self._connection, self.replayed), Deadline(_REPLAY_SECONDS)
        for spool, key in found[:_MOST_REPLAYED]:
            try:
                if entry := spool.read(key, outbox.optional(deadline) if not spool.is_remote else deadline):
                    refused = send(self._connection, entry, deadline)
                    outbox.record_answer(Queued(entry, spool, key), refused, deadline.within(_REPLAY_SECONDS))
            except DataplexLineageError as error:  # It stays, and `replay` will say why.
                if isinstance(error, ServiceError) and error.transient:
                    return
            if not enough.left():
                return


def _each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """A large event has hundreds of parts, and on a network disk each file operation takes milliseconds."""
    return map_in_threads(work, items, _PARTS_AT_ONCE)


def _unsent_first(queue: Sequence[Queued], answers: dict[int, list[Entry]]) -> list[int]:
    """Order the closing work by what is at stake: saving an entry comes before deleting one that was sent."""
    return sorted(range(len(queue)), key=lambda index: (answers.get(index) == [], queue[index].spool is not None))
