"""The endpoints, credentials and open connections that all calls to Google share."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.http import HttpClient, Response, without_proxy_password
from airflow_dataplex_lineage.api.identity import build_credentials
from airflow_dataplex_lineage.api.pacing import Pacer, documented_quota
from airflow_dataplex_lineage.errors import DataplexLineageError, InputError, ServiceError
from airflow_dataplex_lineage.settings import Settings, missing_setting, values

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

EMULATOR_VARIABLE = "DATAPLEX_LINEAGE_EMULATOR_HOST"


def parent_path(project: object, location: object) -> str:
    """Build ``projects/P/locations/L``. The service reports a bad one as a missing method, so check it here."""
    try:
        return f"projects/{values.project(project)}/locations/{values.location(location)}"
    except ValueError as error:
        raise InputError(f"Cannot use project {project!r} with location {location!r}. {error}") from None


def universe() -> str:
    """Return the domain under which Google's APIs are served."""
    return os.environ.get("GOOGLE_CLOUD_UNIVERSE_DOMAIN") or "googleapis.com"


def _emulator_host() -> str:
    given = os.environ.get(EMULATOR_VARIABLE, "")
    host = given.strip().removeprefix("http://").rstrip("/")
    if host and (host.isdigit() or not re.fullmatch(r"([\w.-]+|\[[\w:]+\])(:\d{1,5})?", host)):
        raise InputError(f"Cannot use {EMULATOR_VARIABLE}={given!r}. Give host:port, such as 127.0.0.1:9070.")
    return host


class ApiSession:
    """The endpoint, credentials and pacing that calls share. It is lazy, thread-safe, and starts afresh in a fork.

    :param find_credentials: Called when credentials are first needed, and again after they were rejected.
        Default: Google's default credentials.
    """

    def __init__(self, settings: Settings, find_credentials: Callable[[], Credentials] | None = None) -> None:
        self.settings = settings
        self.emulator_host = _emulator_host()
        self._find_credentials = find_credentials or (
            lambda: build_credentials(settings.impersonation_chain, settings.quota_project_id)
        )
        self._credentials: Credentials | None = None
        self._per_process: dict[tuple[int, object], Any] = {}

    def shared(self, key: object, build: Callable[[], Any]) -> Any:
        """Return this process's one instance of something that must not cross a fork, such as a lock or a pool."""
        slot = (os.getpid(), key)
        return self._per_process[slot] if slot in self._per_process else self._per_process.setdefault(slot, build())

    def service_url(self, service: str, location: str | None) -> str:
        """Return the scheme and host of a Google API, such as ``storage``. ``endpoint = regional`` applies to all."""
        if self.settings.endpoint != "regional":
            return f"https://{service}.{universe()}"
        if not location:
            raise missing_setting("location", "--location")
        return f"https://{service}.{location.lower()}.rep.{universe()}"

    def url(self, resource: str) -> str:
        """Return the scheme and host of the Data Lineage API for a ``projects/P/locations/L...`` resource."""
        if self.emulator_host:
            return f"http://{self.emulator_host}"
        endpoint = self.settings.endpoint
        if not endpoint or endpoint == "regional":
            return self.service_url("datalineage", resource.split("/")[3])
        return endpoint.rstrip("/") if "://" in endpoint else f"https://{endpoint}"

    def pacer(self, bucket: str, resource: str) -> Pacer:
        """Return the pacer of one quota bucket in the resource's project and location."""
        _, project, _, location = resource.split("/")[:4]
        # An emulator has no quota until it says so, and the streaming search has no documented one.
        unpaced = self.emulator_host or bucket == "stream"
        quota = self.settings.requests_per_minute or (None if unpaced else documented_quota(bucket, location))
        pacer: Pacer = self.shared((bucket, project, location), lambda: Pacer(quota))
        return pacer

    def credentials(self, deadline: Deadline) -> Credentials:
        """Return credentials with a valid token. BigQuery and Cloud Storage calls use them too."""
        if (known := self._credentials) is not None and known.valid:
            return known
        return deadline.run(lambda: self._refreshed(deadline), "getting Google credentials")

    def headers(self, deadline: Deadline) -> dict[str, str]:
        """Return the headers that authorise a call. Anonymous credentials have none."""
        headers: dict[str, str] = {}
        if (credentials := self.credentials(deadline)).token:
            credentials.apply(headers)
        return headers

    def request(
        self, verb: str, url: str, body: bytes | None, headers: Mapping[str, str], deadline: Deadline, *, emulated: bool
    ) -> Response:
        """Make one authorised HTTP request. Without a whole response in time, raise ``OSError``.

        A token that is rejected is replaced once, as Google's clients do: it may have been revoked before its time.

        :param emulated: The URL is a local emulator's, which gets no credentials and is not reached through a proxy.
        """
        http = self._http(emulated)
        login = {} if emulated else self.headers(deadline)
        response = http.request(verb, url, body, {**headers, **login}, deadline)
        if response.status != 401 or not login:
            return response
        known = self._credentials
        if known is not None and login["authorization"] == f"Bearer {known.token}":  # Else another thread replaced it.
            self._credentials = None
        return http.request(verb, url, body, {**headers, **self.headers(deadline)}, deadline)

    def _http(self, emulated: bool) -> HttpClient:
        http: HttpClient = self.shared(("http", emulated), lambda: HttpClient(use_proxy=not emulated))
        return http

    def _token_transport(self, credentials: Credentials, deadline: Deadline) -> Any:
        """Return what google-auth fetches a token with. For a key it is our client, so the CAs load once."""
        from google.auth.exceptions import TransportError

        from airflow_dataplex_lineage.api.key_credentials import KeyCredentials

        if not isinstance(credentials, KeyCredentials):
            from google.auth.transport.requests import Request

            return Request()

        def request(url: str, method: str, body: bytes, headers: Mapping[str, str], **options: object) -> Response:
            try:
                return self._http(False).request(method, url, body, headers, deadline)
            except TimeoutError:
                raise deadline.missed("getting Google credentials") from None
            except OSError as error:
                raise TransportError(error) from error

        return request

    def _refreshed(self, deadline: Deadline) -> Credentials:
        from google.auth import exceptions

        lock = self.shared("credentials", threading.Lock)
        if not lock.acquire(timeout=deadline.left()):
            raise deadline.missed("getting Google credentials")
        try:
            # Kept only if they work, so that a long-lived process notices a key that has been replaced.
            found, self._credentials = self._credentials or self._find_credentials(), None
            if not found.valid:
                found.refresh(self._token_transport(found, deadline))
            self._credentials = found
            return found
        except DataplexLineageError:
            raise
        except Exception as error:  # Hooks, secret backends and key files each raise their own kinds.
            raise ServiceError(
                f"Cannot get Google credentials: {without_proxy_password(str(error))}",
                "Check gcp_conn_id and impersonation_chain, or the default credentials of this machine.",
                reason="CREDENTIALS",
                transient=isinstance(error, exceptions.TransportError) or getattr(error, "retryable", False),
            ) from None
        finally:
            lock.release()
