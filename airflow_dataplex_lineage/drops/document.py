"""The receipt of a safe drop as JSON. Anyone may have edited the file, so reading it checks what is used."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.drops.entries import KINDS, WITH_ROWS, Entry, name_in_bigquery
from airflow_dataplex_lineage.drops.receipts import CALL_SECONDS, FORMAT
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import is_container, parse_target
from airflow_dataplex_lineage.settings import values
from airflow_dataplex_lineage.storage import open_parent

MOST_BYTES = 256 * 2**20


@dataclass
class Receipt:
    """What one task run dropped, on what evidence, and the way back."""

    path: str
    project_id: str | None
    task: dict[str, Any]
    state: Literal["dropping", "dropped", "planned"] = "dropping"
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


class _Column(BaseModel):
    name: str
    type: str
    fields: list[_Column] = []


class _Schema(BaseModel):
    fields: list[_Column] = []


class _Reference(BaseModel):
    projectId: str
    datasetId: str
    tableId: str = ""
    routineId: str = ""


class _Access(BaseModel):
    view: _Reference | None = None
    routine: _Reference | None = None
    dataset: dict[str, _Reference | list[str]] = {}


class _Binding(BaseModel):
    members: list[str]


class _Definition(_Schema):
    """The parts of a saved REST resource that a restore looks into. BigQuery checks the rest."""

    labels: dict[str, str] = {}
    description: str = ""
    expirationTime: Annotated[str, Field(pattern=r"^\d{1,14}$")] = "0"
    partition_expiration_days: Annotated[float, Field(gt=0, lt=1e9, strict=True)] = 1
    access: list[_Access] = []
    replicas: list[dict[str, Any]] = []
    view: dict[str, Any] = {}
    externalDatasetReference: dict[str, Any] = {}
    table_schema: _Schema = Field(_Schema(), alias="schema")


class _SavedParts(BaseModel):
    definition: _Definition | None
    grants: list[_Binding] | None
    authorised_in: dict[str, list[_Access]]


def load(content: bytes | Mapping[str, Any], source: str) -> Receipt:
    """Read a receipt, or raise :class:`InputError`.

    :param source: Where it came from, for the error message.
    """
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
        receipt = TypeAdapter(Receipt).validate_python(dict(document))
        if receipt.state == "planned" or not receipt.objects:
            raise ValueError("it is a dry run's, which dropped nothing" if receipt.objects else "it lists no objects")
        for entry in receipt.objects:
            _check(entry)
        return receipt
    except ValidationError as error:
        problem = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
    except (ValueError, RecursionError) as error:
        problem = str(error).rstrip(".")
    raise InputError(f"Cannot use {source} as a drop receipt: {problem}. {remedy}")


def fetch(connection: ApiSession, receipt: object) -> Receipt:
    """Read a receipt from a path, a ``gs://`` URL or an XCom, which holds only the path if the receipt is large."""
    if isinstance(receipt, Mapping) and ("objects" in receipt or "path" not in receipt):
        return load(receipt, "the given value")
    where = str(receipt["path"] if isinstance(receipt, Mapping) else receipt).strip()
    if where.startswith("{"):
        return load(where.encode(), "the given text")
    folder, file = open_parent(where, connection, setting="receipt")
    is_file = file and ("://" in where or Path(where).expanduser().is_file())
    content = folder.read(file, Deadline(CALL_SECONDS)) if is_file else None
    if content is None:
        raise InputError(f"There is no receipt at {where}. The drop task's log and its XCom 'receipt' give the path.")
    return load(content, where)


def _check(entry: Entry) -> None:
    """Raise :class:`ValueError` unless the fields of an entry fit each other."""
    saved = _SavedParts.model_validate(vars(entry)).definition
    entry.location = values.location(entry.location)
    _check_name(entry.name, entry.kind)
    for dataset in entry.authorised_in:
        _check_name(dataset, "dataset")
    if entry.snapshot:
        _check_name(entry.snapshot, "table")
    if not all(datetime.fromisoformat(time).tzinfo for time in (entry.snapshot_expires, entry.dropped_at) if time):
        raise ValueError(f"{entry.name} has a time without a zone")
    if entry.columns and (entry.kind != "table" or (saved and [item.name for item in saved.fields] != entry.columns)):
        raise ValueError(f"the columns of {entry.name} do not fit its definition")
    has_snapshot = bool(entry.snapshot and entry.snapshot_expires)
    if saved and (entry.kind == "model" or (entry.kind in WITH_ROWS) != has_snapshot):
        raise ValueError(f"the backup of {entry.name} does not fit its kind")


def _check_name(fqn: str, kind: str) -> None:
    target, name = parse_target(fqn), name_in_bigquery(fqn)
    is_one_thing = not name.table if kind == "dataset" else kind in KINDS and not is_container(fqn)
    if target.name != fqn or not is_one_thing or name.subtype != ("routine" if kind == "routine" else ""):
        raise ValueError(f"{fqn} does not name one {kind}")
