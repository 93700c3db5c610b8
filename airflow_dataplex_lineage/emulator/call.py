"""The parsed request that each API method receives."""

from __future__ import annotations

import dataclasses
import re
import zlib
from collections.abc import Callable, Mapping
from typing import TypeVar

from airflow_dataplex_lineage.emulator.faults import Faults
from airflow_dataplex_lineage.emulator.store import Store
from airflow_dataplex_lineage.emulator.wire import ApiError, Json, encode

T = TypeVar("T")
_MAX_PAGE_SIZE = 100


@dataclasses.dataclass(frozen=True)
class Call:
    """A request that no configured fault stopped, with the store to answer it from."""

    store: Store
    faults: Faults
    project: str
    location: str
    path: str
    """The resource or collection in the URL."""
    query: Json
    body: Json
    mask: list[tuple[str, ...]]
    wants_enum_numbers: bool

    @property
    def scope(self) -> str:
        return f"projects/{self.project}/locations/{self.location}"

    def enum(self, numbers: Mapping[str, int], name: str) -> int | str:
        return numbers[name] if self.wants_enum_numbers else name

    def page(
        self, request: Json, default_size: int, fetch: Callable[[int, int], list[tuple[int, T]]]
    ) -> tuple[list[T], Json]:
        """Return the page that a request asks for, and the reply's ``nextPageToken`` field if more may follow.

        :param fetch: Given a key and a limit, returns the next items after that key, each with its own.
        """
        criteria = {key: value for key, value in sorted(request.items()) if key not in ("pageSize", "pageToken")}
        signature = f"{zlib.crc32(encode([self.path, criteria]).encode()):08x}"
        token = re.fullmatch(r"(\w{8})-([0-9]{1,18})-([0-9]{1,18})", request.get("pageToken") or f"{signature}-0-0")
        if not token or token[1] != signature:
            raise ApiError("The page token is not valid, or belongs to a request with other parameters.")
        number, after = int(token[2]), int(token[3])
        size = min(request.get("pageSize") or default_size, self.faults.page_limit or _MAX_PAGE_SIZE, _MAX_PAGE_SIZE)
        if self.faults.page_limit and number % 3 == 0:
            size = 0
        found = fetch(after, size + 1)
        items = [item for _, item in found[:size]]
        if len(found) <= size:
            return items, {}
        return items, {"nextPageToken": f"{signature}-{number + 1}-{found[size - 1][0] if size else after}"}
