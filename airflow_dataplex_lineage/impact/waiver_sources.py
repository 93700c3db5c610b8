"""Reads waivers from arguments, local files, ``gs://`` URLs and the Airflow Variable."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage._airflow import variables
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.errors import InputError, ServiceError, suggest
from airflow_dataplex_lineage.impact.result import WAIVERS_VARIABLE
from airflow_dataplex_lineage.impact.waivers import AcceptedUnknown, LoadedWaivers, Waiver
from airflow_dataplex_lineage.settings import sources
from airflow_dataplex_lineage.storage import open_parent

_KEYS = ("consumer", "reason", "expires", "target")
_ACCEPT_KEYS = ("accept", "reason", "expires", "target", "task")
_MAX_BYTES = 1_000_000
_MAX_NESTING = 8
_READ_SECONDS = 20

Entries = list[Waiver | AcceptedUnknown]


def load_all_waivers(connection: ApiSession) -> LoadedWaivers:
    """Read the ``waivers`` setting and the Variable.

    A bucket that does not answer or a Variable with a mistake gives no waivers, which makes an audit only stricter.

    :raises InputError: A file in the setting is missing, or has a mistake.
    """
    loaded = LoadedWaivers()
    for item in connection.settings.waivers:
        try:
            loaded.entries += _from_bucket(item, connection) if is_url(item) else load_waivers([item])
        except ServiceError as error:
            loaded.problems.append(f"The waivers in {item} were not used. {error}")
    try:
        text = variables.read(WAIVERS_VARIABLE, sources.has_variable_store)
        loaded.entries += parse_waivers((text or "").encode(errors="replace"), "It")
    except InputError as error:
        loaded.problems.append(f"No waiver in the Airflow Variable {WAIVERS_VARIABLE} was used. {error}")
    return loaded


def is_url(item: object) -> bool:
    """Tell whether an item of the ``waivers`` setting is a URL, which is read afresh by every audit."""
    return isinstance(item, str) and "://" in item


def load_waivers(given: Iterable[object]) -> Entries:
    """Read waivers given as objects, as mappings of the same keys, or as paths of local files."""
    entries: Entries = []
    for item in given:
        if isinstance(item, str | os.PathLike):
            entries += _from_file(Path(item))
        else:
            entries.append(item if isinstance(item, Waiver | AcceptedUnknown) else _from_mapping(item))
    return entries


def parse_waivers(content: bytes, origin: str) -> Entries:
    """Read YAML or JSON. One mistake refuses it all, since a misplaced line can widen the waiver before it.

    :param origin: Starts each error message.
    """
    if len(content) > _MAX_BYTES:
        raise InputError(f"{origin} is larger than 1 MB. Use globs, or delete the waivers that have expired.")
    entries = []
    for place, pairs in _json_items(content) or _yaml_items(content, origin):
        try:
            entries.append(_from_mapping(_text_fields(pairs)))
        except InputError as error:
            raise InputError(f"{origin} has a mistake in {place}: {error}") from None
    return entries


def _from_file(path: Path) -> Entries:
    try:
        with path.open("rb") as file:
            return parse_waivers(file.read(_MAX_BYTES + 1), f"The waiver file {path}")
    except OSError as error:
        raise InputError(f"Cannot read the waiver file {path}: {error.strerror}. Give its full path.") from error


def _from_bucket(url: str, connection: ApiSession) -> Entries:
    storage, name = open_parent(url, connection, setting="waivers")
    content = storage.read(name, Deadline(_READ_SECONDS)) if name else None
    if content is None:
        raise InputError(f"There is no waiver file at {url}. Upload it, or correct waivers.")
    return parse_waivers(content, f"The waiver file {url}")


def _from_mapping(item: object) -> Waiver | AcceptedUnknown:
    if not isinstance(item, Mapping):
        raise InputError(f"A waiver has the keys consumer, reason and expires; {str(item)[:100]!r} is not one.")
    fields: dict[str, Any] = {
        str(key).strip().lower(): value.strip() if isinstance(value, str) else value for key, value in item.items()
    }
    keys = _ACCEPT_KEYS if "accept" in fields else _KEYS
    for key in fields.keys() - keys:
        if key in (*_KEYS, *_ACCEPT_KEYS):
            raise InputError(f"{key!r} does not go with {keys[0]!r}. Start each waiver with a dash.")
        raise InputError(f"A waiver has no key {key!r}. {suggest(key, [*_KEYS, 'accept', 'task'])}")
    for key in keys[:3]:
        if not fields.get(key):
            raise InputError(f"A waiver needs a consumer (or 'accept: unknown'), a reason and an expiry. Add {key!r}.")
    if "accept" not in fields:
        return Waiver(**fields)
    if str(fields.pop("accept")).lower() != "unknown":
        raise InputError("Only 'accept: unknown' can be written. To get past 'blocked', waive each consumer.")
    return AcceptedUnknown(**fields)


def _text_fields(pairs: object) -> dict[str, str | None]:
    if not isinstance(pairs, tuple):
        raise InputError("A waiver has the keys consumer, reason and expires, each followed by a colon and a space.")
    fields: dict[str, str | None] = {}
    for key, value in pairs:
        if not (isinstance(key, str) and isinstance(value, str | None)):
            raise InputError("Each key of a waiver takes one plain value. Write one waiver for each consumer.")
        if key.strip().lower() in fields:
            raise InputError(f"{key!r} is given twice. Start each waiver with a dash.")
        fields[key.strip().lower()] = value
    return fields


def _json_items(content: bytes) -> list[tuple[str, object]]:
    """Return each waiver's place and its pairs, if this is JSON. YAML's parsers refuse some of JSON's escapes."""
    try:
        document = json.loads(content, object_pairs_hook=tuple, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        return []
    if isinstance(document, tuple) and [key.lower() for key, _ in document] == ["waivers"]:
        document = document[0][1]
    items = document if isinstance(document, list) else [document]
    return [(f"waiver {number}", item) for number, item in enumerate(items, 1)]


def _yaml_items(content: bytes, origin: str) -> Iterator[tuple[str, object]]:
    """Yield each waiver's place and its pairs. Nodes know their lines, and keep `no` and dates as they were typed."""
    if not content.strip():
        return
    import yaml

    loader = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
    try:
        depth = 0
        for event in yaml.parse(content, loader):  # libyaml would overflow its stack on deep nesting.
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_NESTING:
                raise InputError(f"{origin} is nested more than {_MAX_NESTING} deep. Write a flat list of waivers.")
        documents = list(yaml.compose_all(content, loader))
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin} is not text in the UTF-8 encoding. Save it as UTF-8.") from error
    except yaml.MarkedYAMLError as error:
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = "Indent with spaces, put an ordinary space after each colon, and put a glob in quotes."
        raise InputError(f"{origin} is not YAML{line}: {error.problem}. {remedy}") from error
    for top in documents:
        if isinstance(top, yaml.MappingNode) and [str(key.value).lower() for key, _ in top.value] == ["waivers"]:
            top = top.value[0][1]
        for node in top.value if isinstance(top, yaml.SequenceNode) else [top] * (top.value != ""):
            is_mapping = isinstance(node, yaml.MappingNode)
            pairs = tuple((key.value, value.value) for key, value in node.value) if is_mapping else None
            yield f"line {node.start_mark.line + 1}", pairs
