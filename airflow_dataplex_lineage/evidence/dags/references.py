"""Works out which tables and files each part of a task refers to, with short names completed from its connection."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.evidence.dags.model import (
    Action,
    ConnectionInfo,
    Defaults,
    Part,
    Sql,
    TableArgument,
    Text,
    Uri,
)
from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN, could_be_anything, has_unknown, is_pattern
from airflow_dataplex_lineage.names import canonical, parse_fqn, sendable_dataset, split_table_id

BIGQUERY = "bigquery"
FILE_SYSTEMS = ("gcs", "s3")
_ANY_SERVER = "postgres://any:1"
_MAX_STATEMENTS_ORDERED = 500

_PARAMETER = re.compile(r"%\(\w+\)s|(?<![\w'%])%s\b")
_UNKNOWN_STATEMENT = re.compile(rf"(?:^|;)(?:\s|--[^\n]*+)*+{UNKNOWN}")
_IF_NOT_EXISTS = re.compile(r"(?<=\s)if\s+not\s+exists\b", re.IGNORECASE)
_ALTERED = re.compile(r"\balter\s+table\s+(?!if\s)([\w`\".-]+)\s+(?:add|set)\s", re.IGNORECASE)
_URI = re.compile(r"\b([a-z][a-z0-9+]*+)://([^\s/'\"`,;)]++)/?([^\s'\"`,;)]*+)")
_RESOURCE = re.compile(r"projects/([\w:.-]+)/datasets/(\w+)/tables/([\w-]+)")
_QUOTES = re.compile(r"\\?[`\"\[\]]")
_DOTTED = re.compile(r"(?<![\w-])\w[\w-]*+(?:[.:][\w*][\w*-]*+)++")
_BARE = re.compile(r"\b(?:from|join|into|update|table|view|on|copy|truncate|-t|--table)[\s=]++(\w++)(?![.:])", re.I)
# What comes just before a name that is made or removed, and so not needed.
_REMOVED = re.compile(
    r"(?:\bdrop\s+(?:\w+\s+)?(?:table|view)\s+(?:if\s+exists\s+)?(?:[\w.-]+\s*,\s*)*"
    r"|\b(?:bq|gsutil|storage)\s+(?:-\S+\s+)*rm\s+(?:[^\s;&|]+[ \t]+)*'?)$",
    re.IGNORECASE,
)
_CREATED = re.compile(r"\bcreate\s+(?:\w+\s+){0,3}?(?:table|view)\s+(?:if\s+not\s+exists\s+)?$", re.IGNORECASE)
_SCHEMES = {"gs": "gcs", "gcs": "gcs", "s3": "s3", "s3a": "s3", "bq": BIGQUERY, "postgresql": "postgres"}


class Name(NamedTuple):
    """A name in DAG code. It is compared from its end, and any part may hold placeholders."""

    parts: tuple[str, ...]
    system: str = ""
    """``bigquery``, ``gcs``, ``s3``, or the kind of a SQL connection. Empty if it could be any database."""
    server: str = ""
    """The OpenLineage namespace of a SQL database, if it is known."""
    conn_id: str | None = None
    schema_is_assumed: bool = False
    """The name was bare, and its connection does not say which schemas are searched."""

    def fqn(self, home_project: str | None) -> str | None:
        """Return the FQN of a table whose name is fully known."""
        parts = self.parts
        if self.system == BIGQUERY and parts[0] == UNKNOWN and home_project:
            parts = (home_project, *parts[1:])
        if any(map(is_pattern, parts)) or not (self.system == BIGQUERY or self.server):
            return None
        return canonical(sendable_dataset(self.server or BIGQUERY, ".".join(parts)).fqn)


class Reference(NamedTuple):
    """One thing that a task does with one name."""

    name: Name
    action: Action
    doubt: str = ""
    use_of: Callable[[str], sql.ColumnUse] | None = None
    declared: bool = False
    empties: bool = False
    """Whether it truncates the table."""
    part: Part | None = None


class Resolved(NamedTuple):
    """What a part refers to, in the order in which it takes effect."""

    references: list[Reference]
    opaque: str = ""
    """Why it could use a table that is not among them."""


class Resolver:
    """Resolves parts, each once.

    :param connection: Says where an Airflow connection points, or returns ``None`` if that is not known.
    """

    def __init__(self, connection: Callable[[str], ConnectionInfo | None]) -> None:
        self._connection = connection
        self._known: dict[tuple[type, Part], Resolved] = {}

    def resolve(self, part: Part) -> Resolved:
        """Return what a part refers to."""
        key = type(part), part
        if key not in self._known:
            if isinstance(part, Sql):
                found = min(
                    (self._sql(part, place) for place in self._places(part.defaults)), key=lambda one: bool(one.opaque)
                )
            elif isinstance(part, TableArgument):
                found = self._argument(part)
            else:
                found = Resolved(list(_uri(part) if isinstance(part, Uri) else mentions_in(part.text)))
            needed = (one.name for one in found.references if one.action.needs_table and not isinstance(part, Text))
            if any(could_be_anything(name.parts[-1]) for name in needed if name.system not in FILE_SYSTEMS):
                found = found._replace(opaque="it uses a table whose name is not known until it runs")
            self._known[key] = found._replace(references=[one._replace(part=part) for one in found.references])
        return self._known[key]

    def scope_of(self, defaults: Defaults) -> sql.Scope:
        """Return the scope in which SQL with these defaults is read."""
        return self._places(defaults)[0].scope

    def _places(self, defaults: Defaults) -> list[_Place]:
        """Return where names may point: one place, or one for each likely dialect if the connection is not known."""
        conn_id = defaults.conn_id
        info = self._connection(conn_id) if conn_id and not has_unknown(conn_id) else None
        if defaults.is_bigquery or (info and info.kind == BIGQUERY):
            return [_bigquery_place(defaults, info.database if info and info.kind == BIGQUERY else None, BIGQUERY)]
        if info:
            return [_sql_place(defaults, info, info.kind)]
        return [_sql_place(defaults, ConnectionInfo("postgres"), ""), _bigquery_place(defaults, None, "")]

    def _argument(self, part: TableArgument) -> Resolved:
        place = self._places(part.defaults)[0]
        text = re.sub(r"[$@].*", "", part.name)
        if isinstance(place.scope, sql.BigQueryScope):
            path = split_table_id(text)
        else:
            path = [
                one.strip('"`') if one[:1] in '"`' else place.scope.dialect.fold_name(one) for one in text.split(".")
            ]
        columns = part.columns

        def use_of(column: str) -> sql.ColumnUse:
            if part.action is Action.WAITS:
                return sql.ColumnUse.UNUSED
            if columns is None:
                return sql.ColumnUse.STAR if part.action is Action.READS else sql.ColumnUse.UNSURE
            wanted = f"{column.lower()}."
            paths = (f"{one.lower()}." for one in columns)
            is_named = any(one.startswith(wanted) or wanted.startswith(one) for one in paths)
            return sql.ColumnUse.NAMED if is_named else sql.ColumnUse.UNUSED

        return Resolved([Reference(name, part.action, use_of=use_of) for name in place.complete(path or [text])])

    def _sql(self, part: Sql, place: _Place) -> Resolved:
        text, scope = _PARAMETER.sub("NULL", part.text), place.scope
        query = sql.read_query(text, scope)
        script = sql.find_changes(text, scope, strict=False)
        created = dict.fromkeys([*script.created, *(one.target for one in script.changes if one.effect == "overwrite")])
        truncated = {one.target for one in script.changes if one.effect == "truncate"}
        ensured: dict[str, object] = {}
        if _IF_NOT_EXISTS.search(text):
            ensured |= sql.find_changes(_IF_NOT_EXISTS.sub("", text), scope, strict=False).created
            created = {fqn: None for fqn in created if fqn not in truncated}  # It keeps its old columns.
        changed = [one.target for one in script.changes if one.effect in ("truncate", "retype", "delete", "update")]
        needs = dict.fromkeys(query.tables | query.routines, Action.READS)
        needs |= {fqn: Action.WRITES for fqn in (*query.written, *changed) if fqn not in query.tables}

        def reference(fqn: str, action: Action) -> Reference:
            def use_of(column: str) -> sql.ColumnUse:
                use = query.use_of(fqn, column)
                could_be_it = has_unknown(text) and query.use_of(fqn, UNKNOWN) is not sql.ColumnUse.UNUSED
                return sql.ColumnUse.UNSURE if use is sql.ColumnUse.UNUSED and could_be_it else use

            return Reference(place.name_of(fqn, text), action, use_of=use_of, empties=fqn in truncated)

        made = [
            (fqn, Action.ENSURES if part.conditional or fqn not in created else Action.CREATES)
            for fqn in ensured | created
        ]
        first = {fqn for fqn, _ in made if fqn in needs and _is_needed_first(text, scope, fqn)}
        found = [reference(fqn, needs[fqn]) for fqn in first]
        found += [reference(fqn, action) for fqn, action in made]
        found += [reference(fqn, action) for fqn, action in needs.items() if fqn not in first]
        gone = [one for one in script.changes if one.effect in ("drop", "rename") and not one.column]
        found += [reference(one.target, Action.REMOVES) for one in gone if one.breaking or _ends_dropped(one, script)]
        found += _other_names(text, query, place, {one.name.parts[-1] for one in found}, script)
        opaque = "" if query.parsed and not _UNKNOWN_STATEMENT.search(text) else "its SQL cannot be read in full"
        return Resolved(found, opaque or ("it calls a routine" if query.routines else ""))


def _ends_dropped(change: sql.Change, script: sql.Script) -> bool:
    return script.created.get(change.target, -1) <= script.changes.index(change)


def _other_names(
    text: str, query: sql.Query, place: _Place, known: set[str], script: sql.Script
) -> Iterator[Reference]:
    """Yield the names in SQL that its parse does not account for."""
    altered = [place.complete(_QUOTES.sub("", name).split(".")) for name in _ALTERED.findall(text)]
    yield from (
        Reference(name, Action.WRITES, use_of=lambda _: sql.ColumnUse.UNUSED) for names in altered for name in names
    )
    changed = {one.target for one in script.changes}
    for name in (place.name_of(fqn, text) for fqn in query.unexplained - changed):
        if name.parts[-1] not in known:
            yield Reference(name, Action.MENTIONS, "its SQL names it for a purpose that is not known")
    for one in mentions_in(text) if not query.parsed else mentions_in(" ".join(m[0] for m in _URI.finditer(text))):
        if one.name.system:  # A URI, as in `LOAD DATA` or an external table.
            yield one
        elif one.action is Action.MENTIONS:
            doubt = "its SQL names it, and cannot be read in full"
            yield from (Reference(name, one.action, doubt) for name in place.complete(list(one.name.parts), fold=True))
    if not query.parsed:
        for path in sql.legacy_tables(text):
            yield from (Reference(one, Action.READS) for one in place.complete(split_table_id(path)))


def _is_needed_first(text: str, scope: sql.Scope, fqn: str) -> bool:
    """Tell whether a script uses a table before it has created it, as ``CREATE OR REPLACE t AS SELECT FROM t`` does."""
    ends = [found.end() for found in re.finditer(r";|\Z", text)]
    for end in ends if len(ends) <= _MAX_STATEMENTS_ORDERED else ():
        script = sql.find_changes(_IF_NOT_EXISTS.sub("", text[:end]), scope, strict=False)
        if fqn in script.created or any(one.target == fqn and one.effect == "overwrite" for one in script.changes):
            query = sql.read_query(text[:end], scope)
            return not query.parsed or fqn in query.tables | query.written
    return True


class _Place(NamedTuple):
    """Where some names point."""

    scope: sql.Scope
    template: Name
    """Has all but the parts."""

    def name_of(self, fqn: str, text: str) -> Name:
        """Return the name of an FQN that was read in this scope from this text."""
        system, parts = parse_fqn(fqn)
        if system == "custom":
            parts = parts[0].rpartition("/")[2].split(".")
        elif not system.startswith(BIGQUERY):
            parts = parts[1:]  # The server.
        is_bare = (
            self.template.schema_is_assumed
            and len(parts) > 1
            and f"{parts[-2].lower()}." not in _QUOTES.sub("", text.lower())
        )
        return self.template._replace(parts=tuple(parts), schema_is_assumed=is_bare)

    def complete(self, path: list[str], *, fold: bool = False) -> list[Name]:
        """Return the names that a path of one to three parts could mean."""
        path = [self.scope.dialect.fold_name(part) for part in path] if fold else path
        try:
            found = self.scope.defaults().names(path, "table")
        except Exception:  # It is no valid name here, and is compared as it stands.
            return [self.template._replace(parts=tuple(path))]
        return [self.name_of(one.fqn, ".".join(path)) for one in found]


def _bigquery_place(defaults: Defaults, project: str | None, system: str) -> _Place:
    project = next((one for one in (defaults.database, project) if one and not one.isdigit()), UNKNOWN)
    dataset = split_table_id(defaults.schema or "")[-2:] or [UNKNOWN]
    return _Place(sql.BigQueryScope(project, *reversed(dataset)), Name((), system, conn_id=defaults.conn_id or ""))


def _sql_place(defaults: Defaults, info: ConnectionInfo, system: str) -> _Place:
    dialect = sql.dialect_named(info.kind)
    database = defaults.database or info.database or UNKNOWN
    schemas = (defaults.schema.split(",") if defaults.schema else None) or info.schemas
    scope: sql.Scope
    if info.kind == "postgres":
        first, *later = schemas or ("public",)
        scope = sql.PostgresScope(_ANY_SERVER, database, first, tuple(later))
    else:  # Databases differ in how many parts a name has, so a bare one is completed with an unknown schema.
        scope = sql.GenericScope(_ANY_SERVER, None, next(iter(schemas), UNKNOWN), dialect)
    assumed = info.kind == "postgres" and not schemas
    return _Place(scope, Name((), system, info.namespace, defaults.conn_id, assumed))


def _uri(part: Uri) -> Iterable[Reference]:
    scheme, _, rest = part.uri.partition("://")
    authority, _, path = rest.partition("/")
    unused = (lambda _: sql.ColumnUse.UNUSED) if part.action is Action.SCHEDULED else None
    doubt = (
        "it is declared as an outlet, and the task may create it"
        if part.declared and part.action is Action.WRITES
        else ""
    )
    return [Reference(_uri_name(scheme, authority, path), part.action, doubt, unused, part.declared)]


def _uri_name(scheme: str, authority: str, path: str) -> Name:
    system, authority = _SCHEMES.get(scheme.lower(), scheme.lower()), authority.rpartition("@")[2]
    if system in FILE_SYSTEMS:
        return Name((authority, path), system)
    parts = [part for part in re.split(r"[./]", path) if part]
    if system == BIGQUERY:
        return Name(tuple(split_table_id(".".join([authority, *parts])) or [authority]), system)
    port = ":5432" if system == "postgres" and ":" not in authority else ""
    return Name(tuple(parts or [authority]), system, f"{system}://{authority}{port}")


def mentions_in(text: str) -> Iterator[Reference]:
    """Yield each qualified name and URI in a text, and each bare name that follows a word such as ``FROM``."""
    doubt = "its code mentions the name"

    def action(source: str, at: int) -> Action:
        before = source[max(0, at - 200) : at]
        if _REMOVED.search(before):
            return Action.REMOVES
        return Action.ENSURES if _CREATED.search(before) else Action.MENTIONS

    for found in _URI.finditer(text):
        yield Reference(_uri_name(*found.groups()), action(text, found.start()), doubt)
    for found in _RESOURCE.finditer(text):
        yield Reference(Name(found.groups(), BIGQUERY), Action.MENTIONS, doubt)
    plain = _QUOTES.sub("", text)
    for found in _DOTTED.finditer(plain):
        parts = re.split(r"[.:]", found[0])
        # `dataset.table.column` and `dataset.table.csv` name the table too.
        for end in range(2, len(parts) + 1) if len(parts) <= 6 else ():
            yield Reference(Name(tuple(parts[max(0, end - 3) : end])), action(plain, found.start()), doubt)
    if re.search(r"\b(?:select|insert|update|delete|truncate|copy|refresh|index|psql|pg_dump)\b", plain, re.IGNORECASE):
        for found in _BARE.finditer(plain):
            yield Reference(Name((found[1],)), action(plain, found.start(1)), doubt)
