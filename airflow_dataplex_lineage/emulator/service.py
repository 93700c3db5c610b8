"""Routes a request to its API method, injects the configured faults, and ignores a repeated request id."""

from __future__ import annotations

import collections
import logging
import random
import re
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from airflow_dataplex_lineage.emulator import ingestion, messages, resources, searches, wire
from airflow_dataplex_lineage.emulator.call import Call
from airflow_dataplex_lineage.emulator.faults import Faults
from airflow_dataplex_lineage.emulator.server import Reply, Request, Sleep
from airflow_dataplex_lineage.emulator.store import Store
from airflow_dataplex_lineage.emulator.wire import ApiError

_MAX_MESSAGE_BYTES = 5_000_000
_KEPT_REQUESTS = 10_000
_HANG_POLL_SECONDS = 0.02
# Calls a minute in one region. A multi-region gets half.
_QUOTAS = {"OpenLineage": 2000, "Read": 2000, "Write": 12_000}
_MULTI_REGIONS = ("us", "eu", "asia")
_NO_REPLY = Reply(0, b"", cut_at=0)
_URL = re.compile(
    r"/v1/(?P<path>projects/(?P<project>[^/]+)/locations/(?P<location>[^/:]+)(?P<rest>/.*?)?)"
    r"(?P<action>(?(rest):cancel|:\w+))?"
)


class _Method(NamedTuple):
    name: str
    permission: str
    run: Callable[[Call], Any]

    @property
    def bucket(self) -> str:
        if self.name == "ProcessOpenLineageRunEvent":
            return "OpenLineage"
        return "Write" if self.name.startswith(("Create", "Update", "Delete", "Cancel")) else "Read"


_METHODS = {
    "POST :processOpenLineageRunEvent": _Method(
        "ProcessOpenLineageRunEvent", "locations.processOpenLineageMessage", ingestion.process_run_event
    ),
    "POST :searchLinks": _Method("SearchLinks", "locations.searchLinks", searches.search_links),
    "POST :batchSearchLinkProcesses": _Method(
        "BatchSearchLinkProcesses", "locations.searchLinks", searches.search_link_processes
    ),
    "POST :searchLineageStreaming": _Method(
        "SearchLineageStreaming", "locations.searchLinks", searches.search_streaming
    ),
    "POST /processes": _Method("CreateProcess", "processes.create", resources.create),
    "GET /processes": _Method("ListProcesses", "processes.list", resources.list_page),
    "GET /processes/*": _Method("GetProcess", "processes.get", resources.get),
    "PATCH /processes/*": _Method("UpdateProcess", "processes.update", resources.update),
    "DELETE /processes/*": _Method("DeleteProcess", "processes.delete", resources.delete_with_operation),
    "POST /processes/*/runs": _Method("CreateRun", "runs.create", resources.create),
    "GET /processes/*/runs": _Method("ListRuns", "runs.list", resources.list_page),
    "GET /processes/*/runs/*": _Method("GetRun", "runs.get", resources.get),
    "PATCH /processes/*/runs/*": _Method("UpdateRun", "runs.update", resources.update),
    "DELETE /processes/*/runs/*": _Method("DeleteRun", "runs.delete", resources.delete_with_operation),
    "POST /processes/*/runs/*/lineageEvents": _Method("CreateLineageEvent", "events.create", resources.create),
    "GET /processes/*/runs/*/lineageEvents": _Method("ListLineageEvents", "events.list", resources.list_page),
    "GET /processes/*/runs/*/lineageEvents/*": _Method("GetLineageEvent", "events.get", resources.get),
    "DELETE /processes/*/runs/*/lineageEvents/*": _Method("DeleteLineageEvent", "events.delete", resources.delete),
    "GET /operations": _Method("ListOperations", "operations.list", resources.list_page),
    "GET /operations/*": _Method("GetOperation", "operations.get", resources.get),
    "DELETE /operations/*": _Method("DeleteOperation", "operations.delete", resources.delete),
    "POST /operations/*:cancel": _Method("CancelOperation", "operations.cancel", resources.cancel_operation),
}


