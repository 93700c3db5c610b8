"""Chooses the credentials: those of an Airflow connection, or else Google's default ones."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage._airflow.connections import google_project
from airflow_dataplex_lineage.api.identity import SCOPES, build_credentials
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.settings import Settings

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

USUAL_CONNECTION = "google_cloud_default"
# Importing GoogleBaseHook takes twice as long as the stock transport's whole event, so a connection with only these
# extras is read here. Any other, such as one with a secret's name or an identity provider, is left to the hook.
_PLAIN_EXTRAS = {"key_path", "keyfile_dict", "scope", "impersonation_chain", "quota_project_id"}
_UNUSED_EXTRAS = {"project", "num_retries"}


def connect(settings: Settings, *, in_task: bool = False) -> ApiSession:
    """Return a connection that looks up no credentials until a call needs them.

    If no ``project_id`` is set, the ``project`` extra of the Airflow connection supplies it.

    :param in_task: Try ``google_cloud_default`` when no connection is named, as Google's own operators do.
    """
    conn_id = settings.gcp_conn_id or (USUAL_CONNECTION if in_task else None)
    if conn_id and not settings.project_id:
        settings = settings.with_arguments(project_id=google_project(conn_id))
    return ApiSession(settings, (lambda: _from_connection(conn_id, settings)) if conn_id else None)


def _from_connection(conn_id: str, settings: Settings) -> Credentials:
    from airflow_dataplex_lineage.compat import AirflowNotFoundException, BaseHook

    try:
        extras = BaseHook.get_connection(conn_id).extra_dejson
    except AirflowNotFoundException:
        if conn_id != USUAL_CONNECTION:
            raise InputError(f"Airflow has no connection {conn_id!r}. Create it, or correct gcp_conn_id.") from None
        extras = {}
    extras = {name: value for name, value in extras.items() if value and name not in _UNUSED_EXTRAS}
    has_two_keys = "key_path" in extras and "keyfile_dict" in extras
    if extras.keys() - _PLAIN_EXTRAS or has_two_keys or not extras.get("key_path", ".json").endswith(".json"):
        return _from_hook(conn_id, settings)
    return build_credentials(
        settings.impersonation_chain or _as_list(extras.get("impersonation_chain", ())),
        settings.quota_project_id or extras.get("quota_project_id"),
        key=_key(extras),
        scopes=_as_list(extras.get("scope", SCOPES)),
    )


def _key(extras: dict[str, Any]) -> dict[str, Any] | None:
    key = Path(extras["key_path"]).read_bytes() if "key_path" in extras else extras.get("keyfile_dict")
    if key is None:
        return None
    key = json.loads(key) if isinstance(key, str | bytes) else key
    # A key that was pasted into a form often has its line breaks escaped twice.
    return {**key, "private_key": key.get("private_key", "").replace("\\n", "\n")}


def _from_hook(conn_id: str, settings: Settings) -> Credentials:
    from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

    hook = GoogleBaseHook(gcp_conn_id=conn_id, impersonation_chain=list(settings.impersonation_chain) or None)
    credentials: Credentials = hook.get_credentials()
    # Older providers take no quota project, so it is applied here.
    if settings.quota_project_id and hasattr(credentials, "with_quota_project"):
        credentials = credentials.with_quota_project(settings.quota_project_id)
    return credentials


def _as_list(value: Any) -> list[str]:
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else list(value)
