"""Sums up the recorded verdicts by DAG and task."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import Remedies
from airflow_dataplex_lineage.impact.waiver_sources import load_all_waivers
from airflow_dataplex_lineage.impact.waivers import UNKNOWN_VERDICT, Waiver, name_some
from airflow_dataplex_lineage.settings import values
from airflow_dataplex_lineage.state import open_state
from airflow_dataplex_lineage.state.verdicts import VerdictLog
from airflow_dataplex_lineage.verdicts.record import combined

DEFAULT_PERIOD = "7d"
_READ_SECONDS = 120

_Key = tuple[str, str, str, bool, bool]


class UsedWaiver(NamedTuple):
    """A waiver that matched in some audit."""

    consumer: str
    reason: str
    expires: str
    expired: bool


@dataclass
class StepVerdicts:
    """All the times that one task was given one verdict, with one outcome."""

    dag_id: str
    task_id: str
    verdict: str
    went_ahead: bool
    allowed: bool
    """Whether the verdict let the step run. If not, and it went ahead, the guard only warned."""
    latest: dict[str, Any]
    """The last record. If several steps are still stopped, as in a mapped task, their last records combined."""
    count: int = 0
    last_seen: datetime = datetime.min.replace(tzinfo=UTC)
    waivers: Counter[UsedWaiver] = field(default_factory=Counter)
    is_resolved: bool = False
    """Every step of the task that was stopped has been allowed since."""

    @property
    def remedies(self) -> Remedies:
        """Those of :attr:`latest`."""
        return Remedies(**self.latest["remedies"])


@dataclass
class VerdictSummary:
    """The verdicts of a period. Steps that ``enforce`` would still stop come first."""

    state: str
    since: datetime
    steps: list[StepVerdicts]
    notes: list[str]


def read_since(given: str) -> datetime:
    """Read the start of a period, such as ``7d`` or ``2027-01-31``."""
    try:
        since = values.past(given)
    except ValueError as error:
        raise InputError(f"Cannot use since={given!r}. {error}") from None
    return since if isinstance(since, datetime) else datetime.now(UTC) - since


def summarize(
    connection: ApiSession, since: datetime, includes_dag: Callable[[str], bool] = lambda _: True
) -> VerdictSummary:
    """Read the log and group it. Raises ``ServiceError`` if the state cannot be read."""
    storage = open_state(connection)
    records, damaged = VerdictLog(storage).read(since.timestamp(), Deadline(_READ_SECONDS))
    counts = Counter(record.details for record in records)
    last_times = {record.details: record.at for record in records}
    steps: dict[_Key, StepVerdicts] = {}
    # For each task: its steps that have not been allowed since they were stopped, each with its last record.
    still_open: dict[tuple[str, str], dict[str, tuple[_Key, dict[str, Any]]]] = defaultdict(dict)
    for text in sorted(last_times, key=last_times.__getitem__):
        details = json.loads(text)
        if not includes_dag(details["dag_id"]):
            continue
        key = (details["dag_id"], details["task_id"], details["verdict"], details["went_ahead"], details["allowed"])
        step = steps.get(key) or steps.setdefault(key, StepVerdicts(*key, details))
        step.latest, step.last_seen = details, datetime.fromtimestamp(last_times[text], UTC)
        step.count += counts[text]
        for waiver in details["waivers"]:
            step.waivers[UsedWaiver(**waiver)] += counts[text]
        of_task = still_open[key[:2]]
        of_task.pop(details["step"], None)
        if step.allowed:
            of_task.pop("", None)  # An audit that named no target is answered by any that succeeds.
        else:
            of_task[details["step"]] = key, details
    for key, step in steps.items():
        of_task = still_open[key[:2]]
        step.is_resolved = not (step.allowed or of_task)
        if own := [details for its_key, details in reversed(of_task.values()) if its_key == key]:
            step.latest = combined(own)
    ordered = sorted(steps.values(), key=lambda s: (s.allowed, s.is_resolved, s.dag_id, s.task_id, s.verdict))
    notes = [f"{damaged:,} of the log's files are damaged, so some verdicts are not counted."] if damaged else []
    return VerdictSummary(storage.where, since, ordered, notes)


def waiver_notes(connection: ApiSession, summary: VerdictSummary) -> list[str]:
    """Point out the waivers that cannot be read, have expired, or matched nothing in the summary's period."""
    try:
        loaded = load_all_waivers(connection)
    except InputError as error:
        return [str(error)]
    now = datetime.now(UTC)
    used = {waiver[:3] for step in summary.steps for waiver in step.waivers}
    expired = [entry for entry in loaded.entries if entry.ends <= now]
    unused = [
        entry
        for entry in loaded.entries
        if entry.ends > now
        and (entry.consumer if isinstance(entry, Waiver) else UNKNOWN_VERDICT, entry.reason, entry.ends.isoformat())
        not in used
    ]
    lists = {"Expired waivers, which can be deleted": expired, "Waivers that matched nothing in this period": unused}
    return [*loaded.problems, *(f"{title}: {name_some(entries)}." for title, entries in lists.items() if entries)]
