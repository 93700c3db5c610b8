"""DAG code as plain data. It is built where the DAG objects are, and can be sent to another process.

Templates are already rendered here. Any text may hold the placeholders of :mod:`.placeholders`.
"""

from __future__ import annotations

import enum
import graphlib
from dataclasses import dataclass, field
from typing import NamedTuple


class Action(enum.StrEnum):
    """What a task does with a table or file."""

    READS = "reads"
    WAITS = "waits for"
    SCHEDULED = "is scheduled by"
    WRITES = "writes into"
    MENTIONS = "mentions"
    CREATES = "creates"
    """It starts the table afresh, whether or not one exists."""
    ENSURES = "creates or adds to"
    """It keeps the table if there is one, as ``CREATE TABLE IF NOT EXISTS`` and an appending load do."""
    REMOVES = "removes"

    @property
    def needs_table(self) -> bool:
        """Whether the task fails, or never starts, without the table."""
        return self not in (Action.CREATES, Action.ENSURES, Action.REMOVES)


class Defaults(NamedTuple):
    """What a task's own arguments say about where its names point. Its connection says the rest."""

    conn_id: str | None = None
    is_bigquery: bool = False
    """False if the connection decides."""
    database: str | None = None
    """In BigQuery, the project."""
    schema: str | None = None
    """In BigQuery, the default dataset, as ``dataset`` or ``project.dataset``."""


class Sql(NamedTuple):
    """SQL that a task runs."""

    text: str
    defaults: Defaults = Defaults()
    conditional: bool = False
    """Whether the task can succeed without running it."""


class TableArgument(NamedTuple):
    """An argument that names a table, as ``table``, ``schema.table`` or ``database.schema.table``."""

    name: str
    action: Action
    defaults: Defaults = Defaults()
    columns: tuple[str, ...] | None = None
    """The columns that it selects, or that it creates the table with. ``None`` if it does not say."""
    schema: str = ""
    """The schema that it creates the table with, as the JSON of BigQuery's list of fields."""
    query: Sql | None = None
    """The query whose result it creates the table from."""
    conditional: bool = False
    """Whether the task can succeed without acting on it."""


class Uri(NamedTuple):
    """A ``gs://`` object, or the URI of an Asset."""

    uri: str
    action: Action
    declared: bool = False
    """True for an inlet or outlet, which says less than the task's own SQL or arguments do."""


class Text(NamedTuple):
    """Any other text that a task holds, such as a shell command. It is only searched for names."""

    text: str


Part = Sql | TableArgument | Uri | Text


def as_conditional(part: Part) -> Part:
    """Mark a part as one that the task may pass over. A table that it would start afresh may then be the old one."""
    if isinstance(part, Sql):
        return part._replace(conditional=True)
    if isinstance(part, Text):
        return part
    action = Action.ENSURES if part.action is Action.CREATES else part.action
    return part._replace(action=action) if isinstance(part, Uri) else part._replace(action=action, conditional=True)


@dataclass
class TaskCode:
    """One task. All the expansions of a mapped task are together in one."""

    task_id: str
    """Empty for the DAG's own schedule."""
    location: str = ""
    owners: tuple[str, ...] = ()
    upstream: tuple[str, ...] = ()
    parts: list[Part] = field(default_factory=list)
    """In the order in which they take effect."""
    opaque: str = ""
    """Why it could use a table that none of its parts names. Empty if it cannot."""
    needs_all_upstream: bool = True
    """Whether it runs only when every task just upstream has succeeded."""
    may_be_skipped: bool = False
    """Whether it can be skipped although all the tasks just upstream have succeeded."""
    may_skip_others: bool = False
    """Whether it is a branch or a short circuit."""
    only_checks: bool = False
    """Whether it is one of this provider's checks or sensors, which protect the tasks after them."""


@dataclass
class DagCode:
    """One DAG."""

    dag_id: str
    file: str
    tasks: dict[str, TaskCode] = field(default_factory=dict)
    recurs: bool = False
    """Whether it has a schedule that starts it again and again."""
    params: tuple[str, ...] = ()
    """The defaults of its parameters. Whoever triggers it may give others."""

    def ancestors(self, task_id: str, *, sure: bool = False) -> set[str]:
        """Return the ids of the tasks upstream of one. With ``sure``, only those that must succeed for it to run."""
        found: set[str] = set()
        waiting = [task_id]
        while waiting:
            task = self.tasks.get(waiting.pop())
            new = set(task.upstream if task and (task.needs_all_upstream or not sure) else ()) - found
            found |= new
            waiting += new
        return found

    def sure_to_follow(self, task_id: str) -> list[str]:
        """Return the tasks downstream of a running one that nothing can skip, each after those upstream of it."""
        succeeded = self.ancestors(task_id, sure=True) | {task_id}
        following: dict[str, None] = {}
        for name in graphlib.TopologicalSorter(
            {name: task.upstream for name, task in self.tasks.items()}
        ).static_order():
            task = self.tasks[name]
            if (
                name in succeeded
                or task.may_be_skipped
                or any(self.tasks[one].may_skip_others for one in task.upstream)
            ):
                continue
            if succeeded.issuperset(task.upstream):
                succeeded.add(name)
                if task_id in task.upstream or not following.keys().isdisjoint(task.upstream):
                    following[name] = None
        return list(following)


class UnreadFile(NamedTuple):
    """A DAG file that could not be imported as Airflow's own processes import it, and so is searched as text."""

    file: str
    reason: str
    texts: tuple[str, ...]


class ConnectionInfo(NamedTuple):
    """Where an Airflow connection points. It holds no secret."""

    kind: str
    """``bigquery``, or the scheme of the OpenLineage namespace, such as ``postgres``."""
    namespace: str = ""
    database: str | None = None
    """In BigQuery, the project."""
    schemas: tuple[str, ...] = ()
    """The search path, if the connection sets one."""


@dataclass
class Environment:
    """All the DAG code that was loaded."""

    folders: list[str] = field(default_factory=list)
    dags: list[DagCode] = field(default_factory=list)
    unread: list[UnreadFile] = field(default_factory=list)
    connections: dict[str, ConnectionInfo] = field(default_factory=dict)
    """Those that the tasks name, if they could be looked up."""
    failures: list[str] = field(default_factory=list)
    """Why a whole folder or bundle could not be read."""
