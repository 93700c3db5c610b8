"""The limit on the bytes that all the queries of one audit may bill together."""

from __future__ import annotations

import threading
from collections import Counter

from airflow_dataplex_lineage.api.deadline import Deadline


class Budget:
    """Hands each query a cap, such that the queries that run at the same time cannot pass the limit between them."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        #: The bytes billed so far, by what they were for.
        self.billed: Counter[str] = Counter()
        self._reserved = 0
        self._changed = threading.Condition()

    def reserve(self, wanted: int, deadline: Deadline) -> int:
        """Return a query's cap: ``wanted``, or all that is left once the running queries have ended."""
        with self._changed:
            self._changed.wait_for(lambda: not self._reserved or self._free() >= wanted, deadline.left())
            cap = max(0, min(wanted, self._free()))
            self._reserved += cap
            return cap

    def settle(self, cap: int, billed: int, purpose: str) -> None:
        """Replace a reservation with what the query really billed."""
        with self._changed:
            self._reserved -= cap
            self.billed[purpose] += billed
            self._changed.notify_all()

    def _free(self) -> int:
        return self.limit - self.billed.total() - self._reserved
