"""Cut a script into statements, and tell where its blocks, branches, loops and handlers begin and end."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

from airflow_dataplex_lineage.sql.lexing import TEMPLATE
from airflow_dataplex_lineage.sql.tokens import Cursor, Source

_LANDMARK = re.compile(r"(?<![\w.@$])(?:case|end|then|do|loop|begin)(?![\w$])|[()]")
_LABEL = re.compile(r"(?:<<\s*+(\w++)\s*+>>|(\w++|`\0*+)\s*+:(?![:=]))")
_ROUTINE = re.compile(r"create\s++(?:or\s++replace\s++)?(?:procedure|function|trigger)\b")
_LOOPS = ("loop", "repeat", "while", "for", "foreach")


class Kind(enum.Enum):
    """Whether a segment is a statement, or which piece of control flow it is."""

    STATEMENT = enum.auto()
    BLOCK = enum.auto()
    LOOP = enum.auto()
    BRANCH = enum.auto()  # The first arm of an IF or a CASE.
    OTHER_BRANCH = enum.auto()
    LAST_BRANCH = enum.auto()  # ELSE.
    HANDLER = enum.auto()
    DEFINITION = enum.auto()  # The head of a procedure. The block that follows is its body.
    CONDITION = enum.auto()
    END = enum.auto()
    TEMPLATE = enum.auto()  # A Jinja tag that stands before a statement.


OPENERS = (Kind.BLOCK, Kind.LOOP, Kind.BRANCH)


class Segment(NamedTuple):
    """A statement, or a piece of control flow. ``cursor`` spans the statement, or the condition if there is one."""

    kind: Kind
    cursor: Cursor
    label: str = ""


def segments(source: Source, *, in_body: bool = False) -> Iterator[Segment]:
    """Yield every segment in order. Blocks need not balance, and whatever is not control flow is a statement.

    :param in_body: Whether this is a routine's body, the only place where PostgreSQL has control flow.
    """
    code = source.code
    scripting = in_body or source.dialect.has_scripting
    atomic = False  # Inside PostgreSQL's BEGIN ATOMIC.
    start = 0
    while start < len(code):
        end = code.find(";", start)
        end = len(code) if end < 0 else end
        cursor = Cursor(source, start, end)
        while cursor.token:
            segment = _template(cursor) or _definition(cursor) or ((scripting or atomic) and _control(cursor))
            if not segment:
                yield Segment(Kind.STATEMENT, cursor)
                break
            atomic = segment.kind is Kind.DEFINITION or (atomic and segment.kind is not Kind.END)
            yield segment
        start = end + 1


def _template(cursor: Cursor) -> Segment | None:
    if not cursor.token.startswith(TEMPLATE + "\0"):
        return None
    tag = Cursor(cursor.source, cursor.start, cursor.after)
    cursor.take()
    return Segment(Kind.TEMPLATE, tag)


def _definition(cursor: Cursor) -> Segment | None:
    if not _ROUTINE.match(cursor.source.code, cursor.start, cursor.end):
        return None
    head = _up_to(cursor, "begin")
    if head is None:
        return None
    cursor.seek(head.end)
    return Segment(Kind.DEFINITION, head)


def _control(cursor: Cursor) -> Segment | None:
    """Read one piece of control flow and move past it, or stay and return ``None``."""
    start = cursor.start
    label = ""
    if match := _LABEL.match(cursor.source.code, start, cursor.end):
        label = cursor.source.text[slice(*match.span(match.lastindex or 0))].strip("`").lower()
        cursor.seek(match.end())
    segment = _opening(cursor, label) or _continuation(cursor)
    if segment is None:
        cursor.seek(start)
    return segment


def _opening(cursor: Cursor, label: str) -> Segment | None:
    word, start = cursor.token, cursor.start
    if word == "begin":
        here = _nothing(cursor)
        cursor.take()
        cursor.accept("atomic", "not atomic")
        if cursor.token in ("", "transaction", "tran", "work"):
            cursor.seek(start)
            return None
        return Segment(Kind.BLOCK, here, label)
    if cursor.accept("loop", "repeat"):
        return Segment(Kind.LOOP, _nothing(cursor), label)
    if word in _LOOPS:
        return _headed(cursor, Kind.LOOP, "do", "loop", label=label)
    return _headed(cursor, Kind.BRANCH, "then") if word in ("if", "case") else None


def _continuation(cursor: Cursor) -> Segment | None:
    word = cursor.token
    if word in ("elseif", "elsif", "when"):
        return _headed(cursor, Kind.OTHER_BRANCH, "then")
    if word == "exception":
        handler = _headed(cursor, Kind.HANDLER, "then")
        return handler and handler._replace(cursor=_nothing(cursor))
    if word == "until" and (condition := _up_to(cursor, "end", skip=True)):
        cursor.seek(condition.end)
        return Segment(Kind.CONDITION, condition)
    if word == "end":
        here = _nothing(cursor)
        cursor.take()
        # Its kind and its label. Anything longer has lost a semicolon, and is read as a statement.
        cursor.accept("if", "case", *_LOOPS)
        ahead = cursor.copy()
        ahead.take()
        if not ahead.token:
            cursor.take()
        return Segment(Kind.END, here)
    if cursor.accept("else"):
        return Segment(Kind.LAST_BRANCH, _nothing(cursor))
    has_section = cursor.source.dialect.has_string_bodies  # In PL/pgSQL, one DECLARE heads all the variables.
    return Segment(Kind.CONDITION, _nothing(cursor)) if has_section and cursor.accept("declare") else None


def _nothing(cursor: Cursor) -> Cursor:
    return Cursor(cursor.source, cursor.start, cursor.start)


def _headed(cursor: Cursor, kind: Kind, *closers: str, label: str = "") -> Segment | None:
    condition = _up_to(cursor, *closers, skip=True)
    if condition is None:
        return None
    cursor.seek(condition.end)
    cursor.take()
    return Segment(kind, condition, label)


def _up_to(cursor: Cursor, *closers: str, skip: bool = False) -> Cursor | None:
    """Return what comes before the first closer outside brackets and CASE, less the first word if asked."""
    start = cursor.after if skip else cursor.start
    depth = 0
    for landmark in _LANDMARK.finditer(cursor.source.code, start, cursor.end):
        word = landmark[0]
        if not depth and word in closers:
            return Cursor(cursor.source, start, landmark.start())
        depth += (word in ("(", "case")) - (word in (")", "end"))
    return None
