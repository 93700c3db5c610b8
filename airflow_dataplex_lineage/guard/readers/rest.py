"""Read a request to BigQuery's or Cloud Storage's REST API, and label the job that it starts."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qs, unquote

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.guard.operations import DeleteFiles, Opaque, Operation, RunSql, Write

# The host is not looked at, since it may be regional, private or an emulator's.
_BIGQUERY = re.compile(
    r"/bigquery/v2/projects/([^/]+)/(?:(jobs|queries)|datasets/([^/]+)(?:/(table|routine|model)s(?:/([^/:]+))?)?)/?$"
)
# Few tasks need these, so they are compiled on first use.
_OBJECT = r"/storage/v1/b/([^/]+)/o/(.+)"
_IN_BATCH = r"(?m)^(POST|PUT|PATCH|DELETE) (\S+) HTTP/1\.1\r?\n(?:.+\n)*?\r?\n(\{(?s:.*?)\}(?=\s*\n--))?"
_FIRST_PART = rb"(?s)\r?\n\r?\n(.*?)\r?\n--"
_MAX_LABELS = 64


class Request:
    """A request that is about to be sent. :meth:`add_labels` changes its ``body``.

    :param credentials: The Google credentials that it is sent with, if they are known.
    """

    def __init__(self, method: str, url: str, body: Any = None, credentials: Any = None) -> None:
        self.method, self.body, self.credentials = method.upper(), body, credentials
        self._path, _, query = url.partition("?")
        self._parameters = {key: values[-1] for key, values in parse_qs(query).items()}
        self._bigquery = _BIGQUERY.search(self._path)
        self._starts_job = bool(self._bigquery and self._bigquery[2] and self.method == "POST")
        self._starts_job &= "upload_id" not in self._parameters  # That is the data of a job which was read already.
        self._json: tuple[dict[str, Any], slice] | None = None

    def operations(self) -> list[Operation]:
        """Return what it does. Requests to other APIs, and those that only read, do nothing."""
        try:
            if self._bigquery:
                return self._bigquery_operations(*(part and unquote(part) for part in self._bigquery.groups()))
            if self.method == "DELETE" and (match := re.search(_OBJECT, self._path)):
                return [DeleteFiles(unquote(match[1]), [unquote(match[2])])]
            if self._path.endswith(("/batch/storage/v1", "/batch/bigquery/v2")):
                text = self.body.decode() if isinstance(self.body, bytes) else self.body
                return [one for parts in re.findall(_IN_BATCH, text) for one in Request(*parts).operations()]
        except (ValueError, TypeError, AttributeError, OverflowError, InputError) as error:
            return [Opaque(f"The body of {self.method} {self._path} cannot be read ({type(error).__name__}).")]
        return []

    def add_labels(self, dag_id: str, task_id: str) -> None:
        """Label the job that :meth:`operations` found, as ``BigQueryInsertJobOperator`` does, unless it is already."""
        labels = {"airflow-dag": dag_id.lower(), "airflow-task": task_id.lower().replace(".", "-")}
        are_valid = all(re.fullmatch(r"[\w-]{0,63}", value) for value in labels.values())
        if not (self._starts_job and self._json and are_valid):
            return
        document, span = self._json
        holder = document.get("configuration", document)
        own = holder.get("labels") or {}
        if not isinstance(own, dict) or labels.keys() & own.keys() or len(own) + len(labels) > _MAX_LABELS:
            return
        holder["labels"] = {**own, **labels}
        text = json.dumps(document)
        if isinstance(self.body, Mapping):
            self.body = document
        else:
            self.body = text if isinstance(self.body, str) else text.encode().join(_around(self.body, span))

    def _document(self) -> dict[str, Any]:
        """Parse the body. In a multipart upload, the first part is the job and the second is the data."""
        body, span = self.body, slice(0, None)
        if self._parameters.get("uploadType") == "multipart":
            part: Any = re.search(_FIRST_PART, body)
            body, span = part[1], slice(*part.span(1))
        self._json = json.loads(json.dumps(body) if isinstance(body, Mapping) else body or "{}"), span
        return rest_fields(self._json[0])

    def _bigquery_operations(self, *parts: Any) -> list[Operation]:
        project, jobs, dataset, kind, name = parts
        if jobs:
            if not self._starts_job:
                return []
            job = self._document()
            location = rest_fields(job.get("jobReference")).get("location") or job.get("location")
            configuration = job.get("configuration") if jobs == "jobs" else {"query": job, "dryRun": job.get("dryRun")}
            return [operation.run_in(project, location) for operation in read_job(configuration)]
        reference = {"projectId": project, "datasetId": dataset} | ({f"{kind}Id": name} if name else {})
        found: list[Operation] = []
        if self.method == "DELETE":
            # Without deleteContents, BigQuery itself refuses to delete a dataset that holds anything.
            loses_something = name or self._parameters.get("deleteContents", "").lower() in ("true", "1")
            found = [Write("drop" if loses_something else "update", reference)]
        elif self.method in ("PATCH", "PUT"):
            found = read_update(reference, self._document())
        elif self.method == "POST" and kind == "table" and not name:
            resource = self._document()
            found = [Write("create", reference | rest_fields(resource.get("tableReference")), _shape_of(resource))]
        return [operation.run_in(project, None) for operation in found]


def read_job(configuration: Any) -> list[Operation]:
    """Read the ``configuration`` of a query, load or copy job."""
    configuration = rest_fields(configuration)
    if configuration.get("dryRun") is True:
        return []
    found: list[Operation] = []
    for kind in ("query", "load", "copy"):
        job = rest_fields(configuration.get(kind))
        if kind == "query" and job:
            found.append(RunSql(str(job.get("query") or ""), job))
        if job.get("destinationTable"):
            # WRITE_TRUNCATE_DATA replaces the rows and keeps the schema.
            effects = {"WRITE_TRUNCATE": "replace", "WRITE_TRUNCATE_DATA": "update"}
            found.append(
                Write(effects.get(str(job.get("writeDisposition")).upper(), "append"), job["destinationTable"], job)
            )
    return found


def read_update(reference: Mapping[str, Any], resource: Mapping[str, Any]) -> list[Operation]:
    """Read the fields that a patch or an update sends. A dataset's default expiry spares the tables that exist."""
    found: list[Operation] = [Write("update", reference)]
    if (expiry := resource.get("expirationTime")) is not None:
        expires_at = datetime.fromtimestamp(int(expiry) / 1000, UTC) if str(expiry).isdigit() else None
        found.append(Write("expire", reference, expires_at=expires_at))
    if shape := _shape_of(resource):
        found.append(Write("reshape", reference, shape))
    return found


