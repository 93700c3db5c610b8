"""``dataplex-lineage doctor``: check a set-up."""

from __future__ import annotations

import argparse
import json

from airflow_dataplex_lineage.cli.options import Exit, add_service_options, connection_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the options."""
    parser.add_argument("--write-probe", action="store_true", help="write two links, search for them, delete them")
    parser.add_argument("--wait", type=float, default=60, metavar="SECONDS", help="how long they may take to show (60)")
    parser.add_argument("--evidence", help="check only these sources of evidence")
    parser.add_argument("--projects", help="projects whose lineage, views and jobs must be readable")
    parser.add_argument("--format", choices=("text", "json"), default="text", type=str.lower)
    add_service_options(parser)


def run(args: argparse.Namespace) -> Exit:
    """Run the checks. Any failure exits with 1; warnings do not."""
    from airflow_dataplex_lineage import doctor

    findings = []
    for finding in doctor.examine(lambda: connection_from(args), write_probe=args.write_probe, wait=args.wait):
        findings.append(finding)
        if args.format == "text":
            print(finding, flush=True, file=args.out)
    if args.format == "json":
        print(json.dumps({"format": 1, "checks": [finding._asdict() for finding in findings]}, indent=2), file=args.out)
    return Exit.FINDINGS if any(finding.status == doctor.FAILED for finding in findings) else Exit.OK
