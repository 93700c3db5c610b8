"""Tells whether a wildcard query picks out one dated table by ``_TABLE_SUFFIX``.

A query for "the last 7 days" of ``events_*`` does not miss an old table. One for ``_TABLE_SUFFIX = '20240101'`` does.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp
from sqlglot.expressions import Expr as Node

from airflow_dataplex_lineage.sql.parsing import parse

_SUFFIX = "_table_suffix"
_VARIABLE = (exp.Column, exp.Query, exp.Parameter, exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime)
# A constant may be wrapped in these and still say which day it is.
_CONVERSIONS = re.compile(r"Cast|Paren|Literal|DataType|(Str|Ts|Time|Date)\w*To\w+|Date")


class _Range(NamedTuple):
    """Suffixes from ``low`` to ``high``. Each is compared only as far as the bound goes, so ``2024`` is a year."""

    low: str
    high: str


def selects_shard(text: str, suffix: str) -> bool:
    """Tell whether GoogleSQL limits ``_TABLE_SUFFIX`` to fixed values that include ``suffix``.

    A filter that has no upper end, or that moves with today's date, picks out no table.
    """
    if _SUFFIX not in text.lower():
        return False
    value = _plain(suffix)
    return any(low <= value and value[: len(high)] <= high for low, high in _fixed_ranges(text))


@functools.lru_cache(maxsize=256)
def _fixed_ranges(text: str) -> tuple[_Range, ...]:
    try:
        tree = parse(text, "bigquery")
    except Exception:  # A script, or SQL that sqlglot cannot read: any dates in it may be the ends of a range.
        dates = sorted(map(_plain, re.findall(r"""['"]([0-9][0-9-]*)%?['"]""", text)))
        return (_Range(dates[0], dates[-1]),) if dates else ()
    names = {_SUFFIX, *(alias.alias.lower() for alias in tree.find_all(exp.Alias) if _has_column(alias, {_SUFFIX}))}
    return tuple(found for test in tree.find_all(exp.Predicate) for found in _ranges_of(test, names))


def _ranges_of(test: Node, names: set[str]) -> Iterator[_Range]:
    if isinstance(test, exp.In) and _has_column(test.this, names):
        values = [*test.expressions, *(item for array in test.find_all(exp.Array) for item in array.expressions)]
        yield from (_Range(value, value) for value in map(_constant, values) if value is not None)
    elif (high := _bound(test, names, upper=True)) is not None:
        conjunction = test
        while isinstance(conjunction.parent, exp.And):
            conjunction = conjunction.parent
        beside = conjunction.flatten() if isinstance(conjunction, exp.And) else [test]
        yield _Range(max(_bound(other, names, upper=False) or "" for other in beside), high)


def _bound(test: Node, names: set[str], *, upper: bool) -> str | None:
    """Return the fixed upper or lower end that one comparison puts on the suffix, if it puts one."""
    if isinstance(test, exp.Between):
        return _constant(test.args["high" if upper else "low"]) if _has_column(test.this, names) else None
    if not isinstance(test, exp.EQ | exp.Like | exp.LT | exp.LTE | exp.GT | exp.GTE):
        return None
    for column, other, at_most in (
        (test.left, test.right, exp.LT | exp.LTE),
        (test.right, test.left, exp.GT | exp.GTE),
    ):
        if _has_column(column, names) and (isinstance(test, exp.EQ | exp.Like) or isinstance(test, at_most) == upper):
            value = _constant(other)
            if isinstance(test, exp.Like):
                return re.split("[%_]", value or "")[0] or None
            # An upper end that is worked out from constants, as by DATE_SUB, is fixed but could be any day.
            return "~" if value is None and upper and not other.find(*_VARIABLE) else value
    return None


def _has_column(node: Node, names: set[str]) -> bool:
    return any(column.name.lower() in names for column in node.find_all(exp.Column))


def _constant(node: Node) -> str | None:
    if not all(_CONVERSIONS.fullmatch(type(part).__name__) for part in node.walk()):
        return None
    values = [literal.name for literal in node.find_all(exp.Literal) if not re.match("%[A-Za-z]", literal.name)]
    return _plain(values[0]) if len(values) == 1 else None


def _plain(value: str) -> str:
    return value.replace("-", "")
