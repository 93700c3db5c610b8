"""A receipt as JSON. It is a file that anyone may have edited, so reading one checks every part that is used."""

from __future__ import annotations

import dataclasses
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.drops.entries import KINDS, WITH_ROWS, Entry, name_in_bigquery
from airflow_dataplex_lineage.drops.receipts import FORMAT, ReceiptStore
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import is_container, parse_target
from airflow_dataplex_lineage.settings import values

MOST_BYTES = 256 * 2**20
_ENTRY_TYPES: dict[str, Any] = {
    **dict.fromkeys(("name", "kind", "location", "created"), str),
    **dict.fromkeys(("snapshot", "snapshot_expires", "ddl", "dropped_at"), str | None),
    "columns": list,
    "rows": int | None,
    "definition": dict | None,
}


@dataclass
class Receipt:
    """What one task run dropped, on what evidence, and the way back."""

    path: str
    project_id: str | None
    task: dict[str, Any]
    state: str = "dropping"
    """``dropping`` until everything has gone, then ``dropped``. A dry run's is ``planned``."""
    objects: list[Entry] = field(default_factory=list)
    """In the order of dropping."""
    audits: list[Any] = field(default_factory=list)
    """The evidence and the waivers of each try that went ahead."""
    earlier_receipts: list[Any] = field(default_factory=list)

    @property
    def command(self) -> str:
        """The command that undoes the drop."""
        return shlex.join(["dataplex-lineage", "restore", self.path, "--project", self.project_id or "PROJECT"])

    def way_back_sql(self) -> list[str]:
        """Return the statements that undo the drop, in order."""
        return list(filter(None, (entry.way_back_sql() for entry in reversed(self.objects))))

    def to_json(self) -> dict[str, Any]:
        """Return the document."""
        way_back = {"command": self.command, "sql": self.way_back_sql()}
        return {"format": FORMAT, "way_back": way_back, **vars(self), "objects": [dict(vars(e)) for e in self.objects]}

    def dump(self) -> bytes:
        """Return the file."""
        return json.dumps(self.to_json(), indent=1).encode()


def load(content: bytes | Mapping[str, Any], source: str) -> Receipt:
    """Read a receipt, or raise :class:`InputError`."""
    remedy = "Use the file as the safe drop wrote it, or the task's XCom 'receipt'."
    if len(content) > MOST_BYTES:
        raise InputError(f"{source} is over {MOST_BYTES >> 20} MB, too large for a receipt. {remedy}")
    try:
        document = json.loads(content) if isinstance(content, bytes) else content
        if not (isinstance(document, Mapping) and type(document.get("format")) is int):
            raise ValueError("it has no format number")
        if document["format"] > FORMAT:
            remedy = "Upgrade airflow-dataplex-lineage."
            raise ValueError(f"its format is {document['format']}, and this version reads {FORMAT}")
        return _receipt(document)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot use {source} as a drop receipt: {str(error).rstrip('.')}. {remedy}") from None


def fetch(connection: Connection, receipt: object) -> Receipt:
    """Read a receipt from a path, a ``gs://`` URL or an XCom, which holds only the path if the receipt is large."""
    if isinstance(receipt, Mapping) and ("objects" in receipt or "path" not in receipt):
        return load(receipt, "the given value")
    where = str(receipt["path"] if isinstance(receipt, Mapping) else receipt).strip()
    if where.startswith("{"):
        return load(where.encode(), "the given text")
    folder, slash, file = where.rpartition("/")
    is_file = file and ("://" in where or Path(where).expanduser().is_file())
    content = ReceiptStore(connection, folder or slash or ".").read(file) if is_file else None
    if content is None:
        raise InputError(f"There is no receipt at {where}. The drop task's log and its XCom 'receipt' give the path.")
    return load(content, where)


def _receipt(document: Mapping[str, Any]) -> Receipt:
    types = {"path": str, "project_id": str | None, "task": dict, "state": str}
    receipt = Receipt(
        **_checked(document, types | dict.fromkeys(("objects", "audits", "earlier_receipts"), list), "it")
    )
    if receipt.state not in ("dropping", "dropped"):
        raise ValueError(
            "it is a dry run's, which dropped nothing" if receipt.state == "planned" else "its state is odd"
        )
    if not receipt.objects:
        raise ValueError("it lists no objects")
    entries = [_entry(item, f"object {number}") for number, item in enumerate(document["objects"], 1)]
    return dataclasses.replace(receipt, objects=entries)


def _checked(item: object, types: Mapping[str, Any], what: str) -> dict[str, Any]:
    if not isinstance(item, Mapping):
        raise ValueError(f"{what} is not a JSON object")
    for key, wanted in types.items():
        if not isinstance(item.get(key), wanted):
            raise ValueError(f"{what} has no usable {key!r}")
    return {key: item.get(key) for key in types}


def _entry(item: object, what: str) -> Entry:
    entry = Entry(**_checked(item, _ENTRY_TYPES, what))
    entry.location = values.location(entry.location)
    if entry.kind not in KINDS:
        raise ValueError(f"{what} is of no known kind")
    _check_name(entry.name, entry.kind)
    for moment in filter(None, (entry.snapshot_expires, entry.dropped_at)):
        if not datetime.fromisoformat(moment).tzinfo:
            raise ValueError(f"{what} has a time without a zone")
    if entry.columns and not (entry.kind == "table" and all(isinstance(name, str) for name in entry.columns)):
        raise ValueError(f"{what} has no usable 'columns'")
    if entry.definition is not None:
        _check_backup(entry, entry.definition, what)
    return entry


def _check_name(fqn: str, kind: str) -> None:
    target, name = parse_target(fqn), name_in_bigquery(fqn)
    is_one_thing = not name.table if kind == "dataset" else not is_container(fqn)
    if target.name != fqn or not is_one_thing or name.subtype != ("routine" if kind == "routine" else ""):
        raise ValueError(f"{fqn} does not name one {kind}")


def _check_backup(entry: Entry, definition: dict[str, Any], what: str) -> None:
    if entry.kind == "model" or (entry.kind in WITH_ROWS) != bool(entry.snapshot and entry.snapshot_expires):
        raise ValueError(f"the backup of {what} does not fit its kind")
    if entry.snapshot:
        _check_name(entry.snapshot, "table")
    optional = {"labels": dict, "description": str, "partition_expiration_days": int | float, "access": list}
    _checked(definition, {key: wanted for key, wanted in optional.items() if key in definition}, what)
    if not 0 < definition.get("partition_expiration_days", 1) < 1e9:
        raise ValueError(f"{what} has no usable 'partition_expiration_days'")
    if entry.columns:
        fields = _checked(definition, {"fields": list}, what)["fields"]
        names = [_checked(item, {"name": str, "type": str}, f"a field of {what}")["name"] for item in fields]
        if names != entry.columns:
            raise ValueError(f"the fields of {what} are not its columns")
