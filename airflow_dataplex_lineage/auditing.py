"""Joins the audit to the spool, the drop receipts and the SQL reader. The command and every task come through here."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.delivery.pending import pending_links
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.impact.audit import Records, audit
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.impact.search import gap_from
from airflow_dataplex_lineage.names import Target, parse_targets

if TYPE_CHECKING:
    from airflow_dataplex_lineage.settings import Settings


def run_audit(connection: Connection, request: AuditRequest) -> Impact:
    """Audit with everything that this installation has stored."""
    return audit(connection, request, Records(spooled_links(connection), functools.partial(_dropped_by_us, connection)))


def _dropped_by_us(connection: Connection, names: Collection[str]) -> set[str]:
    from airflow_dataplex_lineage.drops.receipts import receipts_for  # Few audits meet a table that has vanished.

    return receipts_for(connection, names)


def spooled_links(connection: Connection) -> Callable[[Deadline], Iterable[Link]]:
    """Return a reader of the links that have not reached the service yet."""
    return functools.partial(pending_links, connection)


def read_targets(settings: Settings, targets: object, column: str | Iterable[str] | None = None) -> list[Target]:
    """Read targets in any accepted form, named as the transport would name them."""
    return parse_targets(targets, project=settings.project_id, columns=column, aliases=settings.namespace_aliases)


def build_request(
    connection: Connection,
    *,
    targets: object = None,
    column: str | Iterable[str] | None = None,
    scripts: str | Iterable[str] | None = None,
    default_dataset: str | None = None,
    accept_unknown: str | None = None,
) -> AuditRequest:
    """Ask about the given targets, and about all that the given GoogleSQL scripts destroy or change."""
    settings = connection.settings
    request = AuditRequest(read_targets(settings, targets, column) if targets else [], accept_unknown=accept_unknown)
    texts = [text for text in ([scripts] if isinstance(scripts, str) else scripts or ()) if text.strip()]
    if not (request.targets or texts):
        raise InputError("There is nothing to audit, and that is no reason to go on. Give targets or SQL.")
    if column and not request.targets:
        raise InputError("A column narrows targets, and none is given. The columns in SQL are found without it.")
    for text in texts:
        add_script(request, connection, text, sql.BigQueryScope.of(settings.project_id, default_dataset), routine=True)
    if texts and not any(str(settings.project_id) + mark in text for text in texts for mark in (".", "`.", ":")):
        request.guessed_project = settings.project_id
    if not (request.targets or request.gaps):
        request.notes.append("The SQL destroys nothing.")
    return request


def add_script(
    request: AuditRequest, connection: Connection, text: str, scope: sql.Scope, *, routine: bool
) -> sql.Script:
    """Add what a script destroys to a request. The body of a procedure that it calls is read from BigQuery."""

    def procedure_body(routine_name: str) -> str | None:
        if connection.settings.evidence == ("lineage",) or not isinstance(scope, sql.BigQueryScope):
            return None
        from airflow_dataplex_lineage.api.bigquery import BigQueryApi

        try:
            return BigQueryApi(connection).procedure_body(routine_name, Deadline(connection.settings.audit_timeout))
        except ServiceError as error:
            request.gaps.append(gap_from(error))
            return None

    script = sql.find_changes(text, scope, procedure_body=functools.cache(procedure_body))
    request.add_changes(script.changes, script.unreadable + (script.unnamed if routine else []), routine=routine)
    request.created.update(script.created)
    return script
