"""What a step does to the consumers of its own targets, such as dropping a view before the table under it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.findings import Use
from airflow_dataplex_lineage.names import bigquery_name


def lingering(changes: Sequence[sql.Change]) -> set[str]:
    """Return, in lower case, the names that may outlive the step's other changes, and so still count as consumers."""
    whole = [change for change in changes if change.breaking and not change.column]
    return {one.target.lower() for one in whole} - {one.target.lower() for one in whole if not one.lingers}


def redefined_views(changes: Sequence[sql.Change]) -> dict[str, list[Use]]:
    """Return the views that the step surely gives new SQL, each with what it will then read."""
    breaking = [change for change in changes if change.breaking]
    if not breaking or any(change.cascade for change in breaking):  # CASCADE may drop the old view first.
        return {}
    views = {}
    for view, change in {change.target: change for change in changes if change.effect == "replace"}.items():
        if change.kind == "view" and change.query and change.scope and not change.lingers:
            name = bigquery_name(view)  # BigQuery completes the names in a view from the view's own project.
            query = sql.read_query(change.query, sql.BigQueryScope(name.project) if name else change.scope)
            if query.parsed and not any("*" in table for table in query.tables):
                views[view] = [
                    Use(source, view, "views", "view", True, use_of=functools.partial(query.use_of, source))
                    for source in sorted(query.tables | query.routines)
                ]
    return views


def takes_its_place(changes: Sequence[sql.Change]) -> set[tuple[str, str]]:
    """Return each table that the step renames over another, with that other.

    Lineage records such a swap as a link between the two, which must not stop the next swap.
    """
    renamed = {change.target for change in changes if change.effect == "rename" and not change.column}
    return {
        (source, change.target)
        for change in (changes if renamed else ())
        if change.effect == "replace" and change.kind == "table" and change.query and change.scope
        for source in sql.read_query(change.query, change.scope).tables & renamed
    }
