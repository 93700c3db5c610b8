"""SQLite."""

from __future__ import annotations

from airflow_dataplex_lineage.sql.dialects.base import Dialect
from airflow_dataplex_lineage.sql.tokens import ascii_lower


class Sqlite(Dialect):
    """Names ignore letter case even in quotes, so all of them are reported in lower case."""

    names = ("sqlite",)
    sqlglot_name = "sqlite"
    openers = r"""--|/\*|['"`\[]"""
    name_quotes = '"`'
    modifiers = r"virtual|or\s++(?:abort|fail|ignore|rollback)"

    def fold_name(self, written: str, *, quoted: bool = False) -> str:
        return ascii_lower(written)

    def temporary_name(self, path: list[str]) -> str | None:
        return path[1] if len(path) == 2 and path[0] == "temp" else None


SQLITE = Sqlite()
