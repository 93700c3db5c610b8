import json
import subprocess
import sys

import pytest

from airflow_dataplex_lineage.cli import main


@pytest.fixture
def changes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(content, *options):
        (tmp_path / "a.sql").write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["changes", *(options or ("a.sql", "--project", "p"))])
        output = capsys.readouterr()
        return status, output.out + output.err

    return run


@pytest.mark.parametrize(
    ("text", "status"),
    [("", 3), ("-- nothing yet", 0), ("TRUNCATE TABLE d.t", 0), ("CALL d.p()", 3), ("CALL d.p(); DROP TABLE d.t", 1)],
)
def test_the_status_is_that_of_the_worst_finding(changes, text, status):
    assert changes(text)[0] == status


def test_text_lists_findings_by_line(changes):
    assert changes("DROP TABLE t;\nALTER TABLE d.t DROP COLUMN a;\nDELETE d.t WHERE true")[1].splitlines() == [
        "a.sql:1: unreadable: DROP: No default dataset is known for 't'. Write dataset.name.",
        "a.sql:2: breaking: drop column a of table bigquery:p.d.t",
        "a.sql:3: routine: delete table bigquery:p.d.t",
        "1 breaking, 1 unreadable, 1 routine",
    ]


def test_json_covers_a_folder_and_takes_the_project_from_the_settings(changes, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID", "my-project")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "b.SQL").write_text("\nCALL d.p()")
    (tmp_path / "notes.txt").write_text("DROP TABLE d.u")
    found = json.loads(changes("\ufeffDROP VIEW v", ".", "--dataset", "d", "--format", "json")[1])
    (change,) = found["changes"]
    wanted = {"file": "a.sql", "line": 1, "effect": "drop", "target": "bigquery:my-project.d.v", "column": None}
    assert change.items() >= (wanted | {"breaking": True}).items()
    assert [(row["file"], row["line"]) for row in found["unreadable"]] == [("sub/b.SQL", 2)]


def test_postgres_tables_are_named_by_a_url_whose_password_is_never_shown(changes):
    options = ("a.sql", "--database", "postgresql://me:secret@db.example/shop", "--schema", "s")
    assert changes("DROP TABLE T", *options)[1].startswith(
        "a.sql:1: breaking: drop table postgresql:`db.example:5432`.shop.s.t\n"
    )


@pytest.mark.parametrize(
    ("url", "name"),
    [("mariadb://db/shop", "mysql:`db:3306`.shop.t"), ("sqlite:///data/a.db", "custom:sqlite:///data/a.db/main.t")],
)
def test_the_url_chooses_the_dialect(changes, url, name):
    assert changes("DROP TABLE `t`", "a.sql", "--database", url)[1].startswith(
        f"a.sql:1: breaking: drop table {name}\n"
    )


def test_json_gives_a_new_expiry(changes):
    text = "ALTER TABLE d.t SET OPTIONS (expiration_timestamp = '2099-01-01')"
    (change,) = json.loads(changes(text, "a.sql", "--project=p", "--format=json")[1])["changes"]
    assert change["expires_at"] == "2099-01-01T00:00:00+00:00"


@pytest.mark.parametrize("form", ["text", "json", "github"])
def test_control_characters_do_not_reach_the_terminal(changes, form):
    output = changes(r"ALTER TABLE d.t DROP COLUMN `a\x1b[2J\n::b\u009b`", "a.sql", "--project=p", "--format", form)[1]
    assert "[2J\\n::b" in output
    assert output.replace("\n", "").isprintable()


def test_github_annotations_mark_what_needs_a_look(changes):
    output = changes("DROP TABLE d.t; TRUNCATE TABLE d.u", "a.sql", "--project=p", "--format=github")[1]
    assert output == "::error file=a.sql,line=1,title=breaking::drop table bigquery:p.d.t\n"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", ["missing.sql"], "No such file"),
        ("", ["a.sql", "--dialect", "postgres"], "Give --database"),
        ("", ["a.sql", "--database", "postgres://host:port/db"], "Give --database"),
        ("", ["a.sql", "--dataset", "a.b.c"], "project.dataset"),
        ("DROP TABLE d.t".encode("utf-16"), ["a.sql"], "Save it as UTF-8"),
        ("DROP TABLE d.t".encode("utf-16-le"), ["a.sql"], "Save it as UTF-8"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(changes, content, options, message):
    status, output = changes(content, *options)
    assert status == 2
    assert message in output


def test_a_folder_with_no_sql_is_not_reported_as_clear(changes, tmp_path):
    (tmp_path / "empty").mkdir()
    assert changes("", "empty")[0] == 2


def test_a_dash_reads_standard_input():
    command = [sys.executable, "-m", "airflow_dataplex_lineage.cli", "changes", "-"]
    done = subprocess.run(command, input="DROP TABLE p.d.t", capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "-:1: breaking: drop table bigquery:p.d.t")
