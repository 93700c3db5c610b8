"""Rule 5 across requests and tasks: a table that is dropped and then made again is replaced, not removed.

Such a drop breaks only the columns that the new table lacks. It leaves a :class:`Promise`, which the tasks after it
check, so that a table which does not come back is never lost in silence.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

from airflow_dataplex_lineage import compat, sql, task_audit
from airflow_dataplex_lineage.errors import DataplexLineageError, InputError, ServiceError
from airflow_dataplex_lineage.evidence.dags.matching import Wanted
from airflow_dataplex_lineage.evidence.dags.rebuilds import RestOfRun
from airflow_dataplex_lineage.guard import afterwards
from airflow_dataplex_lineage.guard.afterwards import Pending
from airflow_dataplex_lineage.guard.arming import WARNING, Guard, droppers_before, guard_of
from airflow_dataplex_lineage.guard.audits import Audits
from airflow_dataplex_lineage.guard.step import Step
from airflow_dataplex_lineage.impact.replacements import RELATIONS, Columns, Replacement
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.names import Target, is_container, parse_target
from airflow_dataplex_lineage.state.tables import TableLog
from airflow_dataplex_lineage.warehouses import Warehouse, Warehouses

log = logging.getLogger("airflow.task.dataplex_lineage")

# How far the warehouse's clock may be ahead of a worker's.
_CLOCK_SLACK = timedelta(minutes=5)


class Promise(NamedTuple):
    """A table that was let go because it is to come back."""

    pending: Pending
    maker: str | None
    """The task that is to make it. ``None`` if only the user's word says that some task will."""


class Rebuilds:
    """Turns the drops of one step into replacements, where their tables will come back."""

    def __init__(self, guard: Guard, audits: Audits, step: Step) -> None:
        self._guard, self._audits, self._step = guard, audits, step

    def apply(self, request: AuditRequest) -> list[Promise]:
        """Change the request, and return the promises that it then rests on."""
        run, warehouses = request.task, self._step.warehouses
        if self._guard.routine or not (run and run.context and "dag" in run.context and warehouses.may_ask):
            return []
        drops = [one for one in request.changes if _removes_a_table(one)]
        kinds = {one.name: "table" for one in request.targets if not (one.column or is_container(one.name))}
        kinds |= {one.target: one.kind for one in drops}
        promises = []
        for name in sorted(kinds.keys() - self._step.tables.made.keys()):
            with contextlib.suppress(ServiceError):  # It is then audited as a drop.
                if promise := self._promise(request, name, kinds[name]):
                    promises.append(promise)
        for replacement in (promise.pending.replacement for promise in promises):
            request.targets = [one for one in request.targets if one.name != replacement.name or one.column]
            request.changes = [one for one in request.changes if one.target != replacement.name or one not in drops]
            if self._step.compares(replacement.name, replacement.kind):
                request.add_replacement(replacement)
        return promises

    @cached_property
    def _rest(self) -> RestOfRun:
        run = self._audits.task_run
        assert run and run.context
        return RestOfRun(run.context, run.task_id, self._step.warehouses)

    def _promise(self, request: AuditRequest, name: str, kind: str) -> Promise | None:
        rebuild, is_declared = self._rest.rebuild_of(name), self._is_declared(name)
        if not (rebuild or is_declared or self._rest.anything_may_make(name)):
            return None
        warehouse = self._step.warehouses.open(name)
        scope = warehouse and warehouse.sql_scope()
        if not (warehouse and scope and (before := warehouse.schema(name))):
            return None
        # CASCADE also takes what is built on the table, and that is not known to come back.
        cascades = any(one.cascade for one in request.changes if one.target == name)
        if cascades and not is_declared and ((found := warehouse.dependents([name])).uses or found.gaps):
            return None
        after: Columns | None = self._rest.columns_of(rebuild, name, warehouse) if rebuild else None
        maker = rebuild.task_id if rebuild else None if is_declared else self._maker_on_last_run(name, warehouse)
        replacement = Replacement(name, kind, scope.dialect, before, after)
        if not (is_declared or (maker and (self._will_check(maker) or (rebuild and replacement.is_certain)))):
            return None
        pending = Pending.now(replacement)
        if rebuild:
            request.notes.append(f"{name} is dropped, and task {maker} makes it again.")
        else:
            why = "rebuilds= says so" if is_declared else f"task {maker} made it again on the last run"
            request.notes.append(f"{name} is dropped and is taken to come back, as {why}. If not: {pending.recovery}")
        return Promise(pending, maker)

    def _is_declared(self, name: str) -> bool:
        given = self._audits.arguments.get("rebuilds")
        if given is True or task_audit.is_blank(given) or not given:
            return given is True
        settings, parts = self._audits.settings, [part.lower() for part in Wanted.of(name).parts]
        for one in given if isinstance(given, list | tuple | set) else [given]:
            short = one.lower().replace("`", "").split(".") if isinstance(one, str) else None
            if short and short == parts[-len(short) :]:
                return True
            with contextlib.suppress(InputError):
                if parse_target(one, project=settings.project_id, aliases=settings.namespace_aliases).name == name:
                    return True
        return False

    def _maker_on_last_run(self, name: str, warehouse: Warehouse) -> str | None:
        """Return the task that made the table again after this one last dropped it, if it may well do so now."""
        run = self._audits.task_run
        assert run and run.context
        events = TableLog(self._audits.connection, run).events_of([name])[name][-2:]
        if [event.action for event in events] != ["removed", "made"]:
            return None
        removed, made = events
        if removed.task_id != run.task_id or removed.run_id != made.run_id:
            return None
        if made.task_id not in (run.task_id, *self._rest.sure_to_run):
            return None
        # A record that later runs have passed by says nothing of the last one.
        found = warehouse.look_up([Target(name)])[name]
        times = [info.created for info in found] if isinstance(found, list) else []
        times.append(run.context.get("prev_start_date_success"))
        if any(time and time > made.at + _CLOCK_SLACK for time in times):
            return None
        is_open = self._rest.may_make(made.task_id, name) and not self._rest.is_removed_after(name, made.task_id)
        return made.task_id if is_open else None

    def _will_check(self, maker: str) -> bool:
        """Tell whether a task will find this one's promise when it ends."""
        run = self._audits.task_run
        assert run and run.context
        task = run.context["dag"].task_dict[maker]
        return maker == run.task_id or bool(
            guard_of(task) and run.task_id in (one.task_id for one in droppers_before(task))
        )


