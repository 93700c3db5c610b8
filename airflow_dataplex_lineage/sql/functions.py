"""In PostgreSQL a query can run DDL through a function. This tells which functions may, and where they are called."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator

from airflow_dataplex_lineage.sql.dialects import POSTGRES
from airflow_dataplex_lineage.sql.naming import Defaults, Name
from airflow_dataplex_lineage.sql.prefilter import fold, may_hide_a_statement
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor, Source

_PART = r"(?:`\0*+|\w[\w$]*+)"
# After these words, a name and a bracket are a table and its columns, or a routine that is only being named.
_NO_CALL = "into|copy|table|view|exists|references|function|procedure|routine"
_CALL = re.compile(rf"(?<![\w$.`\0])((?:{_NO_CALL})\s++)?({_PART}(?:\s*+\.\s*+{_PART}){{0,2}}+)\s*+\(")


class RiskyFunctions:
    """The functions that may destroy something, themselves or through another."""

    def __init__(self) -> None:
        self._risky: dict[str, dict[Name, None]] = {}  # By bare name.
        self._callers: dict[str, list[tuple[str, Name]]] = defaultdict(list)  # Of those that are harmless so far.

    def add(self, bare_name: str, name: Name, body: str) -> None:
        """Take note of a function. It may call one that is added later."""
        called = {path[-1] for path in _calls(Source(body, POSTGRES).cursor())}
        if not (may_hide_a_statement(fold(body)) or any(other in self._risky for other in called)):
            for other in called:
                self._callers[other].append((bare_name, name))
            return
        found = [(bare_name, name)]
        for bare_name, name in found:  # It grows as it is walked.
            self._risky.setdefault(bare_name, {})[name] = None
            found += self._callers.pop(bare_name, ())

    def called_in(self, cursor: Cursor, defaults: Defaults) -> list[Name]:
        """Return those that a statement calls."""
        found: dict[Name, None] = {}
        for path in _calls(cursor) if self._risky else ():
            if namesakes := self._risky.get(path[-1]):
                with contextlib.suppress(CannotReadError):  # With the search path unknown, it may be any of them.
                    namesakes = {name: None for name in defaults.names(path, "routine") if name in namesakes}
                found |= namesakes
        return list(found)


def _calls(cursor: Cursor) -> Iterator[list[str]]:
    for match in _CALL.finditer(cursor.source.code, cursor.start, cursor.end):
        if not match[1]:
            with contextlib.suppress(CannotReadError):
                yield Cursor(cursor.source, *match.span(2)).path()
