"""Compares the columns and types that ``infer_columns`` gives with the analyzer's."""

import re

from zetasql.wasi._pb2.zetasql.public import type_pb2

from airflow_dataplex_lineage.sql import Column, columns_from_bigquery, infer_columns
from tests.analyzer.googlesql import RejectedError, unwrap

_TYPES = {"i": "INT64", "n": "NUMERIC", "f": "FLOAT64", "s": "STRING", "y": "BYTES", "b": "BOOL", "d": "DATE",
          "dt": "DATETIME", "ts": "TIMESTAMP", "j": "JSON"}  # fmt: skip
_FIELDS = [{"name": name, "type": kind} for name, kind in _TYPES.items()]
_FIELDS.append({"name": "a", "type": "STRING", "mode": "REPEATED"})
_BLANK = re.compile(r"\bX\b")
# Each is tried with a column of every type in place of X.
_EXPRESSIONS = """
X + 1; X - X; X * 1.5; X / 2; X / n; -X; X || 's'; X & 1; MOD(X, 2); DIV(X, 2); ABS(X); SIGN(X); ROUND(X, 2); TRUNC(X)
FLOOR(X); CEIL(X); SQRT(X); POW(X, 2); POW(f, X); LN(X); SAFE_DIVIDE(X, i); SAFE_ADD(X, i); IEEE_DIVIDE(X, 2); SUM(X)
AVG(X); MIN(X); COUNT(DISTINCT X); COUNTIF(X); ANY_VALUE(X); ARRAY_AGG(X IGNORE NULLS ORDER BY i LIMIT 1); STDDEV(X)
STRING_AGG(X); LOGICAL_OR(X); APPROX_COUNT_DISTINCT(X); APPROX_QUANTILES(X, 2); ARRAY_CONCAT_AGG(X)
LAG(X) OVER (ORDER BY i); ROW_NUMBER() OVER (ORDER BY X); SUM(X) OVER (); PERCENTILE_CONT(X, 0.5) OVER (); NOT X
X AND b; X = 1; X = 's'; X > '2027-01-01'; X BETWEEN d AND d; X IN (1, 2); X IN UNNEST(a); s IN UNNEST(X); X IS NULL
X IN (SELECT 1); X LIKE 'a'; COALESCE(X, 0); COALESCE(X, '2027-01-01'); IFNULL(X, NULL); NULLIF(X, 0); NULLIF(i, X)
GREATEST(X, n); IF(X, 1, 2.5); IF(b, X, NULL); CASE X WHEN 1 THEN 'a' END; CASE WHEN b THEN X ELSE dt END; LOWER(X)
TRIM(X); SUBSTR(X, 2); LEFT(X, 1); LPAD(X, 2); REPLACE(X, X, X); REVERSE(X); LENGTH(X); SPLIT(X, X); CONCAT(X, X)
CONCAT(s, X); STARTS_WITH(X, X); STRPOS(X, X); REGEXP_CONTAINS(X, X); REGEXP_EXTRACT(X, X); REGEXP_EXTRACT_ALL(X, X)
REGEXP_REPLACE(X, X, X); FORMAT('%t', X); MD5(X); TO_HEX(MD5(X)); SHA256(X); TO_BASE64(X); FARM_FINGERPRINT(X)
CAST(X AS STRING); SAFE_CAST(X AS BIGNUMERIC); DATE(X); DATE(X, 'UTC'); DATETIME(X); TIMESTAMP(X); TIME(X); STRING(X)
DATE_ADD(X, INTERVAL 1 DAY); DATE_ADD(d, INTERVAL X DAY); TIMESTAMP_SUB(X, INTERVAL 1 DAY); DATE_TRUNC(X, MONTH)
DATE_TRUNC(X, WEEK(MONDAY)); TIMESTAMP_TRUNC(X, DAY); DATETIME_TRUNC(X, ISOWEEK); DATE_DIFF(X, X, DAY); LAST_DAY(X)
TIMESTAMP_DIFF(X, ts, HOUR); EXTRACT(YEAR FROM X); EXTRACT(DATE FROM X); FORMAT_DATE('%Y', X); PARSE_DATE('%Y', X)
FORMAT_TIMESTAMP('%Y', X); PARSE_TIMESTAMP('%Y', X); PARSE_DATETIME('%Y', X); UNIX_SECONDS(X); TIMESTAMP_MILLIS(X)
X + INTERVAL 1 DAY; CURRENT_DATE; CURRENT_TIMESTAMP(); CURRENT_DATETIME(); DATE '2027-01-01'; GENERATE_UUID(); [X]
DATETIME(d, TIME(1, 2, 3)); TIMESTAMP '2027-01-01'; NUMERIC '1'; 1e3; 0x1F; b'a'; r'a'; TRUE; X[OFFSET(0)]; X.k
ARRAY_LENGTH(X); ARRAY_TO_STRING(X, ','); ARRAY_CONCAT(X, X); GENERATE_ARRAY(1, X); GENERATE_DATE_ARRAY(X, X)
JSON_VALUE(X, '$.a'); JSON_QUERY(X, '$.a'); JSON_EXTRACT_ARRAY(X); TO_JSON(X); TO_JSON_STRING(X); PARSE_JSON(X)
INT64(X); STRUCT(X, 1 AS k); STRUCT<k FLOAT64>(X); ARRAY<FLOAT64>[X]; (SELECT X); ARRAY(SELECT X); (X, 1); NET.HOST(X)
"""


