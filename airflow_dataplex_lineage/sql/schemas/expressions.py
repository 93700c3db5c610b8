"""Finds what each name in an expression means, and so the expression's type."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sqlglot import exp
from sqlglot.expressions import Expr as Node

from airflow_dataplex_lineage.sql.dialects import GOOGLESQL, POSTGRES, Dialect
from airflow_dataplex_lineage.sql.parsing import column_path, name_of
from airflow_dataplex_lineage.sql.schemas.model import Column, family
from airflow_dataplex_lineage.sql.schemas.scope import NameScope, Relation
from airflow_dataplex_lineage.sql.schemas.types import NULL, UNKNOWN, Types, array_of, element_of

_PSEUDO_COLUMNS = {
    "_partitiontime": "TIMESTAMP",
    "_partitiondate": "DATE",
    "_table_suffix": "STRING",
    "_file_name": "STRING",
}
_POSTGRES_OWN_NAMES = (exp.Count, exp.Sum, exp.Min, exp.Max, exp.Avg, exp.Coalesce, exp.Lower, exp.Upper, exp.Round)
_ARGUMENT_ORDER: dict[str | None, int] = {"this": 0, "expression": 1}
_NO_VALUE = (exp.Identifier, exp.Var, exp.Star, exp.DataType, exp.Parameter, exp.Placeholder)


class Expressions:
    """Types expressions. ``read_query`` is how it reads a subquery."""

    def __init__(self, dialect: Dialect, types: Types, read_query: Callable[[Node, NameScope], Relation]) -> None:
        self._dialect = dialect
        self._types = types
        self._read_query = read_query

    def spelling(self, identifier: Node) -> str:
        """Return a name in the letter case in which the database stores it."""
        return self._dialect.fold_name(name_of(identifier), quoted=bool(identifier.args.get("quoted")))

    def output_name(self, node: Node) -> str:
        """Return the name that an item of a select list gives its column, or an empty string."""
        if isinstance(node, exp.Alias):
            return self.spelling(node.args["alias"])
        if isinstance(node, exp.Paren):
            return self.output_name(node.this)
        if parts := column_path(node):
            return self.spelling(parts[-1])
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
            return self.spelling(node.expression)
        if self._dialect is POSTGRES:
            if isinstance(node, exp.Cast | exp.Window | exp.Filter):
                return self.output_name(node.this)
            if type(node) in _POSTGRES_OWN_NAMES:
                return node.key
        return ""

    def type_of(self, node: Node, scope: NameScope) -> Column:
        if isinstance(node, exp.Literal):
            return self._types.literal(node)
        if isinstance(node, exp.Null):
            return NULL
        if isinstance(node, _NO_VALUE):
            return UNKNOWN
        if parts := column_path(node):
            return UNKNOWN if parts[-1].name == "*" else self.lookup(list(map(self.spelling, parts)), scope)
        if isinstance(node, exp.Query):
            return self._subquery(node, scope)
        if isinstance(node, exp.Connector):  # A chain of a thousand ORs is a tree a thousand deep.
            return self._types.call(node, [self.type_of(term, scope) for term in node.flatten()])
        return self._constructor(node, scope) or self._choice(node, scope) or self._call(node, scope)

    def lookup(self, path: Sequence[str], scope: NameScope) -> Column:
        """Return the type of a column, a row or a field, and note an error if there is no such name."""
        level: NameScope | None = scope
        while level:
            relation, found = level.aliases.get(level.fold(path[0])), level.columns_named(path[0])
            # For a bare name, GoogleSQL prefers a table's alias, and other dialects a column.
            if relation and (path[1:] or self._dialect is GOOGLESQL or not (found or level.is_open)):
                if path[1:] and (kind := _PSEUDO_COLUMNS.get(path[1].lower())):
                    return Column("", kind)
                start = Column("", "STRUCT", relation.columns) if path[1:] and not relation.value else relation.row()
                return self.field(start, path, scope, is_open=relation.is_open)
            if len(found) > 1:
                return self._types.refuse(f"The column name {path[0]} is ambiguous")
            if found:
                return self.field(found[0], path, scope)
            if level.is_open:
                return UNKNOWN
            level = level.outer
        if kind := _PSEUDO_COLUMNS.get(path[0].lower()):
            return Column("", kind)
        if len(path) > 2 and self._dialect is not GOOGLESQL:  # schema.table.column
            return self.lookup(path[1:], scope)
        return self._types.refuse(f"There is no column {'.'.join(path)}")

    def field(self, value: Column, path: Sequence[str], scope: NameScope, *, is_open: bool = False) -> Column:
        """Follow a path, after its first name, through the fields of a struct."""
        for name in path[1:]:
            if family(value.type) in (None, "json"):
                break
            found = [field for field in value.fields if scope.fold(field.name) == scope.fold(name)]
            if not found and is_open:
                return UNKNOWN
            if len(found) != 1 or value.type != "STRUCT":
                problem = "The column name {} is ambiguous" if found[1:] else "There is no column {}"
                return self._types.refuse(problem.format(".".join(filter(None, path))))
            value, is_open = found[0], False
        return value._replace(name="")

    def _subquery(self, node: Node, scope: NameScope) -> Column:
        result = self._read_query(node, scope)
        is_single = len(result.columns) == 1 and not result.is_open
        return self._types.settled(result.value or (result.columns[0]._replace(name="") if is_single else UNKNOWN))

    def _constructor(self, node: Node, scope: NameScope) -> Column | None:
        """Type what builds a struct or an array, or takes one apart. Return ``None`` for anything else."""
        types = self._types
        if isinstance(node, exp.Cast):
            return types.cast(self.type_of(node.this, scope), node.args["to"])
        if isinstance(node, exp.Struct):
            return Column("", "STRUCT", tuple(self._struct_field(item, scope) for item in node.expressions))
        if isinstance(node, exp.Array):
            elements = [self.type_of(item, scope) for item in node.expressions]
            return array_of(types.settled(types.common(elements, "An array"))) if elements else UNKNOWN
        if isinstance(node, exp.Bracket | exp.Unnest):
            array, *_ = (self.type_of(child, scope) for child in list(node.iter_expressions()))
            return self.elements(array, node)
        if isinstance(node, exp.Dot):
            if isinstance(node.expression, exp.Identifier):
                return self.field(self.type_of(node.this, scope), ["", self.spelling(node.expression)], scope)
            if isinstance(node.expression, exp.Func):  # A user's function, whose name may be that of a built-in one.
                types.call(exp.Anonymous(this=node.expression.key), self._arguments(node.expression, scope))
            return UNKNOWN
        return None

    def elements(self, array: Column, node: Node) -> Column:
        """Return the type of an element of what should be an array."""
        kind = family(array.type)
        if not kind or kind in ("json", "struct") or any(isinstance(item, exp.Slice) for item in node.expressions):
            return UNKNOWN
        return element_of(self._types.require_array(array))

    def _struct_field(self, item: Node, scope: NameScope) -> Column:
        if isinstance(item, exp.PropertyEQ):
            name, value = self.spelling(item.this), item.expression
        else:
            name, value = self.output_name(item), item
        return self._types.settled(self.type_of(value, scope))._replace(name=name)

    def _choice(self, node: Node, scope: NameScope) -> Column | None:
        """Type a CASE or an IF. Return ``None`` for anything else."""
        if not isinstance(node, exp.Case | exp.If):
            return None
        arms = node.args["ifs"] if isinstance(node, exp.Case) else [node]
        conditions = [self.type_of(arm.this, scope) for arm in arms]
        if isinstance(node, exp.Case) and node.this:
            self._types.common([self.type_of(node.this, scope), *conditions], "A comparison")
        else:
            for condition in conditions:
                self._types.require(condition, "A condition", "bool")
        results = [*(arm.args["true"] for arm in arms), node.args.get("default") or node.args.get("false")]
        values = [self.type_of(result, scope) for result in results if result]
        return self._types.settled(self._types.common(values, node.key.upper()))

    def _call(self, node: Node, scope: NameScope) -> Column:
        return self._types.call(node, self._arguments(node, scope))

    def _arguments(self, node: Node, scope: NameScope) -> list[Column]:
        """Type a node's children, with its main argument first. A date part such as MONTH is no argument."""
        children = sorted(node.iter_expressions(), key=lambda child: _ARGUMENT_ORDER.get(child.arg_key, 2))
        return [self.type_of(child, scope) for child in children if child.arg_key != "unit"]
