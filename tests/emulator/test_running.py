"""The emulator as a thing to run: the class, its fixtures, its control routes and its command."""

import contextlib
import http.client
import json
import os
import signal
import socket
import sqlite3
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import urllib3

from airflow_dataplex_lineage.cli import main
from airflow_dataplex_lineage.emulator import Emulator
from airflow_dataplex_lineage.errors import InputError
from tests.emulator.calls import PARENT, emit, entity, pairs, run_event, search

INGEST = f"/v1/{PARENT}:processOpenLineageRunEvent"


@contextlib.contextmanager
def command(*options):
    words = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "emulator", "--port", "0", *options]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            variable, _, host = process.stdout.readline().strip().partition("=")
            assert variable == "DATAPLEX_LINEAGE_EMULATOR_HOST"
            yield process, host
        finally:
            process.kill()


def test_the_fixtures_point_at_the_emulator_and_seed_any_form_of_name(lineage_emulator, seed_links):
    assert os.environ["DATAPLEX_LINEAGE_EMULATOR_HOST"] == lineage_emulator.host
    seed_links("gs://bucket/in.csv", "raw.orders", "bigquery:shop.mart.revenue$2027")
    seed_links(("shop.raw.orders", "address.city"), {"name": "shop:mart.cities", "column": "city"}, location="eu")
    assert lineage_emulator.links() == {
        ("gcs:bucket.`in.csv`", "bigquery:test-project.raw.orders"),
        ("bigquery:test-project.raw.orders", "bigquery:shop.mart.revenue$2027"),
    }
    assert lineage_emulator.links("eu") == set()
    assert lineage_emulator.column_links() == {
        ("bigquery:shop.raw.orders", "address.city", "bigquery:shop.mart.cities", "city")
    }


@pytest.mark.parametrize(
    ("chain", "options", "cause"),
    [
        (["a.b.c"], {}, "two names"),
        (["a.b.c", "orders"], {}, "Accepted forms"),
        (["a.b.c", ("a.b.d", "x")], {}, "column on one end"),
        (["a.b.c", "a.b.d"], {"location": "US"}, "lower-case"),
        (["a.b.c", "a.b.d"], {"dependency": "COPY"}, "EXACT_COPY"),
        (["a.b.c", "a.b.d"], {"when": datetime.fromisoformat("2027-01-01")}, "no zone"),
    ],
)
def test_a_wrong_seed_names_its_cause(lineage_emulator, seed_links, chain, options, cause):
    with pytest.raises(InputError, match=cause):
        seed_links(*chain, **options)
    assert not lineage_emulator.links()


def test_requests_are_kept_only_while_recording(client, lineage_emulator):
    event = run_event()
    emit(client, event, request_id="one")
    lineage_emulator.record = False
    emit(client, event)
    (request,) = lineage_emulator.requests
    assert (request.method, request.path, request.query["requestId"]) == ("ProcessOpenLineageRunEvent", INGEST, "one")
    assert request.headers["content-type"] == "application/json"
    assert json.loads(request.body) == event


def test_a_stopped_emulator_comes_back_on_its_port_with_its_lineage(client, lineage_emulator, send):
    emit(client, run_event())
    lineage_emulator.stop()
    with pytest.raises(urllib3.exceptions.NewConnectionError):
        send("/emulator/stats")
    lineage_emulator.start()
    assert search(client, source=entity("a")) == ["a>b"]


def test_no_write_is_lost_among_32_clients(lineage_emulator, send):
    with ThreadPoolExecutor(32) as pool:
        statuses = set(pool.map(lambda number: send(INGEST, run_event(outputs=[number])).status, range(200)))
    assert statuses == {200}
    assert len(lineage_emulator.links()) == lineage_emulator.accepted_events == 200


