"""Decides on what a task is about to send: reads it into a step, audits what that breaks, and notes what it makes."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from airflow_dataplex_lineage import auditing, compat, sql, task_audit, task_verdicts
from airflow_dataplex_lineage.errors import DataplexLineageError, InputError, ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.guard import afterwards
from airflow_dataplex_lineage.guard.afterwards import Pending
from airflow_dataplex_lineage.guard.arming import WARNING, Guard
from airflow_dataplex_lineage.guard.audits import Audits
from airflow_dataplex_lineage.guard.connections import database_of
from airflow_dataplex_lineage.guard.google import GoogleReader
from airflow_dataplex_lineage.guard.intercept import Done
from airflow_dataplex_lineage.guard.operations import Operation, RunSql, Write
from airflow_dataplex_lineage.guard.own_tables import TaskTables
from airflow_dataplex_lineage.guard.rebuilds import Promise, Rebuilds
from airflow_dataplex_lineage.guard.step import Step
from airflow_dataplex_lineage.impact.replacements import replaced_by
from airflow_dataplex_lineage.state.tables import TableLog
from airflow_dataplex_lineage.warehouses import Database

log = logging.getLogger("airflow.task.dataplex_lineage")

_ANY = "any"  # Stands for the parts of a name that only the database knows.


class Checker:
    """Serves one try of one task. Each ``check_`` method raises unless the request may be sent.

    :param appends: The jobs that may have created their destination. The watcher goes on adding to it.
    """

    def __init__(
        self, guard: Guard, task: Any, context: Mapping[str, Any], started: float, appends: list[Write]
    ) -> None:
        self._guard, self._context = guard, context
        self._audits = Audits(guard, task, context)
        self._tables = TaskTables(datetime.fromtimestamp(int(started * 1000) / 1000, UTC))
        self._google = GoogleReader(self._audits, task, appends)
        self._pending: dict[str, Pending] = {}
        self.publish = self._audits.publish
        #: The tables that were let go because they are to come back, by name.
        self.promises: dict[str, Promise] = {}

    def check_operations(
        self, operations: Sequence[Operation], credentials: Any = None, *, with_targets: bool = False
    ) -> Done:
        """Check what is sent to BigQuery or Cloud Storage, or what a task declares.

        :param with_targets: Audit the ``targets`` of ``guarded`` with them.
        """
        location = next((operation.location for operation in operations if operation.location), None)

        def read(step: Step) -> None:
            for operation in operations:
                with step.noting_gaps():
                    self._google.add(step, operation, credentials)
            if with_targets and "targets" in self._audits.arguments:
                self._add_targets(step)

        may_break = with_targets or not all(map(self._only_creates, operations))
        if not (step := self._check(read, location, may_break=may_break)):
            return None
        # A job has only been started when its request returns, so these are compared when the task ends.
        self._pending = {one.replacement.name: one for one in step.pending} | self._pending
        return step.note_done

    def _only_creates(self, operation: Operation) -> bool:
        if isinstance(operation, RunSql):
            return not (
                self._guard.routine or sql.may_break(operation.text, sql.dialect_named("bigquery"), or_replace=True)
            )
        return isinstance(operation, Write) and operation.effect == "create"

    def check_hook(self, text: str, hook: Any) -> Done:
        """Check all the statements of one call to a hook's ``run``."""
        if not any(cls.__name__ == "BigQueryHook" for cls in type(hook).__mro__):
            return self._check_sql(text, Database.from_hook(hook))
        job = (getattr(hook, "api_resource_configs", None) or {}).get("query") or {}
        return self.check_operations([RunSql(text, job).run_in(hook.project_id, hook.location)], hook.get_credentials())

    def check_statement(self, text: str, driver: str, connection: Any) -> Done:
        """Check a statement for a driver's connection. Return ``None`` only if it changes no table's columns."""
        return self._check_sql(text, database_of(driver, connection))

    def _check_sql(self, text: str, database: Database) -> Done:
        dialect = sql.dialect_named(database.dialect)
        offline = sql.find_changes(text, sql.GenericScope(f"db2://{_ANY}", _ANY, _ANY, dialect), strict=False)
        may_break = bool(
            offline.unreadable
            or replaced_by(offline)
            or any(change.breaking or self._guard.routine for change in offline.changes)
            or (dialect.has_string_bodies and "(" in text)  # It may call a function that runs DDL.
        )
        if not (may_break or offline.may_create):
            return None

        def read(step: Step) -> None:
            warehouse = step.warehouses.open_database(database)
            if scope := warehouse.sql_scope():
                step.add_script(text, scope, warehouse)

        if not (step := self._check(read, may_break=may_break)):
            return None

        def done() -> None:
            step.note_done()
            if step.pending:
                self._compare_afterwards(step.pending, database)

        return done

    def _check(self, read: Callable[[Step], None], location: str | None = None, *, may_break: bool) -> Step | None:
        """Read a step and audit it. Return it, unless it removes, replaces and creates nothing.

        A step that only creates is read just to learn what the task makes, and that must never fail the task.
        """
        may_break &= self._guard.mode != "record"
        errors = () if may_break else (Exception,)
        with contextlib.suppress(*errors), self._audits.open_warehouses(location) as warehouses:
            step = Step(self._guard, self._audits.new_request(), warehouses, self._tables)
            with step.noting_gaps():
                read(step)
            if may_break:
                self._audit(step)
            return None if step.is_empty else step
        return None

    def _audit(self, step: Step) -> None:
        request = step.request_to_audit()
        promises = Rebuilds(self._guard, self._audits, step).apply(request)
        if request.is_empty and request.notes:
            log.info("%s", " ".join(request.notes))
        try:
            self._audits.require_clear(request, step.warehouses)
        except (compat.AirflowException, compat.AirflowFailException, InputError) as error:
            if self._guard.mode != "warn":
                raise
            log.warning(WARNING, error)
            task_verdicts.record_failure(error, self._context)
        self.promises |= {promise.pending.replacement.name: promise for promise in promises}
        step.find_gone()

    def _add_targets(self, step: Step) -> None:
        arguments = self._audits.arguments
        if not arguments["targets"] or task_audit.is_blank(arguments["targets"]):
            raise InputError("There is nothing to audit, and that is no reason to go on. Give targets or SQL.")
        conn_id = arguments.get("conn_id")
        database = None if task_audit.is_blank(conn_id) else auditing.open_database(step.warehouses, str(conn_id))
        settings, column = self._audits.settings, arguments.get("column")
        step.request.targets += auditing.read_targets(settings, arguments["targets"], column, database)

    def _compare_afterwards(self, pending: Sequence[Pending], database: Database | None = None) -> None:
        with self._audits.open_warehouses() as warehouses:
            warehouse = warehouses.open_database(database) if database else None
            request, ways_back = self._audits.new_request(), []
            for one in pending:
                try:
                    outcome = one.outcome(warehouse or self._google.warehouse_of(one.replacement.name))
                except ServiceError as error:
                    request.gaps.append(Gap.from_error(error))
                else:
                    if not outcome.differences:
                        continue
                    request.add_replacement(outcome)
                ways_back.append(one.way_back)
            self._audits.require_clear(request, warehouses, way_back=" ".join(ways_back))

    def finish(self, *, is_deferring: bool) -> dict[str, Any] | None:
        """Record what the task made and removed, and compare what is pending. If it defers, return that instead."""
        if (self._tables.made or self._tables.removed) and (run := self._audits.task_run):
            with contextlib.suppress(DataplexLineageError):  # Without the record, later audits are only stricter.
                self._tables.save(TableLog(self._audits.connection, run))
        pending, self._pending = list(self._pending.values()), {}
        if pending and is_deferring:
            return afterwards.to_json(pending)
        if pending:
            self._compare_afterwards(pending)
        return None

    def resume(self, saved: dict[str, Any]) -> None:
        """Take back what :meth:`finish` returned before the task deferred."""
        self._pending = {one.replacement.name: one for one in afterwards.from_json(saved)}
