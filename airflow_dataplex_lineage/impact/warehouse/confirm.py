"""The warehouse confirms the targets: that they exist, how they are spelt, where they are and what they hold."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from airflow_dataplex_lineage.api.bigquery import TableInfo
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.impact.result import Gap
from airflow_dataplex_lineage.impact.warehouse.catalog import Answer, Catalog, dataset_of, gap_of
from airflow_dataplex_lineage.names import BigQueryName, Target, bigquery_name, is_container

# A hint costs a listing and a comparison with every name in it.
_MOST_HINTS = 5


@dataclass
class Confirmed:
    """What BigQuery says of the targets that are in BigQuery."""

    targets: list[Target] = field(default_factory=list)
    """What to audit: members in place of containers, spelt as BigQuery has them, and all that has a gap."""
    gone: list[Target] = field(default_factory=list)
    """Definitely missing, and allowed to be."""
    no_dataset: list[Target] = field(default_factory=list)
    """Those of them whose dataset is missing too."""
    info: dict[str, TableInfo] = field(default_factory=dict)
    """By name, as given and as respelt. A wildcard or a sharded name has its dataset's."""
    locations: set[str] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)


def confirm(catalog: Catalog, targets: Sequence[Target]) -> Confirmed:
    """Look up every BigQuery target, and tell the catalogue where they are."""
    names = {target.name: name for target in targets if (name := bigquery_name(target.name))}
    datasets = catalog.describe({dataset_of(name) for name in names.values()})
    catalog.describe([fqn for fqn in names if not is_container(fqn)])
    catalog.members([fqn for fqn in names if is_container(fqn)])
    found = Confirmed()
    for target in targets:
        if name := names.get(target.name):
            _confirm_one(catalog, target, name, datasets[dataset_of(name)], found)
    found.targets = list(dict.fromkeys(found.targets))
    found.gaps = list(dict.fromkeys(found.gaps))
    known = [*found.info.values(), *datasets.values()]
    found.locations = {
        location
        for info in known
        if isinstance(info, TableInfo)
        for location in (info.location, *info.replicas)
        if location
    }
    catalog.target_locations |= found.locations
    catalog.target_projects |= {name.project for target in found.targets if (name := bigquery_name(target.name))}
    return found


def _confirm_one(catalog: Catalog, target: Target, name: BigQueryName, dataset: Answer, found: Confirmed) -> None:
    objects = _objects(catalog, target, name)
    if isinstance(objects, ServiceError):
        found.targets.append(target)
        found.gaps.append(gap_of(objects))
        return
    if objects is None:
        if not target.may_be_gone:
            worth_a_hint = isinstance(dataset, TableInfo) and len(found.gaps) < _MOST_HINTS
            listed = catalog.members([dataset_of(name)])[dataset_of(name)] if worth_a_hint else None
            hint = _nearest(target.name, (member.name for member in listed)) if isinstance(listed, list) else ""
            cause = f"BigQuery has no {'dataset ' + dataset_of(name) if dataset is None else target.name}."
            found.gaps.append(Gap(cause, f"{hint}Check the name and its letter case."))
        elif dataset is None:
            found.no_dataset.append(target)
        (found.gone if target.may_be_gone else found.targets).append(target)
        return
    found.info |= {info.name: info for info in objects}
    if isinstance(own := dataset if is_container(target.name) else objects[0], TableInfo):
        found.info[target.name] = own
    if target.column:
        _confirm_column(target, target.column.lower(), objects, found)
    else:
        found.targets += [target._replace(name=info.name) for info in objects]


def _objects(catalog: Catalog, target: Target, name: BigQueryName) -> list[TableInfo] | ServiceError | None:
    """Return what a target names. An empty dataset exists, but a wildcard that matches nothing does not."""
    if not is_container(target.name):
        answer = catalog.describe([target.name])[target.name]
        if answer is None and not target.may_be_gone:  # People write a routine's name as they do a table's.
            as_routine = name._replace(subtype="routine").fqn
            routine = catalog.describe([as_routine])[as_routine]
            answer = routine if isinstance(routine, TableInfo) else None
        return [answer] if isinstance(answer, TableInfo) else answer
    members = catalog.members([target.name])[target.name]
    if not isinstance(members, list):
        return members
    if name.table and not members:
        return None
    if not target.column:
        return members
    answers = catalog.describe([member.name for member in members if member.kind not in ("routine", "model")]).values()
    failure = next((answer for answer in answers if isinstance(answer, ServiceError)), None)
    return failure or [answer for answer in answers if isinstance(answer, TableInfo)]


def _confirm_column(target: Target, column: str, objects: list[TableInfo], found: Confirmed) -> None:
    # An object that shows no schema, such as a view that cannot run, may have any column.
    if holders := [info for info in objects if column in info.columns or not info.columns]:
        found.targets += [target._replace(name=info.name) for info in holders]
    elif target.may_be_gone:
        found.gone.append(target)
    else:
        hint = _nearest(column, {known for info in objects for known in info.columns})
        found.gaps.append(Gap(f"{target.name} has no column {target.column}.", f"{hint}Check the column's name."))
        found.targets.append(target)


def _nearest(name: str, known: Iterable[str]) -> str:
    """Return a question that offers a similar name, or nothing. Only the last parts are compared."""
    by_last_part = {other.rpartition(".")[2].lower(): other for other in known}
    close = difflib.get_close_matches(name.rpartition(".")[2].lower(), by_last_part, n=1)
    return f"Did you mean {by_last_part[close[0]]}? " if close else ""
