"""Where receipts are kept, with an index by table name so that an audit never has to read them all."""

from __future__ import annotations

import functools
import hashlib
import json
import logging
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.storage import open_storage

T = TypeVar("T")

#: The version of receipts and of their index.
FORMAT = 1
CALL_SECONDS = 60
_INDEX = "index/"
_LOOK_UP_SECONDS = 20
# Past this many names, one listing of the index costs less than a read for each.
_READ_ONE_BY_ONE = 200

log = logging.getLogger(__name__)


class ReceiptStore:
    """A folder or a ``gs://`` URL. Failures raise :class:`ServiceError`.

    :param where: Default: the ``receipts`` setting, else Managed Airflow's bucket, else the Airflow home.
    """

    def __init__(self, connection: ApiSession, where: str | None = None) -> None:
        where = where or connection.settings.receipts or f"{connection.settings.state_location()}/receipts"
        self._files = open_storage(where, connection, setting="receipts")
        self.where = self._files.where

    def read(self, key: str) -> bytes | None:
        """Return a receipt, or ``None`` if there is none."""
        return self._files.read(key, Deadline(CALL_SECONDS))

    def write(self, key: str, content: bytes) -> None:
        """Store a receipt, whole or not at all, so that it outlives a crash of this machine."""
        self._files.write(key, content, Deadline(CALL_SECONDS))
        self._files.flush(key, Deadline(CALL_SECONDS))

    def add_to_index(self, names: Iterable[str], key: str) -> None:
        """Note that these FQNs are dropped by the receipt under ``key``."""
        pointer = json.dumps({"format": FORMAT, "receipt": key}).encode()
        self._each(lambda name: self._files.write(_index_key(name), pointer, Deadline(CALL_SECONDS)), names)

    def remove_from_index(self, names: Iterable[str]) -> None:
        """Note that these FQNs exist, so that no receipt explains it if they vanish later."""
        self._each(lambda name: self._files.delete(_index_key(name), Deadline(CALL_SECONDS)), names)

    def with_receipt(self, names: Collection[str]) -> set[str]:
        """Return those of the FQNs for which the index points to a receipt that exists."""
        deadline = Deadline(_LOOK_UP_SECONDS)
        exists = functools.cache(lambda key: self._files.read(key, deadline) is not None)

        def has_receipt(name: str) -> bool:
            try:
                pointer = json.loads(self._files.read(_index_key(name), deadline) or "{}")
                return bool(pointer.get("format") == FORMAT and exists(pointer["receipt"]))
            except (ValueError, LookupError, TypeError, AttributeError):  # The index entry is damaged.
                return False

        wanted = list(names)
        if len(wanted) > _READ_ONE_BY_ONE:
            indexed = {stored.name for stored in self._files.list(_INDEX, deadline)}
            wanted = [name for name in wanted if _index_key(name) in indexed]
        return {name for name, found in zip(wanted, self._each(has_receipt, wanted), strict=True) if found}

    def _each(self, work: Callable[[str], T], names: Iterable[str]) -> list[T]:
        return map_in_threads(work, names) if self._files.is_remote else list(map(work, names))


def receipts_for(connection: ApiSession, names: Collection[str]) -> set[str]:
    """Return those of the FQNs whose drop, finished or under way, has a receipt and was not undone.

    It never raises: in doubt there is no receipt, which can only make an audit stricter.
    """
    try:
        return ReceiptStore(connection).with_receipt(names)
    except Exception as error:  # Whatever is wrong with the store, the audit must still give its verdict.
        log.warning("The audit goes on without drop receipts. %s", error)
        return set()


def _index_key(name: str) -> str:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
    return f"{_INDEX}{digest[:2]}/{digest[2:40]}.json"
