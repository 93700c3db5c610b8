"""What goes into the readers, and what comes out."""

# No `from __future__ import annotations`: NamedTuple would compile each one, which doubles the time to import.

import enum
from collections.abc import Callable
from typing import NamedTuple


class BigQueryScope(NamedTuple):
    """What completes a short name in GoogleSQL."""

    project: str | None
    """Runs the job, and completes ``dataset.table``."""
    dataset: str | None = None
    """Completes a bare name."""
    dataset_project: str | None = None
    """Holds ``dataset``, if ``project`` does not."""

    @classmethod
    def of(cls, project: str | None, default_dataset: str | None) -> "BigQueryScope":
        """Read a project's id or number, and a default dataset given as ``dataset`` or ``project.dataset``."""
        from airflow_dataplex_lineage.errors import InputError  # Here, as every guarded task imports this module.
        from airflow_dataplex_lineage.names import split_table_id

        parts = split_table_id(default_dataset) if default_dataset else []
        if default_dataset and len(parts) not in (1, 2):
            raise InputError(f"Cannot read the default dataset {default_dataset!r}. Give dataset or project.dataset.")
        return cls(None if (project or "0").isdigit() else project, *reversed(parts))  # A number completes no name.


class PostgresScope(NamedTuple):
    """What completes a short name in PostgreSQL."""

    namespace: str
    """The connection's OpenLineage namespace, such as ``postgres://host:5432``, after any alias."""
    database: str
    schema: str = "public"
    """Completes a bare name."""


Scope = BigQueryScope | PostgresScope


class StoredRoutine(NamedTuple):
    """A function or procedure that a PostgreSQL database holds. Each overload is one."""

    schema: str
    name: str
    body: str | None
    """``None`` for one in another language."""
    search_path: str | None = None
    """The path that it sets for itself, as SQL."""


class Change(NamedTuple):
    """One thing that a statement destroys or overwrites."""

    line: int
    effect: str
    """``drop``, ``rename``, ``expire``, ``replace``, ``overwrite``, ``truncate``, ``delete``, ``update``, ``merge``,
    ``retype``, ``expire partitions``, ``detach partition``, or ``drop`` and a lesser thing, as in ``drop default``."""
    target: str
    """The canonical FQN."""
    column: str | None = None
    breaking: bool = False
    kind: str = "table"
    """What the target is: ``table``, ``view``, ``materialized view``, ``dataset``, ``routine``, ``model``, ..."""
    cascade: bool = False
    """Whether what the target holds, or what depends on it, goes too."""
    partition: str | None = None
    """The decorator on the name, such as ``$20270101``."""
    query: str | None = None
    """On a ``replace`` or an ``overwrite``: SQL whose dry run gives the new schema, if that can be told."""
    scope: Scope | None = None
    """The defaults in force at the statement, or at ``query`` where there is one."""
    lingers: bool = False
    """Whether the old object may outlive the script's other breaking changes: it is only renamed, it expires later,
    or its statement may be skipped while they run."""


class Unreadable(NamedTuple):
    """A statement whose effect cannot be told from the text."""

    line: int
    reason: str


class Script(NamedTuple):
    """What a script does, in the order of its statements."""

    changes: list[Change]
    unreadable: list[Unreadable]
    """Statements that may be breaking."""
    unnamed: list[Unreadable]
    """Routine changes whose target cannot be named. They are gaps only for a caller that audits routine changes."""
    created: dict[str, int]
    """The tables and views that it surely starts afresh: by CREATE, by RENAME, or by CREATE IF NOT EXISTS with
    TRUNCATE. Each has the number of changes that come before that."""


class ColumnUse(enum.StrEnum):
    """How a query depends on one column."""

    NAMED = "named"
    """It names the column, and so breaks without it."""
    STAR = "star"
    """It takes whole rows, and so its result changes."""
    UNSURE = "unsure"
    UNUSED = "unused"
    """It provably gives the same result without the column."""


class Query(NamedTuple):
    """What some SQL reads."""

    parsed: bool
    """Whether all of it was understood. If not, the sets hold what the other statements showed."""
    tables: frozenset[str]
    """FQNs of the tables, views and models that it reads. A wildcard keeps its star."""
    routines: frozenset[str]
    """FQNs of the routines that it calls."""
    written: frozenset[str]
    """FQNs of the tables that its INSERT, UPDATE, DELETE, MERGE and TRUNCATE statements need to exist."""
    use_of: Callable[[str, str], ColumnUse]
    """Takes a table's FQN and a column, or a dotted path to a nested field, in any letter case."""
