"""Complete a name from the defaults in force, which a script can change as it runs."""

from __future__ import annotations

import re
from typing import NamedTuple

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import (
    BigQueryName,
    build_fqn,
    canonical,
    parse_fqn,
    parse_target,
    sendable_dataset,
    split_table_id,
)
from airflow_dataplex_lineage.sql.model import BigQueryScope, PostgresScope, Scope
from airflow_dataplex_lineage.sql.tokens import CannotReadError, Cursor

_SETS_A_DEFAULT = re.compile(r"@@dataset_(?:project_)?id\b")
_SET_CONFIG = re.compile(r"set_config\s*+\(\s*+'")


class Name(NamedTuple):
    """A complete name."""

    fqn: str
    partition: str | None = None


class BigQueryDefaults(NamedTuple):
    """The default project and dataset. ``None`` is unset or unknown."""

    scope: BigQueryScope
    job_project: str | None
    may_have_dataset: bool

    def names(self, path: list[str], kind: str) -> list[Name]:
        """Return the one name that a path means."""
        size = 2 if kind in ("dataset", "database") else 3
        project, dataset, dataset_project = self.scope
        full = path
        if len(path) == 1 and size == 3:
            if not dataset:
                raise CannotReadError(f"No default dataset is known for {path[0][:100]!r}. Write dataset.name.")
            project, full = dataset_project or project, [dataset, *path]
        if len(full) == size - 1:
            if not project or project.isdigit():
                raise CannotReadError(f"No project id is known for {'.'.join(path)[:100]!r}. Set one, or write it out.")
            full = [project, *full]
        try:
            if len(full) == size and all(full):
                table = full[2] if size == 3 else None
                target = parse_target(BigQueryName(full[0], full[1], table, "routine" * (kind == "routine")).fqn)
                return [Name(target.name, target.partition)]
        except InputError:
            pass
        raise CannotReadError(f"{'.'.join(path)[:100]!r} is not the name of a {kind}.")

    def path_of(self, name: Name) -> list[str]:
        """Undo :meth:`names`."""
        return parse_fqn(name.fqn)[1]

    def temporary_name(self, path: list[str]) -> tuple[str | None, bool]:
        """Return the temporary object that a path could mean, and whether it can mean nothing else."""
        if len(path) == 2 and path[0].upper() == "_SESSION":
            return path[1], True
        return path[0] if len(path) == 1 else None, False

    def after(self, statement: Cursor) -> BigQueryDefaults:
        """Return the defaults once this statement has run."""
        if statement.token != "set":
            return self
        cursor = statement.copy()
        cursor.take()
        code = cursor.source.code
        equals = code.find("=", cursor.start, cursor.end)
        variables = _SETS_A_DEFAULT.findall(code, cursor.start, max(equals, 0))
        if not variables:
            return self
        cursor.seek(equals + 1)
        is_null = bool(cursor.accept("null"))
        value = cursor.string() if cursor.at_string() else None
        if cursor.token or len(variables) > 1:
            value, is_null = None, False
        defaults = self
        if "@@dataset_project_id" in variables:
            defaults = self._replace(scope=self.scope._replace(project=self.job_project if is_null else value))
        if "@@dataset_id" in variables:
            *project, dataset = split_table_id(value or "") or [""]
            scope = BigQueryScope(defaults.scope.project, dataset or None, ".".join(project) or None)
            defaults = BigQueryDefaults(scope, self.job_project, not is_null)
        return defaults

    def either(self, other: Defaults) -> BigQueryDefaults:
        """Return what is known where two paths meet."""
        assert isinstance(other, BigQueryDefaults)
        project = self.scope.project if self.scope.project == other.scope.project else None
        dataset = self.scope[1:] if self.scope[1:] == other.scope[1:] else (None, None)
        may_have_dataset = self.may_have_dataset or other.may_have_dataset
        return BigQueryDefaults(BigQueryScope(project, *dataset), self.job_project, may_have_dataset)

    def inside(self, routine: BigQueryName | None) -> BigQueryDefaults:
        """Return what is known in a procedure's body: the defaults on which its caller and its home agree."""
        if routine is None:
            return self
        project, dataset, dataset_project = self.scope
        caller = self._replace(scope=BigQueryScope(project, dataset, dataset_project or project))
        return caller.either(self._replace(scope=BigQueryScope(routine.project, routine.dataset, routine.project)))


