"""Read the ``bq``, ``gsutil`` and ``gcloud storage`` commands of a shell script or an argument list."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.guard.operations import DeleteFiles, Opaque, Operation, Write
from airflow_dataplex_lineage.guard.readers.rest import read_job
from airflow_dataplex_lineage.guard.readers.shell import Command, commands, read_file
from airflow_dataplex_lineage.names import split_table_id
from airflow_dataplex_lineage.sql.tokens import HOLE

# The flags of bq that take no value. Any other takes the next word, unless it has an equals sign.
_SWITCHES = frozenset((
    "a", "allow_jagged_rows", "allow_large_results", "allow_quoted_newlines", "append_table", "autodetect", "batch",
    "clone", "connection", "d", "dataset", "debug_mode", "dry_run", "f", "flatten_results", "force", "headless", "help",
    "ignore_unknown_values", "j", "job", "m", "model", "no_clobber", "q", "quiet", "r", "recursive", "replace",
    "replace_data", "require_cache", "require_partition_filter", "reservation", "restore", "routine", "rpc", "snapshot",
    "sync", "synchronous_mode", "t", "table", "transfer_config", "use_avro_logical_types", "use_cache",
    "use_legacy_sql", "parquet_enable_list_inference", "parquet_enum_as_string", "enable_gdrive", "create_session",
))  # fmt: skip
_NOT_TABLES = ("j", "job", "connection", "reservation", "reservation_assignment", "transfer_config")
_PROJECT_VARIABLES = ("CLOUDSDK_CORE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCP_PROJECT")
_UNKNOWN_OPERAND = "Its `{}` has an argument that is not known until the script runs."


def read_commands(
    script: str | list[str], environment: Mapping[str, str], folder: Path | None, *, storage: bool
) -> list[Operation]:
    """Return what a script, or one program with its arguments, does.

    :param storage: Read Cloud Storage deletions too.
    """
    try:
        found = commands(script, environment, folder)
    except RecursionError:
        return [Opaque("Its shell script nests too deeply to be read.")]
    operations: list[Operation] = []
    for command in found:
        if command.program == "bq":
            for operation in _Bq(command).operations():
                if not (command.is_certain and _refills(operation, operations)):
                    operations.append(operation)
        elif storage and command.program in ("gsutil", "gcloud"):
            operations += _storage(command)
    return operations


def _refills(write: Operation, earlier: list[Operation]) -> bool:
    """Turn an earlier ``bq rm`` into a replacement, if this operation makes the same table again."""
    if isinstance(write, Write) and write.effect in ("create", "append", "replace"):
        for drop in earlier:
            if isinstance(drop, Write) and drop.effect == "drop" and drop.reference == write.reference:
                drop.effect, drop.shape = "replace", write.shape
                return True
    return False


class _UnknownOperandError(Exception):
    """A name that the command acts on cannot be told from the script."""


class _Bq:
    """One ``bq`` command. Each verb builds the request that bq would send."""

    def __init__(self, command: Command) -> None:
        self._command = command
        self._flags: dict[str, str] = {}
        operands = []
        words = iter(command.words[1:])
        for word in words:
            if not (match := re.fullmatch(r"--?([A-Za-z]\w*)(?:=(.*))?", word, re.DOTALL)):
                operands += list(words) if word == "--" else [word]
                continue
            name, value = match.groups()
            if value is None and name.startswith("no") and name[2:] in _SWITCHES:
                name, value = name[2:], "false"
            is_switch = name in _SWITCHES or (name == "n" and operands == ["cp"]) or name.startswith("no")
            self._flags[name] = value if value is not None else "true" if is_switch else next(words, "")
        self._verb, *self._operands = operands or [""]
        variables = (command.variables.get(name) for name in _PROJECT_VARIABLES)
        self._project = self._flags.get("project_id") or next(filter(None, variables), None)

    def operations(self) -> list[Operation]:
        readers: dict[str, Callable[[], list[Operation]]] = {
            "rm": self._rm, "query": self._query, "cp": self._cp, "load": self._load, "mk": self._mk,
            "update": self._update,
        }  # fmt: skip
        if self._is_on("dry_run", "help", *_NOT_TABLES):
            return []
        try:
            # A verb that we do not see may have been taken for the value of a switch that we do not know.
            if HOLE in self._verb or (self._verb not in readers and "rm" in self._flags.values()):
                raise _UnknownOperandError
            found = readers[self._verb]() if self._verb in readers else []
        except _UnknownOperandError:
            return [Opaque(_UNKNOWN_OPERAND.format(f"bq {self._verb}".replace(HOLE, "...")))]
        # HOLE as the project completes no name, which is right: the names are then not known.
        location = self._flags.get("location", HOLE)
        return [operation.run_in(self._project, None if HOLE in location else location) for operation in found]

    def _is_on(self, *names: str) -> bool:
        return any(self._flags.get(name, "false").lower() not in ("false", "0", "f", "no", "n") for name in names)

    def _reference(self, text: str | None, kind: str = "table") -> dict[str, str]:
        """Read ``[project:]dataset[.table]`` as bq does."""
        default = self._flags.get("dataset_id", "")
        if text and default and kind != "dataset" and not re.search("[.:]", text):
            text = f"{default}.{text}"
        parts = split_table_id(text or "")
        is_dataset = kind == "dataset" or len(parts) == 1 or (len(parts) == 2 and ":" in str(text))
        keys = ["projectId", "datasetId"] if is_dataset else ["projectId", "datasetId", f"{kind}Id"]
        parts = [self._project or "", *parts] if len(parts) < len(keys) else parts
        if len(parts) != len(keys) or HOLE in "".join(parts):
            raise _UnknownOperandError
        return {key: part for key, part in zip(keys, parts, strict=True) if part}

    def _operand(self, index: int) -> str | None:
        return self._operands[index] if -len(self._operands) <= index < len(self._operands) else None

    def _rm(self) -> list[Operation]:
        kinds = {"dataset": ("d", "dataset"), "routine": ("routine",), "model": ("m", "model")}
        kind = next((kind for kind, flags in kinds.items() if self._is_on(*flags)), "table")
        references = [self._reference(operand, kind) for operand in self._operands or [""]]
        # Without -r, bq refuses to remove a dataset that holds anything.
        is_refused = [
            not (one.keys() - {"projectId", "datasetId"} or self._is_on("r", "recursive")) for one in references
        ]
        return [
            Write("update" if refused else "drop", one) for one, refused in zip(references, is_refused, strict=True)
        ]

    def _query(self) -> list[Operation]:
        if "schedule" in self._flags:
            return []
        text = " ".join(self._operands) or self._command.stdin
        job: dict[str, Any] = {"query": text, "useLegacySql": self._is_on("use_legacy_sql")}
        if dataset := self._flags.get("dataset_id"):
            job["defaultDataset"] = {"datasetId": dataset}
        if re.search(rf"(?:\A|;)\s*+{HOLE}", text):
            return [Opaque("Its `bq query` runs SQL that is not known until the script runs.")]
        return self._job("query", job, self._flags.get("destination_table"), replaces=self._is_on("replace"))

    def _cp(self) -> list[Operation]:
        job = {}
        if HOLE not in (sources := self._operand(0) or HOLE):
            job["sourceTable"] = self._reference(sources.split(",")[0])
        replaces = not self._is_on("a", "append_table", "n", "no_clobber")
        return self._job("copy", job, self._operand(1) or HOLE, replaces=replaces)

    def _load(self) -> list[Operation]:
        return self._job("load", self._schema(2), self._operand(0) or HOLE, replaces=self._is_on("replace"))

    def _job(self, kind: str, job: dict[str, Any], destination: str | None, *, replaces: bool) -> list[Operation]:
        is_partition = "$" in (destination or "")  # Replacing one cannot lose a column.
        if destination and not is_partition and (replaces or HOLE not in destination + str(self._project)):
            job["destinationTable"] = self._reference(destination)
            job["writeDisposition"] = "WRITE_TRUNCATE" if replaces else "WRITE_APPEND"
        return read_job({kind: job})

    def _mk(self) -> list[Operation]:
        name = self._operand(0)
        if not name or HOLE in name + str(self._project) or self._is_on("d", "dataset"):
            return []
        reference = self._reference(name)
        return [Write("create", reference, self._shape())] if "tableId" in reference else []

    def _update(self) -> list[Operation]:
        found: list[Operation] = []
        if (seconds := self._flags.get("expiration", "0")) != "0":
            expires_at = (
                datetime.now(UTC) + timedelta(seconds=int(seconds)) if re.fullmatch(r"\d{1,10}", seconds) else None
            )
            found.append(Write("expire", self._reference(self._operand(0)), expires_at=expires_at))
        if "view" in self._flags:  # A table's schema cannot lose a column in this way.
            found.append(Write("reshape", self._reference(self._operand(0)), self._shape()))
        return found

    def _shape(self) -> dict[str, Any]:
        if query := self._flags.get("view"):
            return {} if HOLE in query else {"query": query, "useLegacySql": self._is_on("use_legacy_sql")}
        return self._schema(1)

    def _schema(self, position: int) -> dict[str, Any]:
        """Read a schema given as ``name:TYPE,...`` or as a JSON file. One that cannot be read is left out."""
        given = self._flags.get("schema") or self._operand(position) or HOLE
        if re.fullmatch(r"\w+(?::\w+)?(?:\s*,\s*\w+(?::\w+)?)*", given):
            pairs = (item.strip().partition(":") for item in given.split(","))
            return {"schema": [{"name": name, "type": kind.upper() or "STRING"} for name, _, kind in pairs]}
        try:
            return {"schema": json.loads(read_file(given, self._command.folder))}
        except ValueError:
            return {}


def _storage(command: Command) -> list[Operation]:
    words = command.words
    if "rm" not in words or (command.program == "gcloud" and "storage" not in words[: words.index("rm")]):
        return []
    arguments = words[words.index("rm") + 1 :]
    is_recursive = any(re.fullmatch(r"-\w*[rR]\w*|--recursive", word) for word in arguments)
    if "-I" in arguments or "--read-paths-from-stdin" in arguments:
        arguments = command.stdin.split()
    found: list[Operation] = []
    for url in (word for word in arguments if word.startswith(("gs://", HOLE))):
        bucket, _, path = url.removeprefix("gs://").partition("/")
        # All that could match a wildcard starts with the text before it.
        start = re.split(r"[*?\[]", path)[0]
        if HOLE in url or "*" in bucket:
            found.append(Opaque(_UNKNOWN_OPERAND.format(f"{command.program} rm")))
        elif start != path:
            found.append(DeleteFiles(bucket, [], [start], path))
        elif is_recursive:
            folder = path.rstrip("/")
            found.append(DeleteFiles(bucket, [path] if path == folder != "" else [], [folder and f"{folder}/"]))
        else:
            found.append(DeleteFiles(bucket, [path.partition("#")[0]]))
    return found
