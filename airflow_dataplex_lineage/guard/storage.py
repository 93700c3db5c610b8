"""Adds the Cloud Storage objects that a task deletes to its step."""

from __future__ import annotations

from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.findings import Gap
from airflow_dataplex_lineage.guard.acts import Files
from airflow_dataplex_lineage.guard.step import Step
from airflow_dataplex_lineage.names import Target, parse_target
from airflow_dataplex_lineage.storage.bucket import Bucket


def add_files(step: Step, files: Files) -> None:
    """Add each object, and each object under each prefix."""
    paths = list(map(str, files.objects))
    bucket = Bucket(f"gs://{files.bucket}", step.warehouses.connection)
    try:
        paths += [file.name for prefix in files.prefixes for file in bucket.list(str(prefix), step.warehouses.deadline)]
    except ServiceError as error:
        if error.status != 404 or "" not in files.prefixes:  # Otherwise the whole bucket is to go, and already has.
            step.request.gaps.append(Gap.from_error(error))
    step.add_removed((_target(step, files.bucket, path) for path in paths), kind="file")


def _target(step: Step, bucket: str, path: str) -> Target:
    return parse_target({"namespace": f"gs://{bucket}", "name": path}, aliases=step.settings.namespace_aliases)
