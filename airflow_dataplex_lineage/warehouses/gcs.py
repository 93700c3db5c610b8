"""Cloud Storage as a warehouse: it confirms files, and lists folders and wildcards."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import Self

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.api.threads import map_in_threads
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.names import Target, canonical, parse_fqn, sendable_dataset
from airflow_dataplex_lineage.storage.bucket import Bucket
from airflow_dataplex_lineage.warehouses.base import Lookup, ObjectInfo, Warehouse

_MOST_FILES = 50_000


class GcsWarehouse(Warehouse):
    """Every bucket that the audit's Google identity can list."""

    read_by = ("bigquery",)

    @classmethod
    def for_name(cls, name: str, connection: ApiSession, deadline: Deadline) -> Self:
        return cls(connection, deadline)

    def holds(self, name: str) -> bool:
        return name.startswith("gcs:")

    def look_up(self, targets: Sequence[Target]) -> dict[str, Lookup]:
        names = list(dict.fromkeys(target.name for target in targets))
        return dict(zip(names, map_in_threads(self._files, names), strict=True))

    def _files(self, name: str) -> Lookup:
        """Return the file of this name, and all the files in a folder of this name or under this wildcard."""
        bucket, path = [*parse_fqn(name)[1], ""][:2]
        within = "" if not path or path.endswith("/") else "(/|$)"
        is_wanted = re.compile(".*".join(map(re.escape, path.split("*"))) + within, re.DOTALL).match
        renamed = {new: old for old, new in (self.settings.namespace_aliases or {}).items()}
        url = f"gs://{bucket}"
        try:
            listing = Bucket(url, self.connection).list(path.partition("*")[0], self.deadline)
            paths = list(itertools.islice((file.name for file in listing if is_wanted(file.name)), _MOST_FILES + 1))
        except ServiceError as error:
            if error.status == 404 and url not in renamed:
                return None
            remedy = f"Check the bucket's name, and that the audit's account has roles/storage.objectViewer on {url}."
            return ServiceError(error.cause, error.remedy if error.transient else remedy, transient=error.transient)
        if len(paths) > _MOST_FILES:
            return ServiceError(f"{name} holds more than {_MOST_FILES:,} files.", "Audit it one folder at a time.")
        found = [ObjectInfo(canonical(sendable_dataset(url, file).fqn), is_file=True) for file in paths]
        return found if found or not path else None
