"""What a SQL script destroys, and what a query reads.

Every guarded task imports this package, so the readers load on first use, and sqlglot only when a query is parsed.
"""

from __future__ import annotations

from airflow_dataplex_lineage.sql.screen import may_break

TYPE_CHECKING = False  # Building the types would cost a harmless task more than the look at its SQL.
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from airflow_dataplex_lineage.sql.model import (
        BigQueryScope,
        Change,
        ColumnUse,
        PostgresScope,
        Query,
        Scope,
        Script,
        StoredRoutine,
        Unreadable,
    )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from airflow_dataplex_lineage.sql import model

        return getattr(model, name)


__all__ = [
    "BigQueryScope",
    "Change",
    "ColumnUse",
    "PostgresScope",
    "Query",
    "Scope",
    "Script",
    "StoredRoutine",
    "Unreadable",
    "find_changes",
    "identifiers",
    "may_break",
    "mentions",
    "read_query",
]


def find_changes(
    text: str,
    scope: Scope,
    *,
    procedure_body: Callable[[str], str | None] | None = None,
    stored_routines: Iterable[StoredRoutine] = (),
) -> Script:
    """List what a script destroys, and the statements whose effect cannot be told. No text makes it raise.

    :param procedure_body: Given a routine's FQN, returns its SQL from BEGIN to END, or ``None`` if it has none.
    :param stored_routines: What a PostgreSQL database holds. Each is followed where the script calls it.
    """
    from airflow_dataplex_lineage.sql.script import ScriptReader

    return ScriptReader(scope, procedure_body, stored_routines).read(text)


def read_query(text: str, scope: Scope) -> Query:
    """Parse a query, a view's or routine's body or DDL, or a script, to learn what it reads. No text makes it raise."""
    from airflow_dataplex_lineage.sql.query import QueryReader

    return QueryReader(scope).read(text)


def identifiers(text: str) -> set[str]:
    """Return the text's words and wildcards (``events_*``) in lower case, those in strings and comments too."""
    from airflow_dataplex_lineage.sql import words

    return words.identifiers(text)


def mentions(text: str | set[str], table_fqn: str) -> bool:
    """Tell, with no parse, whether the text (or its :func:`identifiers`) could name this table, routine or dataset."""
    from airflow_dataplex_lineage.sql import words

    return words.mentions(words.identifiers(text) if isinstance(text, str) else text, table_fqn)
