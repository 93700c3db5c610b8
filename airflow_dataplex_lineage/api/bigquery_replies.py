"""Checks that a reply from BigQuery has the shape of the method that was called.

Google's client reads any JSON object as a result. To it, a gateway's ``{"error": ...}`` with HTTP 200 is an empty
list of tables, and any 404 is a missing table. Either could make a table that is in use look unused.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from airflow_dataplex_lineage.api.bigquery_resources import JOB_KINDS
from airflow_dataplex_lineage.api.replies import parse
from airflow_dataplex_lineage.errors import ServiceError

_NOT_FOUND = re.compile(r"Not found: \w")


def check_reply(verb: str, path: list[str], first_page: bool, status: int, content: bytes) -> None:
    """Raise unless this is a reply of the method, or an error that Google's client will raise.

    :param path: The URL's parts after ``projects/P/``, such as ``["datasets", "raw", "tables"]``.
    """
    if status == 404 and not _NOT_FOUND.match(_error_message(content)):
        raise ServiceError(
            "A call to BigQuery got HTTP 404, but not BigQuery's own answer that something does not exist.",
            "Check the proxy or gateway between this machine and BigQuery.",
            status=404,
        )
    if not 200 <= status < 300 or (verb == "DELETE" and not content.strip()):
        return
    reply = parse(content)
    _require(isinstance(reply, dict), "it is not a JSON object")
    _require("error" not in reply, f"it holds the error {json.dumps(reply.get('error'))}")
    if verb == "DELETE":
        _require(not reply, "it is not empty")
    elif path[0] == "queries":
        _check_rows(reply, path)
    elif verb == "GET" and len(path) in (1, 3):
        _check_list(reply, path[-1], first_page)
    elif len(path) <= 4 and ":" not in path[-1] and path[-1] != "cancel":
        group = path[-1] if len(path) % 2 else path[-2]
        _check_resource(reply, group, None if len(path) % 2 else path[-1])


def _error_message(content: bytes) -> str:
    try:
        return str(json.loads(content)["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return ""


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _id_of(resource: object, group: str) -> str:
    """Return a resource's own id, such as ``tableReference.tableId`` for the group ``tables``."""
    noun = group.removesuffix("s")
    reference = resource.get(f"{noun}Reference") if isinstance(resource, dict) else None
    _require(isinstance(reference, dict), f"it has no {noun}Reference")
    return str((reference or {}).get(f"{noun}Id") or "")


def _check_resource(reply: Mapping[str, Any], group: str, asked_for: str | None) -> None:
    found = _id_of(reply, group)
    if asked_for:  # BigQuery may leave a decorator out, and a dataset may ignore letter case.
        names = {re.split("[$@]", name)[0].lower() for name in (found, asked_for)}
        _require(len(names) == 1, f"it describes {found!r}, not {asked_for!r}")
    if group == "jobs":
        status, configuration = reply.get("status"), reply.get("configuration")
        _require(isinstance(status, dict) and status.get("state") in ("PENDING", "RUNNING", "DONE"), "it has no state")
        has_kind = isinstance(configuration, dict) and any(configuration.get(kind) for kind in JOB_KINDS)
        _require(has_kind, "it has no configuration")
    elif field := {"datasets": "location", "tables": "type"}.get(group):
        _require(isinstance(reply.get(field), str) and reply[field], f"it has no {field}")


def _check_list(reply: Mapping[str, Any], group: str, first_page: bool) -> None:
    items = reply.get(group, [])
    _require(isinstance(items, list), f"its {group} are not a list")
    _require(isinstance(reply.get("nextPageToken", ""), str), "its page token is not text")
    if group in ("datasets", "tables", "jobs"):  # Even when they are empty, these lists say what kind they are.
        _require(group in reply or reply.get("kind") == f"bigquery#{group[:-1]}List", f"it is not a list of {group}")
    else:
        _require(group in reply or reply.keys() <= {"nextPageToken"}, f"it is not a list of {group}")
    if group in ("datasets", "tables", "jobs", "models", "routines"):
        _require(all(_id_of(item, group) for item in items), f"one of its {group} has no id")
    _require(not reply.get("unreachable"), f"it leaves out {reply.get('unreachable')}, which could not be reached")
    if first_page and not reply.get("nextPageToken"):
        total = int(reply.get("totalItems", 0))
        _require(len(items) >= total, f"it holds only {len(items):,} of {total:,} {group}")


def _check_rows(reply: Mapping[str, Any], path: list[str]) -> None:
    _require(isinstance(reply.get("jobComplete"), bool), "it does not say whether the query is complete")
    if len(path) == 1:  # The statement that jobs.query ran may have no result.
        return
    _require(_id_of(reply, "jobs") == path[1], "it belongs to another job")
    if not reply["jobComplete"] or "numDmlAffectedRows" in reply:
        return
    _require(str(reply.get("totalRows")).isdigit(), "it does not say how many rows there are")
    width, rows = len(reply["schema"]["fields"]), reply.get("rows", [])
    _require(width and isinstance(rows, list), "it has no columns, or no list of rows")
    _require(all(len(row["f"]) == width for row in rows), "one of its rows lacks a column")
