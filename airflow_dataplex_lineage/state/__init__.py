"""What the provider remembers between tasks, in the folder or bucket of the ``state`` setting.

State holds no SQL text. If it is lost, stale or damaged, an audit may be slower or stricter, but never ``clear``.
"""

from __future__ import annotations

import contextlib
import time
from datetime import UTC, datetime, timedelta

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.storage import Storage, open_storage

_EXPIRY_SECONDS = 5


def open_state(connection: ApiSession) -> Storage:
    """Return the state's storage. Each kind of record has a folder of its own in it."""
    return open_storage(connection.settings.state_location(), connection, setting="state")


def expire(storage: Storage, folder: str, age: timedelta) -> None:
    """Delete a folder's files that were last written longer ago than this.

    Call it after a write. One caller a day does the work, for a few seconds at most, and a failure is passed over.
    """
    deadline = Deadline(_EXPIRY_SECONDS)
    with contextlib.suppress(ServiceError):
        if storage.create(f"{folder}/expired/{datetime.now(UTC):%F}", str(time.time_ns()).encode(), deadline):
            for file in storage.list(f"{folder}/", deadline):
                if file.modified < time.time() - age.total_seconds():
                    storage.delete(file.name, deadline)
