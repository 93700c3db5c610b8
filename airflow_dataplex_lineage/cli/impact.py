"""``dataplex-lineage impact``: the audit."""

from __future__ import annotations

import argparse

from airflow_dataplex_lineage.cli import output
from airflow_dataplex_lineage.cli.options import Exit, add_service_options, connection_from, read_script
from airflow_dataplex_lineage.registry import EVIDENCE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="project.dataset.table, an FQN or a URI")
    parser.add_argument("--column", action="append", help="audit only this column of each target")
    parser.add_argument("--sql", action="append", metavar="FILE", help="audit what this SQL destroys; - is stdin")
    parser.add_argument("--dataset", help="default dataset or schema of the SQL")
    parser.add_argument("--conn-id", help="Airflow connection of the SQL database that holds the targets")
    parser.add_argument("--evidence", help=f"any of {','.join(EVIDENCE)} (default: all that apply)")
    parser.add_argument("--ignore", action="append", metavar="GLOB", help="whole names that are no consumers")
    parser.add_argument("--waivers", action="append", metavar="FILE", help="YAML file of waivers")
    parser.add_argument("--since", help="set aside use older than a date, or than an age such as 14d")
    parser.add_argument("--projects", help="projects whose views and jobs are searched, with commas between")
    parser.add_argument("--accept-unknown", metavar="REASON", help="exit with 0 on unknown, for this reason")
    parser.add_argument("--timeout", dest="audit_timeout", metavar="SECONDS", help="give up after this long")
    output.add_format_option(parser, "impact")
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Audit, print the result, and exit by the verdict."""
    from airflow_dataplex_lineage.auditing import run_audit
    from airflow_dataplex_lineage.impact.result import Verdict

    connection = connection_from(args)
    impact = run_audit(
        connection,
        targets=args.targets,
        column=args.column,
        sql=[read_script(file) for file in args.sql or ()],
        default_dataset=args.dataset,
        conn_id=args.conn_id,
        accept_unknown=args.accept_unknown,
    )
    output.show(impact, args)
    return Exit.OK if impact.may_proceed else Exit.FINDINGS if impact.verdict is Verdict.BLOCKED else Exit.UNKNOWN
