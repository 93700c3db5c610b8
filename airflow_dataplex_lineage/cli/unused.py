"""``dataplex-lineage unused``: what can be dropped from some datasets or projects."""

from __future__ import annotations

import argparse
import sys

from airflow_dataplex_lineage.cli.options import Exit, add_audit_options, add_service_options, connection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("scopes", nargs="+", metavar="SCOPE", help="a BigQuery project, or project.dataset")
    parser.add_argument(
        "--format",
        choices=("text", "json", "csv", "names"),
        default="text",
        type=str.lower,
        help="form of the output (text); names lists only what can be dropped, in order",
    )
    add_audit_options(parser)
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Print a verdict for every table. Exit with 3 if something could not be looked at."""
    from airflow_dataplex_lineage.auditing import run_audit
    from airflow_dataplex_lineage.unused import find, forms

    connection = connection_from(args)
    result = find.find_unused(
        connection, args.scopes, lambda targets: run_audit(connection, targets=targets, each_alone=True)
    )
    args.out.write(forms.render(result, args.format))
    if args.format in ("csv", "names"):  # These forms have no place for a warning.
        for warning in (*(f"{gap.reason} {gap.remedy}" for gap in result.gaps), *result.notes):
            print(warning, file=sys.stderr)
    return Exit.UNKNOWN if result.gaps else Exit.OK
