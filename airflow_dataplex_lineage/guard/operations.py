"""What a task is about to do. Requests, shell commands and operators are all read into these few kinds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from datetime import datetime

# These are plain classes: every guarded task loads them, and a dataclass takes half a millisecond to define.


class Operation:
    """The base of all kinds."""

    project: str | None = None
    """The project that runs the BigQuery job, and completes short names."""
    location: str | None = None

    def run_in(self, project: str | None, location: str | None) -> Operation:
        """Note where the job runs, and return this operation."""
        self.project, self.location = project, location
        return self


class RunSql(Operation):
    """Run a script.

    :param job: A BigQuery job's ``query`` configuration, or ``None`` where a connection decides the dialect.
    """

    def __init__(self, text: str, job: Mapping[str, Any] | None) -> None:
        self.text, self.job = text, job


class Write(Operation):
    """Change something in BigQuery without SQL.

    :param effect: ``drop`` and ``expire`` are breaking. ``replace`` (rows and columns) and ``reshape`` (columns only)
        are if a column is lost. ``update``, ``create`` and ``append`` (which may create the table) never are.
    :param reference: A table id, or a REST reference to a dataset, table, model or routine. It may lack the project.
    :param shape: What gives the new columns: a ``schema``, a ``query`` or a ``sourceTable``, as in a job.
    """

    def __init__(
        self, effect: str, reference: Any, shape: Mapping[str, Any] | None = None, expires_at: datetime | None = None
    ) -> None:
        self.effect, self.reference, self.shape, self.expires_at = effect, reference, shape, expires_at


class DeleteFiles(Operation):
    """Delete objects in Cloud Storage, by name or by prefix.

    :param glob: Narrows the prefixes to the objects whose names start with a match.
    """

    def __init__(self, bucket: str, objects: Sequence[str], prefixes: Sequence[str] = (), glob: str = "") -> None:
        self.bucket, self.objects, self.prefixes, self.glob = bucket, objects, prefixes, glob


class RemoveTargets(Operation):
    """Remove what a registered operator names, as targets in any accepted form."""

    def __init__(self, targets: object) -> None:
        self.targets = targets


class Opaque(Operation):
    """Something that may be destructive and cannot be read. The reason is a sentence for the report."""

    def __init__(self, reason: str) -> None:
        self.reason = reason
