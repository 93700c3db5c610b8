"""The spool: entries that wait to be sent and, apart from them, those that the service refused."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.delivery import entry as entries
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.places import default_folder, managed_bucket, places
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.settings import Settings, transport_settings
from airflow_dataplex_lineage.storage import StoredFile, open_storage

WAITING, REFUSED = "waiting", "refused"
_SHARDS = 256
_SAMPLE = 200
_LONGEST_OBJECT_NAME = 1024


class Survey(NamedTuple):
    """A quick look at a spool of any size."""

    size: int
    """Bytes: exact for a couple of hundred entries, and past that estimated from whole shards."""
    waiting: list[StoredFile]
    """The waiting entries of those shards."""


class Spool:
    """Entries in a folder or under a ``gs://`` URL. Failures raise :class:`ServiceError`.

    An entry's key is its name under ``waiting/`` or ``refused/``, which are called the areas.
    """

    def __init__(self, where: str, connection: ApiSession) -> None:
        self.storage = open_storage(where, connection, setting="spool")
        self.where = self.storage.where
        self.is_remote = self.storage.is_remote

    def save(self, entry: Entry, deadline: Deadline) -> str:
        """Store an entry, among the refused if it has a reason, and return its key."""
        area = REFUSED if entry.reason else WAITING
        key = f"{area}/{entry.name}"
        if self.is_remote and entry.has_links:  # Then one listing tells an audit the links of a thousand entries.
            longer = f"{area}/{entry.name_with_links}"
            key = longer if len(f"{self.where}/{longer}".encode()) <= _LONGEST_OBJECT_NAME else key
        self.storage.write(key, entry.dump(), deadline)
        return key

    def read(self, key: str, deadline: Deadline) -> Entry | None:
        """Read an entry, or return ``None`` if someone has sent it since it was listed."""
        stored = self.storage.read(key, deadline)
        try:
            return None if stored is None else entries.load(stored)
        except ValueError as error:
            newer = isinstance(error, entries.NewerFormatError)
            remedy = (
                "Upgrade airflow-dataplex-lineage." if newer else "Delete it, and rerun the task that it describes."
            )
            raise ServiceError(f"Cannot read the spooled event {self.where}/{key}: {error}.", remedy) from None

    def scan(self, area: str, deadline: Deadline, shard: str = "") -> Iterator[StoredFile]:
        """Yield the entries of an area, or of one shard of it, in order of key."""
        for file in self.storage.list(f"{area}/{shard}/" if shard else f"{area}/", deadline):
            if file.name.endswith(entries.SUFFIX) and "/." not in file.name:
                yield file

    def survey(self, deadline: Deadline) -> Survey:
        """Size the spool by sampling it. Machines that share a spool could not keep a counter right."""
        size, waiting = self._sample(WAITING, deadline)
        return Survey(size + self._sample(REFUSED, deadline)[0], waiting)

    def _sample(self, area: str, deadline: Deadline) -> tuple[int, list[StoredFile]]:
        sample: list[StoredFile] = []
        scale, last_shard = 1.0, ""
        for file in self.scan(area, deadline):
            shard = file.name.split("/")[1]
            if shard != last_shard and len(sample) >= _SAMPLE:
                with contextlib.suppress(ValueError, ZeroDivisionError):  # A folder that is none of ours.
                    scale = _SHARDS / int(shard, 16)
                break
            last_shard = shard
            sample.append(file)
        return round(scale * sum(file.size for file in sample)), sample


def own_spools(connection: ApiSession) -> list[Spool]:
    """Return the spools that this connection's settings write to, the folder first."""
    return [Spool(where, connection) for where in places(connection.settings) if where]


def all_spools(connection: ApiSession) -> list[Spool]:
    """Return every spool that this installation may write to. Folders come first, as entries move on to buckets."""
    configured = [where for settings in (Settings.resolve(), *transport_settings()) for where in places(settings)]
    everywhere = [*places(connection.settings), *configured, default_folder(), managed_bucket()]
    spools = {spool.where: spool for spool in (Spool(where, connection) for where in everywhere if where)}
    return sorted(spools.values(), key=lambda spool: spool.is_remote)
