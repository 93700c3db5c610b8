"""``dataplex-lineage trace``: lineage as a tree, a list or a graph."""

from __future__ import annotations

import argparse

from airflow_dataplex_lineage.cli import output
from airflow_dataplex_lineage.cli.options import Exit, add_service_options, connection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("targets", nargs="+", metavar="TARGET", help="project.dataset.table, an FQN or a URI")
    parser.add_argument("--direction", choices=("downstream", "upstream"), default="downstream", type=str.lower)
    parser.add_argument("--depth", help="the most hops to follow")
    parser.add_argument("--since", help="follow only links seen since a date, or within an age such as 14d")
    parser.add_argument("--column", action="append", help="follow this column's links")
    parser.add_argument("--dependency", choices=("copy", "transform"), type=str.lower, help="only such column links")
    output.add_format_option(parser, "trace")
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Trace and print. A partial trace exits with 3."""
    from airflow_dataplex_lineage.auditing import read_targets
    from airflow_dataplex_lineage.impact.trace import trace

    connection = connection_from(args)
    found = trace(
        connection,
        read_targets(connection.settings, args.targets, args.column),
        direction=args.direction,
        depth=args.depth,
        dependency=args.dependency,
    )
    output.show(found, args)
    return Exit.UNKNOWN if found.gaps else Exit.OK
