"""Undoes a safe drop. It only ever creates or adds, and it runs none of the SQL that the receipt holds.

Each object is restored in two steps. The first creates it, with a label that says that this restore is unfinished. The
second gives it its properties and grants, reads it back, and changes the label only if nothing is missing. So a
restore that stopped anywhere can be run again, and one that finished does not undo what the owner has changed since.
"""

from __future__ import annotations

import dataclasses
import logging
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.drops import grants, properties
from airflow_dataplex_lineage.drops.backup import clone_or_copy
from airflow_dataplex_lineage.drops.columns import restore_columns
from airflow_dataplex_lineage.drops.document import Receipt
from airflow_dataplex_lineage.drops.entries import DEFINED, RESTORED_LABEL, WITH_ROWS, Entry, path
from airflow_dataplex_lineage.drops.objects import Objects, Resource, in_parallel
from airflow_dataplex_lineage.drops.outcome import FAILED, PARTIAL, PRESENT, REFUSED, RESTORED, Outcome, no_backup
from airflow_dataplex_lineage.drops.receipts import ReceiptStore
from airflow_dataplex_lineage.errors import DataplexLineageError, ServiceError

T = TypeVar("T")

# The properties that make a view, an external table or a routine what it is.
_CORE = ("view", "materializedView", "externalDataConfiguration", "definitionBody")
_MOST_LISTED = 10

log = logging.getLogger(__name__)


def restore(connection: ApiSession, receipt: Receipt, key: Sequence[str] = ()) -> list[Outcome]:
    """Bring back all that can be, each object before what reads it. It is safe to repeat.

    :param key: For dropped columns, the columns that identify a row.
    """
    entries = receipt.objects[::-1]
    objects = Objects(connection, {entry.dataset: entry.location for entry in entries})
    restorer = _Restorer(objects, entries)
    datasets = [entry for entry in entries if entry.kind == "dataset"]
    tables = [entry for entry in entries if entry.kind in (*WITH_ROWS, "model") and not entry.columns]
    columns = [entry for entry in entries if entry.columns]

    # A foreign key needs the table that it refers to, and a dataset's grants need the views that they authorise.
    datasets_made = in_parallel(restorer.create, datasets)
    outcomes = in_parallel(restorer.finish, in_parallel(restorer.create, tables))
    outcomes += in_parallel(lambda entry: _attempt(entry, lambda: restore_columns(objects, entry, key)), columns)
    waiting = [entry for entry in entries if entry.kind in DEFINED]
    while waiting:  # An audit without views knows no order, so what fails is tried again while others succeed.
        tried = [(entry, restorer.finish(restorer.create(entry))) for entry in waiting]
        goes_on = any(outcome.status in (RESTORED, PARTIAL) for _, outcome in tried)
        waiting = [entry for entry, outcome in tried if goes_on and outcome.status == FAILED]
        outcomes += [outcome for _, outcome in tried if not (goes_on and outcome.status == FAILED)]
    outcomes = in_parallel(restorer.finish, datasets_made) + outcomes
    _remove_from_index(
        connection, receipt, [outcome.name for outcome in outcomes if outcome.is_back or outcome.status == PARTIAL]
    )
    return outcomes


def to_json(outcomes: Sequence[Outcome]) -> dict[str, object]:
    """Return what the command prints and the operator returns."""
    return {"format": 1, "objects": [{"name": o.name, "status": o.status, "message": o.message} for o in outcomes]}


