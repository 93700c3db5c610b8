"""Reads and changes BigQuery's datasets, tables, views, routines and models as plain REST resources."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import quote

from google.api_core.exceptions import MethodNotImplemented, NotFound
from google.cloud import bigquery

from airflow_dataplex_lineage.api.bigquery import CALLS_AT_ONCE, BigQueryApi
from airflow_dataplex_lineage.api.bigquery_session import LOCATION_HEADER
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.failures import grant
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import BigQueryName

T = TypeVar("T")
R = TypeVar("R")
Resource = dict[str, Any]

DATA_OWNER = "roles/bigquery.dataOwner"
# For one call or job. It is long because filling a restored column rewrites its table.
_SECONDS = 3600
# Below this version of IAM's format, BigQuery hides a grant's condition and renames its role.
_POLICY_VERSION = 3


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Do work for each item, with as many threads as BigQuery's client has connections."""
    return map_in_threads(work, items, CALLS_AT_ONCE)


def fields_of(table: Resource) -> dict[str, Resource]:
    """Return a table's top-level columns by their names in lower case."""
    return {item["name"].lower(): item for item in table.get("schema", {}).get("fields", ())}


def reference_of(name: BigQueryName) -> Resource:
    """Write a name as the REST API refers to it."""
    member = {f"{name.subtype or 'table'}Id": name.table} if name.table else {}
    return {"projectId": name.project, "datasetId": name.dataset, **member}


def name_of(reference: Resource) -> BigQueryName:
    """Read a REST reference to a dataset, a table or a routine."""
    member = (reference["routineId"], "routine") if "routineId" in reference else (reference.get("tableId"), "")
    return BigQueryName(reference["projectId"], reference["datasetId"], *member)


