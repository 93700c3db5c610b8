"""MySQL and MariaDB."""

from __future__ import annotations

from airflow_dataplex_lineage.sql.dialects.base import Dialect
from airflow_dataplex_lineage.sql.lexing import COMMENT, STRING, Span, end_of_quoted
from airflow_dataplex_lineage.sql.tokens import unescape

_ACCOUNT = r"(?:['`]\0*+|[\w.%]++)(?:\(\))?"


class MySql(Dialect):
    """Double quotes make a string, so under ``ANSI_QUOTES`` a ``DROP`` of such a name is unreadable."""

    names = ("mysql", "mariadb")
    sqlglot_name = "mysql"
    # `--` needs a space after it. The server runs what is inside `/*! ... */`, so only the brackets are blanked.
    openers = r"""--(?!\S)|/\*(?:M?!\d*+)?|\*/(?!\*)|['"`#]"""
    name_quotes = "`"
    modifiers = (
        r"online|ignore|low_priority|quick|algorithm\s*+=\s*+\w++|sql\s++security\s++\w++"
        rf"|definer\s*+=\s*+{_ACCOUNT}(?:@{_ACCOUNT})?"
    )
    has_scripting = True
    has_transactional_ddl = False
    drop_schema_cascades = True
    rename_keeps_schema = False
    table_parts = (*Dialect.table_parts, "index", "key", "fulltext", "spatial", "partition")
    harmless_alter_actions = (
        "algorithm", "analyze", "auto_increment", "character set", "charset", "check", "coalesce", "collate",
        "comment", "convert to", "default", "disable", "enable", "engine", "force", "key_block_size", "lock",
        "optimize", "partition by", "rebuild", "remove partitioning", "rename index", "rename key", "reorganize",
        "repair", "row_format", "truncate partition",
    )  # fmt: skip

    def scan(self, text: str, start: int, opener: str) -> Span:
        if "!" in opener or opener == "*/":
            return COMMENT, start + len(opener)
        if opener in "'\"":
            return STRING, end_of_quoted(text, start, backslashes=True)
        return super().scan(text, start, opener)

    def string_value(self, prefix: str, literal: str) -> str:
        return unescape(super().string_value(prefix, literal))


MYSQL = MySql()