class _Restorer:
    """Restores whole objects. Both steps turn a failed call into an outcome."""

    def __init__(self, objects: Objects, entries: Sequence[Entry]) -> None:
        self._objects = objects
        self._in_receipt = {entry.parts for entry in entries}
        self._created: set[str] = set()

    def create(self, entry: Entry) -> Entry | Outcome:
        """Create the object unless its name is taken. Return the entry if it is ready for :meth:`finish`."""
        return _attempt(entry, lambda: self._create(entry))

    def finish(self, created: Entry | Outcome) -> Outcome:
        """Give a created object its properties and grants, and check the result."""
        return created if isinstance(created, Outcome) else _attempt(created, lambda: self._finish(created))

    def _create(self, entry: Entry) -> Entry | Outcome:
        if self._objects.get(entry.parts, entry.kind):
            return entry
        if entry.definition is None or (entry.snapshot and not self._objects.get(entry.backup)):
            return no_backup(entry)
        try:
            if entry.snapshot:
                clone_or_copy(lambda: self._run(entry.clone_sql(), entry), lambda: self._copy(entry))
            elif entry.kind == "dataset":
                self._create_dataset(entry)
            else:
                self._objects.create(entry.parts, _first_definition(entry))
        except ServiceError as error:
            if error.status != 409:  # The job of an earlier try may have finished just now. The label tells.
                raise
        self._created.add(entry.name)
        return entry

    def _copy(self, entry: Entry) -> None:
        if entry.kind == "table":
            self._run(entry.clone_sql(copy=True), entry)
            return
        # A copy is always an ordinary table, so a snapshot is taken from a short-lived one.
        scratch = entry.backup._replace(table=f"{entry.backup.table}_copy")
        expires = (datetime.now(UTC) + timedelta(days=1)).isoformat(" ", "seconds")
        copying = dataclasses.replace(entry, name=entry.backup.fqn, snapshot=scratch.fqn, snapshot_expires=expires)
        self._objects.delete_if(scratch, "table", lambda _: True)
        self._run(copying.backup_sql(copy=True), entry)
        self._run(entry.clone_sql(source=scratch.fqn), entry)
        self._objects.delete_if(scratch, "table", lambda _: True)

    def _create_dataset(self, entry: Entry) -> None:
        """Create it with the saved grants to accounts. With none at all, BigQuery would open it to the project."""
        definition = _first_definition(entry)
        saved = definition.get("access", ())
        access = [
            item for item in saved if not (grants.authorised_object(item) or grants.is_to_a_deleted_account(item))
        ]
        try:
            self._objects.create(entry.parts, definition | ({"access": access} if saved else {}))
        except ServiceError as error:
            if error.status != 400 or not saved:
                raise
            # One account that has gone since spoils the whole list. The second step adds the others one by one.
            groups = [item for item in access if "specialGroup" in item]
            owners = [item for item in access if item.get("role") == "OWNER"]
            if not (groups or owners):
                raise
            self._objects.create(entry.parts, definition | {"access": groups or owners})

    def _finish(self, entry: Entry) -> Outcome:
        live = self._read(entry)
        if str(live.get("creationTime")) == entry.created:
            return Outcome(entry.name, PRESENT, f"The {entry} was never dropped.")
        if not self._is_unfinished(entry, live):
            return self._explain_existing(entry, live)

        wanted, notes = self._wanted_grants(entry)
        changes = properties.changes_needed(entry, live)
        errors = _apply_each(lambda keys: self._objects.patch(entry.parts, **{k: changes[k] for k in keys}), [*changes])
        lacks = self._lacking_contents(entry, live)
        if entry.row_policies and (policies := set(entry.row_policies) - set(self._objects.row_policies(entry.parts))):
            lacks.append(f"the row access policies {', '.join(sorted(policies))}, without which it gets no grants")
        elif missing := grants.not_in_force(self._objects, wanted):
            errors += _apply_each(lambda some: grants.add_grants(self._objects, some), missing)
        lacks += self._lacking_settings(entry, self._read(entry) if changes else live, wanted)
        if lacks:
            problem = f"The {entry} is back without {_listed(lacks)}."
            return Outcome(entry.name, PARTIAL, " ".join([problem, *errors[:1], "Mend that, and restore again."]))
        if entry.kind != "routine":
            done = f"{entry.restore_id}-done" if entry.snapshot else None
            self._objects.patch(entry.parts, labels={RESTORED_LABEL: done})
        return Outcome(entry.name, RESTORED, " ".join([f"The {entry} is back.", *_notes(entry, live), *notes]))

    def _is_unfinished(self, entry: Entry, live: Resource) -> bool:
        if entry.kind != "routine":
            return bool(live.get("labels", {}).get(RESTORED_LABEL) == entry.restore_id)
        # A routine takes no labels, so one with the saved body but without the saved grants counts as unfinished.
        return _has_same_definition(entry, live) and (
            entry.name in self._created or bool(grants.not_in_force(self._objects, self._wanted_grants(entry)[0]))
        )

    def _explain_existing(self, entry: Entry, live: Resource) -> Outcome:
        """Judge an object that this restore has finished before, or that someone else made. Nothing is changed."""
        if live.get("labels", {}).get(RESTORED_LABEL) == f"{entry.restore_id}-done":
            expiry = properties.expiry_of(live)
            until = f", and expires on {expiry:%Y-%m-%d}" if expiry else ""
            return Outcome(entry.name, PRESENT, f"The {entry} is already back{until}.")
        if entry.kind == "dataset" or _has_same_definition(entry, live):
            lacks = self._lacking_settings(entry, live, self._wanted_grants(entry)[0]) if entry.definition else []
            if not lacks:
                return Outcome(entry.name, PRESENT, f"The {entry} is already back.")
            problem = f"The {entry} exists again, without {_listed(lacks)}. Someone made or changed it since the drop"
            return Outcome(entry.name, PARTIAL, f"{problem}, so it is left as it is. The receipt holds the old values.")
        problem = f"A newer object has the name {entry.parts.id}, and a restore never overwrites."
        if entry.snapshot:
            problem += f" To get the old rows beside it: CREATE TABLE dataset.new_name CLONE {path(entry.snapshot)}"
        elif entry.definition:
            problem += " The receipt holds the old definition."
        return Outcome(entry.name, REFUSED, problem)

    def _wanted_grants(self, entry: Entry) -> tuple[list[grants.Grant], list[str]]:
        """Return the saved grants that can be given, and a note about those to accounts and views that have gone."""
        wanted: list[grants.Grant] = []
        left_out: list[grants.Grant] = []
        for grant in grants.saved_grants(entry):
            needed = {grant.on, grants.authorised_object(grant.entry) or grant.on} - self._in_receipt
            has_gone = grants.is_to_a_deleted_account(grant.entry) or not all(map(self._objects.get, needed))
            (left_out if has_gone else wanted).append(grant)
        return wanted, [f"Left out, as what it names no longer exists: {_listed(left_out)}."] if left_out else []

    def _lacking_settings(self, entry: Entry, live: Resource, wanted: Sequence[grants.Grant]) -> list[str]:
        lacks = [f"its saved {key}" for key in properties.changes_needed(entry, live)]
        if entry.kind == "dataset":
            lacks += [f"a replica in {place}" for place in _replicas(entry.definition or {}) - _replicas(live)]
        return [*lacks, *map(str, grants.not_in_force(self._objects, wanted))]

    @staticmethod
    def _lacking_contents(entry: Entry, live: Resource) -> list[str]:
        lost = (entry.rows or 0) - int(live.get("numRows", 0))
        if lost <= 0:
            return []
        return [f"{lost:,} of its {entry.rows:,} rows (partitions may have expired; the backup is {entry.backup.id})"]

    def _read(self, entry: Entry) -> Resource:
        if live := self._objects.get(entry.parts, entry.kind):
            return live
        raise ServiceError("It was created, but is not there.", "Try again.", transient=True)

    def _run(self, sql: str, entry: Entry) -> None:
        self._objects.run(sql, entry.location, "restoring", entry.parts)


