"""Bad replies, bad disks and outages: no audit ends `clear` without an answer, and no event goes unaccounted for."""

import json
import re
import shutil
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dataplex_lineage.api import retry
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.api.native import record_links
from airflow_dataplex_lineage.delivery.pending import pending_links
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.storage import open_storage
from tests.delivery.disks import DISKS, faulty_disk
from tests.delivery.events import (
    age,
    connection,
    event,
    fill,
    fqn,
    links,
    pending,
    stored,
    table,
    transport,
    wide_event,
)
from tests.support.gateway import Gateway, Spoiled

NOT_A_REPLY = [
    b'{"error": {"code": 403, "message": "Denied"}}',
    b'{"error": {"code": 409, "message": "Exists"}, "links": [], "process": "p", "name": "n"}',
    b'[{"error": "denied"}]',
    b'{"message": "Forbidden"}',
    b'{"links": {}, "items": "", "process": 1, "name": []}',
    b'{"links": [{}], "items": [{}]}',
    b'[{"links": [{"source": {"fullyQualifiedName": 1}, "target": {"fullyQualifiedName": ""}}]}]',
    b"<html>Sign in</html>",
    b"[[]]",
    b'""',
    b"null",
    b"0",
    b"",
    b"\xff\xfe\x00",
]
RUN = "projects/test-project/locations/us/processes/p/runs/r"
AUDIT = ("impact", "--evidence", "lineage", "--format", "json")


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setattr(retry, "_MOST_FAILURES", 1)


def make_known(spool, name):
    """Spool a link into a table. A table that nothing knows is never `clear`, whatever the replies."""
    fill(spool, event(10**6, outputs=[table(name)]) | {"eventTime": datetime.now(UTC).isoformat()})


@pytest.fixture
def gateway(lineage_emulator, monkeypatch):
    with Gateway(lineage_emulator.host) as gateway:
        monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", gateway.host)
        yield gateway


@pytest.fixture
def storage_gateway(gcs, monkeypatch):
    with Gateway(gcs.url) as gateway:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{gateway.host}")
        yield gateway


@pytest.mark.parametrize("body", NOT_A_REPLY)
def test_a_reply_of_the_wrong_shape_is_a_gap_and_the_event_waits(gateway, no_retries, command, spool, body):
    gateway.spoil = lambda verb, path: Spoiled(body=body)
    make_known(spool, "t")
    done = command(*AUDIT, fqn("t"))
    assert (done.status, done.json["verdict"]) == (3, "unknown")
    transport().emit(event())
    assert len(stored(spool, "waiting")) == 2
    assert command("replay").out == "2 spooled\n"

    api = LineageApi(connection())
    for call in (
        lambda: api.create_process({}),
        lambda: api.update_run({"name": RUN}),
        lambda: api.get_run(RUN),
        lambda: api.delete_run(RUN, allow_missing=True),
        lambda: list(api.list_lineage_events(RUN)),
        lambda: list(api.batch_search_link_processes(["link"])),
        lambda: record_links(api, RUN, [Link("custom:a", "custom:b")], datetime.now(UTC)),
    ):
        with pytest.raises(ServiceError, match="is not the Data Lineage API's"):
            call()


def test_an_empty_object_means_no_links_but_not_that_an_event_was_taken(gateway, no_retries, command, spool):
    gateway.spoil = lambda verb, path: Spoiled(body=b"{}")
    make_known(spool, "t")
    done = command(*AUDIT, fqn("t"))
    assert done.json["verdict"] == "clear", done.json["gaps"]
    transport().emit(event())
    assert links(0) <= pending()


@pytest.mark.parametrize("status", [400, 409])
def test_only_the_service_can_refuse_an_event_or_say_that_links_exist(gateway, no_retries, spool, status):
    gateway.spoil = lambda verb, path: Spoiled(status, b"<html>Blocked</html>")
    transport().emit(event())
    assert len(stored(spool, "waiting")) == 1
    with pytest.raises(ServiceError):
        record_links(LineageApi(connection()), RUN, [Link("custom:a", "custom:b")], datetime.now(UTC))


def test_pages_that_go_round_in_a_circle_end(gateway, no_retries):
    gateway.spoil = lambda verb, path: Spoiled(body=b'{"nextPageToken": "again"}')
    with pytest.raises(ServiceError, match="earlier page"):
        list(LineageApi(connection()).search_links(source="p.d.t"))


