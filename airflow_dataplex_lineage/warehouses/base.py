"""What every warehouse can be asked."""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage._airflow.connections import connect_to
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.findings import Findings
from airflow_dataplex_lineage.names import Target


class ObjectInfo(NamedTuple):
    """A table, view, routine or file that exists."""

    name: str
    """Its FQN, as the warehouse spells it."""
    created: datetime | None = None
    expires: datetime | None = None
    is_file: bool = False


class Database(NamedTuple):
    """A way to reach a SQL database."""

    namespace: str
    """What OpenLineage calls its server, such as ``postgres://db:5432``."""
    dialect: str
    """Such as ``postgres``, ``mysql`` or ``sqlite``."""
    name: str | None
    """The database that it opens. ``None`` if that is not known, or if names there have only two parts."""
    connect: Callable[[str | None], Any]
    """Opens a DB-API connection: to its own database, or to the one of this name on the same server."""
    make_engine: Callable[[], Any]
    """Returns a SQLAlchemy engine."""
    is_borrowed: bool = False
    """Whether its connection is the task's own, which the task goes on using after the audit."""

    @classmethod
    def from_hook(cls, hook: Any) -> Database:
        """Describe the database of an Airflow ``DbApiHook``, as the OpenLineage provider would. It makes no call."""
        connect = functools.partial(connect_to, hook)
        if any(kind.__name__ == "BigQueryHook" for kind in type(hook).__mro__):
            return cls("bigquery", "bigquery", None, connect, hook.get_sqlalchemy_engine)
        known = hook.connection  # The hook keeps it, so the thread that connects need not ask Airflow.
        dialect = hook.get_openlineage_database_dialect(known)
        dialect = known.conn_type if dialect == "generic" else dialect
        if dialect == "sqlite":  # The audit asks from several threads, one at a time.
            engine = functools.partial(hook.get_sqlalchemy_engine, {"connect_args": {"check_same_thread": False}})
            return cls(
                f"sqlite://{Path(engine().url.database or ':memory:').absolute()}", dialect, None, connect, engine
            )
        if info := hook.get_openlineage_database_info(known):
            scheme, authority, name = info.scheme, info.authority, info.database
        else:
            scheme, authority, name = dialect, ":".join(str(part) for part in (known.host, known.port) if part), None
        return cls(
            f"{scheme}://{authority}" if authority else scheme, dialect, name, connect, hook.get_sqlalchemy_engine
        )


#: What a name stands for, ``None`` for a definite "not found", or why that cannot be told.
Lookup = list[ObjectInfo] | ServiceError | None


