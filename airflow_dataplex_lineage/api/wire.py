"""Posts plain JSON, for the two calls that are far too slow through Google's client."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import urlencode

import urllib3

from airflow_dataplex_lineage import __version__
from airflow_dataplex_lineage.api import failures
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.retry import with_retries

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
    url = f"{host}/v1/{parent}:{verb}?{urlencode({**query, '$alt': 'json;enum-encoding=int'})}"
    pool: urllib3.PoolManager = connection.shared(("pool", host), lambda: _pool(host))

    def attempt(timeout: float) -> T:
        headers = {
            "Content-Type": "application/json",
            "Accept-Encoding": "gzip",
            "User-Agent": USER_AGENT,
            "x-goog-request-params": urlencode({"parent": parent}, safe="/"),
            **connection.headers(deadline),
        }
        try:
            limit = urllib3.Timeout(total=max(0.001, min(timeout, deadline.left())))
            answer = pool.request("POST", url, body=body, headers=headers, timeout=limit, retries=False)
            if answer.status != 200:
                raise failures.refusal(answer.status, answer.data, method, parent)
            return read(answer.data)
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise failures.no_answer(error, method, parent) from error

    return with_retries(attempt, deadline, connection.pacer(bucket, parent))


def _pool(host: str) -> urllib3.PoolManager:
    if not host.startswith("https:"):
        return urllib3.PoolManager(maxsize=_POOL_SIZE)
    # Use the proxy and the certificates that Google's client would, which goes through `requests`.
    import os

    import requests

    authorities = os.environ.get("REQUESTS_CA_BUNDLE") or requests.certs.where()  # type: ignore[attr-defined]
    if proxy := requests.utils.select_proxy(host, requests.utils.get_environ_proxies(host)):
        user, password = requests.utils.get_auth_from_url(proxy)
        login = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}" if user else None)
        return urllib3.ProxyManager(proxy, proxy_headers=login, maxsize=_POOL_SIZE, ca_certs=authorities)
    return urllib3.PoolManager(maxsize=_POOL_SIZE, ca_certs=authorities)
