"""Saves who may use an object, and gives those grants back. A grant is only ever added, never taken away.

BigQuery keeps grants in two forms. A dataset has an ``access`` list, which also names the views, routines and other
datasets that are authorised to read it. A table, view or routine has an IAM policy.
"""

from __future__ import annotations

import functools
import json
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.drops.entries import Entry, name_in_bigquery
from airflow_dataplex_lineage.drops.objects import Objects, Resource, in_parallel, name_of
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import BigQueryName

log = logging.getLogger(__name__)


class Grant(NamedTuple):
    """One entry of a dataset's ``access``, or one member of an IAM binding."""

    on: BigQueryName
    entry: Resource

    def __str__(self) -> str:
        return f"the grant {json.dumps(self.entry, ensure_ascii=False)} on {self.on.id}"


def save_grants(objects: Objects, entries: Sequence[Entry]) -> None:
    """Fill in each entry's own grants and, for a view or routine, the datasets that have authorised it."""
    doomed = {entry.parts for entry in entries if entry.kind == "dataset"}

    @functools.cache
    def access_of(dataset: BigQueryName) -> list[Resource]:
        try:
            return list((objects.get(dataset) or {}).get("access", ()))
        except ServiceError as error:
            if error.status != 403:
                raise
            log.warning("If %s has authorised a dropped view, a restore will not do so again. %s", dataset.id, error)
            return []

    def save(entry: Entry) -> None:
        entry.grants = objects.iam_policy(entry.parts).get("bindings", [])
        own_names = {entry.parts, *({entry.dataset} & doomed)}
        for dataset in _datasets_read_by(entry):
            if found := [item for item in access_of(dataset) if authorised_object(item) in own_names]:
                entry.authorised_in[dataset.fqn] = found

    in_parallel(save, [entry for entry in entries if entry.kind != "dataset" and not entry.columns])


def authorised_object(item: Resource) -> BigQueryName | None:
    """Return the view, routine or dataset that an ``access`` entry authorises. A grant to an account gives ``None``."""
    reference = item.get("view") or item.get("routine") or item.get("dataset", {}).get("dataset")
    return name_of(reference) if reference else None


def is_to_a_deleted_account(item: Resource) -> bool:
    """Tell whether a grant names an account that was already deleted at the drop. BigQuery refuses to set those."""
    return '"deleted:' in json.dumps({key: value for key, value in item.items() if key != "condition"})


def saved_grants(entry: Entry) -> list[Grant]:
    """Return every grant that a receipt holds for an entry."""
    own = [*(entry.definition or {}).get("access", ()), *_one_member_each(entry.grants or ())]
    elsewhere = [Grant(name_in_bigquery(fqn), item) for fqn, items in entry.authorised_in.items() for item in items]
    return [*(Grant(entry.parts, item) for item in own), *elsewhere]


def not_in_force(objects: Objects, wanted: Sequence[Grant]) -> list[Grant]:
    """Return those of the grants that BigQuery does not have now."""

    @functools.cache
    def current(name: BigQueryName) -> list[Resource]:
        if name.table:
            return list(_one_member_each(objects.iam_policy(name).get("bindings", ())))
        return list((objects.get(name) or {}).get("access", ()))

    return [grant for grant in wanted if grant.entry not in current(grant.on)]


def add_grants(objects: Objects, grants: Sequence[Grant]) -> None:
    """Add grants to those that are in force."""
    for name in dict.fromkeys(grant.on for grant in grants):
        wanted = [grant.entry for grant in grants if grant.on == name]
        if name.table:
            policy = objects.iam_policy(name)
            objects.set_iam_policy(name, policy | {"bindings": [*policy.get("bindings", ()), *wanted]})
        else:
            dataset = objects.get(name) or {}
            access = dataset.get("access", [])
            objects.patch(name, dataset, access=[*access, *(item for item in wanted if item not in access)])


def _one_member_each(bindings: Sequence[Resource]) -> Iterator[Resource]:
    return (binding | {"members": [member]} for binding in bindings for member in binding["members"])


def _datasets_read_by(entry: Entry) -> set[BigQueryName]:
    saved = entry.definition or {}
    text = (saved.get("view") or saved.get("materializedView") or {}).get("query") or saved.get("definitionBody")
    if not text:
        return set()
    query = sql.read_query(text, sql.BigQueryScope(entry.parts.project))
    return {BigQueryName(*name_in_bigquery(fqn)[:2]) for fqn in query.tables | query.routines}
