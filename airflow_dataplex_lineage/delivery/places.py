"""Decides where the spool is, from the settings and from the kind of installation that we run in."""

from __future__ import annotations

import os
import re

from airflow_dataplex_lineage.settings import Settings, sources

# These executors start a container for each task, and delete it afterwards.
_CONTAINER_EXECUTORS = re.compile(r"Kubernetes|AwsEcs|AwsBatch|AwsLambda")
_CONTAINER_VARIABLES = ("AIRFLOW_IS_K8S_EXECUTOR_POD", "AIRFLOW_IS_EXECUTOR_CONTAINER")
_SPOOL = "dataplex_lineage/spool"


def default_folder() -> str:
    """Return the spool that is used when none is set."""
    return f"{sources.local_state()}/spool"


def managed_bucket() -> str | None:
    """Return the spool in the bucket of the Managed Airflow environment that we run in, if any."""
    return f"{state}/spool" if (state := sources.managed_state()) else None


def default_bucket() -> str | None:
    """Return the bucket for unsent events when no spool is set.

    That is Managed Airflow's, or Airflow's remote log bucket where tasks run in containers of their own.
    """
    if managed := managed_bucket():
        return managed
    if not (_in_task_container() or _CONTAINER_EXECUTORS.search(_executors())):
        return None
    folder = sources.airflow_value("logging", "remote_base_log_folder").rstrip("/")
    is_on = sources.airflow_value("logging", "remote_logging").lower() in ("t", "true", "1")
    return f"{folder}/{_SPOOL}" if is_on and folder.startswith("gs://") else None


def places(settings: Settings) -> tuple[str, str | None]:
    """Return the folder that these settings write to, and the bucket if there is one."""
    chosen = _chosen(settings)
    if chosen and chosen.startswith("gs://"):
        return default_folder(), chosen
    return (chosen, None) if chosen else (default_folder(), default_bucket())


def disk_is_temporary(settings: Settings) -> bool:
    """Tell whether the spool's folder goes when this task ends. A folder that the user chose is taken to stay."""
    if (chosen := _chosen(settings)) and not chosen.startswith("gs://"):
        return False
    default_executor = _executors().partition(",")[0]
    is_hybrid = re.search("(Celery|Local)Kubernetes", default_executor)
    return _in_task_container() or bool(_CONTAINER_EXECUTORS.search(default_executor) and not is_hybrid)


def _chosen(settings: Settings) -> str | None:
    return settings.spool or (settings.state and f"{settings.state_location()}/spool")


def _in_task_container() -> bool:
    """Inside one, the executor's setting is often overridden, so the variables that it sets are what tells."""
    return any(os.environ.get(name) for name in _CONTAINER_VARIABLES)


def _executors() -> str:
    return sources.airflow_value("core", "executor")
