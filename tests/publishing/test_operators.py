"""The operators and the hook, in this process, and both example DAGs on real Airflow."""

import shutil
import sqlite3
from pathlib import Path

import pytest
from airflow.providers.common.compat.sdk import Asset

from airflow_dataplex_lineage.compat import AirflowFailException
from airflow_dataplex_lineage.hooks import DataplexLineageHook
from airflow_dataplex_lineage.operators import (
    DataplexDeleteProcessOperator,
    DataplexImportFieldLineageOperator,
    DataplexRecordLineageOperator,
)

pytestmark = pytest.mark.airflow
EXAMPLES = Path(__file__).parents[2] / "dags_examples"
A, B, C = (f"bigquery:p.d.{table}" for table in "abc")


def record(run="first", **arguments):
    return DataplexRecordLineageOperator(task_id="record", **arguments).execute({"run_id": run})


def import_fields(**arguments):
    return DataplexImportFieldLineageOperator(task_id="import", **arguments).execute({})


def test_names_come_in_any_form_and_in_nested_lists(lineage_emulator):
    sources = [["p.d.a", Asset("gs://b/f")], {"namespace": "bigquery", "name": "p.d.a"}]
    assert record(sources=sources, targets="d.t")["table_links"] == 2
    assert lineage_emulator.links() == {(source, "bigquery:test-project.d.t") for source in (A, "gcs:b.f")}


def test_each_dag_run_is_one_run_of_the_same_process(api):
    first, retry, later = (record(run, sources=A, targets=B) for run in ("first", "first", "later"))
    assert first == retry
    assert [run.name for run in api.list_runs(first["process"])] == [first["run"], later["run"]]


def test_columns_are_mapped_in_short_or_in_full(api, lineage_emulator):
    record(sources=A, targets=B, columns={"total": ["net", "tax.rate"], "id": "id"})
    in_full = {"source": "p.d.b", "source_field": "id", "target_field": "key", "dependency": "copy"}
    record(sources=[A, B], targets=C, columns=[in_full])
    expected = {(A, "net", B, "total"), (A, "tax.rate", B, "total"), (A, "id", B, "id"), (B, "id", C, "key")}
    assert lineage_emulator.column_links() == expected
    assert next(api.search_links(target={"name": C, "column": "key"})).dependency == "copy"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sources": None}, "XCom"),
        ({"sources": "orders"}, "three parts"),
        ({"sources": {"name": A, "column": "x"}}, "names a column"),
        ({"sources": [A, C], "columns": {"x": "y"}}, "has 2 sources"),
        ({"sources": A, "columns": [{"source_feild": "x", "target_field": "y"}]}, "Did you mean 'source_field'"),
        ({"sources": A, "attributes": ["team"]}, "as a dict"),
    ],
)
def test_a_wrong_argument_fails_for_good_and_publishes_nothing(lineage_emulator, arguments, message):
    with pytest.raises(AirflowFailException, match=message):
        record(targets=B, **arguments)
    assert not lineage_emulator.calls


def test_deleting_a_process_leaves_the_links_of_others(lineage_emulator):
    record(sources=A, targets=B)
    process = record(sources=A, targets=[B, C], display_name="mistake")["process"]
    assert DataplexDeleteProcessOperator(task_id="delete", process=process).execute({})["deleted"] == [process]
    assert lineage_emulator.links() == {(A, B)}


def test_rows_come_from_a_url_a_query_or_dicts(lineage_emulator, tmp_path, monkeypatch):
    (tmp_path / "fields.csv").write_text("source,source_field,target,target_field\np.d.a,x,p.d.b,file\n")
    import_fields(path=f"file://{tmp_path}/fields.csv")
    sqlite3.connect(tmp_path / "bi.db").close()
    monkeypatch.setenv("AIRFLOW_CONN_BI", f'{{"conn_type": "sqlite", "host": "{tmp_path}/bi.db"}}')
    query = "SELECT 'p.d.a' SOURCE, 'x' SOURCE_FIELD, 'p.d.b' TARGET, {} TARGET_FIELD"
    process = import_fields(conn_id="bi", sql=query.format(2027))["process"]
    hook = DataplexLineageHook()
    hook.import_fields([{"source": A, "source_field": "x", "target": B, "target_field": "dict"}])
    assert {link[3] for link in lineage_emulator.column_links()} == {"file", "2027", "dict"}
    assert "sql" not in hook.get_process(process).attributes
    with pytest.raises(AirflowFailException, match="row 1: It has no target_field"):
        import_fields(conn_id="bi", sql=query.format("NULL"))


@pytest.mark.parametrize("arguments", [{}, {"sql": "SELECT 1"}, {"path": "f.csv", "sql": "SELECT 1", "conn_id": "bi"}])
def test_an_import_takes_a_file_or_a_query(lineage_emulator, arguments):
    with pytest.raises(AirflowFailException, match="one way"):
        import_fields(**arguments)


def test_the_hook_sends_events_and_replays_those_that_had_to_wait(lineage_emulator):
    inputs, outputs = ([{"namespace": "bigquery", "name": name}] for name in ("p.d.a", "p.d.b"))
    event = {"eventTime": "2027-01-01", "run": {"runId": "r"}, "job": {"name": "j"}, "inputs": inputs}
    lineage_emulator.faults.denied_projects = {"test-project"}
    assert DataplexLineageHook().emit_events([event | {"outputs": outputs}]).undelivered == 1
    lineage_emulator.faults.denied_projects = set()
    assert DataplexLineageHook().replay().counts["sent"] == 1
    assert lineage_emulator.links() == {(A, B)}


