"""Work out as much as can be known of the text that EXECUTE runs, following the variables that hold it."""

from __future__ import annotations

import itertools
import math
import re
import weakref
from collections import defaultdict
from typing import NamedTuple

from airflow_dataplex_lineage.sql.blocks import OPENERS, Kind, segments
from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Cursor, Source

_MAX_DEPTH = 20
_MAX_VALUES = 16
_MAX_STEPS = 2_000  # Variables that each repeat the one before would otherwise take exponential time.
_MAX_LENGTH = 1_000_000
_SPECIFIER = re.compile(r"%(?:%|[-+#0 '\d.*$]*+[a-zA-Z])")
_VARIABLE = re.compile(r"@?[^\W\d]\w*+")
_LOOP_VARIABLES = re.compile(r"([\w\s,]{1,500}?)\sin\b")
# Where a statement can set a variable to something that is not in the text.
_SET_ELSEWHERE = re.compile(
    r"\A(?:call|get|fetch)\b.*|\Aset\s*+\([^)]*+|\binto\s++(?:strict\s++)?@?\w++(?:\s*+,\s*+@?\w++)*+|@\w++\s*+:=",
    re.DOTALL,
)


def executed_texts(cursor: Cursor) -> list[str]:
    """Read an EXECUTE statement, and return each SQL text that it may run, with a ``HOLE`` for each computed part."""
    cursor.accept("execute immediate", "execute")
    try:
        return _Evaluator(cursor.source).concatenation(cursor.skip_to("into", "using"), 0)
    except CannotReadError:
        return [HOLE]


class _Variable(NamedTuple):
    assigned: list[tuple[int, int] | None]
    """The span of each expression that it is set to, anywhere in the script. ``None`` is a value from elsewhere."""
    ranges: list[list[int]]
    """The stretches of the script in which it surely holds one of those, and not a parameter's or session's value."""


_variables: weakref.WeakKeyDictionary[Source, dict[str, _Variable]] = weakref.WeakKeyDictionary()


def _variables_of(source: Source) -> dict[str, _Variable]:
    if source in _variables:
        return _variables[source]
    found: dict[str, _Variable] = defaultdict(lambda: _Variable([], []))
    open_ranges: list[list[list[int]]] = [[]]  # For each block that is open.
    is_declaration = False  # Inside PL/pgSQL's DECLARE section.
    for kind, cursor, _ in segments(source, in_body=True):
        if kind is Kind.STATEMENT:
            for match in _SET_ELSEWHERE.finditer(source.code[cursor.start : cursor.end]):
                for name in _VARIABLE.findall(match[0]):
                    found[name].assigned.append(None)
            for name, value in _assignments(cursor, is_declaration):
                found[name].assigned.extend([(value.start, value.end)] if value.token else [])
                found[name].ranges.append([cursor.end, len(source.code)])
                open_ranges[-1].append(found[name].ranges[-1])
            continue
        is_declaration = kind is Kind.CONDITION and not cursor.token
        if kind is Kind.LOOP and (loop := _LOOP_VARIABLES.match(source.code, cursor.start, cursor.end)):
            for name in _VARIABLE.findall(loop[1]):
                found[name].assigned.append(None)
        if kind in OPENERS:
            open_ranges.append([])
        elif kind not in (Kind.CONDITION, Kind.TEMPLATE, Kind.DEFINITION) and len(open_ranges) > 1:
            for span in open_ranges.pop():
                span[1] = cursor.start
            open_ranges += [] if kind is Kind.END else [[]]
    return _variables.setdefault(source, dict(found))


def _assignments(statement: Cursor, is_declaration: bool) -> list[tuple[str, Cursor]]:
    """Return each variable that a statement declares or sets, with the expression, which may be empty."""
    cursor = statement.copy()
    try:
        if cursor.accept("declare") or is_declaration:
            names = [item.token for item in cursor.skip_to("default", "=").items()]
            cursor.take()
            return [(name, cursor) for name in names]
        items = list(cursor.items()) if cursor.accept("set") else [cursor]
    except CannotReadError:
        return []
    is_prepared = cursor.accept("prepare")  # MySQL's way to run a string.
    named = [(item.take(), item) for item in items]
    return [(name, item) for name, item in named if item.accept("from" if is_prepared else "=", ": =")]


class _Evaluator:
    """Lists the values of a string expression. Order of execution is ignored: a variable has all its values at once."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._steps = 0
        self._in_progress: dict[str, list[str]] = {}

    def concatenation(self, cursor: Cursor, depth: int) -> list[str]:
        terms = [self._term(cursor.skip_to("||"), depth)]
        while cursor.accept("||"):
            terms.append(self._term(cursor.skip_to("||"), depth))
        return _joined(terms)

    def _term(self, cursor: Cursor, depth: int) -> list[str]:
        self._steps += 1
        if depth > _MAX_DEPTH or (self._steps > _MAX_STEPS and not cursor.at_string()):
            return [HOLE]
        values = [HOLE]
        if cursor.at_string():
            values = [""]
            while cursor.at_string():
                values[0] += cursor.string()
        elif cursor.token == "(":
            values = self.concatenation(cursor.group(), depth + 1)
        elif cursor.accept("concat"):
            values = _joined([self.concatenation(argument, depth + 1) for argument in cursor.group().items()])
        elif cursor.accept("format"):
            patterns = self.concatenation(next(cursor.group().items()), depth + 1)
            values = [_SPECIFIER.sub(lambda match: "%" if match[0] == "%%" else HOLE, one) for one in patterns]
        elif _VARIABLE.fullmatch(cursor.token):
            position = cursor.start
            values = self._variable(cursor.take(), position, depth + 1)
        return [HOLE] if cursor.token else values

    def _variable(self, name: str, position: int, depth: int) -> list[str]:
        if name in self._in_progress:  # As in `SET q = q || ...`: it starts as an earlier value did.
            return [f"{value} {HOLE}" for value in self._in_progress[name]] or [HOLE]
        assigned, ranges = _variables_of(self._source).get(name, _Variable([], []))
        spans = [span for span in assigned if span]
        if not spans or None in assigned or not any(start <= position <= end for start, end in ranges):
            return [HOLE]
        plain = self._in_progress[name] = []
        extended: list[str] = []
        # First the values that do not depend on the variable itself, since the others start from them.
        for refers_to_itself, span in sorted((name in _VARIABLE.findall(self._source.code, *at), at) for at in spans):
            values = self.concatenation(Cursor(self._source, *span), depth)
            (extended if refers_to_itself else plain).extend(values)
        del self._in_progress[name]
        return list(dict.fromkeys(plain + extended))


def _joined(terms: list[list[str]]) -> list[str]:
    """Return every way to join one value of each term."""
    if math.prod(map(len, terms)) > _MAX_VALUES or sum(max(map(len, term)) for term in terms) > _MAX_LENGTH:
        raise CannotReadError("It has too many values.")
    return list(dict.fromkeys(map("".join, itertools.product(*terms))))
