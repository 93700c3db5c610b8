"""Waivers: a written reason, with an expiry, to let a step go ahead in spite of a consumer or an unknown verdict."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.patterns import Patterns, is_exact
from airflow_dataplex_lineage.impact.result import WaiverUse

#: Stands in ``WaiverUse.consumer`` for an accepted unknown.
UNKNOWN_VERDICT = "the verdict unknown"
_NAMED = 5


class _Expiring:
    """What both kinds of waiver have."""

    expires: datetime | date | str

    @cached_property
    def ends(self) -> datetime:
        """The moment at which it stops counting."""
        when = _read_time(self.expires) if isinstance(self.expires, str) else self.expires
        if isinstance(when, datetime):
            return when if when.tzinfo else when.replace(tzinfo=UTC)
        if not isinstance(when, date):
            raise InputError(
                f"Cannot read the expiry {self.expires!r} of the waiver for {self}. "
                "Write it year first, such as 2027-03-31."
            )
        return datetime.combine(min(when, date.max - timedelta(days=1)), time(), UTC) + timedelta(days=1)

    def _validate(self, *required: str, optional: Iterable[str]) -> None:
        for key in (*required, *(key for key in optional if getattr(self, key) is not None)):
            value = getattr(self, key)
            if not isinstance(value, str) or not value.strip():
                raise InputError(f"A waiver's {key} must be text that is not empty, not {value!r}.")
        _ = self.ends


@dataclass(frozen=True)
class Waiver(_Expiring):
    """Set aside a consumer, whatever is reached only through it, and the jobs that write it.

    :param consumer: A name in any accepted form, or a glob over whole names.
    :param reason: Why it no longer needs the target. It is shown in every report that uses the waiver.
    :param expires: The last day on which it counts (UTC), or the moment at which it stops.
    :param target: A name or glob. If given, the waiver holds only for audits of what matches it.
    """

    consumer: str
    reason: str
    expires: datetime | date | str
    target: str | None = None

    def __post_init__(self) -> None:
        self._validate("consumer", "reason", optional=["target"])

    def __str__(self) -> str:
        return f"{self.consumer} on {self.target}" if self.target else self.consumer

    def to_json(self) -> dict[str, str | None]:
        """Return the waiver as it would be written in a JSON file."""
        ends = self.ends.isoformat()
        return {"consumer": self.consumer, "reason": self.reason, "expires": ends, "target": self.target}


@dataclass(frozen=True)
class AcceptedUnknown(_Expiring):
    """Let a step go ahead on ``unknown``. It is written ``accept: unknown``, and never lifts ``blocked``.

    :param target: The one table, file or dataset that could not be checked in full.
    :param task: ``dag_id/task_id``, for a step that cannot be read and so has no target to name.
    """

    reason: str
    expires: datetime | date | str
    target: str | None = None
    task: str | None = None

    def __post_init__(self) -> None:
        if (self.target is None) == (self.task is None):
            raise InputError("'accept: unknown' needs either a target, or a task written as dag_id/task_id.")
        self._validate("reason", optional=["target", "task"])
        if not is_exact(self.target or self.task or ""):
            raise InputError(f"'accept: unknown' takes one name, and {self.target or self.task!r} is a glob.")

    def __str__(self) -> str:
        return f"unknown on {self.target or self.task}"

    def to_json(self) -> dict[str, str | None]:
        """Return the waiver as it would be written in a JSON file."""
        ends = self.ends.isoformat()
        return {"accept": "unknown", "reason": self.reason, "expires": ends, "target": self.target, "task": self.task}


@dataclass
class LoadedWaivers:
    """The waivers that were read, and a sentence for each place that could not be."""

    entries: list[Waiver | AcceptedUnknown] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@lru_cache(maxsize=1024)
def _read_time(text: str) -> datetime | date | None:
    """Read any spelling that can mean only one day."""
    from dateutil import parser

    # Under other assumptions, `01/02/2027` and a text with no year come out as another day.
    early, late = datetime(2001, 1, 1, 0, tzinfo=UTC), datetime(2002, 3, 3, 1, tzinfo=UTC)
    try:
        first = parser.parse(text, default=early)
        second = parser.parse(text, default=late, dayfirst=not text.strip()[:4].isdigit())
    except (ValueError, OverflowError):
        return None
    if first.date() != second.date():
        return None
    return first if first == second else first.date()


class Waivers:
    """The waivers of one audit, and a record of what each matched."""

    def __init__(self, loaded: LoadedWaivers, project: str | None, now: datetime) -> None:
        self._now, self._problems = now, loaded.problems
        self._all = list(dict.fromkeys(loaded.entries))
        self._waivers = [entry for entry in self._all if isinstance(entry, Waiver)]
        self._accepted = [entry for entry in self._all if isinstance(entry, AcceptedUnknown)]
        self._consumers = Patterns((waiver.consumer for waiver in self._waivers), project)
        self._targets = Patterns((waiver.target or "" for waiver in self._waivers), project)
        self._accepted_targets = Patterns((entry.target or "" for entry in self._accepted), project)
        self._for_consumer: dict[str, tuple[list[int], frozenset[int]]] = {}
        self._matched: dict[Waiver | AcceptedUnknown, set[str]] = defaultdict(set)

    def scope(self, target: str) -> frozenset[int]:
        """Identify the waivers that name a target. Those that name none hold for every target."""
        return frozenset(self._targets.matching(target) if self._waivers else ())

    def reason(self, scope: frozenset[int], consumer: str) -> str | None:
        """Return the reason of a waiver in force for this consumer, if there is one."""
        if not self._waivers:
            return None
        for_any_target, matching = self._naming(consumer)
        return self._first_in_force(
            (self._waivers[at] for at in sorted({*for_any_target, *scope & matching})), consumer
        )

    def accepts_target(self, name: str) -> str | None:
        """Return the reason for which ``unknown`` is accepted for a target, if it is."""
        return self._first_in_force((self._accepted[at] for at in self._accepted_targets.matching(name)), name)

    def accepts_task(self, task: str) -> str | None:
        """Return the reason for which a task may run what cannot be read, if it may."""
        return self._first_in_force((entry for entry in self._accepted if entry.task == task), task)

    def uses(self) -> list[WaiverUse]:
        """Return every waiver that matched, the expired ones too."""
        return [
            WaiverUse(
                entry.consumer if isinstance(entry, Waiver) else UNKNOWN_VERDICT,
                entry.reason,
                entry.ends,
                tuple(sorted(names)),
                entry.ends <= self._now,
            )
            for entry, names in self._matched.items()
        ]

    def notes(self, targets: Collection[str], consumers: Collection[str]) -> list[str]:
        """Point out the waivers that could not be read, have expired, or did not do what they were written for."""
        if not self._all:
            return self._problems
        in_scope = {at for target in targets for at in self.scope(target)}
        for_consumers = {at for consumer in consumers for at in self._naming(consumer)[1]}
        idle = {at: one for at, one in enumerate(self._waivers) if one not in self._matched and self._now < one.ends}
        lists: dict[str, Sequence[object]] = {
            "Expired waivers, which can be deleted": [
                entry for entry in self._all if entry.ends <= self._now and entry not in self._matched
            ],
            "Waivers that match nothing in this audit": [
                waiver for at, waiver in idle.items() if at in in_scope or not waiver.target
            ],
            "Waivers that name one of these consumers, but another target": [
                waiver for at, waiver in idle.items() if at in for_consumers and at not in in_scope
            ],
        }
        return [*self._problems, *(f"{title}: {name_some(entries)}." for title, entries in lists.items() if entries)]

    def _naming(self, consumer: str) -> tuple[list[int], frozenset[int]]:
        """Return the waivers that match a consumer: those that name no target, and all of them."""
        if consumer not in self._for_consumer:
            found = self._consumers.matching(consumer)
            self._for_consumer[consumer] = [at for at in found if not self._waivers[at].target], frozenset(found)
        return self._for_consumer[consumer]

    def _first_in_force(self, entries: Iterable[Waiver | AcceptedUnknown], name: str) -> str | None:
        reason = None
        for entry in entries:
            self._matched[entry].add(name)
            reason = reason or (entry.reason if self._now < entry.ends else None)
        return reason


def name_some(entries: Sequence[object]) -> str:
    """Name the first few of a list, and count the rest."""
    more = f" and {len(entries) - _NAMED:,} more" if len(entries) > _NAMED else ""
    return "; ".join(map(str, entries[:_NAMED])) + more
