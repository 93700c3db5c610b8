"""Which tables each DAG has made and removed."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.state import expire, open_state
from airflow_dataplex_lineage.task_run import TaskRun

FORMAT = 1
_FOLDER = "tables"
_KEPT_EVENTS = 20
_KEPT_FOR = timedelta(days=400)  # A yearly DAG still finds what its last run did.
_SECONDS = 20

log = logging.getLogger("airflow.task.dataplex_lineage")


class TableEvent(NamedTuple):
    """A task made a table or removed it."""

    action: str
    """``made`` or ``removed``."""
    run_id: str
    task_id: str
    at: datetime
    was_absent: bool | None = None
    """For ``made``: whether the name did not exist just before, or ``None`` if that is not known."""


class TableLog:
    """The events of one DAG, in one small file for each table. No method raises: state is only ever a help."""

    def __init__(self, connection: ApiSession, task: TaskRun) -> None:
        self._storage = open_state(connection)
        self._task = task

    def events_of(self, names: Sequence[str]) -> dict[str, list[TableEvent]]:
        """Return each table's latest events, the oldest first."""
        deadline = Deadline(_SECONDS)
        return dict(zip(names, map_in_threads(lambda name: self._read(name, deadline), names), strict=True))

    def record_made(self, was_absent: Mapping[str, bool | None]) -> None:
        """Record that the task has created or replaced these tables, each with whether its name was free before."""
        self._append({name: self._event("made", absent) for name, absent in was_absent.items()})

    def record_removed(self, names: Iterable[str]) -> None:
        """Record that the task has removed these tables. Leave out any that is known to have been gone already."""
        self._append(dict.fromkeys(names, self._event("removed", None)))

    def _event(self, action: str, was_absent: bool | None) -> TableEvent:
        return TableEvent(action, self._task.run_id, self._task.task_id, datetime.now(UTC), was_absent)

    def _file(self, name: str) -> str:
        digest = hashlib.sha256(json.dumps([self._task.dag_id, name]).encode()).hexdigest()
        return f"{_FOLDER}/{digest[:2]}/{digest[2:40]}.json"

    def _read(self, name: str, deadline: Deadline) -> list[TableEvent]:
        try:
            document = json.loads(self._storage.read(self._file(name), deadline) or "{}")
            if [document.get(key) for key in ("format", "dag_id", "name")] != [FORMAT, self._task.dag_id, name]:
                return []
            events = [TableEvent(**row | {"at": datetime.fromisoformat(row["at"])}) for row in document["events"]]
            times = [*(event.at for event in events), datetime.now(UTC) + timedelta(minutes=5)]
            return events if times == sorted(times) else []
        except (ServiceError, ValueError, TypeError, LookupError, AttributeError) as error:
            log.info("What this DAG did earlier with %s could not be read, so it is not relied on: %s", name, error)
            return []

    def _append(self, events: Mapping[str, TableEvent]) -> None:
        deadline = Deadline(_SECONDS)

        def append(name: str) -> None:
            kept = [*self._read(name, deadline), events[name]][-_KEPT_EVENTS:]
            rows = [event._asdict() | {"at": event.at.isoformat()} for event in kept]
            document = {"format": FORMAT, "dag_id": self._task.dag_id, "name": name, "events": rows}
            self._storage.write(self._file(name), json.dumps(document).encode(), deadline)

        try:
            map_in_threads(append, events)
        except ServiceError as error:
            log.warning("What this task made or removed was not recorded, so later audits may be stricter. %s", error)
        if events:
            expire(self._storage, _FOLDER, _KEPT_FOR)
