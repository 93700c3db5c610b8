"""Runs one GoogleSQL statement: DDL changes the catalogue, and the rest goes to the engine."""

import re

import sqlglot
from sqlglot import exp
from sqlglot.tokens import TokenType

from tests.support.bigquery import limits
from tests.support.bigquery.catalog import new_storage
from tests.support.bigquery.engine import Statement
from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.values import millis

_PATH = r"(?:`[^`]+`|[\w-]+)(?:\.(?:`[^`]+`|[\w-]+))*"
_KIND = r"(?:SNAPSHOT\s+|EXTERNAL\s+|MATERIALIZED\s+)?(?:TABLE\s+FUNCTION|TABLE|VIEW|SCHEMA|FUNCTION|PROCEDURE|MODEL)"
_DDL = re.compile(
    rf"(?P<verb>CREATE|DROP|ALTER)\s+(?P<replace>OR\s+REPLACE\s+)?(?P<kind>{_KIND})\s+"
    rf"(?P<lenient>IF\s+(?:NOT\s+)?EXISTS\s+)?(?P<path>{_PATH})\s*(?P<rest>.*)",
    re.IGNORECASE | re.DOTALL,
)
_ROUTINES = {"FUNCTION": "SCALAR_FUNCTION", "TABLE FUNCTION": "TABLE_VALUED_FUNCTION", "PROCEDURE": "PROCEDURE"}
_TYPES = {"TABLE": "TABLE", "SNAPSHOT TABLE": "SNAPSHOT", "EXTERNAL TABLE": "EXTERNAL", "VIEW": "VIEW"}
_TYPES["MATERIALIZED VIEW"] = "MATERIALIZED_VIEW"


def _tokens(sql):
    try:
        return sqlglot.tokenize(sql, read="bigquery")
    except sqlglot.errors.SqlglotError as error:
        raise Refusal("invalidQuery", f"Syntax error: {error}") from None


def split_script(sql):
    """Split a script at its semicolons. A procedure's definition must be the last statement."""
    found, start = [], None
    for token in _tokens(sql):
        if start is None and re.match(r"CREATE\s+(OR\s+REPLACE\s+)?PROCEDURE", sql[token.start :], re.IGNORECASE):
            return [*found, sql[token.start :].strip().removesuffix(";")]
        if token.token_type != TokenType.SEMICOLON:
            start = token.start if start is None else start
        elif start is not None:
            found.append(sql[start : token.start].strip())
            start = None
    return found if start is None else [*found, sql[start:].strip()]


def run(engine, sql, statement):
    if ddl := _DDL.fullmatch(sql):
        _run_ddl(engine, ddl, statement)
    elif call := re.match(rf"CALL\s+({_PATH})", sql, re.IGNORECASE):
        body = engine.catalog.get(statement.name(call[1]), "routines").resource["definitionBody"]
        statement.kind = "SCRIPT"
        for inner in split_script(re.sub(r"(?is)^\s*BEGIN|END\s*$", "", body)):
            run(engine, inner, Statement(statement.project, statement.location, dry_run=statement.dry_run))
    elif dml := re.match(r"INSERT|UPDATE|DELETE|MERGE|TRUNCATE", sql, re.IGNORECASE):
        statement.kind = dml[0].upper().replace("TRUNCATE", "TRUNCATE_TABLE")
        translated = engine.translate(sql, statement)
        if not statement.dry_run:
            engine.modify(engine.catalog.get(statement.destination), translated)
            written = engine.catalog.get(statement.destination).resource
            written["lastModifiedTime"] = str(max(int(millis()), int(written["lastModifiedTime"]) + 1))
    elif statement.dry_run:
        statement.fields = engine.fields_of(engine.translate(sql, statement))
    else:
        engine.execute(engine.translate(sql, statement), statement)


def _run_ddl(engine, ddl, statement):
    verb, kind = ddl["verb"].upper(), " ".join(ddl["kind"].upper().split())
    statement.kind = f"{verb}_{kind}".replace(" ", "_")
    if kind == "SCHEMA":
        _schema(engine, verb, ddl, statement)
        return
    name = statement.destination = statement.name(ddl["path"])
    group = "routines" if kind in _ROUTINES else "models" if kind == "MODEL" else "tables"
    engine.catalog.require(name[0], f"{group}.{ {'CREATE': 'create', 'DROP': 'delete', 'ALTER': 'update'}[verb] }")
    if ddl["lenient"] and bool(engine.catalog.find(name, group)) == (verb == "CREATE"):
        return
    statement.stay_in(engine.catalog.dataset(*name[:2]).location, "Dataset {}:{}".format(*name))
    if verb == "CREATE":
        _create(engine, kind, name, ddl, statement)
        return
    entry = engine.catalog.get(name, group)
    actual = entry.resource.get("type")
    if group == "tables" and actual != _TYPES[kind] and (kind, actual) != ("TABLE", "EXTERNAL"):
        raise Refusal("invalid", f"Cannot {verb.lower()} {entry.resource['id']} as a {kind}: it has type {actual}.")
    if statement.dry_run:
        return
    if verb == "DROP":
        engine.catalog.remove(name, group)
    else:
        _alter(engine, entry, ddl["rest"])


