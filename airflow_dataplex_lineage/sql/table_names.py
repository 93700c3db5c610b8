"""Finds what looks like a table's name in SQL without parsing it, as a check on the parser."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from airflow_dataplex_lineage.names import split_table_id
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor
from airflow_dataplex_lineage.sql.usage import WORD

_PART = r"(?:`\0*+|\w[\w$]*+)"
_DASHED = rf"(?:\w++-(?=\w)){{0,8}}{_PART}"
_REST = rf"(?:\s*+\.\s*+{_PART})"
_DOTTED = rf"{_DASHED}{_REST}++"
_NO_CALL = r"(?!\s*+[('])"
# After these keywords even a bare word counts. Elsewhere only a dotted or quoted name does.
_NAME = re.compile(
    rf"(?<![\w.@$:`\0])(?:references\s++({_DOTTED}|{_PART})"
    rf"|(?:from|join)\s++((?>{_DOTTED}|{_PART})){_NO_CALL}"
    rf"|(?P<elsewhere>(?>{_DOTTED}|`\0*+)){_NO_CALL})"
)
_NOT_A_NAME = re.compile(r"(?:.*-)?\d++(?:\s*+\.\s*+\d*+(?:e\d*+)?)?|lateral|only|null|true|false|case|current_\w++")
_DOTTED_IN_A_STRING = re.compile(r"(?<![\w.@/-])[\w-]++(?:[.:][\w-]++){1,3}")


class WrittenName(NamedTuple):
    """A name as the text has it."""

    cursor: Cursor
    key: tuple[str, ...]

    def path(self) -> list[str]:
        try:
            return self.cursor.copy().path()
        except CannotReadError:
            return split_table_id(self.cursor.rest())


def name_key(*path: str) -> tuple[str, ...]:
    """Return a name's last two words, which are the same however the name is quoted or split."""
    return tuple(WORD.findall(" ".join(path).lower())[-2:])


def names_in_code(cursor: Cursor) -> Iterator[WrittenName]:
    """Yield each name outside strings and comments that could be a table's."""
    source = cursor.source
    for match in _NAME.finditer(source.code, cursor.start, cursor.end):
        group = match.lastindex or 0
        written = source.text[slice(*match.span(group))]
        if (not match["elsewhere"] or "." in written) and not _NOT_A_NAME.fullmatch(match[group]):
            yield WrittenName(Cursor(source, *match.span(group)), name_key(written))


def names_in_string(text: str) -> Iterator[list[str]]:
    """Yield each dotted name in a string's value."""
    return map(split_table_id, _DOTTED_IN_A_STRING.findall(re.sub('[`"]', "", text)))
