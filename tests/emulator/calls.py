"""Requests and readings that the emulator's tests share."""

import uuid

from google.type.interval_pb2 import Interval

PARENT = "projects/test-project/locations/us"
TIME = "2027-01-01T03:00:00Z"


def entity(name, *field):
    return {"fully_qualified_name": f"custom:{name}", "field": list(field)}


def pairs(*links):
    """Turn ``"a>b"`` into the FQNs of a link."""
    return [tuple(f"custom:{name}" for name in link.split(">")) for link in links]


def short(link):
    """Turn a link from the client into ``"a>b"`` or ``"a.column>b.column"``."""
    ends = (link.source, link.target)
    return ">".join(".".join([end.fully_qualified_name.removeprefix("custom:"), *end.field]) for end in ends)


def search(client, parent=PARENT, **request):
    return [short(link) for link in client.search_links(request={"parent": parent, **request})]


def stream(client, *roots, metadata=(), **request):
    defaults = {"parent": PARENT, "locations": ["us"], "direction": "DOWNSTREAM"}
    request = {**defaults, "root_criteria": {"entities": {"entities": list(roots)}}, **request}
    return list(client.search_lineage_streaming(request=request, metadata=metadata))


def walk(client, *roots, **request):
    return [(link.depth, short(link)) for chunk in stream(client, *roots, **request) for link in chunk.links]


def run_event(inputs="a", outputs="b", job="job", run=None, facets=None, **more):
    """Build an OpenLineage event. Each item of ``inputs`` and ``outputs`` names a custom dataset."""
    return {
        "eventType": "COMPLETE",
        "eventTime": TIME,
        "run": {"runId": str(uuid.uuid4() if run is None else uuid.UUID(int=run)), "facets": facets or {}},
        "job": {"namespace": "airflow", "name": job},
        "inputs": [{"namespace": "custom", "name": str(name)} for name in inputs],
        "outputs": [{"namespace": "custom", "name": str(name)} for name in outputs],
    } | more


def emit(client, event, parent=PARENT, **request):
    return client.process_open_lineage_run_event(request={"parent": parent, "open_lineage": event, **request})


def new_run(client):
    process = client.create_process(parent=PARENT, process={"display_name": "load"})
    return client.create_run(parent=process.name, run={"start_time": TIME, "state": "STARTED"}).name


def record(client, run, *links, **event):
    """Create a lineage event from ``(source, target)`` pairs of entities."""
    links = [{"source": source, "target": target} for source, target in links]
    return client.create_lineage_event(parent=run, lineage_event={"start_time": TIME, "links": links, **event})


def between(**bounds):
    """A time range as a message. Protobuf 4 cannot make one from a dict of datetimes."""
    return Interval(
        **{name: {"seconds": int(at.timestamp()), "nanos": at.microsecond * 1000} for name, at in bounds.items()}
    )
