"""Turns a dbt or Dataform project's next run into a request for an audit."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, cast

from airflow_dataplex_lineage import registry, sql
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.evidence import AuditContext
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.impact.replacements import compare_script, replaced_by
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.rules import times_of
from airflow_dataplex_lineage.names import BigQueryName, Target, is_scratch
from airflow_dataplex_lineage.projects.columns import Table
from airflow_dataplex_lineage.projects.loading import load_project
from airflow_dataplex_lineage.projects.model import Node, Project
from airflow_dataplex_lineage.projects.next_run import NextRun, plan_next_run
from airflow_dataplex_lineage.projects.production import with_production_names
from airflow_dataplex_lineage.projects.rebuild import Rebuild
from airflow_dataplex_lineage.warehouses import Warehouse, Warehouses

if TYPE_CHECKING:
    from airflow_dataplex_lineage.warehouses.bigquery import BigQueryWarehouse

File = str | os.PathLike[str]


def add_project(request: AuditRequest, warehouses: Warehouses, tool: str, file: File, base_file: File | None) -> None:
    """Add the tables and columns that a project's next run removes or retypes, and the nodes that it breaks.

    :raises InputError: A file cannot be used.
    :raises ServiceError: A file's storage did not answer.
    """
    compiled = load_project(file, warehouses.connection, warehouses.deadline, tool)
    compiled.require_compiled("model", "snapshot", "test")
    base = _base_of(compiled, base_file, warehouses)
    project = with_production_names(compiled, base)
    tables = _LiveTables(cast("BigQueryWarehouse", warehouses.named("bigquery")))
    run = plan_next_run(project, base, tables.look_up)
    if project.is_renamed:
        request.notes.append(f"{compiled.file} was compiled for another target. Production's names are used here.")
    if not base:
        _check_without_base(run, tables, warehouses)
    request.rebuild = Rebuild(run, base)
    request.notes += run.notes
    request.gaps += [*run.gaps, *tables.gaps]
    for table in run.removed_tables:
        request.changes.append(sql.Change(0, "drop", table, breaking=True))
        request.notes.append(f"No model builds {table} any more. It stays but goes stale, so it counts as removed.")
    for table, changes in run.changed_columns.items():
        for path, old_type, new_type in changes:
            request.changes.append(sql.Change(0, "retype" if new_type else "drop", table, path, breaking=True))
            if new_type:
                request.notes.append(f"The column {path} of {table} changes from {old_type} to {new_type}.")
    for node, text in run.scripts:
        _add_script(request, warehouses.named("bigquery"), project, node, text)
    if request.is_empty and not run.failures:
        request.notes.append("The project's next run removes no table or column.")


def _add_script(request: AuditRequest, warehouse: Warehouse, project: Project, node: Node, text: str) -> None:
    """Add what a hook or an operation drops, and the columns that it takes from tables other than its own."""
    scope = project.scope_of(node)
    script = warehouse.read_script(text, scope, strict=False)
    request.add_script(script._replace(changes=[change for change in script.changes if change.breaking], unnamed=[]))
    for replacement in compare_script(text, script, scope, warehouse, replaced_by(script).keys() - {node.table}):
        request.add_replacement(replacement)
        if replacement.before and replacement.after is None:
            reason = f"The columns that {project.describe(node)} gives {replacement.name} cannot be told."
            request.gaps.append(Gap(reason, "Compare them yourself and set accept_unknown."))


def _base_of(project: Project, file: File | None, warehouses: Warehouses) -> Project | None:
    """Return the given base, or else the same project among the ``manifests``."""
    connection, base = warehouses.connection, None
    if file:
        base = load_project(file, connection, warehouses.deadline, project.tool)
        base.require_compiled("model")
        return base
    for other in connection.settings.manifests:
        with contextlib.suppress(InputError):  # The `models` evidence reports it.
            known = load_project(other, connection, warehouses.deadline)
            # A file that is compared with itself shows no change, so the warehouse is the better witness then.
            if known.is_same_as(project) and known.digest != project.digest:
                known.require_compiled("model")
                return known
    return base


class _LiveTables:
    """BigQuery's tables. A failed look-up is a gap, and a table whose columns are not known."""

    def __init__(self, warehouse: BigQueryWarehouse) -> None:
        self.catalog = warehouse.catalog
        self.gaps: dict[Gap, None] = {}

    def look_up(self, names: Collection[str]) -> Mapping[str, Table | None]:
        found: dict[str, Table | None] = dict.fromkeys(names)
        for name, info in self.catalog.describe([name for name in names if "*" not in name]).items():
            if isinstance(info, ServiceError):
                self.gaps[Gap.from_error(info)] = None
                found[name] = Table(None)
            elif info:
                found[name] = Table(info.schema or None, info.kind == "view")
        return found


def _check_without_base(run: NextRun, tables: _LiveTables, warehouses: Warehouses) -> None:
    """With no base, only the warehouse shows whether the names are production's, and which models were deleted."""
    project = run.project
    models = [table for table, node in project.builders.items() if node.kind == "model"]
    if models and not any(tables.look_up(models).values()):
        reason = f"None of the models in {project.file} exists, such as {models[0]}, so there is nothing to compare."
        run.gaps.append(Gap(reason, "Compile it for production's target, or give production's file as the base."))
        return
    if new := [table for table, found in tables.look_up(models).items() if not found]:
        run.notes.append(f"{new[0]} does not exist yet. If its model has moved, give a base to audit the old table.")
    datasets = {BigQueryName(*node.place[:2]).fqn for node in project.builders.values() if node.place}
    known = {node.table for node in project.nodes.values()}
    listings = tables.catalog.members(datasets).values()
    tables.gaps |= dict.fromkeys(Gap.from_error(found) for found in listings if isinstance(found, ServiceError))
    members = (info for found in listings if isinstance(found, list) for info in found)
    others = [info.name for info in members if info.name not in known and info.kind not in ("routine", "model")]
    others = [name for name in others if not is_scratch(name)]
    run.removed_tables |= dict.fromkeys(_built_by(project, others, warehouses, run.gaps), "")
    if count := len(set(others) - run.removed_tables.keys()):
        run.notes.append(
            f"{count:,} other tables share the project's datasets. If one was a model, give a base to audit it."
        )


def _built_by(project: Project, names: list[str], warehouses: Warehouses, gaps: list[Gap]) -> list[str]:
    """Return the tables whose latest writer in job history was one of this dbt project's nodes."""
    if not names or project.tool != "dbt" or "jobs" not in (warehouses.connection.settings.evidence or ["jobs"]):
        return []
    context = AuditContext(warehouses, [Target(name) for name in names])
    warehouses.named("bigquery").look_up(context.targets)
    findings = registry.EVIDENCE["jobs"].load()("jobs", context).find(names)
    gaps += findings.gaps
    writes = sorted(
        (use for use in findings.uses if use.action != "reads" and use.last_seen), key=lambda u: max(times_of(u))
    )
    latest = {use.source: use.dbt_node for use in writes}
    return [name for name in names if latest.get(name, "").split(".")[1:2] == [project.name]]
