"""Tell SQL from other text, such as an error page, JSON, prose, a cut-off download or an unrendered dbt model.

The reader looks only for destructive statements, so without these checks any other text would seem harmless.
They are not a parser: a statement passes if it starts as SQL does and has the outline of its kind.
"""

from __future__ import annotations

import functools
import re

from airflow_dataplex_lineage.sql.lexing import TEMPLATE
from airflow_dataplex_lineage.sql.tokens import Cursor, Source

_NAME = r"[\w`{\0.$@*-]++"
_OBJECTS = (
    "table|view|function|procedure|routine|aggregate|schema|database|index|trigger|sequence|type|domain|model|graph"
    "|policy|data_policy|role|user|group|extension|server|wrapper|publication|subscription|statistics|rule|tablespace"
    "|cast|collation|operator|language|search|event|connection|capacity|reservation|assignment|synonym|package|stage"
    "|stream|task|pipe|format|warehouse|catalog|macro|login|conversion|method|transform"
)
_TRANSACTION = r"\s*+(?:\Z|(?:tran|work|to|and|isolation|read|deferred|immediate|exclusive|prepared|try|catch))"
_QUERY = r"\s*+(?:select|with|from|values|table|\()"
# What must follow each first word. Strings are masked as a quote and filler, and quoted names as a backtick and filler.
_OUTLINES = {
    "select": r"(?:.*(?:\bfrom\s|[\d(*,'`@=:?%{])|\s++[\w.]++(?:\s++(?:as|into)\s++\w++)?\s*+\Z)",
    "with": r".*?\bas\s*+(?:(?:not\s++)?materialized\s*+)?\(",
    "from": rf"\s*+(?:\(|{_NAME}(?:\s*+\Z|.*(?:\|>|\bselect\b|\bjoin\b|\bas\b)))",
    "(": _QUERY,
    "values": r"\s*+(?:row\s*+)?\(",
    "table": rf"\s++{_NAME}\s*+(?:\Z|\|>|order\b|limit\b)",
    "create": rf"\s(?:.{{0,200}}?\s)?(?:{_OBJECTS})\s",
    "insert": r".*\b(?:select|values?|set|from|table)\b",
    "replace": r".*\b(?:select|values?|set|table)\b",
    "update": r"(?:\s++statistics\b|.*\bset\b.*=)",
    "delete": rf"(?:.*\b(?:where|from)\b|\s++{_NAME}\s*+\Z)",
    "merge": r".*\busing\b",
    "set": r".*(?:=|\b(?:to|on|off|names|time|role|schema|transaction|session|constraints)\b)",
    "load": r"\s++(?:data\b|xml\b|')",
    "export": r"\s++(?:data|model|table)\b",
    "comment": r"\s++on\b",
    "copy": r".*\b(?:from|to)\b",
    "grant": r".*\bto\b",
    "revoke": r".*\bfrom\b",
    "refresh": r"\s++(?:materialized|table)\b",
    "start": r"\s++transaction\b",
    "use": rf"(?:\s++\w++)?\s++{_NAME}\s*+\Z",
    "if": r".*[(=<>]",
    "do": r"\s*+[\w@]++\s*+[(:]",
    "import": r"\s++(?:foreign|table|into)\b",
    **dict.fromkeys(("break", "continue", "iterate", "leave"), r"\s*+[\w`\0]*+\s*+\Z"),
    **dict.fromkeys(("begin", "commit", "rollback", "abort", "end"), _TRANSACTION),
}
_OTHER_STARTS = (
    "analyze", "assert", "attach", "checkpoint", "close", "cluster", "deallocate", "declare", "describe", "detach",
    "discard", "execute", "explain", "fetch", "flush", "graph", "listen", "lock", "notify", "optimize", "pragma",
    "prepare", "print", "raise", "reassign", "reindex", "release", "reset", "return", "savepoint", "security", "show",
    "truncate", "undrop", "unload", "unlisten", "unlock", "vacuum",
)  # fmt: skip
# A closing HTML tag, the end of a sentence, or a word that no statement ends with.
_NEVER_IN_SQL = re.compile(r"</\w++>|(?:[a-z][.!:]|,|\b(?:select|from|where|and|or|join|into|set|as))\s*+\Z")
_PLACEHOLDER = re.compile(r"\{\0|\$\{")


def why_not_a_script(source: Source) -> str | None:
    """Say why a whole text cannot be trusted as SQL, or return ``None``. A file of ``--`` comments is SQL."""
    if source.unclosed is not None:
        return "A string, quoted name or comment is never closed. Is the text cut off, or not SQL?"
    code = re.sub(r"\{\0++", "", source.code).strip("\ufeff; \t\r\n")
    is_comment = source.text.lstrip("\ufeff \t\r\n").startswith(("--", "/*")) and TEMPLATE not in source.code
    if not (code or is_comment):
        return "The text holds no SQL. If it was downloaded or generated, check that step."
    return None


def why_not_a_statement(cursor: Cursor) -> str | None:
    """Say why a statement that seems to destroy nothing cannot be trusted as SQL, or return ``None``."""
    word, code = cursor.token, cursor.source.code[cursor.after : cursor.end]
    if word in ("select", "with", "from", "(") and _PLACEHOLDER.search(code):
        return "It is a query with an unrendered template, as a dbt or Dataform model is. Read the compiled SQL."
    is_known = word in _OTHER_STARTS or (word in _OUTLINES and _outline(word).match(code))
    is_balanced = code.count("(") + (word == "(") == code.count(")")
    if is_known and is_balanced and not _NEVER_IN_SQL.search(code.rstrip()[-200:]):
        return None
    return f"{cursor.rest()[:30]!r} is not a whole SQL statement. Check that the text is SQL, in this dialect."


@functools.cache
def _outline(word: str) -> re.Pattern[str]:
    return re.compile(_OUTLINES[word], re.DOTALL)
