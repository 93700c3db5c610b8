"""The HTTP session under Google's BigQuery client. It picks each request's endpoint and checks each reply."""

from __future__ import annotations

import json
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from google.auth.credentials import Credentials
from google.auth.transport.requests import AuthorizedSession
from requests import Response

from airflow_dataplex_lineage.api.bigquery_replies import check_reply
from airflow_dataplex_lineage.api.google_clients import emulator_url
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import ServiceError

#: On a request that names no location itself, this header tells the session which regional endpoint to use.
LOCATION_HEADER = "x-dataplex-lineage-location"


class BigQuerySession(AuthorizedSession):
    """Sends the requests of Google's client."""

    def __init__(self, connection: ApiSession, credentials: Credentials) -> None:
        super().__init__(credentials)  # type: ignore[no-untyped-call]
        self._connection = connection
        self._is_regional = connection.settings.endpoint == "regional"
        self._locations = connection.settings.location or ("",)
        self._dataset_locations: dict[tuple[str, str], str] = {}

    def request(self, method: str, url: str, data: Any = None, headers: Any = None, **options: Any) -> Response:  # type: ignore[override]
        """Send one request, and raise if the reply does not have the shape of its method."""
        parts, headers = urlsplit(url), dict(headers or {})
        project, *path = map(unquote, parts.path.partition("/projects/")[2].split("/"))
        query, location = dict(parse_qsl(parts.query)), headers.pop(LOCATION_HEADER, None)
        if not self._is_regional:
            location = None
        elif path[0] == "datasets" and len(path) > 1:
            location = location or self._locate(url, project, path[1], options.get("timeout"))
        else:
            body = json.loads(data or "{}")
            named = body.get("jobReference", body).get("location")
            location = location or query.get("location") or named or self._locations[0]
        response = self._send(location, method, url, data, headers, **options)
        check_reply(method, path, "pageToken" not in query, response.status_code, response.content)
        return response

    def _send(
        self, location: str | None, method: str, url: str, data: Any, headers: dict[str, str], **options: Any
    ) -> Response:
        if location is not None:
            host = urlsplit(self._connection.service_url("bigquery", location)).netloc
            if emulator_url():  # One emulator serves every endpoint, and tells them apart by name.
                headers = headers | {"Host": host}
            else:
                url = urlsplit(url)._replace(netloc=host).geturl()
        response: Response = super().request(method, url, data, headers, **options)  # type: ignore[no-untyped-call]
        return response

    def _locate(self, url: str, project: str, dataset: str, timeout: float | None) -> str:
        """Find the location whose endpoint serves a dataset.

        A regional endpoint sees only its own location, so its "not found" does not prove that the dataset is gone.
        """
        if known := self._dataset_locations.get((project, dataset)):
            return known
        url = f"{url.partition('/datasets/')[0]}/datasets/{dataset}"
        failed = None
        for location in self._locations:
            response = self._send(location, "GET", url, None, {}, timeout=timeout)
            if response.ok:
                check_reply("GET", ["datasets", dataset], True, response.status_code, response.content)
                return self._dataset_locations.setdefault((project, dataset), location)
            if response.status_code not in (400, 404):
                failed = location
        if failed:  # Send the request there, so that the caller gets the real error.
            return failed
        raise ServiceError(
            f"No regional endpoint in {', '.join(self._locations)} serves the dataset {project}.{dataset}.",
            "Add the dataset's location to the setting location.",
        )
