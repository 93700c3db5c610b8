"""Google's conventions for JSON over HTTP: errors, messages, timestamps and field masks."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

Json = dict[str, Any]
Reader = Callable[[Any], Any]

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[+-]\d\d:\d\d)")


class ApiError(Exception):
    """A call that ends in an error status. A ``reason`` and its metadata become the ``ErrorInfo``."""

    def __init__(self, message: str, status: int = 400, reason: str = "", **metadata: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.metadata = metadata

    def body(self) -> Json:
        error = {"code": self.status, "message": str(self), "status": _STATUS_NAMES.get(self.status, "UNKNOWN")}
        if self.reason:
            info = {"reason": self.reason, "domain": "googleapis.com"}
            metadata = {"service": "datalineage.googleapis.com", **self.metadata}
            error["details"] = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", **info, "metadata": metadata}]
        return {"error": error}


def require(condition: object, message: str) -> None:
    """Refuse the call as ``INVALID_ARGUMENT`` unless the condition holds."""
    if not condition:
        raise ApiError(message)


encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def decode(body: bytes) -> Json:
    """Read a request's body, which must be a JSON object or empty."""
    try:
        return struct(json.loads(body.decode() or "{}", parse_constant=int))  # `int` refuses NaN, as Google does.
    except (ValueError, RecursionError) as error:
        raise ApiError(f"Invalid JSON payload received. {error}") from None


def camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def format_time(moment: datetime) -> str:
    """Write a time in UTC at a fixed width, so that times compare as text."""
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


# Readers. Each checks one JSON value and returns it in the form that is stored.


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ApiError("Expected a string.")
    return value


def struct(value: Any) -> Json:
    if not isinstance(value, dict):
        raise ApiError("Expected an object.")
    return value


def count(value: Any) -> int:
    require(re.fullmatch(r"[0-9]{1,10}", str(value)), "Expected a whole number that is not negative.")
    return int(value)


def flag(value: Any) -> bool:
    require(value in ("true", "false"), "Expected true or false.")
    return bool(value == "true")


def timestamp(value: Any) -> str:
    require(_RFC_3339.fullmatch(text(value)), f"{value[:50]!r} is not an RFC 3339 time with a zone.")
    try:
        return format_time(datetime.fromisoformat(value))
    except (ValueError, OverflowError) as error:
        raise ApiError(f"{value!r} is not a time: {error}.") from None


def enum(numbers: Mapping[str, int]) -> Reader:
    """Read an enum, given by name or by number, as its name."""
    names: dict[object, str] = {key: name for name, number in numbers.items() for key in (name, number)}

    def read(value: Any) -> str:
        if not isinstance(value, str | int) or value not in names:
            raise ApiError(f"Expected one of {', '.join(numbers)}.")
        return names[value]

    return read


def repeated(item: Reader, most: int | None = None) -> Reader:
    def read(value: Any) -> list[Any]:
        if not isinstance(value, list):
            raise ApiError("Expected a list.")
        if most is not None and len(value) > most:
            raise ApiError(f"At most {most} items are allowed, and there are {len(value)}.")
        return [item(each) for each in value]

    return read


def message(*required: str, **readers: Reader) -> Reader:
    """Read a protocol buffer message: keys come in snake or camel case and leave in camel case, and no other may come.

    :param required: The fields that must be present and not empty.
    """
    fields = {key: (camel(name), reader) for name, reader in readers.items() for key in (name, camel(name))}
    return _object(fields, [camel(name) for name in required], strict=True)


def open_object(*required: str, **readers: Reader) -> Reader:
    """Read the keys that are spelled exactly like this, and skip the rest."""
    return _object({name: (name, reader) for name, reader in readers.items()}, required, strict=False)


def _object(fields: Mapping[str, tuple[str, Reader]], required: Sequence[str], strict: bool) -> Reader:
    def read(value: Any) -> Json:
        result = {}
        for key, given in struct(value).items():
            if key not in fields:
                if strict:
                    raise ApiError(f'Unknown name "{key[:100]}": Cannot find field.')
            elif given is not None:
                name, reader = fields[key]
                try:
                    result[name] = reader(given)
                except ApiError as error:
                    raise ApiError(f"{name}: {error}") from None
        for name in required:
            if not result.get(name):
                raise ApiError(f"The field {name} is required.")
        return result

    return read


def parse_mask(mask: str) -> list[tuple[str, ...]]:
    """Read a field mask, such as ``links.depth,unreachable`` or ``links(source,target/field)``, as paths."""
    paths: list[tuple[str, ...]] = []
    prefixes: list[tuple[str, ...]] = [()]
    for word, mark in re.findall(r"([^(),]*)([(),]|$)", mask.replace(" ", "")):
        path = (*prefixes[-1], *(part for part in re.split(r"[./]", camel(word)) if part != "*"))
        if mark == "(":
            prefixes.append(path)
        elif word:
            paths.append(path)
        if mark == ")":
            prefixes.pop()
            require(prefixes, "The field mask has unbalanced brackets.")
    require(len(prefixes) == 1, "The field mask has unbalanced brackets.")
    return paths


def apply_mask(value: Any, paths: list[tuple[str, ...]]) -> Any:
    """Keep only the fields on these paths. No paths keep everything."""
    if not paths or () in paths:
        return value
    if isinstance(value, list):
        return [apply_mask(item, paths) for item in value]
    if not isinstance(value, dict):
        return value
    inner = {key: [path[1:] for path in paths if path[0] == key] for key in value}
    return {key: apply_mask(value[key], rest) for key, rest in inner.items() if rest}
