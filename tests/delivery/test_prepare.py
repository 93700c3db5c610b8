"""What goes on the wire: within every limit, with every link, and with nothing that the service does not use."""

import copy
import datetime
import decimal
import itertools
import json
import re
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dataplex_lineage.delivery.entry import load
from airflow_dataplex_lineage.delivery.message import decode
from airflow_dataplex_lineage.delivery.prepare import prepare
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import sendable_dataset, service_fqn
from airflow_dataplex_lineage.settings import Settings
from tests.delivery.events import event, fqn, table


def entries(given, **options):
    return prepare(given, Settings(project_id="p", location=("us",), **options)).entries


def bodies(given, **options):
    return [json.loads(entry.body, parse_constant=pytest.fail) for entry in entries(given, **options)]


def stored_name(dataset):
    return service_fqn(dataset["namespace"], dataset["name"])


def table_links(body):
    return set(itertools.product(map(stored_name, body["inputs"]), map(stored_name, body["outputs"])))


def column_links(body):
    return [
        (stored_name(source), source["field"], stored_name(output), column)
        for output in body["outputs"]
        for column, field in output.get("facets", {}).get("columnLineage", {}).get("fields", {}).items()
        for source in field["inputFields"]
    ]


def assert_within_limits(body):
    assert len(json.dumps(body, ensure_ascii=False).encode()) < 5_000_000
    assert len(body["inputs"]) * len(body["outputs"]) <= 1000
    assert len(column_links(body)) <= 1500
    assert all(len(stored_name(dataset)) <= 4000 for dataset in body["inputs"] + body["outputs"])
    assert re.fullmatch(r"[\w :&.-]{1,200}", body["job"]["facets"]["gcp_lineage"]["displayName"])
    assert body["run"]["facets"]["parent"]["job"]["name"] == "shop"


@settings(max_examples=30)
@given(
    st.sampled_from([0, 1, 3, 40, 1001]), st.sampled_from([0, 1, 2, 30]), st.sampled_from([0, 7, 1600]), st.booleans()
)
def test_splitting_keeps_every_link_within_every_limit(many, few, columns, flipped):
    inputs = [table(f"i{n}") for n in range(few if flipped else many)]
    outputs = [table(f"o{n}") for n in range(many if flipped else few)]
    for output in outputs[:2] if inputs else ():
        fields = {f"c{n}": {"inputFields": [inputs[n % len(inputs)] | {"field": "x"}]} for n in range(columns)}
        output["facets"] = {"columnLineage": {"fields": fields}}
    original = event(kind="START", inputs=inputs, outputs=outputs)
    parts = bodies(original)
    for part in parts:
        assert_within_limits(part)
    assert set().union(*map(table_links, parts)) == table_links(original)
    assert sorted(link for part in parts for link in column_links(part)) == sorted(column_links(original))


def test_forty_inputs_by_thirty_outputs_take_two_requests():
    wide = event(inputs=[table(f"i{n}") for n in range(40)], outputs=[table(f"o{n}") for n in range(30)])
    assert len({entry.request_id for entry in entries(wide)}) == 2


def test_the_largest_facet_is_shed_before_anything_is_split():
    facets = {"sql": {"query": "x" * 6_000_000}, "ownership": {"owners": [{"name": "data"}]}}
    (body,) = bodies(event(job_facets=facets), facets=("sql", "ownership"))
    assert set(body["job"]["facets"]) == {"ownership", "gcp_lineage"}
    assert table_links(body) == {(fqn("in0"), fqn("out0"))}


def test_names_that_alone_pass_five_megabytes_are_split():
    original = event(inputs=[{"namespace": "custom", "name": f"{n}{'表' * 3900}"} for n in range(600)])
    parts = bodies(original)
    for part in parts:
        assert_within_limits(part)
    assert set().union(*map(table_links, parts)) == table_links(original)


def test_long_names_become_stable_and_distinct():
    long = [{"namespace": "gs://b", "name": "x" * 5000 + end} for end in "ab"]
    (body,) = bodies(event(inputs=long))
    assert_within_limits(body)
    assert [stored_name(sent) for sent in body["inputs"]] == [sendable_dataset(**dataset).fqn for dataset in long]
    assert len(table_links(body)) == 2


