"""``dataplex-lineage lint``: destructive tasks that no check protects."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from airflow_dataplex_lineage.cli.options import Exit
from airflow_dataplex_lineage.cli.output import github_annotation
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.lint.findings import IMPORT_ERROR, OUT_OF_REACH, Finding, LintResult
from airflow_dataplex_lineage.scratch_airflow import call_in_scratch_airflow


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dags", nargs="+", metavar="DAGS", help="a DAG file, or a folder of them")
    parser.add_argument("--format", choices=_FORMATS, default="text", type=str.lower, help="form of the output (text)")


def run(args: argparse.Namespace) -> Exit:
    for path in args.dags:
        if not Path(path).exists():
            raise InputError(f"There is no file or folder {path!r}.")
    result = _lint_in_scratch_airflow(args.dags)
    for line in _FORMATS[args.format](result):
        print(line, file=args.out)
    if any(finding.rule == IMPORT_ERROR for finding in result.findings):
        return Exit.BAD_INPUT
    return Exit.FINDINGS if result.findings else Exit.OK


def _lint_in_scratch_airflow(paths: list[str]) -> LintResult:
    answer = call_in_scratch_airflow("airflow_dataplex_lineage.guard:lint", *paths)
    lists = (answer.findings, answer.notes, answer.no_datasets)
    findings, notes, silent = ([Finding(_short(file), *rest) for file, *rest in rows] for rows in lists)
    return LintResult(findings, notes, answer.tasks, answer.covered, tuple(silent))


def _short(file: str) -> str:
    """GitHub places an annotation only by a path from the repository's root."""
    return str(Path(file).relative_to(Path.cwd())) if Path(file).is_relative_to(Path.cwd()) else file


def _text(result: LintResult) -> Iterator[str]:
    from airflow_dataplex_lineage.report.wording import plain

    yield from (plain(repr(finding)) for finding in sorted(result.findings + result.notes))
    yield from map(plain, _without_datasets(result))
    unseen = sum(note.rule == OUT_OF_REACH for note in result.notes)
    yield f"{result.covered:,} of {result.tasks:,} tasks guarded at run time, {unseen:,} out of reach"
    yield f"{len(result.findings):,} to correct, {len(result.notes) - unseen:,} undecided"


def _without_datasets(result: LintResult) -> Iterator[str]:
    """Most DAGs have many such tasks, so each reason is given once, with a line for each DAG."""
    groups: dict[str, dict[str, list[str]]] = {}
    for row in result.no_datasets:
        groups.setdefault(row.message, {}).setdefault(row.dag_id, []).append(row.task_id)
    for message, dags in groups.items():
        yield f"Each of these tasks {message}"
        yield from (f"  {dag_id}: {', '.join(tasks)}" for dag_id, tasks in dags.items())


def _json(result: LintResult) -> Iterator[str]:
    lists = {
        key: [{**row._asdict(), "message": row.sentence} for row in rows]
        for key, rows in (("findings", result.findings), ("notes", result.notes), ("no_datasets", result.no_datasets))
    }
    yield json.dumps({"format": 1, **lists, "tasks": result.tasks, "covered": result.covered}, indent=2)


def _github(result: LintResult) -> Iterator[str]:
    for level, rows in (("error", result.findings), ("notice", result.notes)):
        yield from (github_annotation(level, row.file, row.line, row.rule, row.sentence) for row in rows)


_FORMATS = {"text": _text, "json": _json, "github": _github}
