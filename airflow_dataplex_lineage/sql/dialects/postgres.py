"""PostgreSQL."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from airflow_dataplex_lineage.sql.dialects.base import DOLLAR_QUOTE, Dialect
from airflow_dataplex_lineage.sql.lexing import COMMENT, STRING, UNCLOSED, Span, end_of_quoted
from airflow_dataplex_lineage.sql.naming import GenericScope, SchemaDefaults
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor, ascii_lower, unescape

_SET_CONFIG = re.compile(r"set_config\s*+\(\s*+'")
_ESCAPE_PREFIX = re.compile(r"(?<![\w$])[eE]'")
_SERIALS = {"smallserial": "smallint", "serial": "integer", "bigserial": "bigint"}


class Postgres(Dialect):
    """Comments nest, unquoted names fold to lower case, and routines have their bodies in strings."""

    names = ("postgres", "postgresql")
    sqlglot_name = "postgres"
    openers = rf"""--|/\*|['"]|{DOLLAR_QUOTE}"""
    has_string_bodies = True
    has_case_sensitive_columns = True
    has_commas_in_alter_actions = True
    select_into_creates = True
    table_parts = (*Dialect.table_parts, "exclude using", "exclude (")
    harmless_alter_actions = (
        *Dialect.harmless_alter_actions, "force", "no", "not", "validate", "cluster", "inherit", "of", "replica",
        "attach", "depends", "options",
    )  # fmt: skip

    def scan(self, text: str, start: int, opener: str) -> Span:
        if opener == "/*":
            return COMMENT, _end_of_nested_comment(text, start)
        if opener == "'" and start and _ESCAPE_PREFIX.match(text, start - 1):
            return STRING, end_of_quoted(text, start, backslashes=True)
        return super().scan(text, start, opener)

    def string_value(self, prefix: str, literal: str) -> str:
        value = super().string_value(prefix, literal)
        return unescape(value) if prefix == "e" else value

    def fold_name(self, written: str, *, quoted: bool = False) -> str:
        return written if quoted else ascii_lower(written)

    def read_table(self, cursor: Cursor) -> list[str]:
        cursor.accept("only")
        path = cursor.path()
        cursor.accept("*")
        return path

    def temporary_name(self, path: list[str]) -> str | None:
        return path[1] if len(path) == 2 and path[0] == "pg_temp" else None

    def cast_type(self, word: str) -> str:
        return _SERIALS.get(word.lower(), word)


POSTGRES = Postgres()


def _end_of_nested_comment(text: str, start: int) -> int:
    depth = 0
    for match in re.compile(r"/\*|\*/").finditer(text, start):
        depth += 1 if match[0] == "/*" else -1
        if not depth:
            return match.end()
    return UNCLOSED


class PostgresScope(NamedTuple):
    """What completes a short name in PostgreSQL."""

    namespace: str
    """The connection's OpenLineage namespace, such as ``postgres://host:5432``, after any alias."""
    database: str
    schema: str = "public"
    """Completes a bare name."""
    later_schemas: tuple[str, ...] = ()
    """The rest of the search path."""

    @property
    def dialect(self) -> Dialect:
        return POSTGRES

    def defaults(self) -> PostgresDefaults:
        path = (self.schema, *self.later_schemas) if self.schema else ()
        return PostgresDefaults(
            GenericScope(self.namespace, self.database, self.schema, POSTGRES), self.database, path, path
        )


@dataclass(frozen=True)
class PostgresDefaults(SchemaDefaults):
    """Follows ``SET search_path``."""

    initial_path: tuple[str, ...] = ()
    is_local: bool = False
    """Whether the search path ends with the transaction."""

    @property
    def scope(self) -> PostgresScope:
        first, *later = self.search_path or ("",)
        return PostgresScope(self.connection.namespace, str(self.database), first, tuple(later))

    def temporary_name(self, path: list[str]) -> tuple[str | None, bool]:
        is_searched_last = len(path) == 1 and "pg_temp" in self.search_path[1:]
        return (None, False) if is_searched_last else super().temporary_name(path)

    def after(self, statement: Cursor) -> Self:
        cursor = statement.copy()
        if cursor.accept("reset search_path", "reset all", "discard all"):
            return self._with(self.initial_path)
        if cursor.token in ("rollback", "abort") or (self.is_local and cursor.token in ("commit", "end")):
            return self.either(self._with(self.initial_path))
        if _SET_CONFIG.search(cursor.source.code, cursor.start, cursor.end) and "search_path" in cursor.rest().lower():
            return self._with(())
        verb = cursor.accept("set local", "set session", "set")
        if not verb or not cursor.accept("search_path to", "search_path =", "schema"):
            return self
        try:
            path = tuple(schema for item in cursor.items() for schema in self._schemas(item) if schema != "$user")
        except CannotReadError:
            return self._with(())
        return self._with(path, is_local=verb == "set local")

    def _with(self, path: tuple[str, ...], *, is_local: bool = False) -> Self:
        return type(self)(self.connection, self.database, path, self.initial_path, is_local)

    def _schemas(self, item: Cursor) -> tuple[str, ...]:
        if item.accept("default"):
            return self.initial_path
        schema = item.string() if item.at_string() else item.identifier()
        item.expect_end()
        if not schema or "{" in schema:
            raise item.unexpected_token()
        return (schema,)