@pytest.mark.parametrize("body", NOT_A_REPLY)
def test_a_bucket_s_reply_of_the_wrong_shape_is_a_gap_and_saves_nothing(
    lineage_emulator, storage_gateway, no_retries, command, home, spool, body
):
    make_known(spool, "t")
    storage_gateway.spoil = lambda verb, path: Spoiled(body=body)
    assert command(*AUDIT, fqn("t"), "--spool", "gs://test-bucket/s").json["verdict"] == "unknown"
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport(spool="gs://test-bucket/s").emit(event())
    assert len(stored(home / "dataplex_lineage" / "spool")) == 1


def test_a_proxy_s_404_does_not_make_an_object_missing(storage_gateway, gcs):
    gcs.buckets["test-bucket"]["s/there"] = b"x"
    storage_gateway.spoil = lambda verb, path: Spoiled(404, b"Not Found") if "alt=media" in path else None
    storage = open_storage("gs://test-bucket/s", connection(), setting="spool")
    assert storage.read("gone", Deadline(30)) is None
    with pytest.raises(ServiceError):
        storage.read("there", Deadline(30))


def test_a_creation_whose_reply_was_lost_is_still_ours(storage_gateway):
    replies = [Spoiled(keep=0)]
    storage_gateway.spoil = lambda verb, path: replies.pop() if replies else None
    assert open_storage("gs://test-bucket/s", connection(), setting="state").create("lock", b"me", Deadline(30))


def test_an_event_is_sent_although_the_disk_stalls(lineage_emulator, spool, logs):
    with faulty_disk(spool, delay=None):
        transport(send_timeout=2).emit(event())
    assert lineage_emulator.links() == links(0)
    assert ": sent. The deadline" in logs[0][1]


def accounted(log_line):
    """Return the counts of a split event's log line."""
    return {outcome: int(number) for number, outcome in re.findall(r"(\d+) (sent|spooled|lost|refused)", log_line)}


def test_a_large_event_is_saved_whole_on_a_slow_disk(lineage_emulator, spool, logs):
    lineage_emulator.faults.denied_projects = {"test-project"}
    with faulty_disk(spool, delay=0.01):
        transport(send_timeout=4).emit(wide_event(300, 300))
    assert accounted(logs[0][1]) == {"spooled": 100}
    assert len(pending()) == 90_000


def test_what_a_slow_disk_cannot_take_in_time_is_counted_as_lost(lineage_emulator, spool, logs):
    lineage_emulator.faults.denied_projects = {"test-project"}
    with faulty_disk(spool, delay=0.01, one_at_a_time=True):
        transport(send_timeout=1).emit(wide_event(300, 300))
    counts = accounted(logs[0][1])
    assert (logs[0][0], sum(counts.values())) == ("ERROR", 100)
    assert counts["lost"] >= 100 - len(stored(spool)) > 0


def test_a_large_event_on_a_slow_disk_is_sent_or_saved_part_by_part(lineage_emulator, spool, logs):
    with faulty_disk(spool, delay=0.01):
        transport(send_timeout=2.5).emit(wide_event(100, 100))
    counts = accounted(logs[0][1])
    assert (sum(counts.values()), counts.get("lost")) == (10, None)
    assert len(pending() | lineage_emulator.links()) == 10_000


@pytest.mark.parametrize(
    "variable", [("AIRFLOW_IS_K8S_EXECUTOR_POD", "True"), ("AIRFLOW__CORE__EXECUTOR", "KubernetesExecutor")]
)
def test_a_pod_keeps_an_event_in_the_log_bucket_or_counts_it_as_lost(
    lineage_emulator, gcs, home, logs, monkeypatch, tmp_path, command, variable
):
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__SPOOL")
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__STATE")
    monkeypatch.setenv(*variable)
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event(0))
    assert (logs[-1][0], ": lost." in logs[-1][1], "Set spool to a gs://" in logs[-1][1]) == ("ERROR", True, True)
    transport(spool=tmp_path / "volume").emit(event(1))
    assert ": spooled." in logs[-1][1]

    monkeypatch.setenv("AIRFLOW__LOGGING__REMOTE_LOGGING", "True")
    monkeypatch.setenv("AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER", "gs://test-bucket/logs/")
    transport().emit(event(2))
    assert ": spooled." in logs[-1][1]
    gcs.status = 403
    transport().emit(event(3))
    assert ": lost." in logs[-1][1]

    shutil.rmtree(home)
    gcs.status, lineage_emulator.faults.denied_projects = None, set()
    assert pending() == links(2)
    assert command("replay").out == "1 sent\n"