def test_refused_namespaces_go_as_custom_and_aliases_apply():
    inputs = [{"namespace": "mssql://db:1433", "name": "a.b"}, {"namespace": "postgres://replica:1", "name": "d.s.t"}]
    (entry,) = entries(event(inputs=inputs), namespace_aliases={"postgres://replica:1": "postgres://db:1"})
    assert entry.sources == ["custom:mssql://db:1433/a.b", "postgresql:`db:1`.d.s.t"]


def test_a_dataset_without_a_name_costs_only_itself():
    prepared = prepare(event(inputs=[{"namespace": "bigquery"}, 7, table("a")]), Settings("p", ("us",)))
    assert [entry.sources for entry in prepared.entries] == [[fqn("a")]]
    assert "Item 1 of its inputs" in prepared.problems[0]


def test_a_table_that_is_only_dropped_gains_no_link():
    drop = {"lifecycleStateChange": {"lifecycleStateChange": "DROP"}}
    inputs = [table("gone", **drop), table("read_then_dropped", **drop), table("read_then_dropped")]
    (body,) = bodies(event(inputs=inputs, outputs=[table("kept"), table("also_gone", **drop)]))
    assert table_links(body) == {(fqn("read_then_dropped"), fqn("kept"))}


def test_a_table_that_only_column_lineage_names_is_linked_to_that_output_alone():
    lineage = {"fields": {"id": {"inputFields": [table("lookup") | {"field": "id"}]}}}
    parts = bodies(event(inputs=[table("a")], outputs=[table("x", columnLineage=lineage), table("y")]))
    expected = {(fqn("a"), fqn("x")), (fqn("a"), fqn("y")), (fqn("lookup"), fqn("x"))}
    assert set().union(*map(table_links, parts)) == expected


def test_symlinks_that_the_service_can_read_are_passed_on():
    others = [table("t") | {"type": "TABLE"}, {"namespace": "hive://metastore", "name": "d.t", "type": "TABLE"}]
    (body,) = bodies(
        event(inputs=[{"namespace": "gs://b", "name": "t", "facets": {"symlinks": {"identifiers": others}}}])
    )
    assert body["inputs"][0]["facets"]["symlinks"]["identifiers"] == others[:1]


def test_the_display_name_shows_the_dag_and_the_origin_is_never_premium():
    (body,) = bodies(event(job_facets={"gcp_lineage": {"origin": {"sourceType": "COMPOSER", "name": "mine"}}}))
    facet = body["job"]["facets"]["gcp_lineage"]
    assert (facet["displayName"], facet["origin"]) == ("airflow:shop", {"sourceType": "CUSTOM", "name": "mine"})


@given(st.text(min_size=1), st.integers(1, 40))
def test_any_job_name_gives_a_display_name_that_the_service_takes(name, times):
    (entry,) = entries(event() | {"run": {"runId": "1"}, "job": {"namespace": "n", "name": name * times}})
    assert re.fullmatch(r"n:[\w :&.-]{1,198}", entry.process)


class Unreadable(dict):
    def items(self):
        raise RuntimeError("no")


ODD = st.recursive(
    st.one_of(
        st.none(), st.floats(), st.decimals(), st.integers(), st.binary(), st.datetimes(), st.timedeltas(), st.uuids(),
        st.complex_numbers(), st.fractions(), st.text(st.characters()), st.sampled_from([object(), len, Unreadable()]),
        st.frozensets(st.one_of(st.integers(), st.text())), st.builds(pow, st.just(10), st.just(5000)),
    ),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text() | st.integers(), inner, max_size=3),
    max_leaves=6,
)  # fmt: skip


@settings(max_examples=150)
@given(ODD, st.sampled_from(["custom", "processing_engine", "gcp_lineage", "columnLineage", "symlinks"]))
def test_odd_facet_values_never_cost_an_event(value, key):
    for facet in (value, {"name": value, "fields": value, "identifiers": value, "displayName": value}):
        odd = event(run_facets={key: facet}, job_facets={key: facet}, outputs=[table("out0", **{key: facet})])
        (entry,) = entries(odd, facets=("*",))
        assert table_links(json.loads(entry.body, parse_constant=pytest.fail)) == {(fqn("in0"), fqn("out0"))}
        assert load(entry.dump()) == entry


