"""Keeps a spool's entries in Cloud Storage. Google's client takes too long to import in a task's fork."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from datetime import datetime
from urllib.parse import quote, urlencode

from airflow_dataplex_lineage.api.connection import Connection, universe
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.pacing import Pacer
from airflow_dataplex_lineage.api.retry import with_retries
from airflow_dataplex_lineage.delivery.folder import Stored
from airflow_dataplex_lineage.errors import InputError, ServiceError

EMULATOR_VARIABLE = "STORAGE_EMULATOR_HOST"


class Bucket:
    """Objects under ``gs://bucket/prefix``, with the methods of a folder. Failures raise :class:`ServiceError`."""

    def __init__(self, url: str, connection: Connection) -> None:
        self.where = url.rstrip("/")
        self._bucket, _, prefix = self.where.removeprefix("gs://").partition("/")
        if not url.removeprefix("gs://").partition("/")[0]:
            raise InputError(f"The spool {url!r} names no bucket. Give a URL such as gs://my-bucket/spool.")
        self._prefix = f"{prefix}/" if prefix else ""
        self._objects = f"/storage/v1/b/{quote(self._bucket, safe='')}/o"
        self._connection = connection
        self._emulator = os.environ.get(EMULATOR_VARIABLE, "").rstrip("/")

    def put(self, name: str, data: bytes, deadline: Deadline) -> None:
        """Write an object."""
        query = urlencode({"uploadType": "media", "name": self._prefix + name, "fields": "name"})
        self._call("POST", f"/upload{self._objects}?{query}", deadline, data)

    def get(self, name: str, deadline: Deadline) -> bytes | None:
        """Read an object, or return ``None`` if it has gone."""
        return self._on_object("GET", name, "?alt=media", deadline)

    def delete(self, name: str, deadline: Deadline) -> None:
        """Remove an object, if it is still there."""
        self._on_object("DELETE", name, "", deadline)

    def scan(self, area: str, deadline: Deadline, shard: str = "") -> Iterator[Stored]:
        """Yield the objects of an area, or of one shard of it, in order."""
        query = {"prefix": f"{self._prefix}{area}/{shard}", "fields": "items(name,size,timeCreated),nextPageToken"}
        while True:
            answer = self._call("GET", f"{self._objects}?{urlencode(query)}", deadline)
            try:
                page = json.loads(answer)
            except ValueError:
                raise self._no_answer("the listing is not JSON") from None
            for item in page.get("items", ()):
                saved = datetime.fromisoformat(item["timeCreated"]).timestamp()
                yield Stored(item["name"].removeprefix(self._prefix), int(item["size"]), saved)
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def _on_object(self, verb: str, name: str, query: str, deadline: Deadline) -> bytes | None:
        try:
            return self._call(verb, f"{self._objects}/{quote(self._prefix + name, safe='')}{query}", deadline)
        except ServiceError as error:
            if error.status == 404:
                return None
            raise

    def _call(self, verb: str, path: str, deadline: Deadline, body: bytes | None = None) -> bytes:
        host = self._emulator or f"https://storage.{universe()}"
        host = host if "://" in host else f"http://{host}"

        def attempt(timeout: float) -> bytes:
            headers = {"Content-Type": "application/x-ndjson"} if body else {}
            try:
                limit = deadline.within(timeout)
                status, answer, _ = self._connection.request(
                    verb, host + path, body, headers, limit, emulated=bool(self._emulator)
                )
            except OSError as error:
                raise self._no_answer(error) from error
            if status >= 300:
                raise self._refusal(status)
            return answer

        return with_retries(attempt, deadline, self._connection.shared(("pacer", self._bucket), lambda: Pacer(None)))

    def _no_answer(self, cause: object) -> ServiceError:
        said = f"Cloud Storage did not answer for {self.where}: {cause}."
        return ServiceError(said, "Check the network, then try again.", transient=True)

    def _refusal(self, status: int) -> ServiceError:
        transient = status in (408, 429) or status >= 500
        remedy = f"Check that the bucket exists, and grant roles/storage.objectUser on gs://{self._bucket}."
        cause = f"Cloud Storage answered HTTP {status} for {self.where}."
        return ServiceError(cause, "Try again later." if transient else remedy, status=status, transient=transient)