def test_the_example_records_from_an_xcom_and_from_inside_a_task(airflow, api, lineage_emulator):
    airflow.run_dags((EXAMPLES / "record_lineage.py").read_text(), "record_lineage")
    assert set(airflow.task_states("record_lineage").values()) == {"success"}
    assert len(lineage_emulator.links()) == 3
    assert {link[1] for link in lineage_emulator.column_links()} == {"amount", "ordered_at"}
    runs = {process.display_name: next(api.list_runs(process.name)) for process in api.list_processes()}
    assert runs["Export orders"].display_name == runs["Score customers"].display_name
    assert runs["Score customers"].display_name.startswith("manual__")


GUANDATA = """
CREATE TABLE data_source (ds_id varchar(32), name varchar(200), is_del smallint);
CREATE TABLE field (ds_id varchar(32), fd_id varchar(32), name varchar(200), alias_name varchar(200), is_del smallint);
CREATE TABLE field_atlas_link (
    resource_id varchar(32), fd_id varchar(32), resource_type int, source_resource_id varchar(32),
    source_fd_id varchar(32), source_resource_type int, atlas_link_type int, field_info text, dom_id varchar(32),
    ctime timestamp, utime timestamp
);
CREATE TABLE lineage_warehouse_table (ds_id text, table_name text);
CREATE TABLE lineage_etl_dataset (input_ds_id text, output_ds_id text);
INSERT INTO data_source VALUES
    ('d1', '订单明细', 0), ('d2', '销售汇总', 0), ('d3', '已删除', 1), ('d4', '归档.v2', 0);
INSERT INTO field VALUES
    ('d1', 'f1', 'amount', '订单金额', 0), ('d1', 'f2', 'city', '', 0), ('d1', 'f3', 'old', '旧字段', 1),
    ('d1', 'f4', '含税金额', NULL, 0), ('d2', 'f1', '销售额 (万.元)', NULL, 0), ('d2', 'f2', 'c', '城市', 0),
    ('d2', 'f3', '备注', NULL, 0);
INSERT INTO field_atlas_link VALUES
    ('d1', 'f4', 6, 'd1', 'f1', 6, 0, NULL, 'acme'),
    ('d2', 'f1', 2, 'd1', 'f1', 6, 0, NULL, 'acme'),
    ('d2', 'f2', 2, 'd1', 'f2', 6, 0, NULL, 'acme'),
    ('d2', 'f3', 2, 'd3', 'f9', 5, 0, NULL, 'acme'),
    ('m1', 'x', 25, 'd1', 'f1', 6, 2, '总成交额', 'acme'),
    ('m2', 'y', 26, 'm1', 'x', 25, 2, '客单价', 'acme'),
    ('c1', 'z', 14, 'd2', 'f2', 2, 1, '城市排行', 'acme'),
    ('c1', 'z', 14, 'd2', 'f2', 2, 1, '城市排行', 'beta'),
    ('c2', NULL, 14, 'd2', NULL, 2, 1, NULL, 'acme');
INSERT INTO lineage_warehouse_table VALUES ('d1', 'shop.raw.orders'), ('d3', 'shop.raw.unused');
INSERT INTO lineage_etl_dataset VALUES ('d1', 'd2'), ('d2', 'd4');
"""


def test_guandata_protects_a_warehouse_column(postgres, airflow, command, lineage_emulator):
    postgres.run(GUANDATA)
    airflow.environment["AIRFLOW_CONN_GUANDATA_METADATA"] = postgres.uri
    shutil.copytree(EXAMPLES / "sql", airflow.dags / "sql")
    airflow.run_dags((EXAMPLES / "guandata_field_lineage.py").read_text(), "guandata_field_lineage")
    assert airflow.task_states("guandata_field_lineage") == {"publish": "success"}

    assert set(command("fields", "custom:bi/dataset@d2/销售汇总", "--format", "csv").out.splitlines()[1:]) == {
        "销售额 (万.元),custom:bi/dataset@d1/订单明细,订单金额,,1",
        "城市,custom:bi/dataset@d1/订单明细,city,,1",
        "备注,custom:bi/dataset@d3/d3,f9,,1",
    }
    from_warehouse = {link[:2] for link in lineage_emulator.column_links() if link[0].startswith("bigquery:")}
    assert from_warehouse == {("bigquery:shop.raw.orders", column) for column in ("amount", "city")}

    def affected(column):
        audit = command("impact", "shop.raw.orders", "--column", column, "--format", "json").json
        assert audit["verdict"] == "blocked"
        return [
            (one["kind"], one["label"], one["depth"]) for one in audit["consumers"] if one["certainty"] == "certain"
        ]

    assert {("metric", "总成交额", 2), ("metric", "客单价", 3)} <= set(affected("amount"))
    assert [one for one in affected("city") if one[0] != "dataset"] == [("card", "城市排行", 3)] * 2
    read_whole = {target for source, target in lineage_emulator.links() if source.endswith("销售汇总")}
    assert {"custom:bi/dataset@d4/归档.v2", "custom:bi/card@acme:c2/c2"} <= read_whole