class Service:
    """Answers the API's requests from any number of threads, and counts them.

    :ivar calls: Calls by RPC name, failed ones included.
    :ivar statuses: Replies by HTTP status, lost ones included.
    :ivar requests: The latest calls, kept only while ``record`` is set.
    :ivar accepted_events: OpenLineage events applied. A resend under the same request id counts once.
    """

    def __init__(self, store: Store, faults: Faults) -> None:
        self.faults = faults
        self.calls: collections.Counter[str] = collections.Counter()
        self.statuses: collections.Counter[int] = collections.Counter()
        self.requests: collections.deque[Request] = collections.deque(maxlen=_KEPT_REQUESTS)
        self.record = False
        self.accepted_events = 0
        self._store = store
        self._lock = threading.Lock()
        self._generators: dict[int, random.Random] = {}
        self._recent_calls: dict[tuple[str, ...], collections.deque[float]] = collections.defaultdict(collections.deque)

    def _answer(self, request: Request, sleep: Sleep) -> Reply:
        url = _URL.fullmatch(request.path)
        shape = url and re.sub(r"(/[^/]+)/[^/]+", r"\1/*", url["rest"] or "") + (url["action"] or "")
        method = _METHODS.get(f"{request.verb} {shape}")
        if not (url and method):
            return self._counted(Reply.of(ApiError("Method not found.", 404)))
        request.method = method.name
        with self._lock:
            self.calls[method.name] += 1
            if self.record:
                self.requests.append(request)
        while self.faults.hang:
            if not sleep(_HANG_POLL_SECONDS):
                return _NO_REPLY
        if self.faults.latency:
            sleep(self.faults.latency)  # A slow call is applied even if its caller has given up.
        reply = self._counted(self._reply(method, url, request))
        return _NO_REPLY if self._by_chance(self.faults.lost_reply_rate) else reply

    def _counted(self, reply: Reply) -> Reply:
        with self._lock:
            self.statuses[reply.status] += 1
        return reply

    def _random(self) -> float:
        if self.faults.seed not in self._generators:
            self._generators = {self.faults.seed: random.Random(self.faults.seed)}
        return next(iter(self._generators.values())).random()

    def _by_chance(self, rate: float) -> bool:
        return rate > 0 and self._random() < rate

    def _reply(self, method: _Method, url: re.Match[str], request: Request) -> Reply:
        try:
            self._raise_configured_faults(method, messages.project(url["project"]), messages.location(url["location"]))
            call = self._read(url, request)
            result = wire.apply_mask(self._apply_once(method, call), call.mask)
        except ApiError as error:
            return Reply.of(error)
        except UnicodeEncodeError:
            return Reply.of(ApiError("A string is not valid UTF-8."))
        except Exception as error:
            logging.getLogger(__name__).exception("The emulator failed on %s.", method.name)
            return Reply.of(ApiError(f"The emulator failed: {error!r}", 500))
        if isinstance(result, list) and self._by_chance(self.faults.broken_stream_rate):
            return self._broken_stream(result)
        return Reply.of(result)

    def _raise_configured_faults(self, method: _Method, project: str, location: str) -> None:
        faults = self.faults
        streams = method.name == "SearchLineageStreaming"
        if streams and faults.no_streaming:
            raise ApiError("Method not found.", 404)
        if self._by_chance(faults.error_rate):
            raise ApiError("The emulator failed this call on purpose.", faults.error_status)
        if faults.disabled_reason:
            what = "Data Lineage API" if faults.disabled_reason == "SERVICE_DISABLED" else "Lineage ingestion"
            message = f"{what} is disabled in project {project}."
            raise ApiError(message, 403, faults.disabled_reason, consumer=f"projects/{project}")
        if project in faults.denied_projects or method.name in faults.denied_methods:
            permission = f"datalineage.{method.permission}"
            message = f"Permission '{permission}' denied on resource 'projects/{project}' (or it may not exist)."
            raise ApiError(message, 403, "IAM_PERMISSION_DENIED", permission=permission)
        if location in faults.unreachable_locations and not streams:
            raise ApiError(f"The service is currently unavailable in {location}.", 503)
        if faults.quota or faults.quota_per_minute is not None:
            self._charge_quota(project, location, method.bucket)

    def _charge_quota(self, project: str, location: str, bucket: str) -> None:
        limit = self.faults.quota_per_minute
        if limit is None:
            limit = _QUOTAS[bucket] // (2 if location in _MULTI_REGIONS else 1)
        with self._lock:
            now, recent = self._store.now(), self._recent_calls[project, location, bucket]
            while recent and recent[0] <= now - 60:
                recent.popleft()
            if len(recent) >= limit:
                message = f"Quota exceeded for '{bucket} requests per minute' in {location} for project {project}."
                raise ApiError(message, 429, "RATE_LIMIT_EXCEEDED", quota_limit_value=str(limit))
            recent.append(now)

    def _read(self, url: re.Match[str], request: Request) -> Call:
        wire.require(len(request.body) <= _MAX_MESSAGE_BYTES, f"The message is over {_MAX_MESSAGE_BYTES} bytes.")
        query = request.query
        return Call(
            store=self._store,
            faults=self.faults,
            project=url["project"],
            location=url["location"],
            path=url["path"],
            query=messages.QUERY({wire.camel(key): value for key, value in query.items()}),
            body=wire.decode(request.body),
            mask=wire.parse_mask(
                query.get("fields") or query.get("$fields") or request.headers.get("x-goog-fieldmask", "")
            ),
            wants_enum_numbers="enum-encoding=int" in query.get("$alt", query.get("alt", "")),
        )

    def _apply_once(self, method: _Method, call: Call) -> Any:
        """Run a method in one transaction. A request id seen before gets the first answer, whatever it now carries."""
        request_id = call.query.get("requestId") if method.bucket != "Read" else None
        key = f"requests/{method.name}/{call.scope}/{request_id}"
        with self._store.transaction():
            if request_id and (earlier := self._store.get(key)) is not None:
                return earlier
            result = method.run(call)
            if request_id:
                self._store.put(key, result)
            if method.bucket == "OpenLineage":
                self.accepted_events += 1
            return result

    def _broken_stream(self, chunks: list[wire.Json]) -> Reply:
        """Send the first half of the chunks, then an error, a cut connection or an array that is never closed."""
        sent = chunks[: len(chunks) // 2]
        way = int(self._random() * 3)
        if way == 0:
            return Reply.of([*sent, ApiError("The stream was interrupted.", 503).body()])
        unclosed = Reply.of(sent).body[:-1]
        return Reply(200, unclosed) if way == 1 else Reply.of(chunks)._replace(cut_at=len(unclosed))
