"""What PostgreSQL's own catalogue knows: what exists, what it holds, and what depends on it. Nothing is written."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.findings import READER_PREFIX, Use
from airflow_dataplex_lineage.names import canonical, sendable_dataset
from airflow_dataplex_lineage.sql import (
    ColumnUse,
    GenericScope,
    StoredRoutine,
    dialect_named,
    identifiers,
    tables_in_body,
)
from airflow_dataplex_lineage.warehouses.postgres.session import Session

_MAX_NAME_BYTES = 63
_OBJECTS = """
    SELECT object.*, nspname::text AS schema FROM (
        SELECT tableoid AS class, oid, relnamespace AS home, relname::text AS name,
            CASE relkind WHEN 'v' THEN 'view' WHEN 'm' THEN 'materialized view' ELSE '' END AS kind
        FROM pg_catalog.pg_class WHERE relkind IN ('r', 'p', 'f', 'v', 'm', 'S')
        UNION ALL SELECT tableoid, oid, pronamespace, proname::text, 'routine' FROM pg_catalog.pg_proc
    ) AS object JOIN pg_catalog.pg_namespace AS n ON n.oid = home
"""
# A view depends on things through its rule. The last column tells a rule that takes whole rows, which leaves no trace
# in pg_depend. A generated column depends on its function through its default, and `SETOF t` on t through its type.
# A table depends on others through its foreign keys and its row security policies.
_DEPENDENTS = f"""
    WITH object AS ({_OBJECTS} WHERE nspname NOT IN ('pg_catalog', 'information_schema'))
    SELECT source.schema AS source_schema, source.name AS source_name, reader.schema, reader.name, reader.kind,
        array_remove(array_agg(a.attname::text), NULL) AS columns,
        coalesce(bool_or(strpos(r.ev_action::text, ':varattno 0 ') > 0), reader.kind = 'routine') AS whole_rows
    FROM pg_catalog.pg_depend AS d
    LEFT JOIN pg_catalog.pg_type AS t ON (t.tableoid, t.oid) = (d.refclassid, d.refobjid)
    JOIN object AS source ON source.oid = coalesce(t.typrelid, d.refobjid)
        AND source.class = CASE WHEN t.oid IS NULL THEN d.refclassid ELSE 'pg_class'::regclass::oid END
    LEFT JOIN pg_catalog.pg_rewrite AS r ON (r.tableoid, r.oid) = (d.classid, d.objid)
    LEFT JOIN pg_catalog.pg_attrdef AS g ON (g.tableoid, g.oid) = (d.classid, d.objid) AND source.kind = 'routine'
    LEFT JOIN pg_catalog.pg_constraint AS k ON (k.tableoid, k.oid, k.conparentid) = (d.classid, d.objid, 0)
    LEFT JOIN pg_catalog.pg_policy AS p ON (p.tableoid, p.oid) = (d.classid, d.objid)
    CROSS JOIN LATERAL (SELECT coalesce(r.ev_class, g.adrelid, k.conrelid, p.polrelid) AS oid) AS owner
    JOIN object AS reader ON reader.oid = coalesce(owner.oid, d.objid)
        AND reader.class = CASE WHEN owner.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass::oid END
    LEFT JOIN pg_catalog.pg_attribute AS a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
    WHERE d.deptype = 'n' AND reader.oid <> source.oid
    GROUP BY 1, 2, 3, 4, 5
"""
_CHILDREN = f"""
    WITH object AS ({_OBJECTS} WHERE class = 'pg_class'::regclass)
    SELECT parent.schema AS parent_schema, parent.name AS parent_name, child.schema, child.name
    FROM pg_catalog.pg_inherits
    JOIN object AS parent ON parent.oid = inhparent JOIN object AS child ON child.oid = inhrelid
"""
_SEQUENCES = f"""
    WITH object AS ({_OBJECTS} WHERE class = 'pg_class'::regclass)
    SELECT owner.schema AS owner_schema, owner.name AS owner_name, owned.schema, owned.name FROM pg_catalog.pg_depend
    JOIN pg_catalog.pg_sequence ON (classid, objid) = ('pg_class'::regclass, seqrelid)
    JOIN object AS owned ON owned.oid = objid JOIN object AS owner ON (owner.class, owner.oid) = (refclassid, refobjid)
"""
_COLUMNS = """
    SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_catalog.pg_attribute
    JOIN pg_catalog.pg_class AS c ON c.oid = attrelid JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
    WHERE nspname = %s AND relname = %s AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# A schema also holds types, collations and the like, which CASCADE follows to columns and views elsewhere.
