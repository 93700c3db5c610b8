"""BigQuery through Google's client, with a deadline on every call and errors that name a remedy."""

from __future__ import annotations

import re
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, TypeVar
from urllib.parse import quote

from google.api_core.exceptions import Conflict
from google.cloud import bigquery

from airflow_dataplex_lineage.api import bigquery_resources as resources
from airflow_dataplex_lineage.api.bigquery_budget import Budget
from airflow_dataplex_lineage.api.bigquery_resources import Resource
from airflow_dataplex_lineage.api.bigquery_resources import RunningQuery as RunningQuery
from airflow_dataplex_lineage.api.bigquery_resources import TableInfo as TableInfo
from airflow_dataplex_lineage.api.bigquery_resources import Transfer as Transfer
from airflow_dataplex_lineage.api.bigquery_session import LOCATION_HEADER, BigQuerySession
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.api.google_clients import TRANSIENT_STATUSES, call_client, credentials_for, emulator_url
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, covers
from airflow_dataplex_lineage.settings import missing_setting, values
from airflow_dataplex_lineage.sql import Column, columns_from_bigquery

T = TypeVar("T")

#: The label key on every job that this package runs. Such jobs never count as readers.
OUR_LABEL = "airflow-dataplex-lineage"
METADATA_VIEWER, RESOURCE_VIEWER = "roles/bigquery.metadataViewer", "roles/bigquery.resourceViewer"
#: The size of the client's pool of connections.
CALLS_AT_ONCE = 10
#: The ``reason`` of the error for a query whose estimate is above ``max_bytes_billed``.
OVER_BYTES_LIMIT = "bytesBilledLimitExceeded"
#: The ``reason`` of the error for a result with more rows than the caller can use.
TOO_MANY_ROWS = "tooManyRows"

_TRANSIENT_REASONS = {"backendError", "internalError", "rateLimitExceeded", "jobRateLimitExceeded", "timeout"}
_TRANSIENT_REASONS |= {"jobBackendError", "jobInternalError"}
_STATUS_OF_JOB_ERROR = {"accessDenied": 403, "notFound": 404, "duplicate": 409}
# A table's id may hold dashes, spaces and any letter. BigQuery refuses those in the id of a model or a routine.
_MODEL_OR_ROUTINE_ID = re.compile(r"\w+", re.ASCII)
_PAGE = 1000
_ROWS_IN_A_PAGE = 50_000

Parameter = str | int | datetime | list[str]
Parameters = Mapping[str, Parameter]


def quoted(*parts: str | None) -> str:
    """Write a path as a GoogleSQL identifier, whatever characters it holds."""
    return ".".join("`" + re.sub(r"[\\`]", r"\\\g<0>", part).replace("\n", r"\n") + "`" for part in parts if part)


def information_schema(project: str, location: str, view: str) -> str:
    """Name one of a project's region-wide ``INFORMATION_SCHEMA`` views."""
    try:
        return f"{quoted(values.project(project), f'region-{values.location(location)}')}.INFORMATION_SCHEMA.{view}"
    except ValueError as error:
        raise ServiceError(f"Cannot search project {project!r} in {location!r}.", str(error)) from None