def _removes_a_table(change: sql.Change) -> bool:
    return change.breaking and change.effect in ("drop", "rename") and change.kind in RELATIONS and not change.column


def check_promises(promises: Sequence[Promise], dropper: Any, context: Mapping[str, Any], *, has_failed: bool) -> None:
    """At the end of a task, raise if a table should be back by now and is not, or is back without a column in use.

    The dropping task's own guard decides, with its settings and waivers.

    :param has_failed: The task has failed already. Its own error is kept, and a missing table is only logged.
    """
    guard, task = guard_of(context["dag"].task_dict[dropper.task_id]), context["task"]
    due = [one for one in promises if has_failed or one.maker in (None, task.task_id)]
    if not (guard and due):
        return
    audits = Audits(guard, dropper, context)
    try:
        with audits.open_warehouses() as warehouses:
            request, missing, changed = audits.new_request(), [], []
            for promise in due:
                outcome = _outcome(promise.pending, warehouses)
                if outcome and outcome.after is None:
                    missing.append(promise)
                elif (
                    outcome
                    and outcome.differences
                    and not has_failed
                    and (guard.replaced_tables or outcome.kind != "table")
                ):
                    request.add_replacement(outcome)
                    changed.append(promise.pending.way_back)
            _report_missing(missing, dropper, task, has_failed=has_failed)
            audits.require_clear(request, warehouses, way_back=" ".join(changed))
    except (compat.AirflowException, compat.AirflowFailException, DataplexLineageError) as error:
        if guard.mode != "warn" and not has_failed:
            raise compat.AirflowFailException(str(error)) from None
        log.warning(WARNING, error)


def _outcome(pending: Pending, warehouses: Warehouses) -> Replacement | None:
    name = pending.replacement.name
    try:
        if warehouse := warehouses.open(name):
            return pending.outcome(warehouse)
        cause = "No connection of this DAG reaches its database."
    except ServiceError as error:
        cause = error.cause
    log.warning("Whether %s has come back could not be checked. %s If it has not: %s", name, cause, pending.recovery)
    return None


def _report_missing(missing: Iterable[Promise], dropper: Any, task: Any, *, has_failed: bool) -> None:
    following = {
        one.task_id for one in dropper.get_flat_relatives(upstream=False) if not one.inherits_from_empty_operator
    }
    to_come = following - task.get_flat_relative_ids(upstream=True) - {task.task_id}
    is_leaf = to_come.isdisjoint(task.get_flat_relative_ids(upstream=False))
    overdue = []
    for pending, maker in missing:
        message = f"{pending.replacement.name} was dropped by task {dropper.task_id} and has not come back."
        if has_failed:
            log.error("%s Its readers will fail until this run is mended. %s", message, pending.recovery)
        elif maker or not to_come:
            overdue.append(f"{message} Its readers were not audited, as it was to be made again. {pending.recovery}")
        elif is_leaf:
            log.warning("%s Another branch of this run may yet make it. If none does: %s", message, pending.recovery)
    if overdue:
        log.error("%s", " ".join(overdue))
        raise compat.AirflowFailException(" ".join(overdue))


def to_json(promises: Sequence[Promise]) -> dict[str, Any]:
    """Write promises down, for an XCom."""
    rows = [[one.maker, one.pending.replacement.dialect.name] for one in promises]
    return afterwards.to_json(one.pending for one in promises) | {"promises": rows}


def from_json(document: Mapping[str, Any]) -> list[Promise]:
    """Undo :func:`to_json`."""
    pairs = zip(afterwards.from_json(dict(document)), document["promises"], strict=True)
    return [
        Promise(Pending(replacement._replace(dialect=sql.dialect_named(dialect)), millis), maker)
        for (replacement, millis), (maker, dialect) in pairs
    ]
