"""``dataplex-lineage import-fields``: publish field links from a table."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from airflow_dataplex_lineage.cli.emit import add_delivery_options, show_progress
from airflow_dataplex_lineage.cli.options import Exit, connection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV or JSON Lines, or -, with the columns source, source_field, target and target_field, "
        "and optionally dependency, kind, source_kind, source_id and target_id",
    )
    parser.add_argument("--name", help="name of the process (by default, from the file's name)")
    add_delivery_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Check every row, then publish them all. Each UTC date is one run."""
    from airflow_dataplex_lineage.api.client import LineageApi
    from airflow_dataplex_lineage.publishing import reading
    from airflow_dataplex_lineage.publishing.process import ProcessInfo
    from airflow_dataplex_lineage.publishing.publish import publish
    from airflow_dataplex_lineage.publishing.rows import links_from_rows

    connection = connection_from(args)
    connection.settings.home()
    origin = "standard input" if args.file == "-" else args.file
    rows = reading.read_stream(sys.stdin.buffer, origin) if args.file == "-" else reading.read_file(Path(origin))
    links = links_from_rows(rows, connection.settings, origin)
    step = ProcessInfo(args.name or f"Field lineage from {Path(origin).name}")
    published = publish(LineageApi(connection), step, links, show_progress)
    print(json.dumps(published.as_dict(), indent=2) if args.format == "json" else published, file=args.out)
    return Exit.OK
