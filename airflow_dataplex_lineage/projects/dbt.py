"""Reads dbt's ``manifest.json``."""

from __future__ import annotations

import csv
import hashlib
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.projects.model import Node, OnSchemaChange, Place, Project

Json = Mapping[str, Any]

_OLDEST_SCHEMA, _OLDEST_DBT = 10, "1.6"
_KINDS = ("model", "snapshot", "seed", "test", "operation")
_INCREMENTAL = {
    "fail": OnSchemaChange.FAIL,
    "append_new_columns": OnSchemaChange.APPEND,
    "sync_all_columns": OnSchemaChange.SYNC,
}
_SNAPSHOT_COLUMNS = {"dbt_scd_id": "STRING", "dbt_updated_at": None, "dbt_valid_from": None, "dbt_valid_to": None}
_COLUMN_LOOKUP = re.compile(r"get_columns_in_(?:relation|query)|get_column_schema_from_query")
_OTHER_QUERY = re.compile(r"\b(?:run_query|statement|adapter\.execute)\s*\(")
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")


def read_manifest(manifest: Json, file: str, folder: Path) -> Project:
    """Read a manifest. ``folder`` is the project's own, where its seeds may be."""
    metadata = manifest["metadata"]
    version = re.search(r"/manifest/v(\d+)", metadata["dbt_schema_version"])
    if not version:
        raise InputError(f"{file} is another of dbt's files. Run `dbt compile`, and give target/manifest.json.")
    if int(version[1]) < _OLDEST_SCHEMA:
        raise InputError(
            f"{file} is too old: dbt {metadata.get('dbt_version')} wrote it, in version {version[1]} of the format. "
            f"Run `dbt compile` with dbt {_OLDEST_DBT} or later."
        )
    if (adapter := metadata.get("adapter_type")) != "bigquery":
        raise InputError(
            f"{file} was compiled for the {adapter} adapter, and only BigQuery projects can be read. "
            "Run `dbt compile --target NAME` with a BigQuery target."
        )
    nodes = {node.id: node for node in _Reader(manifest, folder).nodes()}
    return Project("dbt", metadata.get("project_name") or "project", file, nodes)


class _Reader:
    def __init__(self, manifest: Json, folder: Path) -> None:
        self._manifest = manifest
        self._folder = folder
        self._callers: dict[re.Pattern[str], set[str]] = {}
        self._owners = {group["name"]: _contacts(group["owner"]) for group in manifest.get("groups", {}).values()}
        self._ephemeral = {
            name: entry
            for name, entry in manifest["nodes"].items()
            if entry.get("config", {}).get("materialized") == "ephemeral"
        }

    def nodes(self) -> Iterator[Node]:
        for name, versions in (self._manifest.get("disabled") or {}).items():
            if versions[0]["resource_type"] in ("model", "snapshot", "seed"):
                yield Node(name, versions[0]["resource_type"], versions[0]["name"], _place(versions[0]),
                           _configured_place(versions[0]), is_disabled=True, file=self._file(versions[0]))  # fmt: skip
        for name, entry in self._manifest.get("sources", {}).items():
            place = Place(entry["database"], entry["schema"], entry["identifier"].strip("`"))
            # Before dbt 1.9 only the rendered schema is recorded.
            schema = entry.get("unrendered_schema", entry["schema"])
            yield Node(name, "source", entry["name"], place, (entry.get("unrendered_database"), schema, place.table))
        for name, entry in self._manifest["nodes"].items():
            if entry["resource_type"] in _KINDS and name not in self._ephemeral:
                yield self._node(name, entry)
        for name, entry in self._manifest.get("exposures", {}).items():
            depends_on, owners = self._depends_on(entry), _contacts(entry.get("owner"))
            yield Node(name, "exposure", entry["name"], depends_on=depends_on, file=self._file(entry), owners=owners)

    def _node(self, name: str, entry: Json) -> Node:
        kind, config = entry["resource_type"], entry.get("config", {})
        code, is_sql = entry.get("compiled_code"), entry.get("language", "sql") == "sql"
        hooks = [
            config.get("sql_header"),
            *(hook["sql"] for key in ("pre-hook", "post-hook") for hook in config.get(key, ())),
        ]
        relation = entry.get("relation_name") or ""
        scripts = [_THIS.sub(lambda _: relation, hook) for hook in hooks if hook]
        unrendered = [script for script in scripts if "{{" in script or "{%" in script]
        scripts = [script for script in scripts if script not in unrendered]
        looks_up_columns = self._calls(entry, _COLUMN_LOOKUP)
        is_contracted = (config.get("contract") or {}).get("enforced")
        group = config.get("group") or entry.get("group")
        meta = {**(entry.get("meta") or {}), **(config.get("meta") or {})}
        return Node(
            name,
            kind,
            entry["name"] + (f".v{entry['version']}" if entry.get("version") else ""),
            _place(entry) if kind in ("model", "snapshot", "seed") else None,
            _configured_place(entry),
            query=code if is_sql and kind != "operation" else None,
            scripts=tuple([code] if kind == "operation" and code else scripts),
            unrendered_hooks="\n".join(unrendered),
            depends_on=self._depends_on(entry),
            is_view=config.get("materialized") == "view",
            on_schema_change=_on_schema_change(kind, config),
            is_compiled=kind == "seed" or code is not None,
            looks_up_columns=looks_up_columns,
            runs_other_queries=bool(unrendered) or self._calls(entry, _OTHER_QUERY),
            required_columns=_required_columns(kind, config),
            contract=tuple(column for column in entry["columns"] if "." not in column) if is_contracted else None,
            added_columns=self._seed_columns(entry) if kind == "seed" else _snapshot_columns(kind, config),
            checksum=self._jinja_digest(entry) if looks_up_columns else entry.get("checksum", {}).get("checksum", ""),
            file=self._file(entry),
            source_text=entry.get("raw_code") or "",
            owners=(*self._owners.get(group, ()), *_contacts(meta.get("owner"))),
        )

    def _file(self, entry: Json) -> str:
        path = entry.get("original_file_path")
        return f"{self._folder.as_posix()}/{path}".removeprefix("./").replace("\\", "/") if path else ""

    def _with_inlined(self, entry: Json) -> list[Json]:
        """Return a node and the ephemeral models that are written into its SQL."""
        entries, seen = [entry], set()
        for current in entries:  # The list grows as it is walked.
            for name in current.get("depends_on", {}).get("nodes", ()):
                if name in self._ephemeral and name not in seen:
                    seen.add(name)
                    entries.append(self._ephemeral[name])
        return entries

    def _depends_on(self, entry: Json) -> tuple[str, ...]:
        names = (name for one in self._with_inlined(entry) for name in one.get("depends_on", {}).get("nodes", ()))
        return tuple(name for name in dict.fromkeys(names) if name not in self._ephemeral)

    def _calls(self, entry: Json, functions: re.Pattern[str]) -> bool:
        """Tell whether a node's Jinja calls one of some functions, itself or through a macro."""
        if functions not in self._callers:
            macros = self._manifest.get("macros", {})
            calls = {name: macro.get("depends_on", {}).get("macros", ()) for name, macro in macros.items()}
            found = {name for name, macro in macros.items() if functions.search(macro["macro_sql"])}
            while more := {name for name, called in calls.items() if not found.isdisjoint(called)} - found:
                found |= more
            self._callers[functions] = found
        return any(
            functions.search(one.get("raw_code") or "")
            or not self._callers[functions].isdisjoint(one.get("depends_on", {}).get("macros", ()))
            for one in self._with_inlined(entry)
        )

    def _jinja_digest(self, entry: Json) -> str:
        """Return a digest of all the Jinja that a node's SQL is made from."""
        parts, seen = self._with_inlined(entry), set()
        for part in parts:  # The list grows as it is walked.
            names = [name for name in part.get("depends_on", {}).get("macros", ()) if name not in seen]
            seen.update(names)
            parts += [self._manifest["macros"][name] for name in names if name in self._manifest["macros"]]
        texts = sorted(part.get("raw_code") or part.get("macro_sql", "") for part in parts)
        return hashlib.sha256(repr(texts).encode()).hexdigest()

    def _seed_columns(self, entry: Json) -> tuple[sql.Column, ...]:
        """Read a seed's header. The result is empty if the file is not at hand."""
        config = entry.get("config", {})
        for folder in (self._folder, Path(entry.get("root_path") or self._folder)):
            try:
                with (folder / entry["original_file_path"]).open(encoding="utf-8-sig", newline="") as stream:
                    header = next(csv.reader(stream, delimiter=config.get("delimiter") or ","), [])
            except (OSError, UnicodeError, csv.Error):
                continue
            return tuple(sql.Column(name.strip(), (config.get("column_types") or {}).get(name)) for name in header)
        return ()


