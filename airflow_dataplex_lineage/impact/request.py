"""What an audit is asked. Its other options, such as ``evidence`` and ``ignore``, are settings."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.impact.replacements import REPLACING, Replacement
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.task_run import TaskRun

if TYPE_CHECKING:
    from airflow_dataplex_lineage.projects.rebuild import Rebuild


@dataclass
class AuditRequest:
    """A destructive step."""

    targets: list[Target] = field(default_factory=list)
    """What the user says that it removes. One that does not exist may be a typo, and so is a gap."""
    changes: list[sql.Change] = field(default_factory=list)
    """What was read from its SQL or its requests, in order. One whose object is already gone is harmless."""
    created: set[str] = field(default_factory=set)
    """The tables that it creates."""
    audit_all_changes: bool = False
    """Also audit the changes that break nothing, such as a TRUNCATE."""
    gaps: list[Gap] = field(default_factory=list)
    """What could not be read of it."""
    notes: list[str] = field(default_factory=list)
    accept_unknown: str | None = None
    """The user's reason to go ahead on ``unknown``."""
    task: TaskRun | None = None
    rebuild: Rebuild | None = None
    """Set if the step is the next run of a dbt or Dataform project."""
    each_alone: bool = False
    """Give each target the verdict that it would get if only it went. Only its nearest consumers are then listed."""
    compared: dict[str, Replacement] = field(default_factory=dict)
    """The replaced tables whose new columns are known. Only the columns that break are audited."""

    @property
    def audited_changes(self) -> list[sql.Change]:
        """The changes whose objects become targets."""
        return [
            change
            for change in self.changes
            if change.breaking
            or (self.audit_all_changes and not (change.target in self.compared and change.effect in REPLACING))
        ]

    @property
    def is_empty(self) -> bool:
        """Whether there is nothing to audit."""
        return not (self.targets or self.audited_changes or self.gaps)

    def add_replacement(self, replacement: Replacement) -> None:
        """Add the columns that a replacement loses, or changes to a type that their readers cannot use."""
        if replacement.after is not None:
            self.compared[replacement.name] = replacement
        named = {str(one.column).lower() for one in self.changes if one.breaking and one.target == replacement.name}
        for path, old_type, new_type in replacement.differences:
            if path.lower() not in named:
                effect = "retype" if new_type else "drop"
                self.changes.append(sql.Change(0, effect, replacement.name, path, True, replacement.kind))
                what = f"changes {path} from {old_type} to {new_type}" if new_type else f"has no column {path}"
                self.notes.append(f"The replacement of {replacement.name} {what}.")

    def add_script(self, script: sql.Script) -> None:
        """Add what a script destroys, and a gap for each statement that could not be read."""
        self.changes += script.changes
        self.created.update(script.created)
        self.gaps += [
            Gap(
                f"The SQL at line {part.line} cannot be read: {part.reason.rstrip('.')}.",
                "Write it out with plain, full names, or name what it destroys in targets= and set accept_unknown=.",
            )
            for part in script.unreadable + (script.unnamed if self.audit_all_changes else [])
        ]
