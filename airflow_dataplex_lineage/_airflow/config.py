"""Airflow's configuration, as Airflow's and OpenLineage's own code resolve it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from airflow_dataplex_lineage.errors import InputError


def is_airflow_loaded() -> bool:
    """Tell whether this process has imported Airflow, as every task has, and the command usually has not."""
    return any(
        hasattr(sys.modules.get(name), "conf") for name in ("airflow.configuration", "airflow.sdk.configuration")
    )


def is_openlineage_loaded() -> bool:
    """Tell whether this process has imported the OpenLineage provider, as every task that sends lineage has."""
    return "airflow.providers.openlineage.plugins.adapter" in sys.modules


def allow_database_lookups() -> None:
    """Let this process find connections in Airflow's database, as Airflow 3 does only for its own commands."""
    os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")


def section(name: str) -> dict[str, str]:
    """Return the keys of a section with their values as text."""
    from airflow.providers.common.compat.sdk import conf

    # Airflow 2 lists nothing for a section that only environment variables set.
    prefix = f"AIRFLOW__{name.upper()}__"
    keys = [
        *(conf.getsection(name) or ()),
        *(key[len(prefix) :].lower() for key in os.environ if key.startswith(prefix)),
    ]
    return {key: value(name, key) for key in keys}


def value(section: str, key: str) -> str:
    """Return one value as text, or ``""``."""
    from airflow.providers.common.compat.sdk import conf

    return conf.get(section, key, fallback="") or ""


def openlineage_transport() -> Mapping[str, Any]:
    """Return the configuration of the transport that the OpenLineage provider would build."""
    from airflow.providers.openlineage.plugins.adapter import OpenLineageAdapter
    from openlineage.client import OpenLineageClient

    try:
        # Its constructor would build the transport, and log that it had.
        client: Any = OpenLineageClient.__new__(OpenLineageClient)
        client._config, client.user_defined_config = None, OpenLineageAdapter().get_openlineage_config()
        return client.config.transport or {}
    except Exception as error:  # Files, connections and secret backends each raise their own kinds.
        raise InputError(f"Cannot read OpenLineage's configuration: {error}. Correct [openlineage].") from error
