"""Makes one call to the Data Lineage API as plain JSON, with retries, and checks the reply.

Google's client is not used for this: it is slow to import, has no overall deadline, and reads any JSON object as a
valid reply.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

from airflow_dataplex_lineage.api import failures, replies
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.retry import with_retries
from airflow_dataplex_lineage.api.session import ApiSession

T = TypeVar("T")

_SEND_EVENT = "process_open_lineage_run_event"
_EVENT_REPLY = {"process": str, "run": str, "lineageEvents": list}
_OWN_QUOTAS = {_SEND_EVENT: "events", "search_lineage_streaming": "stream"}
_VERBS = {"get": "GET", "list": "GET", "update": "PATCH", "delete": "DELETE"}


def send_event(
    connection: ApiSession, parent: str, event: bytes, request_id: str, deadline: Deadline
) -> dict[str, Any]:
    """Post one OpenLineage run event, already encoded. The request id makes a resend harmless."""

    def read(reply: object) -> dict[str, Any]:
        return replies.checked(reply, _EVENT_REPLY, required=["process"])

    return call(connection, _SEND_EVENT, parent, read, deadline, body=event, query={"requestId": request_id})


def call(
    connection: ApiSession,
    method: str,
    resource: str,
    read: Callable[[Any], T],
    deadline: Deadline,
    *,
    body: bytes | None = None,
    query: Mapping[str, object] | None = None,
) -> T:
    """Call a method, and return ``read(the reply's JSON)``.

    :param method: Its name in Google's client, such as ``search_links``, from which the verb and the URL follow.
    :param resource: The parent or the resource that the call is about.
    :param read: Raises if the reply has the wrong shape. That counts as a transient failure, and is retried.
    """
    action, _, kind = method.partition("_")
    if action in ("create", "list"):
        routing, suffix = "parent", f"/{collection(kind)}"
    elif action in _VERBS:
        routing, suffix = f"{kind}.name" if action == "update" else "name", ""
    else:
        routing, suffix = "parent", f":{_camel_case(method)}"
    parameters = urlencode({**(query or {}), "$alt": "json;enum-encoding=int"})
    url = f"{connection.url(resource)}/v1/{resource}{suffix}?{parameters}"
    headers = {"Content-Type": "application/json", "x-goog-request-params": urlencode({routing: resource}, safe="/")}
    verb, emulated = _VERBS.get(action, "POST"), bool(connection.emulator_host)

    def attempt(seconds: float) -> T:
        try:
            response = connection.request(verb, url, body, headers, deadline.within(seconds), emulated=emulated)
        except OSError as error:
            raise failures.no_answer(error, method, resource) from error
        if response.status != 200:
            raise failures.refusal(response.status, response.data, method, resource, response.retry_after)
        try:
            return read(replies.parse(response.data))
        except replies.MALFORMED as error:
            raise failures.malformed(replies.describe(error), method, resource) from error

    quota = _OWN_QUOTAS.get(method) or ("reads" if method.startswith(failures.READ_METHODS) else "writes")
    return with_retries(attempt, deadline, connection.pacer(quota, resource), "calling the Data Lineage API")


def collection(kind: str) -> str:
    """Return the name in URLs and listings of ``process``, ``run`` or ``lineage_event``, or of their plurals."""
    return "processes" if kind.startswith("process") else _camel_case(kind.removesuffix("s")) + "s"


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)
