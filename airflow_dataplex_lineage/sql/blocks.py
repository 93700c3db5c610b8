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
_ROUTINE = re.compile(r"create\s++(?:or\s++replace\s++)?(?:procedure|function)\b")
_LOOPS = ("loop", "repeat", "while", "for", "foreach")


class Mark(enum.Enum):
    """What a step is."""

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


OPENERS = (Mark.BLOCK, Mark.LOOP, Mark.BRANCH)


class Step(NamedTuple):
    """A statement, or a piece of control flow. ``cursor`` spans the statement, or the condition if there is one."""

    mark: Mark
    cursor: Cursor
    label: str = ""


def steps(source: Source, *, in_body: bool = False) -> Iterator[Step]:
    """Yield every step in order. Blocks need not balance, and whatever is not control flow is a statement.

    :param in_body: Whether this is a routine's body, the only place where PostgreSQL has control flow.
    """
    code = source.code
    scripting = in_body or not source.postgres
    atomic = False  # Inside PostgreSQL's BEGIN ATOMIC.
    start = 0
    while start < len(code):
        end = code.find(";", start)
        end = len(code) if end < 0 else end
        cursor = Cursor(source, start, end)
        while cursor.token:
            step = _template(cursor) or _definition(cursor) or ((scripting or atomic) and _control(cursor))
            if not step:
                yield Step(Mark.STATEMENT, cursor)
                break
            atomic = step.mark is Mark.DEFINITION or (atomic and step.mark is not Mark.END)
            yield step
        start = end + 1


def _template(cursor: Cursor) -> Step | None:
    if not cursor.token.startswith(TEMPLATE + "\0"):
        return None
    tag = Cursor(cursor.source, cursor.start, cursor.after)
    cursor.take()
    return Step(Mark.TEMPLATE, tag)


def _definition(cursor: Cursor) -> Step | None:
    if not _ROUTINE.match(cursor.source.code, cursor.start, cursor.end):
        return None
    head = _up_to(cursor, "begin")
    if head is None:
        return None
    cursor.seek(head.end)
    return Step(Mark.DEFINITION, head)


def _control(cursor: Cursor) -> Step | None:
    """Read one piece of control flow and move past it, or stay and return ``None``."""
    start = cursor.start
    label = ""
    if match := _LABEL.match(cursor.source.code, start, cursor.end):
        label = cursor.source.text[slice(*match.span(match.lastindex or 0))].strip("`").lower()
        cursor.seek(match.end())
    step = _opening(cursor, label) or _continuation(cursor)
    if step is None:
        cursor.seek(start)
    return step


def _opening(cursor: Cursor, label: str) -> Step | None:
    word, start = cursor.token, cursor.start
    if word == "begin":
        here = _nothing(cursor)
        cursor.take()
        cursor.accept("atomic")
        if cursor.token in ("", "transaction"):
            cursor.seek(start)
            return None
        return Step(Mark.BLOCK, here, label)
    if cursor.accept("loop", "repeat"):
        return Step(Mark.LOOP, _nothing(cursor), label)
    if word in _LOOPS:
        return _headed(cursor, Mark.LOOP, "do", "loop", label=label)
    return _headed(cursor, Mark.BRANCH, "then") if word in ("if", "case") else None


def _continuation(cursor: Cursor) -> Step | None:
    word = cursor.token
    if word in ("elseif", "elsif", "when"):
        return _headed(cursor, Mark.OTHER_BRANCH, "then")
    if word == "exception":
        handler = _headed(cursor, Mark.HANDLER, "then")
        return handler and handler._replace(cursor=_nothing(cursor))
    if word == "until" and (condition := _up_to(cursor, "end", skip=True)):
        cursor.seek(condition.end)
        return Step(Mark.CONDITION, condition)
    if word == "end":
        here = _nothing(cursor)
        cursor.take()
        # Its kind and its label. Anything longer has lost a semicolon, and is read as a statement.
        cursor.accept("if", "case", *_LOOPS)
        ahead = cursor.copy()
        ahead.take()
        if not ahead.token:
            cursor.take()
        return Step(Mark.END, here)
    if cursor.accept("else"):
        return Step(Mark.LAST_BRANCH, _nothing(cursor))
    return Step(Mark.CONDITION, _nothing(cursor)) if cursor.source.postgres and cursor.accept("declare") else None


def _nothing(cursor: Cursor) -> Cursor:
    return Cursor(cursor.source, cursor.start, cursor.start)


def _headed(cursor: Cursor, mark: Mark, *closers: str, label: str = "") -> Step | None:
    condition = _up_to(cursor, *closers, skip=True)
    if condition is None:
        return None
    cursor.seek(condition.end)
    cursor.take()
    return Step(mark, condition, label)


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
