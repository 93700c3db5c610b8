"""Runs jobs, and keeps their results and their history."""

import json
import uuid
from datetime import UTC, datetime

from tests.support.bigquery import statements
from tests.support.bigquery.billing import Billing
from tests.support.bigquery.catalog import name_of, reference
from tests.support.bigquery.engine import Statement
from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.information_schema import JOB_COLUMNS
from tests.support.bigquery.values import millis

CALLER = "airflow@test-project.iam.gserviceaccount.com"
_TABLE_KEYS = ("project_id", "dataset_id", "table_id")


class Jobs:
    def __init__(self, engine):
        self.engine = engine
        self.billing = Billing(engine)
        #: How many answers about a new job say that it is still running.
        self.running_answers = 0
        self._resources, self._seeded, self.results = {}, {}, {}
        self._still_running = {}

    def insert(self, project, body):
        """Run a job to its end. As in BigQuery, a failure is in the job's status unless it is a dry run."""
        self.engine.catalog.require(project, "jobs.create")
        config, given = body["configuration"], body.get("jobReference") or {}
        job_id = given.get("jobId") or uuid.uuid4().hex
        if (project, job_id) in self._resources:
            raise Refusal("duplicate", f"Already Exists: Job {project}:{job_id}")
        kind = next(kind for kind in ("query", "copy", "extract", "load") if kind in config)
        statement = Statement(project, (given.get("location") or "").lower() or None, dry_run=config.get("dryRun"))
        error = None
        try:
            getattr(self, f"_{kind}")(config, statement, job_id)
        except Refusal as refusal:
            if statement.dry_run:
                raise
            error = refusal.proto
        location = statement.location or "us"
        resource = {
            "id": f"{project}:{location}.{job_id}",
            "jobReference": {"projectId": project, "jobId": job_id, "location": _shown(location)},
            "configuration": config | {"jobType": kind.upper()},
            "status": {"state": "DONE"} | ({"errorResult": error, "errors": [error]} if error else {}),
            "statistics": {"creationTime": millis(), "startTime": millis(), "endTime": millis()},
            "user_email": CALLER,
        }
        if kind == "query":
            resource["statistics"]["query"] = {
                "statementType": statement.kind,
                "totalBytesProcessed": str(self.billing.estimate(config["query"])),
                "totalBytesBilled": str(0 if error or statement.dry_run else self.billing.charge(config["query"])),
                "referencedTables": [reference(name) for name in statement.referenced],
                **({"schema": {"fields": statement.fields}} if statement.dry_run else {}),
            }
        is_dbt = "dbt_invocation_id" in (config.get("labels") or {})  # It looks up even a SELECT's table.
        if kind == "query" and not error and (statement.destination or is_dbt):
            written = statement.destination or self._result_table(project, job_id, statement)
            resource["configuration"]["query"] = {"destinationTable": reference(written)} | config["query"]
        if not statement.dry_run:
            self._resources[project, job_id], self.results[project, job_id] = resource, statement
            details = {"query": config[kind].get("query"), "error": error, "labels": config.get("labels")}
            self._record_run(statement, job_id, kind, configuration=config, **details)
            self._still_running[project, job_id] = self.running_answers
        return self._as_shown(resource, project, job_id)

    def _result_table(self, project, job_id, statement):
        name, catalog = (project, "_0a1b2c3d", f"anon{job_id.replace('-', '_')}"), self.engine.catalog
        if not catalog.find_dataset(*name[:2]):
            catalog.add_dataset(*name[:2], {})
        return catalog.add(name, {"type": "TABLE", "schema": {"fields": statement.fields}}).name

    def _as_shown(self, resource, *key):
        if not self._still_running.get(key):
            return resource
        self._still_running[key] -= 1
        return resource | {"status": {"state": "RUNNING"}}

    def record(
        self,
        project,
        *,
        job_id=None,
        location="us",
        created=None,
        user=CALLER,
        job_type="QUERY",
        statement_type="SELECT",
        query=None,
        referenced=(),
        destination=None,
        labels=None,
        cache_hit=False,
        error=None,
        parent=None,
        configuration=None,
        state="DONE",
    ):
        """Add one row to the history, as BigQuery would fill it in."""
        job_id, is_query = job_id or uuid.uuid4().hex, job_type in ("QUERY", None)  # A background job has no type.
        if is_query and statement_type == "SELECT" and not destination:
            destination = (project, "_0a1b2c3d", f"anon{uuid.uuid4().hex}")
        referenced = dict.fromkeys(referenced) if is_query and not cache_hit else ()
        created = created or datetime.now(UTC)
        row = {
            "creation_time": created.isoformat(),
            "project_id": project,
            "job_id": job_id,
            "parent_job_id": parent,
            "user_email": user,
            "job_type": job_type,
            "statement_type": statement_type if is_query else None,
            "state": state,
            "query": query,
            "cache_hit": cache_hit if is_query else None,
            "error_result": error,
            "destination_table": destination and dict(zip(_TABLE_KEYS, destination, strict=True)),
            "referenced_tables": [dict(zip(_TABLE_KEYS, name, strict=True)) for name in referenced],
            "labels": [{"key": key, "value": value} for key, value in (labels or {}).items()],
            "location": location,
            "configuration": json.dumps(configuration),
        }
        self.engine.information_schema.unwritten_jobs.append(row)
        self._seeded[project, job_id] = _resource(row | {"creation_time": created})
        return job_id

    def get(self, project, job_id, location):
        resource = self._resources.get((project, job_id))
        if not resource:
            self.engine.catalog.require(project, "jobs.get")
            resource = self._seeded.get((project, job_id)) or next(
                iter(self._select("project_id = ? AND job_id = ?", [project, job_id])), None
            )
        # Outside the two multi-regions, a job is found only with its location.
        if not resource or resource["jobReference"]["location"].lower() not in (
            [location.lower()] if location else ["us", "eu"]
        ):
            raise Refusal("notFound", f"Not found: Job {project}:{job_id}")
        return self._as_shown(resource, project, job_id)

    def page(self, project, query, start, size, region=None):
        self.engine.catalog.require(project, "jobs.listAll" if query.get("allUsers") else "jobs.list")
        where = "project_id = ? AND epoch_ms(creation_time) BETWEEN ? AND ? AND parent_job_id IS NOT DISTINCT FROM ?"
        where += "" if query.get("allUsers") else f" AND user_email = '{CALLER}'"
        where += f" AND lower(state) = '{query['stateFilter']}'" if "stateFilter" in query else ""
        where += f" AND location = '{region}'" if region else ""
        values = [project, int(query.get("minCreationTime", 0)), int(query.get("maxCreationTime", 2**62))]
        order = f"ORDER BY creation_time DESC, job_id LIMIT {size} OFFSET {start}"
        return self._select(f"{where} {order}", [*values, query.get("parentJobId")])

    def _select(self, where, values):
        self.engine.information_schema.write_jobs()
        columns = [*JOB_COLUMNS, "location", "configuration"]
        sql = f"SELECT {', '.join(columns)} FROM job_history WHERE {where}"
        rows = self.engine.db.execute(sql, values).fetchall()
        return [_resource(dict(zip(columns, row, strict=True))) for row in rows]

    def _record_run(self, statement, job_id, kind, **details):
        self.record(
            statement.project,
            job_id=job_id,
            location=statement.location or "us",
            job_type=kind.upper(),
            statement_type=statement.kind,
            referenced=statement.referenced,
            destination=statement.destination,
            **details,
        )

    def _query(self, config, statement, job_id):
        query = config["query"]
        if query.get("useLegacySql", True):
            raise Refusal("invalidQuery", "The stand-in runs no legacy SQL, which is the API's default.")
        if query.get("maximumBytesBilled") and int(query["maximumBytesBilled"]) < (
            needed := self.billing.estimate(query)
        ):
            message = f"Query exceeded limit for bytes billed: {query['maximumBytesBilled']}."
            raise Refusal("bytesBilledLimitExceeded", f"{message} {needed} or higher required.")
        if default := query.get("defaultDataset"):
            statement.default_dataset = default.get("projectId", statement.project), default["datasetId"]
        statement.parameters = {given.get("name"): given for given in query.get("queryParameters", [])}
        script = statements.split_script(query["query"])
        if query.get("destinationTable"):
            select = self.engine.translate(script[0], statement)
            statement.fields = self.engine.fields_of(select)
            if not statement.dry_run:
                self._write(query, select, statement)
        elif len(script) == 1:
            statements.run(self.engine, script[0], statement)
        else:
            statement.kind = "SCRIPT"
            for number, sql in enumerate(script):
                child = Statement(
                    statement.project,
                    statement.location,
                    statement.default_dataset,
                    statement.parameters,
                    statement.dry_run,
                )
                statements.run(self.engine, sql, child)
                statement.location, statement.fields, statement.rows = child.location, child.fields, child.rows
                if not statement.dry_run:
                    details = {"query": sql, "parent": job_id, "labels": config.get("labels")}
                    self._record_run(child, f"script_job_{job_id}_{number}", "query", **details)

    def _write(self, config, select, statement):
        name = statement.destination = name_of(config["destinationTable"])
        self.engine.catalog.require(name[0], "tables.updateData")
        existing, disposition = self.engine.catalog.find(name), config.get("writeDisposition")
        if existing and disposition == "WRITE_APPEND":
            self.engine.execute(f"INSERT INTO {existing.storage} BY NAME {select}")
        else:
            self.engine.store(name, select, replace=disposition in ("WRITE_TRUNCATE", "WRITE_TRUNCATE_DATA"))

    def _copy(self, config, statement, job_id):
        copy = config["copy"]
        source = name_of(copy.get("sourceTable") or copy["sourceTables"][0])
        statement.destination, resource = name_of(copy["destinationTable"]), {}
        if expiry := copy.get("destinationExpirationTime"):
            resource["expirationTime"] = millis(datetime.fromisoformat(expiry))
        operation, replace = copy.get("operationType", "COPY"), copy.get("writeDisposition") == "WRITE_TRUNCATE"
        self.engine.copy(source, statement.destination, operation, statement, resource, replace=replace)

    def _extract(self, config, statement, job_id):
        self.engine.open(name_of(config["extract"]["sourceTable"]), statement, "tables.export")

    def _load(self, config, statement, job_id):
        """There is no Cloud Storage here, so a load brings its schema and no rows."""
        load = config["load"]
        self._write(load, self.engine.no_rows(load.get("schema", {}).get("fields", [])), statement)


def _shown(location):
    return location.upper() if len(location) == 2 else location


def _resource(row):
    config = json.loads(row["configuration"] or "null") or {"query": {"query": row["query"], "useLegacySql": False}}
    labels = {label["key"]: label["value"] for label in row["labels"] or []}
    statistics = {"creationTime": millis(row["creation_time"])}
    if row["job_type"] == "QUERY":
        referenced = [reference(table.values()) for table in row["referenced_tables"] or []]
        statistics["query"] = {"statementType": row["statement_type"], "referencedTables": referenced}
        if row["destination_table"]:
            config["query"].setdefault("destinationTable", reference(row["destination_table"].values()))
    return {
        "jobReference": {"projectId": row["project_id"], "jobId": row["job_id"], "location": _shown(row["location"])},
        "configuration": config | {"jobType": row["job_type"], "labels": labels},
        "status": {"state": row["state"]} | ({"errorResult": row["error_result"]} if row["error_result"] else {}),
        "statistics": statistics,
        "user_email": row["user_email"],
    }