_SCHEMA_DEPENDENTS = f"""
    WITH RECURSIVE taken(class, oid) AS (
        SELECT tableoid, oid FROM pg_catalog.pg_namespace WHERE nspname = %s
        UNION SELECT classid, objid FROM pg_catalog.pg_depend JOIN taken ON (refclassid, refobjid) = (class, taken.oid)
        WHERE class NOT IN ('pg_class'::regclass, 'pg_proc'::regclass)
    )
    SELECT DISTINCT reader.schema, reader.name, reader.kind FROM taken
    LEFT JOIN pg_catalog.pg_rewrite AS r ON (r.tableoid, r.oid) = (taken.class, taken.oid)
    JOIN ({_OBJECTS}) AS reader ON reader.oid = coalesce(r.ev_class, taken.oid)
        AND reader.class = CASE WHEN r.oid IS NULL THEN taken.class ELSE 'pg_class'::regclass::oid END
    WHERE reader.schema <> %s
"""
# A generated column depends on its inputs through its default or, before PostgreSQL 15, directly.
_GENERATED = """
    SELECT input.attname::text AS input, made.attname::text AS made FROM pg_catalog.pg_depend AS d
    JOIN pg_catalog.pg_attribute AS input ON (input.attrelid, input.attnum) = (d.refobjid, d.refobjsubid)
    LEFT JOIN pg_catalog.pg_attrdef AS f ON (f.tableoid, f.oid) = (d.classid, d.objid)
    JOIN pg_catalog.pg_attribute AS made ON made.attrelid = input.attrelid AND made.attnum <> input.attnum
        AND (made.attrelid, made.attnum) = (coalesce(f.adrelid, d.objid), coalesce(f.adnum, d.objsubid))
    JOIN pg_catalog.pg_class AS c ON c.oid = input.attrelid JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
    WHERE nspname = %s AND relname = %s
"""
_TRIGGERS = """
    SELECT n.nspname::text, relname::text, tgname::text, f.nspname::text AS home, proname::text
    FROM pg_catalog.pg_trigger
    JOIN pg_catalog.pg_class AS c ON c.oid = tgrelid JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
    JOIN pg_catalog.pg_proc AS p ON p.oid = tgfoid JOIN pg_catalog.pg_namespace AS f ON f.oid = pronamespace
    WHERE NOT tgisinternal AND tgenabled <> 'D'
"""
# A publication names its tables, perhaps with a list of columns, or takes all those of a schema or a database.
_PUBLICATIONS = """
    SELECT nspname::text, relname::text, pubname::text,
        (SELECT array_agg(attname::text) FROM pg_catalog.pg_attribute WHERE attrelid = prrelid
            AND to_jsonb(r) -> 'prattrs' @> to_jsonb(attnum)) AS columns
    FROM pg_catalog.pg_publication_rel AS r JOIN pg_catalog.pg_publication AS p ON p.oid = prpubid
    JOIN pg_catalog.pg_class AS c ON c.oid = prrelid JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
    UNION SELECT schemaname::text, tablename::text, pubname::text, NULL FROM pg_catalog.pg_publication_tables AS t
    WHERE NOT EXISTS (
        SELECT FROM pg_catalog.pg_publication_rel JOIN pg_catalog.pg_publication AS p ON p.oid = prpubid
        WHERE p.pubname = t.pubname AND prrelid = format('%I.%I', schemaname, tablename)::regclass
    )
"""