class Warehouse(ABC):
    """One system that holds tables or files, for the length of one audit. It changes nothing there.

    A subclass needs :meth:`holds`, :meth:`look_up` and one of the two constructors. Register it in ``registry``.
    """

    #: The locations of the targets that it has looked up. Lineage is searched there too.
    locations: Collection[str] = ()
    #: The registered warehouses that can define tables on this one's files.
    read_by: Collection[str] = ()

    def __init__(self, connection: ApiSession, deadline: Deadline) -> None:
        self.connection = connection
        self.settings = connection.settings
        self.deadline = deadline

    @classmethod
    def for_name(cls, name: str, connection: ApiSession, deadline: Deadline) -> Self | None:
        """Return the warehouse that holds this FQN, if it can be reached without an Airflow connection."""
        return None

    @classmethod
    def for_database(cls, database: Database, connection: ApiSession, deadline: Deadline) -> Self | None:
        """Return the warehouse behind a database connection, if it is of this kind. It must make no call."""
        return None

    @abstractmethod
    def holds(self, name: str) -> bool:
        """Tell whether an FQN is one to ask this warehouse about. The object need not exist."""

    @abstractmethod
    def look_up(self, targets: Sequence[Target]) -> Mapping[str, Lookup]:
        """Return, by each target's name, the objects that go with it.

        That is the table itself and its partitions, or all that a dataset, wildcard or folder holds.
        """

    def missing(self, names: Collection[str]) -> set[str]:
        """Return the consumers that surely no longer exist. In any doubt, a name exists."""
        return set()

    def similar_names(self, name: str) -> Iterable[str]:
        """Return names among which to look for the one that a mistyped name was meant to be."""
        return ()

    def aliases(self, name: str) -> Iterable[str]:
        """Return other FQNs under which the same object may have been recorded, such as by another host name."""
        return ()

    def columns(self, name: str) -> Mapping[str, str]:
        """Return an object's columns with their types. Nested fields are dotted paths.

        The result is empty if the object does not exist or shows no schema.

        :raises ServiceError: The warehouse did not answer.
        """
        return {}

    def may_read_unseen(self, names: Collection[str], table: str) -> bool:
        """Tell whether a query on these names may read a table through a view that :meth:`dependents` can miss."""
        return False

    def schema(self, name: str) -> tuple[sql.Column, ...] | None:
        """Return a table's or a view's columns for comparison, or ``None`` if it surely does not exist.

        :raises ServiceError: The warehouse did not answer.
        """
        if isinstance(found := self.look_up([Target(name, may_be_gone=True)])[name], ServiceError):
            raise found
        return (
            None if found is None else tuple(sql.Column(one, kind or None) for one, kind in self.columns(name).items())
        )

    def has_column(self, columns: Collection[str], column: str) -> bool:
        """Tell whether a column, as a user typed it, is one of an object's :meth:`columns`."""
        return column.lower() in map(str.lower, columns)

    def columns_lost_with(self, name: str, column: str) -> Iterable[str]:
        """Return the columns that go when this one is dropped, such as those generated from it.

        :raises ServiceError: The warehouse did not answer.
        """
        return ()

    def dependents(self, names: Sequence[str]) -> Findings:
        """Find what the warehouse itself defines on these names: views, routines, keys and the like, however far.

        This is the ``views`` evidence. It is called again with further names. A failure is a gap in the result.
        """
        return Findings()

    def dependents_of_files(self, names: Sequence[str]) -> Findings:
        """Find what the warehouse defines on files that another holds, such as external tables. See ``read_by``."""
        return Findings()

    def follow_dependents(self, names: Collection[str]) -> Findings:
        """Look for more :meth:`dependents`, now that other evidence has led to these names."""
        return Findings()

    def owners(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Return whom to ask about each name, quickly and without raising. The names that matter most come first."""
        return {}

    def is_missed_by_lineage(self, name: str) -> bool:
        """Tell whether the OpenLineage provider is known to leave out reads of this object."""
        return False

    def complete(self, name: str) -> str:
        """Return the FQN of a table's name as SQL here would write it, such as ``public.orders``.

        :raises ServiceError: The warehouse did not answer.
        """
        scope = self.sql_scope()
        changes = sql.find_changes(f"DROP TABLE {name}", scope).changes if scope else []
        found = self.look_up([Target(change.target) for change in changes])
        if not found:
            raise InputError(f"Cannot read {name!r} as a table's name. Write it as SQL would, such as public.orders.")
        return next((fqn for fqn, objects in found.items() if objects), changes[0].target)

    def sql_scope(self, default_schema: str | None = None) -> sql.Scope | None:
        """Return what completes short names in SQL that runs here, or ``None`` if it runs no SQL.

        :raises ServiceError: The warehouse did not answer.
        """
        return None

    def read_script(self, text: str, scope: sql.Scope, *, strict: bool = True) -> sql.Script:
        """List what a script destroys, following it into the stored procedures that it calls.

        :raises ServiceError: The warehouse did not answer.
        """
        return sql.find_changes(text, scope, strict=strict)

    def query_columns(self, query: str, scope: sql.Scope) -> tuple[sql.Column, ...] | None:
        """Return the columns that a query would give, without running it, or ``None`` if it cannot run by itself.

        :raises ServiceError: The warehouse did not answer.
        """
        return None

    def close(self) -> None:  # noqa: B027
        """Give back any connection."""
