"""What an audit, a trace and a field search return. Reports are rendered from these alone."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.findings import ColumnLink as ColumnLink
from airflow_dataplex_lineage.findings import Gap as Gap
from airflow_dataplex_lineage.names import Target

CERTAIN, POSSIBLE = "certain", "possible"
WAIVERS_VARIABLE = "dataplex_lineage_waivers"


class Verdict(enum.StrEnum):
    """Whether a destructive step may go ahead. Only ``clear`` says yes."""

    CLEAR = "clear"
    BLOCKED = "blocked"
    UNKNOWN = "unknown"


class Consumer(NamedTuple):
    """Something that depends on a target."""

    name: str
    """An FQN, or ``reader:...`` for jobs that read a target and write no table."""
    depth: int
    certainty: str
    evidence: tuple[str, ...]
    """The sources of evidence that found it."""
    via: str
    """The name before it on the path that carries the loss: a target, a consumer, or a node that was set aside."""
    last_seen: datetime | None = None
    kind: str = ""
    """Such as ``view``, ``routine``, ``reader``, ``card`` or ``metric``; empty where the name says all we know."""
    label: str = ""
    """A readable name, where it is not the FQN."""
    processes: tuple[str, ...] = ()
    """What makes it read the step before: DAGs, BigQuery jobs, accounts."""
    columns: tuple[ColumnLink, ...] = ()
    note: str = ""
    """Why it counts, or why it is only possible, where that is not obvious."""
    reads: tuple[str, ...] = ()
    """Every name in the report that it reads."""
    owners: tuple[str, ...] = ()
    """Whom to ask about it."""
    pattern: str = ""
    """How it has been used, such as ``daily, last seen yesterday``."""
    location: str = ""
    """Where its definition is, as ``file:line``."""


class Edge(NamedTuple):
    """One name reads another. An audit keeps every edge that it met."""

    source: str
    consumer: str
    evidence: tuple[str, ...]
    last_seen: datetime | None = None
    processes: tuple[str, ...] = ()
    columns: tuple[ColumnLink, ...] = ()
    """The affected columns that cross it."""
    certainty: str | None = CERTAIN
    """Whether the loss surely crosses it or only may. ``None`` if it was set aside."""
    last_read: datetime | None = None
    """Like ``last_seen``, but without the jobs that only write into the source."""
    is_recurring: bool = False
    """Whether it has run more than once, and has not stopped."""


class SetAside(NamedTuple):
    """A node that was found and does not count."""

    name: str
    reason: str
    via: str
    depth: int


class Writer(NamedTuple):
    """Someone who recently wrote to a target. Writers never block, but their jobs will fail or bring it back."""

    target: str
    who: str
    jobs: int
    last_seen: datetime | None


class WaiverUse(NamedTuple):
    """A waiver that matched something."""

    consumer: str
    """Its name or glob."""
    reason: str
    expires: datetime
    matched: tuple[str, ...]
    expired: bool
    """An expired waiver is shown, and sets nothing aside."""


class Remedies(NamedTuple):
    """The smallest changes that would let a stopped step go ahead. They hold no SQL text."""

    waive: tuple[tuple[str, str], ...] = ()
    """Each consumer to waive, with the target to waive it for."""
    accept_targets: tuple[str, ...] = ()
    """The targets to accept ``unknown`` for."""
    accept_task: str = ""
    """``dag_id/task_id``, if ``unknown`` must be accepted for a part of the step that could not be read."""
    is_partial: bool = False
    """There were too many waivers to list them all."""
    since: str = ""
    """A date for ``since`` that would set every consumer aside, if all have been quiet for a while."""
    gaps: tuple[tuple[str, str], ...] = ()
    """The reason and the remedy of the first gaps."""


@dataclass(frozen=True)
class Impact:
    """The result of an audit."""

    targets: list[Target]
    consumers: list[Consumer] = field(default_factory=list)
    """Sorted by depth, then name."""
    set_aside: list[SetAside] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    searched: dict[str, dict[str, object]] = field(default_factory=dict)
    """For each source of evidence, what was looked at. Values are text, numbers or lists of text."""
    writers: list[Writer] = field(default_factory=list)
    waivers: list[WaiverUse] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    drop_order: list[str] = field(default_factory=list)
    """With several targets, an order in which each goes before what it reads."""
    accepted_unknown: str | None = None
    """The user's reason for going ahead although the verdict is ``unknown``."""
    checked_at: datetime | None = None
    edges: list[Edge] = field(default_factory=list)
    target_verdicts: dict[Target, Verdict] = field(default_factory=dict)
    """Read it through :meth:`verdict_of`."""
    target_files: dict[str, str] = field(default_factory=dict)
    """The file that defines a target, where it is a model. It is for annotations, and is not stored."""
    went_ahead: bool = False
    """True if the verdict did not allow the step, and a guard that only warns let it run."""
    remedies: Remedies | None = field(default=None, compare=False)
    """Set if the verdict does not allow the step. It is not part of the JSON."""

    def verdict_of(self, target: Target) -> Verdict:
        """Return one target's own verdict. In a report of release 0.1, each has that of the whole audit."""
        return self.target_verdicts.get(target, self.verdict)

    @property
    def verdict(self) -> Verdict:
        """Derived, so that no code path can report ``clear`` beside a consumer or a gap."""
        if any(consumer.certainty == CERTAIN for consumer in self.consumers):
            return Verdict.BLOCKED
        return Verdict.UNKNOWN if self.consumers or self.gaps else Verdict.CLEAR

    @property
    def may_proceed(self) -> bool:
        """Whether the destructive step goes ahead."""
        return self.verdict is Verdict.CLEAR or (self.verdict is Verdict.UNKNOWN and bool(self.accepted_unknown))

    @property
    def worth_retrying(self) -> bool:
        """Whether a retry may change an ``unknown``."""
        return self.verdict is Verdict.UNKNOWN and any(gap.transient for gap in self.gaps)


class TracedLink(NamedTuple):
    """One link of a trace. Data always flows from ``source`` to ``target``, whichever way the trace went."""

    source: str
    target: str
    depth: int
    source_field: str | None = None
    target_field: str | None = None
    dependency: str | None = None
    last_seen: datetime | None = None
    processes: tuple[str, ...] = ()
    """What made the link. Empty if that was not fetched."""


@dataclass(frozen=True)
class Trace:
    """The lineage around some targets. With gaps it is partial."""

    targets: list[Target]
    direction: str
    """``downstream`` or ``upstream``."""
    links: list[TracedLink]
    """Sorted by depth, then by names. Column links if the targets have columns, else table links."""
    gaps: list[Gap] = field(default_factory=list)
    searched: dict[str, dict[str, object]] = field(default_factory=dict)


class FieldSource(NamedTuple):
    """Where one field comes from. A field with no known source has a row with ``None`` for the rest."""

    field: str
    source_table: str | None
    source_field: str | None
    dependency: str | None
    """``copy`` only if every hop is one."""
    depth: int
    through: tuple[str, ...] = ()
    """The fields in between, as ``table.field``, starting with the one nearest to ``field``."""


@dataclass(frozen=True)
class Fields:
    """The source fields of each field of a table. With gaps it is partial."""

    table: str
    sources: list[FieldSource]
    to_origin: bool
    gaps: list[Gap] = field(default_factory=list)
    searched: dict[str, dict[str, object]] = field(default_factory=dict)
    links: list[TracedLink] = field(default_factory=list)
    """Every hop that was followed, sorted by depth."""
