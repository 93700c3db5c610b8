"""Waivers: someone's word, with a reason and an expiry, that a consumer has been dealt with."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from airflow_dataplex_lineage.errors import InputError, suggest
from airflow_dataplex_lineage.impact.patterns import matcher
from airflow_dataplex_lineage.impact.result import WaiverUse

_KEYS = ("consumer", "reason", "expires", "target")
_MAX_FILE_BYTES = 1_000_000


@dataclass(frozen=True)
class Waiver:
    """Set aside a consumer, whatever is reached only through it, and the jobs that write it.

    :param consumer: A name in any accepted form, or a glob over whole names.
    :param reason: Why it no longer needs the target. It is shown in every report that uses the waiver.
    :param expires: The last day on which it counts (UTC), or the moment at which it stops.
    :param target: A name or glob. If given, the waiver holds only for audits of what matches it.
    """

    consumer: str
    reason: str
    expires: datetime | date | str
    target: str | None = None

    def __post_init__(self) -> None:
        for key in ("consumer", "reason", *(["target"] if self.target is not None else [])):
            value = getattr(self, key)
            if not isinstance(value, str) or not value.strip():
                raise InputError(f"A waiver's {key} must be text that is not empty, not {value!r}.")
        _ = self.ends

    @cached_property
    def ends(self) -> datetime:
        """The moment at which it stops counting."""
        when = _read_time(self.expires) if isinstance(self.expires, str) else self.expires
        if isinstance(when, datetime):
            return when if when.tzinfo else when.replace(tzinfo=UTC)
        if not isinstance(when, date):
            raise InputError(
                f"Cannot read the expiry {self.expires!r} of the waiver for {self.consumer}. "
                "Write it year first, such as 2027-03-31."
            )
        return datetime.combine(min(when, date.max - timedelta(days=1)), time(), UTC) + timedelta(days=1)

    def to_json(self) -> dict[str, str | None]:
        """Return a form that survives a trip to the triggerer."""
        return {
            "consumer": self.consumer,
            "reason": self.reason,
            "expires": self.ends.isoformat(),
            "target": self.target,
        }


def _read_time(text: str) -> datetime | date | None:
    """Read any spelling that can mean only one day."""
    from dateutil import parser

    # Under other assumptions, `01/02/2027` and a text with no year come out as another day.
    early, late = datetime(2001, 1, 1, 0, tzinfo=UTC), datetime(2002, 3, 3, 1, tzinfo=UTC)
    try:
        first = parser.parse(text, default=early)
        second = parser.parse(text, default=late, dayfirst=not text.strip()[:4].isdigit())
    except (ValueError, OverflowError):
        return None
    if first.date() != second.date():
        return None
    return first if first == second else first.date()


class Waivers:
    """The waivers of one audit, and a record of what each matched."""

    def __init__(self, waivers: Iterable[Waiver], project: str | None, now: datetime) -> None:
        self._now = now
        self._matches = {waiver: matcher([waiver.consumer], project) for waiver in waivers}
        self._applies = {waiver: matcher([waiver.target or "*"], project) for waiver in self._matches}
        self._matched: dict[Waiver, set[str]] = {}

    def scope(self, target: str) -> tuple[Waiver, ...]:
        """Return the waivers that are meant for a target."""
        return tuple(waiver for waiver, applies in self._applies.items() if applies(target))

    def reason(self, scope: Iterable[Waiver], consumer: str) -> str | None:
        """Return the reason of a waiver in force for this consumer, if there is one."""
        for waiver in scope:
            if self._matches[waiver](consumer):
                self._matched.setdefault(waiver, set()).add(consumer)
                if self._now < waiver.ends:
                    return waiver.reason
        return None

    def uses(self) -> list[WaiverUse]:
        """Return every waiver that matched, the expired ones too."""
        return [
            WaiverUse(waiver.consumer, waiver.reason, waiver.ends, tuple(sorted(names)), waiver.ends <= self._now)
            for waiver, names in self._matched.items()
        ]


def load_waivers(given: Iterable[object]) -> list[Waiver]:
    """Read waivers given as ``Waiver``, as mappings of the same keys, or as paths of YAML files."""
    waivers = []
    for item in given:
        if isinstance(item, str | os.PathLike):
            waivers += _from_file(Path(item))
        else:
            waivers.append(item if isinstance(item, Waiver) else _from_mapping(item))
    return waivers


def _from_mapping(item: object) -> Waiver:
    if not isinstance(item, Mapping):
        raise InputError(f"A waiver has the keys consumer, reason and expires; {str(item)[:100]!r} is not one.")
    fields: dict[str, Any] = {str(key).strip().lower(): value for key, value in item.items()}
    for key in fields.keys() - _KEYS:
        raise InputError(f"A waiver has no key {key!r}. {suggest(key, _KEYS)}")
    for key in _KEYS[:3]:
        if not fields.get(key):
            raise InputError(f"A waiver needs a consumer, a reason and an expiry. Add {key!r}.")
    return Waiver(**{key: value.strip() if isinstance(value, str) else value for key, value in fields.items()})


def _from_file(path: Path) -> list[Waiver]:
    import yaml

    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError(f"The waiver file {path} is larger than 1 MB. Use globs, or split it.")
        document = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except OSError as error:
        raise InputError(f"Cannot read the waiver file {path}: {error.strerror}. Give its full path.") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"The waiver file {path} is not in the UTF-8 encoding. Save it as UTF-8.") from error
    except (yaml.YAMLError, RecursionError) as error:
        remedy = "Indent with spaces, put an ordinary space after each colon, and put a glob in quotes."
        raise InputError(f"The waiver file {path} is not YAML: {error}\n{remedy}") from error
    # Nodes, not values: they know their lines, and keep `no` and `2027-03-31` as the text that was typed.
    if isinstance(document, yaml.MappingNode) and [str(key.value).lower() for key, _ in document.value] == ["waivers"]:
        document = document.value[0][1]
    if document is None or document.value == "":
        return []
    waivers = []
    for node in document.value if isinstance(document, yaml.SequenceNode) else [document]:
        try:
            waivers.append(_from_mapping(_text_fields(node.value) if isinstance(node, yaml.MappingNode) else "that"))
        except InputError as error:
            raise InputError(f"{path}, line {node.start_mark.line + 1}: {error}") from None
    return waivers


def _text_fields(pairs: Iterable[tuple[Any, Any]]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for key, value in pairs:
        if not (isinstance(key.value, str) and isinstance(value.value, str)):
            raise InputError("Each key of a waiver takes one plain value. Write one waiver for each consumer.")
        if key.value in fields:
            raise InputError(f"{key.value!r} is given twice. Start each waiver with a dash.")
        fields[key.value] = value.value
    return fields
