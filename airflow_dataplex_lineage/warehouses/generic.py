"""Any other SQL database, seen through SQLAlchemy's inspector: its tables, views, sequences and foreign keys."""

from __future__ import annotations

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter, methodcaller
from typing import Any, Self, TypeVar

import sqlalchemy

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Findings, Gap, Use
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.warehouses.base import Database, Lookup, ObjectInfo
from airflow_dataplex_lineage.warehouses.database import DatabaseWarehouse, DriverCalls

T = TypeVar("T")

_SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "pg_catalog", "sys")
# The inspector knows neither triggers nor routines. Each query gives a schema, a name and a body.
_STANDARD_BODIES = {
    "trigger": "SELECT trigger_schema, event_object_table, action_statement FROM information_schema.triggers",
    "routine": "SELECT routine_schema, routine_name, routine_definition FROM information_schema.routines",
}
_BODIES = {"sqlite": {"trigger": "SELECT 'main', tbl_name, sql FROM sqlite_master WHERE type = 'trigger'"}}


class GenericWarehouse(DatabaseWarehouse):
    """The database that one connection opens."""

    def __init__(self, database: Database, connection: ApiSession, deadline: Deadline) -> None:
        super().__init__(database, connection, deadline)
        self._dialect = sql.dialect_named(database.dialect)
        self._naming = sql.GenericScope(self.namespace, database.name, None, self._dialect)
        self._calls = DriverCalls(database, deadline)
        self._bodies = functools.cache(self._read_bodies)
        self._cleanup = contextlib.ExitStack()

    @classmethod
    def for_database(cls, database: Database, connection: ApiSession, deadline: Deadline) -> Self:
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
        paths = [(schema, table) for schema, table in self._paths(name) or () if table in self._tables(schema)]
        found = self._ask(lambda inspector: [inspector.get_columns(table, schema) for schema, table in paths])
        return {column["name"]: str(column["type"]) for columns in found for column in columns}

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
        return self._naming._replace(schema=default_schema or self._ask(attrgetter("default_schema_name")))

    def read_script(self, text: str, scope: sql.Scope, *, strict: bool = True) -> sql.Script:
        return sql.find_changes(text, scope, procedure_body=self._procedure_body, strict=strict)

    def query_columns(self, query: str, scope: sql.Scope) -> tuple[sql.Column, ...] | None:
        def ask(inspector: Any) -> tuple[sql.Column, ...] | None:
            with contextlib.suppress(sqlalchemy.exc.DBAPIError):
                probe = sqlalchemy.text(f"SELECT * FROM (\n{query}\n) probe WHERE 1 = 0".replace(":", r"\:"))
                return tuple(map(sql.Column, inspector.bind.execute(probe).keys()))
            return None

        return self._ask(ask)

    def close(self) -> None:
        self._calls.close(self._cleanup.close)

    @functools.cached_property
    def _inspector(self) -> Any:
        engine = self.database.make_engine()
        self._cleanup.callback(engine.dispose)
        return sqlalchemy.inspect(self._cleanup.enter_context(engine.connect()))

    def _ask(self, question: Callable[[Any], T]) -> T:
        return self._calls.run(lambda: question(self._inspector))

    def _read_bodies(self, kind: str) -> list[tuple[str, str, str | None]]:
        """Return the triggers or the routines. A body is ``None`` if this account may not read it."""
        query = _BODIES.get(self.database.dialect, _STANDARD_BODIES).get(kind)
        rows = self._ask(lambda inspector: inspector.bind.execute(sqlalchemy.text(query)).fetchall()) if query else ()
        return [tuple(row) for row in rows if row[0].lower() not in _SYSTEM_SCHEMAS]

    def _procedure_body(self, name: str) -> str | None:
        """Other databases keep procedures in languages that cannot be read as a script."""
        if self._dialect.name != "mysql":
            return None
        bodies = [body for *path, body in self._bodies("routine") if self._fqn(*path).lower() == name.lower()]
        return bodies[0] if len(bodies) == 1 else None

    def _fqn(self, *path: str) -> str:
        return self._naming.fqn(*filter(None, [self.database.name, *path]))

    def _parts(self, name: str) -> list[str]:
        """Return the schema and, if there is one, the table in a name."""
        parts = self._naming.parts_of(self.own_name(name) or name) or []
        if self.database.name and (len(parts) < 2 or parts[0].lower() != self.database.name.lower()):
            raise ServiceError(f"The connection does not open the database of {name}.", "Give conn_id one that does.")
        return parts[1:] if self.database.name else parts or [""]

    def _schema(self, name: str) -> str | None:
        return _spelled(name, self._ask(methodcaller("get_schema_names")))

    def _listed(self, schema: str, *kinds: str) -> list[str]:
        """Return a schema's objects of some kinds. Not every database, or version of SQLAlchemy, has each kind."""

        def ask(inspector: Any) -> list[str]:
            names = []
            for list_names in filter(None, (getattr(inspector, f"get_{kind}_names", None) for kind in kinds)):
                with contextlib.suppress(NotImplementedError):
                    names += list_names(schema)
            return names

        return self._ask(ask)

    def _tables(self, schema: str) -> list[str]:
        return self._listed(schema, "table", "view", "materialized_view")

    def _others(self, schema: str) -> list[str]:
        """Return a schema's sequences and routines."""
        routines = (name for home, name, _ in self._bodies("routine") if home.lower() == schema.lower())
        return [*self._listed(schema, "sequence"), *routines]

    def _paths(self, name: str) -> list[tuple[str, str]] | None:
        """Return the schema and name of an object, or of each object in a schema, as the database spells them."""
        typed_schema, *typed_table = self._parts(name)
        if not (schema := self._schema(typed_schema)):
            return None
        if not typed_table:
            return [(schema, table) for table in (*self._tables(schema), *self._others(schema))]
        typed = ".".join(typed_table)
        table = _spelled(typed, self._tables(schema)) or _spelled(typed, self._others(schema))
        return [(schema, table)] if table else None

    @functools.cached_property
    def _definitions(self) -> tuple[list[Any], list[Gap]]:
        """Return functions that each give the uses of a name, and a gap for each kind that could not be read."""
        keys: dict[str, list[Use]] = defaultdict(list)
        views: list[tuple[str, str, str]] = []
        schemas = [one for one in self._ask(methodcaller("get_schema_names")) if one.lower() not in _SYSTEM_SCHEMAS]
        gaps = []
        for schema in schemas:
            view_names = set(self._listed(schema, "view", "materialized_view"))
            for table in self._tables(schema):
                try:
                    if table in view_names:
                        text = self._ask(methodcaller("get_view_definition", table, schema))
                        views.append((schema, table, str(text)))
                    else:
                        for key in self._ask(methodcaller("get_foreign_keys", table, schema)):
                            use = self._key_use(schema, table, key)
                            keys[use.source.lower()].append(use)
                except ServiceError as error:
                    gaps.append(Gap(f"{schema}.{table} could not be read. {error.cause}", *Gap.from_error(error)[1:]))
        bodies = []
        for kind in _STANDARD_BODIES:
            try:
                bodies += [(kind, *row) for row in self._bodies(kind)]
            except ServiceError as error:
                gaps.append(Gap(f"The {kind}s could not be read. {error.cause}", *Gap.from_error(error)[1:]))
        gaps += [
            Gap(f"The body of the {kind} {home}.{name} is hidden.", "Give the audit an account that may read it.")
            for kind, home, name, body in bodies
            if body is None
        ]
        uses = [lambda name: keys.get(name.lower(), ()), functools.partial(self._view_uses, views)]
        return [*uses, functools.partial(self._body_uses, bodies)], gaps[:10]

    def _key_use(self, schema: str, table: str, key: Mapping[str, Any]) -> Use:
        columns = {column.lower() for column in key["referred_columns"]}

        def use_of(column: str) -> sql.ColumnUse:
            return sql.ColumnUse.NAMED if column.lower() in columns else sql.ColumnUse.UNUSED

        source = self._fqn(key["referred_schema"] or schema, key["referred_table"])
        return Use(source, self._fqn(schema, table), "views", "", True, processes=("a foreign key",), use_of=use_of)

    def _view_uses(self, views: Iterable[tuple[str, str, str]], name: str) -> Iterator[Use]:
        word, is_table = self._parts(name)[-1].lower(), self._is_table(name)
        for schema, view, text in views:
            if word in text.lower() and (consumer := self._fqn(schema, view)) != name:
                query = sql.read_query(text, self._naming._replace(schema=schema))
                use = Use(name, consumer, "views", "view", is_definition=True)
                if table := _spelled(name, query.tables):
                    yield use._replace(use_of=functools.partial(query.use_of, table))
                elif not is_table and word in sql.identifiers(text):
                    yield use
                elif _spelled(name, query.unexplained) or not query.parsed:
                    yield use._replace(doubt="Its SQL names the table, and could not be fully read.")

    def _is_table(self, name: str) -> bool:
        """Tell a table or a view from a sequence or a routine, which SQL names outside any FROM clause."""
        with contextlib.suppress(ServiceError):
            home, *rest = self._parts(name)
            return not ((schema := self._schema(home)) and _spelled(".".join(rest), self._others(schema)))
        return True

    def _body_uses(self, bodies: Iterable[Sequence[Any]], name: str) -> Iterator[Use]:
        """A trigger's table stands for the trigger, since it is writes to that table that would fail."""
        schema, table = [part.lower() for part in (*self._parts(name), "")][:2]
        is_table = self._is_table(name)
        for kind, home, owner, body in bodies:
            named = sql.tables_in_body(body or "") | sql.tables_in_body(body or "", written=True)
            named |= {(schema, table)} if not is_table and table in sql.identifiers(body or "") else set()
            if (schema, table) in named or (("", table) in named and home.lower() == schema):
                doubt = "" if kind == "trigger" else "Its body names it."
                yield Use(name, self._fqn(home, owner), "views", kind, True, processes=(f"a {kind}",), doubt=doubt)


def _spelled(name: str, known: Collection[str]) -> str | None:
    """Return a name as it is known. Databases differ in whether letter case matters, so an exact match wins."""
    return name if name in known else next((other for other in known if other.lower() == name.lower()), None)
