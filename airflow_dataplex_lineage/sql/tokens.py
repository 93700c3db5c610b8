"""A cursor over one statement, which makes tokens only as far as it is asked to read."""

from __future__ import annotations

import bisect
import functools
import re
import string
import sys
from collections.abc import Iterator

from airflow_dataplex_lineage.names import split_table_id
from airflow_dataplex_lineage.sql.lexing import QUOTED, STRING, TEMPLATE, mask
from airflow_dataplex_lineage.sql.screen import fold

#: Stands for a value that dynamic SQL computes when it runs.
HOLE = "\ufffc"

_TOKEN = re.compile(r"[\s\ufeff]*+((?:[rbe]|rb|br)?'\0*+|[`{]\0*+|@{0,2}\w[\w$]*+|\|\||.|)", re.DOTALL)
_WORD = re.compile(r"[^\W\d][\w$]*+")
# Dashes belong only in a project, but a wrong guess here would name another table.
_BIGQUERY_PART = re.compile(r"\w[\w$]*+(?:-\w[\w$]*+)*+")
_NAME_ENDS = re.compile(r"[\s\ufeff(),;*]|\Z")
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


class Source:
    """A script, and beside it the same characters masked and in lower case."""

    def __init__(self, text: str, postgres: bool) -> None:
        self.text = text
        self.postgres = postgres
        code, self.unclosed = mask(text, postgres)
        self.code = fold(code)

    @functools.cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer(r"\r\n?|\n", self.text)]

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
        raise self.surprise()

    def expect_end(self) -> None:
        if self.token:
            raise self.surprise()

    def surprise(self) -> CannotReadError:
        if not self.token:
            return CannotReadError("It ends too early.")
        return CannotReadError(f"It cannot be parsed at {self.source.text[self.start : self.end][:30]!r}.")

    def rest(self) -> str:
        return self.source.text[self.start : self.end].strip()

    def has_template(self) -> bool:
        return self.source.code.find(TEMPLATE, self.start, self.end) >= 0

    def at_string(self) -> bool:
        return STRING in self.token[:3]

    def string(self) -> str:
        """Read a string literal's value."""
        if not self.at_string():
            raise self.surprise()
        prefix = self.token.partition(STRING)[0]
        literal = self.source.text[self.start + len(prefix) : self.after]
        self.take()
        if literal[0] == "$":
            width = literal.index("$", 1) + 1 if "$" in literal[1:] else 1
            return literal[width:-width]
        if self.source.postgres:
            return (unescape(literal[1:-1]) if prefix == "e" else literal[1:-1]).replace("''", "'")
        body = literal[3:-3] if literal[:3] == literal[0] * 3 else literal[1:-1]
        return body if "r" in prefix else unescape(body)

    def at_identifier(self) -> bool:
        return self.token.startswith(QUOTED) or bool(_WORD.fullmatch(self.token))

    def identifier(self) -> str:
        """Read one name, spelled as the database stores it."""
        if not self.at_identifier():
            raise self.surprise()
        written = self.source.text[self.start : self.after]
        if self.token.startswith(QUOTED):
            name = written[1:-1].replace('""', '"') if self.source.postgres else unescape(written[1:-1])
        else:  # PostgreSQL folds only ASCII letters.
            name = written.translate(_ASCII_LOWER) if self.source.postgres else written
        if not name or HOLE in name or "{" in name:
            raise self.surprise()
        self.take()
        return name

    def path(self) -> list[str]:
        """Read a dotted name."""
        parts = []
        while True:
            bare = None if self.source.postgres else _BIGQUERY_PART.match(self.source.code, self.start, self.end)
            end = bare.end() if bare else self.after
            parts.append(self.source.text[self.start : end] if bare else self.identifier())
            self.seek(end)
            if not self.accept("."):
                break
            while not self.source.postgres and self.accept("."):
                pass
        if not _NAME_ENDS.match(self.source.code, end, self.end):  # Such as a template glued to the name.
            raise self.surprise()
        if self.source.postgres:
            return parts
        written = re.sub(r"\.\.+", ".", ".".join(parts))
        if not (parts := split_table_id(written)):
            raise CannotReadError(f"{written[:100]!r} is not a name.")
        return parts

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
            raise self.surprise()
        start, end = self.after, self._end_of_group()
        self.seek(end)
        return Cursor(self.source, start, end - 1)

    def items(self) -> Iterator[Cursor]:
        """Split the rest at the commas outside brackets."""
        yield self.skip_to(",")
        while self.accept(","):
            yield self.skip_to(",")
