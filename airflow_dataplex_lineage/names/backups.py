"""How a safe drop names its backups, so that anyone can recognise one without its receipt."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from airflow_dataplex_lineage.names.bigquery import BigQueryName

BACKUP_PREFIX = "safe_drop_backup_"
_BACKUP_NAME = re.compile(rf"{BACKUP_PREFIX}(?P<origin>\w+)_[0-9a-f]{{8}}_\d{{8}}T\d{{6}}Z")


def new_backup_name(table: BigQueryName, now: datetime) -> str:
    """Return an unused table id for a backup. It ends in a letter, so it is never taken for a date shard."""
    return f"{BACKUP_PREFIX}{_origin(table)}_{os.urandom(4).hex()}_{now:%Y%m%dT%H%M%SZ}"


def is_backup_name(table_id: str, of: BigQueryName | None = None) -> bool:
    """Tell whether a table id, without project and dataset, is that of a backup.

    :param of: Also require that it is a backup of this table.
    """
    match = _BACKUP_NAME.fullmatch(table_id)
    return bool(match and (of is None or match["origin"] == _origin(of)))


def why_backup_must_stay(table: Mapping[str, Any], now: datetime | None = None) -> str | None:
    """Return the reason not to remove a table that is an unexpired backup, or ``None`` for any other table.

    :param table: The reply of ``tables.get``, or an item of ``tables.list``.
    """
    match = _BACKUP_NAME.fullmatch(table.get("tableReference", {}).get("tableId", ""))
    expires = datetime.fromtimestamp(int(ms) / 1000, UTC) if (ms := table.get("expirationTime")) else None
    if not match or (expires and expires <= (now or datetime.now(UTC))):
        return None
    base = table.get("snapshotDefinition", {}).get("baseTableReference")
    origin = "{projectId}.{datasetId}.{tableId}".format_map(base) if base else match["origin"]
    until = f" until it expires on {expires:%Y-%m-%d}" if expires else ""
    return f"is the safe drop's backup of {origin}, which a restore needs{until}"


def _origin(table: BigQueryName) -> str:
    return re.sub(r"\W", "_", f"{table.dataset[:100]}_{str(table.table)[:100]}")
