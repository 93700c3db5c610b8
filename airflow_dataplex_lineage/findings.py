"""The facts that warehouses and sources of evidence hand to an audit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from airflow_dataplex_lineage.errors import ServiceError
    from airflow_dataplex_lineage.sql import ColumnUse

#: Starts the name of a consumer that is a job, a task or a person, and not a table.
READER_PREFIX = "reader:"
#: Stands for all the queries that lineage shows only by their anonymous result tables.
UNNAMED_QUERY = f"{READER_PREFIX}query/unknown"


class Gap(NamedTuple):
    """Something that could not be looked at. An audit with a gap is never ``clear``."""

    reason: str
    remedy: str
    transient: bool = False
    """Whether trying again, with nothing changed, may close it."""
    target: str | None = None
    """The one target that it concerns, or ``None`` if it concerns them all."""

    @classmethod
    def from_error(cls, error: ServiceError, target: str | None = None) -> Gap:
        """Describe a failed call."""
        return cls(error.cause, error.remedy or "Try again later.", error.transient, target)


class ColumnLink(NamedTuple):
    """A column of the table that is read, and the consumer's column that it feeds."""

    source: str
    target: str | None
    """``None`` where SQL shows the use but no column link says where it goes."""
    dependency: str | None
    """``copy`` or ``transform``, where known."""


class Use(NamedTuple):
    """One piece of evidence that ``consumer`` needs ``source``. Several uses may join the same two names."""

    source: str
    """The canonical FQN of the table itself, also when it is read through a wildcard."""
    consumer: str
    """A view or routine; the table that a job writes; or a ``reader:`` name for a job, a task or a person."""
    evidence: str
    """The name of the source of evidence that found it."""
    kind: str = ""
    """What the consumer is, such as ``view``, ``routine``, ``task`` or ``reader``. Empty for a table."""
    is_definition: bool = False
    """True for code that will run, which counts at any age. False for something that ran in the past."""
    action: Literal["reads", "writes", "creates"] = "reads"
    """``writes`` needs the table to exist, as INSERT does. ``creates`` makes it afresh, and so does not."""
    last_seen: datetime | None = None
    """When it last ran, if that is known."""
    times: tuple[datetime, ...] = ()
    """When it ran, in any order. One time for each hour is enough. Empty if only ``last_seen`` is known."""
    processes: tuple[str, ...] = ()
    """What does the reading, in words."""
    actor: str = ""
    """The same for all runs of one job, even if each run writes a table with a new name."""
    job: str = ""
    """Its DAG and task, only where a label or a lineage process proves them. Read it with ``task_run.is_job_of``."""
    jobs: int = 0
    """How many jobs it stands for, if they were counted."""
    doubt: str = ""
    """Why it is only possible that the source is used at all, such as SQL that cannot be parsed."""
    excuse: str = ""
    """Why it does not count, where the source of evidence already knows. It is still listed."""
    through_wildcard: bool = False
    """It reads whatever tables match a wildcard, and does not pick this one out."""
    goes_with_table: bool = False
    """It is part of the table, as a trigger is, and so counts only when the table stays and a column goes."""
    may_repeat_another: bool = False
    """It may record the same work as another use between the two names, as a lineage link records a BigQuery job."""
    use_of: Callable[[str], ColumnUse] | None = None
    """How the SQL uses a column of the source, or ``None`` where no SQL was read. It must make no call."""
    columns: tuple[ColumnLink, ...] = ()
    """Which columns of the source feed which of the consumer. The list need not be complete."""
    outputs: tuple[str, ...] = ()
    """The tables that a ``reader:`` consumer writes. If all are waived or ignored, so is this use."""
    owners: tuple[str, ...] = ()
    """Whom to ask about the consumer."""
    location: str = ""
    """Where the definition is, as ``file:line``."""
    dbt_node: str = ""
    """For past jobs: the id of the dbt node that they ran, if their SQL says. ``dataform`` for any job of Dataform."""


@dataclass
class Findings:
    """What one search found. A failed call is a gap here, and is not raised."""

    uses: list[Use] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    searched: dict[str, object] = field(default_factory=dict)
    """What was looked at, for the report. Values are text, numbers or lists of text."""
