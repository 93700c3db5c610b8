"""Undoes a safe drop. It only ever creates or adds, and it runs none of the SQL that the receipt holds."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.drops import backup, columns
from airflow_dataplex_lineage.drops.document import Receipt
from airflow_dataplex_lineage.drops.entries import DEFINED, RESTORED_LABEL, WITH_ROWS, Entry, name_in_bigquery, path
from airflow_dataplex_lineage.drops.objects import Objects, Resource, side_by_side
from airflow_dataplex_lineage.drops.plan import fields_of
from airflow_dataplex_lineage.drops.receipts import ReceiptStore
from airflow_dataplex_lineage.errors import DataplexLineageError, ServiceError

RESTORED, PRESENT, PARTIAL, REFUSED, FAILED = "restored", "present", "partial", "refused", "failed"
_TIME_TRAVEL, _FAIL_SAFE = timedelta(days=7), timedelta(days=7)
_CORE = ("view", "materializedView", "externalDataConfiguration", "definitionBody")

log = logging.getLogger(__name__)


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


def restore(connection: Connection, receipt: Receipt, key: Sequence[str] = ()) -> list[Outcome]:
    """Bring back all that can be, each object before what reads it. It is safe to repeat.

    :param key: For dropped columns, the columns that identify a row.
    """
    objects, entries = Objects(connection), receipt.objects[::-1]

    def attempt(entry: Entry) -> Outcome:
        try:
            status, message = _restore(objects, entry, key)
        except ServiceError as error:
            return Outcome(entry.name, FAILED, f"The {entry} was not restored. {error}", error.transient)
        return Outcome(entry.name, status, message)

    outcomes = side_by_side(attempt, [entry for entry in entries if entry.kind == "dataset"])
    outcomes += side_by_side(attempt, [entry for entry in entries if entry.kind not in ("dataset", *DEFINED)])
    waiting = [entry for entry in entries if entry.kind in DEFINED]
    while waiting:  # An audit without views knows no order, so what fails is tried again while others succeed.
        tried = [(entry, attempt(entry)) for entry in waiting]
        goes_on = any(outcome.status == RESTORED for _, outcome in tried)
        waiting = [entry for entry, outcome in tried if goes_on and outcome.status == FAILED]
        outcomes += [outcome for _, outcome in tried if not (goes_on and outcome.status == FAILED)]
    _forget(connection, receipt, [outcome.name for outcome in outcomes if outcome.is_back])
    return outcomes


def to_json(outcomes: Sequence[Outcome]) -> dict[str, object]:
    """Return what the command prints and the operator returns."""
    return {"format": 1, "objects": [{"name": o.name, "status": o.status, "message": o.message} for o in outcomes]}


def _restore(objects: Objects, entry: Entry, key: Sequence[str]) -> tuple[str, str]:
    live = objects.get(entry.parts, entry.kind)
    if entry.columns:
        return _restore_columns(objects, entry, live, key)
    if live:
        return _explain_live(entry, live)
    if entry.definition is None:
        return REFUSED, f"The {entry} was dropped with backup=False. {_last_resort(entry)}"
    if entry.kind not in WITH_ROWS:
        return _create(objects, entry, entry.definition)
    if not objects.get(name_in_bigquery(str(entry.snapshot))):
        return _explain_lost_backup(entry)
    objects.run(entry.clone_sql(), entry.location, "restoring", entry.parts)
    rows = int(_keep_for_good(objects, entry).get("numRows", 0))
    if entry.rows and rows < entry.rows:
        advice = f"Check whether old partitions expired. The backup is {path(str(entry.snapshot))}."
        return PARTIAL, f"The {entry} is back with {rows:,} of its {entry.rows:,} rows. {advice}"
    doubt = "" if entry.dropped_at else " The receipt does not show who dropped it, or when: these are the backup's."
    return RESTORED, f"The {entry} is back. Rows: {rows:,}.{doubt}"


def _keep_for_good(objects: Objects, entry: Entry) -> Resource:
    """Take off the expiry that a new table or view gets from its dataset, and return its resource."""
    table = objects.get(entry.parts) or {}
    if table.get("expirationTime"):
        objects.patch(entry.parts, table, expirationTime=None)
    return table


def _explain_live(entry: Entry, live: Resource) -> tuple[str, str]:
    if str(live.get("creationTime")) == entry.created:
        return PRESENT, f"The {entry} was never dropped."
    if entry.kind == "dataset":
        return PRESENT, f"The {entry} exists."
    if entry.snapshot:
        is_ours = live.get("labels", {}).get(RESTORED_LABEL) == entry.mark
        beside = f"To get the old rows beside it: CREATE TABLE dataset.new_name CLONE {path(entry.snapshot)}"
    else:
        now, then = backup.definition_of(entry, live), entry.definition or {}
        is_ours = any(part in now for part in _CORE) and all(now.get(part) == then.get(part) for part in _CORE)
        beside = "The receipt holds the old definition." if then else ""
    if is_ours:  # Its owner may have set an expiry since, or the first restore was killed before it took one off.
        expiry = live.get("expirationTime") and datetime.fromtimestamp(int(live["expirationTime"]) / 1000, UTC)
        return PRESENT, f"The {entry} is already back" + (f", but it expires on {expiry:%Y-%m-%d}." if expiry else ".")
    return REFUSED, f"A newer object has the name {entry.parts.id}, and a restore never overwrites. {beside}".strip()


def _create(objects: Objects, entry: Entry, saved: Resource) -> tuple[str, str]:
    definition, note = dict(saved), ""
    if entry.kind == "dataset" and "access" in saved:
        # BigQuery refuses a grant to an account or a view that does not exist.
        access = definition["access"] = [grant for grant in saved["access"] if _is_to_a_principal(grant)]
        if lost := len(saved["access"]) - len(access):
            note = f" Left out: {lost} of its grants, to authorised views, routines, datasets or deleted accounts."
    view = saved.get("view") or saved.get("materializedView")
    # A view's columns follow from its query, and their descriptions can only be set afterwards.
    derived = isinstance(view, dict) and not view.get("useExplicitColumnNames")
    schema = definition.pop("schema", None) if derived else None
    objects.create(entry.parts, entry.kind, definition)
    if entry.kind not in ("dataset", "routine"):
        _keep_for_good(objects, entry)
    if "'description':" in str(schema):
        try:
            objects.patch(entry.parts, objects.get(entry.parts) or {}, schema=schema)
        except ServiceError as error:
            note = f" Its columns' descriptions are not. {error.cause}"
    return RESTORED, f"The {entry} is back.{note}"


def _is_to_a_principal(grant: object) -> bool:
    return (
        isinstance(grant, dict) and "role" in grant and not any(str(v).startswith("deleted:") for v in grant.values())
    )


def _restore_columns(objects: Objects, entry: Entry, table: Resource | None, key: Sequence[str]) -> tuple[str, str]:
    if not table:
        return REFUSED, f"{entry.parts.id} has gone since its columns were dropped. Restore the table first."
    present = [name for name in entry.columns if name.lower() in fields_of(table)]
    progress = table.get("labels", {}).get(columns.label_of(entry)) if present == entry.columns else None
    if progress == "filled":
        return PRESENT, f"Already back: {entry}."
    if present and not progress:
        if present == entry.columns and not entry.dropped_at and str(table.get("creationTime")) == entry.created:
            return PRESENT, f"The receipt shows no drop of {entry}, and nothing is missing from the table."
        beside = f" To get the old table beside it: {entry.way_back_sql()}" if entry.snapshot else ""
        return REFUSED, f"{entry.parts.id} has a newer column {present[0]}, and a restore never overwrites.{beside}"
    if entry.definition is None:
        return REFUSED, f"The {entry} went with backup=False. {_last_resort(entry)}"
    snapshot = objects.get(name_in_bigquery(str(entry.snapshot)))
    if not snapshot:
        return _explain_lost_backup(entry)
    if snapshot.get("snapshotDefinition", {}).get("baseTableReference") != table["tableReference"]:
        return REFUSED, f"{entry.snapshot} is no snapshot of {entry.parts.id}. Use the receipt as it was written."
    return _refill(objects, entry, table, snapshot, columns.key_of(table, key))


def _refill(objects: Objects, entry: Entry, table: Resource, snapshot: Resource, key: list[str]) -> tuple[str, str]:
    matched_on = columns.matching_columns(entry, table, snapshot, key)
    if entry.columns[0].lower() not in fields_of(table):
        columns.add_columns(objects, entry, table)
    left = columns.fill_columns(objects, entry, matched_on)
    done = f"Restored {entry}, matching rows on {', '.join(matched_on)}."
    counts = ("New or changed rows, left empty", "Rows of the backup with no match", "Ambiguous rows, left empty")
    done += "".join(f" {what}: {count:,}." for what, count in zip(counts, left, strict=True) if count)
    # Without a key, a row that was changed looks like one deleted and one added.
    if left.ambiguous or (not key and left.only_live and left.only_in_backup):
        return PARTIAL, f"{done} Restore again with a key (--key, key=) that identifies a row."
    objects.patch(entry.parts, objects.get(entry.parts) or table, labels={columns.label_of(entry): "filled"})
    return RESTORED, done


def _explain_lost_backup(entry: Entry) -> tuple[str, str]:
    expires = datetime.fromisoformat(str(entry.snapshot_expires))
    fate = "expired on" if expires <= datetime.now(UTC) else "was deleted, although it was to be kept until"
    snapshot = name_in_bigquery(str(entry.snapshot)).id
    return REFUSED, f"The backup of the {entry}, {snapshot}, {fate} {expires:%Y-%m-%d}. {_last_resort(entry, expires)}"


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


def _forget(connection: Connection, receipt: Receipt, names: Sequence[str]) -> None:
    """Take what is back out of the index, here and where the receipt was written."""
    origin = re.fullmatch(r"(.+)/drops/[^/]+/[^/]+", receipt.path)
    for where in {None, origin and origin[1]}:
        try:
            ReceiptStore(connection, where).forget(names)
        except (DataplexLineageError, ValueError) as error:  # The path may be no path at all.
            log.warning("Audits will still take these names as dropped on purpose. %s", error)
