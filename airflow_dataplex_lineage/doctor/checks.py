"""The checks that `doctor` always runs. None of them writes anything."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from airflow_dataplex_lineage import registry
from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import EMULATOR_VARIABLE, ApiSession
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.delivery.pending import backlog
from airflow_dataplex_lineage.delivery.places import default_folder, places
from airflow_dataplex_lineage.doctor.finding import FAILED, OK, WARNING, Finding
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.evidence import AuditContext
from airflow_dataplex_lineage.lineage.search import Search
from airflow_dataplex_lineage.names import BigQueryName, Target
from airflow_dataplex_lineage.settings import Settings, sources, transport_settings
from airflow_dataplex_lineage.warehouses import Warehouses

_SECONDS = 20.0
_NO_SUCH_NAME = "custom:dataplex-lineage-doctor"
_STALE_SECONDS = 3600
_SET_TRANSPORT = f"Set [openlineage] transport to {json.dumps({'type': sources.TRANSPORT_CLASS})}"


def settings(resolved: Settings) -> Finding:
    """Check the project and the location. Raises ``InputError`` if one is unusable."""
    project, _ = resolved.home()
    detail = f"project {project}; locations {', '.join(resolved.location)}; guard {resolved.guard}"
    return Finding("settings", OK, detail)


def transport() -> Iterator[Finding]:
    """Check that Airflow's OpenLineage provider will hand its events to our transport."""
    found = partial(Finding, "transport")
    section = sources.airflow_section("openlineage")
    try:
        ours = transport_settings()
        homes = [one.home() for one in ours]
    except InputError as error:
        yield found(FAILED, "Its configuration cannot be used, so no event is sent.", str(error))
        return
    if _is_on(section.get("disabled")) or _is_on(os.environ.get("OPENLINEAGE_DISABLED")):
        yield found(
            FAILED, "OpenLineage is off.", "Set [openlineage] disabled to False, and unset OPENLINEAGE_DISABLED."
        )
    elif "config_conn_id" in section:
        detail = "[openlineage] config_conn_id takes the transport from a connection, which audits cannot read."
        yield found(
            WARNING, detail, "Put only its type there, and its project, location and spool in [dataplex_lineage]."
        )
    elif not ours:
        active = sources.configured_transport().get("type")
        detail = f"The active transport is {active}, not ours." if active else "No transport is set."
        hint = " in the file that config_path names, which wins" if "config_path" in section else ""
        yield found(FAILED, detail, f"{_SET_TRANSPORT}{hint}.")
    else:
        yield found(OK, f"Ours is active, and writes to {', '.join('/'.join(home) for home in homes)}.")
    if _is_on(section.get("selective_enable")):
        detail = "[openlineage] selective_enable is on, so only chosen DAGs send lineage."
        yield found(WARNING, detail, "Switch it off: an audit cannot see what is never sent.")
    limit = section.get("execution_timeout", "10")
    if limit.isdigit() and any(one.send_timeout >= int(limit) for one in ours):
        detail = f"Airflow ends an emit after {limit} s, which is before send_timeout."
        yield found(WARNING, detail, "Lower send_timeout, or raise [openlineage] execution_timeout.")


def _is_on(value: str | None) -> bool:
    return (value or "").strip().lower() in ("true", "t", "1")


def credentials(connection: ApiSession) -> Finding:
    """Check that a token can be had."""
    if connection.emulator_host:
        return Finding("credentials", OK, f"None are needed: {EMULATOR_VARIABLE} is {connection.emulator_host}.")
    try:
        found = connection.credentials(Deadline(_SECONDS))
    except ServiceError as error:
        return Finding.of("credentials", error)
    except InputError as error:
        return Finding("credentials", FAILED, "The connection cannot be used.", str(error))
    return Finding("credentials", OK, f"Acting as {getattr(found, 'service_account_email', None) or 'a user'}.")


def lineage(connection: ApiSession) -> Iterator[Finding]:
    """Check each permission, each location and each declared project."""
    api, search = LineageApi(connection), Search(connection, Deadline(_SECONDS))
    yield from (_sending(LineageApi(sender)) for sender in _senders() or [connection])

    def look(**where: str) -> None:
        next(api.search_links(source=_NO_SUCH_NAME, timeout=_SECONDS, **where), None)

    for location in search.locations:
        yield _attempt(f"search in {location}", partial(look, location=location))
    for project in connection.settings.projects:
        yield _attempt(f"search in project {project}", partial(look, project_id=project))
    yield _attempt("read processes", lambda: next(api.list_processes(timeout=_SECONDS), None))
    try:
        stream = api.search_lineage_streaming(_NO_SUCH_NAME, locations=search.locations, max_depth=1, timeout=_SECONDS)
    except ServiceError as error:
        fix = "None is needed. Audits use the paged search, which takes a call for each table."
        is_fixable = error.transient or error.status in (401, 403)
        yield Finding("streaming search", WARNING, error.cause, error.remedy if is_fixable else fix)
        return
    if stream.unreachable:
        yield Finding("streaming search", FAILED, f"No answer from {', '.join(stream.unreachable)}.", "Check location.")
    else:
        yield Finding("streaming search", OK, "It is served.")