def default_dataset_of(job: Mapping[str, Any], project: str | None) -> tuple[str | None, str | None]:
    """Return the project and the ``[project.]dataset`` that complete short names in a query job."""
    job = rest_fields(job)
    properties = {item.get("key"): item.get("value") for item in job.get("connectionProperties") or ()}
    default = rest_fields(job.get("defaultDataset"))
    dataset = default.get("datasetId") or properties.get("dataset_id")
    if dataset and default.get("projectId") and not re.search("[.:]", dataset):
        dataset = f"{default['projectId']}.{dataset}"
    return properties.get("dataset_project_id") or project, dataset


def rest_fields(resource: object) -> dict[str, Any]:
    """Return part of a REST resource with its keys in camel case. Google's APIs take snake case too."""
    if not isinstance(resource, Mapping | None):
        raise InputError(f"Cannot read {str(resource)[:100]!r} as part of a BigQuery resource. Give a dictionary.")
    return {
        re.sub("_(.)", lambda match: match[1].upper(), key) if "_" in key else key: value
        for key, value in (resource or {}).items()
    }


def _shape_of(resource: Mapping[str, Any]) -> dict[str, Any] | None:
    view = rest_fields(resource.get("view") or resource.get("materializedView"))
    return view if view.get("query") else {"schema": resource["schema"]} if resource.get("schema") else None


def _around(body: bytes, span: slice) -> tuple[bytes, bytes]:
    return body[: span.start], body[span.stop :] if span.stop else b""
