"""Reads rows of field lineage from CSV, TSV, JSON Lines or a database cursor, as people and programs write them."""

from __future__ import annotations

import csv
import difflib
import functools
import io
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.publishing.rows import Problem, Row, cell

MAX_FILE_BYTES = 2**29
COLUMNS = Row._fields[1:]
_REQUIRED = COLUMNS[:4]
_SYNONYMS = {"targetkind": "kind", **{column.replace("_", ""): column for column in COLUMNS}}
_SEPARATORS = ",\t;|"
_LINES_ABOVE_HEADER = 50
_FETCHED = 5000
_ADVICE = f"The columns are {', '.join(_REQUIRED)}, and optionally {', '.join(COLUMNS[4:])}."

_Layout = tuple[int | None, ...]
"""The position of each of ``COLUMNS``."""


def read_file(path: Any) -> Iterator[Row | Problem]:
    """Yield the rows of a ``Path`` or an ``ObjectStoragePath``."""
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except OSError as error:
        cause = "there is no such file" if isinstance(error, FileNotFoundError) else error.strerror or error
        raise InputError(f"Cannot read {path}: {cause}. Check the path.") from error


def read_stream(stream: Any, name: str) -> Iterator[Row | Problem]:
    """Yield the rows of a binary stream. Its content tells the format."""
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than {MAX_FILE_BYTES >> 20} MB. Import it in parts.")
    return _rows(io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content), newline=""), name)


def read_objects(objects: Iterable[object]) -> Iterator[Row | Problem]:
    """Yield the rows of dicts."""
    return (_from_object(f"row {number}", item) for number, item in enumerate(objects, 1))


def read_cursor(cursor: Any) -> list[Row | Problem]:
    """Return the rows of a DB-API cursor that has run its query."""
    layout = _layout(tuple(column[0] for column in cursor.description), "The query")
    fetched = itertools.chain.from_iterable(iter(lambda: list(cursor.fetchmany(_FETCHED)), []))
    return [
        _row(f"row {number}", list(values.values()) if isinstance(values, Mapping) else values, layout)
        for number, values in enumerate(fetched, 1)
    ]


def _rows(stream: Iterator[str], name: str) -> Iterator[Row | Problem]:
    try:
        head = list(itertools.islice(stream, _LINES_ABOVE_HEADER))
        start = "".join(line for line in head if not _is_comment(line)).lstrip()
        lines = itertools.chain(head, stream)
        if re.match(r"\[\s*[{\]]", start):
            yield from _json_array(lines, name)
        elif start.startswith("{"):
            yield from _json_lines(lines)
        elif start:
            yield from _delimited(head, stream, name)
    except UnicodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV UTF-8, or as JSON Lines.") from None


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//"))


def _delimited(head: Sequence[str], rest: Iterator[str], name: str) -> Iterator[Row | Problem]:
    above, separator = _find_header(head, name)
    reader = csv.reader(itertools.chain(head[above:], rest), delimiter=separator, skipinitialspace=True)
    header = next(reader)
    layout, titles = _layout(tuple(header), f"{name}, line {above + 1},"), [title.strip() for title in header]
    while True:
        first = above + reader.line_num + 1
        try:
            values = [value.strip() for value in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            yield Problem(f"line {first}", f"Cannot read it: {error}. Look for a quote that is not closed.")
            return
        filled = [value for value in values if value.strip("\x1a")]
        if not filled or [cell(values[0]), *values[1:]] == titles or (len(filled) == 1 and _is_comment(values[0])):
            continue
        if any(values[len(header) :]):
            cause = f"It has more cells than the header. Put a name that holds {separator!r} in double quotes."
            yield Problem(f"line {first}", cause)
        elif above + reader.line_num > first and any("\n" in value and separator in value for value in filled):
            yield Problem(f"line {first}", "A cell runs on into the next rows. Close its quote.")
        else:
            yield _row(f"line {first}", values + [""] * (len(header) - len(values)), layout)


def _find_header(head: Sequence[str], name: str) -> tuple[int, str]:
    """Return how many lines stand above the header, and its separator."""
    for (above, line), separator in itertools.product(enumerate(head), _SEPARATORS):
        if len({_column(title) for title in line.split(separator)} & set(_REQUIRED)) > 1:
            return above, separator
    raise InputError(f"{name} has no header row. {_ADVICE} Separate them by commas, tabs or semicolons.")


def _json_lines(lines: Iterable[str]) -> Iterator[Row | Problem]:
    for number, line in enumerate(lines, 1):
        if (text := line.strip("\ufeff\x1a\x1e, \t\r\n")) and not _is_comment(text):
            try:
                yield _from_object(f"line {number}", json.loads(text, strict=False))
            except (ValueError, RecursionError):
                yield Problem(f"line {number}", "It is not JSON. Write each row as one object on one line.")


def _json_array(lines: Iterable[str], name: str) -> Iterator[Row | Problem]:
    text = "".join(lines)
    try:
        objects = json.loads(text, strict=False)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON: {error}. Write each row as one object on one line.") from None
    return read_objects(objects)


def _from_object(where: str, item: object) -> Row | Problem:
    if not isinstance(item, Mapping):
        return Problem(where, f"It is no object with a key for each column. {_ADVICE}")
    try:
        return _row(where, list(item.values()), _layout(tuple(item), "It"))
    except InputError as error:
        return Problem(where, str(error))


def _row(where: str, values: Sequence[object], layout: _Layout) -> Row | Problem:
    chosen = [None if position is None else values[position] for position in layout]
    if not {list, dict}.isdisjoint(map(type, chosen)):
        return Problem(where, "A cell holds several values. Give a row for each link.")
    return Row(where, *map(cell, chosen))


def _column(title: object) -> str | None:
    return _SYNONYMS.get(re.sub(r"[\W_]", "", str(title)).lower())


@functools.lru_cache(256)
def _layout(header: tuple[object, ...], subject: str) -> _Layout:
    """Find the position of each known column. Ignore other columns, but raise for a misspelt known one."""
    columns = [_column(title) for title in header]
    others = [cell(title) for title, column in zip(header, columns, strict=True) if not column and cell(title)]
    absent = [column for column in COLUMNS if column not in columns]
    for column in COLUMNS:
        if columns.count(column) > 1:
            raise InputError(f"{subject} has the column {column} twice. Remove one.")
    for title in others:
        for nearest in difflib.get_close_matches(title.lower(), absent, 1, 0.85):
            raise InputError(f"{subject} has the column {title!r}. Did you mean {nearest!r}?")
    # With nothing that could be them, the fields may be left out: then there are table links only.
    needed = _REQUIRED if any(re.search("field|col", title, re.IGNORECASE) for title in others) else _REQUIRED[::2]
    if lacking := [column for column in needed if column in absent]:
        raise InputError(f"{subject} has no {' and no '.join(lacking)}. {_ADVICE}")
    return tuple(columns.index(column) if column in columns else None for column in COLUMNS)
