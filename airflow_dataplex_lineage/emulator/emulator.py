"""The public ``Emulator``: start, stop, seed and inspect it, from Python or under ``/emulator/``."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, Self

from airflow_dataplex_lineage.emulator import messages, searches, seeding, wire
from airflow_dataplex_lineage.emulator.faults import Faults
from airflow_dataplex_lineage.emulator.server import Reply, Request, Server, Sleep
from airflow_dataplex_lineage.emulator.service import Service
from airflow_dataplex_lineage.emulator.store import Store
from airflow_dataplex_lineage.emulator.wire import ApiError, Json
from airflow_dataplex_lineage.errors import InputError

_LONGEST_ADVANCE = timedelta(days=36_500)
_SEED_REQUEST = wire.message(
    links=wire.repeated(lambda pair: pair),
    project=wire.text,
    location=wire.text,
    process=wire.text,
    dependency=wire.text,
    when=lambda value: datetime.fromisoformat(wire.timestamp(value)),
)


class Emulator(Service):
    """The Data Lineage API's v1 REST interface, served from a background thread.

    :param database: A SQLite file that keeps the lineage between runs. By default it is kept in memory.
    :param port: 0 picks a free one.
    """

    def __init__(
        self,
        database: str | os.PathLike[str] = ":memory:",
        host: str = "127.0.0.1",
        port: int = 0,
        faults: Faults | None = None,
    ) -> None:
        super().__init__(Store(database), faults or Faults())
        self._address = (host, port)
        self._server: Server | None = None

    @property
    def host(self) -> str:
        """``host:port``, the value for ``DATAPLEX_LINEAGE_EMULATOR_HOST``."""
        return f"{self._address[0]}:{self._address[1]}"

    def start(self) -> Self:
        """Start serving. After :meth:`stop`, it comes back on the same port with the same lineage."""
        if not self._server:
            try:
                self._server = Server(self._address, self._route)
            except (OSError, OverflowError) as error:
                raise InputError(
                    f"Cannot listen on {self.host}: {error}. Choose another port, or 0 for a free one."
                ) from None
            self._address = (self._address[0], self._server.server_address[1])
        return self

    def stop(self) -> None:
        """Stop serving and cut every connection. The lineage can still be inspected."""
        if self._server:
            self._server.stop()
            self._server = None
            self._store.checkpoint()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def add_links(
        self,
        pairs: Iterable[Any],
        *,
        project: str = "test-project",
        location: str = "us",
        when: datetime | None = None,
        process: str = "seeded",
        dependency: str | None = None,
    ) -> None:
        """Add exactly these links, each ``(source, target)``. A column link adds no table link.

        :param pairs: An end is a target in any accepted form, an FQN (stored as given), or ``(name, "column.path")``.
        :param when: The event's time, with a zone. By default, now.
        :param process: The display name of the process that recorded them.
        :param dependency: ``EXACT_COPY`` or ``OTHER``, for column links.
        """
        if when and when.utcoffset() is None:
            raise InputError(f"The time {when} has no zone. Give it one, such as tzinfo=UTC.")
        try:
            scope = f"projects/{messages.project(project)}/locations/{messages.location(location)}"
        except ApiError as error:
            raise InputError(str(error)) from None
        moment = wire.format_time(when) if when else self._store.time_ago()
        seeding.record(self._store, scope, process, moment, seeding.event_links(pairs, project, dependency))

    def links(self, location: str | None = None) -> set[tuple[str, str]]:
        """Return ``(source, target)`` for each table link that has not expired, even if a fault hides it."""
        return {(source, target) for source, field, target, _ in self._link_ends(location) if not field}

    def column_links(self, location: str | None = None) -> set[tuple[str, str, str, str]]:
        """Return ``(source, column, target, column)`` for each column link that has not expired."""
        return {
            (source, ".".join(json.loads(source_field)), target, ".".join(json.loads(target_field)))
            for source, source_field, target, target_field in self._link_ends(location)
            if source_field
        }

    def advance(self, by: timedelta) -> None:
        """Move the emulator's clock forward. Retention, index lag and quotas go by it."""
        if not timedelta() <= by <= _LONGEST_ADVANCE:
            raise InputError(f"The clock moves only forward, by at most {_LONGEST_ADVANCE.days:,} days, not by {by}.")
        self._store.advance(by.total_seconds())

    def _link_ends(self, location: str | None) -> list[tuple[str, str, str, str]]:
        with self._store.transaction():
            return self._store.link_ends(searches.retained(self._store, self.faults), location)

    def _route(self, request: Request, sleep: Sleep) -> Reply:
        control = _CONTROLS.get(f"{request.verb} {request.path}")
        if not control:
            return self._answer(request, sleep)
        try:
            return Reply.of(control(self, wire.decode(request.body)))
        except (ApiError, InputError, UnicodeEncodeError) as error:
            return Reply.of(ApiError(str(error)))


def _stats(emulator: Emulator, body: Json) -> Json:
    return {
        "calls": dict(emulator.calls),
        "statuses": dict(emulator.statuses),
        "accepted_events": emulator.accepted_events,
        "links": len(emulator.links()),
    }


def _links(emulator: Emulator, body: Json) -> Json:
    return {"links": sorted(emulator.links()), "column_links": sorted(emulator.column_links())}


def _add_links(emulator: Emulator, body: Json) -> Json:
    options = _SEED_REQUEST(body)
    emulator.add_links(options.pop("links", ()), **options)
    return {}


def _change_faults(emulator: Emulator, body: Json) -> Json:
    emulator.faults.update(body)
    faults = dataclasses.asdict(emulator.faults)
    return {name: sorted(value) if isinstance(value, set) else value for name, value in faults.items()}


def _advance(emulator: Emulator, body: Json) -> Json:
    try:
        by = timedelta(seconds=body["seconds"])
    except (KeyError, TypeError, OverflowError):
        raise ApiError('Send a number of seconds, such as {"seconds": 60}.') from None
    emulator.advance(by)
    return {}


_CONTROLS: dict[str, Callable[[Emulator, Json], Json]] = {
    "GET /emulator/stats": _stats,
    "GET /emulator/links": _links,
    "POST /emulator/links": _add_links,
    "POST /emulator/faults": _change_faults,
    "POST /emulator/advance": _advance,
}
