"""Reads events from files as other tools write them, one at a time, so that memory use stays flat."""

from __future__ import annotations

import contextlib
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import IO, Any

from airflow_dataplex_lineage.delivery.prepare import LocatedEvent
from airflow_dataplex_lineage.errors import InputError

#: Characters in one event. The service takes 5 MB, once unused facets are dropped.
MAX_EVENT_SIZE = 64 * 2**20
_CHUNK = 2**18
# OpenLineage's file transport writes names with no ending of their own, so a folder's files are chosen by exclusion.
_NOT_EVENTS = re.compile(
    r"^\.|^_(?!.*json)|^((readme|licen[cs]e)(\.txt|\.rst)?|thumbs\.db|desktop\.ini)$|\.(md|crc)$", re.IGNORECASE
)
# Between events: white space, commas, the byte-order marks of joined files, and JSON text sequences' separator.
_GAP = re.compile(r"[\s,\ufeff\x1e\x1a]*")
# Marquez's export, and a batch request.
_WRAPPER = re.compile(r'\{\s*(?:"totalCount"\s*:\s*\d+\s*,\s*)?"events"\s*:\s*\[')
_MEMBER = re.compile(r'\s*,\s*"[^"]*"\s*:\s*')
_END_OF_ITEM = re.compile(r"\s*(?:\]|,\s*(?:[{\"\d]|null))")
_OPENING = re.compile(r'\{\s*"\w+"')
_ADVICE = "Give OpenLineage events as JSON, a JSON array or JSON Lines, in UTF-8."


def read_events(paths: Iterable[Any]) -> Iterator[LocatedEvent]:
    """Yield each event, or an ``InputError`` in its place, with its file and line.

    :param paths: Files and folders, as ``Path`` or ``ObjectStoragePath``. ``"-"`` is standard input.
    """
    for path in paths:
        try:
            files = list(_files(path)) if path != "-" and path.is_dir() else [path]
        except OSError as error:
            yield LocatedEvent(str(path), InputError(f"Cannot list it: {error.strerror or error}. Check the path."))
            continue
        if not files:
            yield LocatedEvent(str(path), InputError("The folder holds no event files. Check the path."))
        for file in files:
            yield from _read_file(file, may_be_empty=file is not path or path == "-")


def _files(folder: Any) -> Iterator[Any]:
    for path in sorted(folder.iterdir(), key=str):
        # A bucket's empty object that marks a folder is listed as the folder, or on Airflow 2 as its namesake.
        is_marker = str(path).rstrip("/") == str(folder).rstrip("/") or (path.name == folder.name and not path.exists())
        if not (is_marker or _NOT_EVENTS.search(path.name)):
            yield from _files(path) if path.is_dir() else [path]


def _read_file(path: Any, *, may_be_empty: bool) -> Iterator[LocatedEvent]:
    name = "standard input" if path == "-" else str(path)
    try:
        with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else path.open("rb") as raw:
            source: Any = _RawStream(gzip.GzipFile(fileobj=raw) if name.endswith(".gz") else raw)
            stream = io.BufferedReader(source)
            if not (may_be_empty or stream.peek(1).strip()):
                yield LocatedEvent(
                    name, InputError("The file is empty, as a failed export leaves it. Export it again.")
                )
            # Invalid bytes survive decoding, so that only the event that holds them is refused.
            text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), "surrogateescape")
            for line, event in _Scanner(text).events():
                yield LocatedEvent(f"{name}, line {line}", event)
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        cause = "there is no such file" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
        yield LocatedEvent(name, InputError(f"Cannot read it: {cause or error}. Check the path and the file."))


class _RawStream(io.RawIOBase):
    """Adapts a file object for ``io``, and never closes it. Airflow's file objects only have ``read``."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _Scanner:
    """Finds each event in a JSON text, and skips to the next one after an error, which ``json`` cannot do."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text, self._at, self._line = "", 0, 1
        self._decode = json.JSONDecoder(strict=False).raw_decode

    def events(self) -> Iterator[tuple[int, object]]:
        """Yield each event, or an error, with its line."""
        open_arrays: list[str] = []
        while self._skip_gap():
            if opening := _WRAPPER.match(self._text, self._at):
                open_arrays.append("wrapped")
                self._advance(opening.end())
            elif self._text[self._at] == "[":
                open_arrays.append("bare")
                self._advance(self._at + 1)
            elif self._text[self._at] == "]" and open_arrays:
                self._advance(self._at + 1)
                if open_arrays.pop() == "wrapped":
                    self._leave_wrapper()
            else:
                line, value = self._value()
                wrapped = value.get("events") if isinstance(value, dict) and "run" not in value else None
                yield from ((line, event) for event in (wrapped if isinstance(wrapped, list) else [value]))
        if open_arrays:
            yield self._line, InputError("The file ends inside an array, so events may be missing. Export it again.")

    def _leave_wrapper(self) -> None:
        """Skip the members after the ``events`` array, such as ``totalCount``."""
        if len(self._text) - self._at < _CHUNK:
            self._more()
        with contextlib.suppress(ValueError, RecursionError):  # `events` then reports the bad text.
            while member := _MEMBER.match(self._text, self._at):
                self._advance(self._decode(self._text, member.end())[1])
        if self._skip_gap() and self._text[self._at] == "}":
            self._advance(self._at + 1)

    def _value(self) -> tuple[int, object]:
        line = self._line
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut_short and len(self._text) - self._at > MAX_EVENT_SIZE:
                    return line, self._recover(f"The event is larger than {MAX_EVENT_SIZE >> 20} MB.")
                if cut_short and self._more():
                    continue
                where = line + self._text.count("\n", self._at, error.pos)
                place = f" on line {where}" if where != line else ""
                return line, self._recover(f"This is not JSON: {error.msg.removesuffix(' at').lower()}{place}.")
            except (RecursionError, ValueError):
                return line, self._recover("The event is nested too deeply, or holds a number that is too long.")
            source = self._text[self._at : end]
            if not (isinstance(value, dict) or _END_OF_ITEM.match(self._text, end)):
                return line, self._recover("This is no JSON object.")
            self._advance(end)
            if not isinstance(value, dict):
                return line, InputError(f"This is no JSON object. {_ADVICE}")
            if not source.isascii() and re.search("[\udc80-\udcff]", source):
                return line, InputError("The event is not in UTF-8. Save the file as UTF-8.")
            return line, value

    def _recover(self, cause: str) -> InputError:
        """Skip to the next object that is indented no more than the broken one, or has the same first key."""
        indent = min(16, self._at - self._text.rfind("\n", 0, self._at) - 1)
        opening = _OPENING.match(self._text, self._at)
        alike = rf"|[^:\[\s]\s{{0,20}}(?={re.escape(opening[0])})" if opening else ""
        start = re.compile(rf"\n[ \t\[,\ufeff]{{0,{indent}}}(?=\{{)|\n(?=\]){alike}")
        while not (found := start.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - 128))
            if not self._more():
                break
        self._advance(found.end() if found else len(self._text))
        return InputError(f"{cause} {_ADVICE}")

    def _skip_gap(self) -> bool:
        """Move to the next token, and read far enough to recognise a wrapper object. Return false at the end."""
        while True:
            gap = _GAP.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if len(self._text) - self._at > 256 or not self._more():
                return self._at < len(self._text)

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        """Double the buffer, so that a large event is decoded only a few times."""
        more = self._stream.read(max(_CHUNK, len(self._text) - self._at))
        kept = max(0, self._at - 32)  # The start of the line tells an event's indentation.
        self._text, self._at = self._text[kept:] + more, self._at - kept
        return bool(more)
