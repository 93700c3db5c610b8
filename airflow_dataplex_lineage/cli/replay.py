"""``dataplex-lineage replay``: send what the spool holds."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from airflow_dataplex_lineage.cli.emit import add_delivery_options, report, show_progress
from airflow_dataplex_lineage.cli.options import Exit, settings_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--refused", action="store_true", help="also retry the events that the service refused")
    add_delivery_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Replay the spool that ``--spool`` names, or else every spool of this installation."""
    from airflow_dataplex_lineage.credentials import connect
    from airflow_dataplex_lineage.delivery.bulk import replay

    connection = connect(settings_from(args))
    if args.spool and "://" not in args.spool and not Path(args.spool).expanduser().is_dir():
        print(f"There is no folder {args.spool}. If events were spooled, check --spool.", file=sys.stderr)
    stats = replay(connection, refused=args.refused, everywhere=not args.spool, progress=show_progress)
    return report(stats, args)
