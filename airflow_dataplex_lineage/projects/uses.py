"""Turns a project's nodes into uses of tables."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.findings import Use
from airflow_dataplex_lineage.names import covers
from airflow_dataplex_lineage.projects.model import Node, Project, text_of

EVIDENCE = "models"


def use_by(project: Project, node: Node, table: str, word: str = "") -> Use:
    """Return a node's use of a table, with nothing said about columns. ``word`` picks the line of its file."""
    return Use(
        table,
        project.consumer_name(node),
        EVIDENCE,
        node.kind,
        is_definition=True,
        processes=(project.describe(node),),
        owners=node.owners,
        location=node.location(word),
    )


def uses_of(project: Project, table: str) -> Iterator[Use]:
    """Yield a use for each node that reads a table, writes into it or depends on it."""
    for node in project.possible_readers(table):
        if node.table == table:
            continue
        use, query = use_by(project, node, table, table.rpartition(".")[2]), project.read(node)
        names = [name for name in sorted({*query.tables, *query.written, *query.routines}) if covers(name, table)]
        is_in_hook = project.hooks_may_use(node, table)
        if names:
            is_wildcard = all("*" in name for name in names)
            # BigQuery refuses a wildcard query once a column has been dropped from one of its tables.
            use_of = (
                functools.partial(query.use_of, table) if query.parsed and not (is_wildcard or is_in_hook) else None
            )
            yield use._replace(use_of=use_of, through_wildcard=is_wildcard)
        elif table in project.declared_inputs(node):
            yield use
        elif is_in_hook or table in query.unexplained or (not query.parsed and sql.mentions(text_of(node), table)):
            yield use._replace(doubt="Its SQL names it, but could not be read in full.")
