"""Run sqlglot's parser with a limit on its work."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlglot import Dialect

if TYPE_CHECKING:  # sqlglot 28 has it under another name.
    from sqlglot.expressions import Expr as Node

# Real queries need about one node a token. On `DATE(DATE(...))` and the like, the parser backtracks exponentially.
_NODES_PER_TOKEN = 10
_LEAST_NODES = 20_000


def parse(sql: str, dialect_name: str) -> Node:
    """Parse one statement, or raise whatever the parser raises."""
    dialect = Dialect.get_or_raise(dialect_name)
    tokens = dialect.tokenize(sql)
    parser = dialect.parser()
    if hasattr(parser, "max_nodes"):  # Older releases have no limit.
        parser.max_nodes = _LEAST_NODES + _NODES_PER_TOKEN * len(tokens)
    (tree,) = parser.parse(tokens, sql)
    if tree is None:
        raise ValueError("There is no statement.")
    return tree
