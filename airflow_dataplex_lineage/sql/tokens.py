"""A cursor over one statement, which makes tokens only as far as it is asked to read."""

from __future__ import annotations

import bisect
import functools
import re
import string
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.sql.lexing import QUOTED, STRING, TEMPLATE, mask
from airflow_dataplex_lineage.sql.prefilter import fold

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql.dialects import Dialect

#: Stands for a value that dynamic SQL computes when it runs.
HOLE = "\ufffc"

_TOKEN = re.compile(r"[\s\ufeff]*+((?:[rben]|rb|br)?'\0*+|[`{]\0*+|@{0,2}\w[\w$]*+|\|\||.|)", re.DOTALL)
_WORD = re.compile(r"[^\W\d][\w$]*+")
_PARAMETER = re.compile(r"%(?:s(?![a-z])|\(\w+\)s)")  # Some drivers fill these in even inside a quoted name.
_BRACKET = re.compile(r"[()\[\]]")
_ESCAPE = re.compile(r"\\(?:([0-7]{3})|[xX]([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8})|(.))", re.DOTALL)
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


class CannotReadError(Exception):
    """The statement is not in a form that we know. The message is a sentence for the user."""


def unescape(text: str) -> str:
    """Read the backslash escapes of a string or a quoted name."""

    def character(match: re.Match[str]) -> str:
        if match[5] is not None:
            return _CONTROLS.get(match[5], match[5])
        return chr(min(int(match[1], 8) if match[1] else int(match[2] or match[3] or match[4], 16), sys.maxunicode))

    return _ESCAPE.sub(character, text)


def ascii_lower(name: str) -> str:
    """Fold a name as PostgreSQL and SQLite do, which leave letters outside ASCII as they are."""
    return name.translate(_ASCII_LOWER)


class Source:
    """A script as ``text``, and as ``code``: the same offsets, in lower case, with comments and strings masked."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self.text = text
        self.dialect = dialect
        code, self.unclosed = mask(text, dialect)
        self.code = fold(code)
        self.unclosed_at = len(text) if self.unclosed is None else self.unclosed

    @functools.cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer(r"\r\n?|\n", self.text)]

    def cursor(self) -> Cursor:
        """Return a cursor over the whole text."""
        return Cursor(self, 0, len(self.code))

    def line_at(self, position: int) -> int:
        return bisect.bisect_left(self._line_ends, position) + 1


class Cursor:
    """Reads tokens between two offsets. ``token`` is the next one, masked and in lower case, or empty at the end."""

    def __init__(self, source: Source, start: int, end: int) -> None:
        self.source = source
        self.end = end
        self.seek(start)

    def seek(self, position: int) -> None:
        match = _TOKEN.match(self.source.code, position, self.end)
        assert match is not None  # The pattern matches the empty string.
        self.token = match[1]
        self.start, self.after = match.span(1)

    def copy(self) -> Cursor:
        return Cursor(self.source, self.start, self.end)

    def take(self) -> str:
        token = self.token
        self.seek(self.after)
        return token

    def accept(self, *phrases: str) -> str:
        """Pass the first of these phrases that comes next, and return it. Return an empty string if none does."""
        first = self.token
        for phrase in phrases:
            if first and phrase.startswith(first):
                before = first, self.start, self.after
                # The `function` of `DROP TABLE function.t` is a dataset.
                if all(self.token == word and self.take() for word in phrase.split()) and not self._in_path(phrase):
                    return phrase
                self.token, self.start, self.after = before
        return ""

    def _in_path(self, phrase: str) -> bool:
        return self.token in (".", "-") and phrase[-1].isalpha() and not self.source.code[self.start - 1].isspace()

    def expect(self, *phrases: str) -> str:
        if phrase := self.accept(*phrases):
            return phrase
        raise self.unexpected_token()

    def expect_end(self) -> None:
        if self.token:
            raise self.unexpected_token()

    def unexpected_token(self) -> CannotReadError:
        if not self.token:
            return CannotReadError("It ends too early.")
        return CannotReadError(f"It cannot be parsed at {self.source.text[self.start : self.end][:30]!r}.")

    def rest(self) -> str:
        return self.source.text[self.start : self.end].strip()

    def has_template(self) -> bool:
        return self.source.code.find(TEMPLATE, self.start, self.end) >= 0

    def at_string(self) -> bool:
        return STRING in self.token[:3] and not self.start <= self.source.unclosed_at < self.after

    def string(self) -> str:
        """Read a string literal's value."""
        if not self.at_string():
            raise self.unexpected_token()
        prefix = self.token.partition(STRING)[0]
        literal = self.source.text[self.start + len(prefix) : self.after]
        self.take()
        return self.source.dialect.string_value(prefix, literal)

    def at_identifier(self) -> bool:
        return self.token.startswith(QUOTED) or bool(_WORD.fullmatch(self.token))

    def identifier(self) -> str:
        """Read one name, spelled as the database stores it."""
        if not self.at_identifier():
            raise self.unexpected_token()
        written, dialect = self.source.text[self.start : self.after], self.source.dialect
        quoted = self.token.startswith(QUOTED)
        name = dialect.fold_name(dialect.unquote_name(written) if quoted else written, quoted=quoted)
        if not name or HOLE in name or "{" in name or _PARAMETER.search(name):
            raise self.unexpected_token()
        self.take()
        return name

    def path(self) -> list[str]:
        """Read a dotted name."""
        parts = self.source.dialect.read_path(self)
        is_glued = self.source.code[self.start - 1 : self.start].strip().strip("\ufeff")
        if is_glued and self.token not in ("", "(", ")", ",", ";", "*"):
            raise self.unexpected_token()  # Such as a template that finishes the name.
        return parts

    def skip_modifiers(self) -> None:
        """Pass the words after a verb that change nothing for us, such as MySQL's ``IGNORE``."""
        if pattern := self.source.dialect.modifiers:
            while match := re.compile(rf"(?:{pattern})(?=\s)").match(self.source.code, self.start, self.end):
                self.seek(match.end())

    def skip(self) -> None:
        """Pass one token, or one whole group in brackets."""
        self.seek(self._end_of_group() if self.token in ("(", "[") else self.after)

    def _end_of_group(self) -> int:
        depth = 0
        for bracket in _BRACKET.finditer(self.source.code, self.start, self.end):
            depth += 1 if bracket[0] in "([" else -1
            if not depth:
                return bracket.end()
        raise CannotReadError("A bracket is never closed.")

    def skip_to(self, *tokens: str) -> Cursor:
        """Move to the first of these tokens outside brackets, or to the end, and return what was passed."""
        start = self.start
        while self.token and self.token not in tokens:
            self.skip()
        return Cursor(self.source, start, self.start)

    def group(self) -> Cursor:
        """Pass a group in round brackets, and return its inside."""
        if self.token != "(":
            raise self.unexpected_token()
        start, end = self.after, self._end_of_group()
        self.seek(end)
        return Cursor(self.source, start, end - 1)

    def items(self) -> Iterator[Cursor]:
        """Split the rest at the commas outside brackets."""
        yield self.skip_to(",")
        while self.accept(","):
            yield self.skip_to(",")
