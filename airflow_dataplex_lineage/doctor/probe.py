"""Writes a table link and a column link, looks for them, and removes them."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.links import Entity, Field
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.doctor.finding import FAILED, OK, WARNING, Finding
from airflow_dataplex_lineage.errors import ServiceError

_FIELDS: dict[str, Field] = {"table link": (), "column link": ("probe",)}
# Google does not promise column links from custom sources, so a refused column link is only a warning.
_IF_REFUSED = {"table link": FAILED, "column link": WARNING}
_IF_ABSENT = {
    "table link": "Links can take 15 minutes to show, so try --wait 900. If it stays absent, this account lacks "
    "roles/datalineage.viewer in the project.",
    "column link": "If the table link showed, this service drops column links from custom sources: "
    "leave column_links off, and expect `unknown` from column audits that rest on them.",
}


def round_trip(connection: ApiSession, wait: float) -> Iterator[Finding]:
    """Yield a finding for each link, and one for the clean-up."""
    api = LineageApi(connection)
    source = f"custom:dataplex-lineage-doctor/{uuid.uuid4().hex}"
    try:
        process = api.create_process({"display_name": "dataplex-lineage doctor", "origin": {"source_type": "CUSTOM"}})
    except ServiceError as error:
        yield Finding.of("write probe", error)
        return
    try:
        findings = list(_write_and_search(api, process.name, source, wait))
    except ServiceError as error:
        findings = [Finding.of("write probe", error)]
    finally:
        cleaned = _clean_up(api, process.name)
    yield from (*findings, cleaned)


def _write_and_search(api: LineageApi, process: str, source: str, wait: float) -> Iterator[Finding]:
    started, now = time.monotonic(), datetime.now(UTC)
    run = api.create_run(process, {"start_time": now, "state": "COMPLETED"})
    awaited = dict(_FIELDS)
    for kind, field in _FIELDS.items():
        ends = {"source": source, "target": f"{source}/target"}
        link = {end: {"fully_qualified_name": name, "field": list(field)} for end, name in ends.items()}
        try:
            api.create_lineage_event(run.name, {"start_time": now, "links": [link]})
        except ServiceError as error:
            del awaited[kind]
            yield Finding.of(kind, error, _IF_REFUSED[kind])
    while awaited:
        waited = time.monotonic() - started
        for kind, field in list(awaited.items()):
            if any(link.source_field == field for link in api.search_links(source=Entity(source, field))):
                del awaited[kind]
                yield Finding(kind, OK, f"Written, and found after {waited:.0f} s.")
        if waited >= wait:
            break
        time.sleep(min(5.0, wait - waited) if awaited else 0)
    for kind in awaited:
        yield Finding(kind, WARNING, f"Written, but not found within {wait:g} s.", _IF_ABSENT[kind])


def _clean_up(api: LineageApi, process: str) -> Finding:
    try:
        api.delete_process(process, allow_missing=True)
    except ServiceError as error:
        return Finding("clean-up", WARNING, f"{process} is left behind, and expires in 30 days.", error.remedy)
    return Finding("clean-up", OK, "The probe's process and links are deleted.")
