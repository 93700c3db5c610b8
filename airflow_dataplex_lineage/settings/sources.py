"""Where settings come from.

In a process that has imported Airflow, such as a task, Airflow's and OpenLineage's own code resolve them. The command
reads ``airflow.cfg`` and the environment itself while that is all there is, because importing Airflow takes a second.
"""

from __future__ import annotations

import configparser
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage._airflow import config
from airflow_dataplex_lineage.errors import InputError

SECTION = "dataplex_lineage"
TRANSPORT_CLASS = "airflow_dataplex_lineage.transport.DataplexLineageTransport"
#: Keys of a transport's configuration that OpenLineage itself uses.
OPENLINEAGE_KEYS = frozenset({"type", "name", "priority"})


def airflow_home() -> Path:
    """Return Airflow's home folder, which need not exist."""
    return Path(os.path.expandvars(os.environ.get("AIRFLOW_HOME", "~/airflow"))).expanduser()


def airflow_section(section: str) -> dict[str, str]:
    """Return a section's values. Blanks are left out."""
    found = config.section(section) if config.is_airflow_loaded() else _read_section(section)
    return {key: value for key, value in found.items() if value.strip()}


def airflow_value(section: str, key: str) -> str:
    """Return one value, or ``""``. Reading all of a section such as ``[core]`` would also fetch its secrets."""
    return (config.value(section, key) if config.is_airflow_loaded() else _read_section(section).get(key, "")).strip()


def _read_section(section: str) -> dict[str, str]:
    prefix = f"AIRFLOW__{section.upper()}__"
    variables = {key[len(prefix) :].lower(): os.environ[key] for key in os.environ if key.startswith(prefix)}
    return _file_section(section) | variables


def _file_section(section: str) -> dict[str, str]:
    path = Path(os.environ.get("AIRFLOW_CONFIG") or airflow_home() / "airflow.cfg").expanduser()
    if not path.is_file():
        return {}
    try:
        parser = configparser.ConfigParser(strict=False)
        parser.read(path, encoding="utf-8")
        return {key: os.path.expandvars(value) for key, value in parser.items(section)} if section in parser else {}
    except (configparser.Error, OSError, UnicodeError) as error:
        raise InputError(f"Cannot read [{section}] in {path}: {error}") from error


def managed_airflow() -> dict[str, str]:
    """Return the project, region and endpoint of the Managed Airflow environment that we run in, if any."""
    if not (os.environ.get("COMPOSER_ENVIRONMENT") or os.environ.get("COMPOSER_LOCATION")):
        return {}
    found = {"project_id": os.environ.get("GCP_PROJECT"), "location": os.environ.get("COMPOSER_LOCATION")}
    # Both are set where an organisation policy blocks Google's global endpoints.
    switches = ("USE_REGIONAL_ENDPOINTS", "LINEAGE_GLOBAL_ENDPOINT_RESTRICTED")
    if all(os.environ.get(name, "").lower() == "true" for name in switches):
        found["endpoint"] = "regional"
    return {key: value for key, value in found.items() if value}


def local_state() -> str:
    """Return the default folder of the state on this machine."""
    return str(airflow_home() / "dataplex_lineage")


def managed_state() -> str | None:
    """Return the default place of the state in the bucket of Managed Airflow, if that is where we run."""
    bucket = os.environ.get("GCS_BUCKET", "").removeprefix("gs://").strip("/")
    return f"gs://{bucket}/dataplex_lineage" if bucket and managed_airflow() else None


def has_variable_store() -> bool:
    """Tell whether Airflow has a database or a secrets backend here, either of which can hold Variables."""
    database = airflow_section("database")
    url = database.get("sql_alchemy_conn", f"sqlite:///{airflow_home()}/airflow.db")
    return (
        not url.startswith("sqlite:///")
        or Path(url.removeprefix("sqlite:///")).is_file()
        or not database.keys().isdisjoint(["sql_alchemy_conn_cmd", "sql_alchemy_conn_secret"])
        or "backend" in airflow_section("secrets")
    )


def openlineage_namespace() -> str:
    """Return the OpenLineage namespace of this Airflow's jobs."""
    return airflow_section("openlineage").get("namespace") or os.environ.get("OPENLINEAGE_NAMESPACE", "default")


def configured_transport() -> Mapping[str, Any]:
    """Return the configuration of OpenLineage's transport."""
    if config.is_openlineage_loaded() or _has_other_openlineage_sources():
        return config.openlineage_transport()
    try:
        transport = json.loads(airflow_section("openlineage").get("transport", "{}"))
    except ValueError as error:
        example = json.dumps({"type": TRANSPORT_CLASS})
        raise InputError(f"[openlineage] transport is not JSON: {error}. Write it like {example}") from error
    return transport if isinstance(transport, Mapping) else {}


def _has_other_openlineage_sources() -> bool:
    """Tell whether anything but ``[openlineage] transport`` may have a say in the transport."""
    files = (Path("openlineage.yml"), Path("~/.openlineage/openlineage.yml").expanduser())
    return (
        any(key.startswith(("config_", "transport_")) for key in airflow_section("openlineage"))
        or any(key.startswith(("OPENLINEAGE__", "OPENLINEAGE_CONFIG")) for key in os.environ)
        or any(file.is_file() for file in files)
    )


def our_transports(transport: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the settings of each of our transports, looking inside composite and transforming ones."""
    if transport.get("type") == TRANSPORT_CLASS:
        yield {key: value for key, value in transport.items() if key not in OPENLINEAGE_KEYS}
    inner = transport.get("transports") or [transport.get("transport")]
    for child in inner.values() if isinstance(inner, Mapping) else inner:
        if isinstance(child, Mapping):
            yield from our_transports(child)
