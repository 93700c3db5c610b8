"""Finds DAG files and imports them into this process, as each version of Airflow does."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from airflow.providers.common.compat import sdk
from airflow.providers.common.compat.version_compat import AIRFLOW_V_3_0_PLUS


def load_dags(path: str, *, safe_mode: bool) -> Any:
    """Parse a DAG file or folder, cluster policies included, and return the ``DagBag``."""
    bag = _dag_bag_class()
    return bag(path, safe_mode=safe_mode, **_without_examples(bag))


def import_file(path: str, folder: str, bundle: str | None) -> tuple[list[Any], list[str]]:
    """Import one of :func:`dag_files`. Return its DAGs and its errors."""
    bag = new_bag(folder, bundle)
    bag.process_file(path, safe_mode=not path.endswith(".py") and _safe_mode())
    return list(bag.dags.values()), list(bag.import_errors.values())


def bundles() -> Iterator[tuple[str | None, Callable[[], object]]]:
    """Yield the name of each DAG bundle, and a function that brings it here and returns its folder."""
    if not AIRFLOW_V_3_0_PLUS:
        yield None, lambda: importlib.import_module("airflow.settings").DAGS_FOLDER
        return
    manager = importlib.import_module("airflow.dag_processing.bundles.manager").DagBundlesManager()

    def locate(name: str) -> object:
        bundle = manager.get_bundle(name)
        bundle.initialize()
        return bundle.path

    for name, config in manager._bundle_config.items():
        kwargs = config[1] if isinstance(config, tuple) else config.kwargs
        path = str(kwargs.get("path"))
        if not ("example_dags" in path and "-packages" in path):  # Airflow's own examples.
            yield name, functools.partial(locate, name)


def _safe_mode() -> bool:
    return bool(sdk.conf.getboolean("core", "dag_discovery_safe_mode"))


def dag_files(folder: str, bundle: str | None) -> list[str]:
    """List the files that Airflow would import, which ``.airflowignore`` narrows."""
    if not Path(folder).exists():
        return []
    bag = new_bag(folder, bundle)
    if not hasattr(bag, "_find_definitions"):
        list_files = importlib.import_module("airflow.utils.file").list_py_file_paths
        return sorted(list_files(folder, _safe_mode(), **_without_examples(list_files)))
    # From Airflow 3.4, a definition may also be a YAML file or a member of an archive.
    found = [Path(repr(one)) for _, one in bag._find_definitions(Path(folder), safe_mode=_safe_mode())]
    found += [Path(folder, name) for name in bag.import_errors]
    return sorted({str(next((one for one in (path, *path.parents) if one.is_file()), path)) for path in found})


def new_bag(folder: str, bundle: str | None = None) -> Any:
    """Return an empty ``DagBag``."""
    bag = _dag_bag_class()
    takes_bundle = bundle and "bundle_name" in _parameters(bag)
    options = {"bundle_name": bundle, "bundle_path": Path(folder)} if takes_bundle else {}
    return bag(folder, collect_dags=False, load_op_links=False, **options, **_without_examples(bag))


def _without_examples(function: Any) -> dict[str, bool]:
    return {"include_examples": False} if "include_examples" in _parameters(function) else {}


@functools.cache
def _parameters(function: Any) -> Mapping[str, Any]:
    return inspect.signature(function).parameters


@functools.cache
def _dag_bag_class() -> Any:
    try:
        return importlib.import_module("airflow.dag_processing.dagbag").DagBag
    except ModuleNotFoundError:  # It moved there in Airflow 3.2.
        return importlib.import_module("airflow.models.dagbag").DagBag
