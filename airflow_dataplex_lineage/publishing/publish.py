"""Sends any number of links: in batches, several at a time, and the table links first."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from airflow_dataplex_lineage.api import native
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.publishing.process import ProcessInfo, Run, close_run, open_run

Progress = Callable[[str], object]
"""Takes a line of text, every few seconds."""

# Enough to fill a multi-region's write quota when a call takes a sixth of a second.
_WORKERS = 16
_PROGRESS_SECONDS = 2.0


class Published(NamedTuple):
    """The result of publishing."""

    process: str
    """The resource name by which it can be deleted again."""
    run: str
    table_links: int
    column_links: int

    def as_dict(self) -> dict[str, object]:
        """Return a small JSON summary."""
        return {"format": 1, **self._asdict()}

    def __str__(self) -> str:
        return f"Published {self.table_links:,} table links and {self.column_links:,} column links as {self.process}"


def publish(api: LineageApi, info: ProcessInfo, links: Iterable[Link], progress: Progress | None = None) -> Published:
    """Publish links, and the table link of each column link.

    :raises ServiceError: Not every link was published. It says how many were, and publishing again is safe.
    """
    given = native.distinct(links)
    columns = [link for link in given if link.source_field]
    tables = [Link(*pair) for pair in dict.fromkeys(link[:2] for link in given)]
    run = open_run(api, info)
    sender = _Sender(api, run, len(tables) + len(columns), progress)
    # In events of their own, so that a service which takes no column links still gets these.
    sent_tables = sender.send(tables)
    sent_columns = sender.send(columns)
    if error := sender.failure or sender.refusal:
        with contextlib.suppress(ServiceError):  # Report the first failure, not this one.
            close_run(api, run, "FAILED")
        remedy = error.remedy
        if not sender.failure and sent_tables == len(tables) and not sent_columns:
            remedy = "The service may take no column links from custom sources. If so, publish without the fields."
        raise ServiceError(
            f"Published {sent_tables:,} of {len(tables):,} table links and {sent_columns:,} of {len(columns):,} "
            f"column links as {run.process}. {error.cause}",
            f"{remedy} Running it again is safe, and doubles nothing.",
            status=error.status,
            reason=error.reason,
            transient=error.transient,
        ) from error
    close_run(api, run, "COMPLETED")
    return Published(run.process, run.name, sent_tables, sent_columns)


class _Sender:
    """Sends batches. After HTTP 400 the other batches are still sent. Any other failure stops them."""

    def __init__(self, api: LineageApi, run: Run, total: int, progress: Progress | None) -> None:
        self.refusal: ServiceError | None = None
        self.failure: ServiceError | None = None
        self._api = api
        self._run = run
        self._total = total
        self._progress = progress
        self._lock = threading.Lock()
        self._sent = 0
        self._reported = time.monotonic()

    def send(self, links: Sequence[Link]) -> int:
        """Return how many of the links the service took."""
        return sum(map_in_threads(self._send_batch, native.batches(links), _WORKERS))

    def _send_batch(self, batch: Sequence[Link]) -> int:
        if self.failure:
            return 0
        try:
            native.record_links(self._api, self._run.name, batch, self._run.when)
        except ServiceError as error:
            if error.status == 400:
                self.refusal = self.refusal or error
            else:
                self.failure = self.failure or error
            return 0
        with self._lock:
            self._sent += len(batch)
            if self._progress and time.monotonic() - self._reported > _PROGRESS_SECONDS:
                self._reported = time.monotonic()
                self._progress(f"{self._sent:,} of {self._total:,} links published")
        return len(batch)
