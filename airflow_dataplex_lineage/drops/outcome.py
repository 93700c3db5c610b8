"""What a restore reports about each object."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from airflow_dataplex_lineage.drops.entries import WITH_ROWS, Entry

RESTORED, PRESENT, PARTIAL, REFUSED, FAILED = "restored", "present", "partial", "refused", "failed"
_TIME_TRAVEL, _FAIL_SAFE = timedelta(days=7), timedelta(days=7)


class Outcome(NamedTuple):
    """What became of one object of a receipt."""

    name: str
    status: str
    """``restored``; ``present`` if nothing had to be done; ``partial``; ``refused``; ``failed`` if BigQuery did."""
    message: str
    transient: bool = False

    @property
    def is_back(self) -> bool:
        """Whether nothing is left to do for it."""
        return self.status in (RESTORED, PRESENT)


def no_backup(entry: Entry) -> Outcome:
    """Explain that there is nothing to restore from, and what is left to try."""
    if entry.definition is None:
        return Outcome(entry.name, REFUSED, f"The {entry} went with backup=False. {_last_resort(entry)}")
    expires = datetime.fromisoformat(str(entry.snapshot_expires))
    fate = "expired on" if expires <= datetime.now(UTC) else "was deleted, although it was to be kept until"
    lost = f"The backup of the {entry}, {entry.backup.id}, {fate} {expires:%Y-%m-%d}."
    return Outcome(entry.name, REFUSED, f"{lost} {_last_resort(entry, expires)}")


def _last_resort(entry: Entry, backup_until: datetime | None = None) -> str:
    if entry.kind not in WITH_ROWS:
        return "Create it again from its source."
    now = datetime.now(UTC)
    dropped = datetime.fromisoformat(entry.dropped_at) if entry.dropped_at else None
    if dropped and now - dropped < _TIME_TRAVEL:
        table = "{}:{}.{}".format(*entry.parts)
        moment = int((dropped - timedelta(minutes=1)).timestamp() * 1000)
        return f"Time travel may still have it, for 2 to 7 days: bq cp '{table}@{moment}' '{table}_recovered'"
    last_existed = max(filter(None, (dropped, backup_until)), default=now)
    if now - last_existed < _TIME_TRAVEL + _FAIL_SAFE:
        return "Ask Google Cloud support now: deleted data is kept for two weeks at most."
    return "BigQuery no longer has its rows."
