"""Tells an audit what a project's next run does to the project's own nodes."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence

from airflow_dataplex_lineage.findings import READER_PREFIX, Use
from airflow_dataplex_lineage.projects.model import Node, Project
from airflow_dataplex_lineage.projects.next_run import Failure, NextRun
from airflow_dataplex_lineage.projects.uses import EVIDENCE, use_by
from airflow_dataplex_lineage.sql import ColumnUse


class Rebuild:
    """Inside the project only what would fail is a consumer, whatever its old SQL and its past runs read."""

    evidence = EVIDENCE
    """The source of evidence that hands :attr:`uses` to the audit, whichever sources the user has chosen."""

    def __init__(self, run: NextRun, base: Project | None) -> None:
        self.project = project = run.project
        self.origin = f"{READER_PREFIX}{project.tool}.run/{project.name}"
        """Stands for the run itself. It is what a node depends on if it fails although no column goes."""
        self.uses: dict[str, list[Use]] = defaultdict(list)
        self.changed = set(run.changed_columns)
        self.files = run.removed_tables | {table: project.builders[table].file for table in self.changed}
        """The file that defines each target."""
        # Dataform keeps each assertion as a view.
        nodes = (*project.running, *(base.running if base else ()))
        self._rebuilt = {*project.builders, *(node.table for node in nodes if node.kind == "assertion")}
        self._failing = {project.consumer_name(failure.node): failure for failure in run.failures}
        self._behind_broken_views: dict[str, str] = {}
        self._not_built = run.not_built
        self._followed: set[str] = set()
        for failure in run.failures:
            self._add_failure(failure)
        for table in self.changed:
            self._add_exposures(table, "It names no columns, so it may show one that goes.")

    def counted(self, uses: Sequence[Use]) -> Sequence[Use] | str:
        """Return those of one edge's uses that still hold after the run, or the reason why none does."""
        source, consumer = uses[0][:2]
        planned = [use for use in uses if use.evidence == EVIDENCE]
        if consumer in self._rebuilt:  # A task that writes into a model's table is no part of the project.
            others = [use for use in uses if use.job and not use.dbt_node and not use.may_repeat_another]
            return planned + others or "the project rebuilds it, and its new SQL does not fail on this"
        node, failure = self.project.builders.get(source), self._failing.get(source)
        if node and source not in self.changed and not (failure.breaks_view if failure else node.is_view):
            return planned or "it reads a model that fails, and so keeps its old contents"
        return uses

    def excuse(self, name: str) -> str | None:
        """Return why a model that the damage passes through is not itself a consumer."""
        return self._behind_broken_views.get(name)

    def _add_failure(self, failure: Failure) -> None:
        node = failure.node
        for table, columns in failure.causes.items() or [(self.origin, [""])]:
            use = use_by(self.project, node, table, columns[0].rpartition(".")[2])._replace(
                processes=(f"{self.project.describe(node)}: {failure.reason}",),
                doubt="" if failure.is_certain else f"{failure.reason}.",
                use_of=functools.partial(_is_named, {column.lower() for column in columns}),
            )
            self.uses[table].append(use)
        if failure.breaks_view:
            self._follow_broken_view(node)
        elif node.builds_table:
            self._add_exposures(str(node.table), "It shows a model that fails, and so goes stale.")

    def _follow_broken_view(self, view: Node) -> None:
        """The project's views on a broken view stop working too, so the audit must pass through them."""
        broken = [str(view.table)]
        for table in broken:  # The list grows as it is walked.
            self._add_exposures(table, "")
            for reader in self.project.possible_readers(table):
                name, is_skipped = self.project.consumer_name(reader), reader.id in self._not_built
                # A node that names the view without `ref` is not skipped. It runs, and fails.
                if (is_skipped and not reader.is_view) or table not in self.project.read(reader).tables:
                    continue
                self.uses[table].append(use_by(self.project, reader, table))
                if is_skipped and name not in self._failing:
                    self._behind_broken_views[name] = f"it is skipped, and works again once {view.short_name} does"
                if reader.is_view and name not in self._followed:
                    self._followed.add(name)
                    broken.append(name)

    def _add_exposures(self, table: str, doubt: str) -> None:
        exposures = (node for node in self.project.possible_readers(table) if node.kind == "exposure")
        self.uses[table] += [use_by(self.project, node, table)._replace(doubt=doubt) for node in exposures]


def _is_named(columns: set[str], column: str) -> ColumnUse:
    return ColumnUse.NAMED if column.lower() in columns else ColumnUse.UNUSED
