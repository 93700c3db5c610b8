"""What the OpenLineage provider will do with a task."""

from __future__ import annotations

import functools
import importlib.util
from typing import Any

_EMISSION_POLICY = "airflow.providers.openlineage.utils.emission_policy"


def is_switched_off(task: Any) -> bool:
    """Tell whether the provider's settings keep a task from sending events, or from putting datasets in them."""
    if importlib.util.find_spec(_EMISSION_POLICY):  # Newer providers fold the older settings into this policy.
        policy = importlib.import_module(_EMISSION_POLICY).resolve_task_emission_policy(task, task.dag_id, task.task_id)
        return not (policy.emit and policy.extract_operator_metadata)
    from airflow.providers.openlineage.utils import utils

    return utils.is_operator_disabled(task) or not utils.is_selective_lineage_enabled(task)


def has_custom_extractor(task: Any) -> bool:
    """Tell whether ``[openlineage] extractors`` has one for a task. The built-in ones report only source code."""
    extractor = _extractors().get(task.task_type)
    return extractor is not None and not extractor.__module__.startswith("airflow.providers.openlineage.")


@functools.cache
def _extractors() -> dict[str, Any]:
    from airflow.providers.openlineage.extractors import ExtractorManager

    return dict(ExtractorManager().extractors)
