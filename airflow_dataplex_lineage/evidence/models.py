"""The ``models`` evidence: the models, tests and exposures of compiled dbt and Dataform projects."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.evidence.base import AuditContext, EvidenceSource
from airflow_dataplex_lineage.findings import Findings, Gap, Use
from airflow_dataplex_lineage.projects.loading import load_project
from airflow_dataplex_lineage.projects.model import Project
from airflow_dataplex_lineage.projects.uses import uses_of


class ModelsSource(EvidenceSource):
    """Reads the files in the setting ``manifests``. A project under review takes the place of its own manifest."""

    finds_definitions = True

    def __init__(self, name: str, context: AuditContext) -> None:
        super().__init__(name, context)
        self._answered: set[str] = set()

    def why_unavailable(self) -> Gap | None:
        if self.settings.manifests or self.context.rebuild:
            return None
        return Gap("No dbt or Dataform project is known.", "Set manifests to each project's compiled file.")

    @functools.cached_property
    def _projects(self) -> list[Project]:
        reviewed = self.context.rebuild.project if self.context.rebuild else None
        projects = [reviewed] if reviewed else []
        for file in self.settings.manifests if self.name in (self.settings.evidence or [self.name]) else ():
            try:
                project = load_project(file, self.connection, self.deadline)
                if not (reviewed and reviewed.is_same_as(project)):
                    projects.append(project)
                    project.require_compiled("model")  # Its declared dependencies count all the same.
            except InputError as error:
                self.gaps[Gap(str(error), "Correct the setting manifests, or the file.")] = None
            except ServiceError as error:
                self.gaps[Gap.from_error(error)] = None
        self.searched |= {"files": [one.file for one in projects], "nodes": sum(len(one.running) for one in projects)}
        return projects

    def find(self, names: Sequence[str]) -> Findings:
        """Follow models on to the models that read them, however far."""
        rebuild, findings, projects = self.context.rebuild, Findings(), self._projects
        waiting = list(names)
        while waiting:
            if (name := waiting.pop()) in self._answered:
                continue
            if not self.deadline.left():
                findings.gaps.append(Gap.from_error(self.deadline.missed("reading the SQL of models")))
                break
            self._answered.add(name)
            for project in projects:
                is_planned = (
                    rebuild and project is rebuild.project and (name in project.builders or name == rebuild.origin)
                )
                uses = rebuild.uses.get(name, []) if rebuild and is_planned else list(uses_of(project, name))
                findings.uses += uses
                waiting += [use.consumer for use in uses]
        return findings

    def follow(self, names: Collection[str]) -> Findings:
        return self.find(list(names))

    def will_create(self, name: str) -> bool:
        return any(name in project.builders for project in self._projects)

    def overrides(self, use: Use) -> str | None:
        for project in self._projects if use.dbt_node and use.action == "reads" else ():
            node = (
                project.builders.get(use.consumer) if use.dbt_node == project.tool else project.nodes.get(use.dbt_node)
            )
            if node and node.is_disabled:
                return f"{project.describe(node)} is disabled"
            if node and node.is_compiled and not node.runs_other_queries and project.read(node).parsed:
                return f"{project.describe(node)} is judged by its present SQL"
            if not node and use.dbt_node.split(".")[1:2] == [project.name] and project.tool == "dbt":
                return f"{use.dbt_node} is no longer in its project"
        return None
