"""What an audit is asked. Its other options, such as ``evidence`` and ``ignore``, are settings."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from airflow_dataplex_lineage.impact.evidence import Read
from airflow_dataplex_lineage.impact.result import Gap
from airflow_dataplex_lineage.names import Target

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql import Change, Unreadable


class DagRun(NamedTuple):
    """The run that asks, so that its own staging tables can be told."""

    dag_id: str
    started: datetime


@dataclass
class AuditRequest:
    """The targets, and what the caller already knows about them."""

    targets: list[Target] = field(default_factory=list)
    surviving: set[str] = field(default_factory=set)
    """Targets that go on existing, since they are only replaced or emptied. They count as each other's consumers."""
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    members: dict[str, Sequence[str]] = field(default_factory=dict)
    """What is in a schema or folder outside BigQuery. A container that cannot be listed is a gap."""
    exists: dict[str, bool] = field(default_factory=dict)
    """What another system has said, for sure, about a target or a consumer outside BigQuery."""
    reads: list[Read] = field(default_factory=list)
    """Live views that another system has reported."""
    accept_unknown: str | None = None
    """The user's reason to go ahead on ``unknown``."""
    dag_run: DagRun | None = None
    old_shards_are_routine: bool = False
    """Set by the guard: an old shard that is read only through a wildcard may go."""

    def add_changes(self, changes: Iterable[Change], unreadable: Iterable[Unreadable], *, routine: bool) -> None:
        """Add what a script destroys: its breaking changes, and its routine ones if asked."""
        found = [change for change in changes if change.breaking or routine]
        removed = {change.target for change in found if change.breaking and not change.column}
        removed |= {target.name for target in self.targets if not target.column} - self.surviving
        self.targets += [Target(change.target, change.column, change.partition, may_be_gone=True) for change in found]
        self.surviving = (self.surviving | {change.target for change in found}) - removed
        self.gaps += [
            Gap(
                f"The SQL at line {part.line} cannot be read: {part.reason.rstrip('.')}.",
                "Write it out with plain, full names, or name what it destroys in targets= and set accept_unknown=.",
            )
            for part in unreadable
        ]
