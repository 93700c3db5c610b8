"""What an audit is asked. Its other options, such as ``evidence`` and ``ignore``, are settings."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.impact.evidence import Read
from airflow_dataplex_lineage.impact.result import Gap
from airflow_dataplex_lineage.names import Target, bigquery_name

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql import Change, Unreadable


class DagRun(NamedTuple):
    """The run that asks, so that its own staging tables can be told."""

    dag_id: str
    started: datetime
    names_upstream: Callable[[str], bool] = lambda _: False
    """Whether an earlier task, of a kind that puts no label on its jobs, names this table."""


@dataclass
class AuditRequest:
    """The targets, and what the caller already knows about them."""

    targets: list[Target] = field(default_factory=list)
    surviving: set[str] = field(default_factory=set)
    """Targets that go on existing, since they are only replaced or emptied. They count as each other's consumers."""
    lingering: set[str] = field(default_factory=set)
    """Targets whose name goes, but which may outlive the others. They too count as their consumers."""
    redefined: dict[str, set[str]] = field(default_factory=dict)
    """Views that the step surely replaces, with the names that they will read, in lower case."""
    created: set[str] = field(default_factory=set)
    """Tables that this step's SQL, or an earlier task's, creates."""
    guessed_project: str | None = None
    """The project that completed the SQL's names, where the SQL itself may run in another."""
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    members: dict[str, Sequence[str]] = field(default_factory=dict)
    """What is in a schema or folder outside BigQuery. A container that cannot be listed is a gap."""
    files: set[str] = field(default_factory=set)
    """Targets that are single objects, even if they are called ``day``, ``day/`` or ``*.csv``."""
    exists: dict[str, bool] = field(default_factory=dict)
    """What another system has said, for sure, about a target outside BigQuery."""
    has_vanished: Callable[[str], bool] = lambda _: False
    """Whether that system is sure that a consumer no longer exists. It must make no call."""
    witnesses: Sequence[str] = ()
    """Tables on the targets' server. Unless one has a link, lineage may know the server by another name."""
    reads: list[Read] = field(default_factory=list)
    """Live views that another system has reported."""
    accept_unknown: str | None = None
    """The user's reason to go ahead on ``unknown``."""
    dag_run: DagRun | None = None
    old_shards_are_routine: bool = False
    """Set by the guard: an old shard that is read only through a wildcard may go."""

    def add_changes(self, changes: Iterable[Change], unreadable: Iterable[Unreadable], *, routine: bool) -> None:
        """Add what a script destroys: its breaking changes, and its routine ones if asked."""
        changes = list(changes)
        self._note_fates(changes)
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

    def _note_fates(self, changes: Sequence[Change]) -> None:
        """Note which consumers the script deals with, and which it only seems to."""
        breaking = [change for change in changes if change.breaking]
        whole = [change for change in breaking if not change.column]
        self.lingering |= {one.target for one in whole} - {one.target for one in whole if not one.lingers}
        if not breaking or any(change.cascade for change in breaking):  # CASCADE may reach a view's old self first.
            return
        latest = {change.target: change for change in changes if change.effect == "replace"}
        for view, change in latest.items():
            if change.kind == "view" and change.query and change.scope and not change.lingers:
                name = bigquery_name(view)  # BigQuery completes a view's names from the view's own project.
                query = sql.read_query(change.query, sql.BigQueryScope(name.project) if name else change.scope)
                if query.parsed and not any("*" in table for table in query.tables):
                    sources = sorted(query.tables | query.routines)
                    self.redefined[view] = set(map(str.lower, sources))
                    self.reads += [
                        Read(
                            source, view, "views", "view", use_of=functools.partial(query.use_of, source), planned=True
                        )
                        for source in sources
                    ]
