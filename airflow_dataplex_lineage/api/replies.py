"""Checks that a reply has the shape that its method promises.

A gateway or a proxy can answer HTTP 200 with an error or a login page. Read leniently, that looks like "nothing found"
or "accepted", so every reply goes through here first.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from typing import Any

#: What reading a reply of the wrong shape can raise.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def checked(value: object, fields: Mapping[str, type], required: Collection[str] = ()) -> dict[str, Any]:
    """Return ``value`` if it is a JSON object of the expected message. Otherwise raise ``ValueError``.

    Google leaves out empty fields, so ``{}`` is valid unless some are ``required``. It may add new fields, so unknown
    ones are allowed beside a known one. On their own, as in ``{"message": "Forbidden"}``, they are not.

    :param fields: The JSON type of each field of the message.
    """
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    if "error" in value and "error" not in fields:
        raise ValueError(f"it holds the error {json.dumps(value['error'])[:200]}")
    if value and fields.keys().isdisjoint(value):
        raise ValueError(f"it has none of the fields {', '.join(fields)}")
    for name, kind in fields.items():
        if name in value and not isinstance(value[name], kind):
            raise ValueError(f"its field {name} has the wrong type")
    for name in required:
        if not value.get(name):
            raise ValueError(f"it lacks the field {name}")
    return value


def parse(body: bytes) -> Any:
    """Decode a reply's JSON, or raise ``ValueError``."""
    try:
        return json.loads(body)
    except ValueError:
        raise ValueError("it is not JSON, or was cut short" if body.strip() else "it is empty") from None


def describe(error: Exception) -> str:
    """Say why a reply could not be read, given one of the :data:`MALFORMED` errors."""
    return str(error)[:300] if isinstance(error, ValueError) else f"its content is malformed ({error!r:.100})"
