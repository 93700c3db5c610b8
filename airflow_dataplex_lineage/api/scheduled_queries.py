"""BigQuery's scheduled queries, from the Data Transfer API."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from google.cloud.bigquery_datatransfer_v1 import DataTransferServiceClient
from google.cloud.bigquery_datatransfer_v1.services.data_transfer_service.transports import (
    DataTransferServiceRestTransport,
)
from google.protobuf.json_format import ParseError
from requests import Response

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.api.google_clients import call_client, credentials_for, describe_refusal, emulator_url
from airflow_dataplex_lineage.api.replies import checked, parse
from airflow_dataplex_lineage.api.session import ApiSession, parent_path

T = TypeVar("T")

#: The narrowest predefined role that has ``bigquery.transfers.get``.
SCHEDULE_VIEWER = "roles/bigquery.user"
_API = "bigquerydatatransfer"
_DATA_SOURCE = "scheduled_query"


class ScheduledQuery(NamedTuple):
    """One scheduled query."""

    name: str
    """``projects/P/locations/L/transferConfigs/ID``."""
    display_name: str
    sql: str
    schedule: str
    """Such as ``every 24 hours``. Empty if it runs only on demand."""
    is_paused: bool
    destination_dataset: str
    destination_table: str
    """The template of the table's name, which may hold ``{run_date}``. Empty if the SQL says what it writes."""
    appends: bool


class ScheduledQueriesApi:
    """Reads scheduled queries. It is thread-safe, and raises ``ServiceError`` on any failure."""

    def __init__(self, connection: ApiSession) -> None:
        self._connection = connection

    def list(self, project: str, location: str, deadline: Deadline) -> list[ScheduledQuery]:
        """Return every scheduled query of a project in one location, paused ones included."""
        request = {"parent": parent_path(project, location), "data_source_ids": [_DATA_SOURCE], "page_token": ""}

        def next_page(client: Any, timeout: float) -> tuple[list[ScheduledQuery], str]:
            page = client.list_transfer_configs(request, retry=None, timeout=timeout)
            return [_read(config) for config in page.transfer_configs], page.next_page_token

        found: list[ScheduledQuery] = []
        while True:
            queries, request["page_token"] = self._call(next_page, project, location, deadline)
            found += queries
            if not request["page_token"]:
                return found

    def owner(self, query: ScheduledQuery, deadline: Deadline) -> str:
        """Return the e-mail address that a query runs as, or an empty text. A listing does not include it."""
        _, project, _, location, *_ = query.name.split("/")
        return self._call(
            lambda client, timeout: str(
                client.get_transfer_config(name=query.name, retry=None, timeout=timeout).owner_info.email
            ),
            project,
            location,
            deadline,
        )

    def _call(self, work: Callable[[Any, float], T], project: str, location: str, deadline: Deadline) -> T:
        url = emulator_url() or self._connection.service_url(_API, location)
        credentials = credentials_for(self._connection, deadline)

        def connect() -> DataTransferServiceClient:
            transport = DataTransferServiceRestTransport(host=url, credentials=credentials)
            transport._session.hooks["response"].append(_check_reply)
            return DataTransferServiceClient(transport=transport)

        def attempt(timeout: float) -> T:
            try:
                return work(self._connection.shared((_API, url), connect), timeout)
            except ParseError as error:
                raise ValueError(str(error)) from error

        doing = f"listing the scheduled queries of {project} in {location}"
        return call_client(
            self._connection,
            "The Data Transfer API",
            attempt,
            doing,
            lambda error: describe_refusal(error, _API, project, doing, grant(project, SCHEDULE_VIEWER)),
            deadline,
        )


def _check_reply(response: Response, **_: object) -> None:
    """The client ignores fields that it does not know, so it would read a gateway's error as an empty list."""
    if 200 <= response.status_code < 300:
        is_list = response.url.partition("?")[0].endswith("/transferConfigs")
        checked(parse(response.content), {"transferConfigs": list, "nextPageToken": str} if is_list else {"name": str})


def _read(config: Any) -> ScheduledQuery:
    parameters = dict(config.params or {})
    if not config.name or not isinstance(parameters.get("query"), str):
        raise ValueError("one of its scheduled queries has no name or no SQL")
    return ScheduledQuery(
        config.name,
        config.display_name,
        parameters["query"],
        config.schedule or config.schedule_options_v2.time_based_schedule.schedule,
        config.disabled,
        config.destination_dataset_id,
        str(parameters.get("destination_table_name_template") or ""),
        parameters.get("write_disposition") == "WRITE_APPEND",
    )
