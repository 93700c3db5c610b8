"""``dataplex-lineage impact``: the audit."""

from __future__ import annotations

import argparse

from airflow_dataplex_lineage.cli import output
from airflow_dataplex_lineage.cli.options import (
    Exit,
    add_audit_options,
    add_service_options,
    connection_from,
    read_script,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("targets", nargs="*", metavar="TARGET", help="project.dataset.table, an FQN or a URI")
    parser.add_argument("--column", action="append", help="audit only this column of each target")
    parser.add_argument("--sql", action="append", metavar="FILE", help="audit what this SQL destroys; - is stdin")
    parser.add_argument("--dbt", metavar="MANIFEST", help="audit the next run of this compiled dbt project")
    parser.add_argument("--dataform", metavar="FILE", help="the same, from `dataform compile --json`")
    parser.add_argument("--base", metavar="FILE", help="production's file to compare with (default: the warehouse)")
    parser.add_argument("--dataset", help="default dataset or schema of the SQL")
    parser.add_argument("--conn-id", help="Airflow connection of the SQL database that holds the targets")
    parser.add_argument("--accept-unknown", metavar="REASON", help="exit with 0 on unknown, for this reason")
    add_audit_options(parser)
    output.add_format_option(parser, "impact", "github")
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Audit, print the result, and exit by the verdict."""
    from airflow_dataplex_lineage.auditing import run_audit
    from airflow_dataplex_lineage.impact.result import Verdict
    from airflow_dataplex_lineage.report import headline, pull_request
    from airflow_dataplex_lineage.report.remedies import remedy_text

    connection = connection_from(args)
    impact = run_audit(
        connection,
        targets=args.targets,
        column=args.column,
        sql=[read_script(file) for file in args.sql or ()],
        default_dataset=args.dataset,
        conn_id=args.conn_id,
        dbt=args.dbt,
        dataform=args.dataform,
        base=args.base,
        accept_unknown=args.accept_unknown,
    )
    if args.format == "github":
        args.out.write("".join(f"{output.github_annotation(*one)}\n" for one in pull_request.annotate(impact)))
        print(headline(impact), file=args.out)
    elif args.format == "markdown" and (args.dbt or args.dataform):
        args.out.write(pull_request.comment(impact))
    else:
        output.show(impact, args)
    if args.format == "text" and (remedies := remedy_text(impact.remedies, in_task=False)):
        print(f"\n{remedies}", end="", file=args.out)
    return Exit.OK if impact.may_proceed else Exit.FINDINGS if impact.verdict is Verdict.BLOCKED else Exit.UNKNOWN
