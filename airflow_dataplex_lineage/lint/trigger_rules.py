"""Can a task run although its checks did not succeed? Follows trigger rules and skips along every path."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

from airflow_dataplex_lineage.guard.readers.operators import argument_of, classes_of

SUCCESS, FAILED, SKIPPED = "success", "failed", "skipped"
States = frozenset[str]
"""How a task may end. ``failed`` stands for ``upstream_failed`` too."""


def _every(*states: str) -> Callable[[Sequence[States]], bool]:
    return lambda parents: all(not parent.isdisjoint(states) for parent in parents)


def _some(*states: str) -> Callable[[Sequence[States]], bool]:
    return lambda parents: any(not parent.isdisjoint(states) for parent in parents)


def _never(parents: Sequence[States]) -> bool:
    return False


# For each trigger rule: all that must be possible for the task to run, and what lets it be skipped instead.
_RULES = {
    "all_success": ([_every(SUCCESS)], _some(SKIPPED)),
    "all_failed": ([_every(FAILED)], _some(SUCCESS, SKIPPED)),
    "all_skipped": ([_every(SKIPPED)], _some(SUCCESS, FAILED)),
    "one_success": ([_some(SUCCESS)], _every(SKIPPED)),
    "one_failed": ([_some(FAILED)], _every(SUCCESS, SKIPPED)),
    "one_done": ([_some(SUCCESS, FAILED)], _every(SKIPPED, FAILED)),
    "none_failed": ([_every(SUCCESS, SKIPPED)], _never),
    "none_skipped": ([_every(SUCCESS, FAILED)], _some(SKIPPED)),
    "none_failed_min_one_success": ([_every(SUCCESS, SKIPPED), _some(SUCCESS)], _every(SKIPPED)),
    "all_done_min_one_success": ([_every(SUCCESS, FAILED), _some(SUCCESS)], _some(SKIPPED)),
}
_RULES["none_failed_or_skipped"] = _RULES["none_failed_min_one_success"]
_TEARDOWN = "all_done_setup_success"


class TriggerRules:
    """The states that one DAG's tasks can reach."""

    def __init__(self, tasks: Collection[Any]) -> None:
        self._tasks = {task.task_id: task for task in tasks}
        parents = {task.task_id: task.upstream_task_ids for task in tasks}
        self._order = list(graphlib.TopologicalSorter(parents).static_order())
        self._known: dict[frozenset[str], dict[str, States]] = {}

    def find_bypass(self, checks: Collection[str], task_id: str) -> str | None:
        """Say how a task can run when none of these checks has succeeded, or return ``None`` if it cannot."""
        states = self._states(frozenset(checks))
        if SUCCESS not in states[task_id]:
            return None
        # The culprit is the nearest task that can run although one of its parents cannot succeed.
        ancestors = self._tasks[task_id].get_flat_relative_ids(upstream=True) | {task_id}
        for task in (self._tasks[name] for name in reversed(self._order) if name in ancestors):
            stopped = [states[parent] for parent in task.upstream_task_ids if SUCCESS not in states[parent]]
            if stopped and SUCCESS in states[task.task_id]:
                what = "is a teardown" if _rule(task) == _TEARDOWN else f"has trigger_rule={_rule(task)}"
                can_skip = _some(SKIPPED)(stopped) and _rule(task).startswith(("none_failed", "all_skipped"))
                how = "is skipped (by soft_fail, never_fail, a branch or a short circuit)" if can_skip else "fails"
                return f"{task.task_id} {what}, and so runs when the check {how}"
        return "no check is on the way to it"

    def _states(self, checks: frozenset[str]) -> dict[str, States]:
        if checks not in self._known:
            states = self._known[checks] = {}
            for name in self._order:
                states[name] = self._endings(self._tasks[name], states) - ({SUCCESS} if name in checks else set())
        return self._known[checks]

    def _endings(self, task: Any, states: dict[str, States]) -> States:
        parents = [self._tasks[name] for name in task.upstream_task_ids]
        before = [states[parent.task_id] for parent in parents]
        rule = _rule(task)
        if rule == _TEARDOWN and (setups := [states[parent.task_id] for parent in parents if parent.is_setup]):
            rule, before = "one_success", setups
        needs, skips = _RULES.get(rule, ([], _never)) if before else ([], _never)
        runs = all(need(before) for need in needs)
        endings = {SUCCESS, FAILED} if runs else {FAILED} if _some(FAILED)(before) else set()
        passed_over = any(_skips_its_children(parent) and SUCCESS in states[parent.task_id] for parent in parents)
        if (
            skips(before)
            or passed_over
            or (runs and (argument_of(task, "soft_fail") or argument_of(task, "never_fail")))
        ):
            endings.add(SKIPPED)
        return frozenset(endings)


def class_names(task: Any) -> set[str]:
    """Return the names of a plain or mapped task's operator and of all its bases."""
    return {cls.__name__ for cls in classes_of(task)}


def _rule(task: Any) -> str:
    return str(getattr(task.trigger_rule, "value", task.trigger_rule))


def _skips_its_children(task: Any) -> bool:
    """By default a short circuit skips all that follows it, whatever the trigger rules, so nothing gets past."""
    names = class_names(task)
    if "ShortCircuitOperator" in names:
        return not argument_of(task, "ignore_downstream_trigger_rules", True)
    # Every sensor on Airflow 2 has the mixin, and none uses it.
    return "SkipMixin" in names and "BaseSensorOperator" not in names
