"""Rule 5 in DAG code: whether the run that drops a table is sure to make it again, and with which columns."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.evidence.dags import loading, placeholders
from airflow_dataplex_lineage.evidence.dags.connections import Servers, describe_connection
from airflow_dataplex_lineage.evidence.dags.index import DagIndex, Hit
from airflow_dataplex_lineage.evidence.dags.matching import Wanted
from airflow_dataplex_lineage.evidence.dags.model import Action, Sql, TableArgument
from airflow_dataplex_lineage.evidence.dags.references import Resolver
from airflow_dataplex_lineage.warehouses import Warehouse, Warehouses

_MAKES = (Action.CREATES, Action.ENSURES)
_QUOTED = re.compile(r"'[^']*+'")


class Rebuild(NamedTuple):
    """A statement or an argument that makes a table again."""

    task_id: str
    hit: Hit


class RestOfRun:
    """What the code of a running task, and of the tasks after it, will do."""

    def __init__(self, context: Mapping[str, Any], task_id: str, warehouses: Warehouses) -> None:
        self._dag, self._asker = loading.read_running_dag(context), task_id
        self._project = warehouses.connection.settings.project_id
        self._resolver = Resolver(functools.cache(describe_connection))
        self._index = DagIndex([self._dag], self._resolver, Servers(warehouses, may_connect=True).reaches)
        self._finished = self._dag.ancestors(task_id)
        #: The tasks after this one that will run, unless something fails, in the order in which they can.
        self.sure_to_run = self._dag.sure_to_follow(task_id)

    def rebuild_of(self, name: str) -> Rebuild | None:
        """Return what makes a table again once this task has dropped it, if anything is sure to."""
        own = self._hits(self._asker, name)
        drops = [at for at, hit in enumerate(own) if hit.action is Action.REMOVES]
        later = [(self._asker, own[drops[-1] + 1 :] if drops else [])]
        for task_id, hits in later + [(task_id, self._hits(task_id, name)) for task_id in self.sure_to_run]:
            first = next((hit for hit in hits if hit.action is not Action.REMOVES and not hit.doubt), None)
            if first and first.action in _MAKES and not getattr(first.reference.part, "conditional", False):
                return None if self.is_removed_after(name, task_id) else Rebuild(task_id, first)
        return None

    def is_removed_after(self, name: str, maker: str) -> bool:
        """Tell whether the run may remove a table again once a task has made it."""
        own = [hit.action for hit in self._hits(maker, name) if hit.action in (*_MAKES, Action.REMOVES)]
        if own[-1:] == [Action.REMOVES] and len(set(own)) > 1:
            return True
        others = self._dag.tasks.keys() - self._dag.ancestors(maker) - {maker}
        return any(hit.action is Action.REMOVES for task_id in others for hit in self._hits(task_id, name))

    def may_make(self, task_id: str, name: str) -> bool:
        """Tell whether a task's code leaves it open that the task makes a table."""
        hits = self._hits(task_id, name)
        return bool(self._index.why_opaque(self._dag.tasks[task_id])) or any(hit.action in _MAKES for hit in hits)

    def anything_may_make(self, name: str) -> bool:
        """Tell whether this task, or one that is sure to follow it, may make a table."""
        return any(self.may_make(task_id, name) for task_id in (self._asker, *self.sure_to_run))

    def columns_of(self, rebuild: Rebuild, name: str, warehouse: Warehouse) -> tuple[sql.Column, ...] | None:
        """Return the columns that a table will come back with, or ``None`` if they cannot be told yet.

        :raises ServiceError: The warehouse did not answer.
        """
        part = rebuild.hit.reference.part
        if isinstance(part, TableArgument) and part.schema:
            return sql.columns_from_bigquery(json.loads(part.schema)) or None
        source = part.query if isinstance(part, TableArgument) else part
        if not isinstance(source, Sql) or placeholders.has_unknown(_QUOTED.sub("", source.text)):
            return None
        scope: sql.Scope | None = self._resolver.scope_of(source.defaults)
        if isinstance(scope, sql.BigQueryScope):
            scope = scope._replace(project=self._project) if scope.project == placeholders.UNKNOWN else scope
        else:
            scope = warehouse.sql_scope(source.defaults.schema)
        if scope is None:
            return None
        between = (self._dag.ancestors(rebuild.task_id) | {self._asker, rebuild.task_id}) - self._finished

        def live(table: str) -> tuple[sql.Column, ...] | None:
            """What the warehouse holds now says nothing of a table that is made again in the meantime."""
            is_remade = any(hit.action in _MAKES for task_id in between for hit in self._hits(task_id, table))
            return None if table == name or is_remade else warehouse.schema(table)

        text = placeholders.for_next_run(source.text)
        if source is part:
            return sql.columns_after(text, scope, live).get(name)
        return sql.infer_columns(text, scope, live).columns

    def _hits(self, task_id: str, name: str) -> list[Hit]:
        """Return a task's references to this very table, and not to a later one of its dated family."""
        hits = self._index.hits(self._dag.tasks[task_id], Wanted.of(name, self._project))
        return [hit for hit in hits if not (hit.match.later or hit.match.wildcard)]
