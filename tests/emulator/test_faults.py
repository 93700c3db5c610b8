import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import requests
import urllib3
from google.api_core import exceptions

from airflow_dataplex_lineage.emulator import Emulator, Faults
from airflow_dataplex_lineage.errors import InputError
from tests.emulator.calls import PARENT, emit, entity, new_run, pairs, record, run_event, search, stream, walk

A, B = entity("a"), entity("b")
LIST = f"/v1/{PARENT}/processes"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_errors_follow_the_seed_and_are_counted(send):
    def statuses(seed):
        with Emulator(faults=Faults(error_rate=0.5, error_status=500, seed=seed)) as emulator:
            found = [send(LIST, host=emulator.host).status for _ in range(20)]
        assert emulator.calls == {"ListProcesses": 20}
        assert emulator.statuses == {200: found.count(200), 500: found.count(500)}
        return found

    assert statuses(1) == statuses(1) != statuses(2)


def test_a_lost_reply_was_applied_and_its_resend_is_not(client, lineage_emulator):
    lineage_emulator.faults.lost_reply_rate = 1
    with pytest.raises(requests.ConnectionError):
        emit(client, run_event(), request_id="one")
    assert lineage_emulator.links() == set(pairs("a>b"))
    lineage_emulator.faults.lost_reply_rate = 0
    emit(client, run_event(), request_id="one")
    assert lineage_emulator.accepted_events == 1


def test_slow_calls_wait_side_by_side_and_a_stop_ends_them(lineage_emulator, send):
    lineage_emulator.faults.latency = 600
    with ThreadPoolExecutor(32) as pool:
        calls = [pool.submit(send, LIST) for _ in range(32)]
        wait_until(lambda: lineage_emulator.calls["ListProcesses"] == 32)
        assert not any(call.done() for call in calls)
        lineage_emulator.stop()
    assert all(isinstance(call.exception(), urllib3.exceptions.ProtocolError) for call in calls)


def test_a_hung_call_is_answered_once_the_hang_is_switched_off(lineage_emulator, send):
    lineage_emulator.faults.hang = True
    with pytest.raises(urllib3.exceptions.ReadTimeoutError):
        send(LIST, timeout=urllib3.Timeout(connect=30, read=0.05))
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(send, LIST)
        wait_until(lambda: lineage_emulator.calls["ListProcesses"] == 2)
        assert not lineage_emulator.statuses
        lineage_emulator.faults.hang = False
        assert call.result().status == 200


def test_a_quota_counts_each_project_location_and_bucket_for_a_minute(client, lineage_emulator):
    lineage_emulator.faults.quota_per_minute = 1
    search(client, source=A)
    with pytest.raises(exceptions.TooManyRequests):
        stream(client, A)
    search(client, "projects/other/locations/us", source=A)
    search(client, "projects/test-project/locations/eu", source=A)
    emit(client, run_event())
    lineage_emulator.advance(timedelta(minutes=1))
    assert search(client, source=A) == ["a>b"]


def test_the_documented_quota_allows_1000_reads_in_a_multi_region(lineage_emulator, send):
    lineage_emulator.faults.quota = True
    assert [send(LIST).status for _ in range(1001)] == [200] * 1000 + [429]


def test_a_denied_project_refuses_as_parent_and_is_silent_in_searches(client, lineage_emulator):
    lineage_emulator.add_links(pairs("a>b", "hidden>beyond"))
    lineage_emulator.add_links(pairs("a>hidden"), project="secret")
    lineage_emulator.faults.denied_projects.add("secret")
    assert search(client, source=A) == ["a>b"]
    assert walk(client, A) == [(1, "a>b")]
    with pytest.raises(exceptions.Forbidden, match=r"datalineage\.locations\.searchLinks"):
        search(client, "projects/secret/locations/us", source=A)


@pytest.mark.parametrize(
    ("faults", "status", "reason"),
    [
        ({"denied_methods": ["SearchLinks"]}, 403, "IAM_PERMISSION_DENIED"),
        ({"disabled_reason": "SERVICE_DISABLED"}, 403, "SERVICE_DISABLED"),
        ({"disabled_reason": "LINEAGE_INGESTION_DISABLED"}, 403, "LINEAGE_INGESTION_DISABLED"),
        ({"quota_per_minute": 0}, 429, "RATE_LIMIT_EXCEEDED"),
    ],
)
def test_a_refusal_carries_its_reason(client, lineage_emulator, faults, status, reason):
    lineage_emulator.faults.update(faults)
    with pytest.raises(exceptions.GoogleAPICallError) as caught:
        search(client, source=A)
    assert (caught.value.code, caught.value.details[0]["reason"]) == (status, reason)


