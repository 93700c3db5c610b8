"""Lists the tables that each statement of an event's SQL reads and writes, with their names as written.

This runs in the transport, for SQL of any database. So it uses OpenLineage's own parser, which takes 2 ms to import
and finds the same tables as the Airflow provider that built the event.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from openlineage_sql import parse

#: Longer SQL is not read, so that it cannot delay a task.
MAX_CHARACTERS = 1_000_000
# The parser recurses once for each operator of a chain, and crashes the process when its stack overflows.
_MAX_OPERATORS = 1000
_OPERATOR = r"(?i)[-+*/%|&^<>=~\[:]|\b(?:and|x?or|union|except|intersect|is|in|i?like|between|at|collate)\b"
_DIALECTS = {"bigquery", "databricks", "hive", "mssql", "mysql", "postgres", "redshift", "snowflake", "sqlite"}
_COMMENT = r"--[^\n]*+|/\*.*?(?:\*/|\Z)"
_STATEMENT = rf"""(?s)(?:\s|{_COMMENT})*+((?:{_COMMENT}|'[^']*+'|"[^"]*+"|`[^`]*+`|[^;])*+)(?:;|\Z)"""
_PART = r"""(?:"[^"]++"|`[^`]++`|\[[^\]]++\]|[\w$-]++)"""
# These can read or write a table without naming it.
_CALLS = {"call", "do", "exec", "execute"}


class Statement(NamedTuple):
    """The tables of one statement."""

    reads: frozenset[str]
    writes: frozenset[str]


class ScriptTables(NamedTuple):
    """The tables of a script, in lower case."""

    statements: list[Statement]
    """Empty unless every statement was understood."""
    only_ddl: frozenset[str]
    """The tables that it names only to drop, truncate or alter them. If in doubt, a table is not listed."""


def script_tables(sql: str, system: str) -> ScriptTables:
    """Read a script.

    :param system: The scheme of its datasets' namespace, such as ``postgres``.
    """
    statements: list[Statement] = []
    ddl_tables: set[str] = set()
    other_words: set[str] = set()
    understood = True
    for text in filter(None, re.findall(_STATEMENT, sql.lower())) if len(sql) <= MAX_CHARACTERS else ():
        parsed, words = _parse(text, system), re.findall(r"\w+", text)
        if parsed and not parsed.in_tables and words[:1] in (["drop"], ["truncate"], ["alter"]):
            ddl_tables.update(_names(parsed.out_tables))
            continue
        other_words.update(words)
        understood &= parsed is not None
        if parsed:
            statements.append(Statement(_names(parsed.in_tables), _names(parsed.out_tables)))
    if other_words & _CALLS:
        return ScriptTables([], frozenset())
    only_ddl = (name for name in ddl_tables if not other_words.issuperset(re.findall(r"\w+", name.split(".")[-1])))
    return ScriptTables(statements if understood else [], frozenset(only_ddl))


def source_tables(source: str, system: str) -> list[str]:
    """List the tables in anything that may follow ``FROM``, such as ``(select * from orders) t``, or in a query.

    If the parser finds no table, every name after ``FROM`` or ``JOIN`` is listed: a missing table is worse than an
    extra one.
    """
    source = source[:MAX_CHARACTERS]
    if system in ("postgres", "redshift"):  # They fold names that are not quoted.
        source = re.sub(r'"[^"]*+"|([^"]++)', lambda part: part[0].lower() if part[1] else part[0], source)
    inside = re.sub(r"(?s)\A\s*+\((.*)\)[^()]*+\Z", r"\1", source)  # Older parsers miss a WITH inside brackets.
    for query in (f"select * from {source}", inside):
        if (parsed := _parse(query, system)) and parsed.in_tables:
            return [table.qualified_name for table in parsed.in_tables]
    code = re.sub(rf"(?s){_COMMENT}|'[^']*+'?", " ", source)
    table = rf"{_PART}(?:\.{_PART})*+"
    lists = re.findall(rf"(?i)\b(?:from|join)\s++((?:{table}(?:\s++(?:as\s++)?\w++)?\s*+,\s*+)*{table})", code)
    return list(dict.fromkeys(name for found in lists for name in re.findall(rf"(?:^|,)\s*+({table})", found)))


def _parse(text: str, system: str) -> Any:
    """Return the parser's result, or ``None`` if it failed."""
    if len(text) > _MAX_OPERATORS and len(re.findall(_OPERATOR, text)) > _MAX_OPERATORS:
        return None
    try:
        parsed = parse([text], system if system in _DIALECTS else "generic")
    except (RuntimeError, ValueError):
        return None
    return None if parsed.errors else parsed


def _names(tables: list[Any]) -> frozenset[str]:
    return frozenset(table.qualified_name for table in tables)
