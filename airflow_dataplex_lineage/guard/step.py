"""One guarded step: the request that grows as its acts are read, and as whom to ask."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage import auditing, sql, task_audit
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard.attach import Guard, log
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import Settings, values
from airflow_dataplex_lineage.task_run import TaskRun
from airflow_dataplex_lineage.warehouses import Warehouses

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.connection import Connection

#: Stands for a part of a name that only the connection knows, while SQL is read without it.
UNKNOWN = "not_known_yet"
ANY_BIGQUERY = sql.BigQueryScope(UNKNOWN, UNKNOWN)
ANY_POSTGRES = sql.PostgresScope(f"postgres://{UNKNOWN}", UNKNOWN, UNKNOWN)


class Step:
    """Nothing is looked up, settings included, until something needs it.

    :param arguments: The guard's arguments, rendered.
    """

    def __init__(self, guard: Guard, task: Any, arguments: Mapping[str, Any], context: Mapping[str, Any]) -> None:
        self.guard, self.task, self.arguments, self.context = guard, task, arguments, context
        self.has_targets = "targets" in arguments
        self._google = task
        self.request = AuditRequest(
            audit_all_changes=guard.routine,
            accept_unknown=arguments.get("accept_unknown"),
            task=TaskRun.from_context(context),
        )

    def use_hook(self, hook: Any) -> None:
        """Say that this hook, and not the operator, holds the Google connection, the project and the location."""
        self._google = hook

    @cached_property
    def _configured(self) -> Settings:
        return task_audit.connection_for(self.arguments, self.context).settings

    @property
    def identity(self) -> dict[str, Any]:
        """As whom the task itself calls Google, as a hook's arguments. Empty for a task that does not."""
        conn_id = getattr(self._google, "gcp_conn_id", None)
        chain = getattr(self._google, "impersonation_chain", None)
        return {"gcp_conn_id": conn_id, "impersonation_chain": chain} if isinstance(conn_id, str) else {}

    @property
    def settings(self) -> Settings:
        """The audit's settings. Where they name no identity, the task's own is used."""
        settings, own = self._configured, self.identity
        if not own or settings.gcp_conn_id not in (None, own["gcp_conn_id"]):
            return settings
        chain = settings.impersonation_chain or values.items(own["impersonation_chain"] or ())
        return dataclasses.replace(settings, gcp_conn_id=own["gcp_conn_id"], impersonation_chain=chain)

    @property
    def lineage_only(self) -> bool:
        """Whether the user has asked that no database be consulted."""
        return self._configured.evidence == ("lineage",)

    def may_call_function(self, text: str) -> bool:
        """Tell whether to ask what a harmless script's functions do. The policy never asks: it must make no call."""
        return self.guard.mode is None and "(" in text and not self.lineage_only

    @property
    def location(self) -> str | None:
        """Where the task runs its job, if it says."""
        location = getattr(self._google, "location", None)
        return location if isinstance(location, str) and location else None

    @cached_property
    def project(self) -> str | None:
        """The project that completes the task's names, found as the operator will find it."""
        try:
            project = getattr(self._google, "project_id", None)
            if not project and self.identity:
                from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

                project = GoogleBaseHook(**self.identity).project_id
        except Exception as error:  # Connections, secret backends and key files each raise their own kinds.
            log.warning("The guard cannot tell which project this task runs in: %s", error)
            return None
        return str(project) if project and not str(project).isdigit() else None  # A number completes no name.

    def connection_as_task(self, project: str) -> Connection:
        """Return a connection with the task's own identity, which can read whatever its job reads."""
        settings = self.settings
        if own := self.identity:
            chain = values.items(own["impersonation_chain"] or ())
            settings = dataclasses.replace(settings, gcp_conn_id=own["gcp_conn_id"], impersonation_chain=chain)
        return connect(dataclasses.replace(settings, project_id=project), in_task=True)

    @cached_property
    def warehouses(self) -> Warehouses:
        """The audit's warehouses. Their connection searches the job's location besides the configured ones."""
        settings = self.settings
        if settings.location and self.location:
            settings = settings.with_arguments(location=[*settings.location, self.location])
        return auditing.open_warehouses(connect(settings, in_task=True), self.context)

    def add_own_targets(self) -> None:
        """Add the ``targets`` that the user gave to ``guarded``."""
        conn_id, targets = self.arguments.get("conn_id"), self.arguments.get("targets")
        database = None if task_audit.is_blank(conn_id) else auditing.open_database(self.warehouses, str(conn_id))
        if self.has_targets and not targets:
            raise InputError("There is nothing to audit, and that is no reason to go on. Give targets or SQL.")
        if self.has_targets:
            self.request.targets += auditing.read_targets(
                self.settings, targets, self.arguments.get("column"), database
            )

    def replacements(self, script: sql.Script) -> list[sql.Change]:
        """Return the replaced tables and views whose columns are to be compared."""
        if self.guard.routine:  # They are audited whole.
            return []
        kinds = ("view", "materialized view", *(["table"] if self.guard.replaced_tables else []))
        return [one for one in script.changes if one.effect in ("replace", "overwrite") and one.kind in kinds]

    def concerns(self, text: str, scope: sql.Scope) -> bool:
        """Tell, with no call, whether a script holds anything to audit or to compare."""
        if not (self.guard.routine or sql.may_break(text, or_replace=True)):
            return False
        script = sql.find_changes(text, scope, strict=False)
        routine = self.guard.routine and (script.changes or script.unnamed)
        breaking = script.unreadable or any(change.breaking for change in script.changes)
        return bool(routine or breaking or (self.replacements(script) and not self.lineage_only))

    def add_removed(self, targets: Iterable[Target], *, breaking: bool = True, kind: str = "table") -> None:
        """Add names that were read from the task. Removing one partition is routine."""
        self.request.changes += [
            sql.Change(0, "drop", name, column, breaking and not partition, kind, partition=partition)
            for name, column, partition, _ in targets
        ]

    def add_vanishing(self, name: str, before: Iterable[str], after: Iterable[str]) -> None:
        """Add the columns that a replacement leaves out. A record that goes stands for its fields."""
        gone = dict.fromkeys(before).keys() - set(after)
        self.add_removed(Target(name, column) for column in sorted(gone) if column.rpartition(".")[0] not in gone)

    def note_not_compared(self, name: str, why: str) -> None:
        """Record that a replacement, which is routine, goes ahead with its new columns unseen."""
        self.request.notes.append(f"The new columns of {name} were not compared with the old: {why.rstrip('.')}.")