def _column(name, proto):
    kind = type_pb2.TypeKind.Name(proto.type_kind).removeprefix("TYPE_").replace("DOUBLE", "FLOAT64")
    if kind == "ARRAY":
        element = _column(name, proto.array_type.element_type)
        return element._replace(type=f"ARRAY<{element.type}>")
    return Column(name, kind, tuple(_column(field.field_name, field.field_type) for field in proto.struct_type.field))


def _agrees(ours, theirs):
    """A type that we cannot tell is no fault."""
    return len(ours) == len(theirs) and all(
        (other.name[:1] in ("$", "") or own.name.lower() == other.name.lower())
        and (own.type is None or (own.type == other.type and _agrees(own.fields, other.fields)))
        for own, other in zip(ours, theirs, strict=True)
    )


def _infer(sql, scope, tables):
    live = {f"bigquery:{scope.project}.{name}": columns_from_bigquery(fields) for name, fields in tables.items()}
    return infer_columns(sql, scope, live.get)


def column_faults(sql, statement, scope, tables, counts):
    """Yield each way in which we differ on a query that the analyzer accepts."""
    query, ours = unwrap(statement), _infer(sql, scope, tables)
    theirs = [_column(output.name, output.column.type) for output in query.output_column_list]
    if query.is_value_table and theirs[0].type == "STRUCT":
        theirs = theirs[0].fields
    # The analyzer lets a result repeat a name, but a table cannot.
    yield from (f"we refuse it: {error}" for error in ours.errors if not error.startswith("The result has two"))
    if ours.columns is None:
        counts["results that we cannot tell"] += 1
        return
    counts.update({"result columns": len(theirs), "types that we cannot tell": sum(not c.type for c in ours.columns)})
    if not _agrees(ours.columns, theirs):
        yield f"we give {ours.columns}, not {theirs}"


def function_faults(analyzer, scope, counts):
    """Try operators and functions on every type. Of the calls that the analyzer refuses, count those that we miss."""
    catalog, tables = analyzer.catalog({"d.t": ([["d", "t"]], _FIELDS)}), {"d.t": _FIELDS}
    for form in _EXPRESSIONS.strip().replace("\n", "; ").split("; "):
        for name in [*_TYPES, "a"] if _BLANK.search(form) else ["i"]:
            sql = f"SELECT {_BLANK.sub(name, form)} AS c FROM d.t"
            try:
                statement = analyzer.analyze(sql, catalog)
            except RejectedError:
                ours = _infer(sql, scope, tables)
                counts["bad calls"] += 1
                counts["bad calls that look harmless"] += not (ours.errors or ours.unchecked_calls)
            else:
                yield from (f"{sql}: {fault}" for fault in column_faults(sql, statement, scope, tables, counts))
