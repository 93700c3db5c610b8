"""The operators that send events, and the Cloud Storage stand-in under the clients that Airflow uses."""

import json

import pytest

from airflow_dataplex_lineage import compat, operators
from airflow_dataplex_lineage.errors import ServiceError
from tests.delivery.events import event, links, received, transport

pytestmark = pytest.mark.airflow


def emit(paths, **arguments):
    return operators.DataplexEmitEventsOperator(task_id="emit", paths=paths, **arguments).execute({})


def replay(**arguments):
    return operators.DataplexReplayEventsOperator(task_id="replay", **arguments).execute({})


def test_local_files_and_objects_are_sent(lineage_emulator, gcs, tmp_path):
    (tmp_path / "0.json").write_text(json.dumps(event(0, job_facets={"sql": {"query": "select 1"}})))
    objects = {"dbt/": b"", "one.json": json.dumps(event(3)).encode()}
    gcs.buckets["test-bucket"] |= objects | {f"dbt/day/{n}.json": json.dumps(event(n)).encode() for n in (1, 2)}
    single = compat.ObjectStoragePath("gs://google_cloud_default@test-bucket/one.json")
    result = emit(
        [tmp_path / "0.json", "gs://test-bucket/dbt/", single], gcp_conn_id="google_cloud_default", facets=["sql"]
    )
    assert (json.loads(json.dumps(result))["sent"], lineage_emulator.links()) == (4, links(0, 1, 2, 3))
    assert "select 1" in json.dumps(received(lineage_emulator))


def test_a_bad_file_fails_the_task_for_good_after_the_good_events_went(lineage_emulator, gcs, tmp_path):
    (tmp_path / "events.jsonl").write_text(f"oops\n{json.dumps(event())}")
    with pytest.raises(compat.AirflowFailException, match=r"events\.jsonl, line 1"):
        emit(str(tmp_path / "events.jsonl"))
    assert lineage_emulator.links() == links(0)
    with pytest.raises(compat.AirflowFailException, match="no such file"):
        emit("gs://google_cloud_default@test-bucket/typo.json")
    with pytest.raises(compat.AirflowFailException, match="Give a file"):
        emit(None)


def test_storage_that_fails_is_worth_a_retry(lineage_emulator, gcs):
    gcs.status = 401
    with pytest.raises(Exception, match="told to fail") as caught:
        emit("gs://google_cloud_default@test-bucket/events.json")
    assert not isinstance(caught.value, compat.AirflowFailException)


def test_the_replay_task_is_retried_while_events_wait(lineage_emulator):
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport().emit(event())
    with pytest.raises(ServiceError, match="1 spooled"):
        replay()
    lineage_emulator.faults.denied_projects = set()
    assert (replay()["sent"], lineage_emulator.links()) == (1, links(0))


def test_refused_events_fail_the_replay_task_only_when_it_retries_them(lineage_emulator):
    lineage_emulator.faults.update({"error_rate": 1, "error_status": 400})
    transport().emit(event())
    assert replay()["refused"] == 1
    with pytest.raises(compat.AirflowFailException, match="HTTP 400"):
        replay(retry_refused=True)


def test_the_stand_in_serves_airflow_s_own_storage_clients(gcs):
    from airflow.providers.google.cloud.hooks.gcs import GCSHook
    from airflow.providers.google.cloud.operators.gcs import GCSDeleteObjectsOperator

    folder = compat.ObjectStoragePath("gs://test-bucket/a", conn_id="google_cloud_default")
    (folder / "1.txt").write_bytes(b"one\r\n")
    GCSHook().upload("test-bucket", "a/2.txt", data=b"two\n")
    assert gcs.buckets["test-bucket"] == {"a/1.txt": b"one\r\n", "a/2.txt": b"two\n"}
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {"1.txt": b"one\r\n", "2.txt": b"two\n"}
    assert GCSHook().download("test-bucket", "a/1.txt") == b"one\r\n"
    GCSDeleteObjectsOperator(task_id="delete", bucket_name="test-bucket", prefix="a/").execute({})
    assert gcs.buckets["test-bucket"] == {}
