"""Where settings come from. Airflow's files are read directly: the command must not pay for importing Airflow."""

from __future__ import annotations

import configparser
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.errors import InputError

SECTION = "dataplex_lineage"
TRANSPORT_CLASS = "airflow_dataplex_lineage.transport.DataplexLineageTransport"
#: Keys of a transport's configuration that OpenLineage itself uses.
OPENLINEAGE_KEYS = frozenset({"type", "name", "priority"})


def airflow_home() -> Path:
    """Return Airflow's home folder, which need not exist."""
    return Path(os.path.expandvars(os.environ.get("AIRFLOW_HOME", "~/airflow"))).expanduser()


def airflow_section(section: str) -> dict[str, str]:
    """Read one section as Airflow does: ``airflow.cfg``, overridden by environment variables. Blanks are left out."""
    prefix = f"AIRFLOW__{section.upper()}__"
    found = _file_section(section)
    found |= {key[len(prefix) :].lower(): os.environ[key] for key in os.environ if key.startswith(prefix)}
    return {key: value for key, value in found.items() if value.strip()}


def _file_section(section: str) -> dict[str, str]:
    path = Path(os.environ.get("AIRFLOW_CONFIG") or airflow_home() / "airflow.cfg").expanduser()
    if not path.is_file():
        return {}
    try:
        # Airflow writes 100 kB of comments. Parsing only our section saves every task about 10 ms.
        content = "\n" + path.read_text(encoding="utf-8")
        parts = re.findall(rf"\n\[{section}\].*(?:\n(?!\[).*)*", content)
        parser = configparser.ConfigParser(strict=False)
        parser.read_string("".join(parts))
        return {key: os.path.expandvars(value) for key, value in parser.items(section)} if parts else {}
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


def configured_transport() -> Mapping[str, Any]:
    """Return the OpenLineage transport's configuration, from the first place that Airflow's provider looks."""
    section = airflow_section("openlineage")
    if transport := _transport_in(section.get("config_path")):
        return transport
    if "transport" not in section:
        return _transport_in(os.environ.get("OPENLINEAGE_CONFIG"))
    try:
        return _as_mapping(json.loads(section["transport"]))
    except ValueError as error:
        example = json.dumps({"type": TRANSPORT_CLASS})
        raise InputError(f"[openlineage] transport is not JSON: {error}. Write it like {example}") from error


def _transport_in(path: str | None) -> Mapping[str, Any]:
    if not path:
        return {}
    import yaml

    try:
        return _as_mapping(_as_mapping(yaml.safe_load(Path(path).read_bytes())).get("transport"))
    except FileNotFoundError:  # The provider goes on to its next source as well.
        return {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the OpenLineage configuration in {path}: {error}") from error


def _as_mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def our_transports(transport: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the settings of each of our transports, looking inside composite and transforming ones."""
    if transport.get("type") == TRANSPORT_CLASS:
        yield {key: value for key, value in transport.items() if key not in OPENLINEAGE_KEYS}
    inner = transport.get("transports") or [transport.get("transport")]
    for child in inner.values() if isinstance(inner, Mapping) else inner:
        if isinstance(child, Mapping):
            yield from our_transports(child)
