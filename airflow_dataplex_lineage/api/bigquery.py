"""BigQuery through Google's client, with a deadline on every call and errors that name a remedy."""

from __future__ import annotations

import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, TypeVar

from google.api_core.exceptions import Conflict, GoogleAPICallError
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery

from airflow_dataplex_lineage.api import bigquery_resources as resources
from airflow_dataplex_lineage.api.bigquery_resources import TableInfo as TableInfo
from airflow_dataplex_lineage.api.bigquery_resources import Transfer as Transfer
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.api.pacing import Pacer
from airflow_dataplex_lineage.api.retry import CALL_TIMEOUT, with_retries
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, covers
from airflow_dataplex_lineage.settings import missing_setting, values

T = TypeVar("T")

EMULATOR_VARIABLE = "BIGQUERY_EMULATOR_HOST"
#: The label key on every job of ours. Job history leaves such jobs out.
OUR_LABEL = "airflow-dataplex-lineage"
METADATA_VIEWER, RESOURCE_VIEWER = "roles/bigquery.metadataViewer", "roles/bigquery.resourceViewer"
#: The size of the client's pool of connections.
CALLS_AT_ONCE = 10

_TRANSIENT_REASONS = {"backendError", "internalError", "rateLimitExceeded", "jobRateLimitExceeded", "timeout"}
_TRANSIENT_REASONS |= {"jobBackendError", "jobInternalError"}
_STATUS_OF_JOB_ERROR = {"accessDenied": 403, "notFound": 404, "duplicate": 409}
_PAGE = 1000
_ROWS_IN_A_PAGE = 50_000

Parameter = str | int | datetime | list[str]


def quoted(*parts: str | None) -> str:
    """Write a path as a GoogleSQL identifier, whatever characters it holds."""
    return ".".join("`" + re.sub(r"[\\`]", r"\\\g<0>", part).replace("\n", r"\n") + "`" for part in parts if part)


def information_schema(project: str, location: str, view: str) -> str:
    """Name one of a project's region-wide ``INFORMATION_SCHEMA`` views."""
    try:
        return f"{quoted(values.project(project), f'region-{values.location(location)}')}.INFORMATION_SCHEMA.{view}"
    except ValueError as error:
        raise ServiceError(f"Cannot search project {project!r} in {location!r}.", str(error)) from None


