"""The type of each operator's and function's result, and the arguments that it refuses.

A value is a :class:`Column` with no name. Types are exact in GoogleSQL. In other dialects only their family is.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from sqlglot import Dialect as Grammar
from sqlglot import exp
from sqlglot.expressions import Expr as Node

from airflow_dataplex_lineage.sql.dialects import GOOGLESQL, POSTGRES, Dialect
from airflow_dataplex_lineage.sql.parsing import name_of
from airflow_dataplex_lineage.sql.schemas.model import POINTS_IN_TIME, Column, element_type, family

UNKNOWN = Column("")
# These take the type of whatever they stand beside, as in `COALESCE(day, '2027-01-01', NULL)`.
NULL, TEXT_LITERAL, FRACTION_LITERAL = Column("", "NULL"), Column("", "STRING LITERAL"), Column("", "FLOAT64 LITERAL")

_NUMBERS_BY_WIDTH = ("INT64", FRACTION_LITERAL.type, "NUMERIC", "BIGNUMERIC", "FLOAT64")
_TIMES = POINTS_IN_TIME | {"time"}
_CASTS_FROM = {"number": ("string", "bool"), **dict.fromkeys(_TIMES, ("string", *POINTS_IN_TIME))}

# Each rule names sqlglot's node classes. They are strings because the oldest sqlglot that we support lacks a few.
_RULES = {
    "same as first": "Paren Alias Window Filter IgnoreNulls RespectNulls Order Ordered Limit HavingMax Distinct Min "
    "Max AnyValue First Last FirstValue LastValue NthValue Lag Lead ArgMax ArgMin PercentileDisc Collate "
    "SafeFunc NetFunc",
    "array": "ArrayConcat ArrayConcatAgg ArrayReverse ArraySlice",
    "common type": "Coalesce Greatest Least Nullif",
    "comparison": "EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Between In",
    "logic": "And Or Not LogicalAnd LogicalOr CountIf",
    "arithmetic": "Add Sub Mul Mod Neg Abs Sum Sign IntDiv SafeAdd SafeSubtract SafeMultiply SafeNegate",
    "fraction": "Div SafeDivide Avg Round Trunc Floor Ceil Sqrt Pow Ln Log Exp",
    "text": "Lower Upper Trim Substring Left Right Pad Replace Repeat Reverse Translate Initcap RegexpExtract "
    "RegexpReplace GroupConcat Split RegexpExtractAll Length Like ILike RegexpLike StartsWith EndsWith StrPosition",
    "concatenation": "Concat DPipe",
    "time": "DateAdd DateSub DateTrunc DatetimeAdd DatetimeSub DatetimeTrunc TimestampAdd TimestampSub TimestampTrunc",
    "time difference": "DateDiff DatetimeDiff TimestampDiff",
    "array of first": "ArrayAgg ApproxQuantiles",
    "any argument": "Count ApproxDistinct Is Exists JSONFormat Format WindowSpec Where Group Having Qualify Tuple",
}
_RULE_OF = {name: rule for rule, names in _RULES.items() for name in names.split()}


class Types:
    """Types the expressions of one query, and collects what is wrong with them."""

    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._is_googlesql = dialect is GOOGLESQL
        self.errors: dict[str, None] = {}
        self.unchecked_calls: set[str] = set()
        self.boolean, self.integer = self._named(exp.DType.BOOLEAN), self._named(exp.DType.BIGINT)
        self.string = self._named(exp.DType.TEXT)

    def refuse(self, message: str) -> Column:
        self.errors[message] = None
        return UNKNOWN

    def _named(self, kind: exp.DType) -> Column:
        return Column("", _spelling(kind, self._dialect.sqlglot_name))

    def declared(self, node: Node) -> Column:
        """Return the type that is written in a cast or a column's definition."""
        if not isinstance(node, exp.DataType) or not isinstance(node.this, exp.DType):
            return UNKNOWN
        if node.this is exp.DType.ARRAY:
            return array_of(self.declared(node.expressions[0])) if node.expressions else UNKNOWN
        if node.this is exp.DType.STRUCT:
            fields = (
                self.declared(field.args["kind"])._replace(name=name_of(field.this))
                if isinstance(field, exp.ColumnDef)
                else self.declared(field)
                for field in node.expressions
            )
            return Column("", "STRUCT", tuple(fields))
        return self._named(node.this)

    def literal(self, node: Node) -> Column:
        if node.is_string:
            return TEXT_LITERAL
        if node.name.isdigit():
            return self.integer
        return FRACTION_LITERAL if self._is_googlesql else self._named(exp.DType.DECIMAL)

    def cast(self, value: Column, to: Node) -> Column:
        result = self.declared(to)
        if self._is_googlesql and (wanted := family(result.type)) in _CASTS_FROM:
            self.require(value, f"A cast to {result.type}", wanted, *_CASTS_FROM[wanted])
        elif self._is_googlesql and wanted == "string":
            self.require(value, "A cast to STRING", "string", "number", "bool", "bytes", "interval", *_TIMES)
        return result

    def settled(self, value: Column) -> Column:
        """Give a bare literal the type that it has when it stands alone."""
        if value.type == TEXT_LITERAL.type or (value.type == NULL.type and self._dialect is POSTGRES):
            return value._replace(type=self.string.type)
        if value.type == FRACTION_LITERAL.type:
            return value._replace(type="FLOAT64")
        if value.type == NULL.type:
            return value._replace(type=self.integer.type if self._is_googlesql else None)
        return value

    def common(self, values: Sequence[Column], where: str) -> Column:
        """Return the one type to which all of these convert, as the arms of a CASE or a UNION must."""
        typed = [value for value in values if value.type not in (NULL.type, TEXT_LITERAL.type)]
        has_text = any(value.type == TEXT_LITERAL.type for value in values)
        if not typed:
            return TEXT_LITERAL if has_text else NULL
        families = {known for value in typed if (known := family(value.type))}
        if has_text and self._is_googlesql and not families <= {*_TIMES, "bytes"}:
            families.add("string")
        if len(families) > 1 and not families <= ({"date", "datetime"} if self._is_googlesql else POINTS_IN_TIME):
            return self.refuse(f"{where} mixes {' and '.join(sorted(families))} values")
        if not all(family(value.type) for value in typed):
            return UNKNOWN
        widest = max(typed, key=lambda value: _width(value.type))
        return widest._replace(name="", fields=typed[0].fields)

    def require(self, value: Column, where: str, *families: str) -> bool:
        """Note an error unless a value may be of one of these families. Return whether it surely is."""
        found = family(value.type)
        if found and found not in families:
            self.refuse(f"{where} does not take {value.type}")
        return found in families

    def call(self, node: Node, arguments: list[Column]) -> Column:
        """Return the type of an operator or a function, given those of its arguments."""
        rule, name = _RULE_OF.get(type(node).__name__), _title(node)
        first = arguments[0] if arguments else UNKNOWN
        match rule:
            case "same as first":
                return first if isinstance(node, exp.Paren) else self.settled(first)
            case "common type":
                return self.settled(self.common(arguments, name))
            case "comparison":
                self.common(arguments, "A comparison")
                return self.boolean
            case "arithmetic" | "fraction":
                return self._arithmetic(node, name, arguments, is_fraction=rule == "fraction")
            case "text" | "concatenation":
                return self._text(node, name, arguments, rule)
            case "time" | "time difference" | "logic":
                return self._with_fixed_arguments(node, name, arguments, rule)
            case "array":
                return self.require_array(first)
            case "array of first":
                return array_of(self.settled(first))
            case None if isinstance(node, exp.Func | exp.Binary | exp.Interval):
                self._leave_unchecked(name, arguments)
        return self._fixed_result(node, first)

    def _leave_unchecked(self, name: str, arguments: list[Column]) -> Column:
        self.unchecked_calls.add(f"{name}({', '.join(family(value.type) or '?' for value in arguments)})")
        return UNKNOWN

    def require_array(self, value: Column) -> Column:
        kind = family(value.type)
        return self.refuse(f"{value.type} is not an array") if kind and not kind.startswith("array") else value

    def _with_fixed_arguments(self, node: Node, name: str, arguments: list[Column], rule: str) -> Column:
        if rule == "logic":
            for argument in arguments:
                self.require(argument, name, "bool")
            return self.integer if isinstance(node, exp.CountIf) else self.boolean
        if rule == "time difference":
            if (common := self.common(arguments[:2], name)) != TEXT_LITERAL:
                self.require(common, name, *POINTS_IN_TIME)
            return self.integer
        value = arguments[0]
        if value == TEXT_LITERAL or not self.require(value, name, *POINTS_IN_TIME, "interval"):
            return UNKNOWN
        return UNKNOWN if family(value.type) == "date" and node.key.startswith(("datetime", "timestamp")) else value

    def _arithmetic(self, node: Node, name: str, arguments: list[Column], *, is_fraction: bool) -> Column:
        families = [family(value.type) for value in arguments]
        if not _TIMES.isdisjoint(families) and isinstance(node, exp.Add | exp.Sub):
            points = [value for value in arguments if family(value.type) in _TIMES]
            if len(points) > 1 or not {"number", "interval"} & set(families):
                return self._leave_unchecked(name, arguments)  # A difference is an interval or a number.
            if "number" in families and "date" not in families:
                return self._leave_unchecked(name, arguments)
            becomes_datetime = "interval" in families and "date" in families
            return self._named(exp.DType.TIMESTAMP) if becomes_datetime else points[0]
        if "interval" in families or (not self._is_googlesql and "json" in families):
            return self._leave_unchecked(name, arguments)
        operands = arguments[:1] if isinstance(node, exp.Round | exp.Trunc) else arguments
        is_known = [self.require(value, name, "number") or value == NULL for value in operands]
        if not operands or not all(is_known):
            return UNKNOWN
        result = self.settled(self.common(operands, name))
        return self._named(exp.DType.DOUBLE) if is_fraction and result.type == "INT64" else result

    def _text(self, node: Node, name: str, arguments: list[Column], rule: str) -> Column:
        first = self.settled(arguments[0]) if arguments else UNKNOWN
        if rule == "concatenation":  # It turns numbers and dates into text, and also joins arrays, bytes and JSON.
            families = [family(self.settled(value).type) for value in arguments]
            others = [kind for kind in families if kind and (kind in ("bytes", "json") or kind.startswith("array"))]
            if others:
                return first if len(others) == len(families) else self._leave_unchecked(name, arguments)
            return self.string if all(families) or (self._is_googlesql and any(families)) else UNKNOWN
        is_known = self.require(first, name, "string", "bytes")
        if isinstance(node, exp.Length | exp.StrPosition):
            return self.integer
        if isinstance(node, exp.Like | exp.ILike | exp.RegexpLike | exp.StartsWith | exp.EndsWith):
            return self.boolean
        if not is_known:
            return UNKNOWN
        return array_of(first) if isinstance(node, exp.Split | exp.RegexpExtractAll) else first

    def _fixed_result(self, node: Node, first: Column) -> Column:
        if isinstance(node, exp.Predicate):
            return self.boolean
        if isinstance(node, exp.Count):
            return self.integer
        if isinstance(node, exp.Extract):
            part = node.this.name.upper()
            named = {"DATE": exp.DType.DATE, "TIME": exp.DType.TIME, "DATETIME": exp.DType.TIMESTAMP}
            return self._named(named.get(part, exp.DType.BIGINT))
        if isinstance(node, exp.JSONFormat):
            return self._named(exp.DType.JSON) if node.args.get("to_json") else self.string
        if isinstance(node, exp.JSONExtractScalar | exp.JSONBExtractScalar):
            return self.string
        if isinstance(node, exp.JSONExtract):
            return self.settled(first)
        kind = _returned_types(self._dialect.sqlglot_name).get(type(node))
        return self._named(kind) if kind else UNKNOWN


