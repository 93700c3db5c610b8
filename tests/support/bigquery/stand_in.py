"""What a test holds: the running stand-in, with helpers to seed it, break it and look into it.

Tables are named ``project.dataset.table``. A helper creates the dataset, in the US, if it is not there.
"""

import json
import math
import threading

from tests.support.bigquery import statements
from tests.support.bigquery.catalog import Catalog, reference
from tests.support.bigquery.engine import Engine, Statement
from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.jobs import Jobs
from tests.support.bigquery.routes import Routes
from tests.support.bigquery.server import Fault, Server
from tests.support.bigquery.values import ago, millis

ANALYST = "analyst@example.com"


def _name(path):
    return tuple(path.rsplit(".", 2))


class BigQueryStandIn:
    def __init__(self):
        self.catalog = Catalog()
        self.engine = Engine(self.catalog)
        self.jobs = Jobs(self.engine)
        self.routes = Routes(self.engine, self.jobs)
        self.other_services = self.routes.other_services
        self._server = Server(self.routes)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        #: Every request so far, as ``server.Request``.
        self.requests = self._server.requests

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()
        with self._server.lock:
            self.engine.db.close()

    @property
    def environment(self):
        """The variables that point our code, Google's client and Airflow's operators here."""
        connection = {"conn_type": "google_cloud_platform", "extra": {"is_anonymous": True, "project": "test-project"}}
        return {"BIGQUERY_EMULATOR_HOST": self.url, "AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": json.dumps(connection)}

    # Seeding

    def dataset(self, path, location="US", *, case_insensitive=False, replicas=(), **resource):
        """Create a dataset. ``replicas`` are further locations, and ``resource`` adds REST properties."""
        resource |= {"location": location, "isCaseInsensitive": case_insensitive}
        if replicas:
            resource["replicas"] = [{"id": place, "location": place} for place in (location, *replicas)]
        self.catalog.add_dataset(*path.rsplit(".", 1), resource)

    def table(self, path, columns="id INT64, email STRING", rows=(), *, days_ago=0, **resource):
        """Create a table from GoogleSQL's list of columns and rows as tuples. ``resource`` adds REST properties."""
        with self._server.lock:
            resource["creationTime"] = millis(ago(days_ago))
            entry = self.engine.store(self._home(path), self.engine.no_rows(columns), resource, replace=True)
            for row in rows:
                self.engine.db.execute(f"INSERT INTO {entry.storage} VALUES ({', '.join('?' * len(row))})", row)

    def view(self, path, sql, *, days_ago=0, materialized=False, legacy=False, columns=None):
        """Create a view, even one that cannot run. Naming its ``columns`` saves working them out."""
        name = self._home(path)
        fields = [{"name": column, "type": "STRING"} for column in columns or ()]
        with self._server.lock:
            try:
                fields = fields or self.engine.fields_of(self.engine.translate(sql, Statement(name[0])))
            except (Refusal, RecursionError):
                fields = []
            resource = {"creationTime": millis(ago(days_ago)), "schema": {"fields": fields}}
            resource["type"] = "MATERIALIZED_VIEW" if materialized else "VIEW"
            resource["materializedView" if materialized else "view"] = {"query": sql, "useLegacySql": legacy}
            self.catalog.add(name, resource, replace=True)

    def routine(self, path, body, kind="PROCEDURE", language="SQL"):
        """Create a ``PROCEDURE``, a ``SCALAR_FUNCTION`` or a ``TABLE_VALUED_FUNCTION``."""
        resource = {"routineType": kind, "language": language, "definitionBody": body}
        self.catalog.add(self._home(path), resource, "routines", replace=True)

    def model(self, path):
        self.catalog.add(self._home(path), {"modelType": "LINEAR_REGRESSION"}, "models")

    def authorize(self, dataset, path, kind="view"):
        """Let a ``view``, a ``routine`` or a whole ``dataset`` read a dataset."""
        entry = reference(_name(path), "routineId" if kind == "routine" else "tableId")
        entry = {"dataset": entry, "targetTypes": ["VIEWS"]} if kind == "dataset" else entry
        self.catalog.dataset(*_name(dataset)).resource.setdefault("access", []).append({kind: entry})

    def link(self, source, path):
        """Subscribe to a shared dataset, which makes a linked dataset in the subscriber's project."""
        location, shared = self.catalog.dataset(*_name(source)).location, reference(_name(source))
        self.dataset(path, location, type="LINKED", linkedDatasetSource={"sourceDataset": shared})
        self.catalog.version += 1

    def external_table(self, path, *uris):
        self.table(path, type="EXTERNAL", externalDataConfiguration={"sourceUris": uris, "sourceFormat": "PARQUET"})

    def foreign_key(self, path, column, referenced_table, referenced_column):
        key = {
            "referencedTable": reference(_name(referenced_table)),
            "columnReferences": [{"referencingColumn": column, "referencedColumn": referenced_column}],
        }
        self.resource(path).setdefault("tableConstraints", {}).setdefault("foreignKeys", []).append(key)
        self.catalog.version += 1

    def scheduled_query(self, title, sql, *, project="shop", location="us", writes=None, appends=False, **resource):
        """Schedule a query. ``writes`` is ``dataset.table``, and ``resource`` adds REST properties."""
        configs, params = self.other_services.transfer_configs, {"query": sql}
        if writes:
            resource["destinationDatasetId"], params["destination_table_name_template"] = writes.split(".")
            params["write_disposition"] = "WRITE_APPEND" if appends else "WRITE_TRUNCATE"
        name = f"projects/{project}/locations/{location}/transferConfigs/config-{len(configs)}"
        config = {"name": name, "displayName": title, "dataSourceId": "scheduled_query", "params": params}
        configs.append(config | {"schedule": "every 24 hours", "ownerInfo": {"email": ANALYST}} | resource)

    def logged_read(self, path, reason="CREATE_READ_SESSION", *, days_ago=0, user=ANALYST, **details):
        """Put a read in the audit log. ``details`` are its ``columns``, and whether that list is ``truncated``."""
        self.other_services.log_read(_name(path), reason, user, ago(days_ago), **details)

    def job(self, query, *, project="test-project", reads=None, writes=None, days_ago=0, user=ANALYST, **details):
        """Put a query in the history without running it. ``details`` go to ``Jobs.record``.

        :param reads: Its referenced tables. By default they are worked out, with views replaced by their tables.
        """
        statement = Statement(project)
        with self._server.lock:
            if reads is None:
                self.engine.translate(query, statement)
            details.setdefault("location", statement.location or "us")
            return self.jobs.record(
                project,
                query=query,
                referenced=statement.referenced if reads is None else map(_name, reads),
                destination=_name(writes) if writes else statement.destination,
                created=ago(days_ago),
                user=user,
                **details,
            )

    def copy_job(self, source, destination, **details):
        copy = {"sourceTables": [reference(_name(source))], "destinationTable": reference(_name(destination))}
        return self.job(None, reads=[], writes=destination, job_type="COPY", configuration={"copy": copy}, **details)

    def export_job(self, source, uri, **details):
        extract = {"sourceTable": reference(_name(source)), "destinationUris": [uri]}
        return self.job(None, reads=[], job_type="EXTRACT", configuration={"extract": extract}, **details)

    def many_jobs(self, count, *, dataset, tables, users=50, project="test-project", days=99):
        """Load SELECTs quickly. Job ``i`` reads ``t<i % tables>``, and every tenth round of them hits the cache."""
        table_project, name = dataset.rsplit(".", 1)
        with self._server.lock:
            self.engine.db.execute(
                f"""
                INSERT INTO job_history BY NAME
                SELECT now() - to_seconds(i * {days * 86400} // {count}) AS creation_time, '{project}' AS project_id,
                  'bulk_' || i AS job_id, 'user' || (i // {tables} % {users}) || '@example.com' AS user_email,
                  'QUERY' AS job_type, 'SELECT' AS statement_type, 'DONE' AS state, 'us' AS location,
                  'SELECT id FROM `{dataset}.t' || (i % {tables}) || '` WHERE id = ' || i AS query,
                  i // {tables * users} % 10 = 9 AS cache_hit,
                  ('{project}', '_0a1b2c3d', 'anon' || i) AS destination_table,
                  if(cache_hit, [], [('{table_project}', '{name}', 't' || (i % {tables}))]) AS referenced_tables,
                  [('looker-context-history_slug', 'h' || i % 1000)] AS labels
                FROM range({count}) AS numbers(i)
                """
            )

    def many_transfers(self, count, source, destination, **details):
        """Load copies, or exports if the destination is a URI, an hour apart. ``{}`` in a name is the job's number."""
        add = self.export_job if destination.startswith("gs://") else self.copy_job
        for number in range(count):
            add(source.format(number), destination.format(number), days_ago=number / 24 % 99, **details)

    def sql(self, script, project="test-project"):
        """Run GoogleSQL, leaving no job behind, and return the last statement's rows as tuples."""
        with self._server.lock:
            for sql in statements.split_script(script):
                statements.run(self.engine, sql, statement := Statement(project))
            return statement.rows

    # Faults

    def deny(self, project, *permissions):
        """Refuse permissions such as ``jobs.listAll``, or all. The project ``organization`` is the organisation."""
        self.catalog.denied |= {(project, permission) for permission in permissions or ["*"]}

    def fail(self, when, reason="backendError", *, status=None, times=math.inf, after=False):
        """Refuse chosen requests.

        :param when: Text in ``"<method> <project.dataset.table> <SQL>"``, or a function of the request.
        :param after: Do the work first, so that only the answer is lost.
        """
        self._add_fault(when, Refusal(reason, f"A {reason} was injected.", status), times, after)

    def hang(self, when, *, times=math.inf, after=False):
        """Never answer chosen requests."""
        self._add_fault(when, None, times, after)

    def rewrite(self, when, change, *, times=math.inf):
        """Answer chosen requests with ``change(true reply)``, a ``server.Reply``, as a faulty gateway would."""
        self._add_fault(when, None, times, False, change)

    def heal(self):
        """Remove every fault and denial."""
        self._server.faults.clear()
        self.catalog.denied.clear()

    # Looking

    def resource(self, path):
        """Return a table's or a view's REST resource, or ``None``."""
        entry = self.catalog.find(_name(path))
        return entry and entry.resource

    def exists(self, path):
        """Tell whether a dataset, table, view, routine or model exists."""
        name = _name(path)
        if len(name) == 2:
            return bool(self.catalog.find_dataset(*name))
        return any(self.catalog.find(name, group) for group in ("tables", "routines", "models"))

    def rows(self, path):
        return self.sql(f"SELECT * FROM `{path}`")

    @property
    def queries(self):
        """The SQL of every query that was sent."""
        return [request.sql for request in self.requests if request.sql]

    def _add_fault(self, when, refusal, times, after, rewrite=None):
        matches = when if callable(when) else lambda request: when in str(request)
        self._server.faults.append(Fault(matches, refusal, times, after, rewrite))

    def _home(self, path):
        name = _name(path)
        if not self.catalog.find_dataset(*name[:2]):
            self.catalog.add_dataset(*name[:2], {})
        return name
