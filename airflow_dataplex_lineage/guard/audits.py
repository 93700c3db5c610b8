"""Runs the audits of one guarded task: with which settings, as whom, and what becomes of each verdict."""

from __future__ import annotations

import copy
import dataclasses
import logging
import os
import threading
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

from airflow_dataplex_lineage import auditing, compat, report, sql, task_audit, task_reports, task_verdicts
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.guard.arming import Guard
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.settings import Settings, values
from airflow_dataplex_lineage.task_run import TaskRun
from airflow_dataplex_lineage.warehouses import Warehouses

log = logging.getLogger("airflow.task.dataplex_lineage")


class Audits:
    """Nothing is looked up, settings included, until something needs it."""

    def __init__(self, guard: Guard, task: Any, context: Mapping[str, Any]) -> None:
        self._guard, self._task, self._context = guard, task, context
        self._cleared: set[Hashable] = set()
        self._unpublished: tuple[Impact, ApiSession] | None = None
        self._has_stopped = False
        self._owner = os.getpid(), threading.main_thread()

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The arguments of ``guarded``, rendered."""
        if not self._guard.arguments:
            return {}
        renderer = copy.copy(self._task)
        vars(renderer)["template_ext"] = ()  # Or `report_path="impact.json"` would be read as a template file.
        rendered: dict[str, Any] = renderer.render_template(dict(self._guard.arguments), self._context)
        return rendered

    @property
    def identity(self) -> dict[str, Any]:
        """As whom the operator calls Google, as a hook's arguments. Empty for one that has no Google connection."""
        conn_id, chain = (getattr(self._task, name, None) for name in ("gcp_conn_id", "impersonation_chain"))
        return {"gcp_conn_id": conn_id, "impersonation_chain": chain} if isinstance(conn_id, str) else {}

    @cached_property
    def settings(self) -> Settings:
        """The audit's settings. Where they name no identity, the operator's own is used."""
        settings, own = task_audit.connection_for(self.arguments, self._context).settings, self.identity
        if not own or settings.gcp_conn_id not in (None, own["gcp_conn_id"]):
            return settings
        chain = settings.impersonation_chain or values.items(own["impersonation_chain"] or ())
        return dataclasses.replace(settings, gcp_conn_id=own["gcp_conn_id"], impersonation_chain=chain)

    @cached_property
    def connection(self) -> ApiSession:
        """One for all the audits, so that credentials are fetched once."""
        return connect(self.settings, in_task=True)

    @cached_property
    def task_run(self) -> TaskRun | None:
        return TaskRun.from_context(self._context)

    def new_request(self) -> AuditRequest:
        """Return an empty request of this task."""
        accept_unknown = self.arguments.get("accept_unknown")
        return AuditRequest(audit_all_changes=self._guard.routine, accept_unknown=accept_unknown, task=self.task_run)

    def open_warehouses(self, location: str | None = None) -> Warehouses:
        """Return the warehouses of one audit. Lineage is searched in the job's location besides the configured ones."""
        connection, settings = self.connection, self.settings
        if settings.location and location and location.lower() not in settings.location:
            connection = connect(settings.with_arguments(location=[*settings.location, location]), in_task=True)
        conn_id = self.arguments.get("conn_id")
        return auditing.open_warehouses(
            connection, self._context, [] if task_audit.is_blank(conn_id) else [str(conn_id)]
        )

    def require_clear(self, request: AuditRequest, warehouses: Warehouses, *, way_back: str = "") -> None:
        """Audit a step, unless this try has cleared the same already, and raise if it may not go ahead.

        :param way_back: For a step that has happened already, how to undo it. The task is then never retried.
        """
        open_changes = frozenset(_key(one) for one in request.audited_changes if not self._is_cleared(one))
        if not (request.targets or request.gaps or (open_changes and open_changes not in self._cleared)):
            return
        request.changes = [one for one in request.changes if not (one.breaking and self._is_cleared(one))]
        request.notes += [way_back] if way_back else []
        impact = auditing.run_request(request, warehouses)
        is_warning = self._guard.mode == "warn" and not impact.may_proceed
        if is_warning:
            impact = dataclasses.replace(impact, went_ahead=True)
        self._report(impact, warehouses.connection)
        if impact.may_proceed or is_warning:
            # One statement of a script may be safe only beside the others, so a script is remembered as a whole.
            self._cleared.add(open_changes)
            self._cleared.update((target.name, target.column) for target in request.targets)
            self._cleared.update((one.target, None) for one in request.changes if one.kind == "file")
        if way_back and not impact.may_proceed:
            raise compat.AirflowFailException(f"{report.headline(impact)} {way_back}")
        task_audit.stop_unless_clear(impact)

    def _is_cleared(self, change: sql.Change) -> bool:
        return not self._cleared.isdisjoint([(change.target, None), (change.target, change.column)])

    def _report(self, impact: Impact, connection: ApiSession) -> None:
        """A task has one report. A verdict that stopped a step is never replaced by a later one that did not."""
        if impact.may_proceed and self._has_stopped:
            log.info("%s", report.headline(impact))
            task_verdicts.record(impact, self._context, connection)
            return
        self._has_stopped |= not impact.may_proceed
        replaced, self._unpublished = self._unpublished, (impact, connection)
        if replaced:
            task_verdicts.record(replaced[0], self._context, replaced[1])
        if self._owner == (os.getpid(), threading.current_thread()):
            self.publish()
        else:  # Only the task's main thread may talk to Airflow. It publishes when the task ends.
            log.info("%s", report.headline(impact))

    def publish(self) -> None:
        """Publish the latest report, if that has not been done."""
        if unpublished := self._unpublished:
            self._unpublished = None
            path = self.arguments.get("report_path")
            task_reports.publish(unpublished[0], self._context, connection=unpublished[1], report_path=path)


def _key(change: sql.Change) -> Hashable:
    return change.effect, change.target, change.column, change.cascade, change.expires_at
