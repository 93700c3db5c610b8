"""What exists: datasets, and the tables, routines and models in them. Names are (project, dataset, table)."""

import itertools
from dataclasses import dataclass, field

from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.values import millis

_ID_KEYS = {"tables": "tableId", "routines": "routineId", "models": "modelId"}
_storage_numbers = itertools.count()


def reference(name, key="tableId"):
    return dict(zip(("projectId", "datasetId", key), name, strict=False))


def name_of(ref):
    return ref["projectId"], ref["datasetId"], ref["tableId"].partition("$")[0]


def new_storage():
    return f"stored_{next(_storage_numbers)}"


@dataclass
class Entry:
    """A table, view, routine or model: its REST resource, and the DuckDB table that holds its rows."""

    name: tuple
    resource: dict
    storage: str | None = None
    ddl: str | None = None
    grants: list = field(default_factory=list)
    """The bindings of its IAM policy."""
    row_policies: dict = field(default_factory=dict)
    """The filter of each row access policy, by id."""
    depth: int = 0
    """How many clones and snapshots lead to it from an ordinary table."""

    @property
    def sql(self):
        return (self.resource.get("view") or self.resource.get("materializedView") or {}).get("query")


@dataclass
class Dataset:
    name: tuple
    resource: dict
    tables: dict = field(default_factory=dict)
    routines: dict = field(default_factory=dict)
    models: dict = field(default_factory=dict)

    @property
    def location(self):
        return self.resource["location"].lower()

    def key(self, group, name):
        return name.lower() if group == "tables" and self.resource.get("isCaseInsensitive") else name


class Catalog:
    def __init__(self):
        self.datasets = {}
        #: Deleted datasets, whose objects the region-wide views still list.
        self.deleted = []
        #: (project, permission) pairs. The project may be "organization", and the permission "*".
        self.denied = set()
        #: E-mail addresses to which nothing can be granted.
        self.deleted_accounts = set()
        #: Grows with every change, so that INFORMATION_SCHEMA is rebuilt only when it must be.
        self.version = 0

    def require(self, project, permission):
        if {(project, permission), (project, "*")} & self.denied:
            message = f"Access Denied: {project}: User does not have bigquery.{permission} permission."
            raise Refusal("accessDenied", message)

    def find_dataset(self, project, dataset):
        loose = (
            found
            for (its_project, its_name), found in self.datasets.items()
            if (its_project, its_name.lower()) == (project, dataset.lower()) and found.resource.get("isCaseInsensitive")
        )
        return self.datasets.get((project, dataset)) or next(loose, None)

    def dataset(self, project, dataset):
        if found := self.find_dataset(project, dataset):
            return found
        raise Refusal("notFound", f"Not found: Dataset {project}:{dataset}")

    def add_dataset(self, project, dataset, resource):
        if self.find_dataset(project, dataset):
            raise Refusal("duplicate", f"Already Exists: Dataset {project}:{dataset}")
        location = resource.get("location") or "US"
        resource = {"creationTime": millis(), **resource, "datasetReference": reference((project, dataset))}
        resource |= {"id": f"{project}:{dataset}", "location": location.upper() if len(location) == 2 else location}
        self.datasets[project, dataset] = Dataset((project, dataset), resource)
        return self.datasets[project, dataset]

    def remove_dataset(self, project, dataset, *, cascade):
        found = self.dataset(project, dataset)
        if not cascade and (found.tables or found.routines or found.models):
            raise Refusal("resourceInUse", f"Dataset {project}:{dataset} is still in use")
        self.deleted.append(self.datasets.pop(found.name))
        self.version += 1

    def find(self, name, group="tables"):
        dataset = self.find_dataset(*name[:2])
        entry = dataset and getattr(dataset, group).get(dataset.key(group, name[2]))
        expired = entry and int(entry.resource.get("expirationTime") or 2**62) < int(millis())
        return None if expired else entry

    def get(self, name, group="tables"):
        self.dataset(*name[:2])
        if found := self.find(name, group):
            return found
        raise Refusal("notFound", f"Not found: {group[:-1].title()} {name[0]}:{name[1]}.{name[2]}")

    def add(self, name, resource, group="tables", *, replace=False, storage=None, ddl=None):
        dataset = self.dataset(*name[:2])
        if not replace and self.find(name, group):
            raise Refusal("duplicate", f"Already Exists: {group[:-1].title()} {name[0]}:{name[1]}.{name[2]}")
        name = (*dataset.name, name[2])
        resource = {"creationTime": millis(), "lastModifiedTime": millis(), "etag": "1", **resource}
        resource[f"{group[:-1]}Reference"] = reference(name, _ID_KEYS[group])
        if group != "routines":
            resource |= {"id": "{}:{}.{}".format(*name), "location": dataset.resource["location"]}
        if group == "tables":
            _apply_default_expiries(dataset.resource, resource)
        entry = getattr(dataset, group)[dataset.key(group, name[2])] = Entry(name, resource, storage, ddl)
        self.version += 1
        return entry

    def remove(self, name, group="tables"):
        entry, dataset = self.get(name, group), self.dataset(*name[:2])
        if "externalDatasetReference" in dataset.resource:
            raise Refusal("invalid", "The tables of an external dataset are read-only.")
        del getattr(dataset, group)[dataset.key(group, name[2])]
        self.version += 1
        own = reference(entry.name, _ID_KEYS[group])
        for other in self.datasets.values():  # BigQuery withdraws a deleted view's authorisations, within a day.
            if access := other.resource.get("access"):
                other.resource["access"] = [item for item in access if own not in item.values()]
        return entry


def _apply_default_expiries(dataset, table):
    partitioning = table.get("timePartitioning")
    if partitioning and dataset.get("defaultPartitionExpirationMs"):
        table["timePartitioning"] = {"expirationMs": dataset["defaultPartitionExpirationMs"]} | partitioning
    elif dataset.get("defaultTableExpirationMs") and not table.get("expirationTime"):
        table["expirationTime"] = str(int(millis()) + int(dataset["defaultTableExpirationMs"]))
