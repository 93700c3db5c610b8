"""Who a call is made as, and where it goes. The key is generated, and its tokens come from loopback."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization
from google.auth import jwt
from google.auth.transport.requests import Request

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.identity import SCOPES, build_credentials
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.settings import Settings
from tests.delivery.events import connection
from tests.support import tokens as token_support
from tests.support.gateway import Gateway, Spoiled

tokens = token_support.tokens


def test_many_threads_share_one_token(tokens):
    client = connection()
    with ThreadPoolExecutor(8) as pool:
        headers = list(pool.map(lambda _: client.headers(Deadline(30)), range(8)))
    assert {each["authorization"] for each in headers} == {"Bearer token-1"}
    assert [(claim["iss"], claim["scope"]) for claim in tokens.claims] == [(token_support.ACCOUNT, SCOPES[0])]


def test_a_token_that_runs_out_is_replaced(tokens):
    tokens.lifetime = 1
    client = connection()
    assert [client.headers(Deadline(30))["authorization"] for _ in range(2)] == ["Bearer token-1", "Bearer token-2"]


def test_a_rejected_key_names_the_cause_and_the_remedy(tokens):
    tokens.status = 400
    with pytest.raises(ServiceError, match=r"Invalid JWT Signature.*gcp_conn_id") as caught:
        connection().headers(Deadline(30))
    assert (caught.value.reason, caught.value.transient) == ("CREDENTIALS", False)


def test_a_look_up_that_hangs_is_abandoned():
    released = threading.Event()
    with pytest.raises(ServiceError, match="getting Google credentials") as caught:
        ApiSession(Settings(), released.wait).credentials(Deadline(0.1))
    released.set()
    assert caught.value.transient


def test_the_emulator_needs_no_credentials_and_no_connection(lineage_emulator):
    assert not list(LineageApi(connection(gcp_conn_id="not-defined")).search_links(source="p.d.t"))
    assert "Authorization" not in lineage_emulator.requests[0].headers


def test_default_credentials_act_as_the_last_account_of_the_chain(tokens):
    credentials = build_credentials(["first@example.com", "last@example.com"], "billed")
    assert (credentials.service_account_email, credentials.quota_project_id) == ("last@example.com", "billed")
    assert credentials._delegates == ["first@example.com"]


@pytest.mark.parametrize(
    ("endpoint", "universe", "url"),
    [
        (None, "", "https://datalineage.googleapis.com"),
        ("regional", "", "https://datalineage.europe-west1.rep.googleapis.com"),
        ("regional", "example.test", "https://datalineage.europe-west1.rep.example.test"),
        ("private.example.test", "", "https://private.example.test"),
    ],
)
def test_the_endpoint_follows_the_setting_and_the_universe(monkeypatch, endpoint, universe, url):
    monkeypatch.setenv("GOOGLE_CLOUD_UNIVERSE_DOMAIN", universe)
    assert connection(endpoint=endpoint).url("projects/p/locations/europe-west1") == url


@pytest.mark.airflow
def test_an_airflow_connection_supplies_the_key(tokens, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_MINE", tokens.airflow_connection)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tokens.key_file.with_name("missing.json")))
    headers = connection(gcp_conn_id="mine", quota_project_id="billed").headers(Deadline(60))
    assert (headers["authorization"], headers["x-goog-user-project"]) == ("Bearer token-1", "billed")


@pytest.mark.airflow
def test_a_named_connection_must_exist_but_the_usual_one_need_not(tokens):
    with pytest.raises(InputError, match="no connection 'typo'"):
        connection(gcp_conn_id="typo").headers(Deadline(60))
    assert connect(Settings.resolve(), in_task=True).headers(Deadline(60))["authorization"] == "Bearer token-1"


def test_a_key_that_was_replaced_is_read_again(tokens):
    client = connection()
    tokens.status = 400
    with pytest.raises(ServiceError):
        client.headers(Deadline(30))
    tokens.status = 200
    tokens.key_file.write_text(json.dumps(tokens.key | {"client_email": "new@example.com"}))
    client.headers(Deadline(30))
    assert tokens.claims[-1]["iss"] == "new@example.com"


@pytest.mark.parametrize("host", ["127.0.0.1:abc", "https://127.0.0.1:9070", "127.0.0.1 9070", ":9070", "9070"])
def test_a_malformed_emulator_host_is_named(monkeypatch, host):
    monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", host)
    with pytest.raises(InputError, match=r"DATAPLEX_LINEAGE_EMULATOR_HOST.*host:port"):
        connection()


@pytest.mark.airflow
@pytest.mark.parametrize("key", ["default", "path", "text", "escaped", "object", "prefixed"])
@pytest.mark.parametrize(
    "extras",
    [
        {"key_secret_name": "", "is_anonymous": False, "num_retries": 5},
        {"scope": "https://example.test/a, https://example.test/b"},
        {"impersonation_chain": "first@example.com, last@shop.iam.gserviceaccount.com"},
    ],
)
def test_a_connection_gives_the_credentials_that_google_s_hook_would(tokens, monkeypatch, key, extras):
    from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

    other = tokens.key | {"client_email": "other@example.com"}
    (file := tokens.key_file.with_name("other.json")).write_text(json.dumps(other))
    keys = {
        "default": {},
        "path": {"key_path": str(file)},
        "text": {"keyfile_dict": json.dumps(other)},
        "escaped": {"keyfile_dict": json.dumps(other | {"private_key": other["private_key"].replace("\n", "\\n")})},
        "object": {"keyfile_dict": other},
        "prefixed": {"extra__google_cloud_platform__key_path": str(file)},
    }
    definition = {"conn_type": "google_cloud_platform", "extra": keys[key] | extras}
    monkeypatch.setenv("AIRFLOW_CONN_MINE", json.dumps(definition))

    def essence(credentials):
        source = getattr(credentials, "_source_credentials", credentials)
        chain = list(getattr(credentials, "_delegates", None) or ()), list(getattr(credentials, "_target_scopes", ()))
        source.refresh(Request())
        claims = tokens.claims[-1]
        return credentials.service_account_email, chain, claims | {"iat": 0, "exp": claims["exp"] - claims["iat"]}

    ours = connection(gcp_conn_id="mine")._find_credentials()
    assert essence(ours) == essence(GoogleBaseHook("mine").get_credentials())


def test_google_s_library_accepts_the_signature_of_our_token_request(tokens):
    private_key = serialization.load_pem_private_key(tokens.key["private_key"].encode(), None)
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    certificates = {tokens.key["private_key_id"]: private_key.public_key().public_bytes(*form)}
    assert jwt.decode(build_credentials()._assertion(), certificates)["iss"] == token_support.ACCOUNT


def test_a_token_endpoint_that_fails_once_is_tried_again(tokens, lineage_emulator):
    replies = [Spoiled(503, b"Busy"), Spoiled(200, b"<html>")]
    with Gateway(tokens.key["token_uri"].removesuffix("/token"), lambda *_: replies.pop() if replies else None) as gate:
        tokens.key_file.write_text(json.dumps(tokens.key | {"token_uri": f"http://{gate.host}/token"}))
        assert not list(LineageApi(connection()).search_links(source="p.d.t"))
    assert lineage_emulator.requests[0].headers["Authorization"] == "Bearer token-1"


@pytest.mark.parametrize("content", ["", "[]", '{"type": "service_account"}', None])
def test_a_broken_key_file_is_an_error_that_holds_no_key(tokens, content):
    tokens.key_file.write_text(json.dumps(tokens.key | {"private_key": "marker-7f3a"}) if content is None else content)
    with pytest.raises(ServiceError, match="Cannot get Google credentials") as caught:
        connection().headers(Deadline(30))
    assert "marker-7f3a" not in str(caught.value)
