"""Run sqlglot's parser with a limit on its work, and with no SQL in the log."""

from __future__ import annotations

import logging
from contextvars import ContextVar

from sqlglot import Dialect
from sqlglot.expressions import Expr as Node

# Real queries need about one node a token. On `DATE(DATE(...))` and the like, the parser backtracks exponentially.
_NODES_PER_TOKEN = 10
_LEAST_NODES = 20_000

# The parser's warnings quote the SQL, which may be another person's job. A task's own use of sqlglot keeps them.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


def parse(sql: str, dialect_name: str) -> Node:
    """Parse one statement, or raise whatever the parser raises."""
    dialect = Dialect.get_or_raise(dialect_name)
    tokens = dialect.tokenize(sql)
    parser = dialect.parser(max_nodes=_LEAST_NODES + _NODES_PER_TOKEN * len(tokens))
    _parsing.set(True)
    try:
        (tree,) = parser.parse(tokens, sql)
    finally:
        _parsing.set(False)
    if tree is None:
        raise ValueError("There is no statement.")
    return tree
