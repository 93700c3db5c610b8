"""Runs GoogleSQL queries and DML in DuckDB, and keeps the rows of tables."""

import re
from copy import deepcopy
from dataclasses import dataclass, field

import duckdb
import sqlglot
from sqlglot import exp

from tests.support.bigquery import limits
from tests.support.bigquery.catalog import new_storage, reference
from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.information_schema import InformationSchema
from tests.support.bigquery.values import columns_sql, field_of, parameter_literal


@dataclass
class Statement:
    """One statement's setting, and what running it has shown."""

    project: str
    location: str | None = None
    default_dataset: tuple | None = None
    parameters: dict = field(default_factory=dict)
    dry_run: bool = False
    kind: str = "SELECT"
    referenced: list = field(default_factory=list)
    destination: tuple | None = None
    fields: list = field(default_factory=list)
    rows: list = field(default_factory=list)

    def name(self, path):
        parts = path.replace("`", "").rsplit(".", 2)
        if len(parts) == 1 and not self.default_dataset:
            raise Refusal("invalid", f'Table "{path}" must be qualified with a dataset (e.g. dataset.table).')
        return (*self.default_dataset, *parts) if len(parts) == 1 else (self.project, *parts)[-3:]

    def stay_in(self, location, what):
        self.location = self.location or location
        if self.location != location:
            raise Refusal("notFound", f"Not found: {what} was not found in location {self.location.upper()}")


