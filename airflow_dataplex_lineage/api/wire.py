"""Posts plain JSON, for the two calls that are far too slow through Google's client."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlencode

import urllib3

from airflow_dataplex_lineage import __version__
from airflow_dataplex_lineage.api import failures
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.retry import with_retries
from airflow_dataplex_lineage.errors import ServiceError

T = TypeVar("T")

USER_AGENT = f"airflow-dataplex-lineage/{__version__}"
_POOL_SIZE = 64
# method: (the verb in its URL, its quota bucket)
_METHODS = {
    "process_open_lineage_run_event": ("processOpenLineageRunEvent", "events"),
    "search_lineage_streaming": ("searchLineageStreaming", "stream"),
}


def send_event(
    connection: Connection, parent: str, event: bytes, request_id: str, deadline: Deadline
) -> dict[str, object]:
    """Post one OpenLineage run event, already encoded. The request id makes a resend harmless."""
    answer: dict[str, object] = post(
        connection, "process_open_lineage_run_event", parent, event, {"requestId": request_id}, deadline, json.loads
    )
    return answer


def post(
    connection: Connection,
    method: str,
    parent: str,
    body: bytes,
    query: Mapping[str, str],
    deadline: Deadline,
    read: Callable[[bytes], T],
) -> T:
    """Post with retries. ``read`` decodes the answer, and raises ``ValueError`` for a broken one, which is retried."""
    verb, bucket = _METHODS[method]
    host = connection.url(parent)
    path = f"/v1/{parent}:{verb}?{urlencode({**query, '$alt': 'json;enum-encoding=int'})}"
    routing = {"Content-Type": "application/json", "x-goog-request-params": urlencode({"parent": parent}, safe="/")}

    def attempt(timeout: float) -> T:
        headers = routing | connection.headers(deadline)
        try:
            status, answer = exchange(connection, "POST", host, path, body, headers, deadline.within(timeout))
            if status != 200:
                raise failures.refusal(status, answer, method, parent)
            return read(answer)
        except (OSError, ValueError) as error:
            raise failures.no_answer(error, method, parent) from error

    return with_retries(attempt, deadline, connection.pacer(bucket, parent))


def exchange(
    connection: Connection,
    verb: str,
    host: str,
    path: str,
    body: bytes | None,
    headers: Mapping[str, str],
    deadline: Deadline,
) -> tuple[int, bytes]:
    """Make an HTTP request, and return its status and body. Without a whole answer in time, raise ``OSError``.

    A token that is turned down is replaced once, as Google's clients do: it may have been revoked before its time.
    """
    sent = {"Accept-Encoding": "gzip", "User-Agent": USER_AGENT, **headers}
    status, answer = _request(connection, verb, host, path, body, sent, deadline)
    if status != 401 or "authorization" not in sent:
        return status, answer
    connection.discard(sent["authorization"])
    connection.credentials(deadline).apply(sent)
    return _request(connection, verb, host, path, body, sent, deadline)


def _request(
    connection: Connection,
    verb: str,
    host: str,
    path: str,
    body: bytes | None,
    sent: dict[str, str],
    deadline: Deadline,
) -> tuple[int, bytes]:
    def request() -> tuple[int, bytes]:
        pool: urllib3.PoolManager = connection.shared(("pool", host), lambda: _pool(host))
        # The deadline ends the wait. This only frees the socket afterwards.
        answer = pool.urlopen(verb, host + path, False, body=body, headers=sent, timeout=limit + 1, retries=False)
        return answer.status, answer.data

    limit = deadline.left()
    try:
        # A socket's timeout covers neither a stalled DNS look-up nor an answer that comes a byte at a time.
        return deadline.run(request, "waiting for an answer")
    except ServiceError:
        raise TimeoutError("it timed out") from None
    except urllib3.exceptions.HTTPError as error:
        raise OSError(str(error.__cause__ or error)) from error


def _pool(host: str) -> urllib3.PoolManager:
    if not host.startswith("https:"):
        return urllib3.PoolManager(maxsize=_POOL_SIZE)
    # Use the proxy and the certificates that Google's client would, which goes through `requests`.
    import requests

    authorities = os.environ.get("REQUESTS_CA_BUNDLE") or requests.certs.where()  # type: ignore[attr-defined]
    if proxy := requests.utils.select_proxy(host, requests.utils.get_environ_proxies(host)):
        user, password = requests.utils.get_auth_from_url(proxy)
        login = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}" if user else None)
        return urllib3.ProxyManager(proxy, proxy_headers=login, maxsize=_POOL_SIZE, ca_certs=authorities)
    return urllib3.PoolManager(maxsize=_POOL_SIZE, ca_certs=authorities)
