"""Blank out comments, strings and quoted names, so that a plain search of what is left finds only code.

sqlglot's tokenizer is not used here: it is slow to import, and it gives up on a whole script at one stray quote.
"""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql.dialects import Dialect

# In masked text, a string, a quoted name or a template is one of these marks and then filler. A comment is spaces.
STRING, QUOTED, TEMPLATE, COMMENT, FILLER = "'", "`", "{", " ", "\0"
UNCLOSED = -1

#: How a piece of text is masked: its mark, and the offset just past it or ``UNCLOSED``.
Span = tuple[str, int]

_JINJA = {"{{": (TEMPLATE, "}}"), "{%": (TEMPLATE, "%}"), "{#": (COMMENT, "#}")}


def mask(text: str, dialect: Dialect) -> tuple[str, int | None]:
    """Return masked text of the same length, and where a quote or comment opens that never closes, if one does."""
    find_opener = _openers(dialect.openers).search
    pieces: list[str] = []
    position = 0
    unclosed = None
    while match := find_opener(text, position):
        opener, start = match[0], match.start()
        if opener in _JINJA:
            mark, end = _JINJA[opener][0], end_of(_JINJA[opener][1], text, match.end())
        else:
            mark, end = dialect.scan(text, start, opener)
        if end == UNCLOSED:
            unclosed, end = start, len(text)
        pieces += text[position:start], mark.ljust(end - start, FILLER if mark in (STRING, QUOTED, TEMPLATE) else " ")
        position = end
    pieces.append(text[position:])
    return "".join(pieces), unclosed


def end_of(closer: str, text: str, start: int) -> int:
    """Return the offset just past the next ``closer``."""
    found = text.find(closer, start)
    return found + len(closer) if found >= 0 else UNCLOSED


def end_of_line(text: str, start: int) -> int:
    """Return the offset at which a line comment ends."""
    match = re.compile("[\r\n]").search(text, start)
    return match.start() if match else len(text)


def end_of_quoted(text: str, start: int, *, backslashes: bool = False) -> int:
    """Return the offset just past the quoted text that opens at ``start``. A doubled quote stands for itself."""
    match = _quoted(text[start], backslashes).match(text, start)
    return match.end() if match else UNCLOSED


# Each pattern is compiled when it is first needed, since compiling is most of what a short script costs.
@functools.cache
def _openers(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\{{[{{%#]|{pattern}")


@functools.cache
def _quoted(quote: str, backslashes: bool) -> re.Pattern[str]:
    inside = rf"[^{quote}\\]++|\\." if backslashes else f"[^{quote}]++"
    return re.compile(f"{quote}(?:{inside}|{quote * 2})*+{quote}", re.DOTALL)
