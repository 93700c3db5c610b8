"""Look-ups of names, made side by side and remembered for the length of an audit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

from airflow_dataplex_lineage.api.bigquery import CALLS_AT_ONCE, BigQueryApi, TableInfo
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.names import BigQueryName, bigquery_name, is_container
from airflow_dataplex_lineage.settings import Settings

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

#: The object, ``None`` for a definite "not found", or the failure.
Answer = TableInfo | ServiceError | None

# From this many names in one dataset, listing it takes fewer calls than asking for each.
_WORTH_LISTING = 8


def each(work: Callable[[K], T], items: Iterable[K]) -> dict[K, T | ServiceError]:
    """Do the work for each distinct item, several at a time, and keep each failure in place of its result."""

    def outcome(item: K) -> T | ServiceError:
        try:
            return work(item)
        except ServiceError as error:
            return error

    distinct = list(dict.fromkeys(items))
    return dict(zip(distinct, map_in_threads(outcome, distinct, CALLS_AT_ONCE), strict=True))


def dataset_of(name: BigQueryName) -> str:
    """Return the FQN of the dataset that holds a name."""
    return BigQueryName(name.project, name.dataset).fqn


def single_objects(fqns: Iterable[str]) -> dict[str, BigQueryName]:
    """Keep the names of single BigQuery tables, views, models and routines, each with its parts."""
    names = {fqn: bigquery_name(fqn) for fqn in fqns}
    return {
        fqn: name for fqn, name in names.items() if name and name.table and name.subtype != "sharded" and "*" not in fqn
    }


class Catalog:
    """What one audit knows of BigQuery's objects. Two threads may ask for one name, which costs a call at worst."""

    def __init__(self, api: BigQueryApi, settings: Settings, deadline: Deadline) -> None:
        self.api = api
        self.settings = settings
        self.deadline = deadline
        #: The projects and the locations of the audit's own targets.
        self.target_projects: set[str] = set()
        self.target_locations: set[str] = set()
        #: The projects in which reading jobs ran. Views are likely to be there too.
        self.reader_projects: set[str] = set()
        self._described: dict[str, Answer] = {}
        self._members: dict[str, list[TableInfo] | ServiceError | None] = {}

    def describe(self, fqns: Collection[str]) -> dict[str, Answer]:
        """Look each name up in full."""
        if new := [fqn for fqn in fqns if fqn not in self._described]:
            self._described.update(each(lambda fqn: self.api.describe(fqn, self.deadline), new))
        return {fqn: self._described[fqn] for fqn in fqns}

    def members(self, fqns: Collection[str]) -> dict[str, list[TableInfo] | ServiceError | None]:
        """List each dataset, wildcard or sharded name."""
        if new := [fqn for fqn in fqns if fqn not in self._members]:
            self._members.update(each(lambda fqn: self.api.members(fqn, self.deadline), new))
        return {fqn: self._members[fqn] for fqn in fqns}

    def survey(self, fqns: Iterable[str]) -> dict[str, Answer]:
        """Find whether each dataset or single object exists, and its kind, in few calls."""
        names = {fqn: name for fqn in fqns if (name := bigquery_name(fqn)) and not (name.table and is_container(fqn))}
        by_dataset = defaultdict(list)
        for fqn, name in names.items():
            if name.table and fqn not in self._described:
                by_dataset[dataset_of(name)].append(fqn)
        crowded = [home for home, held in by_dataset.items() if len(held) >= _WORTH_LISTING or home in self._members]
        datasets = self.describe(crowded)
        found: dict[str, Answer] = {}
        for home, members in self.members(crowded).items():
            dataset = datasets[home]
            if isinstance(members, list) and isinstance(dataset, TableInfo):
                fold = str.lower if dataset.ignores_case else str
                listed = {fold(member.name): member for member in members}
                found |= {fqn: listed.get(fold(fqn)) for fqn in by_dataset[home]}
            elif not isinstance(members, list):
                found |= dict.fromkeys(by_dataset[home], members)
        return found | self.describe([fqn for fqn in names if fqn not in found])

    def datasets(self, names: Iterable[BigQueryName]) -> dict[str, Answer]:
        """Look up the datasets that hold these names. Hidden ones belong to whoever ran the job, and are left out."""
        return self.describe({dataset_of(name) for name in names if not name.dataset.startswith("_")})

    def regions(self, names: Iterable[BigQueryName]) -> list[str]:
        """Return where readers of these tables may be: where their datasets or replicas are, and the setting."""
        datasets = [info for info in self.datasets(names).values() if isinstance(info, TableInfo)]
        found = {location for info in datasets for location in (info.location, *info.replicas)}
        return sorted({*found, *self.target_locations, *self.settings.location} - {""})


NO_REGION = Gap("BigQuery did not say where the target is, so no region was searched.", "Set location.")
