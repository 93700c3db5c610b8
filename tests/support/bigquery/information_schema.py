"""The region-wide INFORMATION_SCHEMA views, with documented columns only."""

import json
from datetime import UTC, datetime

from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.values import columns_sql

_TABLE = "STRUCT(project_id TEXT, dataset_id TEXT, table_id TEXT)"
JOB_COLUMNS = {
    "creation_time": "TIMESTAMPTZ",
    "project_id": "TEXT",
    "job_id": "TEXT",
    "parent_job_id": "TEXT",
    "user_email": "TEXT",
    "job_type": "TEXT",
    "statement_type": "TEXT",
    "state": "TEXT",
    "query": "TEXT",
    "cache_hit": "BOOLEAN",
    "error_result": "STRUCT(reason TEXT, message TEXT)",
    "destination_table": _TABLE,
    "referenced_tables": f"{_TABLE}[]",
    "labels": "STRUCT(key TEXT, value TEXT)[]",
}
_NAME = ["table_catalog", "table_schema", "table_name"]
_BYTES = [f"{age}_{model}_bytes" for model in ("logical", "physical") for age in ("active", "long_term")]
_TYPES = {"time": "TIMESTAMPTZ", "bytes": "BIGINT", "deleted": "BOOLEAN"}
_COLUMNS = {
    "VIEWS": [*_NAME, "view_definition", "use_standard_sql"],
    "TABLES": [*_NAME, "table_type", "ddl", "base_table_name", "creation_time"],
    "TABLE_STORAGE": [*_NAME, "deleted", "storage_last_modified_time", "total_logical_bytes", *_BYTES],
    "ROUTINES": [f"routine_{part}" for part in ("catalog", "schema", "name", "type", "body", "definition")] + ["ddl"],
    "SCHEMATA_LINKS": [
        "catalog_name",
        "schema_name",
        "linked_schema_catalog_name",
        "linked_schema_name",
        "linked_schema_catalog_number",
    ],
}
_PERMISSIONS = {"ROUTINES": "routines.list", "SCHEMATA_LINKS": "datasets.get"}


def insert_json(db, table, columns, rows):
    """Insert many rows at once. Binding them one at a time is a hundred times slower."""
    shape = json.dumps([columns])
    db.execute(
        f"INSERT INTO {table} BY NAME SELECT unnest(from_json(?, '{shape}'), max_depth := 2)", [json.dumps(rows)]
    )


def ddl_of(entry):
    """Write the statement that would create a table or view again."""
    path, kind = "`{}.{}.{}`".format(*entry.name), entry.resource["type"].replace("_", " ")
    if entry.sql:
        return f"CREATE {kind} {path}\nAS {entry.sql};"
    if external := entry.resource.get("externalDataConfiguration"):
        return f"CREATE EXTERNAL TABLE {path}\nOPTIONS(\n  uris={json.dumps(external['sourceUris'])}\n);"
    keys = "".join(map(_foreign_key_sql, entry.resource.get("tableConstraints", {}).get("foreignKeys", [])))
    columns = columns_sql(entry.resource["schema"]["fields"])
    return (not keys and entry.ddl) or f"CREATE TABLE {path}\n(\n  {columns}{keys}\n);"


def _foreign_key_sql(key):
    own, other = (
        ", ".join(pair[side] for pair in key["columnReferences"]) for side in ("referencingColumn", "referencedColumn")
    )
    table = "{projectId}.{datasetId}.{tableId}".format(**key["referencedTable"])
    return f",\n  FOREIGN KEY ({own}) REFERENCES `{table}`({other}) NOT ENFORCED"


