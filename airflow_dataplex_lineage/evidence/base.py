"""What every source of evidence is given, and what it can be asked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, ClassVar

from airflow_dataplex_lineage import registry
from airflow_dataplex_lineage.findings import Findings, Gap, Use
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.task_run import TaskRun
from airflow_dataplex_lineage.warehouses import Warehouses

if TYPE_CHECKING:
    from airflow_dataplex_lineage.projects.rebuild import Rebuild


@dataclass
class AuditContext:
    """What the sources of one audit share."""

    warehouses: Warehouses
    targets: Sequence[Target]
    """As the warehouses spell them, with the members of each dataset, wildcard and folder."""
    task: TaskRun | None = None
    """The task that asks, if any."""
    redefines_views: bool = False
    """Whether the step gives some views new SQL. It then matters which view a past query went through."""
    made_by_this_run: Collection[str] = ()
    """Targets that the asking DAG run has created itself."""
    work_tables: Collection[str] = ()
    """Those of them that did not exist before this run, and that an earlier run also made and removed."""
    rebuild: Rebuild | None = None
    """Set if the step is the next run of a dbt or Dataform project."""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


class EvidenceSource(ABC):
    """One way to find who uses a name, for the length of one audit.

    Only :meth:`find` is required. It runs in a thread, beside the other sources. No method raises ``ServiceError``:
    a failure is a gap in the ``Findings``.

    :param name: The name under which it is registered.
    """

    #: Whether to ask it only after the others, and only if some target is not blocked yet.
    is_slow: ClassVar[bool] = False

    def __init__(self, name: str, context: AuditContext) -> None:
        self.name = name
        self.context = context
        self.connection = context.warehouses.connection
        self.settings = self.connection.settings
        self.deadline = context.warehouses.deadline
        self.gaps: dict[Gap, None] = {}
        self.searched: dict[str, object] = {}
        self._uses: dict[str, dict[Use, None]] = {}

    def applies_to(self, name: str) -> bool:
        """Tell whether it can know who uses this name. By default, that is any name in its registered systems."""
        return registry.EVIDENCE[self.name].covers(name)

    def why_unavailable(self) -> Gap | None:
        """Return what it lacks in this installation, such as a folder of DAGs.

        It is then left out, and the report says so. That is a gap only if the user named it in ``evidence``.
        """
        return None

    @abstractmethod
    def find(self, names: Sequence[str]) -> Findings:
        """Find who uses these names: first the targets, then any consumers that turned out not to count.

        Each name is asked for once. Findings add up, and repeating an earlier use or gap does no harm.
        """

    def follow(self, names: Collection[str]) -> Findings:
        """Look further, if that is cheap, now that all the sources together have led to these names."""
        return Findings()

    def add_details(self, names: Sequence[str]) -> None:  # noqa: B027
        """Fetch times and processes, for the report alone, of the uses of these names."""

    def confirm(self, names: Sequence[str]) -> Findings | None:
        """Return a gap for each name that it has never seen, or ``None`` if it cannot tell a typo from a real name.

        It is asked about the targets that no warehouse has confirmed.
        """
        return None

    def prepare_overrides(self, uses: Iterable[Use]) -> None:  # noqa: B027
        """Make any calls that :meth:`overrides` needs for these uses, which all the sources have found so far."""

    def overrides(self, use: Use) -> str | None:
        """Return why a past use will not happen again, such as that its DAG now reads another table.

        Answer only on proof: from a present definition of that same user, read in full. It must make no call.
        """
        return None

    def will_create(self, name: str) -> bool:
        """Tell whether a definition builds this table, which then counts as a consumer even before it exists."""
        return False

    def check(self, name: str) -> list[Gap]:
        """For ``doctor``: return what would keep it from answering. ``name`` is a table that does not exist."""
        return self.find([name]).gaps

    def warnings(self) -> list[Gap]:
        """For ``doctor``, after :meth:`check`: return what makes it see less, and yet is no gap in an audit."""
        return []

    def keep(self, findings: Findings) -> None:
        """Add findings to those that :meth:`uses_of`, ``gaps`` and ``searched`` show."""
        for use in findings.uses:
            self._uses.setdefault(use.source, {})[use] = None
        self.gaps |= dict.fromkeys(findings.gaps)
        self.searched |= findings.searched

    def uses_of(self, name: str) -> Iterable[Use]:
        """Return the uses of a name that it has found so far. It must make no call."""
        return self._uses.get(name, ())
