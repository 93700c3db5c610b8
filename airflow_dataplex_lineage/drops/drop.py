"""The safe drop: every backup, then the receipt, then each drop. It can be killed anywhere and run again."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.drops import backup, document, grants, plan, properties, refusals
from airflow_dataplex_lineage.drops.document import Receipt
from airflow_dataplex_lineage.drops.entries import Entry
from airflow_dataplex_lineage.drops.objects import Objects, Resource, fields_of, in_parallel
from airflow_dataplex_lineage.drops.receipts import ReceiptStore
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.impact.result import Impact
from airflow_dataplex_lineage.names import Target, covers, is_container


class SafeDrop:
    """One try of one task run. Building it changes nothing: it reads BigQuery, and the receipt of any earlier try.

    :param task: Names the task run, and so its receipt: ``dag_id``, ``run_id``, ``task_id`` and ``map_index``.
    :param log: Takes a line for the log.
    """

    def __init__(
        self,
        connection: ApiSession,
        targets: Sequence[Target],
        task: Mapping[str, Any],
        *,
        with_backup: bool,
        log: Callable[[str], object],
    ) -> None:
        self._settings, self.targets = connection.settings, targets
        self._with_backup, self._log = with_backup, log
        self._store, self._key = ReceiptStore(connection), _key(task)
        path = f"{self._store.where}/{self._key}"
        stored = self._store.read(self._key)
        #: What earlier tries of this task run have left.
        self.earlier = None if stored is None else document.load(stored, path)
        listed = self.earlier.objects if self.earlier else []
        self._objects = Objects(connection, {entry.dataset: entry.location for entry in listed})
        self.found = plan.survey(self._objects, targets)
        self._done = [entry for entry, gone in zip(listed, in_parallel(self._is_gone, listed), strict=True) if gone]
        self._unexplained = _not_among(self.found.missing, self._done)
        self.receipt = Receipt(path, self._settings.project_id, dict(task), objects=list(self._done))
        if self.earlier:
            self.receipt.audits += self.earlier.audits
            self.receipt.earlier_receipts += self.earlier.earlier_receipts
        if with_backup:
            plan.place_backups(self._objects, self._settings, self.found)

    @property
    def needs_audit(self) -> bool:
        """False only when this task run's own receipt accounts for every target being gone."""
        return bool(self.found.entries or self._unexplained)

    def audit_targets(self) -> list[Target]:
        """Return what to audit. A name may be missing only if an earlier try dropped it."""
        excused = set(self.found.missing) - set(self._unexplained)
        too_wide = self.found.wildcards_with_backups - {target.name for target in self._unexplained}
        targets = [one._replace(may_be_gone=one in excused) for one in self.targets if one.name not in too_wide]
        # An audit of lineage alone neither lists a dataset nor corrects a name's letter case.
        if too_wide or self._settings.evidence == ("lineage",):
            for entry in self.found.entries:
                targets += [Target(entry.name, column) for column in entry.columns] or [Target(entry.name)]
        return targets

    def dry_run(self, impact: Impact | None) -> Receipt:
        """Make every check that changes nothing, and return the receipt that a real run would start with."""
        self._prepare(impact)
        for entry in self.found.entries:
            self._log(f"Dry run: would drop the {entry}. {_describe_backup(entry)}")
        return dataclasses.replace(self.receipt, state="planned")

    def run(self, impact: Impact | None, announce: Callable[[Receipt], None]) -> Receipt:
        """Back up and drop, once an audit has said yes.

        :param announce: Called with the stored receipt before the first drop, and again after the last.
        """
        seen, entries = self._prepare(impact), self.found.entries
        if self._with_backup:
            backup.take_backups(self._objects, entries, seen)
        if len(entries) > 1:  # A batch that cannot finish should not start.
            in_parallel(lambda entry: self._require_unchanged(entry, seen[entry.name]), entries)
        self._keep_earlier_receipt()
        self._store.write(self._key, self.receipt.dump())
        announce(self.receipt)
        try:
            self._store.add_to_index([entry.name for entry in entries if not entry.columns], self._key)
            for entry in entries:
                self._drop(entry, seen[entry.name])
        except ServiceError:
            self._record_stop(entries)
            raise
        self.receipt.state = "dropped"
        self._store.write(self._key, self.receipt.dump())
        announce(self.receipt)
        return self.receipt

    def _is_gone(self, entry: Entry) -> bool:
        resource = self.found.resources.get(entry.name) or self._objects.get(entry.parts, entry.kind)
        if resource and entry.columns and str(resource.get("creationTime")) == entry.created:
            return fields_of(resource).keys().isdisjoint(name.lower() for name in entry.columns)
        return resource is None

    def _prepare(self, impact: Impact | None) -> dict[str, Resource]:
        """Complete the receipt, and return each object as it is just before its backup."""
        if self._unexplained:  # Lineage may know a name that BigQuery does not, and unknown can be accepted.
            raise InputError(f"BigQuery has no {self._unexplained[0]}, so nothing was dropped. Check the name.")
        entries = self.found.entries = plan.in_drop_order(self.found.entries, impact.drop_order if impact else [])
        seen = {}
        for entry, resource in zip(entries, in_parallel(self._require_unchanged, entries), strict=True):
            refusals.require_no_streaming_buffer(entry, resource)
            seen[entry.name] = resource
            entry.rows = int(resource["numRows"]) if entry.kind == "table" and "numRows" in resource else None
            entry.definition = properties.definition_of(entry, resource) if self._with_backup else None
        if self._with_backup:
            grants.save_grants(self._objects, entries)
        self.receipt.objects += entries
        if impact:
            self.receipt.audits.append(report.to_json(impact))
        return seen

    def _require_unchanged(self, entry: Entry, before: Resource | None = None) -> Resource:
        now = self._objects.get(entry.parts, entry.kind)
        if not (now and backup.is_unchanged(entry, before or now, now)):
            raise _changed(entry)
        return now

    def _keep_earlier_receipt(self) -> None:
        """Save the earlier receipt under another name if it lists objects that exist again, to keep their backups."""
        if self.earlier and len(self._done) < len(self.earlier.objects):
            key = f"{self._key.removesuffix('.json')}.{len(self.earlier.earlier_receipts) + 1}.json"
            kept = dataclasses.replace(self.earlier, path=f"{self._store.where}/{key}")
            self._store.write(key, kept.dump())
            self.receipt.earlier_receipts.append(kept.path)

    def _drop(self, entry: Entry, before: Resource) -> None:
        if entry.columns:
            self._require_unchanged(entry, before)
            self._objects.run(entry.drop_columns_sql(), entry.location, "dropping columns of", entry.parts)
        elif not self._delete(entry, before):
            raise _changed(entry)
        entry.dropped_at = datetime.now(UTC).isoformat(" ", "milliseconds")
        self._log(f"Dropped the {entry}. {_describe_backup(entry)}")

    def _delete(self, entry: Entry, before: Resource) -> bool:
        try:
            is_unchanged = functools.partial(backup.is_unchanged, entry, before)
            contents = refusals.mirrors_another_catalog(before)
            return self._objects.delete_if(entry.parts, entry.kind, is_unchanged, contents=contents)
        except ServiceError as error:
            if error.reason == "resourceInUse" and entry.kind == "dataset":  # Something new was put in it.
                return False
            raise

    def _record_stop(self, entries: Sequence[Entry]) -> None:
        """Note how far the drop came. The stored receipt already covers it all, so this may fail."""
        left = [entry for entry in entries if not entry.dropped_at]
        with contextlib.suppress(ServiceError):
            self._store.write(self._key, self.receipt.dump())
            # The first may have gone, with its answer lost.
            self._store.remove_from_index(entry.name for entry in left[1:])
            if left and self._objects.get(left[0].parts, left[0].kind):
                self._store.remove_from_index([left[0].name])


