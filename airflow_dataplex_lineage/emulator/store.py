"""The SQLite database: named resources, the links between entities, and which event saw which link."""

from __future__ import annotations

import contextlib
import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from airflow_dataplex_lineage.emulator.messages import DEPENDENCY_TYPES
from airflow_dataplex_lineage.emulator.wire import Json, encode, format_time
from airflow_dataplex_lineage.errors import InputError

RETENTION = timedelta(days=30)
_APPLICATION_ID = int.from_bytes(b"DLem")
_VERSION = 1
_SECONDS_BETWEEN_PURGES = 60
_NAMES_PER_QUERY = 500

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
_LINK_COLUMNS = """
    id, project, location, source, source_field, target, target_field, min(start_time), max(end_time),
    max(dependency = 1), max(dependency = 3)
"""


class Link(NamedTuple):
    """A link in one project and location, summed up over the events that a search can see."""

    id: int
    project: str
    location: str
    source: str
    source_field: str
    target: str
    target_field: str
    start_time: str
    end_time: str
    is_exact_copy: bool
    is_other: bool


class View(NamedTuple):
    """Which sightings of a link count. An empty field is no condition."""

    arrived_by: float | None = None
    ended_since: str = ""
    started_before: str = ""
    hidden_projects: Collection[str] = ()
    only_projects: Collection[str] = ()
    dependencies: Collection[int] = ()

    def where(self) -> tuple[str, list[Any]]:
        """Return SQL conditions, each starting with ``AND``, and their parameters."""
        bounds = {"arrived <=": self.arrived_by, "end_time >=": self.ended_since, "start_time <": self.started_before}
        lists: dict[str, Collection[Any]] = {
            "project NOT IN": self.hidden_projects,
            "project IN": self.only_projects,
            "dependency IN": self.dependencies,
        }
        tests = {f" AND {test} ?": [bound] for test, bound in bounds.items() if bound}
        tests |= {f" AND {test} ({_marks(items)})": list(items) for test, items in lists.items() if items}
        return "".join(tests), [value for values in tests.values() for value in values]


def field_key(entity: Json) -> str:
    """Return the stored form of an ``EntityReference``'s field."""
    return encode(entity["field"]) if entity.get("field") else ""


def _marks(items: Collection[Any]) -> str:
    return ",".join("?" * len(items))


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
        """Hold the database, cleared of what has expired. An exception undoes every write."""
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

    def link_page(self, view: View, location: str, end: str, entity: Json, after: int, limit: int) -> list[Link]:
        """Return, in order of id, the links whose ``end`` ("source" or "target") is exactly this entity."""
        conditions, values = view.where()
        rows = self._db.execute(
            f"SELECT {_LINK_COLUMNS} FROM links INDEXED BY links_by_{end} CROSS JOIN sightings ON link = id "
            f"WHERE {end} = ? AND location = ? AND {end}_field = ? AND id > ?{conditions} GROUP BY id LIMIT ?",
            [entity["fullyQualifiedName"], location, field_key(entity), after, *values, limit],
        )
        return list(map(Link._make, rows))

    def links_from(
        self, view: View, location: str, end: str, fqns: Sequence[str], field: str | None, limit: int
    ) -> list[Link]:
        """Return up to ``limit`` links whose ``end`` is this field of one of the names. ``None`` is any column."""
        conditions, values = view.where()
        found: list[Link] = []
        for start in range(0, len(fqns), _NAMES_PER_QUERY):
            batch = fqns[start : start + _NAMES_PER_QUERY]
            # Grouping in the index's order lets SQLite stop at the limit.
            rows = self._db.execute(
                f"SELECT {_LINK_COLUMNS} FROM links INDEXED BY links_by_{end} CROSS JOIN sightings ON link = id "
                f"WHERE {end} IN ({_marks(batch)}) AND location = ? AND {end}_field {'>' if field is None else '='} ?"
                f"{conditions} GROUP BY {end}, location, {end}_field, id LIMIT ?",
                [*batch, location, field or "", *values, limit - len(found)],
            )
            found += map(Link._make, rows)
        return found

    def link_ends(self, view: View, location: str | None) -> list[tuple[str, str, str, str]]:
        """Return the source, source field, target and target field of every link."""
        conditions, values = view.where()
        return self._db.execute(
            "SELECT source, source_field, target, target_field FROM links WHERE location = coalesce(?, location) "
            f"AND EXISTS (SELECT 1 FROM sightings WHERE link = id{conditions})",
            [location, *values],
        ).fetchall()

    def link_processes(self, view: View, link_id: int, location: str) -> list[tuple[int, str, str, str]]:
        """Return the id and name of each process that saw a link, with the first and last time that it did."""
        conditions, values = view.where()
        return self._db.execute(
            "SELECT process, name, min(start_time), max(end_time) FROM links CROSS JOIN sightings ON link = links.id "
            f"JOIN resources ON resources.id = process WHERE links.id = ? AND location = ?{conditions} "
            "GROUP BY process ORDER BY process",
            [link_id, location, *values],
        ).fetchall()