class PostgresDefaults(NamedTuple):
    """The search path. An empty one is unknown."""

    connection: PostgresScope
    search_path: tuple[str, ...]
    is_local: bool = False  # It ends with the transaction.
    may_have_dataset: bool = True

    @property
    def scope(self) -> PostgresScope:
        return self.connection._replace(schema=self.search_path[0] if self.search_path else "")

    def names(self, path: list[str], kind: str) -> list[Name]:
        """Return each name that a path could mean: a bare one may be in any schema of the search path."""
        size = {"database": 1, "dataset": 2}.get(kind, 3)
        if len(path) > size or not all(path):
            raise CannotReadError(f"{'.'.join(path)[:100]!r} is not the name of a {kind}.")
        paths = [[schema, *path] for schema in self.search_path] if size - len(path) == 2 else [path]
        if not paths:
            raise CannotReadError(f"The search path is not known for {path[0][:100]!r}. Write schema.name.")
        full = [parts if len(parts) == size else [self.connection.database, *parts] for parts in paths]
        return [Name(canonical(sendable_dataset(self.connection.namespace, ".".join(parts)).fqn)) for parts in full]

    def path_of(self, name: Name) -> list[str]:
        return parse_fqn(name.fqn)[1][-3:]

    def temporary_name(self, path: list[str]) -> tuple[str | None, bool]:
        if len(path) == 2 and path[0] == "pg_temp":
            return path[1], True
        return path[0] if len(path) == 1 and "pg_temp" not in self.search_path[1:] else None, False

    def after(self, statement: Cursor) -> PostgresDefaults:
        cursor = statement.copy()
        unknown = PostgresDefaults(self.connection, ())
        initial = PostgresDefaults(self.connection, (self.connection.schema,))
        if cursor.accept("reset search_path", "reset all", "discard all"):
            return initial
        if cursor.token in ("rollback", "abort") or (self.is_local and cursor.token in ("commit", "end")):
            return self.either(initial)
        if _SET_CONFIG.search(cursor.source.code, cursor.start, cursor.end) and "search_path" in cursor.rest().lower():
            return unknown
        verb = cursor.accept("set local", "set session", "set")
        if not verb or not cursor.accept("search_path to", "search_path =", "schema"):
            return self
        try:
            schemas = [self._schema(item) for item in cursor.items()]
        except CannotReadError:
            return unknown
        return PostgresDefaults(self.connection, tuple(s for s in schemas if s != "$user"), verb == "set local")

    def _schema(self, item: Cursor) -> str:
        if item.accept("default"):
            return self.connection.schema
        schema = item.string() if item.at_string() else item.identifier()
        item.expect_end()
        if not schema or "{" in schema:
            raise item.surprise()
        return schema

    def either(self, other: Defaults) -> PostgresDefaults:
        return self if self == other else PostgresDefaults(self.connection, ())

    def inside(self, routine: BigQueryName | None) -> PostgresDefaults:
        return self


Defaults = BigQueryDefaults | PostgresDefaults


def defaults_of(scope: Scope) -> Defaults:
    """Return the defaults at the start of a script."""
    if isinstance(scope, PostgresScope):
        return PostgresDefaults(scope, (scope.schema,))
    return BigQueryDefaults(scope, scope.project, bool(scope.dataset))


def resource_fqn(kind: str, path: list[str]) -> str:
    """Name a connection, a reservation or the like, which lives in a location and in no dataset."""
    if kind == "connection" and len(path) == 3:
        return build_fqn("bigquery:connection", *path)
    return f"custom:bigquery/{kind}/{'.'.join(path)}"
