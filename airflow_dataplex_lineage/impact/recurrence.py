"""How often a job runs, and whether it has stopped."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from datetime import datetime, timedelta

#: A job has stopped once it has missed this many of its usual intervals.
MISSED_INTERVALS = 3
# Jobs that all fall within this long are one run.
_ONE_RUN = timedelta(minutes=10)
_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_INTERVAL_NAMES = {"hourly": _HOUR, "daily": _DAY, "weekly": 7 * _DAY, "monthly": 30 * _DAY, "quarterly": 91 * _DAY}


def usual_interval(times: Collection[datetime]) -> timedelta | None:
    """Return the pause that a job is most often in, or ``None`` if it ran only once.

    Pauses are weighted by their length. A daily run of five statements has four short pauses and one long one, and
    its usual interval is still a day.
    """
    pauses = _pauses(times)
    half = sum(pauses, timedelta()) / 2
    if half * 2 < _ONE_RUN:
        return None
    return next(pause for pause, total in zip(pauses, itertools.accumulate(pauses), strict=True) if total >= half)


def is_recurring(times: Collection[datetime], now: datetime) -> bool:
    """Tell whether a job has run more than once, and has not stopped.

    A pause that it has come back from before, such as a long weekend, is not taken for a stop.
    """
    interval = usual_interval(times)
    return interval is not None and now - max(times) <= max(MISSED_INTERVALS * interval, 1.5 * _pauses(times)[-1])


def describe_pattern(times: Collection[datetime], now: datetime, *, are_all_runs: bool) -> str:
    """Say how a consumer has been used, as in ``daily, last seen yesterday`` or ``once, 80 days ago``.

    :param are_all_runs: False if there may have been other runs between these times.
    """
    if not times:
        return ""
    last, interval = _ago(max(times), now), usual_interval(times)
    if not are_all_runs:
        return f"last seen {last}"
    if interval is None:
        return f"once, {last}"
    named = (name for name, length in _INTERVAL_NAMES.items() if 0.8 * length <= interval <= 1.25 * length)
    rough = f"every {round(interval / _DAY)} days" if interval > 1.5 * _DAY else "several times a day"
    return f"{next(named, rough) if len(set(times)) > 2 else 'twice'}, last seen {last}"


def _pauses(times: Collection[datetime]) -> list[timedelta]:
    return sorted(later - earlier for earlier, later in itertools.pairwise(sorted(times)))


def _ago(moment: datetime, now: datetime) -> str:
    days = (now.date() - moment.astimezone(now.tzinfo).date()).days
    return "today" if days < 1 else "yesterday" if days == 1 else f"{days} days ago"