def _place(entry: Json) -> Place:
    return Place(entry["database"], entry["schema"], entry.get("alias") or entry["name"])


def _configured_place(entry: Json) -> tuple[str | None, str | None, str | None]:
    config = {**entry.get("config", {}), **(entry.get("unrendered_config") or {})}
    return (
        config.get("target_database") or config.get("database") or config.get("project"),
        config.get("target_schema") or config.get("schema") or config.get("dataset"),
        config.get("alias"),
    )


def _on_schema_change(kind: str, config: Json) -> OnSchemaChange:
    if kind == "snapshot":
        return OnSchemaChange.APPEND
    if config.get("materialized") != "incremental" or config.get("full_refresh"):
        return OnSchemaChange.REPLACE
    return _INCREMENTAL.get(config.get("on_schema_change", ""), OnSchemaChange.IGNORE)


def _required_columns(kind: str, config: Json) -> tuple[str, ...]:
    if config.get("materialized") == "view" or kind == "test":
        return ()
    values = [(config.get("partition_by") or {}).get("field"), config.get("cluster_by")]
    if kind == "snapshot" or config.get("materialized") == "incremental":
        values += [config.get("unique_key"), config.get("updated_at")]
        values += [config["check_cols"]] if isinstance(config.get("check_cols"), list) else []
    names = (name for value in values for name in (value if isinstance(value, list) else [value]))
    return tuple(name for name in names if isinstance(name, str) and name.isidentifier() and name[0] != "_")


def _snapshot_columns(kind: str, config: Json) -> tuple[sql.Column, ...]:
    if kind != "snapshot":
        return ()
    renamed = config.get("snapshot_meta_column_names") or {}
    columns = _SNAPSHOT_COLUMNS | ({"dbt_is_deleted": "STRING"} if config.get("hard_deletes") == "new_record" else {})
    return tuple(sql.Column(renamed.get(name) or name, column_type) for name, column_type in columns.items())


def _contacts(owner: object) -> tuple[str, ...]:
    """Return an owner's e-mail addresses, or else its name."""
    if isinstance(owner, Mapping):
        return _contacts(owner.get("email") or owner.get("name"))
    return tuple(map(str, owner)) if isinstance(owner, list) else (str(owner),) if owner else ()
