"""Creates, ends and deletes the process and run that hold published links."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from airflow_dataplex_lineage.api import native
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.delivery.facets import display_name
from airflow_dataplex_lineage.delivery.serialization import to_json
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.publishing.steps import items

MAX_ATTRIBUTES = 100
#: Characters of SQL. It is there to be read in the console, and must not push a request over any limit.
MAX_SQL = 100_000
_PROCESS = re.compile(r"(?:projects/[^/]+/locations/[^/]+/processes/)?[A-Za-z0-9_:.-]{1,200}")


class ProcessInfo(NamedTuple):
    """Describes the process and run to publish under."""

    name: str
    """The display name."""
    owner: str = ""
    """The DAG and task, so that two tasks with the same display name get separate processes."""
    run: str = ""
    """Calls that share it are retries of each other. By default it is the UTC date."""
    attributes: Mapping[str, object] | None = None
    sql: str | None = None


class Run(NamedTuple):
    """An open run."""

    process: str
    message: dict[str, Any]
    when: datetime
    """The time of its events. A retry gets that of the first try, and so repeats the same ids."""

    @property
    def name(self) -> str:
        """The resource name."""
        return str(self.message["name"])


def open_run(api: LineageApi, info: ProcessInfo) -> Run:
    """Create the process and run, or reuse those of an earlier try.

    Neither is created under a fixed request id: after a deletion, the service would repeat its old answer and create
    nothing. Their fixed names make a resend harmless.
    """
    process = _put_process(api, info)
    now = datetime.now(UTC)
    run_key = info.run or now.date().isoformat()
    name = f"{process}/runs/{native.resource_id(run_key)}"
    run = {"name": name, "display_name": display_name(run_key), "start_time": now, "state": "STARTED"}
    started = now
    if not native.is_new(functools.partial(api.create_run, process, run)):
        with _ignoring_403():
            earlier = api.get_run(name)
            started = type(earlier).pb(earlier).start_time.ToDatetime(UTC)
            run |= {"start_time": started, "attributes": _stored_attributes(earlier)}
    # A task that is cleared days later must renew its links, so it gets a later time.
    return Run(process, run, started + timedelta(days=max(0, (now - started).days)))


def close_run(api: LineageApi, run: Run, state: str) -> None:
    """End a run as ``COMPLETED`` or ``FAILED``."""
    with _ignoring_403():
        api.update_run(run.message | {"state": state, "end_time": max(datetime.now(UTC), run.when)})


def delete_processes(api: LineageApi, given: object) -> dict[str, list[str]]:
    """Delete processes, each by resource name or by id, and list their names under ``deleted`` or ``missing``."""
    wanted = [name.strip() if isinstance(name, str) else name for name in items(given)]
    for name in wanted or [given]:
        if not (isinstance(name, str) and _PROCESS.fullmatch(name)):
            raise InputError(
                f"{name!r} is not a process. Give the name that publishing it returned, "
                "projects/P/locations/L/processes/ID, or its ID."
            )
    outcome: dict[str, list[str]] = {"deleted": [], "missing": []}
    for name in (name if "/" in name else f"{api.parent()}/processes/{name}" for name in wanted):
        try:
            api.delete_process(name)
            outcome["deleted"].append(name)
        except ServiceError as error:
            if error.status != 404:
                raise
            outcome["missing"].append(name)
    return outcome


def _put_process(api: LineageApi, info: ProcessInfo) -> str:
    attributes = _attributes(info)
    name = f"{api.parent()}/processes/{native.resource_id(info.name, info.owner)}"
    process = {"name": name, "display_name": display_name(info.name), "origin": native.ORIGIN, "attributes": attributes}
    if not native.is_new(functools.partial(api.create_process, process)):
        # An update replaces the whole process, so what others added is carried over. SQL stays only while it is given.
        with _ignoring_403():
            stored = _stored_attributes(api.get_process(name))
            others = [(key, value) for key, value in stored.items() if key not in attributes and key != "sql"]
            api.update_process(process | {"attributes": dict(others[: MAX_ATTRIBUTES - len(attributes)]) | attributes})
    return name


def _attributes(info: ProcessInfo) -> dict[str, Any]:
    if not isinstance(info.attributes or {}, Mapping) or not isinstance(info.sql or "", str):
        raise InputError("Give attributes as a dict, such as {'team': 'finance'}, and sql as one text.")
    attributes: dict[str, Any] = to_json(info.attributes or {})
    if info.sql:
        attributes["sql"] = to_json(info.sql if len(info.sql) <= MAX_SQL else f"{info.sql[:MAX_SQL]}\n-- (cut short)")
    if len(attributes) > MAX_ATTRIBUTES:
        raise InputError(
            f"A process holds at most {MAX_ATTRIBUTES} attributes, sql included, not {len(attributes)}. "
            "Leave some out, or nest them under one key."
        )
    return attributes


def _stored_attributes(resource: Any) -> dict[str, Any]:
    return dict(type(resource).to_dict(resource)["attributes"])


@contextlib.contextmanager
def _ignoring_403() -> Iterator[None]:
    """Ignore a denied call, so that an account which may create but not update can still publish."""
    try:
        yield
    except ServiceError as error:
        if error.status != 403:
            raise
