import pytest

from airflow_dataplex_lineage.cli import main
from airflow_dataplex_lineage.sql import find_changes
from tests.sql.casebook import BIGQUERY, OTHERS, POSTGRES

NOT_SQL = [
    "<!DOCTYPE html>\n<html><head><style>p {top: 0;}</style></head><body><p>502&nbsp;Bad Gateway</p></body></html>",
    "<?xml version='1.0'?><Error><Code>AccessDenied</Code></Error>",
    '{"error": {"code": 403}}',
    '["DROP TABLE d.t"]',
    "'DROP TABLE d.t'",
    "404: Not Found",
    "Forbidden",
    "error:",
    "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345",
    "migrations/042_drop_fax.sql",
    "id,name\n1,Ann",
    "name: tidy\nsql: see below",
    "# Migration notes",
    "import os\nprint(os.environ)",
    "from airflow import DAG",
    "Select the tables that you want from the list.",
    "Create a ticket to get access",
    "Update your browser",
    "Delete this file before you deploy",
    "Set up billing first",
    "Use the new link instead",
    "Continue to sign in",
    "End of file",
    "With thanks to the data team",
    "Do not edit",
    "请求的页面不存在",
    "{{ config(materialized='table') }}\nselect 1 as id",
    "select * from {{ ref('orders') }}",
    "with a as (select * from {{ source('raw', 'a') }}) select * from a",
    "{% macro tidy() %} select 1 {% endmacro %}",
    "{% if is_incremental() %}{% endif %}",
    'config { type: "table" }\nSELECT 1',
    'SELECT * FROM ${ref("orders")}',
    "SELECT 1;\n<html>Gateway timeout</html>",
    "SELECT a, b FROM",
    "CREATE TABLE d.t (a INT64,",
    "INSERT INTO d.t VALUES ('cut o",
    "\\i other.sql",
    "",
    " \r\n",
    "\ufeff",
    ";",
]
SQL = [
    "-- Nothing to do in this release.",
    "select 1",
    "SELECT current_date",
    "(SELECT 1) UNION ALL (SELECT 2);",
    "WITH a AS (SELECT 1 AS x) SELECT x FROM a WHERE x < 2 -- the end.",
    "INSERT INTO d.t (a) VALUES ('<html></html>')",
    "INSERT INTO d.t SELECT * FROM d.s WHERE day = '{{ ds }}' AND id = {{ params.id }}",
    "CREATE UNIQUE INDEX i ON d.t (a)",
    "BEGIN TRANSACTION; UPDATE d.t SET a = 1 WHERE true; COMMIT TRANSACTION;",
    "GRANT SELECT ON TABLE d.t TO reader",
    "SET x = 1",
]
SCOPES = [BIGQUERY, POSTGRES, OTHERS["mysql"], OTHERS["sqlite"], OTHERS["unknown"]]


@pytest.mark.parametrize("text", NOT_SQL)
def test_text_that_is_not_sql_is_unreadable_in_every_dialect(text):
    assert [scope.dialect for scope in SCOPES if not find_changes(text, scope).unreadable] == []


@pytest.mark.parametrize("text", SQL)
def test_harmless_sql_is_readable_in_every_dialect(text):
    assert [entry for scope in SCOPES for entry in find_changes(text, scope).unreadable] == []


@pytest.mark.parametrize("command", [["changes"], ["impact", "--evidence=lineage", "--location=us", "--sql"]])
@pytest.mark.parametrize("text", [NOT_SQL[0], "select * from {{ ref('orders') }}", ""])
def test_the_commands_do_not_call_it_clear(command, text, tmp_path, lineage_emulator):
    (tmp_path / "a.sql").write_text(text)
    assert main([*command, str(tmp_path / "a.sql"), "--project=p"]) in (2, 3)
