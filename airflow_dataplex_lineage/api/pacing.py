"""Keeps many threads together under one per-minute quota."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError

_MULTI_REGIONS = ("us", "eu", "asia")
# Requests a minute in one region. A multi-region has half.
_QUOTAS = {"events": 2000, "reads": 2000, "writes": 12000}
# Running tasks share the quota, so bulk work leaves them some.
_OUR_SHARE = 0.9
_ROUND_ANSWERS = 20
_ROUND_SECONDS = 0.2
_ROUNDS_REMEMBERED = 8
_TOLERATED = 0.25
_SPENT_AFTER = 8
_FIRST_PROBE_GAP = 0.1
_LONGEST_PROBE_GAP = 2.0
# Seconds by which a thread may oversleep its turn without slowing the others.
_SLACK = 0.02


def documented_quota(bucket: str, location: str) -> int:
    """Return Google's requests a minute for ``events``, ``reads`` or ``writes``."""
    return _QUOTAS[bucket] // 2 if location in _MULTI_REGIONS else _QUOTAS[bucket]


class Pacer:
    """Lets calls through at once until the minute's quota is used, and finds the real pace from HTTP 429 answers.

    The pace follows the best rate at which calls were lately *accepted*, and now and then doubles to look for more.
    Refusals that have nothing to do with our speed therefore cannot drive it down. An unbroken row of refusals means
    that the quota is spent for now: then single calls, ever further apart, find out when it is back.

    :param clock: Returns seconds.
    """

    def __init__(self, per_minute: int | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._recent: deque[float] = deque(maxlen=max(1, int(per_minute * _OUR_SHARE)) if per_minute else 0)
        self._next = self._not_before = 0.0
        self._spacing = 0.0
        self._refused_in_a_row = 0
        self._probe_gap = 0.0
        self._rates: deque[float] = deque(maxlen=_ROUNDS_REMEMBERED)
        self._rounds_to_probe = 0
        self._round = _Round(clock())

    def wait(self, deadline: Deadline) -> None:
        """Wait for a turn. If none can come in time, raise at once what an HTTP 429 would."""
        while delay := self.take_turn():
            if delay >= deadline.left():
                cause = "The project's quota leaves no room for this call in time."
                remedy = "Try again in a minute. If you have more than the documented quota, set requests_per_minute."
                raise ServiceError(cause, remedy, status=429, transient=True)
            time.sleep(min(delay, 0.25))  # An answer to another thread may bring the turn forward.

    def take_turn(self) -> float:
        """Take a turn and return 0, or return the seconds until the next one."""
        with self._lock:
            now = self._clock()
            is_full = self._recent and len(self._recent) == self._recent.maxlen
            turn = max(self._next, self._not_before, self._recent[0] + 60 if is_full else 0.0)
            if turn > now:
                self._round.held_back = True
                return turn - now
            self._recent.append(now)
            if self._probe_gap:
                self._next = now + self._probe_gap
                self._probe_gap = min(_LONGEST_PROBE_GAP, self._probe_gap * 1.5)
            else:
                self._next = max(self._next, now - _SLACK) + self._spacing
            return 0.0

    def throttled(self, retry_after: float = 0.0) -> None:
        """Note an HTTP 429. No thread gets a turn for ``retry_after`` seconds."""
        with self._lock:
            self._not_before = max(self._not_before, self._clock() + retry_after)
            if self._recent:  # A refused call used no quota.
                self._recent.pop()
            self._refused_in_a_row += 1
            if self._refused_in_a_row == _SPENT_AFTER:
                self._probe_gap = max(_FIRST_PROBE_GAP, self._spacing)
                self._next = self._clock() + self._probe_gap
            self._round.refused += 1
            self._review()

    def accepted(self) -> None:
        """Note a call that the quota let through."""
        with self._lock:
            if self._probe_gap:
                self._next = self._clock()
            self._refused_in_a_row, self._probe_gap = 0, 0.0
            self._round.accepted += 1
            self._review()

    def _review(self) -> None:
        now, past = self._clock(), self._round
        answers = past.accepted + past.refused
        if answers < _ROUND_ANSWERS or now - past.start < _ROUND_SECONDS or not past.accepted:
            return
        self._round = _Round(now)
        self._rates.append(past.accepted / (now - past.start))
        # With few refusals, and no call waiting for our pace, there is nothing to pace.
        if past.refused < answers * _TOLERATED and not (self._spacing and past.held_back):
            self._spacing = 0.0
            return
        found_room = self._rounds_to_probe == _ROUNDS_REMEMBERED - 1 and past.refused < answers * _TOLERATED
        probes = found_room or not self._rounds_to_probe
        self._rounds_to_probe = _ROUNDS_REMEMBERED - 1 if probes else self._rounds_to_probe - 1
        self._spacing = 1 / (max(self._rates) * (2 if probes else 1))


class _Round:
    """The answers since the pace was last reviewed."""

    def __init__(self, start: float) -> None:
        self.start = start
        self.accepted = self.refused = 0
        self.held_back = False
