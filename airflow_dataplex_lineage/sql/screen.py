"""The quick look that lets a harmless task go on without loading a reader."""

from __future__ import annotations

import re

from airflow_dataplex_lineage.sql.lexing import mask

MAX_CHARACTERS = 16_000_000

# One of these words, at the start of a statement, begins everything that can be breaking.
_VERBS = ("drop", "alter", "call", "execute", "do")
_BEFORE_A_STATEMENT = ("begin", "then", "else", "do", "loop", "repeat", "declare")
#: Two words that are no part of any query, so they count wherever they stand.
STRAY_PAIRS = {
    "drop": ("table", "view", "materialized", "snapshot", "external", "foreign", "schema", "database", "column",
             "function", "procedure", "model", "property", "owned"),
    "alter": ("table", "view", "materialized", "schema"),
    "execute": ("immediate",),
}  # fmt: skip


def may_break(text: str, *, or_replace: bool = False) -> bool:
    """Return ``False`` only if the text, in either dialect, surely holds nothing breaking and nothing unreadable.

    :param or_replace: Also return ``True`` if it may hold a ``CREATE OR REPLACE``.
    """
    if len(text) > MAX_CHARACTERS or "{{" in text or "{%" in text:
        return True
    lower = fold(text)
    if or_replace and any(_word_before(lower, start) != "" and lower[start + 7 : start + 8] != "("
                          for start in _places(lower, "replace")) and _places(lower, "create"):  # fmt: skip
        return True
    if not has_verb(lower):
        return False
    for postgres in (False, True):
        code, unclosed = mask(text, postgres)
        code = fold(code)
        # Text that PostgreSQL cannot lex, and GoogleSQL can, is the usual case for `# it's` and 'it\'s'.
        if (unclosed is not None and has_stray_statement(lower)) or has_stray_statement(code):
            return True
        if postgres and _places(code, "function") and _places(code, "create") and has_stray_statement(lower):
            return True  # Its body is a string, and a later SELECT may run it.
    return False


def fold(text: str) -> str:
    """Put text in lower case and keep its length, which ``lower`` alone does not for one Turkish letter."""
    return text.replace("İ", "_").lower()


def has_verb(lower: str) -> bool:
    """Tell whether any word that can begin a breaking statement stands anywhere in this folded text."""
    return any(_places(lower, verb) for verb in _VERBS)


def has_stray_statement(lower: str) -> bool:
    """Tell whether such a word stands in this folded text where a statement could start."""
    for verb in _VERBS:
        for start in _places(lower, verb):
            before = _word_before(lower, start)
            if before in ("", ";", ":", ">", "\0", "}", "$", "'", *_BEFORE_A_STATEMENT) and (
                before not in (">", "\0") or "{" in lower or "<<" in lower
            ):
                return True
            if before != "." and _word_after(lower, start + len(verb)) in STRAY_PAIRS.get(verb, ()):
                return True
    return False


def _in_word(character: str) -> bool:
    return character.isalnum() or character == "_"


def _places(lower: str, word: str) -> list[int]:
    found = []
    start = lower.find(word)
    while start >= 0:
        end = start + len(word)
        if not _in_word(lower[start - 1 : start]) and not _in_word(lower[end : end + 1]):
            found.append(start)
        start = lower.find(word, end)
    return found


def _word_before(lower: str, end: int) -> str:
    while end and (lower[end - 1].isspace() or lower[end - 1] == "\ufeff"):
        end -= 1
    start = end
    while start and _in_word(lower[start - 1]):
        start -= 1
    return lower[start:end] or lower[end - 1 : end]


def _word_after(lower: str, start: int) -> str:
    match = re.compile(r"[\s\ufeff]*+(\w+)").match(lower, start)
    return match[1] if match else ""