def _senders() -> list[ApiSession]:
    """Connect as each configured transport would. A broken one is left to the transport check to report."""
    try:
        return [connect(one) for one in transport_settings() if one.project_id and one.location]
    except InputError:
        return []


def _sending(api: LineageApi) -> Finding:
    """Send an empty event, which stores nothing. HTTP 400 means that the permission check passed."""
    try:
        api.process_open_lineage_run_event({}, timeout=_SECONDS)
    except ServiceError as error:
        if error.status != 400:
            return Finding.of("send events", error)
    return Finding("send events", OK, "Allowed.")


def _attempt(check: str, call: Callable[[], object]) -> Finding:
    try:
        call()
    except ServiceError as error:
        return Finding.of(check, error)
    return Finding(check, OK, "Allowed.")


def bigquery(connection: ApiSession) -> Iterator[Finding]:
    """Ask each source of evidence but lineage about a BigQuery table that does not exist."""
    chosen = [name for name in connection.settings.evidence or registry.EVIDENCE if name != "lineage"]
    if not chosen:
        return
    if connection.emulator_host and not os.environ.get("BIGQUERY_EMULATOR_HOST"):
        fix = "Set BIGQUERY_EMULATOR_HOST too, or set evidence to lineage."
        yield Finding("BigQuery", WARNING, "Not checked: lineage is emulated, and BigQuery is not.", fix)
        return
    project = (*connection.settings.projects, connection.settings.home()[0])[0]
    table = BigQueryName(project, "dataplex_lineage_doctor", "no_such_table").fqn
    with Warehouses(connection) as warehouses:
        warehouses.open(table)
        for name in chosen:
            source = registry.EVIDENCE[name].load()(name, AuditContext(warehouses, [Target(table)]))
            check = f"BigQuery {name}" if registry.EVIDENCE[name].systems or name == "views" else name
            if lack := source.why_unavailable():
                yield Finding(
                    check, FAILED if connection.settings.evidence else OK, f"Not used. {lack.reason}", lack.remedy
                )
                continue
            gaps = source.check(table)
            yield from [Finding(check, FAILED, gap.reason, gap.remedy) for gap in gaps] or [
                Finding(check, OK, "Readable.")
            ]
            yield from (Finding(check, WARNING, one.reason, one.remedy) for one in source.warnings())
            if name == "jobs" and not gaps:
                yield _job_history_cost(source.search.estimate, connection.settings)


def _job_history_cost(estimate: Callable[[], int], resolved: Settings) -> Finding:
    """Show the estimate that BigQuery compares with ``max_bytes_billed``."""
    check = "BigQuery cost"
    try:
        size = estimate()
    except ServiceError as error:
        return Finding.of(check, error, WARNING)
    detail = (
        f"BigQuery estimates {size:,} bytes for {resolved.job_history_days} days of job history; "
        f"max_bytes_billed is {resolved.max_bytes_billed:,}."
    )
    if size <= resolved.max_bytes_billed:
        return Finding(check, OK, detail)
    fix = "Audits will read it in slices, which is slower. Raise max_bytes_billed, or lower job_history_days."
    return Finding(check, WARNING, detail, fix)


def spools(connection: ApiSession) -> Iterator[Finding]:
    """Check that events can be saved, and that none are stuck."""
    folder = Path(places(connection.settings)[0].removeprefix("file://")).expanduser().absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))  # noqa: PTH110 - never raises
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        yield Finding("spool", FAILED, f"{folder} cannot be written to.", "Set spool to a writable folder or a bucket.")
    executor = sources.airflow_section("core").get("executor", "")
    if re.search("Celery|Kubernetes|Edge|Aws", executor) and places(connection.settings) == (default_folder(), None):
        detail = f"With {executor}, each machine has its own, which audits and replays elsewhere cannot see."
        yield Finding("spool", WARNING, detail, "Set state to a gs:// URL or a shared folder.")
    try:
        found = backlog(connection, Deadline(connection.settings.audit_timeout))
    except (ServiceError, InputError) as error:
        yield Finding("spool", FAILED, "It cannot be read.", str(error))
        return
    for spool in found:
        detail = f"{spool.where} holds {spool.waiting:,} waiting and {spool.refused:,} refused events."
        if spool.refused:
            yield Finding("spool", WARNING, detail, "Fix the cause, then run: dataplex-lineage replay --refused")
        elif (spool.oldest_seconds or 0) > _STALE_SECONDS:
            yield Finding("spool", WARNING, detail, "Run `dataplex-lineage replay`, and schedule the replay DAG.")
        else:
            yield Finding("spool", OK, detail)
