"""``dataplex-lineage lint``: destructive tasks that no check protects."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from airflow_dataplex_lineage.cli.options import Exit
from airflow_dataplex_lineage.cli.output import github_annotation
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.lint.findings import IMPORT_ERROR, Finding, LintResult

# In a process of its own, since DAG files and Airflow's logging both write to standard output.
_LINT = """
import json, pathlib, sys
import airflow
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard import lint
output, *paths = sys.argv[1:]
try:
    answer = lint(*paths)
except InputError as error:
    answer = str(error)
pathlib.Path(output).write_text(json.dumps(answer))
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dags", nargs="+", metavar="DAGS", help="a DAG file, or a folder of them")
    parser.add_argument("--format", choices=_FORMATS, default="text", type=str.lower, help="form of the output (text)")


def run(args: argparse.Namespace) -> Exit:
    for path in args.dags:
        if not Path(path).exists():
            raise InputError(f"There is no file or folder {path!r}.")
    result = _lint_in_scratch_airflow(args.dags)
    for line in _FORMATS[args.format](result):
        print(line)
    if any(finding.rule == IMPORT_ERROR for finding in result.findings):
        return Exit.BAD_INPUT
    return Exit.FINDINGS if result.findings else Exit.OK


def _lint_in_scratch_airflow(paths: list[str]) -> LintResult:
    with tempfile.TemporaryDirectory() as home:
        output = Path(home, "lint.json")
        done = subprocess.run(
            [sys.executable, "-B", "-c", _LINT, output, *paths],
            env=_environment(home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
        if not output.exists():
            tail = done.stdout.decode(errors="replace")[-3000:]
            raise InputError(f"Airflow stopped while it was loading the DAGs. Its output ends:\n{tail}")
        answer = json.loads(output.read_text())
    if isinstance(answer, str):
        raise InputError(answer)
    return LintResult(*([Finding(_short(file), *rest) for file, *rest in rows] for rows in answer))


def _environment(home: str) -> dict[str, str]:
    """Keep the user's policy, variables and importable folders, and none of their database, secrets backend or logs."""
    from airflow_dataplex_lineage.settings import sources

    cut_off = (
        "AIRFLOW_CONFIG",
        "AIRFLOW__DATABASE__",
        "AIRFLOW__SECRETS__",
        "AIRFLOW__LOGGING__",
        "AIRFLOW__METRICS__",
        "AIRFLOW__CORE__EXECUTOR",
    )
    environment = {key: value for key, value in os.environ.items() if not key.startswith(cut_off)}
    for key, value in sources.airflow_section(sources.SECTION).items():
        environment[f"AIRFLOW__{sources.SECTION}__{key}".upper()] = value
    core = sources.airflow_section("core")
    for key, usual in (("dags_folder", "dags"), ("plugins_folder", "plugins")):
        environment[f"AIRFLOW__CORE__{key.upper()}"] = core.get(key) or str(sources.airflow_home() / usual)
    return environment | {
        "AIRFLOW_HOME": home,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/airflow.db",
    }


def _short(file: str) -> str:
    """GitHub places an annotation only by a path from the repository's root."""
    return str(Path(file).relative_to(Path.cwd())) if Path(file).is_relative_to(Path.cwd()) else file


def _text(result: LintResult) -> Iterator[str]:
    from airflow_dataplex_lineage.report.wording import plain

    yield from (plain(repr(finding)) for finding in sorted(result.findings + result.notes))
    yield f"{len(result.findings):,} to correct, {len(result.notes):,} undecided"


def _json(result: LintResult) -> Iterator[str]:
    lists = {
        key: [{**row._asdict(), "message": row.sentence} for row in rows] for key, rows in result._asdict().items()
    }
    yield json.dumps({"format": 1, **lists}, indent=2)


def _github(result: LintResult) -> Iterator[str]:
    for level, rows in (("error", result.findings), ("notice", result.notes)):
        yield from (github_annotation(level, row.file, row.line, row.rule, row.sentence) for row in rows)


_FORMATS = {"text": _text, "json": _json, "github": _github}
