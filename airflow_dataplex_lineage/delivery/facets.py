"""Chooses the facets to send: the fields that the service stores, and any facet in the ``facets`` setting."""

from __future__ import annotations

import contextlib
import fnmatch
import hashlib
import os
import re
import unicodedata
import uuid
from collections.abc import Sequence
from typing import Any

from airflow_dataplex_lineage import __version__
from airflow_dataplex_lineage.delivery.serialization import as_mapping, get_path, text, to_json
from airflow_dataplex_lineage.names import MAX_FQN_LENGTH, redact_namespace, redact_text

Json = dict[str, Any]

PRODUCER = f"pkg:pypi/airflow-dataplex-lineage@{__version__}"
MAX_DISPLAY_NAME = 200
_SCHEMAS = {
    "columnLineage": ("1-2-0", "ColumnLineageDatasetFacet"),
    "gcp_composer_job": ("1-0-0", "GcpComposerJobFacet"),
    "gcp_composer_run": ("1-0-0", "GcpComposerRunFacet"),
    "gcp_lineage": ("1-0-0", "GcpLineageJobFacet"),
    "parent": ("1-1-0", "ParentRunFacet"),
    "symlinks": ("1-0-1", "SymlinksDatasetFacet"),
}
# facet: the fields that pass
_STORED_FIELDS = {
    "processing_engine": ("name", "version", "openlineageAdapterVersion"),
    "spark_version": ("spark-version", "openlineage-spark-version"),
    "gcp_composer_run": ("dagRunId",),
    "gcp_composer_job": ("environmentName", "dagId", "airflowVersion", "composerVersion", "taskId", "operator"),
}
_SPARK = "environment-properties"
_SPARK_PROPERTIES = (
    "origin.name",
    *("spark.app.id", "spark.app.name", "spark.batch.id", "spark.batch.uuid", "spark.cluster.name"),
    *("spark.cluster.region", "spark.job.id", "spark.job.uuid", "spark.project.id", "spark.query.node.name"),
    *("spark.session.id", "spark.session.uuid"),
)
_ENVELOPE = ("_producer", "_schemaURL")
#: These are always rebuilt with valid names, even if the ``facets`` setting lists them.
REBUILT = frozenset({"parent", "parentRun", "gcp_lineage", "columnLineage", "symlinks"})


def facet(key: str, **fields: object) -> Json:
    """Build a standard facet."""
    version, kind = _SCHEMAS[key]
    schema = f"https://openlineage.io/spec/facets/{version}/{kind}.json#/$defs/{kind}"
    return {"_producer": PRODUCER, "_schemaURL": schema, **{name: value for name, value in fields.items() if value}}


def opted_in(facets: object, globs: Sequence[str]) -> Json:
    """Copy the facets that the user asked for."""
    found = {}
    for key, value in as_mapping(facets).items() if globs else ():
        if key not in REBUILT and any(fnmatch.fnmatchcase(text(key), glob) for glob in globs):
            with contextlib.suppress(Exception):  # A facet that cannot be read must not stop the event.
                found[text(key)] = _redacted(to_json(value))
    return {key: value for key, value in found.items() if isinstance(value, dict)}


