"""Picks the renderer for a form, such as ``html`` or ``csv``."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import Any

from airflow_dataplex_lineage.errors import InputError, suggest
from airflow_dataplex_lineage.impact.result import Impact, Trace
from airflow_dataplex_lineage.report import (
    FORMATS,
    TRACE_SHAPES,
    documents,
    markdown,
    mermaid,
    page,
    tables,
    text,
    wording,
)
from airflow_dataplex_lineage.report.model import Result
from airflow_dataplex_lineage.report.tree import reached, tree

TEXT_FORMS = ("text", "tree", "links")
_FORMS_WITHOUT_WARNINGS = ("csv", "list", "nested")
# Airflow's serialisers recurse, and the first of them gives up at about 250 levels.
_MAX_NESTING = 200
_SUFFIXES = {
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".md": "markdown",
    ".csv": "csv",
    ".mmd": "mermaid",
    ".txt": "text",
}


def render(result: Result, form: str) -> str:
    """Write a result in one of its ``FORMATS``. Each line ends in a newline, and users' text stays text."""
    known = FORMATS["impact" if isinstance(result, Impact) else "trace" if isinstance(result, Trace) else "fields"]
    if form not in known:
        raise InputError(f"There is no form {form!r} of this report. {suggest(form, known)}")
    if form in TEXT_FORMS:
        return text.unstyled(text.lines(result, form))
    if form == "json":
        return documents.dumps(documents.to_json(result))
    if isinstance(result, Trace) and form == "list":
        return "".join(f"{wording.plain(name)}\n" for name in trace_value(result, "list"))
    if isinstance(result, Trace) and form == "nested":
        return documents.dumps_nested(documents.nested(result))
    if form == "html":
        return page.page(result)
    return {"markdown": markdown.document, "csv": tables.to_csv, "mermaid": mermaid.flowchart}[form](result)


def trace_value(trace: Trace, shape: str) -> Any:
    """Return a trace as a plain value.

    :param shape: ``list`` gives the sorted names reached, without the targets; ``links`` a dict for each link;
        ``nested`` dicts within dicts; ``tree`` the text form.
    """
    if shape == "list":
        return sorted({node.name for node in reached(tree(trace))})
    if shape == "links":
        return documents.jsonable(trace.links)
    if shape == "nested":
        if (depth := max((node.depth for node in tree(trace)), default=0)) > _MAX_NESTING:
            raise InputError(
                f"The trace is {depth:,} hops deep, and a nested value holds at most {_MAX_NESTING}. "
                "Use shape='links' or shape='list', or set depth."
            )
        return documents.nested(trace)
    if shape == "tree":
        return render(trace, "tree")
    raise InputError(f"A trace has no shape {shape!r}. {suggest(shape, TRACE_SHAPES)}")


def caveat(result: Result, form: str) -> str:
    """Return the warning that a partial result needs in a form that has no place for one, or nothing."""
    if isinstance(result, Impact) or not result.gaps or form not in _FORMS_WITHOUT_WARNINGS:
        return ""
    return "\n".join([wording.partial(result), *(wording.plain(f"- {g.reason} {g.remedy}") for g in result.gaps)])


def form_of(path: str) -> str:
    """Return the form that a file's suffix asks for."""
    if form := _SUFFIXES.get(PurePosixPath(path).suffix.lower()):
        return form
    raise InputError(f"Cannot tell the form of the report {path!r}. End its name in one of {', '.join(_SUFFIXES)}.")
