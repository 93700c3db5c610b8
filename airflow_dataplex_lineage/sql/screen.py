"""The quick look that lets a harmless task go on without loading a reader."""

from __future__ import annotations

MAX_CHARACTERS = 16_000_000

# One of these words, at the start of a statement, begins everything that can be breaking.
_VERBS = ("drop", "alter", "call", "execute", "do")
_BEFORE_IN_A_BLOCK = ("begin", "atomic", "then", "else", "do", "loop", "repeat", "declare", "end", "if", "case",
                      "while", "for", "foreach")  # fmt: skip
_COMMENTS = ("--", "/*", "#", "{#")
#: Two words that are no part of any query, so they count wherever they stand.
STRAY_PAIRS = {
    "drop": ("table", "view", "materialized", "snapshot", "external", "foreign", "schema", "database", "column",
             "function", "procedure", "model", "property", "owned"),
    "alter": ("table", "view", "materialized", "schema"),
    "execute": ("immediate",),
}  # fmt: skip


def may_break(text: str, *, or_replace: bool = False) -> bool:
    """Return ``False`` only if the text, in either dialect, surely holds nothing breaking and nothing unreadable.

    :param or_replace: Also return ``True`` if it may hold a ``CREATE OR REPLACE`` or a ``LOAD DATA OVERWRITE``.
    """
    if len(text) > MAX_CHARACTERS or "{{" in text or "{%" in text:
        return True
    lower = fold(text)
    if or_replace and ((_places(lower, "create") and _places(lower, "replace")) or _places(lower, "overwrite")):
        return True
    if not may_hide_a_statement(lower):
        return False
    from airflow_dataplex_lineage.sql.lexing import mask  # Most scripts never get this far.

    for postgres in (False, True):
        code, unclosed = mask(text, postgres)
        code = fold(code)
        # A PostgreSQL routine's body is a string, and a later SELECT may run it.
        if unclosed is not None or (postgres and (_places(code, "function") or _places(code, "procedure"))):
            return True
        if _has_verb(code, ("", ";") if postgres else ("", ";", *_BEFORE_IN_A_BLOCK)):
            return True
    return False


def fold(text: str) -> str:
    """Put text in lower case and keep its length, which ``lower`` alone does not for one Turkish letter."""
    return text.replace("İ", "_").lower()


def may_hide_a_statement(lower: str) -> bool:
    """Tell whether folded text whose strings and comments cannot be told from its code may hold a breaking one."""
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
