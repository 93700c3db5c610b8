"""A quick test on the words of some SQL, so that harmless statements never reach the full reader."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql.dialects import Dialect

MAX_CHARACTERS = 16_000_000

# One of these words, at the start of a statement, begins everything that can be breaking.
_VERBS = ("drop", "alter", "call", "execute", "do", "rename")
_BEFORE_IN_A_BLOCK = ("begin", "atomic", "then", "else", "do", "loop", "repeat", "declare", "end", "if", "case",
                      "while", "for", "foreach")  # fmt: skip
# SQL Server needs no semicolons, so these count wherever they stand.
_OPAQUE_WORDS = ("exec", "sp_rename", "sp_executesql")
_COMMENTS = ("--", "/*", "#", "{#")
#: Two words that are no part of any query, so they count wherever they stand.
STRAY_PAIRS = {
    "drop": ("table", "view", "materialized", "snapshot", "external", "foreign", "schema", "database", "column",
             "function", "procedure", "model", "property", "owned"),
    "alter": ("table", "view", "materialized", "schema"),
    "execute": ("immediate",),
    "rename": ("table",),
}  # fmt: skip


def may_change_schema(text: str, *, or_rows: bool = False) -> bool:
    """Return ``False`` only if the text surely removes, replaces and creates no object. It takes a microsecond or two.

    :param or_rows: Also return ``True`` if it may update or delete rows.
    """
    lower = text.lower()
    if or_rows and re.search(r"\b(?:delete|update|merge|truncate|replace)\b", lower):
        return True
    if not (
        "drop" in lower or "alter" in lower or "create" in lower or "call" in lower or "exec" in lower
        or "rename" in lower or "overwrite" in lower or ("do" in lower and _places(lower, "do"))
    ):  # fmt: skip
        return False
    return bool(_places(lower, "create")) or may_break(text, or_replace=True)


def may_break(text: str, dialect: Dialect | None = None, *, or_replace: bool = False) -> bool:
    """Return ``False`` only if the text surely holds no breaking statement, and none that could hide one.

    :param dialect: ``None`` tries every dialect.
    :param or_replace: Also return ``True`` if it may hold a ``CREATE OR REPLACE`` or a ``LOAD DATA OVERWRITE``.
    """
    if len(text) > MAX_CHARACTERS or "{{" in text or "{%" in text:
        return True
    lower = fold(text)
    if or_replace and ((_places(lower, "create") and _places(lower, "replace")) or _places(lower, "overwrite")):
        return True
    if not may_hide_a_statement(lower):
        return False
    from airflow_dataplex_lineage.sql.dialects import DIALECTS  # Most scripts never get this far.
    from airflow_dataplex_lineage.sql.lexing import mask

    for one in (dialect,) if dialect else DIALECTS:
        code, unclosed = mask(text, one)
        code = fold(code)
        if unclosed is not None or (one.opaque_words and any(_places(code, word) for word in _OPAQUE_WORDS)):
            return True
        # A later SELECT may run a body that is in a string.
        if one.has_string_bodies and (_places(code, "function") or _places(code, "procedure")):
            return True
        if _has_verb(code, ("", ";", *_BEFORE_IN_A_BLOCK) if one.has_scripting else ("", ";")):
            return True
    return False


def fold(text: str) -> str:
    """Put text in lower case and keep its length, which ``lower`` alone does not for one Turkish letter."""
    return text.replace("İ", "_").lower()


def may_hide_a_statement(lower: str) -> bool:
    """Tell whether lower-case text may hold a breaking statement, without telling its strings from its code."""
    if "/*!" in lower or "/*m!" in lower or any(_places(lower, word) for word in _OPAQUE_WORDS):
        return True
    return _has_verb(lower, ("", ";", "\n", "\r", "/", "}", "$", "'", '"', *_BEFORE_IN_A_BLOCK), is_masked=False)


def _has_verb(lower: str, after: tuple[str, ...], *, is_masked: bool = True) -> bool:
    for verb in _VERBS:
        for start in _places(lower, verb):
            end = start + len(verb)
            before = _word_before(lower, start, "" if is_masked else "\r\n")
            is_a_whole_string = before in ("'", '"') and lower.startswith(before, end)
            if before in after and not is_a_whole_string:
                return True
            is_a_field = lower[start - 1 : start] in (".", "@")
            if verb in STRAY_PAIRS and not is_a_field and _word_after(lower, end) in (*STRAY_PAIRS[verb], *_COMMENTS):
                return True
    return False


def _in_word(character: str) -> bool:
    return character.isalnum() or character == "_"


def _is_space(character: str) -> bool:
    return character.isspace() or character == "\ufeff"


def _places(lower: str, word: str) -> list[int]:
    found = []
    start = lower.find(word)
    while start >= 0:
        end = start + len(word)
        if not _in_word(lower[start - 1 : start]) and not _in_word(lower[end : end + 1]):
            found.append(start)
        start = lower.find(word, end)
    return found


def _word_before(lower: str, end: int, significant: str) -> str:
    while end and _is_space(lower[end - 1]) and lower[end - 1] not in significant:
        end -= 1
    start = end
    while start and _in_word(lower[start - 1]):
        start -= 1
    return lower[start:end] or lower[end - 1 : end]


def _word_after(lower: str, start: int) -> str:
    while _is_space(lower[start : start + 1]):
        start += 1
    end = start
    while _in_word(lower[end : end + 1]):
        end += 1
    return lower[start:end] or ("#" if lower.startswith("#", start) else lower[start : start + 2])
