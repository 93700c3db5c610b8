"""``dataplex-lineage restore``: undo a safe drop from its receipt."""

from __future__ import annotations

import argparse
import json
import sys

from airflow_dataplex_lineage.cli.options import Exit, add_service_options, connection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("receipt", metavar="RECEIPT", help="a file, a gs:// URL, or - for standard input")
    parser.add_argument(
        "--key", action="append", default=[], metavar="COLUMN", help="for dropped columns, what identifies a row"
    )
    parser.add_argument("--format", choices=("text", "json"), default="text")
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Restore what can be, and say what became of each object."""
    from airflow_dataplex_lineage.drops import document, restore
    from airflow_dataplex_lineage.drops.outcome import FAILED
    from airflow_dataplex_lineage.settings import values

    connection = connection_from(args)
    if args.receipt == "-":
        receipt = document.load(sys.stdin.buffer.read(document.MOST_BYTES + 1), "standard input")
    else:
        receipt = document.fetch(connection, args.receipt)
    if not connection.settings.project_id:  # Away from Airflow, the jobs run where those of the drop did.
        connection = connection_from(args, project_id=receipt.project_id)
    outcomes = restore.restore(connection, receipt, values.items(",".join(args.key)))
    if args.format == "json":
        print(json.dumps(restore.to_json(outcomes), indent=2), file=args.out)
    else:
        print("\n".join(f"{outcome.status:<9} {outcome.message}" for outcome in outcomes), file=args.out)
    if any(outcome.status == FAILED for outcome in outcomes):
        return Exit.UNKNOWN
    return Exit.OK if all(outcome.is_back for outcome in outcomes) else Exit.FINDINGS
