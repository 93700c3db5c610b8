"""Reads the files of cases."""

import re
from pathlib import Path

import pytest

from airflow_dataplex_lineage.sql import BigQueryScope, GenericScope, PostgresScope, dialect_named

BIGQUERY = BigQueryScope("p")
POSTGRES = PostgresScope("postgres://host:5432", "db")
OTHERS = {
    "mysql": GenericScope("mysql://host:3306", None, "db", dialect_named("mysql")),
    "sqlite": GenericScope("sqlite:///data/shop.db", None, "main", dialect_named("sqlite")),
    "mssql": GenericScope("mssql://host:1433", "db", "dbo", dialect_named("mssql")),
    "oracle": GenericScope("oracle://host:1521", "DB", "APP", dialect_named("oracle")),
    "snowflake": GenericScope("snowflake://account", "DB", "PUBLIC", dialect_named("snowflake")),
    "trino": GenericScope("trino://host:8080", "hive", "web", dialect_named("trino")),
    "unknown": GenericScope("clickhouse://host", None, "db", dialect_named("clickhouse")),
}


def cases(file):
    """Return a pytest parameter for each case: its script, its scope and the lines that it expects."""
    found = []
    for block in (Path(__file__).parent / "cases" / file).read_text(encoding="utf-8").split("\n-- # ")[1:]:
        title, *lines = block.strip().split("\n")
        scope = POSTGRES if file.startswith("postgres") else BIGQUERY
        if lines[0].startswith("-- default: "):
            scope = BigQueryScope("p", *reversed(lines.pop(0).split()[-1].split(".")))
        elif lines[0].startswith("-- dialect: "):
            scope = OTHERS[lines.pop(0).split()[-1]]
        script = "\n".join(line for line in lines if not line.startswith("--> "))
        expected = [line.removeprefix("--> ") for line in lines if line.startswith("--> ")]
        found.append(pytest.param(script, scope, expected, id=title))
    return found


def short(fqn):
    for scope in OTHERS.values():
        if parts := scope.parts_of(fqn):
            return ".".join(parts)
    return re.sub("^(bigquery:|postgresql:`host:5432`.)", "", fqn)