def test_odd_values_are_written_as_readable_text():
    cycle = []
    cycle.append(cycle)
    facet = {"a": decimal.Decimal("1.10"), "b": float("nan"), "c": b"hi", "d": {2, 1}, "e": datetime.date(2027, 1, 2)}
    (body,) = bodies(event(run_facets={"x": facet | {"f": cycle}}), facets=("x",))
    assert body["run"]["facets"]["x"] == {
        "a": "1.10",
        "b": "nan",
        "c": "hi",
        "d": [1, 2],
        "e": "2027-01-02",
        "f": ["..."],
    }


def test_the_same_event_gets_the_same_request_id_and_is_left_unchanged():
    original = event(job_facets={"sql": {"query": "select 1"}})
    before = copy.deepcopy(original)
    ids = [entries(each)[0].request_id for each in (original, before, event(1), event(kind="START"))]
    assert ids[0] == ids[1]
    assert len(set(ids)) == 3
    assert original == before


def test_an_entry_can_be_decoded_into_the_message_that_it_came_from():
    source = table("in0") | {"field": "id", "transformations": [{"type": "DIRECT", "subtype": "IDENTITY"}]}
    lineage = {"fields": {"id": {"inputFields": [source]}}, "dataset": [table("in0") | {"field": "day"}]}
    (entry,) = entries(event(outputs=[table("out0", columnLineage=lineage)]))
    assert decode(entry).entry() == entry


def test_a_run_id_that_is_no_uuid_maps_to_the_same_one_in_its_children():
    dag = {"eventTime": "2027-01-01 03:00:00", "run": {"runId": "manual__1"}, "job": {"namespace": "n", "name": "dag"}}
    task = dag | {"run": {"runId": 17, "facets": {"parentRun": {"run": dag["run"], "job": dag["job"]}}}}
    (first,), (second,) = bodies(dag), bodies(task)
    assert uuid.UUID(first["run"]["runId"]) == uuid.UUID(second["run"]["facets"]["parent"]["run"]["runId"])
    assert first["eventTime"] == "2027-01-01T03:00:00.000000Z"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"eventTime": "01/02/2027"}, "ISO 8601"),
        ({"eventTime": None}, "no eventTime"),
        ({"run": {}}, "run.runId"),
        ({"run": None}, "run.runId"),
        ({"job": {"namespace": "n"}}, "job.name"),
        ({"eventType": "DONE"}, "Choose from: START"),
        ({"inputs": [table(n) for n in range(1001)], "outputs": [table(n) for n in range(1000)]}, "1,000,000"),
    ],
)
def test_what_is_no_run_event_is_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        entries(event() | change)


@pytest.mark.parametrize(
    ("sql", "linked"),
    [
        ("DROP TABLE shop.d.old;\nCREATE TABLE shop.d.new AS SELECT * FROM shop.d.a", ["new"]),
        ("insert into new select * from a; drop view if exists other, `shop.d.OLD` cascade;", ["new"]),
        ('TRUNCATE "d"."old"; INSERT INTO d.new SELECT old_id FROM d.a', ["new"]),
        ("DROP TABLE old; CREATE TABLE old AS SELECT * FROM a; INSERT INTO new SELECT * FROM a", ["new", "old"]),
        ("DROP TABLE d.old; CALL d.rebuild(); INSERT INTO d.new SELECT * FROM d.a", ["new", "old"]),
        ("DROP TABLE d.old\nCREATE TABLE d.old AS SELECT * FROM d.a", ["new", "old"]),
        ("TRUNCATE TABLE staging.old", ["new", "old"]),
        ("DROP TABLE old.other; SELECT * FROM d.a", ["new", "old"]),
    ],
)
def test_an_output_that_the_sql_only_drops_or_empties_gains_no_link(sql, linked):
    given = event(inputs=[table("a")], outputs=[table("old"), table("new")], job_facets={"sql": {"query": sql}})
    (body,) = bodies(given)
    assert table_links(body) == {(fqn("a"), fqn(name)) for name in linked}
