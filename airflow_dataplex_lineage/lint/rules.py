"""``lint``: destructive tasks that neither a guard nor a check protects."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage import compat, policy
from airflow_dataplex_lineage._airflow.dag_loading import load_dags
from airflow_dataplex_lineage._airflow.dag_objects import recorded_place, recording_places
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard.attach import guard_of
from airflow_dataplex_lineage.lint.findings import IMPORT_ERROR, Finding, LintResult
from airflow_dataplex_lineage.lint.sketch import Name, Sketch, Sketcher, covers
from airflow_dataplex_lineage.lint.wiring import Wiring, class_names

_CHECKS = {"DataplexImpactCheckOperator", "DataplexImpactSensor"}
_REMEDY = "Wrap it in guarded(), or put a DataplexImpactCheckOperator before it."
_SHOWN_NAMES = 5


def lint(*dags: Any) -> LintResult:
    """Find the destructive tasks that can run unchecked. Nothing is run, and no connection is read.

    :param dags: DAG files, folders of them, or ``DAG`` objects.
    """
    result = LintResult([], [])
    loaded = []
    with recording_places():
        for given in dags:
            loaded += _load(Path(given), result) if isinstance(given, str | os.PathLike) else [given]
    for dag in loaded:
        if not isinstance(dag, compat.DAG):
            raise InputError(f"lint() takes paths and DAGs, each as its own argument, not {type(dag).__name__}.")
        _DagLinter(dag, result).run()
    if not (loaded or result.findings):
        raise InputError(f"There is no DAG in {', '.join(map(str, dags)) or 'nothing'}. Name a DAG file or its folder.")
    return LintResult(sorted(set(result.findings)), sorted(set(result.notes)))


class _DagLinter:
    def __init__(self, dag: Any, result: LintResult) -> None:
        self._dag, self._result = dag, result
        self._coverage = policy.coverage_of(dag.dag_id)
        self._sketcher = Sketcher()
        self._wiring = Wiring(dag.tasks)
        self._checks = {
            task.task_id: self._sketcher.checked_by(task) for task in dag.tasks if class_names(task) & _CHECKS
        }

    def run(self) -> None:
        for task in self._dag.tasks:
            if (guard := guard_of(task)) and guard.mode is None:
                continue
            sketch = self._sketcher.destroyed_by(task)
            problems = list(self._problems(task, sketch))
            if problems and self._coverage and self._coverage.mode == "enforce" and self._coverage.covers(task):
                message = "is left to the cluster policy, which guards it only on PostgreSQL and BigQuery connections."
                problems = [("undecided", message)] if sketch.by_connection else []
            for rule, message in problems:
                found = Finding(*_place(task), self._dag.dag_id, task.task_id, rule, self._sketcher.show(message))
                (self._result.notes if rule == "undecided" else self._result.findings).append(found)

    def _problems(self, task: Any, sketch: Sketch) -> Iterator[tuple[str, str]]:
        if not (sketch.names or sketch.unreadable or sketch.undecided):
            return
        upstream = task.get_flat_relative_ids(upstream=True)
        checks = {name: checked for name, checked in self._checks.items() if name in upstream}
        same_sql = [name for name, checked in checks.items() if sketch.scripts and sketch.scripts <= checked.scripts]
        if same_sql and not self._wiring.way_past(same_sql, task.task_id):
            return
        for reason in sketch.undecided:
            yield "undecided", f"may destroy something: {reason}. guarded() would check it as it runs."
        for reason in sketch.unreadable:
            yield "unreadable", f"may destroy anything: {reason}. Wrap it in guarded()."
        groups: dict[tuple[str, str], list[str]] = {}
        for name in dict.fromkeys(sketch.names):
            if problem := self._problem(task, name, checks):
                groups.setdefault(problem, []).append(self._sketcher.describe(name))
        for (rule, rest), names in groups.items():
            yield rule, f"removes {_listing(names)}, {rest}"

    def _problem(self, task: Any, name: Name, checks: dict[str, Sketch]) -> tuple[str, str] | None:
        if not checks:
            return "unchecked", f"and no check comes before it. {_REMEDY}"
        answers = {check: {covers(one, name) for one in sketch.names} for check, sketch in checks.items()}
        sure = [check for check, found in answers.items() if True in found]
        likely = [check for check, found in answers.items() if found - {False} or checks[check].undecided]
        if not likely:
            others = [self._sketcher.describe(one) for sketch in checks.values() for one in sketch.names]
            audited = _listing(others) or "nothing"
            return "other-target", f"but the check before it audits {audited}. Correct that, or use guarded()."
        if way := self._wiring.way_past(likely, task.task_id):
            return "bypassed", f"and can run without its check: {way}. Change that, or use guarded()."
        if not sure or self._wiring.way_past(sure, task.task_id):
            return "undecided", f"and only rendering can show whether {_listing(likely)} audits the same name."
        return None


def _listing(names: list[str]) -> str:
    more = len(names) - _SHOWN_NAMES
    return ", ".join(names[:_SHOWN_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def _load(path: Path, result: LintResult) -> list[Any]:
    if not path.exists():
        raise InputError(f"There is no file or folder {str(path)!r}.")
    path = path.resolve()
    folder = str(path if path.is_dir() else path.parent)
    sys.path.append(folder)  # Airflow lets a DAG file import its neighbours.
    try:
        bag = load_dags(str(path), safe_mode=path.is_dir())
    finally:
        sys.path.remove(folder)
    for file, error in bag.import_errors.items():
        lines = re.findall(rf'File "{re.escape(str(file))}", line (\d+)', str(error)) or [1]
        cause = re.split(r"\n(?: +.*\n)+", f"\n{error}".rstrip())[-1].strip()
        result.findings.append(Finding(str(file), int(lines[-1]), "", "", IMPORT_ERROR, f"does not import: {cause}"))
    return list(bag.dags.values())


def _place(task: Any) -> tuple[str, int]:
    """Return where a task is defined. In a DAG that was loaded already, that is where its id is written."""
    recorded = recorded_place(task)
    if recorded:
        return recorded
    file = Path(task.dag.fileloc)
    text = file.read_text(errors="replace") if file.is_file() else ""
    match = re.search(rf"""task_id\s*=\s*["']{re.escape(task.task_id.rpartition(".")[2])}["']""", text)
    return str(file), text.count("\n", 0, match.start() if match else 0) + 1
