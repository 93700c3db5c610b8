"""The guard's audit, inside the task: from what the task is about to do, to a request, to a verdict."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage import auditing, compat, sql, task_audit
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard import bigquery, postgres, storage
from airflow_dataplex_lineage.guard.acts import Files, Names, Script, Write
from airflow_dataplex_lineage.guard.attach import Guard, log
from airflow_dataplex_lineage.guard.step import ANY_BIGQUERY, ANY_POSTGRES, Step

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.acts import Act

_DIALECTS: tuple[sql.Scope, ...] = (ANY_POSTGRES, ANY_BIGQUERY)
# What may break in another dialect, and means nothing in the two that are read.
_FOREIGN_VERB = re.compile(r"\b(?:rename\s+table|exec|sp_rename)\b", re.IGNORECASE)


def check(guard: Guard, task: Any, acts: Sequence[Act], context: Mapping[str, Any]) -> None:
    """Audit these acts and the guard's own targets, publish the result, and raise unless the task may go ahead."""
    if compat.is_resuming(context.get("ti")):  # It was audited before it acted and deferred.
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
    request = step.request
    if not (request.targets or request.gaps):
        log.info("%s", " ".join(["The guard ran no audit.", *request.notes]))
        return
    impact = auditing.run_audit(step.connection_for_audit(), request)
    task_audit.publish(impact, step.settings, context, step.arguments.get("report_path"))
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
    foreign = step.guard.mode is None and _FOREIGN_VERB.search(script.text)
    asked = step.has_targets or foreign or step.may_call_function(script.text)
    if not (asked or any(step.concerns(script.text, scope) for scope in _DIALECTS)):
        return
    hook = step.task.get_db_hook()
    kinds = {cls.__name__ for cls in type(hook).__mro__}
    if "BigQueryHook" in kinds:
        step.use_hook(hook)
        bigquery.add_script(step, script.text, (getattr(hook, "api_resource_configs", None) or {}).get("query") or {})
    elif "PostgresHook" in kinds and hook.get_openlineage_database_dialect(hook.connection) == "postgres":
        postgres.add_script(step, script.text, hook)
    else:
        _add_other_dialect(step, script.text, getattr(hook, "conn_type", type(hook).__name__))


def _add_other_dialect(step: Step, text: str, conn_type: str) -> None:
    unread = f"The guard reads GoogleSQL and PostgreSQL, and this task's connection is of type {conn_type}."
    if step.guard.mode is not None:
        step.request.notes.append(f"{unread} To protect it, use guarded(task, targets=...).")
    elif step.has_targets:
        step.request.notes.append(f"{unread} Only targets= was audited.")
    elif step.guard.routine or sql.may_break(text) or _FOREIGN_VERB.search(text):
        raise InputError(f"{unread} Its SQL may destroy something: name that in guarded(task, targets=...).")
