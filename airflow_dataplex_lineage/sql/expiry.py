"""Work out the time that a GoogleSQL ``expiration_timestamp`` is set to."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor

_LITERAL = re.compile(
    r"(\d{4})-(\d\d?)-(\d\d?)(?:[ Tt](\d\d?):(\d\d?)(?::(\d\d?)(?:\.\d++)?)?)?\s*+"
    r"(?:(?:UTC)?([-+]\d\d?)(?::?(\d\d))?|[Zz]|([\w/+-]++))?"
)
_EPOCH_UNITS = {"timestamp_seconds": 1, "timestamp_millis": 1e3, "timestamp_micros": 1e6}
_FIXED_UNITS = ("microsecond", "millisecond", "second", "minute", "hour", "day", "week")
_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def read_timestamp(cursor: Cursor) -> datetime | None:
    """Return the value of a literal, or of arithmetic on literals and the present time. Else return ``None``."""
    try:
        return _sum(cursor).astimezone(UTC)
    except (CannotReadError, ValueError, OverflowError, KeyError, OSError, RecursionError):
        return None


def _sum(cursor: Cursor) -> datetime:
    moment = _term(cursor)
    while sign := cursor.accept("+", "-"):
        moment = _shifted(moment, cursor, int(f"{sign}1"))
    cursor.expect_end()
    return moment


def _term(cursor: Cursor) -> datetime:
    if cursor.at_string():
        return _literal(cursor.string())
    if cursor.token == "(":
        return _sum(cursor.group())
    word = cursor.take()
    if word in ("current_timestamp", "current_datetime", "current_date"):
        cursor.accept("( )")
        moment = datetime.now(UTC)
    elif word in ("timestamp", "datetime", "date"):
        moment = _literal(cursor.string()) if cursor.at_string() else _sum(cursor.group())
    elif word == "cast":
        inside = cursor.group()
        moment = _sum(inside.skip_to("as"))
        inside.expect("as timestamp")
        inside.expect_end()
    elif word in _EPOCH_UNITS:
        moment = datetime.fromtimestamp(int(cursor.group().rest()) / _EPOCH_UNITS[word], UTC)
    elif re.fullmatch("(?:timestamp|datetime|date)_(?:add|sub)", word):
        start, interval = cursor.group().items()
        moment = _shifted(_sum(start), interval, 1 if word.endswith("add") else -1)
        interval.expect_end()
    else:
        raise cursor.unexpected_token()
    return moment.replace(hour=0, minute=0, second=0, microsecond=0) if word in ("date", "current_date") else moment


def _literal(text: str) -> datetime:
    match = _LITERAL.fullmatch(text.strip())
    if not match:
        raise ValueError(text)
    year, month, day, hour, minute, second = (int(part or 0) for part in match.groups()[:6])
    hours, minutes, zone = match.groups("")[6:]
    moment = datetime(year, month, day, hour, minute, second, tzinfo=ZoneInfo(zone) if zone not in ("", "UTC") else UTC)
    return moment.astimezone(UTC) - timedelta(hours=int(hours or 0), minutes=int(f"{hours[:1]}{minutes or 0}"))


def _shifted(moment: datetime, cursor: Cursor, sign: int) -> datetime:
    cursor.expect("interval")
    count = sign * int(cursor.accept("-") + cursor.take())
    while cursor.accept("*"):
        count *= int(cursor.take())
    unit = cursor.expect(*_FIXED_UNITS, *_MONTHS)
    if unit in _FIXED_UNITS:
        return moment + timedelta(**{f"{unit}s": count})
    year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS[unit], 12)
    return moment.replace(year=year, month=month + 1, day=min(moment.day, 28))  # Early by three days at most.
