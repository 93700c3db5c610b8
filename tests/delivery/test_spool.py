"""Replay, and what the audit learns from the spools."""

import json
import uuid
from datetime import UTC, datetime

import pytest

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.delivery.message import Node, decode
from airflow_dataplex_lineage.delivery.pending import backlog, pending_links
from airflow_dataplex_lineage.delivery.places import default_folder
from airflow_dataplex_lineage.delivery.prepare import prepare
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.settings.sources import TRANSPORT_CLASS
from tests.delivery.events import age, connection, event, fill, fqn, links, pending, received, stored, table, transport


def test_replay_sends_each_entry_to_its_own_project_and_location(lineage_emulator, spool, command, monkeypatch):
    fill(spool, event(0))
    fill(spool, event(1), project_id="other", location="eu")
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID")
    done = command("replay", "--format", "json")
    assert (done.status, done.json["sent"], stored(spool)) == (0, 2, [])
    assert (lineage_emulator.links("us"), lineage_emulator.links("eu")) == (links(0), links(1))


def test_replay_ends_no_run_before_it_has_started(lineage_emulator, spool, command):
    fill(spool, *(event(number, kind=kind) for number in range(10) for kind in ("COMPLETE", "START")))
    lineage_emulator.faults.error_rate = 0.2
    assert command("replay").out == "20 sent\n"
    last = {body["job"]["name"]: body["eventType"] for body in received(lineage_emulator)}
    assert set(last.values()) == {"COMPLETE"}


def test_replay_in_an_outage_stops_calling_and_leaves_everything(lineage_emulator, spool, command):
    fill(spool, *map(event, range(200)))
    lineage_emulator.faults.disabled_reason = "SERVICE_DISABLED"
    done = command("replay")
    assert (done.status, done.out, done.err.count("gcloud services enable")) == (3, "200 spooled\n", 1)
    assert len(stored(spool, "waiting")) == 200
    assert len(lineage_emulator.requests) < 50


def test_a_denied_project_does_not_hold_back_the_others(lineage_emulator, spool, command):
    fill(spool, *map(event, range(50)), project_id="denied")
    fill(spool, event(50))
    lineage_emulator.faults.denied_projects = {"denied"}
    assert command("replay").out == "1 sent, 50 spooled\n"


def test_replay_ends_the_pause(lineage_emulator, command):
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event(0))
    lineage_emulator.faults.denied_projects = set()
    command("replay")
    transport().emit(event(1))
    assert lineage_emulator.links() == links(0, 1)


def test_refused_events_are_retried_only_on_request(lineage_emulator, spool, command):
    fill(spool, event())
    lineage_emulator.faults.update({"error_rate": 1, "error_status": 400})
    assert [command("replay", *words)[:2] for words in ([], ["--refused"])] == [(3, "1 refused\n")] * 2
    lineage_emulator.faults.error_rate = 0
    assert command("replay")[:2] == (3, "1 refused\n")
    assert command("replay", "--refused")[:2] == (0, "1 sent\n")
    assert (lineage_emulator.links(), stored(spool)) == (links(0), [])


def test_a_dataset_that_the_service_refuses_costs_only_its_own_links(lineage_emulator, spool, command):
    whole = event(inputs=[table("a"), table("b")], outputs=[table("x"), table("y")])
    message = decode(prepare(whole, connection().settings).entries[0])
    bad_in, bad_out = (Node(f"hive:{name}", {"namespace": "hive://m", "name": name}) for name in ("in", "out"))
    message = message._replace(inputs=[bad_in, *message.inputs], outputs=[*message.outputs, bad_out])
    fill(spool).save(message.entry(), Deadline(30))
    assert command("replay").status == 3
    good = {(fqn(source), fqn(target)) for source in "ab" for target in "xy"}
    assert lineage_emulator.links() == good
    assert pending() == {(source.fqn, target.fqn) for source in message.inputs for target in message.outputs} - good
    assert not stored(spool, "waiting")


def test_pending_links_come_once_each_with_their_latest_time_and_their_dags(lineage_emulator, spool):
    other = event() | {"run": {"runId": "1"}, "eventTime": "2027-01-01T01:00:00Z"}
    fill(spool, event(kind="START"), event(), other, event(1, inputs=[]))
    (link,) = pending_links(connection(), Deadline(30))
    assert {link[:2]} == links(0)
    assert link.last_seen == datetime(2027, 1, 1, 3, 0, 1, tzinfo=UTC)
    assert link.processes == ("airflow:shop", "airflow:shop.task0")


def test_every_spool_of_the_installation_counts_and_is_replayed(
    lineage_emulator, managed, tmp_path, monkeypatch, command
):
    ours = [{"type": TRANSPORT_CLASS, "spool": str(tmp_path / name)} for name in ("first", "second")]
    monkeypatch.setenv("AIRFLOW__OPENLINEAGE__TRANSPORT", json.dumps({"type": "composite", "transports": ours}))
    places = [tmp_path / "first", tmp_path / "second", default_folder(), "gs://test-bucket/dataplex_lineage/spool"]
    for number, where in enumerate([*places, tmp_path / "given"]):
        fill(where, event(number))
    assert pending(spool=tmp_path / "given") == links(0, 1, 2, 3, 4)
    assert command("replay", "--spool", tmp_path / "given").out == "1 sent\n"
    assert command("replay").out == "4 sent\n"