class Catalog:
    """One database's objects and their dependents, by FQN."""

    def __init__(self, session: Session, namespace: str, database: str) -> None:
        self._session, self._namespace, self._database = session, namespace, database
        schemas = session.rows("SELECT nspname::text FROM pg_catalog.pg_namespace")
        self._schemas: dict[str, set[str]] = {name: set() for (name,) in schemas}
        self._kinds: dict[tuple[str, ...], str] = {}
        for schema, name, kind in session.rows(f"SELECT schema, name, kind FROM ({_OBJECTS}) AS object"):
            self._schemas.setdefault(schema, set()).add(name)
            if kind != "routine":
                self._kinds[schema, name] = kind
        self._folded = {(schema.lower(), name.lower()) for schema, names in self._schemas.items() for name in names}
        # OpenLineage joins the parts of a name with dots, so a part that holds one cannot be read back from its FQN.
        paths = ((schema, *name) for schema, names in self._schemas.items() for name in [(), *zip(names)])
        self._dotted = {self._fqn(path): path for path in paths if "." in "".join((database, *path))}
        self._dependents: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
        for row in session.rows(_DEPENDENTS):
            self._dependents[row[:2]].append(row[2:])
        for row in session.rows(_SEQUENCES):  # A table takes its sequences with it.
            self._dependents[row[:2]] += [(*user[:3], (), True) for user in self._dependents.get(row[2:], ())]
        self._children: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for row in session.rows(_CHILDREN):
            self._children[row[:2]].append(row[2:])

    def objects(self, fqn: str) -> list[str] | None:
        """Return a table and its partitions and heirs, or all that a schema or this database holds.

        Names are spelled as PostgreSQL keeps them, which cuts a long one short. ``None``: it does not exist.
        """
        if self._on_server(fqn)[:1] != [self._database]:
            return None
        path = self._path(fqn)
        if path and (path[0] not in self._schemas or (len(path) == 2 and path[1] not in self._schemas[path[0]])):
            return None
        schemas = path or [name for name in self._schemas if not name.startswith(("pg_", "information_schema"))]
        found: list[tuple[str, ...]] = [path]
        if len(path) < 2:
            found = [(one, name) for one in schemas for name in sorted(self._schemas[one])]
        for parent in found:  # It grows as it is walked.
            found += self._children.get(parent, ())
        return [self._fqn(member) for member in dict.fromkeys(found)]

    def has_vanished(self, fqn: str) -> bool:
        """Tell whether a name in lineage surely means nothing here. Its case, or its schema, may have been guessed."""
        path = _lower(self._path(fqn))
        return len(path) == 2 and path[0] != "none" and path not in self._folded

    def is_missed_by_lineage(self, fqn: str) -> bool:
        """Tell whether the OpenLineage provider misses a table: it looks in ``information_schema``, in lower case."""
        path = self._path(fqn)
        return self._kinds.get(path) == "materialized view" or (path in self._kinds and path != _lower(path))

    def columns(self, fqn: str) -> dict[str, str]:
        """Return a table's or a view's columns with their types, and none for anything else."""
        return dict(self._session.rows(_COLUMNS, *path)) if len(path := self._path(fqn)) == 2 else {}

    def generated_from(self, fqn: str, column: str) -> list[str]:
        """Return the generated columns that go when this one is dropped."""
        rows = self._session.rows(_GENERATED, *path) if len(path := self._path(fqn)) == 2 else []
        return [made for source, made in rows if same_column(column, source)]

    def dependents(self, names: Sequence[str]) -> list[Use]:
        """Return all that the database defines on these names, however far."""
        uses = [
            use
            for path in dict.fromkeys(map(self._path, names))
            if path in self._kinds
            for use in self._unrecorded(path)
        ]
        routines = [use.consumer for use in uses if use.kind == "routine"]
        return uses + self.recorded_dependents([*names, *routines])

    def recorded_dependents(self, names: Iterable[str]) -> list[Use]:
        """Return every dependency that PostgreSQL itself records, which is what ``CASCADE`` would take."""
        found = [path for path in dict.fromkeys(map(self._path, names)) if path]
        seen, uses = set(found), []
        for source in found:  # It grows as it is walked.
            for schema, name, kind, columns, whole_rows in self._dependents_of(source):
                use_of = functools.partial(_use, columns, whole_rows)
                uses.append(Use(self._fqn(source), self._fqn((schema, name)), "views", kind, True, use_of=use_of))
                if (schema, name) not in seen:
                    seen.add((schema, name))
                    found.append((schema, name))
        return uses

    def _unrecorded(self, path: tuple[str, ...]) -> Iterator[Use]:
        """Yield the routines, triggers and publications that use a table. ``pg_depend`` does not lead to them."""
        source, (schema, table) = self._fqn(path), _lower(path)
        for routine, action in (*self._bodies.get((schema, table), ()), *self._bodies.get(("", table), ())):
            use_of = functools.partial(_use_in_body, routine.body or "")
            use = Use(source, self._fqn(routine[:2]), "views", "routine", True, action, use_of=use_of)
            fired_by = [row for row in self._triggers if row[3:] == routine[:2]]
            # Writes to a trigger's table are what would fail, so that table stands for the trigger.
            for *owner, trigger, _, _ in fired_by:
                yield use._replace(consumer=self._fqn(owner), kind="", processes=(f"trigger {trigger}",))
            if not fired_by:
                yield use._replace(doubt="Its body names the table.")
        for *owner, trigger, home, function in self._triggers:
            if tuple(owner) == path:
                body = next((one.body for one in self._session.routines if one[:2] == (home, function)), None)
                use_of = functools.partial(_use_in_trigger, body or "")
                consumer = f"{READER_PREFIX}trigger/{'.'.join(path)}.{trigger}"
                yield Use(source, consumer, "views", "trigger", True, use_of=use_of, goes_with_table=True)
        for *published, name, columns in self._publications:
            if tuple(published) == path:
                use_of = functools.partial(_use_in_publication, columns)
                yield Use(source, f"{READER_PREFIX}publication/{name}", "views", "publication", True, use_of=use_of)

    @functools.cached_property
    def _bodies(self) -> dict[tuple[str, str], list[tuple[StoredRoutine, Literal["reads", "writes"]]]]:
        """The routines whose text names each table. A bare name, with an empty schema, may mean a table of any."""
        found: dict[tuple[str, str], list[tuple[StoredRoutine, Literal["reads", "writes"]]]] = defaultdict(list)
        for routine in self._session.routines:
            for table in tables_in_body(routine.body or ""):
                found[table].append((routine, "reads"))
            for table in tables_in_body(routine.body or "", written=True):
                found[table].append((routine, "writes"))
        return found

    @functools.cached_property
    def _triggers(self) -> list[tuple[Any, ...]]:
        return self._session.rows(_TRIGGERS)

    @functools.cached_property
    def _publications(self) -> list[tuple[Any, ...]]:
        return self._session.rows(_PUBLICATIONS)

    def _dependents_of(self, path: tuple[str, ...]) -> list[tuple[Any, ...]]:
        if len(path) == 1:
            return [(*row, (), False) for row in self._session.rows(_SCHEMA_DEPENDENTS, *path, *path)]
        return self._dependents.get(path, [])

    def _on_server(self, fqn: str) -> list[str]:
        """Return the database, schema and object in a name on this server, and nothing for any other name."""
        if fqn in self._dotted:
            return [self._database, *self._dotted[fqn]]
        parts = parts_of(self._namespace, fqn)
        return list(map(_cut, parts)) if len(parts) <= 3 else []

    def _path(self, fqn: str) -> tuple[str, ...]:
        parts = self._on_server(fqn)
        return tuple(parts[1:]) if parts[:1] == [self._database] else ()

    def _fqn(self, path: Iterable[str]) -> str:
        return canonical(sendable_dataset(self._namespace, ".".join([self._database, *path])).fqn)


