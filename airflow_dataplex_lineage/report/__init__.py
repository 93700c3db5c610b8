"""Renders the result of an audit, a trace or a field search as text, JSON, HTML and other forms.

``--help`` reads ``FORMATS``, so everything else is imported on first use.
"""

from __future__ import annotations

import importlib

TYPE_CHECKING = False  # Importing `typing` would cost more than all the rest of this module.
if TYPE_CHECKING:
    from airflow_dataplex_lineage.report.bounded import excerpt, stored, summary
    from airflow_dataplex_lineage.report.documents import to_json
    from airflow_dataplex_lineage.report.forms import caveat, form_of, render, trace_value
    from airflow_dataplex_lineage.report.loading import impact_from_json
    from airflow_dataplex_lineage.report.wording import KEEP_EVERY_ROW, headline

_COMMON = ("text", "json", "markdown", "csv", "mermaid", "html")
FORMATS = {"impact": _COMMON, "trace": (*_COMMON, "tree", "list", "links", "nested"), "fields": _COMMON}
"""The forms that each kind of result can take."""
TRACE_SHAPES = ("list", "links", "nested", "tree")

_MODULES = {
    "bounded": ("excerpt", "stored", "summary"),
    "documents": ("to_json",),
    "loading": ("impact_from_json",),
    "forms": ("caveat", "form_of", "render", "trace_value"),
    "wording": ("KEEP_EVERY_ROW", "headline"),
}

__all__ = [
    "FORMATS",
    "KEEP_EVERY_ROW",
    "TRACE_SHAPES",
    "caveat",
    "excerpt",
    "form_of",
    "headline",
    "impact_from_json",
    "render",
    "stored",
    "summary",
    "to_json",
    "trace_value",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{module}"), name)
        raise AttributeError(name)
