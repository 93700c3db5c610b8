"""Where receipts are kept, with an index by name so that an audit never has to read them all."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import logging
import os
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.delivery import spool
from airflow_dataplex_lineage.delivery.folder import Folder
from airflow_dataplex_lineage.errors import InputError, ServiceError

if TYPE_CHECKING:
    from airflow_dataplex_lineage.delivery.bucket import Bucket

T = TypeVar("T")

#: The version of receipts and of their index.
FORMAT = 1
_INDEX = "index"
_CALL_SECONDS, _LOOK_UP_SECONDS = 60, 20
# Past this many names, one listing of the index costs less than a read for each.
_READ_ONE_BY_ONE = 200

log = logging.getLogger(__name__)


class ReceiptStore:
    """A folder or a ``gs://`` URL. Failures raise :class:`ServiceError`.

    :param where: Default: the ``receipts`` setting, else Managed Airflow's bucket, else the Airflow home.
    """

    def __init__(self, connection: Connection, where: str | None = None) -> None:
        beside_the_spool = (spool.managed_bucket() or spool.default_folder()).removesuffix("spool") + "receipts"
        where = where or connection.settings.receipts or beside_the_spool
        self._files: Folder | Bucket
        if where.startswith("gs://") and where.removeprefix("gs://").partition("/")[0]:
            from airflow_dataplex_lineage.delivery import bucket

            self._files = bucket.Bucket(where, connection)
        elif "://" in where.removeprefix("file://"):
            raise InputError(
                f"Cannot keep receipts in {where!r}. Give a folder, or a URL such as gs://bucket/receipts."
            )
        else:
            self._files = Folder(Path(where.removeprefix("file://")).expanduser().absolute())
        self.where = self._files.where

    def read(self, key: str) -> bytes | None:
        """Return a receipt, or ``None`` if there is none."""
        with self._errors("read"):
            return self._files.get(key, Deadline(_CALL_SECONDS))

    def write(self, key: str, content: bytes) -> None:
        """Store a receipt, whole or not at all, so that it outlives a crash of this machine."""
        with self._errors("write"):
            self._files.put(key, content, Deadline(_CALL_SECONDS))
            if isinstance(self._files, Folder):
                with (self._files.root / key).open("rb") as file:
                    os.fsync(file.fileno())

    def remember(self, names: Iterable[str], key: str) -> None:
        """Note that the receipt under ``key`` accounts for these names being gone."""
        pointer = json.dumps({"format": FORMAT, "receipt": key}).encode()
        with self._errors("write"):
            self._each(lambda name: self._files.put(_index_key(name), pointer, Deadline(_CALL_SECONDS)), names)

    def forget(self, names: Iterable[str]) -> None:
        """Note that these names exist, so no receipt explains it if they vanish later."""
        with self._errors("update"):
            self._each(lambda name: self._files.delete(_index_key(name), Deadline(_CALL_SECONDS)), names)

    def accounted_for(self, names: Collection[str]) -> set[str]:
        """Return those of the names that the index leads from to a receipt."""
        deadline = Deadline(_LOOK_UP_SECONDS)
        is_kept = functools.cache(lambda key: self._files.get(key, deadline) is not None)

        def has_receipt(name: str) -> bool:
            try:
                pointer = json.loads(self._files.get(_index_key(name), deadline) or "{}")
                return bool(pointer.get("format") == FORMAT and is_kept(pointer["receipt"]))
            except (ValueError, LookupError, TypeError, AttributeError):  # A damaged entry vouches for nothing.
                return False

        wanted = list(names)
        with self._errors("read"):
            if len(wanted) > _READ_ONE_BY_ONE and not isinstance(self._files, Folder):
                indexed = {stored.name for stored in self._files.scan(_INDEX, deadline)}
                wanted = [name for name in wanted if _index_key(name) in indexed]
            return {name for name, found in zip(wanted, self._each(has_receipt, wanted), strict=True) if found}

    def _each(self, work: Callable[[str], T], names: Iterable[str]) -> list[T]:
        if isinstance(self._files, Folder):
            return list(map(work, names))
        with ThreadPoolExecutor(8, thread_name_prefix="dataplex-lineage") as pool:
            return list(pool.map(work, names))

    @contextlib.contextmanager
    def _errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "Check its permissions and free space, or set receipts to another folder."
            raise ServiceError(f"Cannot {doing} the receipts in {self.where}: {error}.", remedy) from error


def receipts_for(connection: Connection, names: Collection[str]) -> set[str]:
    """Return those of the FQNs whose drop, finished or under way, has a receipt and was not undone.

    It never raises: in doubt there is no receipt, which can only make an audit stricter.
    """
    try:
        return ReceiptStore(connection).accounted_for(names)
    except Exception as error:  # Whatever is wrong with the store, the audit must still give its verdict.
        log.warning("The audit goes on without drop receipts. %s", error)
        return set()


def _index_key(name: str) -> str:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{_INDEX}/{digest[:2]}/{digest[2:40]}.json"
