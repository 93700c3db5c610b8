"""Requests and shell commands are read into operations, with no call."""

import json
import random
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dataplex_lineage.guard.operations import DeleteFiles, Opaque, RunSql
from airflow_dataplex_lineage.guard.readers.commands import read_commands
from airflow_dataplex_lineage.guard.readers.rest import Request
from airflow_dataplex_lineage.guard.readers.shell import commands

API = "https://bigquery.example/bigquery/v2/projects/p"
TABLE = {"projectId": "p", "datasetId": "d", "tableId": "t"}
LOAD = {"configuration": {"load": {"destinationTable": TABLE, "writeDisposition": "WRITE_TRUNCATE"}}}


def shown(operations):
    def show(one):
        if isinstance(one, RunSql):
            return f"sql {one.text.strip()}"
        if isinstance(one, DeleteFiles):
            return f"delete {one.bucket} {' '.join([*one.objects, *(f'{prefix}*' for prefix in one.prefixes)])}"
        return "opaque" if isinstance(one, Opaque) else f"{one.effect} {'.'.join(one.reference.values())}"

    return [show(one) for one in operations]


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("DELETE", "/datasets/d/tables/t%242027?prettyPrint=false", None, ["drop p.d.t$2027"]),
        ("delete", "/datasets/d/routines/f", None, ["drop p.d.f"]),
        ("DELETE", "/datasets/d?deleteContents=True", None, ["drop p.d"]),
        ("DELETE", "/datasets/d", None, ["update p.d"]),
        ("DELETE", "/jobs/j/delete", None, []),
        ("PATCH", "/datasets/d/tables/t", {"expirationTime": None}, ["update p.d.t"]),
        ("PUT", "/datasets/d/models/m", {"expiration_time": "5"}, ["update p.d.m", "expire p.d.m"]),
        ("PATCH", "/datasets/d/tables/v", {"view": {"query": "SELECT 1"}}, ["update p.d.v", "reshape p.d.v"]),
        ("POST", "/datasets/d/tables", {"tableReference": TABLE}, ["create p.d.t"]),
        ("POST", "/datasets/d/tables/t/insertAll", "not read", []),
        ("POST", "/datasets/d/tables/t:setIamPolicy", {}, []),
        ("POST", "/queries", {"query": "DROP TABLE d.t"}, ["sql DROP TABLE d.t"]),
        ("POST", "/queries", {"query": "DROP TABLE d.t", "dryRun": True}, []),
        ("POST", "/jobs?uploadType=resumable", LOAD, ["replace p.d.t"]),
        ("PUT", "/jobs?uploadType=resumable&upload_id=1", "rows", []),
        ("POST", "/jobs", {"configuration": {"copy": {"destinationTable": TABLE}}}, ["append p.d.t"]),
        ("POST", "/jobs", ["no job"], ["opaque"]),
    ],
)
def test_a_bigquery_request(method, path, body, expected):
    assert shown(Request(method, API + path, json.dumps(body)).operations()) == expected


def test_storage_deletions_alone_and_in_a_batch():
    url = "https://storage.example/storage/v1/b/lake/o"
    assert shown(Request("DELETE", f"{url}/a%2Fb.csv?generation=1").operations()) == ["delete lake a/b.csv"]
    part = "--x\nContent-Type: application/http\n\n{} {}/{} HTTP/1.1\nAccept: */*\n\n\n"
    body = part.format("DELETE", url, "a") + part.format("PATCH", url, "b") + part.format("DELETE", url, "c") + "--x--"
    found = Request("POST", "https://storage.example/batch/storage/v1", body).operations()
    assert shown(found) == ["delete lake a", "delete lake c"]


def test_labels_go_into_a_multipart_upload_and_leave_its_data_alone():
    head, data = b"--x\r\ncontent-type: application/json\r\n\r\n", b"\r\n--x\r\n\r\n\xff{}\r\n--x--"
    request = Request("POST", f"{API}/jobs?uploadType=multipart", head + json.dumps(LOAD).encode() + data)
    assert shown(request.operations()) == ["replace p.d.t"]
    request.add_labels("Shop", "group.load")
    job = json.loads(request.body.removeprefix(head).removesuffix(data))
    assert job["configuration"] == LOAD["configuration"] | {
        "labels": {"airflow-dag": "shop", "airflow-task": "group-load"}
    }