def parts_of(namespace: str, fqn: str) -> list[str]:
    """Return the parts of a name on this server, which may be reached through a socket. Any other name has none."""
    try:
        return GenericScope(namespace, None, None, dialect_named("postgres")).parts_of(fqn) or []
    except InputError:
        return []


def _cut(name: str) -> str:
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def _lower(path: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(str.lower, path))


def same_column(asked: str, real: str) -> bool:
    """Tell whether a column, or a field inside it, as a user typed it is this column of the catalogue."""
    return real.lower() in (_cut(asked).lower(), asked.partition(".")[0].lower())


def _use(named: Collection[str], whole_rows: bool, column: str) -> ColumnUse:
    if any(same_column(column, name) for name in named):
        return ColumnUse.NAMED
    return ColumnUse.UNSURE if whole_rows else ColumnUse.UNUSED


def _use_in_publication(listed: Collection[str] | None, column: str) -> ColumnUse:
    return _use(listed, False, column) if listed else ColumnUse.STAR


def _use_in_body(body: str, column: str) -> ColumnUse:
    """A body is not parsed. One that names no column may still depend on their order, as a bare INSERT does."""
    return ColumnUse.NAMED if column.lower() in identifiers(body) else ColumnUse.UNSURE


def _use_in_trigger(body: str, column: str) -> ColumnUse:
    """Tell how a trigger's function uses a column of the row that fired it, as in ``NEW.email``."""
    text = "".join(body.lower().replace('"', "").split())
    is_named = column.lower() in identifiers(body) and any(f"{row}.{column.lower()}" in text for row in ("new", "old"))
    if is_named:
        return ColumnUse.NAMED
    is_unsure = column.lower() in identifiers(body) or "new.*" in text or "old.*" in text
    return ColumnUse.UNSURE if is_unsure else ColumnUse.UNUSED
