"""Every method of the Data Lineage API, each with a deadline, retries with jitter, and paging."""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from airflow_dataplex_lineage.api import replies, rest, streaming
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.http import USER_AGENT
from airflow_dataplex_lineage.api.links import Direction, Entity, Link, Stream, read_link
from airflow_dataplex_lineage.api.retry import CALL_TIMEOUT
from airflow_dataplex_lineage.api.session import ApiSession, parent_path
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.names import parse_target
from airflow_dataplex_lineage.settings import missing_setting

if TYPE_CHECKING:
    from google.cloud.datacatalog_lineage_v1 import LineageClient, LineageEvent, Process, ProcessLinks, Run

T = TypeVar("T")

PAGE_SIZE = 100
MAX_LINKS_PER_EVENT = 100
_RESOURCE = re.compile(r"projects/[^/]+/locations/[^/]+(?:/(?:processes|runs|lineageEvents|operations)/[\w:.-]+)*")
_OPERATION = {"name": str, "done": bool, "error": dict}

Timeout = float | Deadline
"""Seconds for a call and its retries, or a deadline shared with other work. Each page is one call."""


class LineageApi:
    """The service's methods under their own names. Messages are Google's types or dicts of the same shape.

    ``project_id`` and ``location`` default to the settings. Failures raise :class:`ServiceError`.
    """

    def __init__(self, connection: ApiSession) -> None:
        self._connection = connection

    @property
    def connection(self) -> ApiSession:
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
        from google.api_core.gapic_v1.client_info import ClientInfo
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.datacatalog_lineage_v1 import LineageClient

        connection, url = self.connection, self.connection.url(self.parent(location=location))
        credentials = AnonymousCredentials() if connection.emulator_host else connection.credentials(_deadline(timeout))
        return LineageClient(
            credentials=credentials,
            transport="rest",
            client_options={"api_endpoint": url},
            client_info=ClientInfo(user_agent=USER_AGENT),
        )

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
        return rest.send_event(self.connection, parent, body, request_id or str(uuid.uuid4()), _deadline(timeout))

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
        process: Process = self._get("process", name, timeout)
        return process

    def list_processes(
        self, *, project_id: str | None = None, location: str | None = None, timeout: Timeout = CALL_TIMEOUT
    ) -> Iterator[Process]:
        """Yield every process."""
        return self._list("process", self.parent(project_id, location), timeout)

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
        run: Run = self._get("run", name, timeout)
        return run

    def list_runs(self, process: str, *, timeout: Timeout = CALL_TIMEOUT) -> Iterator[Run]:
        """Yield every run of the named process."""
        return self._list("run", process, timeout)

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
        event: LineageEvent = self._get("lineage_event", name, timeout)
        return event

    def list_lineage_events(self, run: str, *, timeout: Timeout = CALL_TIMEOUT) -> Iterator[LineageEvent]:
        """Yield every lineage event of the named run."""
        return self._list("lineage_event", run, timeout)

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
        entities = [entity.as_json() for entity in self._entities(wanted)]
        criteria = {end: entities[0]} if len(entities) == 1 else {f"{end}s": {"entities": entities}}
        return self._paged("search_links", self.parent(project_id, location), criteria, "links", read_link, timeout)

    def batch_search_link_processes(
        self,
        links: Sequence[str],
        *,
        project_id: str | None = None,
        location: str | None = None,
        timeout: Timeout = CALL_TIMEOUT,
    ) -> Iterator[ProcessLinks]:
        """Yield the processes behind any number of links, given by resource name."""
        parent, read = self.parent(project_id, location), _reader("process_links", "process")
        for start in range(0, len(links), PAGE_SIZE):
            batch = {"links": list(links[start : start + PAGE_SIZE])}
            yield from self._paged("batch_search_link_processes", parent, batch, "processLinks", read, timeout)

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
        """Read names in any form. An :class:`Entity` is used exactly as given."""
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
        query = {"requestId": request_id or str(uuid.uuid4())}
        return self._call(f"create_{kind}", parent, _reader(kind), timeout, _encode(kind, message), query)

    def _update(self, kind: str, message: Any, allow_missing: bool, timeout: Timeout) -> Any:
        name = message.get("name", "") if isinstance(message, Mapping) else message.name
        query = {"allowMissing": "true"} if allow_missing else {}
        return self._call(f"update_{kind}", name, _reader(kind), timeout, _encode(kind, message), query)

    def _get(self, kind: str, name: str, timeout: Timeout) -> Any:
        return self._call(f"get_{kind}", name, _reader(kind), timeout)

    def _delete(self, kind: str, name: str, allow_missing: bool, timeout: Timeout) -> None:
        def read(reply: object) -> dict[str, Any]:
            if kind == "lineage_event":  # It is deleted at once, and the reply is empty.
                return replies.checked(reply, {}) | {"done": True}
            operation = replies.checked(reply, _OPERATION)
            if not _RESOURCE.fullmatch(operation.get("name", "")):
                raise ValueError("it is no operation")
            return operation

        deadline = _deadline(timeout)
        if not allow_missing:  # Asked separately, since a retry after a lost reply finds it missing too.
            self._get(kind, name, deadline)
        operation = self._call(f"delete_{kind}", name, read, deadline, query={"allowMissing": "true"})
        while not operation.get("done"):
            time.sleep(min(0.2, deadline.left()))
            operation = self._call("get_operation", operation["name"], read, deadline)
        if "error" in operation:
            cause = f"Deleting {name} failed: {operation['error'].get('message')}."
            raise ServiceError(cause, "Try again.", transient=True)

    def _list(self, kind: str, parent: str, timeout: Timeout) -> Iterator[Any]:
        method = "list_processes" if kind == "process" else f"list_{kind}s"
        return self._paged(method, parent, None, rest.collection(kind), _reader(kind), timeout)

    def _paged(
        self,
        method: str,
        parent: str,
        criteria: Mapping[str, object] | None,
        field: str,
        read_item: Callable[[Any], T],
        timeout: Timeout,
    ) -> Iterator[T]:
        """Yield the items in ``field`` of every page. A search has ``criteria``, and a listing has none."""
        tokens: set[str] = set()

        def read(reply: object) -> tuple[list[T], str]:
            page = replies.checked(reply, {field: list, "nextPageToken": str})
            if page.get("nextPageToken") in tokens:
                raise ValueError("it leads back to an earlier page")
            return [read_item(item) for item in page.get(field, ())], page.get("nextPageToken", "")

        paging: dict[str, object] = {"pageSize": PAGE_SIZE}
        while True:  # An empty page may still carry a token.
            body = None if criteria is None else json.dumps({**criteria, **paging}).encode()
            items, token = self._call(method, parent, read, timeout, body, None if body else paging)
            yield from items
            if not token:
                return
            tokens.add(token)
            paging["pageToken"] = token

    def _call(
        self,
        method: str,
        resource: str,
        read: Callable[[Any], T],
        timeout: Timeout,
        body: bytes | None = None,
        query: Mapping[str, object] | None = None,
    ) -> T:
        if not _RESOURCE.fullmatch(resource):
            raise InputError(f"{resource!r} is not a resource name like projects/P/locations/L/processes/ID.")
        return rest.call(self.connection, method, resource, read, _deadline(timeout), body=body, query=query)


def _deadline(timeout: Timeout) -> Deadline:
    return timeout.within(CALL_TIMEOUT) if isinstance(timeout, Deadline) else Deadline(timeout)


def _message_class(kind: str) -> Any:
    from google.cloud import datacatalog_lineage_v1  # It takes 0.2 s, and searches and events do not need it.

    return getattr(datacatalog_lineage_v1, kind.title().replace("_", ""))


def _encode(kind: str, message: object) -> bytes:
    from google.protobuf import json_format

    wrapper = _message_class(kind)
    raw = wrapper.pb(wrapper(dict(message) if isinstance(message, Mapping) else message))
    return json.dumps(json_format.MessageToDict(raw, use_integers_for_enums=True)).encode()


def _reader(kind: str, key: str = "name") -> Callable[[object], Any]:
    """Return a function that turns JSON into Google's message of this kind, which must have the field ``key``."""

    def read(value: object) -> Any:
        from google.protobuf import json_format

        wrapper, fields = _message_class(kind), replies.checked(value, {key: str}, required=[key])
        try:
            return wrapper.wrap(json_format.ParseDict(fields, wrapper.pb()(), ignore_unknown_fields=True))
        except json_format.ParseError as error:
            raise ValueError(str(error)) from error

    return read
