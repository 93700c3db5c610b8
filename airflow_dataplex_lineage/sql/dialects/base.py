"""What the readers need to know about a SQL dialect. The defaults are standard SQL."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow_dataplex_lineage.sql.lexing import COMMENT, QUOTED, STRING, Span, end_of, end_of_line, end_of_quoted

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql.tokens import Cursor

#: Opens a string such as ``$body$ ... $body$``.
DOLLAR_QUOTE = r"\$(?<![\w$]\$)(?:[^\W\d]\w*+)?\$"


class Dialect:
    """Subclass this in a module of ``sql/dialects/``, and override what differs. Patterns are regular expressions."""

    names: tuple[str, ...] = ()
    """What :func:`dialect_named` finds it by: SQLAlchemy's and Airflow's names for the database."""
    sqlglot_name = ""
    """The sqlglot dialect that parses its queries."""

    openers = r"""--|/\*|['"]"""
    """Matches the start of each comment, string and quoted name. :meth:`scan` finds the end."""
    name_quotes = '"'
    """The characters that open a quoted name."""
    modifiers = ""
    """Matches words that may follow a statement's verb and change nothing for us, as in ``ALTER ONLINE TABLE``."""
    opaque_words = ""
    """Matches words that run code which cannot be followed. A statement that holds one is unreadable."""

    has_scripting = False
    """Whether blocks, loops and dynamic SQL can stand at the top level, and not only in a routine's body."""
    has_string_bodies = False
    """Whether a routine's body is a string, as in PL/pgSQL. ``DO`` runs one, and so can a function in a query."""
    has_transactional_ddl = True
    """Whether ``ROLLBACK`` undoes a ``CREATE``."""
    has_case_sensitive_columns = False
    select_into_creates = False
    """Whether ``SELECT ... INTO t`` creates a table."""
    drop_schema_cascades = False
    """Whether ``DROP SCHEMA`` takes the tables with it even without ``CASCADE``."""
    rename_keeps_schema = True
    """Whether ``ALTER TABLE s.t RENAME TO u`` gives ``s.u``. If not, ``u`` is in the default schema."""
    use_selects_schema = False
    """Where names have three parts, whether ``USE x`` selects a schema and not a database."""
    requires_column_keyword = False
    """Whether ``ALTER TABLE t DROP c`` is a mistake for ``DROP COLUMN c``."""
    has_commas_in_alter_actions = False
    """Whether one action can hold a comma outside brackets, as ``STRUCT<a INT64, b INT64>`` does."""
    table_parts: tuple[str, ...] = ("constraint", "primary key", "foreign key", "unique", "check")
    """What ``CREATE TABLE`` can list, and ``ALTER TABLE`` can add or drop, besides columns."""
    harmless_alter_actions: tuple[str, ...] = ("set", "reset", "owner", "enable", "disable", "rename constraint")
    """First words of the ``ALTER`` actions that take nothing away."""

    @property
    def name(self) -> str:
        return self.names[0]

    def __repr__(self) -> str:
        return f"<dialect {self.name}>"

    def scan(self, text: str, start: int, opener: str) -> Span:
        """Say what this match of :attr:`openers` begins, and where it ends."""
        if opener in ("--", "#", "//"):
            return COMMENT, end_of_line(text, start)
        if opener == "/*":
            return COMMENT, end_of("*/", text, start + 2)
        if opener == "[":
            return QUOTED, end_of("]", text, start)
        if opener[0] == "$":
            return STRING, end_of(opener, text, start + len(opener))
        return QUOTED if opener in self.name_quotes else STRING, end_of_quoted(text, start)

    def string_value(self, prefix: str, literal: str) -> str:
        """Return the value of a string. ``literal`` has its quotes, and ``prefix`` is the ``e`` of ``E'...'``."""
        if literal[0] == "$":
            width = literal.index("$", 1) + 1
            return literal[width:-width]
        return literal[1:-1].replace(literal[0] * 2, literal[0])

    def unquote_name(self, written: str) -> str:
        """Return what is inside a quoted name."""
        return written[1:-1].replace(written[-1] * 2, written[-1])

    def fold_name(self, written: str, *, quoted: bool = False) -> str:
        """Return a name in the letter case in which the database stores it."""
        return written

    def read_path(self, cursor: Cursor) -> list[str]:
        """Read a dotted name, and move the cursor past it."""
        parts = [cursor.identifier()]
        while cursor.accept("."):
            parts.append(cursor.identifier())
        return parts

    def read_table(self, cursor: Cursor) -> list[str]:
        """Read the name of the table that a statement acts on, with any words that the dialect allows around it."""
        return cursor.path()

    def temporary_name(self, path: list[str]) -> str | None:
        """Return the name of the temporary object, if a path such as ``temp.t`` can mean nothing else."""
        return None

    def is_system_procedure(self, path: list[str]) -> bool:
        """Tell whether this is a built-in procedure that destroys nothing."""
        return False

    def cast_type(self, word: str) -> str:
        """Return the word that a ``CAST`` accepts for this word of a column's type."""
        return word
