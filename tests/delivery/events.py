"""Events for the delivery tests, and ways to see what became of them."""

import json
import os
import time
import uuid
from pathlib import Path

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.delivery.pending import pending_links
from airflow_dataplex_lineage.delivery.prepare import prepare
from airflow_dataplex_lineage.delivery.spool import Spool
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.transport import DataplexLineageConfig, DataplexLineageTransport

DAG_RUN = "01936893-9751-7a91-a2a0-a51101a3970c"


def table(name, **facets):
    return {"namespace": "bigquery", "name": f"shop.d.{name}", **({"facets": facets} if facets else {})}


def fqn(name):
    return f"bigquery:shop.d.{name}"


def event(number=0, *, kind="COMPLETE", inputs=None, outputs=None, run_facets=None, job_facets=None):
    """Return a task's event, which by default links `in<number>` to `out<number>`."""
    parent = {"run": {"runId": DAG_RUN}, "job": {"namespace": "airflow", "name": "shop"}}
    return {
        "eventType": kind,
        "eventTime": f"2027-01-01T03:00:0{int(kind != 'START')}Z",
        "producer": "https://example.com/tests",
        "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
        "run": {"runId": str(uuid.UUID(int=number + 1)), "facets": {"parent": parent, **(run_facets or {})}},
        "job": {"namespace": "airflow", "name": f"shop.task{number}", "facets": job_facets or {}},
        "inputs": [table(f"in{number}")] if inputs is None else inputs,
        "outputs": [table(f"out{number}")] if outputs is None else outputs,
    }


def wide_event(inputs, outputs):
    return event(inputs=[table(f"in{n}") for n in range(inputs)], outputs=[table(f"out{n}") for n in range(outputs)])


def links(*numbers):
    return {(fqn(f"in{number}"), fqn(f"out{number}")) for number in numbers}


def transport(**settings):
    """Build the transport anew, as Airflow does for each event. A loaded machine needs more than the usual time."""
    return DataplexLineageTransport(DataplexLineageConfig(**{"send_timeout": 30, **settings}))


def connection(**settings):
    return connect(Settings.resolve(**settings))


def fill(where, *events, **settings):
    client = connection(**settings)
    spool = Spool(str(where), client)
    for each in events:
        for entry in prepare(each, client.settings).entries:
            spool.save(entry, Deadline(30))
    return spool


def pending(**settings):
    return {link[:2] for link in pending_links(connection(**settings), Deadline(30))}


def received(emulator):
    return [json.loads(call.body) for call in emulator.requests if call.method == "ProcessOpenLineageRunEvent"]


def stored(folder, area="*"):
    return sorted(Path(folder).glob(f"{area}/*/*.jsonl"))


def age(folder, seconds=60):
    """Make everything in a spool older, its pauses included."""
    for path in Path(folder).rglob("*"):
        os.utime(path, (time.time() - seconds,) * 2)
