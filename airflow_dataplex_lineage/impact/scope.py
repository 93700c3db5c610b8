"""Settles what is really under audit: containers are listed, names confirmed, and what is already gone let go."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.result import Gap
from airflow_dataplex_lineage.names import Target, bigquery_name, is_container, may_be_folder

if TYPE_CHECKING:
    from airflow_dataplex_lineage.impact.warehouse import BigQueryEvidence


@dataclass
class Scope:
    """The targets to search from, and what is known of them."""

    targets: list[Target] = field(default_factory=list)
    gone: list[Target] = field(default_factory=list)
    settled: set[str] = field(default_factory=set)
    """Targets that need no link to vouch for their name: a system confirmed them, or a gap already says why not."""
    dropped: set[str] = field(default_factory=set)
    created: dict[str, datetime] = field(default_factory=dict)
    locations: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


def settle(request: AuditRequest, warehouse: BigQueryEvidence | None) -> Scope:
    """Work out the scope. With no warehouse, no call is made."""
    scope = Scope()
    asked = list(dict.fromkeys(request.targets))
    in_warehouse = [target for target in asked if warehouse and bigquery_name(target.name)]
    if warehouse and in_warehouse:
        _confirm(scope, in_warehouse, warehouse, request)
    for target in (target for target in asked if not (warehouse and bigquery_name(target.name))):
        _take_on_trust(scope, target, request)
    scope.targets = list(dict.fromkeys(scope.targets))
    # BigQuery may have respelled a name, and a partition's table stays.
    surviving = {name.lower() for name in request.surviving}
    whole = (target for target in scope.targets if not (target.column or target.partition))
    scope.dropped = {target.name for target in whole if target.name.lower() not in surviving}
    return scope


def _confirm(scope: Scope, targets: list[Target], warehouse: BigQueryEvidence, request: AuditRequest) -> None:
    confirmed = warehouse.confirm(targets)
    scope.gone += confirmed.gone
    # Lineage can name a dataset or a wildcard itself, so the container is searched beside its members.
    containers = [target for target in targets if is_container(target.name) and target not in confirmed.gone]
    scope.targets += containers + list(confirmed.targets)
    scope.gaps += confirmed.gaps
    for target in confirmed.no_dataset:
        name = bigquery_name(target.name)
        if name and name.project == request.guessed_project and (target.column or target.name not in request.surviving):
            reason = f"Project {name.project} has no dataset {name.dataset}, so the SQL may be meant for another."
            scope.gaps.append(Gap(reason, "Write the project in the SQL's names."))
    scope.locations += sorted(confirmed.locations)
    scope.created = {name: info.created for name, info in confirmed.info.items() if info.created}
    scope.settled = {target.name for target in scope.targets}


def _take_on_trust(scope: Scope, target: Target, request: AuditRequest) -> None:
    exists = request.exists.get(target.name)
    if exists is False and target.may_be_gone:
        scope.gone.append(target)
        return
    members = request.members.get(target.name)
    scope.targets += [target, *(target._replace(name=member) for member in members or ())]
    if exists is False:
        scope.gaps.append(Gap(f"{target.name} does not exist.", "Check its spelling."))
    elif members is None and target.name not in request.files and (gap := _unlisted(target.name)):
        scope.gaps.append(gap)
    elif members is None and exists is None:
        return
    scope.settled.update([target.name, *(members or ())])


def _unlisted(name: str) -> Gap | None:
    """Return the gap for a name that holds other things, or may."""
    if is_container(name):
        how = ", or add views or jobs to evidence, so that BigQuery can list it" if bigquery_name(name) else ""
        return Gap(f"What is in {name} could not be listed.", f"Name each table or file in it as a target{how}.")
    if may_be_folder(name):
        remedy = "Name each file in it as a target. If it is one file, guard the task that deletes it."
        return Gap(f"{name} may be a folder, and what is in it could not be listed.", remedy)
    return None