class Objects:
    """The calls that a drop, a restore and a retirement make. Failures raise :class:`ServiceError`.

    :param locations: Where some datasets are or were. Only the regional endpoint there can say that one is gone.
    """

    def __init__(self, connection: ApiSession, locations: Mapping[BigQueryName, str] | None = None) -> None:
        self._locations, self._is_regional = locations or {}, connection.settings.endpoint == "regional"
        self._api = BigQueryApi(connection)

    def get(self, name: BigQueryName, kind: str = "table") -> Resource | None:
        """Return a resource, or ``None`` if BigQuery itself says that there is none."""
        return self._call(lambda send: _get(send, name, kind), "reading", name)

    def members(self, fqn: str) -> dict[str, str]:
        """Return the kind of everything in a dataset or under a wildcard, by FQN."""
        return {info.name: info.kind for info in self._api.members(fqn, Deadline(_SECONDS)) or ()}

    def datasets(self, project: str, locations: Sequence[str]) -> list[BigQueryName]:
        """Return a project's datasets, without the hidden ones.

        :param locations: Each regional endpoint lists only its own. The global one lists them all.
        """
        name, regions = BigQueryName(project, ""), locations if self._is_regional else locations[:1]
        items = (item for region in regions for item in self._list(name, "datasets", {LOCATION_HEADER: region}))
        return list(dict.fromkeys(name_of(item["datasetReference"]) for item in items))

    def tables(self, dataset: BigQueryName) -> list[Resource]:
        """Return the name, type and labels of each table and view of a dataset."""
        return list(self._list(dataset, "tables"))

    def delete_if(
        self, name: BigQueryName, kind: str, is_as_expected: Callable[[Resource], bool], *, contents: bool = False
    ) -> bool:
        """Read an object once more, and delete it if it passes the test. Return whether it is gone.

        :param contents: Delete a dataset even if it lists tables.
        """

        # A retry repeats both calls: after a lost answer, the name may belong to someone's new table.
        def check_and_delete(send: Callable[..., Any]) -> bool:
            resource = _get(send, name, kind)
            if resource and not is_as_expected(resource):
                return False
            if resource:
                send("DELETE", _path(name, kind), query_params={"deleteContents": "true"} if contents else None)
            return True

        return self._call(check_and_delete, "dropping", name)

    def create(self, name: BigQueryName, definition: Mapping[str, Any]) -> None:
        """Create an object from its resource. BigQuery answers HTTP 409 if the name is taken."""
        body = {**definition, f"{_group(name)}Reference": reference_of(name)}
        path = _path(name).rpartition("/")[0]
        self._call(lambda send: send("POST", path, data=body, query_params=_query(name)), "creating", name)

    def patch(self, name: BigQueryName, seen: Resource | None = None, /, **changes: Any) -> None:
        """Change properties of a table or a dataset. Labels are merged, and ``None`` removes a label or a property.

        :param seen: Refuse if the object has changed since this was read. Needed to replace a list, such as a schema.
        """
        etag = {"If-Match": seen["etag"]} if seen and "etag" in seen else {}
        how = {"data": changes, "query_params": _query(name)}
        self._call(lambda send: send("PATCH", _path(name), **how), "updating", name, etag)

    def iam_policy(self, name: BigQueryName) -> Resource:
        """Return the grants on one table, view or routine."""
        body = {"options": {"requestedPolicyVersion": _POLICY_VERSION}}
        path = f"{_path(name)}:getIamPolicy"
        return self._call(lambda send: _read(send, "POST", path, optional=True, data=body), "reading grants on", name)

    def set_iam_policy(self, name: BigQueryName, policy: Resource) -> None:
        """Replace the grants on one table, view or routine, unless the policy's ``etag`` is out of date."""
        has_condition = any("condition" in binding for binding in policy["bindings"])
        body = {"policy": policy | ({"version": _POLICY_VERSION} if has_condition else {})}
        self._call(lambda send: send("POST", f"{_path(name)}:setIamPolicy", data=body), "granting access to", name)

    def row_policies(self, name: BigQueryName) -> list[str]:
        """Return the ids of a table's row access policies."""
        items = self._list(name, "rowAccessPolicies", optional=True)
        return [policy["rowAccessPolicyReference"]["policyId"] for policy in items]

    def run(self, sql: str, location: str, doing: str, name: BigQueryName) -> None:
        """Run a statement as a job with our label."""
        self._api.run(sql, location, Deadline(_SECONDS), doing=f"{doing} {name.id}", remedy=_remedy(name))

    def rows(self, sql: str, location: str, doing: str, name: BigQueryName, **parameters: list[str]) -> list[Any]:
        """Run a query as a job with our label, and return its rows."""
        return self._api.rows(
            sql, location, Deadline(_SECONDS), doing=f"{doing} {name.id}", remedy=_remedy(name), parameters=parameters
        )

    def dry_run(self, sql: str, location: str, doing: str, name: BigQueryName) -> None:
        """Raise if BigQuery would refuse a query. Nothing is read or billed."""
        config = bigquery.QueryJobConfig(dry_run=True)
        self._api.call(
            lambda client, **how: client.query(sql, config, location=location, job_retry=None, **how),
            f"{doing} {name.id}",
            _remedy(name),
            Deadline(_SECONDS),
        )

    def _list(
        self, parent: BigQueryName, group: str, headers: Resource | None = None, *, optional: bool = False
    ) -> Iterator[Resource]:
        query: dict[str, object] = {"pageSize" if parent.table else "maxResults": 1000}

        def next_page(send: Callable[..., Any]) -> Resource:
            return _read(send, "GET", f"{_path(parent)}/{group}", optional=optional, query_params=query)

        while True:
            page = self._call(next_page, f"listing the {group} of", parent, headers)
            yield from page.get(group, ())
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def _call(
        self, work: Callable[[Callable[..., Any]], T], doing: str, name: BigQueryName, headers: Resource | None = None
    ) -> T:
        if location := self._locations.get(BigQueryName(*name[:2])):
            headers = {**(headers or {}), LOCATION_HEADER: location}

        # The client's own methods leave out accessPolicyVersion and row access policies, so its connection is used.
        def attempt(client: Any, timeout: float, **_: Any) -> T:
            send = client._connection.api_request  # It adds to the headers that it is given.
            return work(lambda *call, **how: send(*call, timeout=timeout, headers=dict(headers or {}), **how))

        try:
            return self._api.call(attempt, f"{doing} {name.id}", _remedy(name), Deadline(_SECONDS))
        except ServiceError as error:
            if error.status == 412:  # The etag is out of date, and another try of the task reads a new one.
                raise ServiceError(f"{name.id} changed while {doing} it.", "Try again.", transient=True) from None
            raise


def _get(send: Callable[..., Any], name: BigQueryName, kind: str) -> Resource | None:
    try:
        return dict(send("GET", _path(name, kind), query_params=_query(name)))
    except NotFound as error:
        if "Not found: " not in error.message:  # A proxy's own 404 page says nothing about the object.
            raise
        return None


def _read(send: Callable[..., Any], method: str, path: str, *, optional: bool, **how: Any) -> Resource:
    """:param optional: An emulator that answers "not implemented" has no such things, which is no error."""
    try:
        return dict(send(method, path, **how))
    except MethodNotImplemented:
        if not optional:
            raise
        return {}


def _remedy(name: BigQueryName) -> str:
    return grant(name.project, DATA_OWNER)


def _query(name: BigQueryName) -> dict[str, int]:
    return {} if name.table else {"accessPolicyVersion": _POLICY_VERSION}


def _group(name: BigQueryName, kind: str = "") -> str:
    return "dataset" if not name.table else "model" if kind == "model" else name.subtype or "table"


def _path(name: BigQueryName, kind: str = "") -> str:
    steps = (("projects", name.project), ("datasets", name.dataset), (f"{_group(name, kind)}s", name.table))
    return "".join(f"/{group}/{quote(part, ':')}" for group, part in steps if part)
