"""Works out what is really under audit: it lists containers, confirms names, and lets go of what is already gone."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.names import Target, is_container, may_be_folder
from airflow_dataplex_lineage.warehouses import Lookup, ObjectInfo, Warehouse, Warehouses

# A hint costs a listing and a comparison with every name in it.
_MOST_HINTS = 5


@dataclass
class Scope:
    """The targets to search from, and what is known of them."""

    targets: list[Target] = field(default_factory=list)
    gone: list[Target] = field(default_factory=list)
    """Names in the step that no longer exist, as happens on a retry."""
    dropped: set[str] = field(default_factory=set)
    """The targets whose name goes, and not only their rows or a column."""
    unconfirmed: list[str] = field(default_factory=list)
    """Targets that no warehouse was asked about. Any of them may be a typo."""
    members: dict[str, list[str]] = field(default_factory=dict)
    """What each dataset, wildcard or folder holds."""
    aliases: dict[str, list[str]] = field(default_factory=dict)
    """Other names under which a target's uses may have been recorded."""
    objects: dict[str, ObjectInfo] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def resolve_scope(request: AuditRequest, warehouses: Warehouses) -> Scope:
    """Ask each target's warehouse about it."""
    changes = request.audited_changes
    asked = [*request.targets, *(Target(one.target, one.column, one.partition, may_be_gone=True) for one in changes)]
    files = {change.target for change in changes if change.kind == "file"}
    by_warehouse: dict[Warehouse | None, list[Target]] = defaultdict(list)
    for target in dict.fromkeys(asked):
        by_warehouse[warehouses.open(target.name) if warehouses.may_ask else None].append(target)
    scope = Scope(objects={name: ObjectInfo(name, is_file=True) for name in files})
    for warehouse, targets in by_warehouse.items():
        found = warehouse.look_up(targets) if warehouse else {}
        for target in targets:
            if warehouse is None:
                _take_on_trust(scope, target, is_file=target.name in files)
            elif request.rebuild and target.name in request.rebuild.changed:  # It need not have been deployed yet.
                scope.targets.append(target)
            elif target.column and target.may_be_gone and _is_lost(request, target):
                _confirm(scope, warehouse, target, found[target.name], is_known=True)
            elif not _only_postpones_expiry(request, target, found[target.name]):
                _confirm(scope, warehouse, target, found[target.name])
            else:
                scope.notes.append(f"The expiry of {target.name} is only moved later, which breaks nothing.")
    scope.targets = list(dict.fromkeys(scope.targets))
    # The warehouse may have changed a name's letter case. A partition's table stays.
    removed = {change.target for change in changes if change.breaking and not change.column}
    removed |= {target.name for target in request.targets if not target.column}
    surviving = {change.target.lower() for change in changes if change.target not in removed}
    whole = (target for target in scope.targets if not (target.column or target.partition))
    scope.dropped = {target.name for target in whole if target.name.lower() not in surviving}
    return scope


def _take_on_trust(scope: Scope, target: Target, *, is_file: bool) -> None:
    scope.targets.append(target)
    if is_file:
        return
    remedy = "Name each table or file in it as a target, or add views to evidence so that its warehouse is asked."
    if is_container(target.name):
        scope.gaps.append(Gap(f"What is in {target.name} could not be listed.", remedy, target=target.name))
    elif may_be_folder(target.name):
        reason = f"{target.name} may be a folder, and what is in it could not be listed."
        scope.gaps.append(Gap(reason, remedy, target=target.name))
    else:
        scope.unconfirmed.append(target.name)


def _only_postpones_expiry(request: AuditRequest, target: Target, found: Lookup) -> bool:
    present = found[0].expires if isinstance(found, list) and found else None
    if not present or not target.may_be_gone or target.column:
        return False
    changes = (change for change in request.audited_changes if change.target == target.name and not change.column)
    return all(change.expires_at is not None and change.expires_at >= present for change in changes)


def _is_lost(request: AuditRequest, target: Target) -> bool:
    """Tell whether a replacement loses this column. If it has happened already, the warehouse no longer shows it."""
    replacement = request.compared.get(target.name)
    return bool(replacement and replacement.has_happened)


def _confirm(scope: Scope, warehouse: Warehouse, target: Target, found: Lookup, *, is_known: bool = False) -> None:
    if found is None:
        _note_missing(scope, target, f"{target.name} does not exist.", target.name, warehouse)
        return
    try:
        if isinstance(found, ServiceError):
            raise found
        names = [info.name for info in found]
        resolved = _column_targets(scope, warehouse, target, names) if target.column and not is_known else None
    except ServiceError as error:
        scope.targets.append(target)
        scope.gaps.append(Gap.from_error(error))
        return
    scope.objects |= {info.name: info for info in found}
    if is_container(target.name) and not (target.name in scope.objects and scope.objects[target.name].is_file):
        scope.targets.append(target)  # Lineage can name a dataset or a wildcard itself.
        scope.members[target.name] = names
    elif len(names) > 1:
        scope.members[names[0]] = names[1:]
    scope.targets += [target._replace(name=name) for name in names] if resolved is None else resolved
    scope.aliases |= {name: others for name in names if (others := list(warehouse.aliases(name)))}


def _column_targets(scope: Scope, warehouse: Warehouse, target: Target, names: Sequence[str]) -> list[Target]:
    """Return the column in each of the objects that has it, and the columns that go with it."""
    column = str(target.column)
    schemas: Mapping[str, Mapping[str, str]] = dict(zip(names, map_in_threads(warehouse.columns, names), strict=True))
    # An object that shows no schema, such as a view that cannot run, may have any column.
    holders = [name for name, columns in schemas.items() if not columns or warehouse.has_column(columns, column)]
    if not holders:
        known = {name for columns in schemas.values() for name in columns}
        _note_missing(scope, target, f"{target.name} has no column {column}.", column, known)
    return [
        target._replace(name=name, column=lost)
        for name in holders
        for lost in (column, *warehouse.columns_lost_with(name, column))
    ]


def _note_missing(scope: Scope, target: Target, reason: str, typed: str, known: Warehouse | Iterable[str]) -> None:
    if target.may_be_gone:
        scope.gone.append(target)
        return
    if isinstance(known, Warehouse):
        known = known.similar_names(typed) if len(scope.gaps) < _MOST_HINTS else ()
    by_last_part = {other.rpartition(".")[2].lower(): other for other in known}
    close = difflib.get_close_matches(typed.rpartition(".")[2].lower(), by_last_part, n=1)
    hint = f"Did you mean {by_last_part[close[0]]}? " if close else ""
    scope.targets.append(target)
    scope.gaps.append(Gap(reason, f"{hint}Check the name and its letter case.", target=target.name))
