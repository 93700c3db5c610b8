"""The plain JSON path: the same request as Google's client makes, and a deadline that holds."""

import contextlib
import json
import multiprocessing
import socket
import threading

import pytest

from airflow_dataplex_lineage.api import rest
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.errors import ServiceError
from tests.delivery.events import connection, event, links
from tests.support.tokens import tokens  # noqa: F401

PARENT = "projects/test-project/locations/us"


def send(client, number=0, seconds=30):
    return rest.send_event(client, PARENT, json.dumps(event(number)).encode(), f"id-{number}", Deadline(seconds))


@contextlib.contextmanager
def serving(answer):
    """Run `answer(socket, stopped)` for each connection."""
    stopped = threading.Event()

    def serve(server):
        with contextlib.suppress(OSError):
            while True:
                with server.accept()[0] as peer:
                    peer.recv(65536)
                    answer(peer, stopped)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, args=(server,), daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"
        stopped.set()
        server.shutdown(socket.SHUT_RDWR)


@pytest.mark.usefixtures("tokens")
def test_the_request_equals_the_official_client_s(lineage_emulator):
    client = connection(quota_project_id="billed")
    request = {"parent": PARENT, "open_lineage": event(), "request_id": "id-0"}
    answer = LineageApi(client).get_client().process_open_lineage_run_event(request, timeout=30)
    assert send(client)["run"] == answer.run
    theirs, ours = lineage_emulator.requests
    assert (ours.verb, ours.path, ours.query) == (theirs.verb, theirs.path, theirs.query)
    assert json.loads(ours.body) == json.loads(theirs.body)
    for name in ("Content-Type", "x-goog-user-project", "x-goog-request-params"):
        assert ours.headers[name] == theirs.headers[name] is not None
    assert ours.headers["Authorization"] == "Bearer token-1"  # Theirs signs a token of its own.


def test_an_answer_that_drips_for_ever_is_cut_off(monkeypatch):
    def drip(peer, stopped):
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
        while not stopped.wait(0.02):
            peer.sendall(b" ")

    with serving(drip) as host:
        monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", host)
        with pytest.raises(ServiceError, match="timed out") as caught:
            send(connection(), seconds=0.5)
    assert caught.value.transient


def test_a_name_look_up_that_stalls_is_cut_off(lineage_emulator, monkeypatch):
    released = threading.Event()
    with monkeypatch.context() as patch, pytest.raises(ServiceError, match="timed out"):
        patch.setattr(socket, "getaddrinfo", lambda *words: released.wait() and [])
        send(connection(), seconds=0.5)
    released.set()


def test_a_proxy_s_page_with_status_200_is_no_delivery(monkeypatch):
    page = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 6\r\n\r\n<html>"
    with serving(lambda peer, stopped: peer.sendall(page)) as host:
        monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", host)
        with pytest.raises(ServiceError, match="not the Data Lineage API's: it is not JSON"):
            send(connection(), seconds=0.5)


@pytest.mark.parametrize("status", [400, 401, 403, 404])
def test_a_final_answer_is_not_retried(lineage_emulator, status):
    lineage_emulator.faults.update({"error_rate": 1, "error_status": status})
    with pytest.raises(ServiceError) as caught:
        send(connection())
    assert (caught.value.status, caught.value.transient, len(lineage_emulator.requests)) == (status, False, 1)


def test_a_spent_quota_is_not_hammered(lineage_emulator):
    lineage_emulator.faults.quota_per_minute = 0
    with pytest.raises(ServiceError) as caught:
        send(connection(), seconds=1)
    assert caught.value.status == 429
    assert len(lineage_emulator.requests) < 16


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_shares_no_socket_and_no_lock_with_its_parent(lineage_emulator):
    client = connection()
    send(client, 0)
    pool = client.shared(("http", True), dict)

    def in_child():
        send(client, 1)
        assert client.shared(("http", True), dict) is not pool

    child = multiprocessing.get_context("fork").Process(target=in_child)
    with client.pacer("events", PARENT)._lock:
        child.start()
    child.join()
    send(client, 2)
    assert (child.exitcode, lineage_emulator.links()) == (0, links(0, 1, 2))
