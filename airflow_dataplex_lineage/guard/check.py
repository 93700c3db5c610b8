"""The guard's audit, inside the task."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from airflow_dataplex_lineage import auditing, compat, task_audit
from airflow_dataplex_lineage.guard.attach import Guard


def check(guard: Guard, task: Any, context: Mapping[str, Any]) -> None:
    """Audit, publish the result, and fail the task unless it may go ahead."""
    renderer = copy.copy(task)
    vars(renderer)["template_ext"] = ()  # Or `report_path="impact.json"` would be read as a template file.
    arguments = renderer.render_template(dict(guard.arguments), context)
    with compat.task_errors():
        connection = task_audit.connection_for(arguments, context)
        impact = auditing.run_audit(connection, task_audit.request_for(connection, arguments, context))
    task_audit.publish(impact, connection.settings, context, arguments.get("report_path"))
    task_audit.stop_unless_clear(impact)
