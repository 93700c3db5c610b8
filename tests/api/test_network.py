"""Proxies and certificates are chosen as Google's clients choose them."""

import base64
import shutil
import subprocess
from pathlib import Path

import certifi
import pytest

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.storage import open_storage
from tests.delivery.events import connection
from tests.support.gateway import Certificate, Gateway, Spoiled
from tests.support.gcs import CloudStorage
from tests.support.tokens import tokens  # noqa: F401

pytestmark = pytest.mark.usefixtures("tokens")


@pytest.fixture(autouse=True)
def no_network_settings(monkeypatch):
    for name in ("https_proxy", "http_proxy", "all_proxy", "no_proxy", "requests_ca_bundle", "curl_ca_bundle"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def certificate(tmp_path):
    return Certificate(tmp_path, "storage.us.rep.example.test", "storage.eu.rep.example.test")


@pytest.fixture
def service(lineage_emulator, certificate):
    with Gateway(lineage_emulator.host, certificate=certificate) as gateway:
        yield gateway


def search(service):
    api = LineageApi(connection(endpoint=service.host))
    return list(api.search_links(source="p.d.t", timeout=Deadline(30, retries=False)))


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_certificate_is_trusted_only_through_the_bundle(service, certificate, monkeypatch, variable):
    with pytest.raises(ServiceError, match="CERTIFICATE_VERIFY_FAILED"):
        search(service)
    monkeypatch.setenv(variable, str(certificate.chain))
    assert search(service) == []
    monkeypatch.setenv(variable, str(certificate.chain.with_name("typo.pem")))
    with pytest.raises(ServiceError, match=r"no CA certificates at .*typo.pem"):
        search(service)


@pytest.mark.parametrize("label", [b"", b"# Issuer: CN=Another public root\n# Label: loopback\n", None])
def test_every_root_of_a_bundle_is_trusted_and_no_other(service, certificate, monkeypatch, tmp_path, label):
    ours = b"" if label is None else label + certificate.chain.read_bytes()
    (tmp_path / "bundle.pem").write_bytes(Path(certifi.where()).read_bytes() + ours)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "bundle.pem"))
    if ours:
        assert search(service) == []
    else:
        with pytest.raises(ServiceError, match="CERTIFICATE_VERIFY_FAILED"):
            search(service)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs the openssl command")
def test_the_bundle_may_be_a_folder(service, certificate, monkeypatch, tmp_path):
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path))
    assert search(service) == []


@pytest.mark.parametrize("form", ["http://me:p%40ss@{}", "me:p%40ss@{}", "{}"])
def test_a_proxy_is_used_with_or_without_a_scheme(service, certificate, monkeypatch, form):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate.chain))
    with Gateway(service.host) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", form.format(proxy.host))
        assert search(service) == []
        monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
        assert search(service) == []
    ((verb, host, headers),) = proxy.seen
    login = f"Basic {base64.b64encode(b'me:p@ss').decode()}" if "@" in form else None
    assert (verb, host, headers["Proxy-Authorization"]) == ("CONNECT", service.host, login)


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "HTTP_PROXY"])
@pytest.mark.parametrize("proxy", ["http://me:hunter2@127.0.0.1:99999", "ftp://me:hunter2@", "me:hunter2/x@127.0.0.1"])
def test_a_proxy_s_password_is_in_no_error(service, monkeypatch, variable, proxy):
    monkeypatch.setenv(variable, proxy)  # The token endpoint is plain HTTP, and the service is not.
    with pytest.raises(ServiceError) as caught:
        search(service)
    assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"


def test_with_regional_endpoints_a_bucket_is_found_in_its_own_location(certificate, monkeypatch):
    def wrong_location(verb, path):
        return Spoiled(400, b"{}") if ".us." in front.seen[-1][2]["Host"] else None

    monkeypatch.setenv("GOOGLE_CLOUD_UNIVERSE_DOMAIN", "example.test")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate.chain))
    with (
        CloudStorage("b") as gcs,
        Gateway(gcs.url, wrong_location, certificate) as front,
        Gateway(front.host) as proxy,
    ):
        monkeypatch.setenv("HTTPS_PROXY", proxy.host)
        storage = open_storage("gs://b", connection(endpoint="regional", location="us,eu"), setting="state")
        storage.write("x", b"1", Deadline(30))
        assert storage.read("x", Deadline(30)) == b"1"
    assert [headers["Host"].split(".")[1] for _, _, headers in front.seen] == ["us", "eu", "eu"]
    assert {headers["Authorization"] for _, _, headers in front.seen} == {"Bearer token-1"}
