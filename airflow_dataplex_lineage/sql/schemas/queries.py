"""Works out the columns of a query's result."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlglot import exp
from sqlglot.expressions import Expr as Node

from airflow_dataplex_lineage.names import split_table_id
from airflow_dataplex_lineage.sql.dialects import GOOGLESQL, SQLITE, Dialect
from airflow_dataplex_lineage.sql.naming import Defaults, Scope
from airflow_dataplex_lineage.sql.parsing import MAX_QUERY_CHARACTERS, column_path, from_path, parse
from airflow_dataplex_lineage.sql.schemas.expressions import Expressions
from airflow_dataplex_lineage.sql.schemas.model import Column, Columns, LiveColumns
from airflow_dataplex_lineage.sql.schemas.scope import OPEN, NameScope, Relation, relation_of
from airflow_dataplex_lineage.sql.schemas.types import NULL, UNKNOWN, Types
from airflow_dataplex_lineage.sql.tokens import HOLE, CannotReadError, Source

#: Takes a table's name as it is written, in parts.
FindTable = Callable[[list[str]], Sequence[Column] | None]
_TABLE_STATEMENT = re.compile(r"\Atable\b", re.IGNORECASE)


class QueryColumns(NamedTuple):
    """What a query gives."""

    columns: Columns | None
    """``None`` if they cannot be told."""
    reason: str = ""
    """Why they cannot be told."""
    errors: tuple[str, ...] = ()
    """Why BigQuery would refuse the query, such as a missing column. Not every error is found."""
    unchecked_calls: frozenset[str] = frozenset()
    """Calls whose argument types we do not check, each with those types. If they change, the query may fail."""
    parsed: bool = True
    """If false, no errors were looked for."""


def infer_columns(query: str, scope: Scope, live: LiveColumns) -> QueryColumns:
    """Work out the columns of one query from those of its tables. No text makes it raise; ``live`` may."""
    return columns_of_query(query, scope.dialect, functools.partial(first_existing, scope.defaults(), live))


def first_existing(defaults: Defaults, live: LiveColumns, path: list[str]) -> Sequence[Column] | None:
    """Return the columns of the first table on the search path that has this name."""
    try:
        names = defaults.names(path, "table")
    except CannotReadError:
        return None
    return next((columns for name in names if (columns := live(name.fqn)) is not None), None)


def columns_of_query(query: str, dialect: Dialect, find_table: FindTable) -> QueryColumns:
    tree = _parse(query, dialect)
    if isinstance(tree, str):
        return QueryColumns(None, tree, parsed=False)
    resolver = _Resolver(dialect, find_table)
    try:
        return resolver.result(tree)
    except (RecursionError, AttributeError, LookupError, TypeError):  # The parser builds odd trees from odd input.
        return QueryColumns(None, "Its SQL has a form that cannot be followed", parsed=False)


@functools.lru_cache(maxsize=4)  # A caller often reads one query twice, against old and new tables.
def _parse(query: str, dialect: Dialect) -> Node | str:
    """Return a query's tree, or the reason why there is none."""
    if len(query) > MAX_QUERY_CHARACTERS:
        return f"Its SQL is longer than {MAX_QUERY_CHARACTERS:,} characters"
    if "|>" in query and "|>" in Source(query, dialect).code:  # sqlglot's rewriting of pipes loses aliases.
        return "Its SQL uses pipe syntax"
    if HOLE in query:
        return "Part of its SQL is computed when it runs"
    try:
        tree = parse(_TABLE_STATEMENT.sub("SELECT * FROM", query), dialect.sqlglot_name)
    except Exception:  # On odd input the parser raises errors that are not its own.
        return "Its SQL cannot be parsed"
    return tree if isinstance(tree, exp.Query) else "Its SQL is not a query"


