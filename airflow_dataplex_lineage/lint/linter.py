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
from airflow_dataplex_lineage.guard.arming import guard_of
from airflow_dataplex_lineage.guard.reach import out_of_reach
from airflow_dataplex_lineage.guard.readers.operators import is_registered
from airflow_dataplex_lineage.lint.analysis import Name, TaskAnalysis, TaskAnalyzer, covers
from airflow_dataplex_lineage.lint.datasets import why_no_datasets
from airflow_dataplex_lineage.lint.findings import IMPORT_ERROR, OUT_OF_REACH, Finding, LintResult
from airflow_dataplex_lineage.lint.trigger_rules import TriggerRules, class_names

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
    tasks = covered = 0
    for dag in loaded:
        if not isinstance(dag, compat.DAG):
            raise InputError(f"lint() takes paths and DAGs, each as its own argument, not {type(dag).__name__}.")
        covered += _DagLinter(dag, result).run()
        tasks += sum(not task.inherits_from_empty_operator for task in dag.tasks)
    if not (loaded or result.findings):
        raise InputError(f"There is no DAG in {', '.join(map(str, dags)) or 'nothing'}. Name a DAG file or its folder.")
    silent = (
        Finding(*_place(task), dag.dag_id, task.task_id, "no-datasets", reason)
        for dag in loaded
        for task in dag.tasks
        if (reason := why_no_datasets(task))
    )
    return LintResult(
        sorted(set(result.findings)), sorted(set(result.notes)), tasks, covered, tuple(sorted(set(silent)))
    )


class _DagLinter:
    def __init__(self, dag: Any, result: LintResult) -> None:
        self._dag, self._result = dag, result
        guard = policy.guard_for(dag.dag_id)
        self._policy = guard if guard and guard.mode == "enforce" else None
        self._analyzer = TaskAnalyzer()
        self._trigger_rules = TriggerRules(dag.tasks)
        self._checks = {
            task.task_id: self._analyzer.checked_by(task) for task in dag.tasks if class_names(task) & _CHECKS
        }

    def run(self) -> int:
        """Add the DAG's findings and notes to the result. Return how many of its tasks are covered at run time."""
        covered = 0
        for task in self._dag.tasks:
            own = guard_of(task)
            guard = own if own and own.mode is None else self._policy
            is_declared = is_registered(task) or bool(guard and "targets" in guard.arguments)
            unseen = None if is_declared else out_of_reach(task, or_partly=True)
            analysis = self._analyzer.destroyed_by(task)
            is_guarded = bool(guard and (guard.files or not analysis.deletes_files))
            covered += is_guarded and not (unseen or task.inherits_from_empty_operator)
            problems = [] if is_guarded else list(self._problems(task, analysis))
            if unseen and not self._is_behind_a_check(task):
                problems.append((OUT_OF_REACH, f"runs {unseen[0]}, which the guard cannot see into. {unseen[1]}"))
            for rule, message in problems:
                found = Finding(*_place(task), self._dag.dag_id, task.task_id, rule, self._analyzer.show(message))
                (self._result.notes if rule in ("undecided", OUT_OF_REACH) else self._result.findings).append(found)
        return covered

    def _is_behind_a_check(self, task: Any) -> bool:
        checks = self._checks.keys() & task.get_flat_relative_ids(upstream=True) if self._checks else ()
        return bool(checks) and not self._trigger_rules.find_bypass(checks, task.task_id)

    def _problems(self, task: Any, analysis: TaskAnalysis) -> Iterator[tuple[str, str]]:
        if not (analysis.names or analysis.unreadable or analysis.undecided):
            return
        upstream = task.get_flat_relative_ids(upstream=True)
        checks = {name: checked for name, checked in self._checks.items() if name in upstream}
        same_sql = [
            name for name, checked in checks.items() if analysis.scripts and analysis.scripts <= checked.scripts
        ]
        if same_sql and not self._trigger_rules.find_bypass(same_sql, task.task_id):
            return
        for reason in analysis.undecided:
            yield "undecided", f"may destroy something: {reason}. guarded() would check it as it runs."
        for reason in analysis.unreadable:
            yield "unreadable", f"may destroy anything: {reason}. Wrap it in guarded()."
        groups: dict[tuple[str, str], list[str]] = {}
        for name in dict.fromkeys(analysis.names):
            if problem := self._problem(task, name, checks):
                groups.setdefault(problem, []).append(self._analyzer.describe(name))
        for (rule, rest), names in groups.items():
            yield rule, f"removes {_listing(names)}, {rest}"

    def _problem(self, task: Any, name: Name, checks: dict[str, TaskAnalysis]) -> tuple[str, str] | None:
        if not checks:
            return "unchecked", f"and no check comes before it. {_REMEDY}"
        answers = {check: {covers(one, name) for one in analysis.names} for check, analysis in checks.items()}
        sure = [check for check, found in answers.items() if True in found]
        likely = [check for check, found in answers.items() if found - {False} or checks[check].undecided]
        if not likely:
            others = [self._analyzer.describe(one) for analysis in checks.values() for one in analysis.names]
            audited = _listing(others) or "nothing"
            return "other-target", f"but the check before it audits {audited}. Correct that, or use guarded()."
        if way := self._trigger_rules.find_bypass(likely, task.task_id):
            return "bypassed", f"and can run without its check: {way}. Change that, or use guarded()."
        if not sure or self._trigger_rules.find_bypass(sure, task.task_id):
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
