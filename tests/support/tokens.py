"""A generated service account key, and the loopback endpoint that gives tokens for it."""

import base64
import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

ACCOUNT = "sender@test-project.iam.gserviceaccount.com"


@functools.cache
def _private_key():
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


class TokenEndpoint:
    """Answers with ``token-1``, ``token-2`` and so on. ``claims`` holds what each request asked for.

    Set ``status`` to refuse, ``hang`` to answer nothing, or ``lifetime`` to the seconds that a token lasts.
    """

    def __init__(self, folder):
        self.claims = []
        self.status, self.hang, self.lifetime = 200, False, 3600
        self._stopped = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.key = {
            "type": "service_account",
            "project_id": "test-project",
            "private_key_id": "generated",
            "private_key": _private_key(),
            "client_email": ACCOUNT,
            "token_uri": f"http://127.0.0.1:{self._server.server_port}/token",
        }
        self.key_file = folder / "generated-key.json"
        self.key_file.write_text(json.dumps(self.key))

    @property
    def airflow_connection(self):
        """The value for an ``AIRFLOW_CONN_*`` variable that uses the key."""
        return json.dumps({"conn_type": "google_cloud_platform", "extra": {"key_path": str(self.key_file)}})

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, form):
        payload = form["assertion"][0].split(".")[1]
        self.claims.append(json.loads(base64.urlsafe_b64decode(payload + "==")))
        if self.hang:
            self._stopped.wait()
        if self.status != 200:
            return {"error": "invalid_grant", "error_description": "Invalid JWT Signature."}
        return {"access_token": f"token-{len(self.claims)}", "expires_in": self.lifetime, "token_type": "Bearer"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        endpoint = self.server.endpoint
        body = json.dumps(endpoint.answer(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())))
        self.send_response(endpoint.status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *words):
        pass


@pytest.fixture
def tokens(lineage_emulator, monkeypatch, tmp_path_factory):
    """Reach the emulator as if it were Google: as an endpoint, with the generated key as default credentials."""
    with TokenEndpoint(tmp_path_factory.mktemp("key")) as endpoint:
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(endpoint.key_file))
        monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__ENDPOINT", f"http://{lineage_emulator.host}")
        monkeypatch.delenv("DATAPLEX_LINEAGE_EMULATOR_HOST")
        yield endpoint
