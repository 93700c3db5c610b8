"""Chooses the credentials: an Airflow connection through ``GoogleBaseHook``, or else Google's default ones."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.api.connection import Connection, default_credentials
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.settings import Settings

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

USUAL_CONNECTION = "google_cloud_default"
_HOOK_MODULE = "airflow.providers.google.common.hooks.base_google"


def connect(settings: Settings, *, in_task: bool = False) -> Connection:
    """Return a connection that looks nothing up, and imports no Airflow, until a call needs credentials.

    :param in_task: Try ``google_cloud_default`` when no connection is named, as Google's own operators do.
    """
    conn_id = settings.gcp_conn_id or (USUAL_CONNECTION if in_task else None)
    return Connection(settings, (lambda: _from_connection(conn_id, settings)) if conn_id else None)


def is_slow_to_start(connection: Connection) -> bool:
    """Tell whether the first call will have to import ``GoogleBaseHook``, which takes most of a second."""
    return bool(connection.settings.gcp_conn_id) and not connection.emulator_host and _HOOK_MODULE not in sys.modules


def _from_connection(conn_id: str, settings: Settings) -> Credentials:
    from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

    from airflow_dataplex_lineage.compat import AirflowNotFoundException

    try:
        hook = GoogleBaseHook(gcp_conn_id=conn_id, impersonation_chain=list(settings.impersonation_chain) or None)
    except AirflowNotFoundException:
        if conn_id == USUAL_CONNECTION:
            return default_credentials(settings.impersonation_chain, settings.quota_project_id)
        raise InputError(f"Airflow has no connection {conn_id!r}. Create it, or correct gcp_conn_id.") from None
    credentials: Credentials = hook.get_credentials()
    # Older providers take no quota project, so it is applied here.
    if settings.quota_project_id and hasattr(credentials, "with_quota_project"):
        credentials = credentials.with_quota_project(settings.quota_project_id)
    return credentials
