"""Create, read, update and delete: processes, runs, lineage events and operations."""

from __future__ import annotations

import functools
import re
import uuid

from airflow_dataplex_lineage.emulator import messages
from airflow_dataplex_lineage.emulator.call import Call
from airflow_dataplex_lineage.emulator.wire import ApiError, Json, require

_READERS = {"processes": messages.PROCESS, "runs": messages.RUN, "lineageEvents": messages.LINEAGE_EVENT}
_ID = re.compile(r"[A-Za-z0-9_:.-]{1,200}")


def create(call: Call) -> Json:
    resource = _read(call, call.path)
    resource["name"] = resource.get("name") or f"{call.path}/{uuid.uuid4()}"
    _check_new_name(call, resource["name"], call.path)
    if call.store.get(resource["name"]):
        raise ApiError(f"{resource['name']} already exists.", 409)
    if call.path.endswith("/lineageEvents"):
        resource["links"] = _kept_links(call, resource.get("links", []))
        call.store.put_event(resource)
    else:
        call.store.put(resource["name"], resource)
    return render(call, resource)


def update(call: Call) -> Json:
    """Replace the whole resource: the service ignores ``update_mask``."""
    collection = call.path.rpartition("/")[0]
    resource = _read(call, collection) | {"name": call.path}
    require("/" not in resource.get("displayName", ""), "displayName: A display name cannot hold a slash.")
    if call.query.get("allowMissing"):
        _check_new_name(call, call.path, collection)
    else:
        _existing(call, call.path)
    call.store.put(call.path, resource)
    return render(call, resource)


def get(call: Call) -> Json:
    return render(call, _existing(call, call.path))


def list_page(call: Call) -> Json:
    _check_owner(call, call.path)
    found, more = call.page(call.query, 50, functools.partial(call.store.page, call.path))
    return ({call.path.rpartition("/")[2]: [render(call, item) for item in found]} if found else {}) | more


def delete(call: Call) -> Json:
    if not call.query.get("allowMissing"):
        _existing(call, call.path)
    call.store.delete(call.path)
    return {}


def delete_with_operation(call: Call) -> Json:
    """Delete at once, and answer with an operation that is already done."""
    delete(call)
    now = call.store.time_ago()
    operation: Json = {
        "name": f"{call.scope}/operations/{uuid.uuid4()}",
        "metadata": {
            "@type": "type.googleapis.com/google.cloud.datacatalog.lineage.v1.OperationMetadata",
            "state": "SUCCEEDED",
            "operationType": "DELETE",
            "resource": call.path,
            "createTime": now,
            "endTime": now,
        },
        "done": True,
        "response": {"@type": "type.googleapis.com/google.protobuf.Empty"},
    }
    call.store.put(operation["name"], operation)
    return operation


def cancel_operation(call: Call) -> Json:
    _existing(call, call.path)
    return {}


def render(call: Call, resource: Json) -> Json:
    """Write a stored resource's enums as names or numbers, as the caller asked. This changes it in place."""
    holders = [
        (resource, "state", messages.RUN_STATES),
        (resource.get("origin", {}), "sourceType", messages.SOURCE_TYPES),
    ]
    holders += [
        (link["dependencyInfo"], "dependencyType", messages.DEPENDENCY_TYPES)
        for link in resource.get("links", ())
        if "dependencyInfo" in link
    ]
    for holder, key, numbers in holders:
        if key in holder:
            holder[key] = call.enum(numbers, holder[key])
    return resource


def _read(call: Call, collection: str) -> Json:
    resource: Json = _READERS[collection.rpartition("/")[2]](call.body)
    messages.check_origin(resource.get("origin", {}), call.project, call.location)
    require("endTime" not in resource or resource["endTime"] >= resource["startTime"], "endTime is before startTime.")
    return resource


def _existing(call: Call, name: str) -> Json:
    if resource := call.store.get(name):
        return resource
    raise ApiError(f"{name} was not found.", 404)


def _check_owner(call: Call, collection: str) -> None:
    if (owner := collection.rpartition("/")[0]) != call.scope:
        _existing(call, owner)


def _check_new_name(call: Call, name: str, collection: str) -> None:
    given_collection, _, identifier = name.rpartition("/")
    require(given_collection == collection, f"name: It must start with {collection}/.")
    require(_ID.fullmatch(identifier), "name: An id has 1 to 200 characters of a-zA-Z0-9_-:.")
    _check_owner(call, collection)


def _kept_links(call: Call, links: list[Json]) -> list[Json]:
    table_links = []
    for link in links:
        fields = bool(link["source"].get("field")), bool(link["target"].get("field"))
        if not any(fields):
            table_links.append(link)
            continue
        require(all(fields), "links: A column link needs a field on both ends.")
        require(not call.faults.refuse_column_links, "links: Column-level lineage is not supported for this source.")
    return links if call.faults.column_links else table_links