def declared_type(written: str, dialect: Dialect) -> Column:
    """Read the type in a column's definition. Words after it, as in ``INT AUTO_INCREMENT``, are passed over."""
    for text in (written, written.partition(" ")[0]):
        if columns := columns_of_query(f"SELECT CAST(NULL AS {text}) AS x", dialect, lambda _: None).columns:
            return columns[0]
    return UNKNOWN


class _Resolver:
    def __init__(self, dialect: Dialect, find_table: FindTable) -> None:
        self._dialect = dialect
        self._find_table = find_table
        self._types = Types(dialect)
        self._expressions = Expressions(dialect, self._types, self._query)
        self._fold: Callable[[str], str] = str if dialect.has_case_sensitive_columns else str.lower
        self._unknown_sources: list[str] = []

    def result(self, tree: Node) -> QueryColumns:
        relation = self._settled(self._query(tree, NameScope(self._fold, {})))
        columns, reason = relation.columns, ""
        for name, count in Counter(self._fold(column.name) for column in columns).items():
            if name and count > 1:
                self._types.refuse(f"The result has two columns named {name}")
        if relation.is_open or not columns:
            reason = f"The columns of {next(iter(self._unknown_sources), 'part of its SQL')} are not known"
        elif self._dialect is GOOGLESQL:
            numbers = iter(range(len(columns)))
            columns = tuple(c if c.name else c._replace(name=f"f{next(numbers)}_") for c in columns)
        elif not all(column.name for column in columns):
            reason = "One of its columns has no alias"
        elif self._dialect is SQLITE:  # Any column can hold any value.
            columns = tuple(Column(column.name) for column in columns)
        calls = frozenset(self._types.unchecked_calls)
        return QueryColumns(None if reason else columns, reason, tuple(self._types.errors), calls)

    def _settled(self, relation: Relation) -> Relation:
        return relation._replace(columns=tuple(map(self._types.settled, relation.columns)))

    def _query(self, node: Node, outer: NameScope) -> Relation:
        outer = self._with(node, outer)
        if isinstance(node, exp.Select):
            return self._select(node, outer)
        if isinstance(node, exp.Subquery):
            result = self._query(node.this, outer)
        elif isinstance(node, exp.SetOperation):
            result = self._set_operation(node, outer)
        else:
            return OPEN
        if order := node.args.get("order"):
            scope = outer.inner()
            scope.add("", self._settled(result))
            self._expressions.type_of(order, scope)
        return result

    def _with(self, node: Node, outer: NameScope) -> NameScope:
        if not (clause := node.args.get("with_")):
            return outer
        scope = NameScope(self._fold, dict(outer.ctes), outer)
        # In GoogleSQL a CTE sees none of the queries round it.
        inside = NameScope(self._fold, scope.ctes) if self._dialect is GOOGLESQL else scope
        named = {self._fold(self._alias(cte)): cte for cte in clause.expressions}
        if is_recursive := clause.args.get("recursive"):  # Each may read one that is defined later.
            scope.ctes.update(dict.fromkeys(named, OPEN))
        for name, cte in named.items():
            first_arm = cte.this.unnest()
            if is_recursive and isinstance(first_arm, exp.Union):
                scope.ctes[name] = self._renamed(cte, self._query(first_arm.this, self._with(first_arm, inside)))
            scope.ctes[name] = self._renamed(cte, self._query(cte.this, inside))
        return scope

    def _set_operation(self, node: Node, outer: NameScope) -> Relation:
        steps = [node]
        while isinstance(left := steps[-1].this, exp.SetOperation):  # Hundreds of arms make a deep tree.
            steps.append(left)
        result = self._query(left, outer)
        for step in reversed(steps):
            result = self._combine(step, result, self._query(step.expression, outer))
        return result

    def _combine(self, step: Node, left: Relation, right: Relation) -> Relation:
        operator = step.key.upper()
        if step.args.get("by_name"):
            if left.is_open or right.is_open or step.args.get("on"):
                return OPEN
            left, right = self._aligned_by_name(step, left, right)
        if left.is_open:
            return OPEN
        if not right.is_open and len(left.columns) != len(right.columns):
            self._types.refuse(f"The arms of a {operator} have {len(left.columns)} and {len(right.columns)} columns")
        if left.value and left.value.type != "STRUCT":
            return relation_of(self._types.common([left.value, right.value or UNKNOWN], operator))
        is_matched = not right.is_open and len(left.columns) == len(right.columns)
        others = right.columns if is_matched else (UNKNOWN,) * len(left.columns)
        pairs = zip(left.columns, others, strict=True)
        columns = tuple(self._types.common(pair, operator)._replace(name=pair[0].name) for pair in pairs)
        return relation_of(Column("", "STRUCT", columns)) if left.value else Relation(columns)

    def _aligned_by_name(self, step: Node, left: Relation, right: Relation) -> tuple[Relation, Relation]:
        first, second = ({self._fold(column.name): column for column in arm.columns} for arm in (left, right))
        side, kind = step.text("side").upper(), step.text("kind").upper()
        if side == "FULL" or (kind == "OUTER" and not side):
            names = [*(first | second)]
        else:
            names = [name for name in first if kind != "INNER" or name in second]
        if not side and not kind and first.keys() != second.keys():
            self._types.refuse(f"The arms of a {step.key.upper()} BY NAME have different columns")
        spelt = second | first
        left, right = (
            Relation(tuple(arm.get(name, NULL)._replace(name=spelt[name].name) for name in names))
            for arm in (first, second)
        )
        return left, right

    def _select(self, node: Node, outer: NameScope) -> Relation:
        scope = outer.inner()
        if clause := node.args.get("from_"):
            self._from(clause.this, scope)
        self._joins(node, scope)
        scope.is_open |= bool(node.args.get("laterals"))
        columns: list[Column] = []
        is_open = False
        for item in node.expressions:
            given = self._select_item(item, scope)
            columns += given.columns
            is_open |= given.is_open
        self._other_clauses(node, scope, columns)
        if kind := node.text("kind").upper():
            fields = tuple(map(self._types.settled, columns))
            value = (
                Column("", "STRUCT", fields) if kind == "STRUCT" else fields[0]._replace(name="") if fields else None
            )
            return relation_of(value if value and not is_open else UNKNOWN)
        return Relation(tuple(columns), is_open)

    def _other_clauses(self, node: Node, scope: NameScope, selected: list[Column]) -> None:
        with_aliases = scope.inner()
        with_aliases.add_columns({self._fold(c.name): self._types.settled(c) for c in selected}.values())
        with_aliases.aliases = {name: r for name, r in scope.aliases.items() if not with_aliases.columns_named(name)}
        for key in ("where", "windows", "group", "having", "qualify", "order"):
            clause = node.args.get(key)
            visible = scope if key in ("where", "windows") else with_aliases
            if clause and key in ("where", "having", "qualify"):
                self._types.require(self._expressions.type_of(clause.this, visible), key.upper(), "bool")
            elif clause:
                for part in clause if isinstance(clause, list) else [clause]:
                    self._expressions.type_of(part, visible)

    def _select_item(self, item: Node, scope: NameScope) -> Relation:
        parts = column_path(item)
        if isinstance(item, exp.Star):
            return self._modified(item, Relation(tuple(scope.star), scope.is_open), scope)
        if parts and isinstance(parts[-1], exp.Star):
            path = list(map(self._expressions.spelling, parts[:-1]))
            alias = path[-1] if len(path) == 1 or self._dialect is not GOOGLESQL else ""
            relation = scope.aliases.get(self._fold(alias)) or relation_of(self._expressions.lookup(path, scope))
            return self._modified(parts[-1], relation, scope)
        if isinstance(item, exp.Dot) and isinstance(item.expression, exp.Star):
            return self._modified(item.expression, relation_of(self._expressions.type_of(item.this, scope)), scope)
        if item.is_star:
            return OPEN
        value = self._expressions.type_of(item.unalias(), scope)
        return Relation((value._replace(name=self._expressions.output_name(item)),))

    def _modified(self, star: Node, relation: Relation, scope: NameScope) -> Relation:
        """Apply a star's EXCEPT and REPLACE."""
        name_of = self._expressions.output_name
        removed = {self._fold(name_of(item)) for item in star.args.get("except_") or ()}
        replaced = {
            self._fold(name_of(item)): self._expressions.type_of(item.unalias(), scope)._replace(name=name_of(item))
            for item in star.args.get("replace") or ()
        }
        if not (removed or replaced):
            return Relation(relation.columns, relation.is_open or any(star.args.values()))
        by_name = [(self._fold(column.name), column) for column in relation.columns]
        for name in () if relation.is_open else sorted({*removed, *replaced} - {name for name, _ in by_name}):
            self._types.refuse(f"There is no column {name}")
        columns = tuple(replaced.get(name, column) for name, column in by_name if name not in removed)
        return Relation(columns, relation.is_open or bool(star.args.get("rename")))

    def _joins(self, node: Node, scope: NameScope) -> None:
        for join in node.args.get("joins") or ():
            size = len(scope.star)
            self._from(join.this, scope)
            left, right = ({self._fold(c.name): c for c in side} for side in (scope.star[:size], scope.star[size:]))
            names = [self._expressions.spelling(item.this if isinstance(item, exp.Column) else item)
                     for item in join.args.get("using") or ()]  # fmt: skip
            merged = []
            for name in [name for name in left if name in right] if join.method else map(self._fold, names):
                if name in left and name in right:
                    merged.append(self._using(join, left[name], right[name]))
                else:
                    merged.append(Column(name))
                    if not scope.is_open:
                        self._types.refuse(f"There is no column {name}")
            if merged:
                scope.merge(merged)
            if condition := join.args.get("on"):
                self._types.require(self._expressions.type_of(condition, scope), "ON", "bool")

    def _using(self, join: Node, left: Column, right: Column) -> Column:
        common, side = self._types.common([left, right], "USING"), join.text("side").upper()
        return common._replace(name=left.name) if side == "FULL" else right if side == "RIGHT" else left

    def _from(self, node: Node, scope: NameScope) -> None:
        """Add a FROM item, and whatever is joined to it inside brackets, to the scope."""
        outer = NameScope(self._fold, scope.ctes, scope.outer)
        if isinstance(node, exp.Subquery) and not node.alias and not _is_query(node):
            self._from(node.this, outer)
            scope.aliases |= outer.aliases
            scope.add("", Relation(tuple(outer.star), outer.is_open))
        else:
            alias, relation = self._from_item(node, scope, outer)
            alias, relation = self._alias(node) or alias, self._renamed(node, relation)
            for pivot in node.args.get("pivots") or ():
                alias, relation = self._alias(pivot), self._pivot(pivot, alias, relation, outer.inner())
            scope.add(alias, relation)
            if offset := node.args.get("offset") if isinstance(node, exp.Unnest) else None:
                default = "offset" if self._dialect is GOOGLESQL else "ordinality"
                name = self._expressions.spelling(offset) if isinstance(offset, Node) else default
                scope.add_columns([self._types.integer._replace(name=name)])
        self._joins(node, scope)

    def _from_item(self, node: Node, scope: NameScope, outer: NameScope) -> tuple[str, Relation]:
        """Return the alias that a FROM item has if none is written, and its rows."""
        if parts := from_path(node):
            return self._named_item(list(map(self._expressions.spelling, parts)), node, scope)
        if isinstance(node, exp.Unnest) and len(node.expressions) == 1 and self._dialect is GOOGLESQL:
            array = self._expressions.type_of(node.expressions[0], scope)
            return "", relation_of(self._expressions.elements(array, node))
        if _is_query(node):
            return "", self._query(node.this, outer)
        if isinstance(node, exp.Lateral) and _is_query(node.this):
            return "", self._query(node.this, scope)
        self._unknown_sources.append("a table function")
        return "", OPEN

    def _named_item(self, path: list[str], node: Node, scope: NameScope) -> tuple[str, Relation]:
        if len(path) == 1 and (cte := scope.ctes.get(self._fold(path[0]))):
            return path[0], cte
        level: NameScope | None = scope
        while level and path[1:] and self._dialect is GOOGLESQL:
            if self._fold(path[0]) in level.aliases or level.columns_named(path[0]):
                return path[-1], relation_of(self._expressions.elements(self._expressions.lookup(path, scope), node))
            level = level.outer
        columns = self._find_table(split_table_id(".".join(path)) if self._dialect is GOOGLESQL else path)
        if columns is None:
            self._unknown_sources.append(".".join(path))
        return path[-1], OPEN if columns is None else Relation(tuple(columns))

    def _alias(self, node: Node) -> str:
        alias = node.args.get("alias")
        if not isinstance(alias, exp.TableAlias):
            return ""
        is_element = self._dialect is GOOGLESQL and alias.columns  # sqlglot keeps UNNEST's alias as a column's.
        identifier = alias.this or (alias.columns[0] if is_element else None)
        return self._expressions.spelling(identifier) if identifier else ""

    def _renamed(self, node: Node, relation: Relation) -> Relation:
        """Apply the list of names in ``AS t (a, b)``, which goes by position."""
        alias, relation = node.args.get("alias"), self._settled(relation)
        if not isinstance(alias, exp.TableAlias) or not alias.this or not alias.columns:
            return relation
        names = [self._expressions.spelling(c.this if isinstance(c, exp.ColumnDef) else c) for c in alias.columns]
        if relation.is_open:
            return Relation(tuple(map(Column, names)), is_open=True)
        renamed = (column._replace(name=name) for column, name in zip(relation.columns, names, strict=False))
        return Relation((*renamed, *relation.columns[len(names) :]))

    def _pivot(self, pivot: Node, alias: str, relation: Relation, scope: NameScope) -> Relation:
        """Return the rows after PIVOT or UNPIVOT, in their simple forms."""
        scope.add(alias, relation)
        (field, *others), expressions = pivot.args.get("fields") or [None], self._expressions
        if others or not isinstance(field, exp.In) or not field.expressions or pivot.find(exp.Tuple):
            self._unknown_sources.append("a pivot")
            return OPEN
        if pivot.args.get("unpivot"):
            consumed = [item.this if isinstance(item, exp.Alias) else item for item in field.expressions]
            value = self._types.common([expressions.type_of(item, scope) for item in consumed], "UNPIVOT")
            label = UNKNOWN if any(isinstance(item, exp.Alias) for item in field.expressions) else self._types.string
            added = [value._replace(name=pivot.expressions[0].name), label._replace(name=field.this.name)]
        else:
            consumed = [field.this, *pivot.expressions]
            expressions.type_of(field.this, scope)
            added = [
                expressions.type_of(total, scope)._replace(name="_".join(filter(None, (total.alias, label))))
                for label in (item.alias or item.name for item in field.expressions)
                for total in pivot.expressions
            ]
        used = {self._fold(column.name) for item in consumed for column in item.find_all(exp.Column)}
        kept = [column for column in relation.columns if self._fold(column.name) not in used]
        return Relation((*kept, *added), relation.is_open or not all(column.name.isidentifier() for column in added))


def _is_query(node: Node) -> bool:
    """Tell whether brackets hold a query, and not a table or a join."""
    inner = node
    while isinstance(inner, exp.Subquery):
        inner = inner.this
        if isinstance(inner, exp.Subquery) and (inner.alias or inner.args.get("joins")):
            return False
    return inner is not node and isinstance(inner, exp.Select | exp.SetOperation)
