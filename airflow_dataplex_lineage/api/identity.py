"""Builds Google credentials. A task's fork does this anew for every event, so the usual cases are kept cheap."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

SCOPES = ("https://www.googleapis.com/auth/cloud-platform",)
_UNIVERSE = "googleapis.com"


def build_credentials(
    impersonation_chain: Sequence[str] = (),
    quota_project_id: str | None = None,
    *,
    key: Mapping[str, Any] | None = None,
    scopes: Sequence[str] = SCOPES,
) -> Credentials:
    """Return credentials that act as the last account of the chain, if there is one.

    :param key: A service account's JSON key. Default: Google's default credentials.
    """
    credentials: Any
    plain_key = _default_key() if key is None else key
    if plain_key and not impersonation_chain and plain_key.get("universe_domain", _UNIVERSE) == _UNIVERSE:
        from airflow_dataplex_lineage.api.key_credentials import KeyCredentials

        credentials = KeyCredentials(plain_key, scopes)
        credentials = credentials.with_quota_project_from_environment() if key is None else credentials
    elif key is None:
        import google.auth

        credentials = google.auth.default(scopes=scopes)[0]
    else:
        from google.oauth2 import service_account

        credentials = service_account.Credentials.from_service_account_info(key, scopes=scopes)
    if impersonation_chain:
        from google.auth import impersonated_credentials

        *delegates, account = impersonation_chain
        credentials = impersonated_credentials.Credentials(credentials, account, scopes, delegates or None)
    found: Credentials = credentials.with_quota_project(quota_project_id) if quota_project_id else credentials
    return found


def _default_key() -> Mapping[str, Any] | None:
    """Return the default credentials if they are a key. For a broken file, Google's own search says what is wrong."""
    try:
        key: dict[str, Any] = json.loads(Path(os.environ["GOOGLE_APPLICATION_CREDENTIALS"]).read_bytes())
        return key if key["type"] == "service_account" else None
    except (OSError, LookupError, TypeError, ValueError):
        return None