def _attempt(entry: Entry, step: Callable[[], T]) -> T | Outcome:
    try:
        return step()
    except ServiceError as error:
        return Outcome(entry.name, FAILED, f"The {entry} was not restored. {error}", error.transient)


def _apply_each(apply: Callable[[list[T]], None], items: list[T]) -> list[str]:
    """Apply changes together or, if BigQuery refuses, one by one so that the rest get through. Return its refusals."""
    try:
        if items:
            apply(items)
    except ServiceError as error:
        if error.transient:
            raise
        return [str(error)] if len(items) == 1 else [text for item in items for text in _apply_each(apply, [item])]
    return []


def _first_definition(entry: Entry) -> Resource:
    """Return the resource with which an object is created. The second step sets what is left out."""
    saved = entry.definition or {}
    later = {"replicas", "resourceTags", *(["expirationTime"] if properties.passed_expiry(entry) else [])}
    view = saved.get("view") or saved.get("materializedView")
    if view and not view.get("useExplicitColumnNames"):  # Its columns follow from its query.
        later.add("schema")
    definition = {key: value for key, value in saved.items() if key not in later}
    if entry.kind != "routine":
        definition["labels"] = saved.get("labels", {}) | {RESTORED_LABEL: entry.restore_id}
    return definition


def _has_same_definition(entry: Entry, live: Resource) -> bool:
    now, saved = properties.definition_of(entry, live), entry.definition or {}
    return any(part in now for part in _CORE) and all(now.get(part) == saved.get(part) for part in _CORE)


def _replicas(dataset: Resource) -> set[str]:
    places = {str(replica.get("location")).lower() for replica in dataset.get("replicas", ())}
    return places - {str(dataset.get("location")).lower()}


def _notes(entry: Entry, live: Resource) -> list[str]:
    notes = [f"Rows: {int(live.get('numRows', 0)):,}."] if entry.snapshot else []
    if entry.snapshot and not entry.dropped_at:
        notes.append("The receipt does not show who dropped it, or when: these are the backup's rows.")
    if expiry := properties.passed_expiry(entry):
        notes.append(f"Its expiry, {expiry:%Y-%m-%d}, has passed, so it now has none.")
    elif expiry := properties.expiry_of(entry.definition or {}):
        notes.append(f"As before, it expires on {expiry:%Y-%m-%d}.")
    if entry.grants is None and entry.kind != "dataset":
        notes.append("Version 0.1 wrote the receipt, and saved neither its expiry nor its grants.")
    return notes


def _listed(items: Sequence[object]) -> str:
    more = f", and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more


def _remove_from_index(connection: ApiSession, receipt: Receipt, names: Sequence[str]) -> None:
    """Take what is back out of the index, here and where the receipt was written."""
    origin = re.fullmatch(r"(.+)/drops/[^/]+/[^/]+", receipt.path)
    for where in {None, origin and origin[1]}:
        try:
            ReceiptStore(connection, where).remove_from_index(names)
        except (DataplexLineageError, ValueError) as error:  # The path may be no path at all.
            log.warning("Audits will still take these names as dropped on purpose. %s", error)
