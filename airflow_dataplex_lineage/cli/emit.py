"""``dataplex-lineage emit``: send OpenLineage events from files."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.cli.options import Exit, add_service_options, settings_from

if TYPE_CHECKING:
    from airflow_dataplex_lineage.delivery.stats import DeliveryStats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("files", nargs="+", metavar="FILE", help="JSON, a JSON array, JSON Lines, a folder, or -")
    parser.add_argument("--facets", metavar="NAMES", help="facets to send besides those the service uses: sql,schema")
    add_delivery_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Send every good event, whatever is wrong with the others."""
    from airflow_dataplex_lineage.credentials import connect
    from airflow_dataplex_lineage.delivery.bulk import send_events
    from airflow_dataplex_lineage.delivery.files import read_events

    events = read_events(file if file == "-" else Path(file) for file in args.files)
    return report(send_events(connect(settings_from(args)), events, progress=show_progress), args)


def add_delivery_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``emit`` and ``replay`` share."""
    parser.add_argument("--format", choices=("text", "json"), default="text", help="how to print the counts")
    parser.add_argument("--requests-per-minute", metavar="N", help="your quota, if it is not the documented one")
    add_service_options(parser)


def show_progress(line: str) -> None:
    """Print a line of progress."""
    print(line, file=sys.stderr, flush=True)


def report(stats: DeliveryStats, args: argparse.Namespace) -> Exit:
    """Print the problems and the counts, and return the exit status."""
    for problem in stats.problems:
        print(f"dataplex-lineage: {problem}", file=sys.stderr)
    print(json.dumps(stats.as_dict(), indent=2) if args.format == "json" else stats, file=args.out)
    if stats.counts["invalid"]:
        return Exit.BAD_INPUT
    return Exit.UNKNOWN if stats.undelivered else Exit.OK
