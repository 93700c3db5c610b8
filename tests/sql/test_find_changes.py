import json
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_dataplex_lineage.sql import BigQueryScope, find_changes, may_break
from airflow_dataplex_lineage.sql.prefilter import MAX_CHARACTERS
from tests.sql.casebook import BIGQUERY, POSTGRES, cases, short

SAMPLE = Path(__file__).parents[3] / "shared" / "data" / "destructive-sql.json"
CASES = cases("bigquery_changes.sql") + cases("postgres_changes.sql") + cases("generic_changes.sql")


def described(script):
    lines = []
    for change in script.changes:
        level = "breaking" if change.breaking else "routine"
        lines.append(f"{change.line} {level} {change.effect} {short(change.target)} {change.column or ''}".strip())
        if change.query:
            lines.append(f"query {' '.join(change.query.split())}")
    lines += dict.fromkeys(f"{entry.line} unreadable" for entry in script.unreadable)
    return lines + [f"{entry.line} unnamed" for entry in script.unnamed]


def breaking(script):
    return [short(change.target) for change in script.changes if change.breaking]


@pytest.mark.parametrize(("text", "scope", "expected"), CASES)
def test_case(text, scope, expected):
    assert described(find_changes(text, scope)) == expected
    assert described(find_changes("\ufeff" + text.replace("\n", "\r\n"), scope)) == expected


@pytest.mark.parametrize(("text", "scope", "expected"), CASES)
def test_the_quick_look_lets_no_line_of_a_case_slip_past(text, scope, expected):
    for piece in (text, *text.split("\n"), *text.split(";")):
        script = find_changes(piece, scope, strict=False)
        assert may_break(piece, scope.dialect) or not (breaking(script) or script.unreadable), piece


@pytest.mark.skipif(not SAMPLE.exists(), reason="The sample is not on this machine.")
def test_the_sample_is_read_as_labelled():
    for case in json.loads(SAMPLE.read_text())["cases"]:
        script = find_changes(case["sql"], BigQueryScope("proj-one"))
        found = [[change.target, change.column] for change in script.changes if change.breaking]
        assert (found, bool(script.unreadable)) == (case["breaking"], case["unreadable"]), case["sql"]


def test_a_change_says_what_kind_of_thing_goes_and_under_which_defaults():
    text = "DROP MATERIALIZED VIEW d.v; DROP SCHEMA d CASCADE; DROP TABLE d.t; SET @@dataset_id = 'e';"
    view, dataset, table, rows = find_changes(f"{text} CREATE TABLE d.t LIKE s; DELETE `t$2027` WHERE true", BIGQUERY)[
        0
    ]
    assert (view.kind, view.cascade, view.scope) == ("materialized view", False, BIGQUERY)
    assert (dataset.kind, dataset.cascade) == ("dataset", True)
    assert (table.query, table.scope) == ("SELECT * FROM s", BigQueryScope("p", "e"))
    assert (rows.target, rows.partition) == ("bigquery:p.e.t", "$2027")


@pytest.mark.parametrize("project", [None, "123456789"])
def test_a_short_name_is_unreadable_without_a_project_id(project):
    script = find_changes("DROP TABLE d.t; DROP TABLE q.d.t", BigQueryScope(project))
    assert breaking(script) == ["q.d.t"]
    assert "No project id" in script.unreadable[0].reason


def test_a_called_procedure_is_read_from_the_body_that_the_caller_supplies():
    bodies = {
        "bigquery:routine:p.d.outer": "BEGIN CALL d.inner(); CALL d.unknown(); END",
        "bigquery:routine:p.d.inner": "BEGIN\n\n DROP TABLE d.t; END",
    }
    script = find_changes("SELECT 1;\nCALL d.outer()", BIGQUERY, procedure_body=bodies.get)
    assert described(script) == ["2 breaking drop p.d.t", "2 unreadable"]
    assert "p.d.unknown" in script.unreadable[0].reason


def test_a_short_name_in_another_projects_procedure_is_not_guessed():
    script = find_changes("CALL q.d.p()", BIGQUERY, procedure_body=lambda _: "BEGIN DROP TABLE d.t; END")
    assert described(script) == ["1 unreadable"]


def test_procedures_that_call_each_other_many_times_are_cut_short():
    def body(fqn):
        return f"CALL d.{fqn.rpartition('.')[2]}x();" * 9 + " " * 5000

    script = find_changes("CALL d.p()", BIGQUERY, procedure_body=body)
    assert any("2,000,000 characters" in entry.reason for entry in script.unreadable)


@pytest.mark.parametrize(
    ("text", "limit"),
    [("BEGIN " * 5000 + "DROP TABLE d.t;", "200 deep"), (" " * (MAX_CHARACTERS + 1), "16,000,000 characters")],
    ids=["nesting", "size"],
)
def test_a_script_past_a_limit_is_unreadable(text, limit):
    assert limit in find_changes(text, BIGQUERY).unreadable[0].reason
    assert may_break(text)


def test_a_name_dropped_in_very_many_branches_stays_breaking():
    assert len(breaking(find_changes("IF x THEN DROP TABLE d.t; END IF;" * 500, BIGQUERY))) == 500


def test_postgres_tables_have_the_names_that_lineage_gives_them():
    (change,) = find_changes("DROP TABLE Sales.Orders", POSTGRES).changes
    assert change.target == "postgresql:`host:5432`.db.sales.orders"


@pytest.mark.parametrize(
    "text",
    [
        "SELECT drop_off, t.drop, recall, call FROM d.t -- drop duplicates\nWHERE kind IN ('call', \"do\")",
        "# it's wise to drop duplicates, then call it a day\nSELECT 'it\\'s', 'call' FROM d.t",
        "/* DROP TABLE d.t; */ MERGE d.t USING d.s ON false WHEN MATCHED THEN DELETE",
        "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
        "CREATE OR REPLACE VIEW d.v AS SELECT 1",
    ],
)
def test_the_quick_look_passes_harmless_sql(text):
    assert not may_break(text)
    assert may_break(text, or_replace=True) == text.startswith("CREATE")


def test_only_parsing_a_query_loads_sqlglot():
    program = (
        "import sys; from airflow_dataplex_lineage import sql; sql.may_break('-- drop');"
        "assert 'airflow_dataplex_lineage.names' not in sys.modules;"
        "sql.find_changes('DROP TABLE d.t', sql.BigQueryScope('p')); sql.mentions('t', 'bigquery:p.d.t');"
        "assert 'sqlglot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
