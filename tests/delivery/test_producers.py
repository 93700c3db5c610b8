"""Events as Spark, Flink, dbt, Debezium and Airflow's providers send them, through `emit` and through the transport."""

import itertools
import json
import os
import time
import uuid
from pathlib import Path

import pytest

from airflow_dataplex_lineage.names import ReadingJob, reading_job
from tests.delivery.events import event, fqn, received, table, transport

POSTGRES = "postgres://db:5432"
ORDERS = "postgresql:`db:5432`.shop.public.orders"
DROP = {"lifecycleStateChange": "DROP"}
READER = ReadingJob("airflow", "shop.task0", "shop").fqn


@pytest.fixture(params=["emit", "emit each", "transport"])
def send(request, lineage_emulator, command, tmp_path):
    """Send events, and return every link that the service then has. Only "emit" shares memory between them."""

    def emit(events):
        file = tmp_path / "events.jsonl"
        file.write_text("\n".join(map(json.dumps, events)))
        finished = command("emit", file)
        assert finished.status == 0, finished.err

    def run(*events):
        if request.param == "emit":
            emit(events)
        for one in events if request.param != "emit" else ():
            transport().emit(one) if request.param == "transport" else emit([one])
        return {link[:2] for link in lineage_emulator.links()}

    return run


@pytest.fixture
def state(lineage_emulator):
    return Path(os.environ["AIRFLOW__DATAPLEX_LINEAGE__STATE"])


@pytest.fixture
def consumers(command):
    return lambda target: {one["name"] for one in command("impact", target, "--format", "json").json["consumers"]}


def step(kind, inputs="", outputs="", **options):
    return event(kind=kind, inputs=[*map(table, inputs.split())], outputs=[*map(table, outputs.split())], **options)


def pairs(text):
    return {tuple(READER if name == "READER" else fqn(name) for name in pair.split(">")) for pair in text.split()}


def statement(number, inputs, outputs):
    """Return the two events that Airflow's BigQuery operator sends for one statement of a script."""
    task = event()
    parent = {"run": {"runId": task["run"]["runId"]}, "job": task["job"], "root": task["run"]["facets"]["parent"]}
    run = {"runId": str(uuid.UUID(int=1000 + number)), "facets": {"parent": parent}}
    job = {"namespace": "airflow", "name": f"shop.task0.query.{number}", "facets": job_type("QUERY")}
    return [step(kind, inputs, outputs) | {"run": run, "job": job} for kind in ("START", "COMPLETE")]


def job_type(kind, integration="AIRFLOW", processing="BATCH"):
    return {"jobType": {"jobType": kind, "integration": integration, "processingType": processing}}


def dataset(namespace, name, **facets):
    return {"namespace": namespace, "name": name, "facets": facets}


# A run's datasets add up


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("START", "a", ""), ("COMPLETE", "", "x")], "a>x"),
        ([("START", "", "x"), ("COMPLETE", "a", "")], "a>x"),
        ([("START", "a", ""), ("RUNNING", "b", "x"), ("OTHER", "", ""), ("COMPLETE", "", "y")], "a>x b>x a>y b>y"),
        ([("START", "a", ""), ("FAIL", "", "x")], "a>x"),
        ([("COMPLETE", "", "x"), ("START", "a", "")], "a>x"),
    ],
)
def test_the_datasets_of_a_run_add_up_over_its_events(send, consumers, events, expected):
    assert send(*itertools.starmap(step, events)) == pairs(expected)
    assert fqn("x") in consumers("shop.d.a")


def test_the_order_of_a_file_does_not_matter(lineage_emulator, command, tmp_path):
    events = [step("COMPLETE", "a b", "x y"), *statement(1, "a", "x"), *statement(2, "b", "y")]
    events += [step("COMPLETE", "c", number=1), step("START", "", "z", number=1)]
    (tmp_path / "events.json").write_text(json.dumps(events))
    assert command("emit", tmp_path / "events.json").status == 0
    assert {link[:2] for link in lineage_emulator.links()} == pairs("a>x b>y c>z")


def test_two_runs_of_one_job_do_not_mix(send):
    other = {"run": {"runId": str(uuid.UUID(int=77))}}
    events = [step("START", "a"), step("START", "b") | other, step("COMPLETE", "", "x")]
    assert send(*events, step("COMPLETE", "", "y") | other) == pairs("a>x b>y")


def test_sending_a_run_again_repeats_its_requests(send, lineage_emulator):
    events = [step("START", "a"), step("COMPLETE", "b", "x")]
    send(*events)
    send(*events)
    assert len({json.dumps(body) for body in received(lineage_emulator)}) == 2


