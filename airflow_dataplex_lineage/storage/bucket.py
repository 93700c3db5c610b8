"""Storage in Cloud Storage, through its JSON API. Google's client takes too long to import for every event."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote, urlencode

from airflow_dataplex_lineage.api import replies
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.http import Response
from airflow_dataplex_lineage.api.pacing import Pacer
from airflow_dataplex_lineage.api.retry import with_retries
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.settings import sources
from airflow_dataplex_lineage.storage.base import StoredFile

T = TypeVar("T")

EMULATOR_VARIABLE = "STORAGE_EMULATOR_HOST"
_LISTING = {"kind": str, "items": list, "prefixes": list, "nextPageToken": str}
# So that a browser shows a report instead of downloading it.
_CONTENT_TYPES = {"html": "text/html; charset=utf-8", "json": "application/json", "jsonl": "application/x-ndjson"}


class Bucket:
    """A :class:`Storage` for the objects under ``gs://bucket/prefix``."""

    is_remote = True

    def __init__(self, url: str, connection: ApiSession) -> None:
        self.where = url.rstrip("/")
        self._bucket, _, prefix = self.where.removeprefix("gs://").partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._objects = f"/storage/v1/b/{quote(self._bucket, safe='')}/o"
        self._connection = connection
        emulator = os.environ.get(EMULATOR_VARIABLE, "").rstrip("/")
        self._emulator = emulator if not emulator or "://" in emulator else f"http://{emulator}"

    def read(self, name: str, deadline: Deadline) -> bytes | None:
        return self._on_object("GET", name, "?alt=media", bytes, deadline)

    def write(self, name: str, data: bytes, deadline: Deadline) -> None:
        self._upload(name, data, {}, deadline)

    def create(self, name: str, data: bytes, deadline: Deadline) -> bool:
        try:
            self._upload(name, data, {"ifGenerationMatch": "0"}, deadline)
        except ServiceError as error:
            if error.status != 412:
                raise
            return self.read(name, deadline) == data  # It may be our own, from an attempt whose reply was lost.
        return True

    def flush(self, name: str, deadline: Deadline) -> None:
        pass

    def delete(self, name: str, deadline: Deadline) -> None:
        self._on_object("DELETE", name, "", lambda body: replies.checked(replies.parse(body or b"{}"), {}), deadline)

    def list(self, prefix: str, deadline: Deadline) -> Iterator[StoredFile]:
        query = {"prefix": self._prefix + prefix, "fields": "items(name,size,timeCreated),nextPageToken"}

        def read_page(body: bytes) -> tuple[tuple[StoredFile, ...], str]:
            page = replies.checked(replies.parse(body), _LISTING)
            if page.get("kind", "storage#objects") != "storage#objects":
                raise ValueError("it is no listing of objects")
            return tuple(map(self._stored_file, page.get("items", ()))), page.get("nextPageToken", "")

        while True:
            files, query["pageToken"] = self._call("GET", f"{self._objects}?{urlencode(query)}", read_page, deadline)
            yield from files
            if not query["pageToken"]:
                return

    def _stored_file(self, item: dict[str, str]) -> StoredFile:
        # Writing an object makes a new generation, so its time of creation is when its content last changed.
        modified = datetime.fromisoformat(item["timeCreated"]).timestamp()
        return StoredFile(item["name"].removeprefix(self._prefix), int(item["size"]), modified)

    def _upload(self, name: str, data: bytes, conditions: dict[str, str], deadline: Deadline) -> None:
        def check(body: bytes) -> None:
            if replies.checked(replies.parse(body), {"name": str}).get("name") != self._prefix + name:
                raise ValueError("it does not name the object that was sent")

        query = urlencode({"uploadType": "media", "name": self._prefix + name, "fields": "name", **conditions})
        headers = {"Content-Type": _CONTENT_TYPES.get(name.rpartition(".")[2], "application/octet-stream")}
        self._call("POST", f"/upload{self._objects}?{query}", check, deadline, data, headers)

    def _on_object(self, verb: str, name: str, query: str, read: Callable[[bytes], T], deadline: Deadline) -> T | None:
        try:
            return self._call(verb, f"{self._objects}/{quote(self._prefix + name, safe='')}{query}", read, deadline)
        except ServiceError as error:
            # Any other 404 may be a proxy's, or mean that the bucket is missing. A listing tells which.
            if error.status == 404 and (
                error.reason == "NO_SUCH_OBJECT" or all(file.name != name for file in self.list(name, deadline))
            ):
                return None
            raise

    def _call(
        self,
        verb: str,
        path: str,
        read: Callable[[bytes], T],
        deadline: Deadline,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        host: str = "",
    ) -> T:
        url = (host or self._emulator or self._host(deadline)) + path
        connection = self._connection

        def attempt(seconds: float) -> T:
            try:
                response = connection.request(
                    verb, url, body, headers or {}, deadline.within(seconds), emulated=bool(self._emulator)
                )
            except OSError as error:
                raise ServiceError(
                    f"Cloud Storage did not answer for {self.where}: {error}.",
                    "Check the network, then try again.",
                    reason="TIMEOUT" if isinstance(error, TimeoutError) else "",
                    transient=True,
                ) from error
            if response.status != 200 and (verb, response.status) != ("DELETE", 204):
                raise self._refusal(response)
            try:
                return read(response.data)
            except replies.MALFORMED as error:
                cause = f"The reply for {self.where} is not Cloud Storage's: {replies.describe(error)}."
                raise ServiceError(cause, "Check any proxy or gateway, then try again.", transient=True) from error

        pacer = connection.shared(("pacer", self._bucket), lambda: Pacer(None))
        return with_retries(attempt, deadline, pacer, f"using {self.where}")

    def _host(self, deadline: Deadline) -> str:
        """Return the endpoint. A regional one serves only its own location's buckets, so find the one that does."""
        connection = self._connection
        locations = filter(None, [sources.managed_airflow().get("location"), *connection.settings.location])
        hosts = [*dict.fromkeys(connection.service_url("storage", location) for location in locations)]
        if len(hosts) < 2:
            return hosts[0] if hosts else connection.service_url("storage", None)

        def find() -> str:
            probe = f"{self._objects}?{urlencode({'prefix': self._prefix, 'maxResults': 1, 'fields': 'kind'})}"
            for host in hosts[:-1]:
                try:
                    self._call("GET", probe, bytes, deadline, host=host)
                    return host
                except ServiceError as error:
                    if error.transient:
                        raise
            return hosts[-1]

        found: str = connection.shared(("storage host", self._bucket), find)
        return found

    def _refusal(self, response: Response) -> ServiceError:
        transient = response.status in (408, 429) or response.status >= 500
        remedy = f"Check that the bucket exists, and grant roles/storage.objectUser on gs://{self._bucket}."
        if self._connection.settings.endpoint == "regional":
            remedy += " With regional endpoints, location must include the bucket's."
        return ServiceError(
            f"Cloud Storage answered HTTP {response.status} for {self.where}.",
            "Try again later." if transient else remedy,
            status=response.status,
            reason="NO_SUCH_OBJECT" if b"No such object" in response.data else "",
            transient=transient,
            retry_after=response.retry_after,
        )
