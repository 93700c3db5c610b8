"""Converts a column name to the service's field path, which has one part for each level of nesting."""

from __future__ import annotations

import hashlib

MAX_FIELD_DEPTH = 20
MAX_FIELD_LENGTH = 500


def field_path(column: str) -> tuple[str, ...]:
    """Split a column at its dots. Publishing and searching both use this, so their paths match.

    A name with an empty part, such as a BI tool's ``No.``, stays whole. A part that is too long ends in a digest.
    """
    parts = column.replace("`", "").split(".")
    if len(parts) > MAX_FIELD_DEPTH or not all(parts):
        parts = [column]
    return tuple(part if len(part) <= MAX_FIELD_LENGTH else _shortened(part) for part in parts)


def _shortened(part: str) -> str:
    return f"{part[:400]}-{hashlib.sha256(part.encode(errors='replace')).hexdigest()[:32]}"