class BigQueryApi:
    """Calls to BigQuery. It connects on first use, is thread-safe, and raises ``ServiceError`` on any failure.

    :param budget: Limits what all the queries of :meth:`rows` may bill together, and records what they did bill.
    """

    def __init__(self, connection: ApiSession, budget: Budget | None = None) -> None:
        self.budget = budget or Budget(sys.maxsize)
        self._connection = connection
        self._settings = connection.settings

    @property
    def project(self) -> str:
        """The project in which our jobs run and are billed."""
        if not self._settings.project_id:
            raise missing_setting("project_id", "--project")
        return self._settings.project_id

    def call(self, work: Callable[..., T], doing: str, remedy: str, deadline: Deadline) -> T:
        """Run ``work(client, retry=None, timeout=seconds)``, and repeat it after a transient failure.

        :param doing: Completes "while ...", as in ``reading shop.raw.orders``.
        :param remedy: What to do if access is denied.
        """
        client = self._client(deadline)
        free_connections = self._connection.shared("bigquery connections", lambda: threading.Semaphore(CALLS_AT_ONCE))

        def attempt(timeout: float) -> T:
            if not free_connections.acquire(timeout=timeout):
                raise ServiceError(f"BigQuery was too slow while {doing}.", "Try again later.", transient=True)
            try:
                return work(client, retry=None, timeout=timeout)
            finally:
                free_connections.release()

        def refusal(error: Any) -> ServiceError:
            return self._refusal(*_read_error(error), doing, remedy)

        return call_client(self._connection, "BigQuery", attempt, doing, refusal, deadline)

    def describe(self, fqn: str, deadline: Deadline) -> TableInfo | None:
        """Look up a dataset, table, view, model or routine. ``None`` means that BigQuery said "not found"."""
        name = _name(fqn)
        if not name.table:
            # Google's client cannot ask for the view that includes replicas.
            view = {"datasetView": "BASIC_REPLICA_METADATA_VIEW"}
            return self._get(name, _dataset(name).path, resources.dataset_info, deadline, view)
        if name.subtype == "routine":
            return self._routine(name, deadline)
        table = self._get(name, _member_path(name, "tables"), resources.table_info, deadline)
        if table or not _MODEL_OR_ROUTINE_ID.fullmatch(name.table):
            return table
        return self._get(name, _member_path(name, "models"), resources.model_info, deadline)

    def members(self, fqn: str, deadline: Deadline) -> list[TableInfo] | None:
        """List all that a dataset holds, or the tables of a wildcard or sharded name. ``None``: no such dataset."""
        name = _name(fqn)
        dataset = self.describe(BigQueryName(name.project, name.dataset).fqn, deadline)
        if dataset is None:
            return None
        home = _name(dataset.name)
        found = {}
        for item in self._list(home, "tables", deadline):
            member = home._replace(table=item["tableReference"]["tableId"]).fqn
            kind = resources.kind_of(item.get("type"))
            found[member] = TableInfo(
                member,
                kind,
                dataset.location,
                created=resources.created(item),
                expires=resources.expires(item),
                labels=resources.labels(item),
            )
        if name.table:
            fold = str.lower if dataset.ignores_case else str
            return [info for member, info in found.items() if covers(fold(fqn), fold(member))]
        for kind, subtype in (("model", ""), ("routine", "routine")):
            for item in self._list(home, f"{kind}s", deadline):
                member = home._replace(table=item[f"{kind}Reference"][f"{kind}Id"], subtype=subtype).fqn
                found[member] = TableInfo(member, kind, dataset.location, created=resources.created(item))
        return list(found.values())

    def dataset_locations(self, project: str, deadline: Deadline) -> set[str]:
        """Return, in lower case, every location in which a project has a dataset."""
        doing, remedy = f"listing the datasets of {project}", grant(project, METADATA_VIEWER)
        endpoints = self._settings.location if self._settings.endpoint == "regional" else [""]
        return {
            location
            for endpoint in endpoints
            for location in self._pages(
                f"/projects/{project}/datasets",
                {},
                lambda item: item["location"].lower(),
                doing,
                remedy,
                deadline,
                endpoint,
            )
        }

    def procedure_body(self, fqn: str, deadline: Deadline) -> str | None:
        """Return the SQL of a procedure, or ``None`` if there is none by that name or it is not written in SQL."""
        routine = self._routine(_name(fqn)._replace(subtype="routine"), deadline)
        return routine.definition if routine else None

    def columns_of(
        self,
        query: str,
        scope: tuple[str | None, str | None, str | None],
        deadline: Deadline,
        *,
        location: str | None = None,
        configuration: Mapping[str, Any] | None = None,
    ) -> tuple[Column, ...]:
        """Return the columns that a query would give. A dry run costs nothing.

        :param scope: The project that runs it, its default dataset, and that dataset's project.
        :param configuration: The job's own ``query`` configuration, for its parameters, dialect and external tables.
        """
        kept = ("queryParameters", "parameterMode", "useLegacySql", "tableDefinitions", "connectionProperties")
        request = {"useLegacySql": False} | {key: value for key, value in (configuration or {}).items() if key in kept}
        config = bigquery.QueryJobConfig.from_api_repr({"dryRun": True, "query": request})
        project, dataset = scope[0] or self.project, scope[1]
        if dataset:
            config.default_dataset = bigquery.DatasetReference(scope[2] or project, dataset)
        job = self.call(
            lambda client, **how: client.query(
                query, config, project=project, location=location, job_retry=None, **how
            ),
            "trying a query in a dry run",
            grant(project, "roles/bigquery.dataViewer"),
            deadline,
        )
        if not job.schema:
            raise ServiceError("BigQuery's dry run gave no columns.", "Name the columns that go away in targets=.")
        return columns_from_bigquery(field.to_api_repr() for field in job.schema)

    def estimate(
        self, sql: str, location: str, deadline: Deadline, *, doing: str, remedy: str, parameters: Parameters
    ) -> int:
        """Return the bytes that BigQuery compares with ``max_bytes_billed`` for a query. A dry run costs nothing."""
        config = bigquery.QueryJobConfig(dry_run=True, query_parameters=_parameters(parameters))
        return self.call(
            lambda client, **how: int(
                client.query(sql, config, location=_api_location(location), job_retry=None, **how).total_bytes_processed
            ),
            doing,
            remedy,
            deadline,
        )

    def run(
        self,
        sql: str,
        location: str,
        deadline: Deadline,
        *,
        doing: str,
        remedy: str,
        parameters: Parameters | None = None,
        max_bytes: int | None = None,
    ) -> bigquery.QueryJob:
        """Run SQL once and wait for it. The job has our label, a cap on bytes billed, and the deadline as timeout."""
        config = bigquery.QueryJobConfig(
            labels={OUR_LABEL: "true"},
            maximum_bytes_billed=max_bytes or self._settings.max_bytes_billed,
            query_parameters=_parameters(parameters or {}),
            job_timeout_ms=max(1000, int(deadline.left() * 1000)),
        )
        # With an id chosen here, repeating a request whose reply was lost cannot start a second job.
        identity = {"job_id": f"dataplex_lineage_{uuid.uuid4().hex}", "location": _api_location(location)}

        def start(client: Any, **how: Any) -> Any:
            try:
                return client.query(sql, config, job_retry=None, **identity, **how)
            except Conflict:
                return client.get_job(**identity, **how)

        job: bigquery.QueryJob = self.call(start, doing, remedy, deadline)
        pause = 0.05
        while job.state != "DONE":
            time.sleep(min(pause, deadline.left()))
            pause = min(pause * 1.5, 2)
            self.call(job.reload, doing, remedy, deadline)
        if failure := job.error_result:
            reason = failure.get("reason", "")
            raise self._refusal(
                _STATUS_OF_JOB_ERROR.get(reason, 400), reason, failure.get("message", ""), doing, remedy
            )
        return job

    def rows(
        self,
        sql: str,
        location: str,
        deadline: Deadline,
        *,
        doing: str,
        remedy: str,
        parameters: Parameters | None = None,
        purpose: str = "",
        most: int = sys.maxsize,
    ) -> list[Any]:
        """:meth:`run` a query and return all its rows, which have their columns as attributes.

        :param purpose: The heading under which the budget records its cost.
        :param most: With more rows than this, raise an error whose reason is :data:`TOO_MANY_ROWS`.
        """
        cap, billed = self.budget.reserve(self._settings.max_bytes_billed, deadline), 0
        try:
            # BigQuery takes a cap of 0 for no cap at all.
            job = self.run(
                sql, location, deadline, doing=doing, remedy=remedy, parameters=parameters, max_bytes=cap or 1
            )
            billed = job.total_bytes_billed or 0
        except ServiceError as error:
            if error.reason != OVER_BYTES_LIMIT or cap == self._settings.max_bytes_billed:
                raise
            cause = f"The audit reached its limit of {self.budget.limit:,} bytes billed while {doing}."
            remedy = "Raise max_audit_bytes_billed, or read less with projects or job_history_days."
            raise ServiceError(cause, remedy, reason=OVER_BYTES_LIMIT) from error
        finally:
            self.budget.settle(cap, billed, purpose)

        def read(_: object, **how: Any) -> list[Any]:
            result = job.result(page_size=_ROWS_IN_A_PAGE, job_retry=None, **how)
            total, rows = result.total_rows, []
            if (total or 0) > most:
                cause = f"BigQuery found {total:,} rows while {doing}, and at most {most:,} are read."
                raise ServiceError(cause, "List fewer projects, or lower job_history_days.", reason=TOO_MANY_ROWS)
            for page in result.pages:
                rows += page
                if not deadline.left():
                    raise deadline.missed(doing)
            if len(rows) != total or result.total_rows != total:
                raise ValueError(f"it holds {len(rows):,} rows of {total:,}")
            return rows

        return self.call(read, doing, remedy, deadline)

    def transfer(self, project: str, location: str, job_id: str, deadline: Deadline) -> Transfer | None:
        """Read one copy or export job. Any other kind of job gives ``None``."""
        return self._job(project, location, job_id, resources.transfer_of, deadline)

    def job_sql(self, project: str, location: str, job_id: str, deadline: Deadline) -> str:
        """Return the SQL of one query job."""
        return self._job(project, location, job_id, lambda job: str(job["configuration"]["query"]["query"]), deadline)

    def job_recreates_table(self, project: str, location: str, job_id: str, deadline: Deadline) -> bool:
        """Tell whether a job replaces its whole destination table, and would create it if it were missing."""
        return self._job(project, location, job_id, resources.recreates_table, deadline)

    def _job(self, project: str, location: str, job_id: str, read: Callable[[Resource], T], deadline: Deadline) -> T:
        path, query = f"/projects/{project}/jobs/{job_id}", {"location": _api_location(location)}
        return self.call(
            lambda client, timeout, **_: read(_get_json(client, path, query, timeout)),
            f"reading a job of {project}",
            grant(project, RESOURCE_VIEWER),
            deadline,
        )

    def transfers(self, project: str, location: str, since: datetime, deadline: Deadline) -> Iterator[Transfer]:
        """Yield a project's copy and export jobs, newest first. This pages through all its jobs."""
        wanted = {"minCreationTime": int(since.timestamp() * 1000)}
        return self._jobs(project, location, wanted, resources.transfer_of, deadline)

    def running_queries(self, project: str, location: str, deadline: Deadline) -> list[RunningQuery]:
        """List the queries that a project is running now, however long ago they began.

        :param location: The endpoint to ask, if ``endpoint`` is ``regional``. The global one lists every location.
        """
        wanted = {"stateFilter": "running"}
        return list(self._jobs(project, location, wanted, resources.running_query_of, deadline))

    def _jobs(
        self,
        project: str,
        location: str,
        wanted: Mapping[str, object],
        read: Callable[[Resource], T | None],
        deadline: Deadline,
    ) -> Iterator[T]:
        query = {"allUsers": "true", "projection": "full", **wanted}
        doing, remedy = f"listing the jobs of {project}", grant(project, RESOURCE_VIEWER)
        return self._pages(f"/projects/{project}/jobs", query, read, doing, remedy, deadline, location)

    def _client(self, deadline: Deadline) -> Any:
        credentials, url = credentials_for(self._connection, deadline), emulator_url()

        def connect() -> bigquery.Client:
            session = BigQuerySession(self._connection, credentials)
            options = {"api_endpoint": url} if url else None
            return bigquery.Client(self.project, credentials, _http=session, client_options=options)

        return self._connection.shared("bigquery", connect)

    def _get(
        self,
        name: BigQueryName,
        path: str,
        read: Callable[[Resource], TableInfo],
        deadline: Deadline,
        query: Mapping[str, object] | None = None,
    ) -> TableInfo | None:
        try:
            return self.call(
                lambda client, timeout, **_: read(_get_json(client, path, query or {}, timeout)),
                f"looking up {name.id}",
                grant(name.project, METADATA_VIEWER),
                deadline,
            )
        except ServiceError as error:
            if error.status == 404 and error.reason == "notFound":
                return None
            raise

    def _routine(self, name: BigQueryName, deadline: Deadline) -> TableInfo | None:
        if not _MODEL_OR_ROUTINE_ID.fullmatch(name.table or ""):
            return None
        routine = self._get(name, _member_path(name, "routines"), resources.routine_info, deadline)
        dataset = routine and self.describe(BigQueryName(name.project, name.dataset).fqn, deadline)
        return routine._replace(location=dataset.location) if routine and dataset else routine

    def _list(self, dataset: BigQueryName, group: str, deadline: Deadline) -> Iterator[Resource]:
        doing, remedy = f"listing {dataset.id}", grant(dataset.project, METADATA_VIEWER)
        return self._pages(f"{_dataset(dataset).path}/{group}", {}, dict, doing, remedy, deadline)

    def _pages(
        self,
        path: str,
        query: Mapping[str, object],
        read: Callable[[Resource], T | None],
        doing: str,
        remedy: str,
        deadline: Deadline,
        location: str = "",
    ) -> Iterator[T]:
        """Yield what ``read`` makes of each item of a list. A failure repeats only its own page."""
        query = {**query, "maxResults": _PAGE}

        def next_page(client: Any, timeout: float, **_: Any) -> tuple[list[T | None], str | None]:
            page = _get_json(client, path, query, timeout, location)
            return [read(item) for item in page.get(path.rpartition("/")[2], [])], page.get("nextPageToken")

        while True:
            items, token = self.call(next_page, doing, remedy, deadline)
            yield from filter(None, items)
            if not token:
                return
            query["pageToken"] = token

    def _refusal(self, status: int, reason: str, message: str, doing: str, if_denied: str) -> ServiceError:
        transient = reason in _TRANSIENT_REASONS or status in TRANSIENT_STATUSES
        if reason == OVER_BYTES_LIMIT or "limit for bytes billed" in message:
            reason, transient = OVER_BYTES_LIMIT, False
            remedy = (
                f"Raise max_bytes_billed, now {self._settings.max_bytes_billed:,}, "
                "or read less with projects or job_history_days."
            )
        elif transient:
            remedy = "Try again later."
        elif reason == "accessNotConfigured":
            remedy = f"Enable the API: gcloud services enable bigquery.googleapis.com --project={self.project}"
        elif reason == "quotaExceeded":
            remedy = "A BigQuery quota is used up. Wait for it to refill, or raise it."
        elif status == 401:
            remedy = "Google did not accept the credentials. Check the connection or the service account."
        elif status == 403 and "bigquery.jobs.create" in message:
            remedy = grant(self.project, "roles/bigquery.jobUser")
        elif status == 403:
            remedy = if_denied
        else:
            remedy = "Check the project, the location and the names."
        cause = f"BigQuery refused while {doing}: {message[:500].rstrip('.')}."
        return ServiceError(cause, remedy, status=status, reason=reason, transient=transient)


