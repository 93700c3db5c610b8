"""What PostgreSQL's own catalogue knows: what exists, what it holds, and what depends on it. Nothing is written."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard.pg_routines import Readers
from airflow_dataplex_lineage.guard.pg_session import Session
from airflow_dataplex_lineage.impact.evidence import Read
from airflow_dataplex_lineage.names import canonical, parse_fqn, sendable_dataset
from airflow_dataplex_lineage.sql import ColumnUse, PostgresScope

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
    SELECT attname::text FROM pg_catalog.pg_attribute
    JOIN pg_catalog.pg_class AS c ON c.oid = attrelid JOIN pg_catalog.pg_namespace AS n ON n.oid = relnamespace
    WHERE nspname = %s AND relname = %s AND attnum > 0 AND NOT attisdropped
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
_BUSIEST = (
    "SELECT schemaname::text, relname::text FROM pg_catalog.pg_stat_user_tables ORDER BY n_tup_ins DESC LIMIT 100"
)


class Catalog:
    """One database's objects and their dependents, by FQN."""

    def __init__(self, session: Session, scope: PostgresScope) -> None:
        self._session, self._scope = session, scope
        self._server = parse_fqn(sendable_dataset(scope.namespace, "").fqn)
        self._databases = {name for (name,) in session.rows("SELECT datname::text FROM pg_catalog.pg_database")}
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
        self._dotted = {self._fqn(path): path for path in paths if "." in "".join((scope.database, *path))}
        self._dependents: dict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
        for row in session.rows(_DEPENDENTS):
            self._dependents[row[:2]].append(row[2:])
        for row in session.rows(_SEQUENCES):  # A table takes its sequences with it.
            self._dependents[row[:2]] += [(*user[:3], (), True) for user in self._dependents.get(row[2:], ())]
        self._children: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
        for row in session.rows(_CHILDREN):
            self._children[row[:2]].append(row[2:])
        self.routines = session.routines
        self._partitions = {child for children in self._children.values() for child in children}

    def exists(self, fqn: str) -> bool | None:
        """Tell whether a database, a schema or something in one exists, or ``None`` if this database cannot say."""
        parts = self._on_server(fqn)
        if parts and parts[0] != self._scope.database:
            return None if parts[0] in self._databases else False
        if len(parts) < 2:
            return None
        return parts[1] in self._schemas and (len(parts) == 2 or parts[2] in self._schemas[parts[1]])

    def has_vanished(self, fqn: str) -> bool:
        """Tell whether a name in lineage surely means nothing here. Its case, or its schema, may have been guessed."""
        path = tuple(map(str.lower, self._path(fqn)))
        return len(path) == 2 and path[0] != "none" and path not in self._folded

    def is_whole_table(self, fqn: str) -> bool:
        """Tell whether this is a table or a view, and no partition. Those are what queries name."""
        return (path := self._path(fqn)) in self._kinds and path not in self._partitions

    def escapes_lineage(self, fqn: str) -> bool:
        """Tell whether the OpenLineage provider misses a table: it looks in ``information_schema``, in lower case."""
        path = self._path(fqn)
        return self._kinds.get(path) == "materialized view" or any(part != part.lower() for part in path)

    def busiest_tables(self) -> list[str]:
        """Return the tables that a pipeline most likely writes."""
        return [self._fqn(row) for row in self._session.rows(_BUSIEST)]

    def real_name(self, fqn: str) -> str:
        """Return a name of this database as PostgreSQL keeps it, which cuts a long one short."""
        return self._fqn(self._path(fqn))

    def members(self, fqn: str) -> list[str] | None:
        """Return what a schema holds, or a table's partitions and heirs. ``None``: it holds nothing, by its nature."""
        path = self._path(fqn)
        found = [path]
        if len(path) == 1:
            found += [(*path, name) for name in sorted(self._schemas.get(path[0], ()))]
        for parent in found:  # It grows as it is walked.
            found += self._children.get(parent, ())
        members = [self._fqn(member) for member in dict.fromkeys(found) if member != path]
        return members if members or len(path) == 1 else None

    def columns(self, fqn: str) -> list[str]:
        """Return a table's or a view's columns, and none for anything else."""
        path = self._path(fqn)
        return [name for (name,) in self._session.rows(_COLUMNS, *path)] if len(path) == 2 else []

    def has_column(self, fqn: str, column: str) -> bool:
        """Tell whether a table has this column, in any letter case."""
        return any(_same_column(column, name) for name in self.columns(fqn))

    def generated_from(self, fqn: str, column: str) -> list[str]:
        """Return the generated columns that go when this one is dropped."""
        rows = self._session.rows(_GENERATED, *path) if len(path := self._path(fqn)) == 2 else []
        return [made for source, made in rows if _same_column(column, source)]

    def possible_reads(self, names: Iterable[str]) -> list[Read]:
        """Return the routines whose text seems to read these tables and views."""
        readers, doubt = Readers(self.routines), "Its body names it in a FROM clause."
        return [
            Read(self._fqn(path), self._fqn(reader), "views", "routine", doubt=doubt)
            for path in dict.fromkeys(map(self._path, names))
            if path in self._kinds
            for reader in readers.of(*path)
        ]

    def reads(self, names: Iterable[str]) -> list[Read]:
        """Return every dependency that PostgreSQL has recorded from these names, however far."""
        found = [path for path in dict.fromkeys(map(self._path, names)) if path]
        seen, reads = set(found), []
        for source in found:  # It grows as it is walked.
            for schema, name, kind, columns, whole_rows in self._dependents_of(source):
                use_of = functools.partial(_use, columns, whole_rows)
                reads.append(Read(self._fqn(source), self._fqn((schema, name)), "views", kind, use_of=use_of))
                if (schema, name) not in seen:
                    seen.add((schema, name))
                    found.append((schema, name))
        return reads

    def _dependents_of(self, path: tuple[str, ...]) -> list[tuple[Any, ...]]:
        if len(path) == 1:
            return [(*row, (), False) for row in self._session.rows(_SCHEMA_DEPENDENTS, *path, *path)]
        return self._dependents.get(path, [])

    def _on_server(self, fqn: str) -> list[str]:
        """Return the database, schema and object in a name on this server, and nothing for any other name."""
        if fqn in self._dotted:
            return [self._scope.database, *self._dotted[fqn]]
        try:
            prefix, parts = parse_fqn(fqn)
        except InputError:
            return []
        ours = prefix == "postgresql" and (prefix, parts[:1]) == self._server
        return [_cut(part) for part in parts[1:]] if ours and len(parts) <= 4 else []

    def _path(self, fqn: str) -> tuple[str, ...]:
        parts = self._on_server(fqn)
        return tuple(parts[1:]) if parts[:1] == [self._scope.database] else ()

    def _fqn(self, path: Iterable[str]) -> str:
        return canonical(sendable_dataset(self._scope.namespace, ".".join([self._scope.database, *path])).fqn)


def _cut(name: str) -> str:
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def _same_column(asked: str, real: str) -> bool:
    return real.lower() in (_cut(asked).lower(), asked.partition(".")[0].lower())


def _use(named: Collection[str], whole_rows: bool, column: str) -> ColumnUse:
    if any(_same_column(column, name) for name in named):
        return ColumnUse.NAMED
    return ColumnUse.UNSURE if whole_rows else ColumnUse.UNUSED
