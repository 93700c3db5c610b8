"""Readers for setting values. Each takes a Python value or its text, and raises ``ValueError`` with the remedy."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from airflow_dataplex_lineage.errors import suggest
from airflow_dataplex_lineage.registry import EVIDENCE

_PROJECT = re.compile(r"(?:[a-z0-9.-]+:)?[a-z0-9][a-z0-9_-]*")
_LOCATION = re.compile(r"[a-z][a-z0-9-]*")
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|sec|seconds?|min|minutes?|h|hours?|d|days?|w|weeks?)", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def text(value: object) -> str:
    """Read text. A project number or a path object counts as text."""
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise ValueError("Give text.")
    return str(value).strip()


def items(value: object) -> tuple[Any, ...]:
    """Read a list, a JSON array, or text with commas or line breaks between its items."""
    if isinstance(value, str):
        if re.match(r'\s*\[\s*["\]]', value):
            return tuple(json.loads(value))
        return tuple(item.strip() for item in re.split(r"[,\n]", value) if item.strip())
    return tuple(value) if isinstance(value, list | tuple | set | frozenset) else (value,)


def list_of(read: Callable[[object], str]) -> Callable[[object], tuple[str, ...]]:
    """Read a list of distinct values."""
    return lambda value: tuple(dict.fromkeys(map(read, items(value))))


def one_of(*choices: str) -> Callable[[object], str]:
    """Read one of a few words, in any letter case."""

    def read(value: object) -> str:
        word = text(value).lower()
        if word not in choices:
            raise ValueError(suggest(word, choices))
        return word

    return read


def project(value: object) -> str:
    """Read a project id or number."""
    if not _PROJECT.fullmatch(text(value)):
        raise ValueError("Give a project id or number alone, in lower case, such as my-project.")
    return text(value)


def location(value: object) -> str:
    """Read a location. BigQuery writes ``US`` where the lineage service wants ``us``."""
    word = text(value).lower()
    if not _LOCATION.fullmatch(word):
        raise ValueError("Give a location alone, such as us, eu or europe-west1.")
    if word == "global":
        raise ValueError("Lineage is regional, and 'global' does not span regions. Name each one, such as us.")
    if re.fullmatch(r".+\d-[a-z]", word):
        raise ValueError(f"That is a zone. Give its region, {word[:-2]}.")
    return word


def switch(value: object) -> bool:
    """Read true or false."""
    return one_of("true", "false", "1", "0", "yes", "no", "on", "off")(str(value)) in ("true", "1", "yes", "on")


def positive(value: object) -> float:
    """Read a number above zero."""
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise ValueError("Give a number above zero.")
    return number


def whole(most: float = math.inf) -> Callable[[object], int]:
    """Read a whole number from 1 to ``most``."""

    def read(value: object) -> int:
        number = positive(value)
        if not number.is_integer() or number > most:
            raise ValueError("Give a whole number" + (f", {most:,} at most." if most < math.inf else "."))
        return int(number)

    return read


def mapping(value: object) -> dict[str, str]:
    """Read a mapping of text to text, or its JSON."""
    pairs = json.loads(value) if isinstance(value, str) and value.lstrip().startswith("{") else value
    if not isinstance(pairs, Mapping):
        raise ValueError('Give a JSON object, such as {"old": "new"}.')
    return {text(key): text(item) for key, item in pairs.items()}


def duration(value: object) -> timedelta:
    """Read a length of time above zero: a ``timedelta``, or text such as ``36h`` or ``7 days``."""
    if isinstance(value, str) and (match := _DURATION.fullmatch(value.strip())):
        value = timedelta(seconds=min(float(match[1]) * _SECONDS[match[2][0].lower()], 3e9))
    if not isinstance(value, timedelta) or value <= timedelta(0):
        raise ValueError("Give a length of time above zero with its unit, such as 7d, 36h or 30min.")
    return value


def past(value: object) -> datetime | timedelta:
    """Read a moment in the past, or how long ago it was. A time without a zone is UTC."""
    if isinstance(value, timedelta) or (isinstance(value, str) and _DURATION.fullmatch(value.strip())):
        return duration(value)
    try:
        moment = value if isinstance(value, date) else datetime.fromisoformat(text(value))
    except ValueError:
        raise ValueError("Give a date such as 2027-01-31, an ISO 8601 time, or an age such as 7d or 36h.") from None
    moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    if moment > datetime.now(UTC):
        raise ValueError("That is in the future, which would set every consumer aside. Give a time in the past.")
    return moment


def evidence(value: object) -> tuple[str, ...]:
    """Read the sources of evidence."""
    chosen: Iterable[str] = list_of(one_of(*EVIDENCE))(value)
    if not chosen:
        raise ValueError(f"With no evidence nothing can be cleared. Choose from: {', '.join(EVIDENCE)}.")
    return tuple(chosen)