def test_workers_that_share_the_state_folder_add_up_one_run(lineage_emulator, monkeypatch, tmp_path):
    for worker, one in enumerate([step("START", "a"), step("COMPLETE", "", "x")]):
        monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path / str(worker)))
        transport(state=str(tmp_path / "shared")).emit(one)
    assert lineage_emulator.links() == pairs("a>x")


def test_an_input_that_cannot_be_remembered_is_still_found(lineage_emulator, state):
    (state / "runs").write_text("A file stands where the folder should be.")
    transport().emit(step("START", "a"))
    transport().emit(step("COMPLETE", "", "x"))
    assert lineage_emulator.links() == pairs("a>READER")


def test_a_damaged_record_is_skipped_and_old_ones_are_removed(lineage_emulator, state):
    transport().emit(step("START", "a", job_facets=job_type("TASK")))
    (file,) = state.glob("runs/*/*")
    file.write_bytes(file.read_bytes() + b'\n[1, "shop.task0", fal')
    transport().emit(step("COMPLETE", "", "x"))
    assert {link[:2] for link in lineage_emulator.links()} == pairs("a>x")
    old = [file.parents[1] / f"{shard:02x}" / "old" for shard in range(256)]
    for path in old:
        path.parent.mkdir(exist_ok=True)
        path.touch()
        os.utime(path, (time.time() - 8 * 86400,) * 2)
    for number in range(1, 1000):
        transport().emit(step("START", "a", number=number))
        if not all(path.exists() for path in old):
            break
    assert number < 999
    assert file.exists()


# One dataset, several names


@pytest.mark.parametrize(
    ("symlink", "target"),
    [
        ({"namespace": "bigquery", "name": "shop.lake.orders"}, "shop.lake.orders"),
        ({"namespace": "hive://metastore:9083", "name": "lake.orders"}, "hive://metastore:9083/lake/orders"),
        ({"namespace": "arn:aws:glue:eu-west-1:1", "name": "table/d/t"}, "aws_glue:table:eu-west-1.1.d.t"),
        ({"namespace": "gs://lake/warehouse", "name": "lake.orders"}, "shop.lake.orders"),
    ],
)
def test_a_reader_is_found_under_each_name_of_what_it_reads(send, consumers, symlink, target):
    catalog = {"catalogProperties": {"gcp_project_id": "shop"}}
    source = dataset("gs://lake", "orders", symlinks={"identifiers": [symlink | {"type": "TABLE"}]}, catalog=catalog)
    send(event(kind="START", inputs=[source], outputs=[]), step("COMPLETE", "", "x"))
    assert consumers(target) == consumers("gs://lake/orders") == {fqn("x")}


def test_a_chain_continues_through_an_outputs_other_name(send, consumers):
    files = dataset("gs://lake", "mid", symlinks={"identifiers": [table("mid")]})
    links = send(event(inputs=[table("a"), files], outputs=[files]), step("COMPLETE", "mid", "y", number=1))
    assert fqn("y") in consumers("shop.d.a")
    assert (fqn("mid"), "gcs:lake.mid") not in links


@pytest.mark.parametrize(
    ("namespace", "name"),
    [
        (f"{POSTGRES}/shop", "(select * from public.orders where id = 'SECRET') t"),
        (POSTGRES, "shop.(SELECT o.id FROM Public.Orders o WHERE x = 'SECRET') SPARK_GEN_SUBQ_0"),
        (POSTGRES, "(with c as (select * from shop.public.orders where x = 'SECRET') select * from c) as q"),
        (f"{POSTGRES}/shop", "select id, 'SECRET' from \"orders\""),
        (f"{POSTGRES}/shop", "(select 'SECRET' from public.orders where ${CONDITIONS} !!) t"),
        (f"{POSTGRES}/shop", "/* nightly */ (select 'SECRET' from orders) t"),
        (f"{POSTGRES}/shop", "public.orders"),
        (f"{POSTGRES}/shop", "orders"),
        (f"{POSTGRES}/shop", "shop.public.orders"),
        ("jdbc:postgresql://DB/shop?ssl=true", '"public"."orders"'),
        ("postgresql+psycopg2://db", "shop.public.orders"),
        ("postgres://db:5432,standby:5432", "shop.shop.public.orders"),
    ],
)
def test_each_spelling_of_a_table_gives_one_name(send, lineage_emulator, namespace, name):
    assert send(event(inputs=[dataset(namespace, name)])) == {(ORDERS, fqn("out0"))}
    assert "secret" not in json.dumps(received(lineage_emulator)).lower()


