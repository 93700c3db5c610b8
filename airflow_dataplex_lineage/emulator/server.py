"""HTTP on a socket: keep-alive connections, a thread for each, and one write for each reply."""

from __future__ import annotations

import contextlib
import dataclasses
import http.server
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from email.message import Message
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from airflow_dataplex_lineage.emulator.wire import ApiError, encode

_MAX_BODY_BYTES = 256 * 2**20  # Room to seed a million links in one request.


@dataclasses.dataclass
class Request:
    """A request as it arrived."""

    verb: str
    path: str
    query: dict[str, str]
    headers: Message
    """Looked up in any letter case."""
    body: bytes
    method: str = ""
    """The RPC's name, such as ``SearchLinks``."""


class Reply(NamedTuple):
    """What to send back."""

    status: int
    body: bytes
    cut_at: int | None = None
    """Close the connection after this many bytes of the body. At 0, not even the status is sent."""

    @classmethod
    def of(cls, value: object) -> Reply:
        """Answer with a JSON value, or with a :class:`ApiError`."""
        if isinstance(value, ApiError):
            return cls(value.status, encode(value.body()).encode())
        return cls(200, encode(value).encode())


#: Sleeps for some seconds, then tells whether the client is still there. If the server stops, the call ends.
Sleep = Callable[[float], bool]


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def _serve(self) -> None:
        try:
            body = self._body()
        except ValueError:
            self.close_connection = True
            self._send(Reply.of(ApiError(f"Send at most {_MAX_BODY_BYTES} bytes, with a Content-Length or in chunks.")))
            return
        path, _, query = self.path.partition("?")
        request = Request(self.command, unquote(path), dict(parse_qsl(query)), self.headers, body)
        self._send(self.server.answer(request, self._sleep))

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def _body(self) -> bytes:
        if "Transfer-Encoding" not in self.headers:
            return self._read(int(self.headers.get("Content-Length", "0")), _MAX_BODY_BYTES)
        body = bytearray()
        while size := int(self.rfile.readline(1024).partition(b";")[0], 16):
            body += self._read(size, _MAX_BODY_BYTES - len(body))
            self.rfile.readline(2)
        while self.rfile.readline(1024).strip():  # Trailers, up to an empty line.
            pass
        return bytes(body)

    def _read(self, size: int, most: int) -> bytes:
        if not 0 <= size <= most:
            raise ValueError(size)
        data = self.rfile.read(size)
        if len(data) < size:  # The client hung up half-way.
            raise ConnectionAbortedError
        return data

    def _send(self, reply: Reply) -> None:
        head = (
            f"HTTP/1.1 {reply.status} {self.responses.get(reply.status, ('Error',))[0]}\r\n"
            f"Content-Type: application/json; charset=UTF-8\r\nContent-Length: {len(reply.body)}\r\n\r\n"
        )
        if reply.cut_at is not None:
            self.close_connection = True
        if reply.cut_at != 0:
            self.wfile.write(head.encode() + reply.body[: reply.cut_at])

    def _sleep(self, seconds: float) -> bool:
        if self.server.stopping.wait(seconds):
            raise ConnectionAbortedError
        self.connection.setblocking(False)
        try:
            return bool(self.connection.recv(1, socket.MSG_PEEK))
        except BlockingIOError:
            return True
        finally:
            self.connection.setblocking(True)

    def log_message(self, format: str, *args: Any) -> None:
        """Print nothing."""


class Server(socketserver.ThreadingTCPServer):
    """Listens and answers from the moment that it is made, until :meth:`stop`."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, address: tuple[str, int], answer: Callable[[Request, Sleep], Reply]) -> None:
        super().__init__(address, _Handler)
        self.answer = answer
        self.stopping = threading.Event()
        self._connections: set[socket.socket] = set()
        self._acceptor = threading.Thread(target=self._accept, name="lineage-emulator", daemon=True)
        self._acceptor.start()

    def _accept(self) -> None:
        while not self.stopping.is_set():
            self.handle_request()

    def stop(self) -> None:
        """Stop listening and cut every connection."""
        self.stopping.set()
        # `serve_forever` would notice only at its next poll. A connection wakes the acceptor at once.
        with contextlib.suppress(OSError), socket.create_connection(self.socket.getsockname(), timeout=1):
            pass
        self._acceptor.join()
        # A forked child holds copies of these sockets, so closing ours alone would leave them open.
        for connection in [self.socket, *self._connections]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.add(request)
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that disconnects is not an error.
            super().handle_error(request, client_address)
