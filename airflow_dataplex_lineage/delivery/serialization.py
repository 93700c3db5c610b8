"""Reads values from an event, whether it is a dict or an OpenLineage object, and converts them to JSON."""

from __future__ import annotations

import contextlib
import datetime
import enum
import json
import math
import numbers
import os
import uuid
from collections.abc import Mapping
from typing import Any

# The service stores an event as a protobuf Struct, whose parser gives up at about 32 levels.
_MAX_DEPTH = 20
# A Struct's numbers are doubles.
_LARGEST_EXACT = 2**53


def get_path(value: Any, *path: str) -> Any:
    """Follow keys or attributes, and return ``None`` where one is missing."""
    for key in path:
        if value is None:
            break
        # Not `isinstance(value, Mapping)`: in a fresh fork, that first walks every mapping class that Airflow has.
        value = value.get(key) if hasattr(value, "keys") else getattr(value, key, None)
    return value


def as_list(value: object) -> list[Any]:
    """Return the items of a list, and none for anything else."""
    return list(value) if isinstance(value, list | tuple) else []


def as_mapping(value: Any) -> Mapping[Any, Any]:
    """Return a mapping as it is, and an empty one for anything else."""
    mapping: Mapping[Any, Any] = value if hasattr(value, "keys") else {}
    return mapping


def text(value: object) -> str:
    """Return a single value as text that UTF-8 can hold. A missing value, a list or an object gives ``""``."""
    if value is None or (type(value) is str and value.isascii()):  # Nearly every call.
        return value or ""
    simple = None if hasattr(value, "keys") or isinstance(value, list | tuple | set | frozenset) else to_json(value)
    return "" if simple is None or isinstance(simple, dict) else str(simple)


def encode(value: object) -> bytes:
    """Write plain values as one line of JSON. Equal values give equal bytes."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode()


def to_json(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Copy any value as JSON types. Every process gets the same copy, which request ids depend on."""
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if len(within) >= _MAX_DEPTH or id(value) in within:
        return "..."
    within = (*within, id(value))
    if fields := getattr(type(value), "__attrs_attrs__", None):
        value = {field.name: getattr(value, field.name, None) for field in fields}
    if isinstance(value, Mapping):
        return {text(key): to_json(item, within) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [to_json(item, within) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((to_json(item, within) for item in value), key=encode)
    return _scalar(value)


def _scalar(value: Any) -> object:
    if isinstance(value, numbers.Integral) and abs(int(value)) <= _LARGEST_EXACT:
        return int(value)
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, numbers.Number | uuid.UUID | datetime.timedelta | os.PathLike):
        with contextlib.suppress(ValueError):  # Python refuses to print a number of thousands of digits.
            return to_json(str(value))
    return f"<{type(value).__qualname__}>"  # Its repr could hold an address, or a secret.
