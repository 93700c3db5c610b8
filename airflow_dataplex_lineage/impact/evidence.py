"""What a source of evidence hands to the verdict."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from airflow_dataplex_lineage.impact.result import Gap, Writer

if TYPE_CHECKING:
    from airflow_dataplex_lineage.sql import ColumnUse

READER_PREFIX = "reader:"


class Read(NamedTuple):
    """A live view or routine, or some jobs, read ``source``. Several reads may join the same two names."""

    source: str
    """The canonical FQN of the table itself, also when it was read through a wildcard."""
    consumer: str
    """The view or routine; the table that the jobs write; or ``reader:...`` for jobs that write none."""
    evidence: str
    """``views`` or ``jobs``."""
    kind: str = ""
    """What the consumer is: ``view``, ``materialized view``, ``routine``, ``reader``; empty for a table."""
    last_seen: datetime | None = None
    """``None`` for a live definition, which counts whatever ``since`` says."""
    processes: tuple[str, ...] = ()
    """Who ran the jobs, and how many, in words."""
    dag_id: str | None = None
    """The ``airflow-dag`` label of the jobs."""
    doubt: str = ""
    """Why it is only possible that the source is read at all, such as SQL that cannot be parsed."""
    through_wildcard: bool = False
    use_of: Callable[[str], ColumnUse] | None = None
    """How the SQL uses a column of the source, or ``None`` where no SQL was read. It must make no call."""
    planned: bool = False
    """It comes from the definition that the step is about to give a view."""
    by_its_writer: bool = False
    """The jobs have no label that we know, and ran as the account that last wrote the source."""


@dataclass
class Findings:
    """All that one source of evidence found. It raises no service error: each becomes a gap."""

    reads: list[Read] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    writers: list[Writer] = field(default_factory=list)
    searched: dict[str, object] = field(default_factory=dict)
    projects: set[str] = field(default_factory=set)
    """Where the reading jobs ran. Views are likely to be there too."""
    views: set[str] = field(default_factory=set)
    """Names that jobs made or dropped as views. One that is gone left no job behind to bring it back."""
