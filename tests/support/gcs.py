"""A loopback stand-in for Cloud Storage's JSON API. Import the ``gcs`` fixture into the test module that needs it."""

import base64
import email
import hashlib
import json
import sys
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c
import pytest

from tests.support.tokens import TokenEndpoint


class CloudStorage:
    """Buckets in memory. Make one with ``buckets["name"] = {}``; each maps object names to their bytes.

    Set ``status`` to answer every call with that error, or ``hang`` to answer none.
    """

    def __init__(self, *buckets):
        self.buckets = {name: {} for name in buckets}
        self.created = {}
        self.calls = []
        self.status = None
        self.hang = False
        self.page_size = 1000
        self._uploads = {}
        self._stopped = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.storage = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, verb, url, headers, body):
        """Return the status, the body (bytes or JSON) and any headers."""
        self.calls.append((verb, url))
        if self.hang:
            self._stopped.wait()
        if self.status:
            return _error(self.status, "The stand-in was told to fail.")
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        bucket, *rest = map(unquote, parts.path.partition("/v1/b/")[2].split("/", 2))
        if bucket not in self.buckets:
            return _error(404, "The specified bucket does not exist.")
        if parts.path.startswith("/upload/"):
            return self._upload(bucket, query, headers, body)
        if not rest or not rest[0]:
            return 200, {"kind": "storage#bucket", "name": bucket, "id": bucket, "location": "US"}, {}
        if rest[0] != "o":
            return _error(404, "Not found.")
        if len(rest) == 1 or not rest[1]:
            return 200, self._list(bucket, query), {}
        return self._on_object(verb, bucket, rest[1], query, headers)

    def _on_object(self, verb, bucket, name, query, headers):
        data = self.buckets[bucket].pop(name, None) if verb == "DELETE" else self.buckets[bucket].get(name)
        if data is None:
            return _error(404, f"No such object: {bucket}/{name}")
        if verb == "DELETE":
            return 204, b"", {}
        if query.get("alt") != "media":
            return 200, self._describe(bucket, name, data), {}
        if "Range" not in headers:
            return 200, data, {}
        first, last = headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(0, len(data) - int(last))
        part = data[start : int(last) + 1 if first and last else None]
        if not part:
            return _error(416, "The requested range cannot be satisfied.")
        return 206, part, {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"}

    def _upload(self, bucket, query, headers, body):
        if "upload_id" in query:
            name, received, first_query = self._uploads[query["upload_id"]]
            received += body
            total = headers.get("Content-Range", "/").rpartition("/")[2]
            if total == "*" or (total and int(total) > len(received)):
                return 308, b"", {"Range": f"bytes=0-{len(received) - 1}"}
            return self._store(bucket, name, bytes(received), first_query)
        if query["uploadType"] == "resumable":
            upload = uuid.uuid4().hex
            self._uploads[upload] = (query.get("name") or json.loads(body)["name"], bytearray(), query)
            return 200, b"", {"Location": f"{self.url}/upload/storage/v1/b/{bucket}/o?upload_id={upload}"}
        if query["uploadType"] == "media":
            return self._store(bucket, query["name"], body, query)
        boundary = email.message_from_string(f"Content-Type: {headers['Content-Type']}").get_boundary().encode()
        newline = b"\r\n" if body.startswith(b"--" + boundary + b"\r\n") else b"\n"
        metadata, data = (part.split(newline * 2, 1)[1] for part in body.split(b"--" + boundary)[1:3])
        return self._store(bucket, query.get("name") or json.loads(metadata)["name"], data.removesuffix(newline), query)

    def _store(self, bucket, name, data, query):
        if query.get("ifGenerationMatch") == "0" and name in self.buckets[bucket]:
            return _error(412, "At least one of the pre-conditions you specified did not hold.")
        self.buckets[bucket][name] = data
        self.created[bucket, name] = datetime.now(UTC)
        return 200, self._describe(bucket, name, data), {}

    def _list(self, bucket, query):
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter")
        objects, found = self.buckets[bucket].copy(), {}
        for name in sorted(name for name in objects if name.startswith(prefix)):
            folder, is_nested, _ = name[len(prefix) :].partition(delimiter) if delimiter else ("", "", "")
            found[prefix + folder + delimiter if is_nested else name] = bool(is_nested)
        names = [name for name in found if name > query.get("pageToken", "")]
        page = names[: min(self.page_size, int(query.get("maxResults", 1000)))]
        listing = {
            "kind": "storage#objects",
            "items": [self._describe(bucket, name, objects[name]) for name in page if not found[name]],
            "prefixes": [name for name in page if found[name]],
            "nextPageToken": page[-1] if len(page) < len(names) else None,
        }
        return {key: value for key, value in listing.items() if value}

    def _describe(self, bucket, name, data):
        moment = self.created.setdefault((bucket, name), datetime.now(UTC))
        stamp = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return {
            "kind": "storage#object",
            "bucket": bucket,
            "name": name,
            "size": str(len(data)),
            "generation": str(int(moment.timestamp() * 1e6)),
            "metageneration": "1",
            "timeCreated": stamp,
            "updated": stamp,
            "md5Hash": base64.b64encode(hashlib.md5(data).digest()).decode(),
            "crc32c": base64.b64encode(google_crc32c.Checksum(data).digest()).decode(),
        }


def _error(status, message):
    return status, {"error": {"code": status, "message": message, "errors": [{"message": message}]}}, {}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients that gave up are expected."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body, headers = self.server.storage.answer(self.command, self.path, self.headers, sent)
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *words):
        pass


@pytest.fixture
def gcs(monkeypatch, tmp_path_factory):
    """Cloud Storage with one empty bucket, ``test-bucket``. Clients reach it with no credentials.

    Airflow's hooks and ``ObjectStoragePath`` need the connection ``google_cloud_default``, which holds a generated key:
    older Google providers refresh its token, and fail on an anonymous one.
    """
    with CloudStorage("test-bucket") as storage, TokenEndpoint(tmp_path_factory.mktemp("key")) as tokens:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", storage.url)
        monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")  # That part of gcsfs speaks gRPC.
        monkeypatch.setenv("AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT", tokens.airflow_connection)
        yield storage
        if gcsfs := sys.modules.get("gcsfs"):  # It keeps one instance, with its listings, for the whole process.
            for system in list(gcsfs.GCSFileSystem._cache.values()):
                system.invalidate_cache()
