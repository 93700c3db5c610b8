"""Decides which of a DAG's references to a table show that it depends on the one that exists now."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from airflow_dataplex_lineage.evidence.dags.index import Hit
from airflow_dataplex_lineage.evidence.dags.matching import Wanted
from airflow_dataplex_lineage.evidence.dags.model import Action, DagCode, TableArgument
from airflow_dataplex_lineage.sql import ColumnUse

Hits = Mapping[str, list[Hit]]


class Need(NamedTuple):
    """A task's use of the table."""

    task_id: str
    hit: Hit
    excuse: str = ""
    """Why it does not depend on the existing table. Empty if it does."""

    def use_of(self, column: str) -> ColumnUse:
        """Tell how it uses a column of the table."""
        known = self.hit.reference.use_of
        return known(column) if known else ColumnUse.UNSURE


class Dependence:
    """One DAG and one name.

    :param hits: The references of each task to the name.
    :param columns_go: Whether only some columns go. The table stays then, so ``IF NOT EXISTS`` makes nothing.
    """

    def __init__(self, dag: DagCode, hits: Hits, wanted: Wanted, *, columns_go: bool) -> None:
        self._dag, self._hits, self._wanted, self._columns_go = dag, hits, wanted, columns_go
        every = [hit for found in hits.values() for hit in found]
        self._keeps_no_rows = any(hit.action is Action.REMOVES or hit.reference.empties for hit in every)

    def in_another_dag(self) -> Iterator[Need]:
        """Yield the uses in a DAG that is not the one asking."""
        for task_id, at, hit in self._uses():
            yield Need(task_id, hit, self._made_first(task_id, at))

    def in_asking_dag(self, asker: str) -> Iterator[Need]:
        """Yield the uses in the DAG of the task that asks. That task's own do not count."""
        steps = self._steps(asker)
        before = {name for step in steps for name in self._dag.ancestors(step)}
        for task_id, at, hit in self._uses():
            if task_id in steps:
                continue
            if task_id in before or not task_id:
                excuse = self._made_first(task_id, at) or self._has_run(task_id, hit)
            elif self._columns_go and any(step in self._dag.ancestors(task_id) for step in steps):
                excuse = ""  # It gets the table as this run leaves it.
            else:
                excuse = self._made_first(task_id, at, too_early=before | {asker})
            yield Need(task_id, hit, excuse)

    def _uses(self) -> Iterator[tuple[str, int, Hit]]:
        for task_id, hits in self._hits.items():
            for at, hit in enumerate(hits):
                appends = hit.action is Action.ENSURES and isinstance(hit.reference.part, TableArgument)
                creates_inside = self._wanted.is_dataset and hit.action is not Action.REMOVES
                if hit.action.needs_table or appends or creates_inside:
                    yield task_id, at, hit

    def _steps(self, asker: str) -> set[str]:
        """Return the tasks that do what is being audited. A check does nothing itself: a task after it does."""
        if not self._dag.tasks[asker].only_checks:
            return {asker}
        after = {task_id: hits for task_id, hits in self._hits.items() if asker in self._dag.ancestors(task_id)}
        for action in (Action.REMOVES, Action.CREATES):
            if found := {task_id for task_id, hits in after.items() if any(hit.action is action for hit in hits)}:
                return {asker} | {task_id for task_id in found if found.isdisjoint(self._dag.ancestors(task_id))}
        return {asker} | {
            task_id
            for task_id, hits in after.items()
            if asker in self._dag.tasks[task_id].upstream
            and any(hit.action in (Action.MENTIONS, Action.WRITES) for hit in hits)
        }

    def _made_first(self, task_id: str, at: int, too_early: frozenset[str] | set[str] = frozenset()) -> str:
        """Say which task creates the table before this use, if one is sure to."""
        hit = self._hits[task_id][at]
        if self._wanted.is_dataset:
            return ""
        if hit.action is Action.ENSURES and not self._columns_go:
            return "it creates the table if it is missing"
        earlier = [(task_id, self._hits[task_id][:at])]
        earlier += [(name, self._hits.get(name, [])) for name in sorted(self._dag.ancestors(task_id, sure=True))]
        for maker, hits in earlier:
            if maker not in too_early and any(self._provides(one, hit) for one in hits):
                return "it creates the table before using it" if maker == task_id else f"task {maker} creates it first"
        return ""

    def _provides(self, made: Hit, used: Hit) -> bool:
        ours, theirs = made.reference.name.parts, used.reference.name.parts
        # `events_{{ ds }}` is not `events_{{ yesterday_ds }}`, although a table may fit both on different runs.
        if made.reference.doubt or ours[-1] != theirs[-1] or (made.match.guessed and ours[-len(theirs) :] != theirs):
            return False
        if made.action is Action.ENSURES and not self._columns_go:
            # A reader of a table that gathers rows from run to run needs more than an empty one.
            return self._keeps_no_rows or used.action is Action.WRITES
        return made.action is Action.CREATES

    def _has_run(self, task_id: str, hit: Hit) -> str:
        """Excuse a use before the step, unless the DAG's next run needs this same table and nothing provides it."""
        if self._dag.recurs and not hit.doubt and task_id:
            if hit.match.later or self._columns_go:
                return ""
            if not (self._wanted.is_file or self._may_be_provided(task_id, hit)):
                return ""
        return "it runs before this step, and has done with the table"

    def _may_be_provided(self, task_id: str, hit: Hit) -> bool:
        """Tell whether the table may be new on each run: it is dated, waited for, or made where that is not seen."""
        earlier = {task_id, "", *self._dag.ancestors(task_id)} & self._dag.tasks.keys()
        signs = (Action.WAITS, Action.SCHEDULED, Action.CREATES, Action.ENSURES, Action.MENTIONS)
        return (
            hit.reference.name.parts[-1].lower() != self._wanted.parts[-1].lower()
            or any(one.action in signs for name in earlier for one in self._hits.get(name, ()))
            or any(self._dag.tasks[name].opaque for name in earlier)
        )