class InformationSchema:
    def __init__(self, db, catalog):
        self._db, self._catalog, self._built = db, catalog, {}
        self.unwritten_jobs = []
        columns = ", ".join(f"{name} {kind}" for name, kind in JOB_COLUMNS.items())
        # `configuration` holds the JSON that jobs.get shows for a copy or an export.
        db.execute(f"CREATE TABLE job_history ({columns}, location TEXT, configuration TEXT)")

    def write_jobs(self):
        if self.unwritten_jobs:
            columns = JOB_COLUMNS | {"location": "TEXT", "configuration": "TEXT"}
            insert_json(self._db, "job_history", columns, self.unwritten_jobs)
            self.unwritten_jobs.clear()

    def select(self, project, region, view, dataset=None):
        """Return DuckDB's SQL for one view."""
        where = f"location = '{region}'"
        if view in ("JOBS", "JOBS_BY_PROJECT", "JOBS_BY_ORGANIZATION"):
            whole = view == "JOBS_BY_ORGANIZATION"
            self._catalog.require("organization" if whole else project, "jobs.listAll")
            self.write_jobs()
            columns = ", ".join(name for name in JOB_COLUMNS if not (whole and name == "query"))
            # A continuous query is shown for its first two days only.
            where += " AND (state != 'RUNNING' OR creation_time > now() - INTERVAL 2 DAY)"
            where += " AND creation_time > now() - INTERVAL 180 DAY" + (
                "" if whole else f" AND project_id = '{project}'"
            )
            return f"SELECT {columns} FROM job_history WHERE {where}"
        if view not in _COLUMNS:
            raise Refusal("notFound", f"Not found: Table {project}:region-{region}.INFORMATION_SCHEMA.{view}")
        self._catalog.require(project, _PERMISSIONS.get(view, "tables.list"))
        self._build(view)
        columns = _COLUMNS[view]
        where += f" AND {columns[0]} = '{project}'" + (f" AND {columns[1]} = '{dataset}'" if dataset else "")
        return f"SELECT {', '.join(columns)} FROM all_{view} WHERE {where}"

    def _build(self, view):
        if self._built.get(view) == self._catalog.version:
            return
        columns = {name: _TYPES.get(name.rpartition("_")[2], "TEXT") for name in ["location", *_COLUMNS[view]]}
        rows = [
            dict(zip(columns, (dataset.location, *row), strict=True))
            for dataset in [*self._catalog.datasets.values(), *self._catalog.deleted]
            if not dataset.name[1].startswith("_")
            for row in _rows(view, dataset)
        ]
        self._db.execute(f"CREATE OR REPLACE TABLE all_{view} ({', '.join(map(' '.join, columns.items()))})")
        insert_json(self._db, f"all_{view}", columns, rows)
        self._built[view] = self._catalog.version


def _rows(view, dataset):
    if view == "SCHEMATA_LINKS":
        if source := dataset.resource.get("linkedDatasetSource", {}).get("sourceDataset"):
            yield source["projectId"], source["datasetId"], *dataset.name, "123456789012"
        return
    for entry in (dataset.routines if view == "ROUTINES" else dataset.tables).values():
        resource = entry.resource
        if view == "ROUTINES":
            kind = {"SCALAR_FUNCTION": "FUNCTION", "TABLE_VALUED_FUNCTION": "TABLE FUNCTION"}
            kind = kind.get(resource["routineType"], "PROCEDURE")
            body = resource["definitionBody"]
            ddl = entry.ddl or f"CREATE {kind} `{'.'.join(entry.name)}`() " + (
                body if kind == "PROCEDURE" else f"AS ({body})"
            )
            yield *entry.name, kind, "SQL" if resource.get("language", "SQL") == "SQL" else "EXTERNAL", body, ddl
        elif view == "TABLE_STORAGE":
            if resource["type"] not in ("VIEW", "EXTERNAL"):  # Seed numBytes and numLongTermBytes. Compression is 4:1.
                size, old = int(resource.get("numBytes", 0)), int(resource.get("numLongTermBytes", 0))
                written = datetime.fromtimestamp(int(resource["lastModifiedTime"]) / 1000, UTC).isoformat()
                yield *entry.name, False, written, size, size - old, old, (size - old) // 4, old // 4
        elif view == "TABLES":
            base = resource.get("snapshotDefinition") or resource.get("cloneDefinition")
            kind = {"TABLE": "CLONE" if base else "BASE TABLE"}.get(
                resource["type"], resource["type"].replace("_", " ")
            )
            created = datetime.fromtimestamp(int(resource["creationTime"]) / 1000, UTC).isoformat()
            yield *entry.name, kind, ddl_of(entry), base and base["baseTableReference"]["tableId"], created
        elif resource["type"] == "VIEW":
            yield *entry.name, entry.sql, "NO" if resource["view"].get("useLegacySql") else "YES"
