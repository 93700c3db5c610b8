"""Delivers one event of a running task, within one deadline, and then a little of the backlog."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.delivery.entry import Entry, file_name, run_of
from airflow_dataplex_lineage.delivery.outbox import Held, Outbox
from airflow_dataplex_lineage.delivery.pause import Pause
from airflow_dataplex_lineage.delivery.send import send
from airflow_dataplex_lineage.delivery.spool import WAITING, Spool
from airflow_dataplex_lineage.delivery.tally import Tally
from airflow_dataplex_lineage.errors import DataplexLineageError, ServiceError

# Of the deadline: what a bucket may take before the send, and what the send leaves for the bucket after it.
_BUCKET_SHARE = 0.5
_RESERVED_SHARE = 0.3
_MOST_CARRIED = 20
_CARRY_SECONDS = 0.25
_CARRIED_CALL_SECONDS = 1.0


class Courier:
    """One emit.

    :ivar tally: What became of the event's own entries.
    :ivar carried: What became of earlier ones, from the spool.
    :ivar paused: The earlier failure because of which nothing was tried.
    """

    def __init__(self, connection: Connection, deadline: Deadline) -> None:
        self.tally, self.carried, self.paused = Tally(), Tally(), ""
        self._connection = connection
        self._deadline = deadline

    def hold(self, entries: Sequence[Entry]) -> None:
        """Leave entries for the next event of their run to carry. If they cannot be saved, send them now."""
        outbox = Outbox(self._connection, self.tally)
        if all(outbox.save(entry, self._deadline).spool for entry in entries):
            self.tally.count("spooled", len(entries))
        else:
            self.deliver(entries)

    def deliver(self, entries: Sequence[Entry]) -> None:
        """Save the entries of one event, send them, and forget those that were sent."""
        deadline, settings = self._deadline, self._connection.settings
        outbox = Outbox(self._connection, self.tally)
        queue = [outbox.save(entry, deadline) for entry in entries]
        parent = entries[0].parent
        identity = settings.gcp_conn_id, settings.impersonation_chain
        pause = Pause(outbox.folder, self._connection.url(parent), parent, identity)
        # An entry that could not be saved has this one chance, pause or no pause.
        self.paused = pause.reason() if outbox.bucket or all(held.spool for held in queue) else ""
        early = deadline.within(deadline.seconds * _BUCKET_SHARE)
        queue = [(outbox.shelter if self.paused else outbox.secure)(held, early) for held in queue]
        if self.paused and all(held.spool for held in queue):
            for held in queue:
                outbox.keep(held)
            self._shelter_earlier(outbox, queue)
            return
        self.paused = ""
        sending = deadline.within(deadline.left() - deadline.seconds * _RESERVED_SHARE) if outbox.bucket else deadline
        try:
            # A late START might reopen a run that has ended.
            self._carry(self._earlier(outbox, queue), sending.within(sending.left() * 0.75))
            while queue:
                outbox.settle(queue[0], send(self._connection, queue[0].entry, sending), deadline)
                del queue[0]
                pause.end()
        except DataplexLineageError as error:
            self.tally.note(error)
            if len(queue) == len(entries):  # Otherwise the service is well, and the event was just too large.
                pause.start(getattr(error, "cause", str(error)))
            for held in queue:
                outbox.leave(held, deadline)
            self._shelter_earlier(outbox, queue)
        else:
            self._carry_backlog(outbox)

    def _earlier(self, outbox: Outbox, queue: Sequence[Held]) -> list[tuple[Spool, str]]:
        """Return what this run left in the folder before, oldest first."""
        own = min(held.entry.name for held in queue)
        keys = []
        with outbox.noting():
            keys = [stored.name for stored in outbox.local.scan(WAITING, self._deadline, own[:2])]
        mine = {held.key for held in queue}
        earlier = [key for key in keys if run_of(key) == run_of(own) and key < f"{WAITING}/{own}" and key not in mine]
        return [(outbox.local, key) for key in sorted(earlier)]

    def _shelter_earlier(self, outbox: Outbox, queue: Sequence[Held]) -> None:
        """A START that was held back must follow its end to the bucket: this disk may go with the task."""
        for spool, key in self._earlier(outbox, queue) if outbox.used_bucket else ():
            with outbox.noting():
                if self._deadline.left() and (entry := spool.read(key, self._deadline)):
                    outbox.shelter(Held(entry, spool, key), self._deadline)

    def _carry_backlog(self, outbox: Outbox) -> None:
        deadline = self._deadline.within(_CARRIED_CALL_SECONDS)
        found = self._backlog(outbox, outbox.local, deadline)
        if outbox.bucket and not found:
            # Managed Airflow's bucket is nearly always empty, and not worth a listing from every task.
            rest = Pause(outbox.folder, outbox.bucket.where, "nothing to carry")
            if outbox.used_bucket or not (outbox.settings.spool or rest.reason()):
                found = self._backlog(outbox, outbox.bucket, deadline)
                if found:
                    rest.end()
                elif not outbox.used_bucket:
                    rest.start("It was empty.")
        self._carry(found, deadline)

    def _backlog(self, outbox: Outbox, spool: Spool, deadline: Deadline) -> list[tuple[Spool, str]]:
        # A young entry is probably being sent by its own task.
        latest = time.time() - self._deadline.seconds
        keys = [stored.name for stored in outbox.survey(spool, deadline).waiting if stored.saved < latest]
        # Each emit takes the runs in another order, so that they share the work and no entry blocks the rest.
        salt = os.urandom(8)
        return [(spool, key) for key in sorted(keys, key=lambda key: (hash((run_of(key), salt)), file_name(key)))]

    def _carry(self, found: Sequence[tuple[Spool, str]], deadline: Deadline) -> None:
        if not found:
            return
        outbox, enough = Outbox(self._connection, self.carried), Deadline(_CARRY_SECONDS)
        for spool, key in found[:_MOST_CARRIED]:
            try:
                if entry := spool.read(key, deadline):
                    outbox.settle(Held(entry, spool, key), send(self._connection, entry, deadline), deadline)
            except DataplexLineageError as error:  # It stays, and `replay` will say why.
                if isinstance(error, ServiceError) and error.transient:
                    return
            if not enough.left():
                return