def array_of(element: Column) -> Column:
    return Column("", f"ARRAY<{element.type}>", element.fields) if element.type else UNKNOWN


def element_of(array: Column) -> Column:
    return Column("", element_type(array.type), array.fields)


def _width(kind: str | None) -> int:
    return (
        _NUMBERS_BY_WIDTH.index(kind) if kind in _NUMBERS_BY_WIDTH else int(family(kind) in ("datetime", "timestamp"))
    )


def _title(node: Node) -> str:
    if isinstance(node, exp.Anonymous):
        return name_of(node).upper()
    operators = {"add": "+", "sub": "-", "neg": "-", "mul": "*", "div": "/"}
    return operators.get(node.key) or (node.sql_name() if isinstance(node, exp.Func) else node.key.upper())


@functools.cache
def _spelling(kind: exp.DType, grammar: str) -> str | None:
    if kind in (exp.DType.USERDEFINED, exp.DType.UNKNOWN, exp.DType.NULL):
        return None
    return exp.DataType(this=kind).sql(grammar)


@functools.cache
def _returned_types(grammar: str) -> dict[type, exp.DType]:
    """Return sqlglot's own list of the functions whose result has one type, whatever their arguments."""
    known = Grammar.get_or_raise(grammar).EXPRESSION_METADATA
    return {node: rule["returns"] for node, rule in known.items() if isinstance(rule.get("returns"), exp.DType)}
