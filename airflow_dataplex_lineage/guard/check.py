"""The guard's audit, inside the task: from what the task is about to do, to a request, to a verdict."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage import auditing, sql, task_audit, task_reports
from airflow_dataplex_lineage._airflow.tasks import is_resuming
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard import bigquery, database, storage
from airflow_dataplex_lineage.guard.acts import Files, Names, Script, Write
from airflow_dataplex_lineage.guard.attach import Guard, log
from airflow_dataplex_lineage.guard.step import ANY_BIGQUERY, ANY_POSTGRES, UNKNOWN, Step

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.acts import Act

_DIALECTS: tuple[sql.Scope, ...] = (
    ANY_POSTGRES,
    ANY_BIGQUERY,
    *(sql.GenericScope(f"sql://{UNKNOWN}", None, UNKNOWN, sql.dialect_named(name)) for name in ("mysql", "mssql")),
)


def check(guard: Guard, task: Any, acts: Sequence[Act], context: Mapping[str, Any]) -> None:
    """Audit these acts and the guard's own targets, publish the result, and raise unless the task may go ahead."""
    if is_resuming(context.get("ti")):  # It was audited before it acted and deferred.
        return
    step = Step(guard, task, _rendered(guard.arguments, task, context), context)
    for act in acts:
        if isinstance(act, Script):
            _add_script(step, act)
        elif isinstance(act, Write):
            bigquery.add_write(step, act)
        elif isinstance(act, Files):
            storage.add_files(step, act)
        elif isinstance(act, Names):
            step.add_removed(auditing.read_targets(step.settings, act.targets))
    if step.has_targets or "conn_id" in step.arguments:
        step.add_own_targets()
    request = step.request
    with step.warehouses if "warehouses" in vars(step) or not request.is_empty else contextlib.nullcontext():
        if request.is_empty:
            log.info("%s", " ".join(["The guard ran no audit.", *request.notes]))
            return
        impact = auditing.run_request(request, step.warehouses)
    report_path = step.arguments.get("report_path")
    task_reports.publish(impact, context, connection=step.warehouses.connection, report_path=report_path)
    task_audit.stop_unless_clear(impact)


def _rendered(arguments: Mapping[str, Any], task: Any, context: Mapping[str, Any]) -> dict[str, Any]:
    if not arguments:
        return {}
    renderer = copy.copy(task)
    vars(renderer)["template_ext"] = ()  # Or `report_path="impact.json"` would be read as a template file.
    rendered: dict[str, Any] = renderer.render_template(dict(arguments), context)
    return rendered


def _add_script(step: Step, script: Script) -> None:
    if not (script.text.strip() or step.has_targets):
        raise InputError("The task has no SQL yet, so the guard cannot read it. Name what it destroys in targets=.")
    if script.job is not None:
        bigquery.add_script(step, script.text, script.job)
        return
    asked = step.has_targets or step.may_call_function(script.text)
    if not (asked or any(step.concerns(script.text, scope) for scope in _DIALECTS)):
        return
    hook = step.task.get_db_hook()
    if "BigQueryHook" in {cls.__name__ for cls in type(hook).__mro__}:
        step.use_hook(hook)
        bigquery.add_script(step, script.text, (getattr(hook, "api_resource_configs", None) or {}).get("query") or {})
    else:
        database.add_script(step, script.text, hook)
