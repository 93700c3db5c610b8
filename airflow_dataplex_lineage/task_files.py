"""Where a task's files are: on this machine, or in any object storage that Airflow can reach."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage.errors import InputError


def path_of(given: object, gcp_conn_id: str | None) -> Any:
    """Return a ``Path`` or an ``ObjectStoragePath``.

    :param gcp_conn_id: Used for ``gs://``, unless the URL names a connection, as in ``gs://conn@bucket/x``.
    """
    if not isinstance(given, str) and isinstance(given, compat.ObjectStoragePath):
        return given
    if not isinstance(given, str | os.PathLike) or not (text := str(given).strip()):
        raise InputError(f"{given!r} is no path. Give a file, a folder or a URL.")
    scheme, is_url, rest = text.partition("://")
    if not is_url or scheme == "file":
        return Path(rest or text).expanduser()
    uses_ours = scheme in ("gs", "gcs") and gcp_conn_id and "@" not in rest.partition("/")[0]
    options: dict[str, Any] = {"conn_id": gcp_conn_id} if uses_ours else {}
    return compat.ObjectStoragePath(text, **options)
