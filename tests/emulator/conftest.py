import json

import pytest
import urllib3
from google.auth.credentials import AnonymousCredentials
from google.cloud.datacatalog_lineage_v1 import LineageClient
from google.cloud.datacatalog_lineage_v1.services.lineage.transports import LineageRestTransport


@pytest.fixture
def client(lineage_emulator):
    """Google's own client, pointed at the emulator."""
    transport = LineageRestTransport(host=lineage_emulator.host, url_scheme="http", credentials=AnonymousCredentials())
    with LineageClient(transport=transport) as client:
        yield client


@pytest.fixture
def send(lineage_emulator):
    """Send plain HTTP, for what the client cannot say. A body makes it a POST."""
    with urllib3.PoolManager(retries=False, timeout=30, maxsize=32) as pool:

        def send(path, body=None, host=lineage_emulator.host, **options):
            data = json.dumps(body) if isinstance(body, dict) else body
            return pool.request("GET" if body is None else "POST", f"http://{host}{path}", body=data, **options)

        yield send
