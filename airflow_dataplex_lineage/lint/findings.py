"""What ``lint`` returns. The command reads it without importing Airflow."""

from __future__ import annotations

from typing import NamedTuple

IMPORT_ERROR = "import-error"
OUT_OF_REACH = "out-of-reach"


class Finding(NamedTuple):
    """One thing to say of a task, at the line that defines it, or of a file that does not import."""

    file: str
    line: int
    dag_id: str
    task_id: str
    rule: str
    """``unchecked``, ``other-target``, ``bypassed``, ``unreadable`` or ``import-error``.
    A note's is ``undecided`` or ``out-of-reach``."""
    message: str
    """Goes on from the name of the task or the file."""

    @property
    def sentence(self) -> str:
        """The message with its subject."""
        return f"Task {self.task_id} in {self.dag_id} {self.message}" if self.task_id else f"The file {self.message}"

    def __repr__(self) -> str:
        return f"{self.file}:{self.line}: {self.rule}: {self.sentence}"


class LintResult(NamedTuple):
    """Both lists are in the order of the files."""

    findings: list[Finding]
    """What is surely wrong."""
    notes: list[Finding]
    """What cannot be told until a task runs, and the tasks that the guard cannot see into."""
    tasks: int = 0
    covered: int = 0
    """How many of the tasks are stopped at run time if they would break something."""
    no_datasets: tuple[Finding, ...] = ()
    """The tasks that will report no datasets to OpenLineage, each with the rule ``no-datasets``."""
