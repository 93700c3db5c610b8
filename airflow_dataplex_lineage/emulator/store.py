"""The SQLite database: named resources, links, and "sightings", which say which event recorded which link."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from airflow_dataplex_lineage.emulator.messages import DEPENDENCY_TYPES
from airflow_dataplex_lineage.emulator.wire import Json, encode, format_time
from airflow_dataplex_lineage.errors import InputError

RETENTION = timedelta(days=30)
_APPLICATION_ID = int.from_bytes(b"DLem")
_VERSION = 1
_SECONDS_BETWEEN_PURGES = 60

# A field is a JSON list of names, or empty for a table. Event times are text; the emulator's own are seconds.
_SCHEMA = f"""
BEGIN;
CREATE TABLE resources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, collection TEXT NOT NULL,
    renewed REAL NOT NULL, body TEXT NOT NULL
);
CREATE INDEX resources_by_collection ON resources (collection);
CREATE TABLE links (
    id INTEGER PRIMARY KEY, project TEXT NOT NULL, location TEXT NOT NULL,
    source TEXT NOT NULL, source_field TEXT NOT NULL, target TEXT NOT NULL, target_field TEXT NOT NULL,
    UNIQUE (source, target, source_field, target_field, location, project)
);
CREATE INDEX links_by_source ON links (source, location, source_field);
CREATE INDEX links_by_target ON links (target, location, target_field);
CREATE TABLE sightings (
    link INTEGER NOT NULL, event INTEGER NOT NULL REFERENCES resources ON DELETE CASCADE, dependency INTEGER NOT NULL,
    process INTEGER NOT NULL, start_time TEXT NOT NULL, end_time TEXT NOT NULL, arrived REAL NOT NULL,
    PRIMARY KEY (link, event, dependency)
) WITHOUT ROWID;
CREATE INDEX sightings_by_event ON sightings (event);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {_VERSION};
COMMIT;
"""
# Every search selects these. Only a column link has dependencies: their numbers, with commas between.
_LINK_COLUMNS = """
    id, source, source_field, target, target_field,
    CASE WHEN source_field > '' THEN (SELECT group_concat(DISTINCT dependency) FROM sightings WHERE link = id{}) END
"""

#: A row of ``_LINK_COLUMNS``. It is a plain sequence because a search may build ten thousand.
Link = Sequence[Any]


class LinkFilter(NamedTuple):
    """Conditions on the events that recorded a link. An empty field sets no condition."""

    arrived_by: float | None = None
    ended_since: str = ""
    started_before: str = ""
    hidden_projects: list[str] | None = None
    only_projects: list[str] | None = None
    dependencies: list[int] | None = None

    def where(self) -> tuple[str, Json]:
        """Return SQL conditions, each starting with ``AND``, and their named parameters."""
        tests = {
            "arrived_by": "arrived <= :arrived_by",
            "ended_since": "end_time >= :ended_since",
            "started_before": "start_time < :started_before",
            "hidden_projects": "project NOT IN (SELECT value FROM json_each(:hidden_projects))",
            "only_projects": "project IN (SELECT value FROM json_each(:only_projects))",
            "dependencies": "dependency IN (SELECT value FROM json_each(:dependencies))",
        }
        given = {name: value for name, value in self._asdict().items() if value}
        values = {name: encode(value) if isinstance(value, list) else value for name, value in given.items()}
        return "".join(f" AND {tests[name]}" for name in given), values


def field_key(entity: Json) -> str:
    """Return the stored form of an ``EntityReference``'s field."""
    return encode(entity["field"]) if entity.get("field") else ""


