"""Checks that lineage really arrives. An audit cannot see a task whose events are never sent."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow_dataplex_lineage.api import native
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.doctor.finding import OK, WARNING, Finding
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.report.wording import clip, when
from airflow_dataplex_lineage.settings import sources

_CHECK = "last event"
_LONG_AGO = timedelta(days=2)
_SECONDS = 30
_MOST_LISTED, _MOST_OPENED, _MOST_RUNS = 5000, 200, 100
# BigQuery and other services write lineage of their own, which says nothing about Airflow's.
_FROM_EVENTS = ("SOURCE_TYPE_UNSPECIFIED", "CUSTOM", "COMPOSER")
_SWITCHES = ("emit", "emit_task_events", "extract_operator_metadata", "hook_lineage")
_FIND_OUT = "Run a task that reads or writes a table, and look for dataplex_lineage in its log."


def last_event(connection: ApiSession) -> Finding:
    """Say when the service last saw a run that came from OpenLineage events."""
    api, deadline = LineageApi(connection), Deadline(_SECONDS)

    def latest_run(process: Any) -> list[tuple[Any, str]]:
        runs = itertools.islice(api.list_runs(process.name, timeout=deadline), _MOST_RUNS)  # The newest come first.
        return [(time, process.display_name) for run in runs for time in (run.start_time, run.end_time) if time]

    try:
        listed = list(itertools.islice(api.list_processes(timeout=deadline), _MOST_LISTED))
        ours = list(filter(_came_from_events, listed))
        last = max(itertools.chain(*map_in_threads(latest_run, ours[:_MOST_OPENED])), default=None)
    except ServiceError as error:
        return Finding.of(_CHECK, error, WARNING)
    place = "/".join(connection.settings.home())
    is_partial = len(listed) == _MOST_LISTED or len(ours) > _MOST_OPENED
    limit = " Only the newest processes were looked at." if is_partial else ""
    if last is None:
        return Finding(_CHECK, WARNING, f"No event has arrived in {place}, or all have expired.{limit}", _FIND_OUT)
    detail = f"The last one in {place} is from {when(last[0])}, for {clip(last[1], 200)}."
    if (age := datetime.now(UTC) - last[0]) > _LONG_AGO:
        return Finding(_CHECK, WARNING, f"{detail} That is {age.days} days ago.{limit}", _FIND_OUT)
    return Finding(_CHECK, OK, detail)


def _came_from_events(process: Any) -> bool:
    origin = process.origin
    return origin.name != native.ORIGIN["name"] and getattr(origin.source_type, "name", "") in _FROM_EVENTS


def operators_switched_off() -> Iterator[Finding]:
    """Warn of OpenLineage's settings that keep some tasks from reporting their datasets."""
    section = sources.airflow_section("openlineage")
    fix = "Audits then see these tasks only through other evidence. `dataplex-lineage lint` lists them."
    if operators := [name.strip() for name in section.get("disabled_for_operators", "").split(";") if name.strip()]:
        detail = f"[openlineage] disabled_for_operators switches off {', '.join(operators)}."
        yield Finding("operators", WARNING, detail, f"Remove those that read or write tables. {fix}")
    try:
        scopes = [
            json.dumps(rule["scope"]) if rule["scope"] else "every task"
            for rule in json.loads(section.get("emission_policy", "[]"))
            if any(rule["controls"].get(switch) is False for switch in _SWITCHES)
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        detail = "[openlineage] emission_policy cannot be read."
        yield Finding("operators", WARNING, detail, "Write a JSON list of rules, each with scope and controls.")
        return
    if scopes:
        detail = f"[openlineage] emission_policy switches off events or datasets for {', '.join(scopes)}."
        yield Finding("operators", WARNING, detail, f"Remove the rules for tasks that read or write tables. {fix}")
