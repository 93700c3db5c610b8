"""Finds SQL, tables and files among the arguments of an operator or of a call, by their names and values.

No class is listed. ``source_project_dataset_table``, ``destinationTable`` and ``table_name`` all end in a word for a
table; ``dataset_id`` beside one completes it; and ``destination`` or a verb such as ``Delete`` says what is done to it.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from airflow_dataplex_lineage.evidence.dags.model import Action, Defaults, Part, Sql, TableArgument, Text, Uri
from airflow_dataplex_lineage.evidence.dags.placeholders import UNKNOWN

_SQL_KEY = re.compile(r"(?:^|_)(?:sql\d?|query|queries|statements?|preoperator|postoperator)$")
_TABLE_KEY = re.compile(r"(.*?)(?:project_)?(?:dataset_)?(?:table|view|routine)(?:s|_ids?|_names?|_ref|_reference)?")
_OBJECT_KEY = re.compile(r"(.*?)(?:objects?|object_name|prefix|blob|dst|filename)")
_OUTPUT = re.compile(r"dest|target|output|sink|dst")
_INPUT = re.compile(r"source|input|schema_object")
_NAME = re.compile(r"[\w`\"$*:@.-]+")
_LOOKS_LIKE_SQL = re.compile(
    r"(?:\s|\(|--[^\n]*+|#[^\n]*+|/\*.*?\*/)*+(?:select\s.*\bfrom\s|with\s.*\bselect\s|insert\s+into\s|merge\s.*\busing\s"
    r"|update\s.*\bset\s|delete\s+from\s|(?:create|drop|alter|truncate)\s[\w\s]{0,30}?\b(?:table|view)\s|declare\s.*;"
    r"|begin\b.*;|call\s+\S+\()",
    re.IGNORECASE | re.DOTALL,
)
# What the first verb in the name of a class or method does to a table or file that is neither source nor destination.
_VERBS = {
    **dict.fromkeys(("delete", "drop", "remove", "purge", "cleanup"), Action.REMOVES),
    **dict.fromkeys(("create", "upsert"), Action.ENSURES),
    **dict.fromkeys(("insert", "update", "load", "append", "truncate", "upload", "write"), Action.WRITES),
    **dict.fromkeys(("sensor", "exists"), Action.WAITS),
}
# They complete or describe another argument, and name nothing themselves.
_COMPLETES = re.compile(
    r"conn_id$|(?:project|dataset)(?:_id)?$|bucket(?:_name)?$|^(?:schema|database|labels)$|descript"
)


def looks_like_sql(text: str) -> bool:
    """Tell whether a text begins as a SQL statement does."""
    return _LOOKS_LIKE_SQL.match(text[:20_000]) is not None


def read_arguments(arguments: Mapping[str, Any], title: str, defaults: Defaults | None = None) -> list[Part]:
    """List what rendered arguments name, with what is read before what is written.

    :param title: The name of the class or method that takes them, such as ``GCSToBigQueryOperator``.
    :param defaults: Those of the hook or client, for a method.
    """
    top = _snake_keys(arguments)
    parts = list(_Arguments(top, title, defaults).read(top, ""))
    return sorted(parts, key=lambda part: isinstance(part, TableArgument | Uri) and not part.action.needs_table)


def strings_in(value: Any) -> Iterator[str]:
    """Yield the strings of nested lists and dictionaries, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from strings_in([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from strings_in(item)


@functools.lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    """Turn ``destinationTable`` into ``destination_table``, and ``GCSToBigQuery`` into ``gcs_to_big_query``."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower().strip("_")


def _snake_keys(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return {snake_case(str(key)): value for key, value in mapping.items() if value is not None}


def _first(mapping: Mapping[str, Any], *keys: str) -> str | None:
    return next((mapping[key] for key in keys if isinstance(mapping.get(key), str) and mapping[key]), None)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


class _Arguments:
    """The arguments of one operator or call."""

    def __init__(self, top: dict[str, Any], title: str, defaults: Defaults | None) -> None:
        self._top, self._given = top, defaults
        self._title = snake_case(title)
        source, to, destination = self._title.partition("_to_")
        self._sides = (source, destination) if to else (source, source)
        self._is_transfer = bool(to)
        self._verb = next((_VERBS[word] for word in self._title.split("_") if word in _VERBS), Action.READS)

    def read(self, group: dict[str, Any], path: str) -> Iterator[Part]:
        """Read one dictionary. ``path`` is the keys that lead to it."""
        for key, value in group.items():
            for item in _listed(value):
                if isinstance(item, Mapping):
                    yield from self._dictionary(group, key, item, path)
                elif isinstance(item, str) and item:
                    yield from self._string(group, key, item, path)
                else:
                    yield from map(Text, strings_in(item))

    def _dictionary(self, group: dict[str, Any], key: str, item: Mapping[str, Any], path: str) -> Iterator[Part]:
        inner = _snake_keys(item)
        if _TABLE_KEY.fullmatch(key) and (name := _first(inner, "table_id", "routine_id")):
            dataset = _first(inner, "dataset_id") or _first(self._top, "dataset_id") or UNKNOWN
            name = ".".join(filter(None, (_first(inner, "project_id"), dataset, name)))
            yield self._table(group, f"{path} {key}", name, in_bigquery=True)
        elif key not in ("labels", "schema", "schema_fields", "default_dataset"):
            yield from (Text(name) for name in item if isinstance(name, str) and "." in name)
            yield from self.read(inner, f"{path} {key}")

    def _string(self, group: dict[str, Any], key: str, text: str, path: str) -> Iterator[Part]:
        where = f"{path} {key}"
        # A whole job that is still text, as when it comes from an XCom, may hold any SQL.
        if _SQL_KEY.search(key) or looks_like_sql(text) or key in ("configuration", "load", "copy", "extract"):
            yield self._sql(group, key, text)
        elif text.startswith("gs://") and not any(map(str.isspace, text)):
            yield Uri(text, self._file_action(where, "gcs"))
        elif (table := _TABLE_KEY.fullmatch(key)) and _NAME.fullmatch(text):
            if not any(text in sql for sql in strings_in(group.get("sql"))):  # A check builds its SQL from its table.
                yield self._named_table(group, where, table[1], text)
        elif (file := _OBJECT_KEY.fullmatch(key)) and (bucket := self._bucket(group, key, file[1])):
            is_prefix = key.endswith("prefix") or text.endswith("/")
            yield Uri(f"gs://{bucket}/{text.replace('{}', '*')}{'*' * is_prefix}", self._file_action(where, "gcs"))
        elif key == "routine_id" or not _COMPLETES.search(key):
            yield Text(text)

    def _sql(self, group: dict[str, Any], key: str, text: str) -> Sql:
        defaults = self._defaults(is_output=key.endswith("operator"))
        dataset = group.get("default_dataset") or group.get("dataset_id")
        if isinstance(dataset, Mapping):
            parts = _snake_keys(dataset)
            dataset = ".".join(filter(None, (_first(parts, "project_id"), _first(parts, "dataset_id"))))
        return Sql(text, defaults._replace(schema=dataset) if dataset and isinstance(dataset, str) else defaults)

    def _named_table(self, group: dict[str, Any], where: str, prefix: str, name: str) -> TableArgument:
        is_target = self._is_transfer and _OUTPUT.search(
            prefix
        )  # The plain `dataset_id` of a transfer is its source's.
        prefixes = [prefix] if is_target else [prefix, ""]
        dataset = _first(group, *(f"{one}dataset{end}" for one in prefixes for end in ("_id", "", "_name")))
        if dataset and "." not in name:
            project = None if "." in dataset else _first(group, f"{prefix}table_project_id", f"{prefix}project_id")
            name = ".".join(filter(None, (project, dataset, name)))
        return self._table(group, where, name, in_bigquery=bool(dataset) or "dataset" in where)

    def _table(self, group: dict[str, Any], where: str, name: str, *, in_bigquery: bool) -> TableArgument:
        is_output = bool(_OUTPUT.search(where))
        defaults = self._defaults(is_output=is_output, in_bigquery=in_bigquery)
        if is_output or "if_exists" in group:
            action = self._write_action(group, name, defaults)
        else:
            action = Action.READS if self._is_transfer or _INPUT.search(where) else self._verb
        if action is Action.REMOVES and "$" in name:  # One partition goes, and the table must be there.
            action = Action.WRITES
        if action in (Action.READS, Action.WAITS, Action.REMOVES):
            fields = group.get("selected_fields")
            selected = re.findall(r"[\w.]+", " ".join(strings_in(fields))) if fields else None
            return TableArgument(name, action, defaults, None if selected is None else tuple(selected))
        text = _first(group, "query", "sql")
        query = self._sql(group, "query", text) if text else None
        fields = self._schema_fields(group)
        columns = tuple(_columns(fields, "")) or None
        return TableArgument(name, action, defaults, columns, json.dumps(fields, default=str) if columns else "", query)

    def _write_action(self, group: dict[str, Any], name: str, defaults: Defaults) -> Action:
        write = str(group.get("write_disposition") or group.get("if_exists") or "").lower()
        if str(group.get("create_disposition")).lower() == "create_never":
            return Action.WRITES
        if write in ("write_truncate", "write_empty", "replace", "fail") and "$" not in name:
            return Action.CREATES
        return Action.ENSURES if defaults.is_bigquery or "if_exists" in group else Action.WRITES

    def _schema_fields(self, group: dict[str, Any]) -> Any:
        """Return the fields of a schema that is given beside a table."""
        resource = self._top.get("table_resource")
        schema = group.get("schema_fields") or group.get("schema")
        schema = schema or (resource.get("schema") if isinstance(resource, Mapping) else None)
        return schema.get("fields") if isinstance(schema, Mapping) else schema

    def _bucket(self, group: dict[str, Any], key: str, prefix: str) -> str | None:
        if key == "filename" and "gcs" not in self._sides[1].split("_"):  # A local file.
            return None
        bucket = _first(group, f"{key}_bucket", f"{prefix}bucket", "bucket", "bucket_name", "source_bucket")
        return bucket and bucket.removeprefix("gs://").strip("/")

    def _file_action(self, where: str, system: str) -> Action:
        if _INPUT.search(where):
            return Action.READS
        if _OUTPUT.search(where) or (self._is_transfer and system in self._sides[1].split("_")):
            return Action.CREATES
        return Action.CREATES if self._verb in (Action.WRITES, Action.ENSURES) else self._verb

    def _defaults(self, *, is_output: bool, in_bigquery: bool = False) -> Defaults:
        top = self._top
        project = _first(top, "project_id", "project")
        if self._given:
            if self._given.is_bigquery or in_bigquery:
                return self._given._replace(is_bigquery=True, database=project or self._given.database)
            return self._given._replace(schema=_first(top, "schema") or self._given.schema)
        if in_bigquery or "big_query" in self._sides[is_output]:
            return Defaults(_first(top, "gcp_conn_id", "conn_id"), True, project)
        others = [key for key in top if key.endswith("conn_id") and not re.match("gcp|google|aws|slack", key)]
        conn_id = _first(top, "destination_conn_id" if is_output else "source_conn_id", "conn_id", *others)
        hook = top["hook_params"] if isinstance(top.get("hook_params"), Mapping) else {}
        database = _first(top, "database") or _first(hook, "database", "schema")
        path = re.search(r"search_path=([\w,]+)", str(hook.get("options")))
        schema = path[1] if path else _first(top, "schema")
        return Defaults(conn_id or _first(top, "gcp_conn_id"), False, database, schema)


def _columns(fields: Any, parent: str) -> Iterator[str]:
    for field in fields if isinstance(fields, list | tuple) else ():
        if isinstance(field, Mapping) and isinstance(field.get("name"), str):
            yield (path := parent + field["name"])
            yield from _columns(field.get("fields"), f"{path}.")
