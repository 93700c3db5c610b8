"""Standard SQL, for a database with no dialect of its own. What the databases disagree on is left unreadable."""

from __future__ import annotations

from collections.abc import Callable

from airflow_dataplex_lineage.sql.dialects.base import DOLLAR_QUOTE, Dialect
from airflow_dataplex_lineage.sql.lexing import QUOTED, STRING, UNCLOSED, Span, end_of_quoted


class Standard(Dialect):
    """Names may be in double quotes, backticks or square brackets. ``GO`` on a line of its own ends a statement.

    :param fold: How the database stores an unquoted name.
    """

    # A square bracket after a name is a subscript, and one that holds a quote or a number is an array.
    openers = (
        rf"""--|/\*|['"`]|{DOLLAR_QUOTE}|\[(?<![\w\])]\[)(?=[^\W\d][^\]'"\n;]{{0,200}}+\])"""
        r"|#(?<![\w#]#)#?\w++|(?<=\n)[Gg][Oo](?=[ \t]*+(?:[\r\n]|\Z))"
    )
    name_quotes = '"`'
    modifiers = "transient|volatile|secure|dynamic|iceberg|hybrid|multiset|force|editionable"
    opaque_words = r"exec|sp_rename|sp_executesql|set\s++unused|swap\s++with"
    has_scripting = True
    select_into_creates = True
    drop_schema_cascades = True  # Snowflake's does.
    harmless_alter_actions = (*Dialect.harmless_alter_actions, "unset", "cluster by", "with check", "with nocheck")

    def __init__(self, names: str, sqlglot_name: str = "", fold: Callable[[str], str] = str) -> None:
        self.names = tuple(names.split())
        self.sqlglot_name = sqlglot_name
        self.use_selects_schema = sqlglot_name in ("athena", "databricks", "presto", "trino")
        self._fold = fold

    def scan(self, text: str, start: int, opener: str) -> Span:
        if opener.lower() == "go":
            return ";", start + 2
        if opener[0] == "#":  # SQL Server's temporary table.
            return QUOTED, start + len(opener)
        if opener == "'":  # If the end depends on whether a backslash escapes a quote, it is not known.
            end = end_of_quoted(text, start)
            return STRING, end if end == end_of_quoted(text, start, backslashes=True) else UNCLOSED
        return super().scan(text, start, opener)

    def unquote_name(self, written: str) -> str:
        return written if written[0] == "#" else super().unquote_name(written)

    def fold_name(self, written: str, *, quoted: bool = False) -> str:
        return written if quoted else self._fold(written)

    def temporary_name(self, path: list[str]) -> str | None:
        return path[-1] if path[-1].startswith("#") else None


class Snowflake(Standard):
    """It also has ``//`` comments."""

    openers = f"//|{Standard.openers}"
    rename_keeps_schema = False


STANDARD = Standard("standard")
VARIANTS = (
    Snowflake("snowflake", "snowflake", str.upper),
    Standard("mssql", "tsql"),
    Standard("oracle", "oracle", str.upper),
    Standard("db2 ibm_db_sa exasol", "", str.upper),
    *(Standard(name, name, str.lower) for name in ("athena", "databricks", "duckdb", "presto", "redshift", "trino")),
)
