"""Complete a short name from the default database and schema, which a script can change as it runs."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

from airflow_dataplex_lineage.names import build_fqn, canonical, parse_fqn, sendable_dataset
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql.dialects import Dialect

_SETS_SCHEMA = ("use schema", "set schema", "set current schema", "set search_path", "alter session set current_schema")


@dataclass(frozen=True)
class Name:
    """A complete name."""

    fqn: str
    partition: str | None = None
    parts: tuple[str, ...] = field(default=(), compare=False)


class Scope(Protocol):
    """Where some SQL runs: its dialect, and what completes its short names. A scope is hashable."""

    @property
    def dialect(self) -> Dialect: ...

    def defaults(self) -> Defaults:
        """Return the defaults at the start of a script."""


class Defaults(Protocol):
    """The defaults in force at one point of a script."""

    @property
    def scope(self) -> Scope:
        """A scope in which a statement from this point can be read by itself."""

    @property
    def may_have_dataset(self) -> bool:
        """False if no default is set, so that a bare name can only be a temporary table."""

    def names(self, path: list[str], kind: str) -> list[Name]:
        """Return each name that a path could mean, or raise ``CannotReadError``."""

    def temporary_name(self, path: list[str]) -> tuple[str | None, bool]:
        """Return the temporary object that a path could mean, and whether it can mean nothing else."""

    def after(self, statement: Cursor) -> Defaults:
        """Return the defaults once this statement has run."""

    def either(self, other: Defaults) -> Defaults:
        """Return what is still known where two branches of the script meet."""

    def inside(self, routine_fqn: str) -> Defaults:
        """Return the defaults in the body of a routine that is called from here."""


class GenericScope(NamedTuple):
    """A connection to any SQL database. Its tables are named ``[database.]schema.table`` within the namespace."""

    namespace: str
    """The connection's OpenLineage namespace, such as ``mysql://host:3306``, after any alias."""
    database: str | None
    """``None`` where names have only two parts, as in MySQL and SQLite."""
    schema: str | None
    """Completes a bare name. As in SQLAlchemy, it is the database in MySQL, and ``main`` in SQLite."""
    dialect: Dialect

    def fqn(self, *parts: str) -> str:
        """Return the FQN under which lineage records the table or schema with this complete name."""
        return canonical(sendable_dataset(self.namespace, ".".join(parts)).fqn)

    def parts_of(self, fqn: str) -> list[str] | None:
        """Undo :meth:`fqn`. Return ``None`` for a name on another server."""
        system, segments = parse_fqn(fqn)
        if system == "custom":  # A system that the lineage service does not know, or a name with a dot of its own.
            server = f"{self.namespace.rstrip('/')}/"
            return segments[0].removeprefix(server).split(".") if segments[0].startswith(server) else None
        own_system, (*server_parts, _) = parse_fqn(self.fqn("x"))
        is_here = system == own_system and segments[: len(server_parts)] == server_parts
        return segments[len(server_parts) :] if is_here else None

    def defaults(self) -> SchemaDefaults:
        return SchemaDefaults(self, self.database, (self.schema,) if self.schema else ())


@dataclass(frozen=True)
class SchemaDefaults:
    """The default database, and the schemas in which a bare name is looked for. They follow ``USE``."""

    connection: GenericScope
    database: str | None
    search_path: tuple[str, ...]
    """Empty if it is not known."""

    may_have_dataset = True

    @property
    def scope(self) -> Scope:
        return self.connection._replace(database=self.database, schema=next(iter(self.search_path), None))

    def names(self, path: list[str], kind: str) -> list[Name]:
        levels = 3 if self.connection.database or len(path) == 3 else 2
        size = {"database": 1, "dataset": levels - 1}.get(kind, levels)
        if len(path) > size or not all(path):
            raise CannotReadError(f"{'.'.join(path)[:100]!r} is not the name of a {kind}.")
        paths = [[schema, *path] for schema in self.search_path] if size == levels and len(path) == 1 else [path]
        if not paths:
            raise CannotReadError(f"The default schema is not known for {path[0][:100]!r}. Write schema.name.")
        if len(paths[0]) < size:
            if not self.database:
                raise CannotReadError(f"The database is not known for {'.'.join(path)[:100]!r}. Write it out.")
            paths = [[self.database, *parts] for parts in paths]
        return [Name(self.connection.fqn(*parts), None, tuple(parts)) for parts in paths]

    def temporary_name(self, path: list[str]) -> tuple[str | None, bool]:
        if name := self.connection.dialect.temporary_name(path):
            return name, True
        return path[0] if len(path) == 1 else None, False

    def after(self, statement: Cursor) -> Self:
        cursor = statement.copy()
        if cursor.accept("use role", "use warehouse", "use secondary roles"):
            return self
        verb = cursor.accept(*_SETS_SCHEMA, "use database", "use catalog", "use")
        if not verb:
            return self
        try:
            cursor.accept("=", "to")
            *database, last = [cursor.string()] if cursor.at_string() else cursor.path()
            cursor.expect_end()
        except CannotReadError:
            return dataclasses.replace(self, database=self.database if verb in _SETS_SCHEMA else None, search_path=())
        if verb in _SETS_SCHEMA or database or not self.connection.database:
            return dataclasses.replace(self, database=database[0] if database else self.database, search_path=(last,))
        if verb != "use catalog" and self.connection.dialect.use_selects_schema:
            return dataclasses.replace(self, search_path=(last,))
        return dataclasses.replace(self, database=last, search_path=())

    def either(self, other: Defaults) -> Self:
        assert isinstance(other, SchemaDefaults)
        database = self.database if self.database == other.database else None
        return self if self == other else dataclasses.replace(self, database=database, search_path=())

    def inside(self, routine_fqn: str) -> Self:
        if self.connection.dialect.name != "mysql":
            return self
        # MySQL completes the names in a routine from the routine's own database.
        return dataclasses.replace(self, search_path=tuple(self.connection.parts_of(routine_fqn) or ())[:1])


def resource_fqn(kind: str, path: list[str]) -> str:
    """Name a BigQuery connection, reservation or the like, which lives in a location and in no dataset."""
    if kind == "connection" and len(path) == 3:
        return build_fqn("bigquery:connection", *path)
    return f"custom:bigquery/{kind}/{'.'.join(path)}"
