"""Keeps many threads together under one per-minute quota."""

from __future__ import annotations

import threading
import time
from collections import deque

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError

_MULTI_REGIONS = ("us", "eu", "asia")
# Requests a minute in one region. A multi-region has half.
_QUOTAS = {"events": 2000, "reads": 2000, "writes": 12000}
# Running tasks share the quota, so bulk work leaves them some.
_OUR_SHARE = 0.9


def documented_quota(bucket: str, location: str) -> int:
    """Return Google's requests a minute for ``events``, ``reads`` or ``writes``."""
    return _QUOTAS[bucket] // 2 if location in _MULTI_REGIONS else _QUOTAS[bucket]


class Pacer:
    """Lets calls through at once until the minute's quota is used, and holds them all back after an HTTP 429."""

    def __init__(self, per_minute: int | None) -> None:
        self._recent: deque[float] = deque(maxlen=max(1, int(per_minute * _OUR_SHARE)) if per_minute else 0)
        self._lock = threading.Lock()
        self._next = 0.0
        self._spacing = 0.0

    def wait(self, deadline: Deadline) -> None:
        """Wait for a turn."""
        while True:
            with self._lock:
                now = time.monotonic()
                full = self._recent and len(self._recent) == self._recent.maxlen
                turn = max(self._next, self._recent[0] + 60 if full else 0.0)
                if turn <= now:
                    self._recent.append(now)
                    self._next = now + self._spacing
                    return
            if turn - now >= deadline.left():
                raise ServiceError(
                    "The quota leaves no room for this call in time.",
                    "Try again in a minute.",
                    status=429,
                    transient=True,
                )
            time.sleep(turn - now)

    def throttled(self) -> None:
        """Note an HTTP 429."""
        with self._lock:
            self._spacing = min(1.0, max(0.01, self._spacing * 1.5))
            self._next = time.monotonic() + self._spacing

    def accepted(self) -> None:
        """Note a call that the quota let through."""
        with self._lock:
            self._spacing = self._spacing * 0.9 if self._spacing > 0.001 else 0.0