def _redacted(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {redact_text(name): _redacted(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, key) for item in value]
    if isinstance(value, str):
        return redact_namespace(value) if key == "namespace" else redact_text(value)
    return value


def stored_by_service(facets: object) -> Json:
    """Copy the run or job facets that the service stores."""
    found = {key: _only(as_mapping(facets).get(key), fields) for key, fields in _STORED_FIELDS.items()}
    spark = as_mapping(facets).get(_SPARK)
    if properties := _only(get_path(spark, _SPARK), _SPARK_PROPERTIES):
        found[_SPARK] = {**_only(spark, _ENVELOPE), _SPARK: properties}
    return {key: _only(as_mapping(facets)[key], _ENVELOPE) | fields for key, fields in found.items() if fields}


def _only(value: object, fields: Sequence[str]) -> Json:
    if value is None:
        return {}
    return {field: found for field in fields if (found := short_text(get_path(value, field)))}


def short_text(value: object) -> str:
    """Return a value as text with no credentials, and no longer than the service allows for a name."""
    return shorten(redact_text(text(value)), MAX_FQN_LENGTH)


def producer(event: object) -> str:
    """Return the URI of an event's producer, without credentials."""
    given = text(get_path(event, "producer"))
    return short_text(given if given.startswith("pkg:") else redact_namespace(given)) or PRODUCER


def job_type(event: object, field: str = "jobType") -> str:
    """Return a field of an event's ``jobType`` facet in upper case: ``TASK``, ``AIRFLOW``, ``STREAMING``."""
    return text(get_path(event, "job", "facets", "jobType", field)).upper()


def shorten(name: str, most: int) -> str:
    """Cut a name to ``most`` characters, ending in a digest so that different names stay different."""
    if len(name) <= most:
        return name
    return f"{name[: most - 17]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def run_id(value: object) -> str:
    """Return a run's UUID. Any other id always maps to the same UUID, so that children still find their parent."""
    given = text(value)
    try:
        return str(uuid.UUID(given))
    except ValueError:
        return given and str(uuid.uuid5(uuid.NAMESPACE_URL, f"openlineage:run:{given}"))


def job_name(job: object) -> Json:
    """Return a job's namespace and name."""
    namespace = text(get_path(job, "namespace"))
    namespace = redact_namespace(namespace) if ":" in namespace or ";" in namespace else namespace
    return {"namespace": short_text(namespace) or "default", "name": short_text(get_path(job, "name"))}


def parent(event: object) -> Json | None:
    """Rebuild the ``parent`` facet, without the facets that it may nest.

    The service files an event under its parent's process. A DAG that another DAG triggered names that one as its
    parent and root. Those references are dropped, so that the audit never credits a link to the wrong DAG.
    """
    run_facets = get_path(event, "run", "facets")
    given = get_path(run_facets, "parent") or get_path(run_facets, "parentRun")  # Its name in early producers.
    reference, root = _reference(given), _reference(get_path(given, "root"))
    if not reference or job_type(event) == "DAG":
        return None
    is_airflow = job_type(event, "integration") == "AIRFLOW"
    if root and is_airflow and not text(get_path(event, "job", "name")).startswith(f"{root['job']['name']}."):
        root = None
    return facet("parent", **reference, root=root)


def _reference(given: object) -> Json | None:
    run, job = run_id(get_path(given, "run", "runId")), job_name(get_path(given, "job"))
    return {"run": {"runId": run}, "job": job} if run and job["name"] else None


def display_name(wanted: str) -> str:
    """Replace the characters that the service refuses in the display name of a process or a run."""
    return shorten(re.sub(r"[^\w :&.-]", "_", unicodedata.normalize("NFC", wanted)), MAX_DISPLAY_NAME)


def gcp_lineage(given: object, owner: Json) -> Json:
    """Name the process after the job that owns it. The origin is ``CUSTOM``: any other is billed as premium."""
    wanted = short_text(get_path(given, "displayName")) or f"{owner['namespace']}:{owner['name']}"
    origin = short_text(get_path(given, "origin", "name")) or _composer_environment() or owner["namespace"]
    return facet(
        "gcp_lineage",
        displayName=display_name(wanted),
        origin={"sourceType": "CUSTOM", "name": origin},
    )


def _composer_environment() -> str:
    parts = [os.environ.get(key) for key in ("GCP_PROJECT", "COMPOSER_LOCATION", "COMPOSER_ENVIRONMENT")]
    return "projects/{}/locations/{}/environments/{}".format(*parts) if all(parts) else ""


def composer(run_facets: object) -> tuple[Json, Json]:
    """Return the run facets and the job facets that describe an Airflow event on Managed Airflow."""
    environment = os.environ.get("COMPOSER_ENVIRONMENT")
    airflow = get_path(run_facets, "airflow") or get_path(run_facets, "airflowDagRun")
    dag_id = environment and text(get_path(airflow, "dag", "dag_id") or get_path(airflow, "dagRun", "dag_id"))
    if not dag_id:
        return {}, {}
    job = facet(
        "gcp_composer_job",
        environmentName=environment,
        dagId=dag_id,
        airflowVersion=text(get_path(run_facets, "processing_engine", "version")) or "unknown",
        composerVersion=os.environ.get("COMPOSER_VERSION") or "unknown",
        taskId=text(get_path(airflow, "task", "task_id")),
        operator=text(get_path(airflow, "task", "operator_class")),
    )
    dag_run = text(get_path(airflow, "dagRun", "run_id"))
    run = {"gcp_composer_run": facet("gcp_composer_run", dagRunId=dag_run)} if dag_run else {}
    return run, {"gcp_composer_job": job}