def _schema(engine, verb, ddl, statement):
    name = (statement.project, *ddl["path"].replace("`", "").rsplit(".", 1))[-2:]
    engine.catalog.require(name[0], "datasets.create" if verb == "CREATE" else "datasets.delete")
    if statement.dry_run or (ddl["lenient"] and bool(engine.catalog.find_dataset(*name)) == (verb == "CREATE")):
        return
    if verb == "CREATE":
        engine.catalog.add_dataset(*name, {"location": statement.location} | _options(engine, ddl["rest"]))
    elif verb == "DROP":
        engine.catalog.remove_dataset(*name, cascade="CASCADE" in ddl["rest"].upper())
    else:
        engine.catalog.dataset(*name).resource.update(_options(engine, ddl["rest"]))


def _split_at_as(text):
    """Split what follows a name into the clauses before the top-level AS, and the body after it."""
    depth = 0
    for token in _tokens(text):
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
        if not depth and token.token_type == TokenType.ALIAS:
            return text[: token.start], text[token.end + 1 :].strip()
    return text, None


def _options(engine, clauses):
    """Evaluate ``OPTIONS(...)`` into the properties of a resource."""
    match = re.search(r"\bOPTIONS\s*\(.*\)", clauses, re.IGNORECASE | re.DOTALL)
    found = {}
    for option in (
        sqlglot.parse_one(f"CREATE TABLE t {match[0]}", read="bigquery").find_all(exp.Property) if match else ()
    ):
        key, value = option.name.lower(), option.args.get("value")
        if key == "labels":
            found[key] = {pair.expressions[0].name: pair.expressions[1].name for pair in value.expressions}
        elif key == "expiration_timestamp":
            moment = engine.db.execute(f"SELECT CAST({value.sql('duckdb')} AS TIMESTAMPTZ)").fetchone()[0]
            found["expirationTime"] = moment and millis(moment)
        elif key == "partition_expiration_days" and isinstance(value, exp.Literal):
            found[key] = float(value.name)
        elif key in ("description", "location"):
            found[key] = value.name
    return found


def _create(engine, kind, name, ddl, statement):
    replace = bool(ddl["replace"])
    if kind in _ROUTINES:
        body = re.search(r"(?is)\bBEGIN\b.*", ddl["rest"])[0] if kind == "PROCEDURE" else _split_at_as(ddl["rest"])[1]
        resource = {"routineType": _ROUTINES[kind], "language": "SQL"}
        resource["definitionBody"] = body[1:-1].strip() if body.startswith("(") else body
        if not statement.dry_run:
            engine.catalog.add(name, resource, "routines", replace=replace, ddl=ddl[0])
        return
    if copy := re.match(rf"(?is)(CLONE|COPY)\s+({_PATH})(.*)", ddl["rest"]):
        operation = "SNAPSHOT" if kind == "SNAPSHOT TABLE" else copy[1].upper()
        if not statement.dry_run:
            engine.copy(statement.name(copy[2]), name, operation, statement, _options(engine, copy[3]), replace=replace)
        return
    clauses, query = _split_at_as(ddl["rest"])
    if query:
        select = engine.translate(query, statement)
    else:
        columns = sqlglot.parse_one(f"CREATE TABLE t {clauses}", read="bigquery").find_all(exp.ColumnDef)
        select = engine.no_rows(", ".join(c.sql("bigquery") for c in columns if isinstance(c.parent, exp.Schema)))
    fields = engine.fields_of(select)
    resource = {"type": _TYPES[kind], **_options(engine, clauses)}
    if statement.dry_run:
        statement.fields = fields
    elif kind.endswith("VIEW"):
        resource["view" if kind == "VIEW" else "materializedView"] = {"query": query, "useLegacySql": False}
        engine.catalog.add(name, resource | {"schema": {"fields": fields}}, replace=replace)
    else:
        statement.kind += "_AS_SELECT" if query else ""
        engine.store(name, select, resource, replace=replace).ddl = ddl[0] if kind == "EXTERNAL TABLE" else None


def _alter(engine, entry, actions):
    if renamed := re.fullmatch(rf"(?i)RENAME\s+TO\s+({_PATH})", actions):
        engine.catalog.add((*entry.name[:2], renamed[1].strip("`")), entry.resource, storage=entry.storage)
        engine.catalog.remove(entry.name)
    elif re.match(r"(?i)SET\s+OPTIONS", actions):
        entry.resource.update(_options(engine, actions))
    else:  # On a copy, so that the statement changes all or nothing.
        storage = new_storage()
        engine.execute(f"CREATE TABLE {storage} AS FROM {entry.storage}")
        for action in re.split(r"(?i),\s*(?=(?:ADD|DROP|RENAME|ALTER)\s+COLUMN)", actions):
            if dropped := re.fullmatch(r"(?i)DROP\s+COLUMN\s+(?:IF\s+EXISTS\s+)?`?(.+?)`?", action):
                limits.check_drop_column(entry, dropped[1])
            engine.execute(sqlglot.transpile(f"ALTER TABLE {storage} {action}", "bigquery", "duckdb")[0])
        before = {field["name"]: field for field in entry.resource["schema"]["fields"]}
        fields = [before.get(f["name"], f) | {"type": f["type"]} for f in engine.fields_of(f"FROM {storage}")]
        entry.storage, entry.resource["schema"] = storage, {"fields": fields}
    entry.resource["lastModifiedTime"] = millis()
    engine.catalog.version += 1
