"""A pytest plugin that writes down each statement that the product sends to the BigQuery stand-in.

    pytest -p tests.analyzer.recorder --statements FILE

Only the tests that use the stand-in run. Each line of the file has a statement, its parameters and its tables' schemas.
"""

import contextlib
import json
import re
from pathlib import Path

import pytest

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL
from tests.support.bigquery.engine import Statement
from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.jobs import Jobs
from tests.support.bigquery.limits import partition_column
from tests.support.bigquery.statements import split_script

_PATH = re.compile(r"`[^`]+`(?:\.(?:`[^`]+`|\w+))*")


def pytest_addoption(parser):
    parser.addoption("--statements", type=Path, help="Append the product's statements to this file.")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "bigquery" in item.fixturenames]


@pytest.fixture(autouse=True)
def record_statements(request, monkeypatch):
    insert = Jobs.insert

    def record_and_insert(jobs, project, body):
        config = body["configuration"]
        # A dry run holds the user's SQL, and some tests hand our client SQL of their own.
        is_ours = OUR_LABEL in (config.get("labels") or {}) and not config.get("dryRun")
        if is_ours and "query" in config and config["query"]["query"] not in request.path.read_text():
            with request.config.option.statements.open("a") as file:
                file.writelines(json.dumps(row) + "\n" for row in _describe(jobs.engine, project, config["query"]))
        return insert(jobs, project, body)

    monkeypatch.setattr(Jobs, "insert", record_and_insert)


def _describe(engine, project, query):
    parameters = [_field(given["name"], given["parameterType"]) for given in query.get("queryParameters", [])]
    for sql in split_script(query["query"]):
        tables = {}
        for path in set(_PATH.findall(sql)):
            with contextlib.suppress(Refusal, ValueError, IndexError):  # It is a column, or a table yet to be made.
                tables[path] = _fields(engine, project, path)
        yield {"sql": sql, "parameters": parameters, "tables": tables}


def _fields(engine, project, path):
    entry = "." in path and engine.catalog.find(Statement(project).name(path))
    if entry and (column := partition_column(entry.resource)):  # It may refuse a query that has no filter.
        pseudo = [{"name": column, "type": "TIMESTAMP", "mode": "NULLABLE"}] if column == "_PARTITIONTIME" else []
        return engine.fields_of(f"FROM {entry.storage}") + pseudo
    return engine.fields_of(engine.translate(f"SELECT * FROM {path}", Statement(project)))


def _field(name, kind):
    if kind["type"] == "ARRAY":
        return _field(name, kind["arrayType"]) | {"mode": "REPEATED"}
    fields = [_field(inner["name"], inner["type"]) for inner in kind.get("structTypes", [])]
    return {"name": name, "type": kind["type"], "fields": fields}
