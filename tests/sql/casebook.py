"""Reads the files of cases."""

import re
from pathlib import Path

import pytest

from airflow_dataplex_lineage.sql import BigQueryScope, PostgresScope

BIGQUERY = BigQueryScope("p")
POSTGRES = PostgresScope("postgres://host:5432", "db")


def cases(file):
    """Return a pytest parameter for each case: its script, its scope and the lines that it expects."""
    found = []
    for block in (Path(__file__).parent / "cases" / file).read_text(encoding="utf-8").split("\n-- # ")[1:]:
        title, *lines = block.strip().split("\n")
        scope = POSTGRES if file.startswith("postgres") else BIGQUERY
        if lines[0].startswith("-- default: "):
            scope = BigQueryScope("p", *reversed(lines.pop(0).split()[-1].split(".")))
        script = "\n".join(line for line in lines if not line.startswith("--> "))
        expected = [line.removeprefix("--> ") for line in lines if line.startswith("--> ")]
        found.append(pytest.param(script, scope, expected, id=title))
    return found


def short(fqn):
    return re.sub("^(bigquery:|postgresql:`host:5432`.)", "", fqn)