def test_sending_resumes_a_second_after_an_outage_and_probes_with_one_call(lineage_emulator, spool):
    lineage_emulator.faults.error_rate = 1
    transport(send_timeout=1).emit(event(0))
    age(spool, 5.1)
    calls = len(lineage_emulator.requests)
    transport().emit(event(1))
    assert len(lineage_emulator.requests) == calls + 1
    lineage_emulator.faults.error_rate = 0
    age(spool, 1.1)
    transport().emit(event(2))
    assert links(2) <= lineage_emulator.links()


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_for(gateway, status):
    times = []

    def spoil(verb, path):
        times.append(time.monotonic())
        return Spoiled(status, b"", (("Retry-After", 1),)) if len(times) == 1 else None

    gateway.spoil = spoil
    assert not list(LineageApi(connection()).search_links(source="p.d.t"))
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("wait", ["120", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_a_long_retry_after_pauses_later_events_too(gateway, spool, wait):
    gateway.spoil = lambda verb, path: Spoiled(429, b"", (("Retry-After", wait),))
    transport().emit(event(0))
    age(spool, 60)
    transport().emit(event(1))
    assert (len(gateway.seen), pending()) == (1, links(0, 1))


_BAD_REPLIES = st.one_of(
    st.builds(Spoiled, st.just(200), st.sampled_from(NOT_A_REPLY)),
    st.builds(Spoiled, st.sampled_from([201, 202, 302, 400, 401, 403, 404, 409, 429, 500, 503]), st.just(b"{}")),
    st.builds(Spoiled, st.sampled_from([400, 403, 404, 500]), st.sampled_from(NOT_A_REPLY)),
    st.builds(Spoiled, keep=st.floats(0, 0.9), honest_length=st.booleans()),
    st.builds(Spoiled, delay=st.sampled_from([0.05, 5])),
    st.builds(Spoiled, drip=st.just(0.05)),
)
_SCRIPTS = st.lists(st.one_of(_BAD_REPLIES, _BAD_REPLIES, st.none()), min_size=1, max_size=4)


def in_turn(script):
    """Spoil each request with the next reply of the script, round and round."""
    turns = iter(script * 1000)
    return lambda verb, path: next(turns)


@settings(max_examples=25)
@given(lineage=_SCRIPTS, storage=_SCRIPTS, disk=st.sampled_from(list(DISKS)), bucket=st.booleans())
def test_whatever_fails_an_event_is_sent_saved_or_lost_and_its_table_is_never_clear(
    lineage_emulator, gateway, storage_gateway, gcs, home, spool, logs, command, lineage, storage, disk, bucket
):
    shutil.rmtree(home, ignore_errors=True)
    gcs.buckets["test-bucket"].clear()
    make_known(spool, f"in{len(logs)}")
    number, spool = len(logs), "gs://test-bucket/s" if bucket else str(home / "spool")
    now = {"eventTime": datetime.now(UTC).isoformat()}
    gateway.spoil, storage_gateway.spoil = in_turn(lineage), in_turn(storage)
    with faulty_disk(home / ("dataplex_lineage" if bucket else "spool"), **DISKS[disk]):
        transport(spool=spool, send_timeout=0.3).emit(event(number) | now)
        outcome = re.search(r"link\): (\w+)\.", logs[number][1])[1]
        audit = command(*AUDIT, fqn(f"in{number}"), "--spool", spool, "--timeout", "0.3")

    storage_gateway.spoil = in_turn([None])
    saved = {link[:2] for link in pending_links(connection(spool=spool), Deadline(30))}
    if outcome == "lost":
        assert disk in ("stalled", "full", "slow")
    else:
        assert links(number) <= {"sent": lineage_emulator.links(), "spooled": saved, "refused": saved}[outcome]
        assert json.loads(audit.out)["verdict"] != "clear"
