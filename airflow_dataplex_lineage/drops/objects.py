"""BigQuery's objects as REST resources: what a drop, a restore and a retirement read and change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from airflow_dataplex_lineage.api.bigquery import CALLS_AT_ONCE, BigQueryApi
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import BigQueryName

T = TypeVar("T")
R = TypeVar("R")
Resource = dict[str, Any]

DATA_OWNER = "roles/bigquery.dataOwner"
_CLASSES: dict[str, Any] = {"dataset": bigquery.Dataset, "routine": bigquery.Routine, "table": bigquery.Table}
# For one call or job. Filling a restored column rewrites its table.
_SECONDS = 3600


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Do work for each item. After a failure, what has not started never does."""
    with ThreadPoolExecutor(CALLS_AT_ONCE, thread_name_prefix="dataplex-lineage") as pool:
        return list(pool.map(work, items))


class Objects:
    """Datasets, tables, views, routines and models. Failures raise :class:`ServiceError`."""

    def __init__(self, connection: Connection) -> None:
        self._warehouse = BigQueryApi(connection)

    def get(self, name: BigQueryName, kind: str = "table") -> Resource | None:
        """Return a resource, or ``None`` if BigQuery itself says that there is none."""
        method, reference = _address("get", name, kind)
        try:
            return self._call(
                lambda client, **how: dict(method(client, reference, **how).to_api_repr()), "reading", name
            )
        except ServiceError as error:
            if error.status == 404 and error.reason == "notFound":
                return None
            raise

    def members(self, fqn: str) -> dict[str, str]:
        """Return the kind of everything in a dataset or under a wildcard, by FQN."""
        return {info.name: info.kind for info in self._warehouse.members(fqn, Deadline(_SECONDS)) or ()}

    def delete_if(self, name: BigQueryName, kind: str, is_as_expected: Callable[[Resource], bool]) -> bool:
        """Delete an object, or an empty dataset, if a last look agrees. Return whether it is gone."""
        (get, reference), (delete, _) = _address("get", name, kind), _address("delete", name, kind)

        # One attempt holds both calls: after a lost answer, the name may belong to someone's new table.
        def look_and_delete(client: Any, **how: Any) -> bool:
            try:
                if not is_as_expected(get(client, reference, **how).to_api_repr()):
                    return False
                delete(client, reference, **how)
            except NotFound as error:
                if "Not found: " not in error.message:  # A proxy's own page says nothing about the table.
                    raise
            return True

        return self._call(look_and_delete, "dropping", name)

    def create(self, name: BigQueryName, kind: str, definition: Mapping[str, Any]) -> None:
        """Create an object from its resource. BigQuery refuses if the name is taken."""
        group = _group(name, kind)
        method, reference = _address("create", name, kind)
        created = _CLASSES[group].from_api_repr({**definition, f"{group}Reference": reference.to_api_repr()})
        self._call(lambda client, **how: method(client, created, **how), "creating", name)

    def patch(self, name: BigQueryName, seen: Resource, **changes: Any) -> None:
        """Change a table's properties, such as ``labels``, unless it has changed since it was ``seen``."""
        table = bigquery.Table.from_api_repr(seen | changes)
        self._call(lambda client, **how: client.update_table(table, list(changes), **how), "updating", name)

    def run(self, sql: str, location: str, doing: str, name: BigQueryName) -> None:
        """Run a statement as a job with our label."""
        self._warehouse.run(sql, location, Deadline(_SECONDS), doing=f"{doing} {name.id}", remedy=_remedy(name))

    def rows(self, sql: str, location: str, doing: str, name: BigQueryName, **parameters: list[str]) -> list[Any]:
        """Run a query as a job with our label, and return its rows."""
        return self._warehouse.rows(
            sql, location, Deadline(_SECONDS), doing=f"{doing} {name.id}", remedy=_remedy(name), parameters=parameters
        )

    def _call(self, work: Callable[..., T], doing: str, name: BigQueryName) -> T:
        return self._warehouse.call(work, f"{doing} {name.id}", _remedy(name), Deadline(_SECONDS))


def _remedy(name: BigQueryName) -> str:
    return grant(name.project, DATA_OWNER)


def _group(name: BigQueryName, kind: str) -> str:
    return "dataset" if not name.table else "model" if kind == "model" else name.subtype or "table"


def _address(verb: str, name: BigQueryName, kind: str) -> tuple[Callable[..., Any], Any]:
    group, dataset = _group(name, kind), bigquery.DatasetReference(name.project, name.dataset)
    return getattr(bigquery.Client, f"{verb}_{group}"), getattr(dataset, group)(name.table) if name.table else dataset
