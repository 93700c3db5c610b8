"""Which uses and which consumers count. Each rule gives its reason, which the report shows.

``docs/verdict.md`` explains the rules with examples.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.findings import READER_PREFIX, Use
from airflow_dataplex_lineage.impact.recurrence import MISSED_INTERVALS, is_recurring, usual_interval
from airflow_dataplex_lineage.impact.result import CERTAIN, POSSIBLE
from airflow_dataplex_lineage.impact.uses import originals
from airflow_dataplex_lineage.names import is_backup, is_scratch
from airflow_dataplex_lineage.task_run import TaskRun

if TYPE_CHECKING:
    from airflow_dataplex_lineage.projects.rebuild import Rebuild
# A job that has run once has no usual interval yet. For this long, it may be a daily one that has only just begun.
_MAY_BE_NEW = MISSED_INTERVALS * timedelta(days=1)


@dataclass
class Rules:
    """The facts of one audit that decide who counts. No method makes a call."""

    now: datetime
    ignored_by: Callable[[str], str | None]
    """Returns the ``ignore`` glob that matches a name."""
    overridden: Callable[[Use], str | None] = lambda _: None
    """Returns why a present definition shows that a past use will not happen again."""
    since: datetime | None = None
    dropped: Collection[str] = ()
    """What the step removes for good."""
    each_alone: bool = False
    """Each of those is judged as if the others stayed."""
    redefined: Mapping[str, Sequence[Use]] = field(default_factory=dict)
    """Views that the step gives new SQL, with what they will then read."""
    swapped: Collection[tuple[str, str]] = ()
    """Tables that the step renames over another, each with that other."""
    superseded: Collection[str] = ()
    """Old tables of a dated family that goes on without them."""
    task: TaskRun | None = None
    rebuild: Rebuild | None = None
    own_inputs: Collection[str] = ()
    """Targets that the asking DAG gets afresh for every run: tables that it makes, and files that it loads."""
    absent_until: Mapping[str, datetime] = field(default_factory=dict)
    """For a target that the asking DAG makes, a time at which the name did not exist."""
    missing: set[str] = field(default_factory=set)
    """Consumers that no longer exist."""
    dropped_on_purpose: set[str] = field(default_factory=set)
    """Those of them that a safe drop removed."""

    def counted(self, uses: Sequence[Use]) -> Sequence[Use] | str:
        """Return those of one edge's uses that count, or the reason why none does."""
        source, consumer = uses[0][:2]
        after_rebuild = self.rebuild.counted(uses) if self.rebuild else uses
        if isinstance(after_rebuild, str):
            return after_rebuild
        uses = after_rebuild
        if consumer in self.redefined:
            planned = [use for use in self.redefined[consumer] if use.source.lower() == source.lower()]
            return planned or "redefined in the same step, and no longer reads it"
        if (source, consumer) in self.swapped:
            return "the renamed table takes its place in this step"
        recent = [use for use in uses if not self._why_too_old(use)]
        reasons = {id(use): self._why_not(use) for use in recent}
        kept = [use for use in recent if not all(reasons[id(other)] for other in originals(use, recent) or [use])]
        return kept or next(filter(None, reasons.values()), None) or str(self._why_too_old(uses[0]))

    def excuse(self, name: str) -> str | None:
        """Return why a name that the loss reaches is no consumer. What lies behind it still counts."""
        if name in self.dropped and not self.each_alone:
            return "dropped in the same step"
        if glob := self.ignored_by(name):
            return f"matches ignore {glob}"
        if is_backup(name):
            return "a safe drop's backup"
        return self.rebuild.excuse(name) if self.rebuild else None

    def may_come_back(self, name: str, uses: Sequence[Use], of_same_source: Sequence[Use]) -> str | None:
        """Return how sure it is that the job which wrote a missing table will run again, or ``None`` if it will not.

        :param of_same_source: All uses of what it read. A job may give its output a new name on every run.
        """
        found = set()
        for use in (use for use in uses if not (use.is_definition or originals(use, uses))):
            alike = (other for other in of_same_source if other.actor == use.actor and self._is_gone(other.consumer))
            times = {time for other in alike for time in times_of(other)}
            if is_recurring(times, self.now):
                found.add(POSSIBLE if use.may_repeat_another else CERTAIN)  # A link has only its first and last time.
            elif not times or (usual_interval(times) is None and self.now - max(times) < _MAY_BE_NEW):
                found.add(POSSIBLE if name not in self.dropped_on_purpose else "")
        return next((certainty for certainty in (CERTAIN, POSSIBLE) if certainty in found), None)

    def _is_gone(self, name: str) -> bool:
        return name in self.missing or is_scratch(name)

    def _why_too_old(self, use: Use) -> str | None:
        if use.is_definition or not use.last_seen:
            return None
        if self.since and use.last_seen < self.since:
            return f"last seen {use.last_seen:%F %H:%M} UTC; only use since {self.since:%F %H:%M} UTC was asked for"
        if (absent := self.absent_until.get(use.source)) and use.last_seen < absent:
            return f"used an earlier table of this name; there was none on {absent:%F} until this DAG made it"
        return None

    def _why_not(self, use: Use) -> str | None:
        if use.excuse:
            return use.excuse
        if use.goes_with_table and use.source in self.dropped:
            return "goes with its table"
        if use.through_wildcard and use.source in self.superseded:
            return "reads this old table only through a wildcard, which goes on to match newer ones"
        if use.is_definition:
            return None
        if self.task and use.source in self.own_inputs and self.task.is_same_dag(use.job):
            return "used by this DAG, which gets it afresh for each run"
        if self.task and use.consumer.startswith(READER_PREFIX) and self.task.is_same_task(use.job):
            return "an earlier run of this same task"
        if use.action == "writes" and not is_recurring(times_of(use), self.now):
            return "wrote into it, but is not a recurring job, or has stopped"
        return self.overridden(use)


def times_of(use: Use) -> list[datetime]:
    """Return every time at which a use is known to have happened."""
    return [*use.times, use.last_seen] if use.last_seen else list(use.times)
