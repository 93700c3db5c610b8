"""The emulator's own speed, which every other benchmark includes. Google ships no emulator to compare it with.

Where a peer is shown, it is Python's own HTTP server answering the same requests with a fixed, empty reply.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import Row, duration, emulator_process, print_table, timed

PARENT = "/v1/projects/bench/locations/us"
TIME = "2027-01-01T00:00:00Z"
CLIENTS = 32
_EMPTY_SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 2\\r\\n\\r\\n{}")
http.server.ThreadingHTTPServer.request_queue_size = 128
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
"""


@contextlib.contextmanager
def _empty_server() -> Iterator[str]:
    with subprocess.Popen([sys.executable, "-c", _EMPTY_SERVER], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def _post(connection: http.client.HTTPConnection, path: str, body: dict | bytes) -> bytes:
    connection.request("POST", path, body if isinstance(body, bytes) else json.dumps(body).encode())
    response = connection.getresponse()
    reply = response.read()
    if response.status != 200:
        raise RuntimeError(reply)
    return reply


def _post_all(host: str, path: str, bodies: list[dict], clients: int = 1) -> float:
    """Return the seconds that it takes to post every body, with each client on one connection."""
    encoded = [json.dumps(body).encode() for body in bodies]

    def post_share(client: int) -> None:
        with contextlib.closing(http.client.HTTPConnection(host)) as connection:
            for body in encoded[client::clients]:
                _post(connection, path, body)

    with ThreadPoolExecutor(clients) as pool:
        return timed(lambda: list(pool.map(post_share, range(clients))))[0]


def _entity(table: object) -> dict:
    return {"fullyQualifiedName": f"bigquery:bench.data.t{table}"}


def _run_event(number: int) -> dict:
    return {
        "eventType": "COMPLETE",
        "eventTime": TIME,
        "run": {"runId": str(uuid.uuid4())},
        "job": {"namespace": "bench", "name": f"job{number % 100}"},
        "inputs": [{"namespace": "bigquery", "name": f"bench.events.in{number}"}],
        "outputs": [{"namespace": "bigquery", "name": f"bench.events.out{number}"}],
    }


def _ingestion(host: str, peer: str) -> Iterator[Row]:
    path = f"{PARENT}:processOpenLineageRunEvent"
    for count, clients in ((100, 1), (5000, CLIENTS)):
        events = [_run_event(number) for number in range(count)]
        ours, theirs = (duration(_post_all(server, path, events, clients)) for server in (host, peer))
        yield Row("Emulator: OpenLineage events", f"{count:,} events, {clients} at a time", ours, f"{theirs} (no work)")


def _writes(host: str, peer: str) -> Iterator[Row]:
    """Leave a tree under ``t0`` in which every table feeds ten more."""
    with contextlib.closing(http.client.HTTPConnection(host)) as connection:
        process = json.loads(_post(connection, f"{PARENT}/processes", {}))["name"]
        run = json.loads(_post(connection, f"/v1/{process}/runs", {"startTime": TIME}))["name"]
    for first, count in ((0, 1000), (1000, 100_000)):
        links = [{"source": _entity(n // 10), "target": _entity(n + 1)} for n in range(first, first + count)]
        events = [{"startTime": TIME, "links": links[at : at + 100]} for at in range(0, count, 100)]
        ours, theirs = (duration(_post_all(server, f"/v1/{run}/lineageEvents", events)) for server in (host, peer))
        yield Row("Emulator: CreateLineageEvent", f"{count:,} links, 100 a call", ours, f"{theirs} (no work)")


def _streams(connection: http.client.HTTPConnection) -> Iterator[Row]:
    for count in (100, 10_000):
        request = {
            "locations": ["us"],
            "direction": "DOWNSTREAM",
            "rootCriteria": {"entities": {"entities": [_entity(0)]}},
            "limits": {"maxDepth": 100, "maxResults": count},
        }
        tries = [timed(lambda r=request: _post(connection, f"{PARENT}:searchLineageStreaming", r)) for _ in range(9)]
        found = sum(len(chunk["links"]) for chunk in json.loads(tries[0][1]))
        yield Row("Emulator: streaming search", f"{found:,} links", duration(statistics.median(t for t, _ in tries)))


def _page_through(connection: http.client.HTTPConnection, source: dict) -> int:
    found, request = 0, {"source": source, "pageSize": 100}
    while True:
        page = json.loads(_post(connection, f"{PARENT}:searchLinks", request))
        found += len(page["links"])
        if "nextPageToken" not in page:
            return found
        request["pageToken"] = page["nextPageToken"]


def _paging(connection: http.client.HTTPConnection) -> Iterator[Row]:
    for count in (5000, 50_000):
        hub = _entity(f"hub{count}")
        links = [[hub["fullyQualifiedName"], f"bigquery:bench.spokes.t{n}"] for n in range(count)]
        _post(connection, "/emulator/links", {"links": links})
        seconds, found = timed(lambda hub=hub: _page_through(connection, hub))
        yield Row("Emulator: SearchLinks, every page", f"{found:,} links from one table", duration(seconds))


def measure() -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        emulator_process("--database", f"{folder}/lineage.db") as host,
        _empty_server() as peer,
        contextlib.closing(http.client.HTTPConnection(host)) as connection,
    ):
        yield from _ingestion(host, peer)
        yield from _writes(host, peer)
        yield from _streams(connection)
        yield from _paging(connection)


if __name__ == "__main__":
    print_table(measure())
