"""Opens a compiled project's file, in a folder or in Cloud Storage."""

from __future__ import annotations

import json
import os
import zlib
from pathlib import Path

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.projects.dataform import read_graph
from airflow_dataplex_lineage.projects.dbt import read_manifest
from airflow_dataplex_lineage.projects.model import Project
from airflow_dataplex_lineage.storage import open_parent

_HOW_TO_MAKE = {
    "dbt": "Run `dbt compile`, and give target/manifest.json.",
    "dataform": "Run `dataform compile --json > graph.json`, and give that file.",
}
_ROOT_FILES = ("dbt_project.yml", "workflow_settings.yaml", "dataform.json")


def load_project(file: str | os.PathLike[str], connection: ApiSession, deadline: Deadline, tool: str = "") -> Project:
    """Read a dbt manifest or a Dataform graph.

    :param tool: ``dbt`` or ``dataform``, if the file must be that tool's.
    :raises InputError: The file is missing, or is not one that can be read.
    :raises ServiceError: Its storage did not answer.
    """
    shown, remedy = os.fspath(file), _HOW_TO_MAKE.get(tool) or " Or: ".join(_HOW_TO_MAKE.values())
    storage, name = open_parent(file, connection, setting="manifests")
    if not storage.is_remote and Path(shown).is_dir():
        raise InputError(f"{shown} is a folder. {remedy}")
    data = storage.read(name, deadline)
    if data is None:
        raise InputError(f"There is no file {shown}. {remedy}")
    try:
        document = json.loads(data)  # From bytes, it also reads the UTF-16 that PowerShell's > writes.
    except (ValueError, RecursionError):
        raise InputError(f"{shown} is not JSON, or is cut short. {remedy}") from None
    keys = document if isinstance(document, dict) else ()
    found = "dbt" if "metadata" in keys else "dataform" if "projectConfig" in keys else None
    if not found or (tool and found != tool):
        raise InputError(f"{shown} is not a compiled {tool or 'dbt or Dataform'} project. {remedy}")
    try:
        project = (read_manifest if found == "dbt" else read_graph)(document, shown, _project_folder(shown))
    except (AttributeError, LookupError, TypeError) as error:
        raise InputError(f"{shown} lacks what {found} writes ({error!r}). {_HOW_TO_MAKE[found]}") from None
    project.digest = zlib.crc32(data)
    return project


def _project_folder(file: str) -> Path:
    """Return the project's folder, as seen from the working directory if the file is in it."""
    near = () if "://" in file else Path(file).absolute().parents[:3]
    folder = next((folder for folder in near if any((folder / name).is_file() for name in _ROOT_FILES)), Path.cwd())
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
