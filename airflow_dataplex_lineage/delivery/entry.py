"""One request on its way to the service, and its stored form: a line that describes it, then its body."""

from __future__ import annotations

import base64
import hashlib
import json
import uuid
import zlib
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.delivery.serialization import encode

FORMAT = 1
#: The kind of entry whose body is an OpenLineage run event.
RUN_EVENT = "run_event"
#: The kind whose body lists column links.
COLUMN_LINKS = "column_links"
SUFFIX = ".jsonl"
NO_LINKS = "nolinks"


class NewerFormatError(ValueError):
    """A newer release wrote this entry, and can still send it."""


class Entry(NamedTuple):
    """A request, with what the audit and the replay need to know of it without reading its body."""

    kind: str
    """Chooses the call that sends the body."""
    parent: str
    """``projects/P/locations/L``: an entry goes where it was meant to, whoever sends it."""
    time: str
    """The event's time, in UTC and ISO 8601."""
    run: str
    ends_run: bool
    process: str
    """The display name of the process that the service files it under."""
    sources: Sequence[str]
    targets: Sequence[str]
    """Its table links go from each FQN in ``sources`` to each one here."""
    body: bytes
    reason: str = ""
    """Why the service refused it."""

    @property
    def request_id(self) -> str:
        """A UUID made from the content, so that a resend is harmless."""
        return str(uuid.UUID(bytes=hashlib.sha256(self.parent.encode() + self.body).digest()[:16], version=4))

    @property
    def has_links(self) -> bool:
        """Whether the service makes any link from it."""
        return bool(self.sources and self.targets)

    @property
    def summary(self) -> bytes:
        """All that an audit needs of it, as the JSON ``[process, sources, targets]``."""
        return encode([self.process, self.sources, self.targets])

    @property
    def name(self) -> str:
        """``<shard>/<time>-<run>-<request>.<digest of the summary>.jsonl``. A listing can sort and group these."""
        run = hashlib.sha256(self.run.encode()).hexdigest()[:12]
        moment = "".join(filter(str.isdigit, self.time))[:20]
        links = links_digest(self.summary)
        stem = f"{moment}{self.ends_run:d}-{run}-{self.request_id}"
        return f"{run[:2]}/{stem}.{links if self.has_links else NO_LINKS}{SUFFIX}"

    @property
    def name_with_links(self) -> str:
        """The name with the compressed summary before its digest. It may be too long for a file system."""
        stem, _, rest = self.name.partition(".")
        return f"{stem}.{base64.urlsafe_b64encode(zlib.compress(self.summary, 9)).decode()}.{rest}"

    def dump(self) -> bytes:
        """Return the stored form."""
        header = self._asdict() | {"format": FORMAT, "request_id": self.request_id}
        del header["body"]
        return b"%b\n%b\n" % (encode(header), self.body)


def load(stored: bytes) -> Entry:
    """Read the stored form. A damaged one raises ``ValueError``."""
    first, _, body = stored.partition(b"\n")
    try:
        header = json.loads(first.decode())
        version, request_id = header.pop("format"), header.pop("request_id", None)
        if version > FORMAT:
            raise NewerFormatError(f"it has format {version}, and this release reads format {FORMAT}")
        entry = Entry(body=body.rstrip(), **header)
        if entry.request_id == request_id:
            return entry
    except (json.JSONDecodeError, UnicodeError, LookupError, TypeError, AttributeError):
        pass
    raise ValueError("it is damaged")


def links_digest(summary: bytes) -> str:
    """Return the digest of an entry's summary."""
    return hashlib.sha256(summary).hexdigest()[:24]


def links_of(name: str) -> str:
    """Return the digest in an entry's name, which entries with the same links and process share."""
    return name.removesuffix(SUFFIX).rpartition(".")[2]


def summary_in(name: str) -> bytes | None:
    """Return the summary that an entry's name holds, if it holds one."""
    try:
        _, packed, digest, _ = file_name(name).split(".")
        summary = zlib.decompress(base64.urlsafe_b64decode(packed))
    except (ValueError, zlib.error):
        return None
    return summary if links_digest(summary) == digest else None


def time_of(name: str) -> datetime | None:
    """Return the event's time from an entry's name, or ``None`` if someone renamed the file."""
    digits = file_name(name)
    try:
        return datetime.fromisoformat(f"{digits[:8]}T{digits[8:14]}.{digits[14:20]}Z")
    except ValueError:
        return None


def is_ending(name: str) -> bool:
    """Tell from its name whether an entry ends its run."""
    return file_name(name).partition("-")[0].endswith("1")


def file_name(name: str) -> str:
    """Return the last part of an entry's name, which sorts by the event's time."""
    return name.rpartition("/")[2]


def run_of(name: str) -> str:
    """Return the part of an entry's name that all entries of one run share."""
    return file_name(name).partition("-")[2][:12]
