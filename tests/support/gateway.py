"""What can stand between the provider and Google, on loopback: a gateway that spoils replies, TLS, and a proxy."""

import contextlib
import datetime
import http.client
import ipaddress
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Spoiled(NamedTuple):
    """A reply in place of the true one. With no `body`, the request is passed on and the true body is used."""

    status: int = 200
    body: bytes | None = None
    headers: tuple = ()
    keep: float = 1.0
    """The share of the body that is sent."""
    honest_length: bool = False
    """Whether Content-Length is that of the part that is sent."""
    delay: float = 0.0
    drip: float = 0.0
    """Seconds between bytes."""


class Gateway:
    """Passes requests to `upstream` (host:port), unless `spoil(verb, path)` returns a `Spoiled`.

    It also acts as an HTTP proxy whose every tunnel leads to `upstream`. `seen` holds (verb, path, headers).
    """

    def __init__(self, upstream, spoil=lambda verb, path: None, certificate=None):
        self.upstream, self.spoil, self.seen = upstream.removeprefix("http://"), spoil, []
        self.stopped = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.gateway = self
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate.chain, certificate.key)
            self._server.socket = context.wrap_socket(self._server.socket, True, do_handshake_on_connect=False)
        self.host = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stopped.set()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients that gave up are expected."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        gateway = self.server.gateway
        gateway.seen.append((self.command, self.path, self.headers))
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        spoiled = gateway.spoil(self.command, self.path)
        reply = spoiled or Spoiled()
        if reply.body is None:
            with contextlib.closing(http.client.HTTPConnection(gateway.upstream)) as upstream:
                upstream.request(self.command, self.path, sent, dict(self.headers) | {"Accept-Encoding": "identity"})
                true = upstream.getresponse()
                reply = reply._replace(status=true.status, body=true.read())
        part = reply.body[: int(len(reply.body) * reply.keep)]
        gateway.stopped.wait(reply.delay)
        self.send_response(reply.status)
        for name, value in (*reply.headers, ("Content-Length", len(part if reply.honest_length else reply.body))):
            self.send_header(name, str(value))
        if spoiled:
            self.send_header("Connection", "close")
        self.end_headers()
        for piece in [part[index : index + 1] for index in range(len(part))] if reply.drip else [part]:
            if gateway.stopped.wait(reply.drip):
                break
            self.wfile.write(piece)

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def do_CONNECT(self):
        gateway = self.server.gateway
        gateway.seen.append((self.command, self.path, self.headers))
        host, port = gateway.upstream.split(":")
        with socket.create_connection((host, int(port))) as upstream:
            self.send_response(200)
            self.end_headers()
            other = {self.connection: upstream, upstream: self.connection}
            while not gateway.stopped.is_set():
                for end in select.select(list(other), [], [], 0.1)[0]:
                    if not (data := end.recv(65536)):
                        self.close_connection = True
                        return
                    other[end].sendall(data)

    def log_message(self, *words):
        pass


class Certificate:
    """A self-signed certificate for 127.0.0.1 and some names, as the files `chain` and `key`."""

    def __init__(self, folder, *names):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
        hosts = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), *map(x509.DNSName, names)]
        day = datetime.timedelta(days=1)
        built = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        certificate = built.add_extension(x509.SubjectAlternativeName(hosts), False).sign(key, hashes.SHA256())
        self.chain, self.key = folder / "certificate.pem", folder / "private.key"
        pem = serialization.Encoding.PEM
        self.chain.write_bytes(certificate.public_bytes(pem))
        self.key.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