def _open(path: str) -> sqlite3.Connection:
    remedy = "Name a new file, or one that this version of the emulator wrote."
    with contextlib.ExitStack() as on_error:
        try:
            db = on_error.enter_context(contextlib.closing(sqlite3.connect(path, check_same_thread=False)))
            if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                db.executescript(_SCHEMA)
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is another program's database. {remedy}")
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > _VERSION:
                raise InputError(f"{path} has format {version}, from a newer emulator. Upgrade, or name a new file.")
            # A commit reaches the operating system before its reply is sent, so it outlives a killed process.
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        except sqlite3.Error as error:
            raise InputError(f"Cannot use {path} as the emulator's database: {error}. {remedy}") from None
        on_error.pop_all()
    return db


class Store:
    """Everything that the emulator remembers, and its clock. Read and write only inside :meth:`transaction`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._db = _open(os.fspath(path))
        weakref.finalize(self, self._db.close).atexit = False
        self._lock = threading.Lock()
        self._seconds_ahead = 0.0
        self._purge_due = 0.0

    def now(self) -> float:
        return time.time() + self._seconds_ahead

    def time_ago(self, age: timedelta = timedelta()) -> str:
        return format_time(datetime.fromtimestamp(self.now(), UTC) - age)

    def advance(self, seconds: float) -> None:
        with self._lock:
            self._seconds_ahead += seconds
            self._purge_due = 0.0

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Lock the database and delete expired lineage. An exception rolls back every write."""
        with self._lock:
            if self.now() >= self._purge_due:
                self._purge()
            with self._db:
                yield

    def _purge(self) -> None:
        with self._db:
            expiry = self.now() - RETENTION.total_seconds()
            if self._db.execute("DELETE FROM resources WHERE renewed < ?", [expiry]).rowcount:
                self._db.execute("DELETE FROM links WHERE id NOT IN (SELECT link FROM sightings)")
        self._purge_due = self.now() + _SECONDS_BETWEEN_PURGES

    def checkpoint(self) -> None:
        """Move the write-ahead log into the database's file, so that the file can be copied alone."""
        with self._lock:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def get(self, name: str) -> Json | None:
        row = self._db.execute("SELECT body FROM resources WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, name: str, body: Json) -> None:
        """Create or replace a resource. Its 30 days start again, and so do those of its process and run."""
        now = self.now()
        self._db.execute(
            "INSERT INTO resources (name, collection, renewed, body) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET renewed = excluded.renewed, body = excluded.body",
            [name, name.rpartition("/")[0], now, encode(body)],
        )
        parts = name.split("/")
        if parts[0] == "projects" and len(parts) > 6:
            owners = ["/".join(parts[:6]), "/".join(parts[:8])]
            self._db.execute("UPDATE resources SET renewed = ? WHERE name IN (?, ?)", [now, *owners])

    def delete(self, name: str) -> None:
        """Remove a resource, all that lies under it, and the links that only its events saw."""
        # "0" is the character after "/".
        self._db.execute(
            "DELETE FROM resources WHERE name = ? OR (name > ? AND name < ?)", [name, f"{name}/", f"{name}0"]
        )

    def page(self, collection: str, after: int, limit: int) -> list[tuple[int, Json]]:
        query = "SELECT id, body FROM resources WHERE collection = ? AND id > ? ORDER BY id LIMIT ?"
        return [(key, json.loads(body)) for key, body in self._db.execute(query, [collection, after, limit])]

    def put_event(self, event: Json) -> None:
        """Store a ``LineageEvent`` under a run that exists, and index its links."""
        self.put(event["name"], event)
        parts = event["name"].split("/")
        event_id, process_id = (
            self._db.execute("SELECT id FROM resources WHERE name = ?", [name]).fetchone()[0]
            for name in (event["name"], "/".join(parts[:6]))
        )
        seen = (event_id, process_id, event["startTime"], event.get("endTime", event["startTime"]), self.now())
        keys, sightings = [], []
        for link in event.get("links", ()):
            source, target = link["source"], link["target"]
            ends = (source["fullyQualifiedName"], field_key(source), target["fullyQualifiedName"], field_key(target))
            kind = link.get("dependencyInfo", {}).get("dependencyType") if ends[1] else None
            keys.append((parts[1], parts[3], *ends))
            sightings.append((DEPENDENCY_TYPES[kind] if kind else 0, *seen, *keys[-1]))
        self._db.executemany("INSERT OR IGNORE INTO links VALUES (NULL, ?, ?, ?, ?, ?, ?)", keys)
        self._db.executemany(
            "INSERT INTO sightings (link, dependency, event, process, start_time, end_time, arrived) "
            "SELECT id, ?, ?, ?, ?, ?, ? FROM links "
            "WHERE (project, location, source, source_field, target, target_field) = (?, ?, ?, ?, ?, ?) "
            "ON CONFLICT (link, event, dependency) DO UPDATE "
            "SET start_time = min(start_time, excluded.start_time), end_time = max(end_time, excluded.end_time)",
            sightings,
        )

    def link_page(
        self, link_filter: LinkFilter, location: str, end: str, entity: Json, after: int, limit: int
    ) -> list[Link]:
        """Return, in order of id, the links whose ``end`` ("source" or "target") is exactly this entity.

        Each row ends with three more columns: the project, and the times of the first and the latest event.
        """
        conditions, values = link_filter.where()
        values |= {"fqn": entity["fullyQualifiedName"], "field": field_key(entity), "location": location}
        return self._db.execute(
            f"SELECT {_LINK_COLUMNS.format(conditions)}, project, min(start_time), max(end_time) "
            f"FROM links INDEXED BY links_by_{end} CROSS JOIN sightings ON link = id WHERE {end} = :fqn "
            f"AND location = :location AND {end}_field = :field AND id > :after{conditions} GROUP BY id LIMIT :limit",
            values | {"after": after, "limit": limit},
        ).fetchall()

    def links_from(
        self, link_filter: LinkFilter, location: str, end: str, fqns: Sequence[str], field: str | None, limit: int
    ) -> list[Link]:
        """Return up to ``limit`` links whose ``end`` is this field of one of the names. ``None`` is any column."""
        conditions, values = link_filter.where()
        # All the links come back in one row: Python gives up its interpreter lock for each row that it fetches.
        (found,) = self._db.execute(
            f"SELECT group_concat(row) FROM (SELECT json_array({_LINK_COLUMNS.format(conditions)}) AS row "
            f"FROM (SELECT value AS fqn FROM json_each(:fqns)) CROSS JOIN links INDEXED BY links_by_{end} "
            f"WHERE {end} = fqn AND location = :location AND {end}_field {'>' if field is None else '='} :field "
            f"AND EXISTS (SELECT 1 FROM sightings WHERE link = id{conditions}) LIMIT :limit)",
            values | {"fqns": encode(fqns), "location": location, "field": field or "", "limit": limit},
        ).fetchone()
        return list(json.loads(f"[{found or ''}]"))

    def link_ends(self, link_filter: LinkFilter, location: str | None) -> list[tuple[str, str, str, str]]:
        """Return the source, source field, target and target field of every link."""
        conditions, values = link_filter.where()
        return self._db.execute(
            "SELECT source, source_field, target, target_field FROM links "
            "WHERE location = coalesce(:location, location) "
            f"AND EXISTS (SELECT 1 FROM sightings WHERE link = id{conditions})",
            values | {"location": location},
        ).fetchall()

    def link_processes(self, link_filter: LinkFilter, link_id: int, location: str) -> list[tuple[int, str, str, str]]:
        """Return the id and name of each process that saw a link, with the first and last time that it did."""
        conditions, values = link_filter.where()
        return self._db.execute(
            "SELECT process, name, min(start_time), max(end_time) FROM links CROSS JOIN sightings ON link = links.id "
            f"JOIN resources ON resources.id = process WHERE links.id = :id AND location = :location{conditions} "
            "GROUP BY process ORDER BY process",
            values | {"id": link_id, "location": location},
        ).fetchall()
