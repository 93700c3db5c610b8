"""Reads the output of ``dataform compile --json``."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.projects.model import Node, OnSchemaChange, Place, Project

Json = Mapping[str, Any]

_KINDS = {"tables": "model", "operations": "operation", "assertions": "assertion", "declarations": "source"}
_INCREMENTAL = {"FAIL": OnSchemaChange.FAIL, "EXTEND": OnSchemaChange.APPEND, "SYNCHRONIZE": OnSchemaChange.SYNC}


def read_graph(graph: Json, file: str, folder: Path) -> Project:
    """Read a compiled graph. ``folder`` is the project's own."""
    if errors := (graph.get("graphErrors") or {}).get("compilationErrors"):
        first = f"{errors[0].get('fileName', 'a file')}: {str(errors[0].get('message')).splitlines()[0][:200]}"
        raise InputError(
            f"{file} is only partly compiled: it records {len(errors):,} compilation errors, such as {first}. "
            "Fix them, and run `dataform compile --json` again."
        )
    config = graph["projectConfig"]
    if (warehouse := config.get("warehouse", "bigquery")) != "bigquery":
        raise InputError(
            f"{file} was compiled for {warehouse}, and only BigQuery projects can be read. "
            "Run `dataform compile --json` in a BigQuery project."
        )
    actions = [(kind, action) for key, kind in _KINDS.items() for action in graph.get(key, ())]
    ids = {_place(action["target"], config): _id(action, config) for _, action in actions}
    nodes = [_node(kind, action, config, ids, folder) for kind, action in actions]
    return Project("dataform", config.get("defaultSchema") or "project", file, {node.id: node for node in nodes})


def _place(target: Json, config: Json) -> Place:
    return Place(target.get("database") or config["defaultDatabase"], target["schema"], target["name"])


def _configured_place(action: Json, config: Json) -> tuple[str | None, str, str]:
    """The canonical target has no schema suffix or table prefix, but it does follow ``--default-database``."""
    project, dataset, table = _place(action.get("canonicalTarget") or action["target"], config)
    return None if project == config.get("defaultDatabase") else project, dataset, table


def _id(action: Json, config: Json) -> str:
    return ".".join(filter(None, _configured_place(action, config)))


def _node(kind: str, action: Json, config: Json, ids: Mapping[Place, str], folder: Path) -> Node:
    is_incremental = action.get("type") == "incremental"
    keys = [*action.get("uniqueKey", ()), *action.get("bigquery", {}).get("clusterBy", ())]
    keys.append(action.get("bigquery", {}).get("partitionBy", "").partition("(")[2].partition(",")[0].rstrip(") "))
    scripts = ("incrementalPreOps", "incrementalPostOps") if is_incremental else ("preOps", "postOps", "queries")
    inputs = (_place(target, config) for target in action.get("dependencyTargets", ()))
    policy = _INCREMENTAL.get(action.get("onSchemaChange", ""), OnSchemaChange.IGNORE)
    return Node(
        _id(action, config),
        kind,
        _configured_place(action, config)[2],
        _place(action["target"], config) if kind != "operation" or action.get("hasOutput") else None,
        _configured_place(action, config),
        query=(is_incremental and action.get("incrementalQuery")) or action.get("query"),
        scripts=tuple(script for key in scripts for script in action.get(key, ())),
        depends_on=tuple(ids[place] for place in inputs if place in ids),
        is_view=action.get("type") == "view" and not action.get("materialized"),
        on_schema_change=policy if is_incremental else OnSchemaChange.REPLACE,
        is_disabled=bool(action.get("disabled")),
        required_columns=tuple(key for key in keys if key.isidentifier() and key[0] != "_"),
        file=(folder / action["fileName"]).as_posix() if action.get("fileName") else "",
    )