def test_another_process_can_seed_steer_and_inspect(send):
    links = [["a.b.c", "a.b.d"], [["a.b.c", "x"], ["a.b.d", "y"]]]
    assert send("/emulator/links", {"links": links, "project": "p", "location": "eu", "process": "dbt"}).status == 200
    assert send("/emulator/links").json() == {
        "links": [["bigquery:a.b.c", "bigquery:a.b.d"]],
        "column_links": [["bigquery:a.b.c", "x", "bigquery:a.b.d", "y"]],
    }
    assert send("/emulator/faults", {"denied_projects": ["p"]}).json()["denied_projects"] == ["p"]
    send("/v1/projects/p/locations/eu/processes")
    stats = {"calls": {"ListProcesses": 1}, "statuses": {"403": 1}, "accepted_events": 0, "links": 1}
    assert send("/emulator/stats").json() == stats
    send("/emulator/advance", {"seconds": 31 * 86_400})
    assert send("/emulator/stats").json()["links"] == 0


@pytest.mark.parametrize(
    ("route", "body"),
    [("faults", {"slow": 1}), ("links", {"links": ["a.b.c"]}), ("advance", {}), ("advance", {"seconds": -1})],
)
def test_a_wrong_control_request_is_a_400(send, route, body):
    assert send(f"/emulator/{route}", body).status == 400


def test_a_killed_emulator_has_kept_all_that_it_acknowledged(send, tmp_path):
    database = tmp_path / "lineage.db"
    events = {f"{INGEST}?requestId={number}": run_event(outputs=[number]) for number in range(20)}
    with command("--database", str(database)) as (_, host):
        replies = [send(path, event, host).json() for path, event in events.items()]
    with Emulator(database) as emulator:
        assert emulator.links() == set(pairs(*(f"a>{number}" for number in range(20))))
        assert [send(path, event, emulator.host).json() for path, event in events.items()] == replies
        assert emulator.accepted_events == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_takes_faults_ignores_a_reset_and_ends_quietly(send, stop):
    with command("--denied-projects", "a,b", "--denied-projects", "c", "--no-column-links") as (process, host):
        with socket.create_connection(("127.0.0.1", int(host.partition(":")[2]))) as rude:
            rude.sendall(f"POST {INGEST} HTTP/1.1\r\nContent-Length: 100\r\n\r\n{{".encode())
            rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        faults = send("/emulator/faults", {}, host).json()
        assert (faults["denied_projects"], faults["column_links"]) == (["a", "b", "c"], False)
        process.send_signal(stop)
        assert process.communicate() == ("", "")
        assert process.returncode == 0


def test_a_port_in_use_is_a_clear_error(lineage_emulator, capsys):
    assert main(["emulator", "--port", lineage_emulator.host.partition(":")[2]]) == 2
    assert "Choose another port" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("ours", "statement", "cause"),
    [(False, "CREATE TABLE notes (text)", "another program"), (True, "PRAGMA user_version = 99", "newer emulator")],
)
def test_a_foreign_or_newer_database_is_refused_untouched(tmp_path, ours, statement, cause):
    path = tmp_path / "lineage.db"
    if ours:
        Emulator(path).start().stop()
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(statement)
        before = list(database.iterdump())
        with pytest.raises(InputError, match=cause):
            Emulator(path)
        assert list(database.iterdump()) == before


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("Buy milk.\n" * 100)
    with pytest.raises(InputError, match="not a database"):
        Emulator(path)
    assert path.read_text() == "Buy milk.\n" * 100


def test_a_chunked_body_is_read_and_the_connection_goes_on():
    with Emulator() as emulator, contextlib.closing(http.client.HTTPConnection(emulator.host)) as client:
        for source in "ab":
            chunks = [b'{"links": [["p.d.', source.encode(), b'", "p.d.c"]]}']
            client.request("POST", "/emulator/links", iter(chunks))
            answer = client.getresponse()
            assert answer.status == 200, answer.read()
            answer.read()
        assert len(emulator.links()) == 2
        client.request("POST", "/emulator/links", b"no size\r\n", {"Transfer-Encoding": "chunked"})
        assert client.getresponse().status == 400
