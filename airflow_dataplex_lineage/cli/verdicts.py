"""``dataplex-lineage verdicts``: what the guard decided, or would have stopped, across all DAGs."""

from __future__ import annotations

import argparse
import fnmatch

from airflow_dataplex_lineage.cli.options import Exit, add_service_options, connection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--since", default="7d", help="a date, or an age such as 30d (7d); 90 days are kept")
    parser.add_argument("--dag", metavar="GLOB", help="show only the DAGs whose id matches")
    parser.add_argument("--state", help="the folder or gs:// URL in which tasks keep their state")
    parser.add_argument(
        "--format", choices=("text", "json", "html"), default="text", type=str.lower, help="form of the output (text)"
    )
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Print the summary."""
    from airflow_dataplex_lineage.report.documents import dumps
    from airflow_dataplex_lineage.verdicts import forms
    from airflow_dataplex_lineage.verdicts.summary import read_since, summarize, waiver_notes

    connection = connection_from(args, since=None)
    summary = summarize(connection, read_since(args.since), lambda dag_id: fnmatch.fnmatchcase(dag_id, args.dag or "*"))
    if not args.dag:
        summary.notes += waiver_notes(connection, summary)
    if args.format == "json":
        args.out.write(dumps(forms.to_json(summary)))
    else:
        args.out.write(forms.to_html(summary) if args.format == "html" else forms.to_text(summary))
    return Exit.OK