def _not_among(targets: Sequence[Target], dropped: Sequence[Entry]) -> list[Target]:
    # A dataset may ignore letter case. Had the case been a typo, the first try would have dropped nothing.
    gone = {(entry.name.lower(), column.lower()) for entry in dropped for column in entry.columns or [""]}

    def was_dropped(target: Target) -> bool:
        name = target.name.lower()
        if (name, "") in gone or (name, (target.column or "").lower()) in gone:
            return True
        return is_container(name) and any(covers(name, other) for other, column in gone if not column)

    return [target for target in targets if not was_dropped(target)]


def _changed(entry: Entry) -> ServiceError:
    return ServiceError(
        f"The {entry} was written to or replaced after its audit or backup, so it was not dropped.",
        "Stop whatever writes to it. Another try audits it and backs it up again.",
        transient=True,
    )


def _describe_backup(entry: Entry) -> str:
    if entry.snapshot:
        return f"Backup: {entry.backup.id}, until {entry.snapshot_expires}."
    return "There is no backup." if entry.definition is None else "Backup: its definition, in the receipt."


def _key(task: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(task, sort_keys=True).encode()).hexdigest()[:16]
    # Whoever triggers a run chooses its id, which must not lead out of the folder.
    dag, run, name = (
        re.sub(r"[^\w-]", "_", str(task[key]), flags=re.ASCII)[:80] for key in ("dag_id", "run_id", "task_id")
    )
    return f"drops/{dag}/{run}.{name}.{digest}.json"
