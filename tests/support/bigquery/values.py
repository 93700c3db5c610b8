"""Types and values, between DuckDB and BigQuery's JSON."""

import base64
from datetime import UTC, date, datetime, timedelta

from sqlglot import exp

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FROM_DUCKDB = {
    "blob": "BYTES",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "decimal": "NUMERIC",
    "double": "FLOAT",
    "float": "FLOAT",
    "time": "TIME",
    "timestamp": "DATETIME",
    "timestamp with time zone": "TIMESTAMP",
}
_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}


def millis(moment=None):
    return str(int((moment or datetime.now(UTC)).timestamp() * 1000))


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def field_of(name, kind):
    """Describe a DuckDB column as a field of a BigQuery schema."""
    if kind.id == "list":
        return field_of(name, kind.children[0][1]) | {"mode": "REPEATED"}
    if kind.id == "struct":
        return {"name": name, "type": "RECORD", "mode": "NULLABLE", "fields": [field_of(*c) for c in kind.children]}
    return {
        "name": name,
        "type": "INTEGER" if "int" in kind.id else _FROM_DUCKDB.get(kind.id, "STRING"),
        "mode": "NULLABLE",
    }


def columns_sql(fields):
    """Write a schema as GoogleSQL's list of columns."""

    def type_sql(field):
        kind = field["type"].upper()
        kind = f"STRUCT<{columns_sql(field['fields'])}>" if field.get("fields") else _STANDARD_NAMES.get(kind, kind)
        return f"ARRAY<{kind}>" if field.get("mode") == "REPEATED" else kind

    return ", ".join(f"`{field['name']}` {type_sql(field)}" for field in fields)


def wire_row(row, fields):
    return {"f": [{"v": _wire(value, field)} for value, field in zip(row, fields, strict=True)]}


def _wire(value, field):
    if field.get("mode") == "REPEATED":
        return [{"v": _wire(item, field | {"mode": "NULLABLE"})} for item in value or []]
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict):
        return wire_row(value.values(), field["fields"])
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime) and value.tzinfo:
        return str((value - _EPOCH) // timedelta(microseconds=1))
    return value.isoformat() if isinstance(value, date) else str(value).lower()


def parameter_literal(kind, value):
    """Turn a query parameter into a typed literal."""
    if kind["type"] == "ARRAY":
        items = [parameter_literal(kind["arrayType"], item) for item in value.get("arrayValues", [])]
        empty = exp.DataType.build(f"ARRAY<{kind['arrayType']['type']}>", dialect="bigquery")
        return exp.Array(expressions=items) if items else exp.cast(exp.Array(), empty)
    literal = exp.Null() if value.get("value") is None else exp.Literal.string(value["value"])
    return literal if kind["type"] == "STRING" else exp.cast(literal, exp.DataType.build(kind["type"], "bigquery"))