class Warehouse:
    """The calls that we make to BigQuery. It is lazy and thread-safe, and raises ``ServiceError`` on any failure."""

    def __init__(self, connection: Connection) -> None:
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
        turns = self._connection.shared("bigquery turns", lambda: threading.Semaphore(CALLS_AT_ONCE))

        def attempt(timeout: float) -> T:
            try:
                with turns:
                    return work(client, retry=None, timeout=timeout)
            except GoogleAPICallError as error:
                raise self._refusal(*_read_error(error), doing, remedy) from error
            except (OSError, ValueError, GoogleAuthError) as error:  # No answer, or one that is not JSON.
                cause = f"BigQuery did not answer while {doing}: {error}."
                raise ServiceError(cause, "Check the network, then try again.", transient=True) from error

        if not deadline.left():
            raise deadline.missed(doing)
        pacer = self._connection.shared("bigquery pacer", lambda: Pacer(None))
        # The client's timeout is for each read of the socket, and it lengthens some on its own.
        return deadline.run(lambda: with_retries(attempt, deadline.within(CALL_TIMEOUT), pacer), doing)

    def describe(self, fqn: str, deadline: Deadline) -> TableInfo | None:
        """Look up a dataset, table, view, model or routine. ``None`` means that BigQuery said "not found"."""
        name = _name(fqn)
        if not name.table:
            return self._get(bigquery.Client.get_dataset, _dataset(name), resources.dataset_info, name, deadline)
        if name.subtype == "routine":
            return self._routine(name, deadline)
        table = self._get(
            bigquery.Client.get_table, _dataset(name).table(name.table), resources.table_info, name, deadline
        )
        return table or self._get(
            bigquery.Client.get_model, _dataset(name).model(name.table), resources.model_info, name, deadline
        )

    def members(self, fqn: str, deadline: Deadline) -> list[TableInfo] | None:
        """List all that a dataset holds, or the tables of a wildcard or sharded name. ``None``: no such dataset."""
        name = _name(fqn)
        dataset = self.describe(BigQueryName(name.project, name.dataset).fqn, deadline)
        if dataset is None:
            return None
        home = _name(dataset.name)
        found = {}
        for item in self._list(bigquery.Client.list_tables, home, deadline):
            member = home._replace(table=item.table_id).fqn
            found[member] = TableInfo(
                member, resources.kind_of(item.table_type), dataset.location, created=item.created
            )
        if name.table:
            fold = str.lower if dataset.ignores_case else str
            return [info for member, info in found.items() if covers(fold(fqn), fold(member))]
        for item in self._list(bigquery.Client.list_models, home, deadline):
            member = home._replace(table=item.model_id).fqn
            found[member] = TableInfo(member, "model", dataset.location, created=item.created)
        for item in self._list(bigquery.Client.list_routines, home, deadline):
            member = home._replace(table=item.routine_id, subtype="routine").fqn
            found[member] = TableInfo(member, "routine", dataset.location, created=item.created)
        return list(found.values())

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
    ) -> list[str]:
        """Return the columns that a query would give, as dotted paths in lower case. A dry run costs nothing.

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
        return list(resources.column_paths(job.schema))

    def run(
        self,
        sql: str,
        location: str,
        deadline: Deadline,
        *,
        doing: str,
        remedy: str,
        parameters: Mapping[str, Parameter] | None = None,
    ) -> bigquery.QueryJob:
        """Run SQL to its end, once: labelled as ours, capped in bytes billed, and stopped at the deadline."""
        config = bigquery.QueryJobConfig(
            labels={OUR_LABEL: "true"},
            maximum_bytes_billed=self._settings.max_bytes_billed,
            query_parameters=[_parameter(*pair) for pair in (parameters or {}).items()],
            job_timeout_ms=max(1000, int(deadline.left() * 1000)),
        )
        # The id is ours so that a request whose answer was lost does not start a second job.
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
        parameters: Mapping[str, Parameter] | None = None,
    ) -> list[Any]:
        """:meth:`run` a query and return all its rows, which have their columns as attributes."""
        job = self.run(sql, location, deadline, doing=doing, remedy=remedy, parameters=parameters)

        def read(_: object, **how: Any) -> list[Any]:
            result = job.result(page_size=_ROWS_IN_A_PAGE, job_retry=None, **how)
            rows = list(result)
            if len(rows) < (result.total_rows or 0):  # A result that was cut short would read as "no consumers".
                raise ValueError(f"only {len(rows):,} of {result.total_rows:,} rows came")
            return rows

        return self.call(read, doing, remedy, deadline)

    def transfer(self, project: str, location: str, job_id: str, deadline: Deadline) -> Transfer | None:
        """Read one copy or export job. Any other kind of job gives ``None``."""
        return self.call(
            lambda client, **how: resources.transfer_of(
                client.get_job(job_id, project, _api_location(location), **how)
            ),
            f"reading a copy or export job of {project}",
            grant(project, RESOURCE_VIEWER),
            deadline,
        )

    def transfers(self, project: str, since: datetime, deadline: Deadline) -> Iterator[Transfer]:
        """Yield a project's copy and export jobs, newest first. This pages through all its jobs."""
        jobs = self._pages(
            lambda client, **how: client.list_jobs(
                project, all_users=True, min_creation_time=since, page_size=_PAGE, **how
            ),
            f"listing the jobs of {project}",
            grant(project, RESOURCE_VIEWER),
            deadline,
        )
        return filter(None, map(resources.transfer_of, jobs))

    def _client(self, deadline: Deadline) -> Any:
        host = os.environ.get(EMULATOR_VARIABLE, "").strip().rstrip("/")
        credentials = AnonymousCredentials() if host else self._connection.credentials(deadline)
        options = {"api_endpoint": host if "://" in host else f"http://{host}"} if host else None
        return self._connection.shared(
            "bigquery", lambda: bigquery.Client(self.project, credentials, client_options=options)
        )

    def _get(
        self,
        method: Callable[..., Any],
        reference: object,
        read: Callable[[Any], TableInfo],
        name: BigQueryName,
        deadline: Deadline,
    ) -> TableInfo | None:
        try:
            return self.call(
                lambda client, **how: read(method(client, reference, **how)),
                f"looking up {name.id}",
                grant(name.project, METADATA_VIEWER),
                deadline,
            )
        except ServiceError as error:
            # A model is asked for only once BigQuery itself has said that there is no such table.
            if error.status == 404 and (error.reason == "notFound" or read is resources.model_info):
                return None
            raise

    def _routine(self, name: BigQueryName, deadline: Deadline) -> TableInfo | None:
        reference = _dataset(name).routine(name.table)
        routine = self._get(bigquery.Client.get_routine, reference, resources.routine_info, name, deadline)
        dataset = routine and self.describe(BigQueryName(name.project, name.dataset).fqn, deadline)
        return routine._replace(location=dataset.location) if routine and dataset else routine

    def _list(self, method: Callable[..., Any], dataset: BigQueryName, deadline: Deadline) -> Iterator[Any]:
        try:
            yield from self._pages(
                lambda client, **how: method(client, _dataset(dataset), max_results=_PAGE, **how),
                f"listing {dataset.id}",
                grant(dataset.project, METADATA_VIEWER),
                deadline,
            )
        except ServiceError as error:
            # Once its tables have been listed, "not found" means that the dataset holds nothing else.
            if error.status != 404 or method is bigquery.Client.list_tables:
                raise

    def _pages(self, start: Callable[..., Any], doing: str, remedy: str, deadline: Deadline) -> Iterator[Any]:
        """Yield a listing's items. Each page is a call of its own, so a failure repeats only that page."""
        token = None

        def next_page(client: Any, **how: Any) -> tuple[list[Any], str | None]:
            listing = start(client, page_token=token, **how)
            return list(next(listing.pages)), listing.next_page_token

        while True:
            items, token = self.call(next_page, doing, remedy, deadline)
            yield from items
            if not token:
                return

    def _refusal(self, status: int, reason: str, message: str, doing: str, if_denied: str) -> ServiceError:
        transient = reason in _TRANSIENT_REASONS or status in (408, 429, 500, 502, 503, 504)
        if reason == "bytesBilledLimitExceeded" or "limit for bytes billed" in message:
            transient = False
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


def _read_error(error: Any) -> tuple[int, str, str]:
    """Return the status, BigQuery's reason and the message. A proxy's own 404 page has no reason."""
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


def _api_location(location: str) -> str:
    return location.upper() if location in ("us", "eu") else location


def _parameter(name: str, value: Parameter) -> Any:
    if isinstance(value, list):
        return bigquery.ArrayQueryParameter(name, "STRING", value)
    kind = "TIMESTAMP" if isinstance(value, datetime) else "INT64" if isinstance(value, int) else "STRING"
    return bigquery.ScalarQueryParameter(name, kind, value)
