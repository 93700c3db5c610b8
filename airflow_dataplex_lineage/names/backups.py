"""How a safe drop names its backups, so that anyone can recognise one without its receipt."""

from __future__ import annotations

import os
import re
from datetime import datetime

from airflow_dataplex_lineage.names.bigquery import BigQueryName, bigquery_name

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


def is_backup(fqn: str) -> bool:
    """Tell whether an FQN is that of a backup."""
    name = bigquery_name(fqn) if BACKUP_PREFIX in fqn else None
    return bool(name and name.table and is_backup_name(name.table))


def _origin(table: BigQueryName) -> str:
    return re.sub(r"\W", "_", f"{table.dataset[:100]}_{str(table.table)[:100]}")