def test_a_missing_folder_is_empty_and_stray_files_are_no_entries(lineage_emulator, spool, tmp_path):
    fill(spool, event())
    for stray in (spool / ".draft-1", spool / "waiting" / ".DS_Store", stored(spool)[0].with_name("notes.txt")):
        stray.write_text("x")
    assert pending(spool=tmp_path / "nowhere") == links(0)


def test_replay_sweeps_up_after_killed_writers_only(lineage_emulator, spool, command):
    (spool / ".draft-old").touch()
    age(spool, 7200)
    (spool / ".draft-new").touch()
    command("replay")
    assert [path.name for path in spool.iterdir()] == [".draft-new"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-30], "damaged. Delete it"),
        (lambda data: b"", "damaged"),
        (lambda data: b"[]\n{}", "damaged"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), "format 2.*Upgrade"),
    ],
)
def test_an_entry_that_cannot_be_read_is_an_error_and_is_never_deleted(
    lineage_emulator, spool, command, damage, message
):
    fill(spool, event(0))
    (file,) = stored(spool)
    file.write_bytes(damage(file.read_bytes()))
    fill(spool, event(1))
    found = []
    with pytest.raises(ServiceError, match=message):
        found.extend(link[:2] for link in pending_links(connection(), Deadline(30)))
    assert set(found) == links(1)
    done = command("replay")
    assert (done.status, done.out, file.name in done.err, stored(spool)) == (3, "1 sent, 1 spooled\n", True, [file])


def test_an_entry_of_an_unknown_kind_waits_for_a_newer_release(lineage_emulator, spool, command):
    entry = prepare(event(), connection().settings).entries[0]
    fill(spool).save(entry._replace(kind="future"), Deadline(30))
    assert "Upgrade" in command("replay").err
    assert pending() == links(0)


def test_a_spool_that_cannot_be_listed_is_an_error_with_a_remedy(lineage_emulator, gcs, tmp_path, command):
    (tmp_path / "file").touch()
    with pytest.raises(ServiceError, match="Check its permissions"):
        pending(spool=tmp_path / "file")
    with pytest.raises(ServiceError, match="Check that the bucket exists"):
        pending(spool="gs://no-such-bucket/spool")
    assert command("replay", "--spool", "gs://no-such-bucket/spool").status == 3


def test_an_audit_reads_a_bucket_s_backlog_from_its_listing(lineage_emulator, gcs):
    fill("gs://test-bucket/s", *map(event, range(60)))
    gcs.calls.clear()
    assert pending(spool="gs://test-bucket/s") == links(*range(60))
    assert len(gcs.calls) == 2


@pytest.mark.parametrize("damage", [b"", b"[]", b'{"format": 1, "summaries": ["[\\"x\\", [], []]"]}'])
def test_entries_with_the_first_release_s_names_are_read_once_and_then_cached(lineage_emulator, gcs, command, damage):
    objects = gcs.buckets["test-bucket"]
    for number in range(20):
        for day in (1, 2):
            (entry,) = prepare(event(number) | {"eventTime": f"2027-01-0{day}T00:00Z"}, connection().settings).entries
            objects[f"s/waiting/{entry.name}"] = entry.dump()
    objects["s/waiting-summaries.json"] = damage
    reads = []
    for _ in range(2):
        gcs.calls.clear()
        found = list(pending_links(connection(spool="gs://test-bucket/s"), Deadline(30)))
        assert {(link[:2], link.first_seen.day, link.last_seen.day) for link in found} == {
            (pair, 1, 2) for pair in links(*range(20))
        }
        reads.append(sum("alt=media" in url for _, url in gcs.calls))
    assert reads == [21, 1]
    assert command("replay", "--spool", "gs://test-bucket/s").out == "40 sent\n"
    assert pending(spool="gs://test-bucket/s") == set()


def test_an_event_with_too_many_names_for_an_object_s_name_still_counts(lineage_emulator, gcs):
    fill("gs://test-bucket/s", event(inputs=[table(uuid.uuid4().hex) for _ in range(100)]))
    assert max(map(len, gcs.buckets["test-bucket"])) < 1024
    assert len(pending(spool="gs://test-bucket/s")) == 100


def test_the_backlog_counts_each_spool(lineage_emulator, spool):
    filled = fill(spool, event(0), event(1))
    filled.save(prepare(event(2), connection().settings).entries[0]._replace(reason="No."), Deadline(30))
    age(spool, 600)
    ours, default = backlog(connection(), Deadline(30))
    assert ours[:4] == (str(spool), 2, 1, sum(path.stat().st_size for path in stored(spool)))
    assert ours.oldest_seconds >= 600
    assert default == (default_folder(), 0, 0, 0, None)


def test_a_large_spool_is_sized_from_a_sample(lineage_emulator, spool):
    survey = fill(spool, *map(event, range(1200))).survey(Deadline(30))
    assert len(survey.waiting) < 300
    assert survey.size == pytest.approx(sum(path.stat().st_size for path in stored(spool)), rel=0.15)
