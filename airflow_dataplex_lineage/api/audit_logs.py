"""Reads of BigQuery tables that are not jobs, from Cloud Audit Logs."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.api.google_clients import call_client, credentials_for, describe_refusal, emulator_url
from airflow_dataplex_lineage.api.replies import checked, parse
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.names import BigQueryName

T = TypeVar("T")

LOG_VIEWER = "roles/logging.privateLogViewer"
#: The log's ``reason`` for each kind of read that leaves no job behind, and the name of that kind.
READ_KINDS = {"CREATE_READ_SESSION": "storage-api", "TABLEDATA_LIST_REQUEST": "tabledata"}
_PERMISSION = "logging.privateLogEntries.list"
_PAGE = 1000
# A filter may have 20,000 characters.
_MOST_CHARACTERS_OF_NAMES = 18_000


class LoggedRead(NamedTuple):
    """One read of a table."""

    table: BigQueryName
    time: datetime
    principal: str
    kind: str
    """A value of :data:`READ_KINDS`."""
    columns: tuple[str, ...] | None
    """In lower case, or ``None`` if the log does not list them all."""


def batches(tables: Iterable[BigQueryName]) -> Iterator[list[BigQueryName]]:
    """Split tables into groups whose names fit into one filter."""
    batch: list[BigQueryName] = []
    size = 0
    for table in tables:
        length = len(_quoted_resource(table)) + len(" OR ")
        if batch and size + length > _MOST_CHARACTERS_OF_NAMES:
            yield batch
            batch, size = [], 0
        batch.append(table)
        size += length
    if batch:
        yield batch


class AuditLogsApi:
    """Reads a project's Data Access log. It is thread-safe, and raises ``ServiceError`` on any failure."""

    def __init__(self, connection: ApiSession) -> None:
        self._connection = connection

    def reads(
        self, project: str, tables: list[BigQueryName], since: datetime, deadline: Deadline
    ) -> Iterator[LoggedRead]:
        """Yield the reads of one of the :func:`batches` of a project's tables, newest first."""
        conditions = [
            f"protoPayload.metadata.tableDataRead.reason=({' OR '.join(map(json.dumps, READ_KINDS))})",
            f"protoPayload.resourceName=({' OR '.join(map(_quoted_resource, tables))})",
        ]
        return self._entries(project, conditions, since, _PAGE, _read_of, deadline)

    def has_entries(self, project: str, since: datetime, deadline: Deadline) -> bool:
        """Tell whether the caller sees anything at all in the log, which proves that it may read the log."""
        return any(self._entries(project, [], since, 1, bool, deadline))

    def has_permission(self, project: str, deadline: Deadline) -> bool:
        """Ask IAM whether the caller may read the log. Without the permission, the log just looks empty."""
        host = emulator_url() or self._connection.service_url("cloudresourcemanager", None)
        url, body = f"{host}/v1/projects/{project}:testIamPermissions", json.dumps({"permissions": [_PERMISSION]})

        def ask(timeout: float) -> bool:
            headers, limit = {"content-type": "application/json"}, deadline.within(timeout)
            reply = self._connection.request("POST", url, body.encode(), headers, limit, emulated=bool(emulator_url()))
            granted = checked(parse(reply.data), {"permissions": list}) if reply.status == 200 else {}
            return _PERMISSION in granted.get("permissions", [])

        return self._call(ask, project, deadline)

    def _entries(
        self,
        project: str,
        conditions: list[str],
        since: datetime,
        page_size: int,
        read: Callable[[Any], T | None],
        deadline: Deadline,
    ) -> Iterator[T]:
        log = f'logName="projects/{project}/logs/cloudaudit.googleapis.com%2Fdata_access"'
        request = {
            "resourceNames": [f"projects/{project}"],
            "filter": " AND ".join([log, f'timestamp>="{since:%Y-%m-%dT%H:%M:%SZ}"', *conditions]),
            "orderBy": "timestamp desc",
            "pageSize": page_size,
        }
        client = self._client(project, deadline)

        # The client's list_entries takes no timeout, and reads any JSON object as an empty page.
        def next_page(timeout: float) -> tuple[list[T | None], str | None]:
            reply = client._connection.api_request("POST", "/entries:list", data=request, timeout=timeout)
            page = checked(reply, {"entries": list, "nextPageToken": str})
            return [read(entry) for entry in page.get("entries", [])], page.get("nextPageToken")

        while True:  # A page with no entries and a token means that the search is not finished.
            items, token = self._call(next_page, project, deadline)
            yield from filter(None, items)
            if not token:
                return
            request["pageToken"] = token

    def _client(self, project: str, deadline: Deadline) -> Any:
        from google.cloud import logging_v2  # It takes 0.1 s, and an audit that is already blocked reads no logs.

        location = next(iter(self._connection.settings.location), None)
        options = {"api_endpoint": emulator_url() or self._connection.service_url("logging", location)}
        credentials = credentials_for(self._connection, deadline)
        return self._connection.shared(
            "logging",
            lambda: logging_v2.Client(
                project=project, credentials=credentials, client_options=options, _use_grpc=False
            ),
        )

    def _call(self, work: Callable[[float], T], project: str, deadline: Deadline) -> T:
        doing = f"reading the audit log of {project}"
        return call_client(
            self._connection,
            "Cloud Logging",
            work,
            doing,
            lambda error: describe_refusal(error, "logging", project, doing, grant(project, LOG_VIEWER)),
            deadline,
        )


def _quoted_resource(table: BigQueryName) -> str:
    return json.dumps(f"projects/{table.project}/datasets/{table.dataset}/tables/{table.table}", ensure_ascii=False)


def _read_of(entry: Any) -> LoggedRead | None:
    payload = entry["protoPayload"]
    read = payload["metadata"]["tableDataRead"]
    if read["reason"] not in READ_KINDS:
        return None
    caller, fields = payload.get("authenticationInfo", {}), read.get("fields")
    _, project, _, dataset, _, table = payload["resourceName"].split("/")
    return LoggedRead(
        BigQueryName(project, dataset, table),
        datetime.fromisoformat(entry["timestamp"]),
        caller.get("principalEmail") or caller.get("principalSubject") or "unknown",
        READ_KINDS[read["reason"]],
        tuple(field.lower() for field in fields) if fields and not read.get("fieldsTruncated") else None,
    )
