"""The spool: entries that wait to be sent and, apart from them, those that the service refused."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.delivery import entry as entries
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.folder import Folder, Stored
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.settings import Settings, sources, transport_settings

if TYPE_CHECKING:
    from airflow_dataplex_lineage.delivery.bucket import Bucket

WAITING, REFUSED = "waiting", "refused"
_SHARDS = 256
_SAMPLE = 250


class Survey(NamedTuple):
    """A quick look at a spool of any size."""

    size: int
    """Bytes: exact for a few hundred entries, and past that estimated from whole shards."""
    waiting: list[Stored]
    """The waiting entries of those shards."""


class Spool:
    """A folder or a ``gs://`` URL. Failures raise :class:`ServiceError`. An entry's key is ``<area>/<its name>``."""

    def __init__(self, where: str, connection: Connection) -> None:
        self.store: Folder | Bucket
        if where.startswith("gs://"):
            from airflow_dataplex_lineage.delivery import bucket

            self.store = bucket.Bucket(where, connection)
        elif "://" in where.removeprefix("file://"):
            raise InputError(f"Cannot use the spool {where!r}. Give a folder, or a URL such as gs://my-bucket/spool.")
        else:
            self.store = Folder(Path(where.removeprefix("file://")).expanduser().absolute())
        self.where = self.store.where
        self.is_remote = not isinstance(self.store, Folder)

    def save(self, entry: Entry, deadline: Deadline) -> str:
        """Store an entry, among the refused if it has a reason, and return its key."""
        key = f"{REFUSED if entry.reason else WAITING}/{entry.name}"
        with self._errors("write to"):
            self.store.put(key, entry.dump(), deadline)
        return key

    def read(self, key: str, deadline: Deadline) -> Entry | None:
        """Read an entry, or return ``None`` if someone has sent it since it was listed."""
        try:
            stored = self.store.get(key, deadline)
            return None if stored is None else entries.load(stored)
        except OSError as error:
            raise self._failure("read", error) from error
        except ValueError as error:
            newer = isinstance(error, entries.NewerFormatError)
            remedy = (
                "Upgrade airflow-dataplex-lineage." if newer else "Delete it, and rerun the task that it describes."
            )
            raise ServiceError(f"Cannot read the spooled event {self.where}/{key}: {error}.", remedy) from None

    def remove(self, key: str, deadline: Deadline) -> None:
        """Forget an entry."""
        with self._errors("delete from"):
            self.store.delete(key, deadline)

    def scan(self, area: str, deadline: Deadline, shard: str = "") -> Iterator[Stored]:
        """Yield the entries of an area, shard by shard."""
        with self._errors("read"):
            for stored in self.store.scan(area, deadline, shard):
                if stored.name.endswith(entries.SUFFIX) and "/." not in stored.name:
                    yield stored

    def survey(self, deadline: Deadline) -> Survey:
        """Size the spool without a counter, which machines that share it could not keep right."""
        size, waiting = self._sample(WAITING, deadline)
        return Survey(size + self._sample(REFUSED, deadline)[0], waiting)

    def _sample(self, area: str, deadline: Deadline) -> tuple[int, list[Stored]]:
        sample: list[Stored] = []
        scale, last_shard = 1.0, ""
        for stored in self.scan(area, deadline):
            shard = stored.name.split("/")[1]
            if shard != last_shard and len(sample) >= _SAMPLE:
                with contextlib.suppress(ValueError):  # A folder that is none of ours.
                    scale = _SHARDS / int(shard, 16)
                break
            last_shard = shard
            sample.append(stored)
        return round(scale * sum(stored.size for stored in sample)), sample

    @contextlib.contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(doing, error) from error

    def _failure(self, doing: str, error: OSError) -> ServiceError:
        remedy = "Check its permissions and free space, or set spool to another folder."
        return ServiceError(f"Cannot {doing} the spool {self.where}: {error}.", remedy)


def default_folder() -> str:
    """Return the spool that is used when none is set."""
    return str(sources.airflow_home() / "dataplex_lineage" / "spool")


def managed_bucket() -> str | None:
    """Return the spool in the bucket of the Managed Airflow environment that we run in, if any."""
    bucket = os.environ.get("GCS_BUCKET", "").removeprefix("gs://").strip("/")
    return f"gs://{bucket}/dataplex_lineage/spool" if bucket and sources.managed_airflow() else None


def places(settings: Settings) -> tuple[str, str | None]:
    """Return the folder that these settings write to, and the bucket if there is one."""
    if settings.spool and settings.spool.startswith("gs://"):
        return default_folder(), settings.spool
    return (settings.spool, None) if settings.spool else (default_folder(), managed_bucket())


def own_spools(connection: Connection) -> list[Spool]:
    """Return the spools that this connection's settings write to, the folder first."""
    return [Spool(where, connection) for where in places(connection.settings) if where]


def all_spools(connection: Connection) -> list[Spool]:
    """Return every spool that this installation may write to. Folders come first, as entries move on to buckets."""
    configured = [where for settings in (Settings.resolve(), *transport_settings()) for where in places(settings)]
    everywhere = [*places(connection.settings), *configured, default_folder(), managed_bucket()]
    spools = {spool.where: spool for spool in (Spool(where, connection) for where in everywhere if where)}
    return sorted(spools.values(), key=lambda spool: spool.is_remote)
