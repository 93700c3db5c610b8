"""Work out as much as can be known of the text that EXECUTE IMMEDIATE runs."""

from __future__ import annotations

import re

from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Cursor

_MAX_DEPTH = 20
_SPECIFIER = re.compile(r"%(?:%|[-+#0 '\d.*$]*+[a-zA-Z])")


def executed_text(cursor: Cursor) -> str:
    """Read an EXECUTE statement, and return its SQL with a ``HOLE`` for each part that is computed."""
    cursor.accept("execute immediate", "execute")
    try:
        return _concatenation(cursor.skip_to("into", "using"), 0)
    except CannotReadError:
        return HOLE


def _concatenation(cursor: Cursor, depth: int) -> str:
    pieces = [_term(cursor.skip_to("||"), depth)]
    while cursor.accept("||"):
        pieces.append(_term(cursor.skip_to("||"), depth))
    return "".join(pieces)


def _term(cursor: Cursor, depth: int) -> str:
    if depth > _MAX_DEPTH:
        return HOLE
    pieces = []
    if cursor.at_string():
        while cursor.at_string():
            pieces.append(cursor.string())
    elif cursor.token == "(":
        pieces.append(_concatenation(cursor.group(), depth + 1))
    elif function := cursor.accept("concat", "format"):
        pieces = [_concatenation(argument, depth + 1) for argument in cursor.group().items()]
        if function == "format":
            pieces = [_SPECIFIER.sub(lambda match: "%" if match[0] == "%%" else HOLE, pieces[0])]
    return HOLE if cursor.token or not pieces else "".join(pieces)
