"""Every method of the Data Lineage API, each with a deadline, retries with jitter, and paging."""

from __future__ import annotations

import json
import re
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.api import failures, streaming, wire
from airflow_dataplex_lineage.api.connection import Connection, parent_path
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Direction, Entity, Link, Stream
from airflow_dataplex_lineage.api.retry import CALL_TIMEOUT, with_retries
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.names import parse_target
from airflow_dataplex_lineage.settings import missing_setting

if TYPE_CHECKING:
    from google.cloud.datacatalog_lineage_v1 import LineageClient, LineageEvent, Process, ProcessLinks, Run

PAGE_SIZE = 100
MAX_LINKS_PER_EVENT = 100
_RESOURCE = re.compile(r"projects/[^/]+/locations/[^/]+(?:/(?:processes|runs|lineageEvents|operations)/[\w:.-]+)*")
_READS = ("get", "list", "search", "batch_search")

Timeout = float | Deadline
"""Seconds for a call and its retries, or a deadline shared with other work. Each page is one call."""


class LineageApi:
    """The service's methods under their own names. Messages are Google's types or dicts of the same shape.

    ``project_id`` and ``location`` default to the settings. Failures raise :class:`ServiceError`.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def connection(self) -> Connection:
        """The endpoint, credentials and settings in use."""
        return self._connection

    def parent(self, project_id: str | None = None, location: str | None = None) -> str:
        """Return ``projects/P/locations/L``."""
        settings = self.connection.settings
        if not (project_id or settings.project_id):
            raise missing_setting("project_id", "--project")
        if not (location or settings.location):
            raise missing_setting("location", "--location")
        return parent_path(project_id or settings.project_id, location or settings.location[0])

    def get_client(self, location: str | None = None, *, timeout: Timeout = CALL_TIMEOUT) -> LineageClient:
        """Return Google's own client, over REST. It has no default timeout or retry."""
        return self._client(self.parent(location=location), _deadline(timeout))

    def process_open_lineage_run_event(
        self,
        event: Mapping[str, Any],
        *,
        request_id: str | None = None,
        project_id: str | None = None,
        location: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> dict[str, Any]:
        """Send one run event exactly as it is, and return the names of its process, run and lineage events."""
        parent, body = self.parent(project_id, location), json.dumps(event).encode()
        return wire.send_event(self.connection, parent, body, request_id or str(uuid.uuid4()), _deadline(timeout))

    def create_process(
        self,
        process: Process | Mapping[str, Any],
        *,
        request_id: str | None = None,
        project_id: str | None = None,
        location: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> Process:
        """Create a process."""
        created: Process = self._create("process", self.parent(project_id, location), process, request_id, timeout)
        return created

    def update_process(
        self, process: Process | Mapping[str, Any], *, allow_missing: bool = False, timeout: Timeout = CALL_TIMEOUT
    ) -> Process:
        """Replace a whole process. ``allow_missing`` creates it if need be."""
        updated: Process = self._update("process", process, allow_missing, timeout)
        return updated

    def get_process(self, name: str, *, timeout: Timeout = CALL_TIMEOUT) -> Process:
        """Read a process by its resource name."""
        process: Process = self._call("get_process", name, {"name": name}, timeout)
        return process

    def list_processes(
        self, *, project_id: str | None = None, location: str | None = None, timeout: Timeout = CALL_TIMEOUT
    ) -> Iterator[Process]:
        """Yield every process."""
        return self._list("processes", self.parent(project_id, location), timeout)

    def delete_process(self, name: str, *, allow_missing: bool = False, timeout: Timeout = CALL_TIMEOUT) -> None:
        """Delete a process with its runs and links, and wait until that is done."""
        self._delete("process", name, allow_missing, timeout)

    def create_run(
        self,
        process: str,
        run: Run | Mapping[str, Any],
        *,
        request_id: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> Run:
        """Create a run of the named process."""
        created: Run = self._create("run", process, run, request_id, timeout)
        return created

    def update_run(
        self, run: Run | Mapping[str, Any], *, allow_missing: bool = False, timeout: Timeout = CALL_TIMEOUT
    ) -> Run:
        """Replace a whole run. ``allow_missing`` creates it if need be."""
        updated: Run = self._update("run", run, allow_missing, timeout)
        return updated

    def get_run(self, name: str, *, timeout: Timeout = CALL_TIMEOUT) -> Run:
        """Read a run by its resource name."""
        run: Run = self._call("get_run", name, {"name": name}, timeout)
        return run

    def list_runs(self, process: str, *, timeout: Timeout = CALL_TIMEOUT) -> Iterator[Run]:
        """Yield every run of the named process."""
        return self._list("runs", process, timeout)

    def delete_run(self, name: str, *, allow_missing: bool = False, timeout: Timeout = CALL_TIMEOUT) -> None:
        """Delete a run with its links, and wait until that is done."""
        self._delete("run", name, allow_missing, timeout)

    def create_lineage_event(
        self,
        run: str,
        lineage_event: LineageEvent | Mapping[str, Any],
        *,
        request_id: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> LineageEvent:
        """Record up to 100 links under the named run."""
        created: LineageEvent = self._create("lineage_event", run, lineage_event, request_id, timeout)
        return created

    def get_lineage_event(self, name: str, *, timeout: Timeout = CALL_TIMEOUT) -> LineageEvent:
        """Read a lineage event by its resource name."""
        event: LineageEvent = self._call("get_lineage_event", name, {"name": name}, timeout)
        return event

    def list_lineage_events(self, run: str, *, timeout: Timeout = CALL_TIMEOUT) -> Iterator[LineageEvent]:
        """Yield every lineage event of the named run."""
        return self._list("lineage_events", run, timeout)

    def delete_lineage_event(self, name: str, *, allow_missing: bool = False, timeout: Timeout = CALL_TIMEOUT) -> None:
        """Delete a lineage event."""
        self._delete("lineage_event", name, allow_missing, timeout)

    def search_links(
        self,
        *,
        source: object = None,
        target: object = None,
        project_id: str | None = None,
        location: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> Iterator[Link]:
        """Yield the links that leave ``source``, or that reach ``target``: one hop, in one location.

        Either is a name in any accepted form, or a list of up to 20 columns of one table.
        """
        if (source is None) == (target is None):
            raise InputError("Give either source= (to search downstream) or target= (to search upstream).")
        end, wanted = ("source", source) if target is None else ("target", target)
        entities = [{"fully_qualified_name": name, "field": list(field)} for name, field in self._entities(wanted)]
        criteria = {end: entities[0]} if len(entities) == 1 else {f"{end}s": {"entities": entities}}
        pages = self._pages("search_links", self.parent(project_id, location), criteria, timeout)
        # The raw messages are ten times faster to read than their wrappers.
        return (_link(link) for page in pages for link in type(page).pb(page).links)

    def batch_search_link_processes(
        self,
        links: Sequence[str],
        *,
        project_id: str | None = None,
        location: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> Iterator[ProcessLinks]:
        """Yield the processes behind any number of links, given by resource name."""
        parent = self.parent(project_id, location)
        for start in range(0, len(links), PAGE_SIZE):
            batch = {"links": list(links[start : start + PAGE_SIZE])}
            for page in self._pages("batch_search_link_processes", parent, batch, timeout):
                yield from page.process_links

    def search_lineage_streaming(
        self,
        roots: object,
        *,
        direction: Direction = "downstream",
        locations: Sequence[str] | None = None,
        max_depth: int = streaming.MAX_DEPTH,
        max_results: int = streaming.MAX_RESULTS,
        processes_per_link: int = 0,
        since: datetime | None = None,
        project_id: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> Stream:
        """Make one breadth-first search from up to 20 names. The service does not say when a limit cuts it."""
        if direction not in ("downstream", "upstream"):
            raise InputError(f"Cannot search in the direction {direction!r}. Choose downstream or upstream.")
        places = [place.lower() for place in locations or self.connection.settings.location]
        return streaming.search(
            self.connection,
            self.parent(project_id, places[0] if places else None),
            self._entities(roots),
            direction=direction,
            locations=places,
            deadline=_deadline(timeout),
            max_depth=max_depth,
            max_results=max_results,
            processes_per_link=processes_per_link,
            since=since,
        )

    def _entities(self, names: object) -> list[Entity]:
        """Read names in any form. An :class:`Entity` is taken to the letter."""
        settings = self.connection.settings
        entities = []
        for name in names if isinstance(names, list) or type(names) is tuple else [names]:
            if not isinstance(name, Entity):
                found = parse_target(name, project=settings.project_id, aliases=settings.namespace_aliases)
                name = Entity(found.name, found.field)
            entities.append(name)
        if not 0 < len(entities) <= streaming.MAX_ROOTS:
            raise InputError(f"One search takes 1 to {streaming.MAX_ROOTS} names, not {len(entities)}. Use trace().")
        return entities

    def _create(self, kind: str, parent: str, message: object, request_id: str | None, timeout: Timeout) -> Any:
        # Every attempt carries the same id, so one whose reply was lost is not applied twice.
        request = {"parent": parent, kind: message, "request_id": request_id or str(uuid.uuid4())}
        return self._call(f"create_{kind}", parent, request, timeout)

    def _update(self, kind: str, message: Any, allow_missing: bool, timeout: Timeout) -> Any:
        name = message.get("name", "") if isinstance(message, Mapping) else message.name
        return self._call(f"update_{kind}", name, {kind: message, "allow_missing": allow_missing}, timeout)

    def _delete(self, kind: str, name: str, allow_missing: bool, timeout: Timeout) -> None:
        deadline = _deadline(timeout)
        if not allow_missing:  # Asked apart, since a retry after a lost reply finds it missing too.
            self._call(f"get_{kind}", name, {"name": name}, deadline)
        started = self._call(f"delete_{kind}", name, {"name": name, "allow_missing": True}, deadline)
        operation = started and started.operation
        while operation and not operation.done:
            time.sleep(min(0.2, deadline.left()))
            operation = self._call("get_operation", name, {"name": operation.name}, deadline)
        if operation and operation.error.code:
            raise ServiceError(f"Deleting {name} failed: {operation.error.message}.", "Try again.", transient=True)

    def _list(self, kind: str, parent: str, timeout: Timeout) -> Iterator[Any]:
        return (item for page in self._pages(f"list_{kind}", parent, {}, timeout) for item in getattr(page, kind))

    def _pages(self, method: str, parent: str, criteria: Mapping[str, object], timeout: Timeout) -> Iterator[Any]:
        token = ""
        while True:  # An empty page may still carry a token.
            request = {"parent": parent, "page_size": PAGE_SIZE, "page_token": token, **criteria}
            # Google's pager would fetch later pages with no retry, so take only the one that it holds.
            page = next(iter(self._call(method, parent, request, timeout).pages))
            yield page
            if not (token := page.next_page_token):
                return

    def _call(self, method: str, resource: str, request: Mapping[str, object], timeout: Timeout) -> Any:
        import requests
        from google.api_core.exceptions import GoogleAPICallError
        from google.auth.exceptions import GoogleAuthError
        from google.protobuf.json_format import ParseError

        if not _RESOURCE.fullmatch(resource):
            raise InputError(f"{resource!r} is not a resource name like projects/P/locations/L/processes/ID.")
        deadline = _deadline(timeout)

        def attempt(seconds: float) -> Any:
            call = getattr(self._client(resource, deadline), method)
            try:
                return call(request=dict(request), timeout=seconds, retry=None)
            except GoogleAPICallError as error:
                raise failures.refusal(error.response.status_code, error.response.content, method, resource) from error
            except (requests.RequestException, GoogleAuthError, ParseError) as error:
                raise failures.no_answer(error, method, resource) from error

        bucket = "reads" if method.startswith(_READS) else "writes"
        return with_retries(attempt, deadline, self.connection.pacer(bucket, resource))

    def _client(self, resource: str, deadline: Deadline) -> LineageClient:
        from google.api_core.gapic_v1.client_info import ClientInfo
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.datacatalog_lineage_v1 import LineageClient

        connection = self.connection
        credentials = AnonymousCredentials() if connection.emulator_host else connection.credentials(deadline)
        url = connection.url(resource)
        # A client wraps one `requests` session, which is not promised to be safe between threads.
        clients: dict[str, LineageClient] = vars(connection.shared("clients", threading.local))
        if url not in clients:
            clients[url] = LineageClient(
                credentials=credentials,
                transport="rest",
                client_options={"api_endpoint": url},
                client_info=ClientInfo(user_agent=wire.USER_AGENT),
            )
        return clients[url]


def _deadline(timeout: Timeout) -> Deadline:
    return timeout.within(CALL_TIMEOUT) if isinstance(timeout, Deadline) else Deadline(timeout)


def _link(link: Any) -> Link:
    seen = link.end_time if link.HasField("end_time") else link.start_time if link.HasField("start_time") else None
    return Link(
        link.source.fully_qualified_name,
        link.target.fully_qualified_name,
        tuple(link.source.field),
        tuple(link.target.field),
        streaming.dependency_of([info.dependency_type for info in link.dependency_info]),
        None if seen is None else seen.ToDatetime(UTC),
        name=link.name,
    )
