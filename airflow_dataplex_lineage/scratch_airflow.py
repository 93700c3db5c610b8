"""Runs Python beside a scratch Airflow home, for a command that must load DAGs and leave the user's own home alone.

It imports nothing of Airflow's, which would create that home's configuration and logs.
"""

from __future__ import annotations

import functools
import json
import os
import pickle
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.settings import sources

#: Set in the new process, where Variables and connections are known only if they are environment variables.
IN_SCRATCH = "DATAPLEX_LINEAGE_SCRATCH_AIRFLOW"
_CUT_OFF = (
    "AIRFLOW_CONFIG",
    "AIRFLOW__DATABASE__",
    "AIRFLOW__SECRETS__",
    "AIRFLOW__LOGGING__",
    "AIRFLOW__METRICS__",
    "AIRFLOW__CORE__EXECUTOR",
    "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE",
)
_CORE_OPTIONS = ("dag_discovery_safe_mode", "dag_ignore_file_syntax", "dagbag_import_timeout", "default_timezone")


def call_in_scratch_airflow(function: str, *arguments: Any, seconds: float | None = None) -> Any:
    """Call ``module:function`` in a new process, and return its result.

    :raises subprocess.TimeoutExpired: It took more than ``seconds``.
    """
    with tempfile.TemporaryDirectory() as home:
        output = Path(home, "result")
        done = subprocess.run(
            [sys.executable, "-B", "-c", f"import airflow, {__name__} as scratch; scratch.answer()", output],
            env=_environment(home),
            input=pickle.dumps((function, arguments)),
            stdout=subprocess.PIPE,  # DAG files and Airflow's logging both write there.
            stderr=subprocess.STDOUT,
            timeout=seconds,
            check=False,
        )
        if not output.exists():
            tail = done.stdout.decode(errors="replace")[-3000:]
            raise InputError(f"Airflow stopped while it was loading the DAGs. Its output ends:\n{tail}")
        result, error = pickle.loads(output.read_bytes())
    if error:
        raise error()
    return result


def answer() -> None:
    """The other end of :func:`call_in_scratch_airflow`."""
    function, arguments = pickle.load(sys.stdin.buffer)
    outcome: tuple[Any, Any]
    try:
        outcome = pkgutil.resolve_name(function)(*arguments), None
    except InputError as error:
        outcome = None, functools.partial(InputError, str(error))
    except ServiceError as error:
        outcome = None, functools.partial(ServiceError, error.cause, error.remedy, transient=error.transient)
    Path(sys.argv[1]).write_bytes(pickle.dumps(outcome))


def _environment(home: str) -> dict[str, str]:
    """Keep the user's policy, variables and importable folders, and none of their database, secrets backend or logs."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith(_CUT_OFF)}
    for section in (sources.SECTION, "openlineage"):
        for key, value in sources.airflow_section(section).items():
            environment[f"AIRFLOW__{section}__{key}".upper()] = value
    core = sources.airflow_section("core")
    kept = {key: core[key] for key in _CORE_OPTIONS if key in core}
    kept |= {f"{name}_folder": _folder(name) for name in ("dags", "plugins")}
    return environment | {
        **{f"AIRFLOW__CORE__{key.upper()}": value for key, value in kept.items()},
        IN_SCRATCH: "1",
        "AIRFLOW_HOME": home,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
    }


def _folder(name: str) -> str:
    given = sources.airflow_section("core").get(f"{name}_folder")
    return str(Path(given).expanduser() if given else sources.airflow_home() / name)


def configured_dag_sources() -> tuple[list[str], list[str]]:
    """Return Airflow's local DAG folders that exist, and the names of its other bundles, such as Git ones."""
    folders, others = [], []
    try:
        bundles = json.loads(sources.airflow_section("dag_processor").get("dag_bundle_config_list") or "[]")
        for bundle in bundles:
            if bundle["classpath"].endswith(".LocalDagBundle"):
                folders.append(bundle.get("kwargs", {}).get("path") or _folder("dags"))
            else:
                others.append(bundle["name"])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"Cannot read [dag_processor] dag_bundle_config_list: {error!r}.") from None
    return [folder for folder in (folders if bundles else [_folder("dags")]) if Path(folder).exists()], others