@pytest.mark.parametrize(
    ("dag_id", "own"), [("a", {"airflow-dag": "mine"}), ("a", {f"k{number}": "" for number in range(63)}), ("a.b", {})]
)
def test_labels_never_replace_the_jobs_own_or_make_it_invalid(dag_id, own):
    request = Request("POST", f"{API}/queries", body := json.dumps({"query": "SELECT 1", "labels": own}))
    request.operations()
    request.add_labels(dag_id, "load")
    assert request.body == body


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("bq rm -f -t p:d.t", ["drop p.d.t"]),
        ("set -e\n/opt/bin/bq --project_id q --location=EU \\\n  rm -f 'd.t' # bq rm d.u", ["drop q.d.t"]),
        ("bq rm -r -f p:d; bq rm -d e; bq rm --routine d.f; bq rm -j 12", ["drop p.d", "update e", "drop d.f"]),
        ("bq --dataset_id=d rm -f t", ["drop d.t"]),
        ('echo "bq rm d.t"; bq show d.t; bq ls | grep rm; bq rm --help', []),
        ('D=raw; bq rm -f "${D}.$TABLE" >/dev/null 2>&1 || true', ["drop raw.orders"]),
        ("for t in a $LIST; do bq rm -f d.$t; done", ["drop d.a", "drop d.b", "drop d.c"]),
        ("T=a; if [ -f x ]; then T=b; fi; bq rm -f d.$T", ["drop d.a", "drop d.b"]),
        ('sudo -u etl timeout 5 bash -ec "bq rm -f d.t"', ["drop d.t"]),
        ("OUT=$(bq rm -f d.a); echo `bq rm -f d.b`; (bq rm d.c)", ["drop d.a", "drop d.b", "drop d.c"]),
        ("bash tidy.sh && ./tidy.sh", ["drop d.old", "drop d.old"]),
        ("bq rm -f d.$UNSET", ["opaque"]),
        ("bq ls d | xargs -n1 bq rm -f", ["opaque"]),
        ("bq ls d | xargs -I{} bq rm -f d.{}", ["opaque"]),
        ("bq ls d | while read TABLE; do bq rm -f d.$TABLE; done", ["opaque"]),
        ("bq --new_switch rm d.t", ["opaque"]),
        ("bq query --nouse_legacy_sql 'DROP TABLE `d.t`'", ["sql DROP TABLE `d.t`"]),
        ('bq query -n 0 --format csv "DROP TABLE \\`d.$TABLE\\`"', ["sql DROP TABLE `d.orders`"]),
        ("bq query <<SQL && bq rm d.u\nDROP TABLE d.$TABLE -- it's old\nSQL\nbq rm d.v",
         ["sql DROP TABLE d.orders -- it's old", "drop d.u", "drop d.v"]),
        ('bq query < a.sql; cat a.sql | bq query; bq query "$(cat a.sql)"', ["sql DROP VIEW d.v"] * 3),
        ("make > a.sql; bq query < a.sql; curl x | bq query", ["opaque", "opaque"]),
        ("bq query --dry_run 'DROP TABLE d.t'", []),
        ("bq query --replace --destination_table d.t 'SELECT 1'", ["sql SELECT 1", "replace d.t"]),
        ("bq cp -f d.a d.b; bq cp -a d.a d.c; bq cp -n d.a d.e", ["replace d.b", "append d.c", "append d.e"]),
        ("bq load --replace --source_format CSV d.t gs://b/x id:INTEGER", ["replace d.t"]),
        ("bq load d.$(date +%F) gs://b/x; bq load --replace 'd.t$2027' gs://b/x", []),
        ("bq update --expiration 60 d.t; bq update --expiration 0 d.u", ["expire d.t"]),
        ("bq rm -f d.t && bq mk -t d.t id:INTEGER", ["replace d.t"]),
        ("bq rm -f d.t; if [ -f x ]; then bq mk -t d.t; fi", ["drop d.t", "create d.t"]),
        ("gsutil -m rm -r gs://b/day/ gs://b/x*.csv; gsutil ls gs://b", ["delete b day/*", "delete b x*"]),
        ("gcloud storage rm gs://b/{a,c}.csv; gcloud compute rm x", ["delete b a.csv", "delete b c.csv"]),
        ("gsutil ls gs://b | gsutil rm -I", ["opaque"]),
        ("$(" * 100, ["opaque"]),
    ],
)  # fmt: skip
def test_a_shell_script(script, expected, tmp_path):
    (tmp_path / "a.sql").write_text("DROP VIEW d.v")
    (tmp_path / "tidy.sh").write_text("#!/bin/bash\r\nbq rm -f d.old\r\n")
    assert shown(read_commands(script, {"TABLE": "orders", "LIST": "b c"}, tmp_path, storage=True)) == expected


def test_an_argument_list_is_not_expanded_and_storage_is_opt_in():
    assert shown(read_commands(["bq", "rm", "d.t$2027"], {}, None, storage=False)) == ["drop d.t$2027"]
    assert read_commands("gsutil rm gs://b/a", {}, None, storage=False) == []


@given(
    st.lists(st.sampled_from([*"'\"`$(){}<>|&;\\\n #=,*\x0b", "bq ", "rm ", "query ", "<<", "for ", "in ", "x", "cp "]))
)
def test_no_script_makes_the_reader_raise(pieces):
    read_commands("".join(pieces), {"x": "1 2"}, None, storage=True)


@pytest.mark.skipif(not shutil.which("bash"), reason="bash is not installed")
def test_words_are_split_as_bash_splits_them():
    pieces = [
        "a",
        " ",
        "'b c'",
        '"d $X"',
        "$X",
        "${X}",
        "\\ ",
        '"\\""',
        '"\\n"',
        "'$X'",
        "\\\n",
        "x#",
        "$(echo e f)",
        '"`echo g`"',
    ]
    generator = random.Random(1)
    lines = ["show " + "".join(generator.choices(pieces, k=6)) for _ in range(300)]
    script = "\n".join(line + " ;" for line in lines if "$X\\\n" not in line)
    done = subprocess.run(
        ["bash", "-c", f'X="1 2"; show() {{ printf "%s|" show "$@"; echo; }}\n{script}'], capture_output=True, text=True
    )
    ours = ["|".join(command.words) + "|" for command in commands(script, {"X": "1 2"}, None)]
    assert len(ours) > 200
    assert [
        line
        for line, theirs in zip(ours, done.stdout.splitlines(), strict=True)
        if line != theirs and "\ufffc" not in line
    ] == []