class Engine:
    def __init__(self, catalog):
        self.catalog = catalog
        self.db = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
        self.db.execute("SET TimeZone = 'UTC'")
        self.information_schema = InformationSchema(self.db, catalog)

    def translate(self, sql, statement):
        """Return DuckDB's SQL for a query or DML, with views written out and parameters filled in."""
        try:
            tree = sqlglot.parse_one(sql, read="bigquery")
        except sqlglot.errors.SqlglotError as error:
            raise Refusal("invalidQuery", f"Syntax error: {error}") from None
        for parameter in list(tree.find_all(exp.Parameter)):
            if (given := statement.parameters.get(parameter.name)) is None:
                raise Refusal("invalidQuery", f"Query parameter '{parameter.name}' not found")
            parameter.replace(parameter_literal(given["parameterType"], given["parameterValue"]))
        ctes = {cte.alias for cte in tree.find_all(exp.CTE)}
        written = None if isinstance(tree, exp.Query) else (tree.this or tree).find(exp.Table)
        sources = {}
        for table in list(tree.find_all(exp.Table)):
            path = ".".join(part.name for part in table.parts)
            if path in ctes:
                continue
            if path.count(".") and (found := self.catalog.find(statement.name(path))):
                limits.check_read(self.catalog, found, table)
            if table is written:
                entry = self.open(statement.name(path), statement, "tables.updateData")
                statement.destination, stand_in = entry.name, entry.storage
            else:
                stand_in = f"source_{len(sources)}_"
                sources[stand_in] = self._source(path, statement)
            bare = table is written and isinstance(tree, exp.Insert | exp.TruncateTable)
            alias = None if bare else table.alias or table.name.rpartition(".")[2]
            table.replace(exp.table_(stand_in, alias=alias))
        for column in [column for column in tree.find_all(exp.Column) if column.name == "_PARTITIONTIME"]:
            column.replace(exp.cast(exp.Literal.string("2026-01-01 00:00:00+00"), "TIMESTAMPTZ"))  # One partition.
        return re.sub(r"\bsource_\d+_\b", lambda match: sources[match[0]], tree.sql("duckdb"))

    def open(self, name, statement, permission="tables.getData"):
        self.catalog.require(name[0], permission)
        statement.stay_in(self.catalog.dataset(*name[:2]).location, "Dataset {}:{}".format(*name))
        return self.catalog.get(name)

    def execute(self, sql, statement=None):
        """Run DuckDB's SQL, and put the result in the statement."""
        try:
            cursor = self.db.execute(sql)
            if statement:
                statement.fields = [field_of(name, kind) for name, kind, *_ in cursor.description]
                statement.rows = cursor.fetchall()
        except duckdb.Error as error:
            raise Refusal("invalidQuery", str(error)) from None

    def modify(self, entry, sql):
        """Run DuckDB's DML on a table, unless it changes more partitions than one job may."""
        if not (partition := limits.partition_sql(entry.resource)):
            self.execute(sql)
            return
        self.execute(f"CREATE OR REPLACE TABLE before_dml AS FROM {entry.storage}")
        self.execute(sql)
        changed = f"SELECT count(DISTINCT {partition}) FROM (FROM {entry.storage} EXCEPT FROM before_dml)"
        if self.db.execute(changed).fetchone()[0] > limits.MOST_PARTITIONS_A_JOB:
            self.execute(f"CREATE OR REPLACE TABLE {entry.storage} AS FROM before_dml")
            raise Refusal("resourcesExceeded", "Too many partitions produced by query, allowed 4000.")

    def fields_of(self, select):
        described = Statement("")
        self.execute(f"SELECT * FROM ({select}) LIMIT 0", described)
        return described.fields

    def store(self, name, select, resource=None, *, replace=False):
        """Create a table from DuckDB's SQL."""
        storage = new_storage()
        self.execute(f"CREATE TABLE {storage} AS {select}")
        resource = {"type": "TABLE", "schema": {"fields": self.fields_of(f"FROM {storage}")}, **(resource or {})}
        return self.catalog.add(name, resource, replace=replace, storage=storage)

    def no_rows(self, columns):
        """Return DuckDB's SQL for an empty table, from a schema or from GoogleSQL's list of columns."""
        text = columns if isinstance(columns, str) else columns_sql(columns) or "unused INT64"
        definitions = sqlglot.parse_one(f"CREATE TABLE t ({text})", read="bigquery").this.expressions
        casts = [exp.cast(exp.Null(), column.kind).as_(column.name, quoted=True) for column in definitions]
        return exp.select(*casts).limit(0).sql("duckdb")

    def copy(self, source, name, operation, statement, resource=None, *, replace=False):
        """Copy, clone, snapshot or restore a table."""
        entry = self.open(source, statement, "tables.createSnapshot" if operation == "SNAPSHOT" else "tables.getData")
        self.catalog.require(name[0], "tables.create")
        statement.stay_in(self.catalog.dataset(*name[:2]).location, "Dataset {}:{}".format(*name))
        limits.check_copy(self.catalog, entry, operation)
        kept = ("schema", "description", "timePartitioning", "rangePartitioning", "clustering")
        kept += ("requirePartitionFilter", "tableConstraints")
        resource = deepcopy({key: entry.resource[key] for key in kept if key in entry.resource}) | (resource or {})
        if operation == "SNAPSHOT":
            resource.get("timePartitioning", {}).pop("expirationMs", None)
        if days := resource.pop("partition_expiration_days", None):
            resource["timePartitioning"]["expirationMs"] = str(round(days * 86_400_000))
        base = {"baseTableReference": reference(entry.name)}
        if operation == "SNAPSHOT":
            if "expirationTime" in resource:
                self.catalog.require(name[0], "tables.deleteSnapshot")
            resource |= {"type": "SNAPSHOT", "snapshotDefinition": base}
        elif entry.resource["type"] == "SNAPSHOT":
            self.catalog.require(source[0], "tables.restoreSnapshot")
        elif operation == "CLONE":
            resource["cloneDefinition"] = base
        made = self.store(name, f"FROM {entry.storage}", resource, replace=replace and operation != "SNAPSHOT")
        made.row_policies, made.depth = dict(entry.row_policies), 0 if operation == "COPY" else entry.depth + 1
        return made

    def _source(self, path, statement):
        if match := re.fullmatch(r"(?:(.+)\.)?([^.]+)\.INFORMATION_SCHEMA\.(\w+)", path):
            project, regional = match[1] or statement.project, match[2].lower().startswith("region-")
            region = match[2].lower()[7:] if regional else self.catalog.dataset(project, match[2]).location
            statement.stay_in(region, f"Table {path}")
            return f"({self.information_schema.select(project, region, match[3], None if regional else match[2])})"
        name = statement.name(path)
        if name[2].endswith("*"):
            statement.referenced.append(name)
            tables = self.catalog.dataset(*name[:2]).tables
            shards = [
                f"SELECT *, '{table[len(name[2]) - 1 :]}' AS _TABLE_SUFFIX FROM {entry.storage}"
                for table, entry in tables.items()
                if table.startswith(name[2][:-1])
            ]
            return f"({' UNION ALL BY NAME '.join(shards)})"
        entry = self.open(name, statement)
        if entry.sql:
            inner = Statement(name[0], statement.location, referenced=statement.referenced)
            return f"({self.translate(entry.sql, inner)})"
        statement.referenced.append(entry.name)
        return entry.storage