def test_an_unreachable_location_fails_one_hop_and_is_listed_by_a_stream(client, lineage_emulator):
    lineage_emulator.add_links(pairs("a>b"))
    lineage_emulator.faults.unreachable_locations = {"us"}
    with pytest.raises(exceptions.ServiceUnavailable):
        search(client, source=A)
    (chunk,) = stream(client, A)
    assert not chunk.links
    assert chunk.unreachable[0].endswith("/locations/us")


def test_a_new_link_is_found_only_after_the_index_lag(client, lineage_emulator):
    lineage_emulator.faults.index_lag = 900
    emit(client, run_event())
    assert search(client, source=A) == walk(client, A) == []
    lineage_emulator.advance(timedelta(minutes=15))
    emit(client, run_event())
    assert search(client, source=A) == ["a>b"]


def test_without_streaming_only_one_hop_is_served(client, lineage_emulator):
    lineage_emulator.faults.no_streaming = True
    with pytest.raises(exceptions.NotFound):
        stream(client, A)
    assert search(client, source=A) == []


def test_a_page_limit_gives_short_and_empty_pages_but_every_link(client, lineage_emulator):
    lineage_emulator.add_links(pairs(*(f"a>{number}" for number in range(5))))
    lineage_emulator.faults.page_limit = 2
    pages = client.search_links(request={"parent": PARENT, "source": A}).pages
    assert [len(page.links) for page in pages] == [0, 2, 2, 0, 1]
    assert search(client, source=A) == [f"a>{number}" for number in range(5)]


def test_a_broken_stream_starts_well_and_never_looks_complete(lineage_emulator, send):
    lineage_emulator.add_links(pairs("a>b", "b>c"))
    lineage_emulator.faults.broken_stream_rate = 1
    request = {"locations": ["us"], "direction": 1, "rootCriteria": {"entities": {"entities": [A]}}}
    endings = set()
    for _ in range(20):
        try:
            endings.add(send(f"/v1/{PARENT}:searchLineageStreaming", request).json()[-1]["error"]["status"])
        except ValueError:
            endings.add("unclosed")
        except urllib3.exceptions.ProtocolError:
            endings.add("cut")
    assert endings == {"UNAVAILABLE", "unclosed", "cut"}
    assert lineage_emulator.statuses == {200: 20}


def test_column_links_can_be_dropped_or_refused(client, lineage_emulator):
    run, links = new_run(client), [(A, B), (entity("a", "x"), entity("c", "y"))]
    lineage_emulator.faults.refuse_column_links = True
    with pytest.raises(exceptions.BadRequest):
        record(client, run, *links)
    lineage_emulator.faults.update({"refuse_column_links": False, "column_links": False})
    record(client, run, *links)
    assert (lineage_emulator.links(), lineage_emulator.column_links()) == (set(pairs("a>b")), set())
    lineage_emulator.faults.column_links = True
    record(client, run, *links)
    assert lineage_emulator.column_links() == {("custom:a", "x", "custom:c", "y")}


def test_retention_can_run_from_the_event_time(client, lineage_emulator):
    lineage_emulator.add_links(pairs("a>old"), when=datetime.now(UTC) - timedelta(days=31))
    lineage_emulator.add_links(pairs("a>new"))
    assert search(client, source=A) == ["a>old", "a>new"]
    lineage_emulator.faults.retention_from = "event"
    assert search(client, source=A) == ["a>new"]
    assert lineage_emulator.links() == set(pairs("a>new"))


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("eror_rate", 1, "Did you mean 'error_rate'"),
        ("error_rate", 30, "from 0 to 1"),
        ("denied_projects", "shop", "set or list"),
        ("hang", "false", "true or false"),
        ("retention_from", "birth", "arrival"),
        ("page_limit", 0, "from 1"),
    ],
)
def test_a_wrong_fault_is_an_error_and_changes_nothing(name, value, cause):
    faults = Faults()
    with pytest.raises(InputError, match=cause):
        setattr(faults, name, value)
    with pytest.raises(InputError, match=cause):
        faults.update({"latency": 1, name: value})
    assert faults == Faults()
