"""``ProcessOpenLineageRunEvent``: what an OpenLineage event becomes."""

from __future__ import annotations

import hashlib
import re
from typing import Any

from airflow_dataplex_lineage import names
from airflow_dataplex_lineage.emulator import messages
from airflow_dataplex_lineage.emulator.call import Call
from airflow_dataplex_lineage.emulator.wire import (
    ApiError,
    Json,
    encode,
    enum,
    open_object,
    repeated,
    require,
    struct,
    text,
    timestamp,
)

_LINKS_PER_MESSAGE = 1000
_STATES = {"START": "STARTED", "RUNNING": "STARTED", "COMPLETE": "COMPLETED", "FAIL": "FAILED", "ABORT": "ABORTED"}
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")


def _run_id(value: Any) -> str:
    require(_UUID.fullmatch(text(value)), f"{value[:100]!r} is not a UUID.")
    return str(value)


def _event_type(value: Any) -> str:
    require(text(value) in (*_STATES, "OTHER"), f"Expected one of {', '.join(_STATES)}, OTHER.")
    return str(value)


def _schema_url(value: Any) -> str:
    version = re.search(r"/spec/(\d+)-\d+-\d+/", text(value))
    supported = (not version or version[1] in ("1", "2")) and not value.endswith(("DatasetEvent", "JobEvent"))
    require(supported, "Only a RunEvent of OpenLineage 1 or 2 is supported.")
    return str(value)


_NAMED = open_object("namespace", "name", namespace=text, name=text)


def _dataset_fqn(value: Any) -> str:
    dataset = _NAMED(value)
    fqn = names.service_fqn(dataset["namespace"], dataset["name"])
    if fqn is None:
        raise ApiError(f"Unrecognized input: namespace {dataset['namespace'][:200]!r}, name {dataset['name'][:200]!r}.")
    return messages.stored_fqn(fqn)


_RUN_REFERENCE = open_object("runId", runId=_run_id)
_ROOT = open_object("run", "job", run=_RUN_REFERENCE, job=_NAMED)
_RUN_FACETS = open_object(
    parent=open_object("run", "job", run=_RUN_REFERENCE, job=_NAMED, root=_ROOT),
    processing_engine=struct,
    spark_version=struct,
)
_ORIGIN = open_object(sourceType=enum(messages.SOURCE_TYPES), name=text)
_JOB_FACETS = open_object(gcp_lineage=open_object(displayName=messages.display_name, origin=_ORIGIN))
_RUN_EVENT = open_object(
    "eventTime",
    "run",
    "job",
    eventTime=timestamp,
    eventType=_event_type,
    schemaURL=_schema_url,
    run=open_object("runId", runId=_run_id, facets=_RUN_FACETS),
    job=open_object("namespace", "name", namespace=text, name=text, facets=_JOB_FACETS),
    inputs=repeated(_dataset_fqn),
    outputs=repeated(_dataset_fqn),
)


def digest(*parts: object) -> str:
    """Return a resource id of 32 hex digits. Google's own algorithm is not published."""
    return hashlib.blake2b(encode(parts).encode(), digest_size=16).hexdigest()


def process_run_event(call: Call) -> Json:
    event = _RUN_EVENT(call.body)
    owner = _root_run(call, event)
    process = f"{call.scope}/processes/{digest(owner['job']['namespace'], owner['job']['name'])}"
    run = f"{process}/runs/{digest(owner['run']['runId'])}"
    is_own = owner["run"]["runId"] == event["run"]["runId"]
    _update_process(call, process, owner["job"], event, is_own)
    _update_run(call, run, owner["run"]["runId"], event, is_own)
    lineage_events = _record_links(call, run, event)
    return {"process": process, "run": run} | ({"lineageEvents": lineage_events} if lineage_events else {})


def _root_run(call: Call, event: Json) -> Json:
    """Return the job and run to file an event under: those of its oldest known ancestor, or else its own."""
    parent = event["run"].get("facets", {}).get("parent")
    if not parent:
        return event
    owner: Json = parent.get("root", parent)
    passed = {event["run"]["runId"]}
    while owner["run"]["runId"] not in passed:
        passed.add(owner["run"]["runId"])
        owner = call.store.get(f"parents/{call.scope}/{owner['run']['runId']}") or owner
    for descendant in {event["run"]["runId"], parent["run"]["runId"]} - {owner["run"]["runId"]}:
        call.store.put(f"parents/{call.scope}/{descendant}", {"job": owner["job"], "run": owner["run"]})
    return owner


def _update_process(call: Call, name: str, job: Json, event: Json, is_own: bool) -> None:
    display_name = f"{job['namespace']}:{job['name']}"[: messages.DISPLAY_NAME_LENGTH]
    process = call.store.get(name) or {"name": name, "displayName": display_name}
    facet = event["job"].get("facets", {}).get("gcp_lineage", {})
    messages.check_origin(facet.get("origin", {}), call.project, call.location)
    if is_own:
        process |= facet
    elif "origin" in facet:
        process.setdefault("origin", facet["origin"])
    call.store.put(name, process)


def _update_run(call: Call, name: str, run_id: str, event: Json, is_own: bool) -> None:
    """Update a run by event time, whatever the order of arrival. A child does not end its parent's run."""
    moment = event["eventTime"]
    run = call.store.get(name) or {"name": name, "displayName": run_id, "startTime": moment, "state": "STARTED"}
    run["startTime"] = min(run["startTime"], moment)
    state = _STATES.get(event.get("eventType", "OTHER"), "STARTED")
    if is_own and state != "STARTED" and moment >= run.get("endTime", ""):
        run |= {"state": state, "endTime": moment}
    facets = event["run"].get("facets", {})
    for key in ("processing_engine", "spark_version"):
        if key in facets:
            kept = {field: value for field, value in facets[key].items() if not field.startswith("_")}
            run.setdefault("attributes", {})[key] = kept
    call.store.put(name, run)


def _record_links(call: Call, run: str, event: Json) -> list[str]:
    inputs, outputs = event.get("inputs", []), event.get("outputs", [])
    require(
        len(inputs) * len(outputs) <= _LINKS_PER_MESSAGE,
        f"An event may hold at most {_LINKS_PER_MESSAGE} links (inputs times outputs).",
    )
    if event.get("eventType") in ("FAIL", "ABORT"):  # Whether these make links is unknown, so do not count on it.
        return []
    links = [
        {"source": {"fullyQualifiedName": source}, "target": {"fullyQualifiedName": target}}
        for source in dict.fromkeys(inputs)
        for target in dict.fromkeys(outputs)
    ]
    identity = digest(event["job"]["namespace"], event["job"]["name"], event["run"]["runId"], inputs, outputs)
    times = {"startTime": event["eventTime"], "endTime": event["eventTime"]}
    created = []
    for start in range(0, len(links), messages.LINKS_PER_EVENT):
        created.append(f"{run}/lineageEvents/{digest(identity, start)}")
        call.store.put_event({"name": created[-1], "links": links[start : start + messages.LINKS_PER_EVENT], **times})
    return created