def test_every_table_of_a_query_gets_the_link(send):
    source = dataset("mysql://db/shop", "(select * from orders o join crm.people p on o.id = p.id) t")
    tables = {source for source, _ in send(event(inputs=[source]))}
    assert tables == {"mysql:`db:3306`.shop.orders", "mysql:`db:3306`.crm.people"}


@pytest.mark.parametrize(
    ("namespace", "name", "integration", "target"),
    [
        (POSTGRES, "public.orders", "DEBEZIUM", ORDERS),
        (POSTGRES, "shop.orders", "SPARK", ORDERS),
        (POSTGRES, "shop.None.orders", "AIRFLOW", ORDERS),
        ("mysql://db:3306", "None.orders", "AIRFLOW", "mysql://db/shop/orders"),
        ("snowflake://org-acct", "shop.sales.orders", "DBT", "snowflake://org-acct/SHOP/SALES/ORDERS"),
    ],
)
def test_an_audit_finds_a_name_that_its_producer_left_incomplete(send, consumers, namespace, name, integration, target):
    send(event(inputs=[dataset(namespace, name)], job_facets=job_type("TASK", integration)))
    assert consumers(target) == {fqn("out0")}


@pytest.mark.parametrize("written", ["public.orders", "orders", "shop.orders", "SHOP.PUBLIC.ORDERS", '"orders"'])
def test_a_column_facet_is_matched_to_the_events_input(send, lineage_emulator, written):
    sources = [{"namespace": POSTGRES, "name": name, "field": "id"} for name in (written, "")]
    output = dataset(POSTGRES, "shop.mart.x", columnLineage={"fields": {"id": {"inputFields": sources}}})
    links = send(event(inputs=[dataset(POSTGRES, "shop.public.orders")], outputs=[output]))
    assert links == {(ORDERS, "postgresql:`db:5432`.shop.mart.x")}
    (sent,) = received(lineage_emulator)[0]["outputs"][0]["facets"]["columnLineage"]["fields"]["id"]["inputFields"]
    assert sent["name"] == "shop.public.orders"


# Scripts


def test_the_events_of_a_scripts_statements_win_over_its_merged_event(send):
    statements = [*statement(1, "a", "x"), *statement(2, "b", "y"), *statement(3, "c", "")]
    links = send(step("START"), *statements, step("COMPLETE", "a b c", "x y"))
    assert links == pairs("a>x b>y c>READER")


def test_a_dataset_that_no_statement_accounts_for_keeps_its_links(send):
    assert send(*statement(1, "a", "x"), step("COMPLETE", "a b", "x y")) == pairs("a>x a>y b>x b>y")


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("INSERT INTO d.x SELECT ';' FROM d.a; -- then; more\nCREATE TABLE y AS SELECT * FROM b;", "a>x b>y"),
        (
            "create temp table t as select * from a; insert into x select * from t, b; delete from y",
            "a>x b>x",
        ),
        ("insert into x select * from a; insert into y select * from b; call fill()", "a>x a>y b>x b>y"),
        ("insert into x select * from a; insert into y select * from b; no such statement", "a>x a>y b>x b>y"),
    ],
)
def test_a_merged_event_is_split_by_its_own_sql(send, sql, expected):
    events = [step(kind, "a b", "x y", job_facets={"sql": {"query": sql}}) for kind in ("START", "COMPLETE")]
    assert send(*events) == pairs(expected)


def test_sql_that_would_overflow_the_parsers_stack_keeps_every_link(send):
    sql = f"insert into x select {'1 + ' * 100_000} 1 from a; insert into y select * from b"
    assert send(step("COMPLETE", "a b", "x y", job_facets={"sql": {"query": sql}})) == pairs("a>x a>y b>x b>y")


# Readers


def test_thirty_selects_of_one_task_are_one_consumer(send, consumers):
    results = [{"namespace": "bigquery", "name": f"shop._1f2e.anon{number:x}"} for number in range(30)]
    send(*(event(inputs=[table("a")], outputs=[one]) | {"run": {"runId": one["name"]}} for one in results))
    (consumer,) = consumers("shop.d.a")
    assert consumer.startswith("reader:")


