"""Guard a destructive task from the inside, and lint DAGs for those that nothing protects."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_dataplex_lineage.guard.explicit import guarded
    from airflow_dataplex_lineage.guard.readers.operators import register
    from airflow_dataplex_lineage.impact.waivers import Waiver
    from airflow_dataplex_lineage.lint.linter import lint
    from airflow_dataplex_lineage.retirement import retire_table

_MODULES = {
    "Waiver": "impact.waivers",
    "guarded": "guard.explicit",
    "lint": "lint.linter",
    "register": "guard.readers.operators",
    "retire_table": "retirement",
}
__all__ = ["Waiver", "guarded", "lint", "register", "retire_table"]


def __getattr__(name: str) -> Any:
    """Import each name on first use: the cluster policy loads this package into every task."""
    if name in _MODULES:
        return getattr(importlib.import_module(f"airflow_dataplex_lineage.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
