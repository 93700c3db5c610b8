"""What goes into the readers, and what comes out."""

from __future__ import annotations

import enum
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.sql.naming import Scope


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
    expires_at: datetime | None = None
    """On an ``expire``: the new expiry, if the text tells it. One no earlier than the present expiry breaks nothing."""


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
    """Non-breaking changes whose target cannot be named. They are gaps only for a caller that audits those too."""
    created: dict[str, int]
    """The tables and views that it surely starts afresh: by CREATE, by RENAME, or by CREATE IF NOT EXISTS with
    TRUNCATE. Each has the number of changes that come before that."""
    may_create: frozenset[str] = frozenset()
    """The tables and views that any of its CREATE statements name, whether or not they take effect."""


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
    unexplained: frozenset[str] = frozenset()
    """FQNs of the tables that the text seems to name for a purpose that is not known, such as a procedure's argument.
    It may need each of them. If such a name is inside a query, ``parsed`` is false as well."""
