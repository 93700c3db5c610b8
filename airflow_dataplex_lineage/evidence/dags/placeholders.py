"""Words that stand for what is not known until a task runs, and how a name that holds them is matched.

A placeholder is an ordinary lower-case word, so SQL that holds one still parses.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

#: Stands for any text, such as an XCom.
UNKNOWN = "zz0unknown0zz"

_DATE = re.compile(r"zz0date(\d+)zz", re.IGNORECASE)
_SPECIAL = re.compile(rf"({UNKNOWN}|zz0date\d+zz|\*+)", re.IGNORECASE)
_DIGITS = re.compile(r"(\d+)")
_STARTS_WITH_YEAR = re.compile(r"(?:19|20)\d\d")
# Between them, these change every field of a date, whatever number of days a template adds to it.
_LATER = (timedelta(days=400, seconds=3661), timedelta(days=445, seconds=7322))


class Match(NamedTuple):
    """How a name with placeholders fits a real one."""

    guessed: bool = False
    """It fits only if something unknown turns out to have the right value."""
    later: bool = False
    """It fits on a later run than the next."""
    wildcard: bool = False


def sample_dates(first: datetime) -> tuple[datetime, ...]:
    """Return this date and two later ones. What differs between texts rendered for them depends on the date."""
    return first, *(first + step for step in _LATER)


def merge_dates(texts: Sequence[str]) -> str | None:
    """Make one text of those rendered for :func:`sample_dates`, or return ``None`` if more than digits differ.

    ``events_20270101`` becomes ``events_`` and a placeholder that means "20270101 or later".
    """
    if len(set(texts)) == 1:
        return texts[0]
    pieces = [_DIGITS.split(text) for text in texts]
    if any(other[::2] != pieces[0][::2] for other in pieces):
        return None
    return "".join(same[0] if len(set(same)) == 1 else f"zz0date{same[0]}zz" for same in zip(*pieces, strict=True))


def for_next_run(text: str) -> str:
    """Put the first date in place of each date placeholder."""
    return _DATE.sub(r"\1", text)


def moves(text: str) -> bool:
    """Tell whether a text changes with the date of the run."""
    return _DATE.search(text) is not None


def has_unknown(text: str) -> bool:
    """Tell whether part of a text is not known at all."""
    return UNKNOWN in text.lower()


def is_pattern(text: str) -> bool:
    """Tell whether a text holds a placeholder or a star."""
    return _SPECIAL.search(text) is not None


def could_be_anything(name: str) -> bool:
    """Tell whether a name is unknown but for its punctuation. Such a name is evidence about no table in particular."""
    return has_unknown(name) and not any(map(str.isalnum, _SPECIAL.sub("", name)))


def match(pattern: str, name: str) -> Match | None:
    """Match one part of a name, such as a table's own name or an object's path."""
    if pattern == name:
        return Match()
    if not is_pattern(pattern):
        return None
    expression, floor = _compile(pattern)
    found = expression.fullmatch(name)
    if not found:
        return None
    date = "".join(found.groups())
    # Dates sort as text only when the year comes first. In any other order, each date may be still to come.
    if date < floor and _STARTS_WITH_YEAR.match(floor):
        return None
    return Match(has_unknown(pattern), date != floor, "*" in pattern)


def fixed_start(pattern: str) -> str:
    """Return what comes before the first placeholder or star."""
    return _SPECIAL.split(pattern, maxsplit=1)[0]


@functools.lru_cache(maxsize=16384)
def _compile(pattern: str) -> tuple[re.Pattern[str], str]:
    pieces: list[str] = []
    for at, piece in enumerate(_SPECIAL.split(pattern)):
        if at % 2 == 0:
            pieces += [re.escape(piece)] if piece else []
        elif date := _DATE.fullmatch(piece):
            pieces.append(rf"(\d{{{len(date[1])}}})" if len(date[1]) > 2 else r"(\d\d?)")
        elif pieces[-1:] != [".*"]:
            pieces.append(".*")
    return re.compile("".join(pieces), re.DOTALL), "".join(_DATE.findall(pattern))
