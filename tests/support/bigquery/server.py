"""The HTTP server: a log of requests, and faults on chosen ones."""

import contextlib
import json
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.other_services import route
from tests.support.bigquery.routes import method_name


@dataclass
class Request:
    method: str
    """Such as ``tables.get`` or ``jobs.insert``."""
    name: tuple
    """The ids in the path, the project first."""
    query: dict
    body: dict | None
    region: str | None = None
    """The location of the regional endpoint that it was sent to."""

    @property
    def project(self):
        return self.name[0]

    @property
    def sql(self):
        """The SQL of a query job, else empty."""
        body = self.body or {}
        return body.get("configuration", {}).get("query", body).get("query", "")

    def __str__(self):
        return f"{self.method} {'.'.join(self.name)} {self.sql}"


@dataclass
class Fault:
    matches: Callable
    refusal: Refusal | None
    """``None`` hangs."""
    times: float
    after: bool
    rewrite: Callable | None = None
    """Takes the true reply, and returns the ``Reply`` that is sent instead."""


class Reply(NamedTuple):
    status: int
    text: str
    seconds_per_byte: float = 0
    missing_bytes: int = 0
    """The connection is closed this many bytes short of the declared length."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, routes):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes, self.requests, self.faults = routes, [], []
        self.lock, self.closing = threading.RLock(), threading.Event()

    def respond(self, request):
        """Return the status and the body, or ``None`` to hang."""
        with self.lock:
            self.requests.append(request)
            fault = next((fault for fault in self.faults if fault.times > 0 and fault.matches(request)), None)
            try:
                if not fault:
                    answer = self.routes.answer(request)
                    return (204, "") if answer is None else (200, json.dumps(answer))
                fault.times -= 1
                if fault.rewrite:
                    return fault.rewrite(self._true_reply(request))
                if fault.after:
                    self.routes.answer(request)
                return fault.refusal and (fault.refusal.status, json.dumps(fault.refusal.body()))
            except Refusal as refusal:
                return refusal.status, json.dumps(refusal.body())

    def _true_reply(self, request):
        try:
            return self.routes.answer(request)
        except Refusal as refusal:
            return refusal.body()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Clients give up and are killed on purpose.
            super().handle()

    def do_GET(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "null")
        project, *parts = map(unquote, url.path.partition("/projects/")[2].split("/"))
        method, name = route(url.path, body) or (method_name(self.command, parts), (project, *parts[1::2]))
        request = Request(method, name, dict(parse_qsl(url.query)), body)
        if regional := re.match(r"\w+\.([\w-]+)\.rep\.", self.headers["Host"]):
            request.region = regional[1]
        answer = self.server.respond(request)
        if answer is None:
            self.server.closing.wait()
            self.close_connection = True
            return
        reply = Reply(*answer)
        content = reply.text.encode()
        self.send_response(reply.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content) + reply.missing_bytes))
        self.end_headers()
        self.close_connection = self.close_connection or bool(reply.missing_bytes)
        while content and reply.seconds_per_byte and not self.server.closing.wait(reply.seconds_per_byte):
            self.wfile.write(content[:1])
            content = content[1:]
        self.wfile.write(content)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *args):
        pass