def test_bigquerys_own_links_to_result_tables_are_one_consumer_for_each_process(lineage_emulator, consumers):
    for number in range(30):
        lineage_emulator.add_links([("shop.d.a", f"shop._1f2e.anon{number}")], process=f"query {number % 2}")
    assert len(consumers("shop.d.a")) == 2


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([("COMPLETE", "a", "")], "a>READER"),
        ([("START", "a", ""), ("COMPLETE", "", "")], "a>READER"),
        ([("START", "a", ""), ("FAIL", "", "")], "a>READER"),
        ([("COMPLETE", "a", "a")], "a>a a>READER"),
        ([("START", "a", "a"), ("FAIL", "a", "a")], "a>a"),
        ([("START", "a", "")], ""),
    ],
)
def test_a_run_that_writes_nothing_else_is_linked_to_its_job(send, events, expected):
    assert send(*itertools.starmap(step, events)) == pairs(expected)


def test_a_stream_is_a_reader_while_it_runs(send):
    ((_, target),) = send(step("RUNNING", "a", job_facets=job_type("JOB", "FLINK", "STREAMING")))
    assert reading_job(target) == ("airflow", "shop.task0", None)


def operator(path):
    return {"run_facets": {"airflow": {"task": {"operator_class_path": path}}}}


@pytest.mark.parametrize(
    "events",
    [
        [step("START", "a"), event(inputs=[table("a", lifecycleStateChange=DROP)], outputs=[])],
        [step("COMPLETE", "a", "a", job_facets={"sql": {"query": "ALTER TABLE d.a DROP COLUMN c"}})],
        [step("COMPLETE", "a", job_facets={"sql": {"query": "/* tidy */ DROP TABLE `shop.d.a`"}})],
        [step("COMPLETE", "a", job_facets={"sourceCode": {"sourceCode": "BigQueryHook().delete_table('d.a')"}})],
        [step("FAIL", "a", **operator("airflow.providers.google.BigQueryDeleteTableOperator"))],
        [step("COMPLETE", "a", **operator("airflow_dataplex_lineage.operators.check.DataplexImpactCheckOperator"))],
        [step("COMPLETE", "a", job_facets=job_type("DAG"))],
        [event(inputs=[dataset("gs://b", "deleted.csv")], outputs=[], job_facets=job_type("TASK"))],
        [event(inputs=[dataset(POSTGRES, "shop.pg_catalog.pg_class")], outputs=[])],
    ],
)  # fmt: skip
def test_a_drop_a_check_and_a_dag_are_not_readers(send, events):
    assert send(*events) == set()


def test_a_triggered_dag_keeps_a_process_of_its_own(send, command):
    trigger = {"run": {"runId": str(uuid.UUID(int=99))}, "job": {"namespace": "airflow", "name": "upstream"}}
    task = step("COMPLETE", "a", "x", job_facets=job_type("TASK"))
    own = task["run"]["facets"]["parent"]
    dag = {"run": own["run"] | {"facets": {"parent": trigger}}, "job": own["job"] | {"facets": job_type("DAG")}}
    own["root"] = trigger
    send(step("START") | dag, task)
    assert command("impact", "shop.d.a", "--format", "json").json["consumers"][0]["processes"] == ["airflow:shop"]


# Credentials


@pytest.mark.parametrize(
    "place",
    [
        "mysql://db:3306?user=u&passwd=SECRET",
        "Server=db;UID=u;PWD=SECRET",
        "https://ci:SECRET@git.example.com/repo?private=SECRET",
    ],
)
def test_no_credential_is_sent_or_stored_from_any_field(lineage_emulator, state, spool, place):
    named = {"namespace": place, "name": place}
    facets = {"symlinks": {"identifiers": [named]}, "dataSource": {"uri": place, "_producer": place}}
    lineage = {"fields": {"id": {"inputFields": [named | {"field": "id"}]}}}
    given = event(
        inputs=[named | {"facets": facets}],
        outputs=[table("x", columnLineage=lineage)],
        run_facets={"processing_engine": {"name": "x", "_producer": place, "_schemaURL": place}},
        job_facets={"gcp_lineage": {"displayName": place, "origin": {"name": place}}},
    )
    given["run"]["facets"]["parent"]["job"] = named
    given["job"] |= named
    transport(facets="*").emit(given | {"producer": place})
    lineage_emulator.faults.denied_projects = {"test-project"}
    transport(facets="*").emit(given | {"producer": place, "eventType": "START"})
    assert lineage_emulator.links()
    assert list(spool.rglob("*.jsonl"))
    stored = [file.read_text() for folder in (state, spool) for file in folder.rglob("*") if file.is_file()]
    assert "SECRET" not in json.dumps([received(lineage_emulator), stored])
