"""Asks a real project what Google does not document. It never runs by default.

    DATAPLEX_LINEAGE_LIVE_PROJECT=my-project DATAPLEX_LINEAGE_LIVE_LOCATION=us pytest -m live

It uses default credentials, needs roles/datalineage.editor, and deletes what it writes. Each test states what this
package assumes, so a failure means that an assumption is wrong. With DATAPLEX_LINEAGE_EMULATOR_HOST set, it asks
the emulator.
"""

import os
import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dataplex_lineage import doctor, names
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.links import Entity
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.settings import Settings

pytestmark = [pytest.mark.live, pytest.mark.timeout(1500)]
INDEX_SECONDS = 1200


@pytest.fixture
def api():
    project = os.environ.get("DATAPLEX_LINEAGE_LIVE_PROJECT") or pytest.skip("DATAPLEX_LINEAGE_LIVE_PROJECT is not set")
    location = os.environ.get("DATAPLEX_LINEAGE_LIVE_LOCATION", "us")
    return LineageApi(connect(Settings.resolve(project_id=project, location=location)))


@pytest.fixture
def send(api):
    """Send an event that reads one dataset. Return the links that the service made of it."""
    job, run, processes = f"live-{uuid.uuid4().hex}", str(uuid.uuid4()), set()

    def send_one(namespace, name, age=timedelta(0), **how):
        event = {
            "eventType": "COMPLETE",
            "eventTime": (datetime.now(UTC) - age).isoformat(),
            "producer": "urn:airflow-dataplex-lineage",
            "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
            "job": {"namespace": "dataplex-lineage-tests", "name": job},
            "run": {"runId": run},
            "inputs": [{"namespace": namespace, "name": name}],
            "outputs": [{"namespace": "custom", "name": job}],
        }
        answer = api.process_open_lineage_run_event(event, **how)
        processes.add(answer["process"])
        return [link for made in api.list_lineage_events(answer["run"]) for link in made.links]

    yield send_one
    for process in processes:
        api.delete_process(process, allow_missing=True)


def eventually(look):
    end = time.monotonic() + INDEX_SECONDS
    while not (found := look()) and time.monotonic() < end:
        time.sleep(10)
    return found


@pytest.mark.parametrize(
    ("namespace", "name"),
    [
        ("mssql://host:1433", "db.dbo.orders"),
        ("bigquery", "example.com:project.dataset.table"),
        ("bigquery", "some-project.dataset.events_20260101"),
        ("bigquery", "some-project.dataset.events_*"),
        ("gs://bucket", "folder/"),
        ("hdfs://host:8020", "/a/b"),
        ("db2://host:50000", "db.schema.table"),
        ("snowflake://xy123.us-east-2.aws", "db.schema.table"),
        ("azurekusto://cluster.westus.kusto.windows.net", "db/table"),
    ],
)
def test_the_audit_searches_the_name_that_the_service_stores(send, namespace, name):
    sent = names.sendable_dataset(namespace, name)
    (link,) = send(sent.namespace, sent.name)
    assert link.source.fully_qualified_name in names.spellings(names.canonical(sent.fqn))


def test_an_unlisted_namespace_is_refused_for_good(send):
    with pytest.raises(ServiceError) as caught:
        send("mssql://host:1433", "db.dbo.orders")
    assert caught.value.status == 400


def test_a_request_id_is_applied_once(send):
    request_id = str(uuid.uuid4())
    send("custom", "first", request_id=request_id)
    assert len(send("custom", "second", request_id=request_id)) == 1


def test_an_event_replayed_after_a_week_is_found_by_both_searches(api, send):
    (link,) = send("custom", uuid.uuid4().hex, age=timedelta(days=7))
    source = Entity(link.source.fully_qualified_name)
    assert eventually(lambda: list(api.search_links(source=source)))
    assert eventually(lambda: api.search_lineage_streaming(source).links)


def test_table_and_column_links_from_a_custom_source_round_trip(api):
    findings = doctor.examine(lambda: api.connection, write_probe=True, wait=INDEX_SECONDS)
    assert [finding.status for finding in findings if finding.check.endswith(" link")] == ["ok", "ok"]
