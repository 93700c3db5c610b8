"""Any other SQL database, seen through SQLAlchemy's inspector: its tables, views and foreign keys."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import sqlalchemy

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Findings, Gap, Use
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.warehouses.base import Database, Lookup, ObjectInfo
from airflow_dataplex_lineage.warehouses.database import DatabaseWarehouse, database_errors

_SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "pg_catalog", "sys")
# The inspector knows neither triggers nor routines. Each query gives a kind, a schema, a name and a body.
_STANDARD_BODIES = (
    "SELECT 'trigger', trigger_schema, event_object_table, action_statement FROM information_schema.triggers",
    "SELECT 'routine', routine_schema, routine_name, routine_definition FROM information_schema.routines",
)
_BODIES = {"sqlite": ("SELECT 'trigger', 'main', tbl_name, sql FROM sqlite_master WHERE type = 'trigger'",)}


class GenericWarehouse(DatabaseWarehouse):
    """The database that one connection opens."""

    def __init__(self, database: Database, connection: Connection, deadline: Deadline) -> None:
        super().__init__(database, connection, deadline)
        self._dialect = sql.dialect_named(database.dialect)
        self._naming = sql.GenericScope(self.namespace, database.name, None, self._dialect)
        self._lock = threading.RLock()
        self._cleanup = contextlib.ExitStack()

    @classmethod
    def for_database(cls, database: Database, connection: Connection, deadline: Deadline) -> Self:
        return cls(database, connection, deadline)

    def look_up(self, targets: Sequence[Target]) -> dict[str, Lookup]:
        found: dict[str, Lookup] = {}
        for name in (target.name for target in targets):
            try:
                paths = self._paths(name)
                found[name] = None if paths is None else [ObjectInfo(self._fqn(*path)) for path in paths]
            except ServiceError as error:
                found[name] = error
        return found

    def missing(self, names: Collection[str]) -> set[str]:
        gone = set()
        for name in names:
            with contextlib.suppress(ServiceError):
                if self._paths(name) is None and self._schema(self._parts(name)[0]):  # A guessed schema proves nothing.
                    gone.add(name)
        return gone

    def similar_names(self, name: str) -> Iterable[str]:
        schema = self._schema(self._parts(name)[0])
        return [self._fqn(schema, table) for table in self._tables(schema)] if schema else []

    def columns(self, name: str) -> Mapping[str, str]:
        with self._asking() as inspector:
            paths = self._paths(name) or ()
            return {one["name"]: str(one["type"]) for at, table in paths for one in inspector.get_columns(table, at)}

    def dependents(self, names: Sequence[str]) -> Findings:
        try:
            uses, gaps = self._definitions
        except ServiceError as error:
            return Findings(gaps=[Gap.from_error(error)])
        found, seen = [], dict.fromkeys(names)
        queue = list(seen)
        for name in queue:  # It grows as it is walked.
            for use in (use._replace(source=name) for find in uses for use in find(name)):
                found.append(use)
                if use.consumer not in seen:
                    seen[use.consumer] = None
                    queue.append(use.consumer)
        return Findings(found, gaps, {self.namespace: "views, foreign keys, triggers and routines"})

    def sql_scope(self, default_schema: str | None = None) -> sql.Scope:
        with self._asking() as inspector:
            return self._naming._replace(schema=default_schema or inspector.default_schema_name)

    def query_columns(self, query: str, scope: sql.Scope) -> tuple[sql.Column, ...] | None:
        with self._asking() as inspector, contextlib.suppress(sqlalchemy.exc.DBAPIError):
            probe = sqlalchemy.text(f"SELECT * FROM (\n{query}\n) probe WHERE 1 = 0".replace(":", r"\:"))
            return tuple(map(sql.Column, inspector.bind.execute(probe).keys()))
        return None

    def close(self) -> None:
        self._cleanup.close()

    @functools.cached_property
    def _inspector(self) -> Any:
        engine = self.database.make_engine()
        self._cleanup.callback(engine.dispose)
        return sqlalchemy.inspect(self._cleanup.enter_context(engine.connect()))

    @contextlib.contextmanager
    def _asking(self) -> Iterator[Any]:
        if not self.deadline.left():
            raise self.deadline.missed(f"reading the catalogue of {self.namespace}")
        with self._lock, database_errors(self.namespace):
            yield self._inspector

    def _fqn(self, *path: str) -> str:
        return self._naming.fqn(*filter(None, [self.database.name, *path]))

    def _parts(self, name: str) -> list[str]:
        """Return the schema and, if there is one, the table in a name."""
        parts = self._naming.parts_of(self.own_name(name) or name) or []
        if self.database.name and (len(parts) < 2 or parts[0].lower() != self.database.name.lower()):
            raise ServiceError(f"The connection does not open the database of {name}.", "Give conn_id one that does.")
        return parts[1:] if self.database.name else parts or [""]

    def _schema(self, name: str) -> str | None:
        with self._asking() as inspector:
            return _spelled(name, inspector.get_schema_names())

    def _tables(self, schema: str) -> list[str]:
        with self._asking() as inspector:
            return [*inspector.get_table_names(schema), *inspector.get_view_names(schema)]

    def _paths(self, name: str) -> list[tuple[str, str]] | None:
        """Return the schema and name of a table, or of each table in a schema, as the database spells them."""
        typed_schema, *typed_table = self._parts(name)
        if not (schema := self._schema(typed_schema)):
            return None
        if not typed_table:
            return [(schema, table) for table in self._tables(schema)]
        table = _spelled(".".join(typed_table), self._tables(schema))
        return [(schema, table)] if table else None

    @functools.cached_property
    def _definitions(self) -> tuple[list[Any], list[Gap]]:
        """Return functions that each give the uses of a name, and a gap for each kind that could not be read."""
        keys: dict[str, list[Use]] = defaultdict(list)
        views: list[tuple[str, str, str]] = []
        with self._asking() as inspector:
            schemas = [schema for schema in inspector.get_schema_names() if schema.lower() not in _SYSTEM_SCHEMAS]
        gaps = []
        for schema in schemas:
            with self._asking() as inspector:
                view_names = set(inspector.get_view_names(schema))
            for table in self._tables(schema):
                try:
                    with self._asking() as inspector:
                        if table in view_names:
                            views.append((schema, table, str(inspector.get_view_definition(table, schema))))
                        else:
                            for key in inspector.get_foreign_keys(table, schema):
                                use = self._key_use(schema, table, key)
                                keys[use.source.lower()].append(use)
                except ServiceError as error:
                    gaps.append(Gap(f"{schema}.{table} could not be read. {error.cause}", *Gap.from_error(error)[1:]))
        bodies = []
        for query in _BODIES.get(self.database.dialect, _STANDARD_BODIES):
            try:
                with self._asking() as inspector:
                    rows = inspector.bind.execute(sqlalchemy.text(query)).fetchall()
                bodies += [row for row in rows if row[1] in schemas]
            except ServiceError as error:
                gaps.append(Gap(f"Triggers or routines could not be read. {error.cause}", *Gap.from_error(error)[1:]))
        uses = [lambda name: keys.get(name.lower(), ()), functools.partial(self._view_uses, views)]
        return [*uses, functools.partial(self._body_uses, bodies)], gaps[:10]

    def _key_use(self, schema: str, table: str, key: Mapping[str, Any]) -> Use:
        columns = {column.lower() for column in key["referred_columns"]}

        def use_of(column: str) -> sql.ColumnUse:
            return sql.ColumnUse.NAMED if column.lower() in columns else sql.ColumnUse.UNUSED

        source = self._fqn(key["referred_schema"] or schema, key["referred_table"])
        return Use(source, self._fqn(schema, table), "views", "", True, processes=("a foreign key",), use_of=use_of)

    def _view_uses(self, views: Iterable[tuple[str, str, str]], name: str) -> Iterator[Use]:
        word = self._parts(name)[-1].lower()
        for schema, view, text in views:
            if word in text.lower() and (consumer := self._fqn(schema, view)) != name:
                query = sql.read_query(text, self._naming._replace(schema=schema))
                use = Use(name, consumer, "views", "view", is_definition=True)
                if table := _spelled(name, query.tables):
                    yield use._replace(use_of=functools.partial(query.use_of, table))
                elif _spelled(name, query.unexplained) or not query.parsed:
                    yield use._replace(doubt="Its SQL names the table, and could not be fully read.")

    def _body_uses(self, bodies: Iterable[Sequence[Any]], name: str) -> Iterator[Use]:
        """A trigger's table stands for the trigger, since it is writes to that table that would fail."""
        schema, table = [part.lower() for part in (*self._parts(name), "")][:2]
        for kind, home, owner, body in bodies:
            named = sql.tables_in_body(body or "") | sql.tables_in_body(body or "", written=True)
            if (schema, table) in named or (("", table) in named and home.lower() == schema):
                doubt = "" if kind == "trigger" else "Its body names the table."
                yield Use(name, self._fqn(home, owner), "views", kind, True, processes=(f"a {kind}",), doubt=doubt)


def _spelled(name: str, known: Collection[str]) -> str | None:
    """Return a name as it is known. Databases differ in whether letter case matters, so an exact match wins."""
    return name if name in known else next((other for other in known if other.lower() == name.lower()), None)
