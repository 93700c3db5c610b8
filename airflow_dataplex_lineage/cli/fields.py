"""``dataplex-lineage fields``: where each field of a table comes from."""

from __future__ import annotations

import argparse

from airflow_dataplex_lineage.cli import output
from airflow_dataplex_lineage.cli.options import Exit, add_service_options, connection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("table", metavar="TABLE", help="project.dataset.table, an FQN or a URI")
    parser.add_argument("--column", action="append", help="only this field")
    parser.add_argument("--origin", action="store_true", help="go back to the fields that have no source themselves")
    output.add_format_option(parser, "fields")
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Search and print. A partial result exits with 3."""
    from airflow_dataplex_lineage.auditing import read_targets
    from airflow_dataplex_lineage.impact.trace import fields

    connection = connection_from(args)
    found = fields(connection, read_targets(connection.settings, [args.table], args.column), to_origin=args.origin)
    output.show(found, args)
    return Exit.UNKNOWN if found.gaps else Exit.OK
