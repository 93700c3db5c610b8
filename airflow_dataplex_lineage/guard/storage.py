"""Adds the Cloud Storage objects that a task deletes to its step."""

from __future__ import annotations

from airflow_dataplex_lineage.guard.acts import Files
from airflow_dataplex_lineage.guard.step import Step
from airflow_dataplex_lineage.impact.result import Gap
from airflow_dataplex_lineage.names import Target, parse_target


def add_files(step: Step, files: Files) -> None:
    """Add each object, and each prefix with what the task's own hook lists under it."""

    def target(path: str) -> Target:
        name = {"namespace": f"gs://{files.bucket}", "name": path}
        return parse_target(name, aliases=step.settings.namespace_aliases)

    request = step.request
    objects = {str(path): target(str(path)) for path in files.objects}
    folders = {
        path: target(path if path.endswith("/") or not path else f"{path}*") for path in map(str, files.prefixes)
    }
    step.add_removed([*objects.values(), *folders.values()])
    request.files.update(one.name for one in objects.values())
    to_confirm = {} if step.lineage_only else objects
    if not (folders or to_confirm):
        return
    from airflow.providers.google.cloud.hooks.gcs import GCSHook

    try:
        hook = GCSHook(**step.identity)
        for prefix, folder in folders.items():
            members = [target(path).name for path in hook.list(files.bucket, prefix=prefix)]
            request.members[folder.name], request.exists[folder.name] = members, bool(members)
        for path, one in to_confirm.items():
            request.exists[one.name] = hook.exists(files.bucket, path)
    except Exception as error:  # The hook lets through whatever its connection, its credentials and its client raise.
        if getattr(error, "code", None) == 404 and "" in folders:  # The whole bucket is to go, and already has.
            request.exists[folders[""].name] = False
            return
        remedy = "Check the bucket's name, and that the task's account has roles/storage.objectViewer on it."
        transient = getattr(error, "code", None) not in (400, 401, 403, 404)
        request.gaps.append(Gap(f"Cannot look into gs://{files.bucket}: {error}", remedy, transient))
