"""The switches that make the emulator misbehave."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from airflow_dataplex_lineage.errors import InputError, suggest

_CHOICES = {
    "disabled_reason": ("", "SERVICE_DISABLED", "LINEAGE_INGESTION_DISABLED"),
    "retention_from": ("arrival", "event"),
}


def _about(text: str) -> dict[str, str]:
    return {"help": text}


@dataclasses.dataclass(slots=True)
class Faults:
    """How the emulator misbehaves. A change takes effect at once, and a wrong value raises ``InputError``."""

    error_rate: float = dataclasses.field(default=0.0, metadata=_about("share of calls that fail, 0 to 1"))
    error_status: int = dataclasses.field(default=503, metadata=_about("HTTP status of those failures"))
    lost_reply_rate: float = dataclasses.field(
        default=0.0, metadata=_about("share of calls that are applied, but whose connection is then cut")
    )
    latency: float = dataclasses.field(default=0.0, metadata=_about("seconds added to every call"))
    hang: bool = dataclasses.field(default=False, metadata=_about("accept calls and do not answer"))
    quota: bool = dataclasses.field(default=False, metadata=_about("enforce Google's per-minute quotas"))
    quota_per_minute: int | None = dataclasses.field(
        default=None, metadata=_about("enforce this quota on every kind of call")
    )
    denied_projects: set[str] = dataclasses.field(
        default_factory=set, metadata=_about("projects that answer 403, and whose links searches leave out")
    )
    denied_methods: set[str] = dataclasses.field(
        default_factory=set, metadata=_about("methods that answer 403, such as SearchLinks")
    )
    disabled_reason: str = dataclasses.field(
        default="", metadata=_about("answer 403 with SERVICE_DISABLED or LINEAGE_INGESTION_DISABLED")
    )
    unreachable_locations: set[str] = dataclasses.field(
        default_factory=set, metadata=_about("locations that answer 503, and that a stream lists as unreachable")
    )
    index_lag: float = dataclasses.field(default=0.0, metadata=_about("seconds before a new link can be found"))
    no_streaming: bool = dataclasses.field(default=False, metadata=_about("answer 404 to the streaming search"))
    page_limit: int | None = dataclasses.field(
        default=None, metadata=_about("most items on a page; every third page, from the first, is empty")
    )
    broken_stream_rate: float = dataclasses.field(
        default=0.0, metadata=_about("share of streams that end early or with an error")
    )
    column_links: bool = dataclasses.field(
        default=True, metadata=_about("keep column links; when off, they are accepted and dropped")
    )
    refuse_column_links: bool = dataclasses.field(default=False, metadata=_about("answer 400 to a column link"))
    retention_from: str = dataclasses.field(
        default="arrival", metadata=_about("count a link's 30 days from its 'arrival' or its 'event' time")
    )
    seed: int = dataclasses.field(default=0, metadata=_about("seed for the rates"))

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, _checked(name, value))

    def update(self, changes: Mapping[str, Any]) -> None:
        """Apply all of the changes or, if one is wrong, none."""
        for name, value in {name: _checked(name, value) for name, value in changes.items()}.items():
            setattr(self, name, value)


_KINDS = {field.name: str(field.type) for field in dataclasses.fields(Faults)}
_RANGES = {"error_status": (400, 599), "page_limit": (1, 10**9), "seed": (-(2**64), 2**64)}
_RANGES |= {name: (0, 1) for name in _KINDS if name.endswith("_rate")}


def _checked(name: str, value: Any) -> Any:
    if name not in _KINDS:
        raise InputError(f"There is no fault named {name!r}. {suggest(name, _KINDS)}")
    kind = _KINDS[name]
    if kind == "set[str]":
        if isinstance(value, set | frozenset | list | tuple) and all(isinstance(item, str) for item in value):
            return set(value)
        valid, wanted = False, "a set or list of names"
    elif kind == "bool":
        valid, wanted = isinstance(value, bool), "true or false"
    elif kind == "str":
        valid, wanted = value in _CHOICES[name], f"one of {_CHOICES[name]}"
    else:
        least, most = _RANGES.get(name, (0, 10**9))
        is_number = isinstance(value, (int, float) if kind == "float" else int)
        valid = (is_number and least <= value <= most) or (value is None and kind.endswith("None"))
        wanted = f"a {'number' if kind == 'float' else 'whole number'} from {least:,} to {most:,}"
    if not valid:
        raise InputError(f"The fault {name} must be {wanted}, not {value!r}.")
    return value