def _get_json(client: Any, path: str, query: Mapping[str, object], timeout: float, location: str = "") -> Resource:
    """Get a resource as BigQuery sends it. The client's own classes leave out fields that an audit needs."""
    headers = {LOCATION_HEADER: location} if location else None
    reply: Resource = client._connection.api_request("GET", path, dict(query), headers=headers, timeout=timeout)
    return reply


def _read_error(error: Any) -> tuple[int, str, str]:
    """Return the HTTP status, BigQuery's reason and the message."""
    message = re.sub(r"^[A-Z]+ https?://\S+: ", "", error.message)
    reasons = [detail["reason"] for detail in error.errors if isinstance(detail, dict) and "reason" in detail]
    reason = reasons[0] if reasons else "notFound" if message.startswith("Not found: ") else ""
    return int(error.code or 500), reason, message


def _name(fqn: str) -> BigQueryName:
    name = bigquery_name(fqn)
    if name is None:
        raise InputError(f"{fqn!r} is not a BigQuery dataset, table or routine. Give bigquery:project.dataset.table.")
    return name


def _dataset(name: BigQueryName) -> Any:
    return bigquery.DatasetReference(name.project, name.dataset)


def _member_path(name: BigQueryName, group: str) -> str:
    return f"{_dataset(name).path}/{group}/{quote(name.table or '', safe='$@')}"


def _api_location(location: str) -> str:
    return location.upper() if location in ("us", "eu") else location


def _parameters(given: Parameters) -> list[Any]:
    return [_parameter(name, value) for name, value in given.items()]


def _parameter(name: str, value: Parameter) -> Any:
    if isinstance(value, list):
        return bigquery.ArrayQueryParameter(name, "STRING", value)
    kind = "TIMESTAMP" if isinstance(value, datetime) else "INT64" if isinstance(value, int) else "STRING"
    return bigquery.ScalarQueryParameter(name, kind, value)
