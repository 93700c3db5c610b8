"""Loads DAG files into this process."""

from __future__ import annotations

import importlib
import inspect
from typing import Any


def load_dags(path: str, *, safe_mode: bool) -> Any:
    """Parse a DAG file or folder as Airflow does, cluster policies included, and return the ``DagBag``."""
    try:
        bag = importlib.import_module("airflow.dag_processing.dagbag").DagBag
    except ModuleNotFoundError:  # It moved there in Airflow 3.2.
        bag = importlib.import_module("airflow.models.dagbag").DagBag
    examples = {"include_examples": False} if "include_examples" in inspect.signature(bag).parameters else {}
    return bag(path, safe_mode=safe_mode, **examples)
