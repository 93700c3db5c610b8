"""Runs sqlglot's parser, and reads names out of its trees.

The parser's work is limited, and its warnings are kept out of the log.
"""

from __future__ import annotations

import logging
from contextvars import ContextVar

from sqlglot import Dialect, exp
from sqlglot.expressions import Expr as Node
from sqlglot.tokenizer_core import Token, TokenType

MAX_QUERY_CHARACTERS = 2_000_000  # BigQuery takes 1,024,000.
# Real queries need about one node a token. On `DATE(DATE(...))` and the like, the parser backtracks exponentially.
_NODES_PER_TOKEN = 10
_LEAST_NODES = 20_000

# In GoogleSQL `a.b` in backticks is one name and `a`.`b` is two. sqlglot splits both, unless the dot is hidden.
_HIDDEN_DOT = "\ue000"

_BEFORE_QUERY = {
    TokenType.L_PAREN,
    TokenType.R_PAREN,
    TokenType.UNION,
    TokenType.ALL,
    TokenType.EXCEPT,
    TokenType.INTERSECT,
}

# The parser's warnings quote the SQL, which may be another person's job. A task's own use of sqlglot keeps them.
_parsing = ContextVar("parsing", default=False)
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


def parse(sql: str, dialect_name: str) -> Node:
    """Parse one statement, or raise whatever the parser raises. Read the tree's names with :func:`name_of`."""
    dialect = Dialect.get_or_raise(dialect_name)
    tokens = dialect.tokenize(sql)
    if dialect_name == "bigquery":
        _prepare_googlesql(tokens)
    elif dialect_name == "postgres":
        _spell_out_table_queries(tokens)
    parser = dialect.parser(max_nodes=_LEAST_NODES + _NODES_PER_TOKEN * len(tokens))
    _parsing.set(True)
    try:
        (tree,) = parser.parse(tokens, sql)
    finally:
        _parsing.set(False)
    if tree is None:
        raise ValueError("There is no statement.")
    return tree


def _prepare_googlesql(tokens: list[Token]) -> None:
    for index in reversed(range(len(tokens))):
        token = tokens[index]
        if token.token_type is TokenType.IDENTIFIER:
            token.text = token.text.replace(".", _HIDDEN_DOT)
        elif token.token_type is TokenType.OFFSET and tokens[index - 1].token_type is TokenType.WITH:
            _unnest_path_before(tokens, index - 1)


def _spell_out_table_queries(tokens: list[Token]) -> None:
    """Rewrite ``TABLE t``, which sqlglot 30.8 takes for a column and its alias, as ``SELECT * FROM t``."""
    for index in reversed(range(len(tokens))):
        if tokens[index].token_type is TokenType.TABLE and (not index or tokens[index - 1].token_type in _BEFORE_QUERY):
            words = {"SELECT": TokenType.SELECT, "*": TokenType.STAR, "FROM": TokenType.FROM}
            tokens[index : index + 1] = [Token(kind, word) for word, kind in words.items()]


def _unnest_path_before(tokens: list[Token], end: int) -> None:
    """Rewrite ``t.items AS i WITH OFFSET``, which sqlglot cannot parse, as ``UNNEST(t.items) AS i WITH OFFSET``."""
    has_alias = end > 2 and tokens[end - 2].token_type is not TokenType.DOT
    if has_alias:
        end -= 2 if tokens[end - 2].token_type is TokenType.ALIAS else 1
    start = end - 1
    while start > 1 and tokens[start - 1].token_type is TokenType.DOT:
        start -= 2
    if 0 < start < end - 1 and tokens[start - 1].token_type in (TokenType.COMMA, TokenType.JOIN, TokenType.FROM):
        opening = [Token(TokenType.UNNEST, "UNNEST"), Token(TokenType.L_PAREN, "(")]
        closing = [Token(TokenType.R_PAREN, ")"), *([] if has_alias else [Token(TokenType.VAR, tokens[end - 1].text)])]
        tokens[start:end] = [*opening, *tokens[start:end], *closing]


def name_of(identifier: Node) -> str:
    """Return an identifier's text. It holds dots where one pair of backticks encloses a whole path."""
    return identifier.name.replace(_HIDDEN_DOT, ".")


def alias_of(node: Node) -> str:
    """Return the alias that is written after a node, or an empty string."""
    return node.alias.replace(_HIDDEN_DOT, ".")


def column_path(node: Node) -> list[Node] | None:
    """Return the identifiers of a column reference and the fields after it. The last may be a star."""
    fields = []
    while isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        fields.append(node.expression)
        node = node.this
    if not isinstance(node, exp.Column):
        return None
    parts = [*filter(None, map(node.args.get, ("catalog", "db", "table", "this"))), *reversed(fields)]
    return parts if all(isinstance(part, exp.Identifier | exp.Star) for part in parts) else None


def from_path(node: Node) -> list[Node] | None:
    """Return the identifiers of a FROM item that is only a path, which may name a table, a CTE or an array.

    sqlglot guesses that some paths are arrays, and wraps them in an UNNEST that has no ``offset``. We ignore that.
    """
    if isinstance(node, exp.Unnest) and "offset" not in node.args:
        return column_path(node.expressions[0].unalias())
    parts: list[Node] = list(node.parts) if isinstance(node, exp.Table) else []
    return parts if parts and all(isinstance(part, exp.Identifier) for part in parts) else None
