"""The safe drop: what it refuses, what it saves first, and what a retry does."""

import json
import runpy
import time
from pathlib import Path

import pytest

from airflow_dataplex_lineage.api.bigquery import OUR_LABEL
from airflow_dataplex_lineage.compat import AirflowFailException
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.drops.receipts import receipts_for
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.guard import Waiver
from airflow_dataplex_lineage.settings import Settings
from tests.drops.running import ORDERS, ROWS, VIEW, changes, drop, meanwhile, snapshot_of, stored_receipts
from tests.support.gcs import gcs  # noqa: F401

pytestmark = pytest.mark.airflow
FQN = f"bigquery:{ORDERS}"


def vouched_for(*names):
    return receipts_for(connect(Settings.resolve()), names)


def test_a_drop_leaves_an_expiring_snapshot_and_a_receipt_with_the_way_back(shop):
    shop.job(
        f"INSERT INTO shop.raw.v2 SELECT * FROM {ORDERS}", reads=[ORDERS], writes="shop.raw.v2", statement_type="INSERT"
    )
    shop.table("shop.raw.v2")
    xcoms = {}
    receipt = drop(xcoms=xcoms, backup_days=3, waivers=[Waiver("shop.raw.v2", "backfilled", "2999-01-01")])
    assert not shop.exists(ORDERS)
    assert [receipt] == stored_receipts() == [xcoms["receipt"]]
    assert (receipt["format"], receipt["state"]) == (1, "dropped")
    [audit], snapshot = receipt["audits"], snapshot_of(receipt["objects"][0])
    assert (audit["verdict"], audit["waivers"][0]["reason"]) == ("clear", "backfilled")
    assert shop.rows(snapshot) == ROWS
    assert int(shop.resource(snapshot)["expirationTime"]) / 1000 == pytest.approx(time.time() + 3 * 86400, abs=600)
    assert all(OUR_LABEL in r.body["configuration"]["labels"] for r in shop.requests if r.method == "jobs.insert")
    assert receipt["path"] in receipt["way_back"]["command"]
    shop.sql("\n".join(receipt["way_back"]["sql"]))
    assert shop.rows(ORDERS) == ROWS


def test_a_table_in_use_and_a_typo_stop_everything(shop):
    with pytest.raises(AirflowFailException, match=r"Unknown.*ordres"):
        drop([ORDERS, "shop.raw.ordres"])
    with pytest.raises(AirflowFailException, match=r"no bigquery:shop.raw.ordres"):
        drop([ORDERS, "shop.raw.ordres"], accept_unknown="sure")
    shop.view(VIEW, f"SELECT id FROM {ORDERS}")
    with pytest.raises(AirflowFailException, match="Blocked"):
        drop()
    assert not changes(shop) and not stored_receipts()


@pytest.mark.parametrize("dry_run", [True, "True"])
def test_a_dry_run_touches_nothing(shop, dry_run):
    assert drop(dry_run=dry_run)["state"] == "planned"
    assert not changes(shop) and not stored_receipts()


def test_only_an_explicit_false_goes_without_a_backup(shop):
    for unclear in (None, "", "None"):
        with pytest.raises(AirflowFailException, match="Cannot use backup"):
            drop(backup=unclear)
    assert drop(backup="False")["way_back"]["sql"] == []
    assert changes(shop) == [f"tables.delete {ORDERS}"]


def test_a_batch_is_backed_up_whole_and_dropped_readers_first(shop):
    shop.view("shop.raw.b", f"SELECT id FROM {ORDERS}")
    shop.view("shop.raw.c", "SELECT id FROM shop.raw.b")
    shop.view("shop.raw.a", "SELECT id FROM shop.raw.c")
    shop.table("shop.raw.other")
    receipts_at_first_drop = []
    meanwhile(shop, "tables.delete", lambda: receipts_at_first_drop.extend(stored_receipts()))
    drop([ORDERS, "shop.raw.b", "shop.raw.a", "shop.raw.c", "shop.raw.other"])
    done = changes(shop)
    assert all("CREATE SNAPSHOT" in change for change in done[:2])
    assert [change.rpartition(".")[2] for change in done[2:] if "other" not in change] == ["a", "c", "b", "orders"]
    [receipt] = receipts_at_first_drop
    assert receipt["state"] == "dropping"
    assert all(entry["snapshot"] or "CREATE VIEW" in entry["ddl"] for entry in receipt["objects"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"targets": "bigquery:shop.raw"}, "Set backup_dataset to another dataset in us"),
        ({"targets": "bigquery:shop.raw", "backup_dataset": "shop.raw"}, "would be dropped with the dataset"),
        ({"targets": "bigquery:shop.ml", "backup_dataset": "shop.backups"}, "model shop.ml.churn cannot be backed up"),
        ({"backup_dataset": "shop.far"}, "stays in its table's region"),
        ({"backup_dataset": "shop.none"}, "no dataset shop.none"),
        ({"backup_dataset": "a.b.c"}, "Give project.dataset"),
        ({"targets": f"{ORDERS}$20270101"}, "partition"),
        ({"targets": "gs://bucket/file"}, "not a BigQuery table"),
        ({"targets": []}, "nothing to drop"),
        ({"column": "address.city"}, "nested field"),
        ({"targets": VIEW, "column": "id"}, "only from tables"),
        ({"targets": "shop.raw.clustered", "column": "ID"}, "clustered by id"),
        ({"receipts": "s3://bucket"}, "Cannot use receipts"),
    ],
)
def test_what_cannot_be_done_safely_is_refused_before_any_query(shop, arguments, message):
    shop.dataset("shop.far", "EU")
    shop.model("shop.ml.churn")
    shop.view(VIEW, "SELECT 1 AS id")
    shop.table("shop.raw.clustered", clustering={"fields": ["id"]})
    with pytest.raises(AirflowFailException, match=message):
        drop(**arguments)
    assert not changes(shop) and not shop.queries


def test_no_backup_no_drop(shop):
    shop.deny("shop", "tables.deleteSnapshot")
    with pytest.raises(AirflowFailException, match=r"roles/bigquery.dataOwner"):
        drop()
    assert shop.exists(ORDERS) and not stored_receipts()


def test_a_backup_that_would_lose_old_partitions_is_no_backup(shop):
    def expire_partitions(request):
        if request.method == "tables.get" and "safe_drop_backup" in str(request):
            shop.resource(".".join(request.name))["timePartitioning"] = {"expirationMs": str(7 * 86_400_000)}

    shop.fail(expire_partitions)
    with pytest.raises(AirflowFailException, match="partitions older than 7 days"):
        drop()
    assert shop.exists(ORDERS)


def test_no_receipt_no_drop(shop, gcs):  # noqa: F811
    meanwhile(shop, "CREATE SNAPSHOT", lambda: setattr(gcs, "status", 403))
    with pytest.raises(AirflowFailException, match="HTTP 403"):
        drop(receipts="gs://test-bucket/receipts")
    assert shop.exists(ORDERS)


def test_rows_in_a_streaming_buffer_put_the_drop_off(shop):
    shop.table(ORDERS, streamingBuffer={"estimatedRows": "5"})
    with pytest.raises(ServiceError, match="streaming buffer") as caught:
        drop()
    assert caught.value.transient and not changes(shop)


@pytest.mark.parametrize("column", [None, "email"])
@pytest.mark.parametrize(
    "write", [f"INSERT INTO {ORDERS} VALUES (3, 'c')", f"UPDATE {ORDERS} SET email = 'new' WHERE id = 1"]
)
def test_rows_written_after_the_snapshot_stop_the_drop_and_the_retry_saves_them(shop, write, column):
    meanwhile(shop, "tables.get shop.raw.safe_drop_backup", lambda: shop.sql(write))
    with pytest.raises(ServiceError, match="was written to"):
        drop(column=column)
    assert not vouched_for(FQN)
    rows = shop.rows(ORDERS)
    assert shop.rows(snapshot_of(drop(column=column)["objects"][0])) == rows != ROWS


def test_a_table_put_into_a_dataset_after_the_audit_survives(shop):
    meanwhile(shop, "datasets.delete", lambda: shop.table("shop.raw.new"))
    with pytest.raises(ServiceError, match=r"dataset shop.raw was written to"):
        drop("bigquery:shop.raw", backup_dataset="shop.backups")
    assert shop.exists("shop.raw.new")
    receipt = drop("bigquery:shop.raw", backup_dataset="shop.backups")
    assert [entry["name"] for entry in receipt["objects"]] == [FQN, "bigquery:shop.raw.new", "bigquery:shop.raw"]


@pytest.mark.parametrize(
    "arguments", [{}, {"column": "EMAIL"}, {"targets": "shop.raw.ord*"}, {"targets": "shop.ANY.T"}]
)
def test_only_the_same_task_run_takes_gone_for_done(shop, arguments):
    shop.dataset("shop.any", case_insensitive=True)
    shop.table("shop.any.t")
    first = drop(**arguments)
    done = changes(shop)
    assert drop(**arguments) == first
    with pytest.raises(AirflowFailException, match="Unknown"):
        drop(run_id="another", **arguments)
    assert changes(shop) == done


def test_a_table_made_anew_gets_its_own_audit_and_backup(shop):
    first = drop()
    shop.table(ORDERS, rows=[(9, "new")])
    shop.view(VIEW, f"SELECT id FROM {ORDERS}")
    xcoms = {}
    with pytest.raises(AirflowFailException, match="Blocked"):
        drop(xcoms=xcoms)
    assert xcoms["receipt"] == first
    shop.sql(f"DROP VIEW {VIEW}")
    second = drop()
    earlier = json.loads(Path(second["earlier_receipts"][0]).read_text())
    assert [shop.rows(snapshot_of(r["objects"][0])) for r in (earlier, second)] == [ROWS, [(9, "new")]]


def test_a_lost_answer_does_not_drop_the_next_table_of_that_name(shop):
    shop.fail("tables.delete", times=1, after=True)

    def make_anew(request):
        if not shop.exists(ORDERS):
            shop.table(ORDERS, rows=[(9, "new")])

    shop.fail(make_anew)
    with pytest.raises(ServiceError, match="replaced"):
        drop()
    assert shop.rows(ORDERS) == [(9, "new")]


def test_a_link_to_an_earlier_backup_does_not_block_the_retry(shop, seed_links):
    shop.fail("tables.delete", "accessDenied", times=1)
    with pytest.raises(AirflowFailException, match="dropping"):
        drop()
    seed_links(ORDERS, snapshot_of(stored_receipts()[0]["objects"][0]))
    assert drop()["state"] == "dropped"


def test_receipts_default_to_the_managed_bucket_then_the_airflow_home(shop, gcs, monkeypatch, tmp_path, command):  # noqa: F811
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__STATE")
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__RECEIPTS")
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    shop.table("shop.raw.other")
    path = Path(drop("shop.raw.other", run_id="../../x")["path"])
    assert path.resolve().parents[2] == tmp_path / "dataplex_lineage" / "receipts"

    monkeypatch.setenv("COMPOSER_LOCATION", "us-central1")
    monkeypatch.setenv("GCS_BUCKET", "test-bucket")
    url = drop()["path"]
    assert url.startswith("gs://test-bucket/dataplex_lineage/receipts/")
    gcs.calls.clear()
    assert vouched_for(FQN, *(f"bigquery:shop.raw.t{number}" for number in range(1000))) == {FQN}
    assert len(gcs.calls) == 3
    assert command("restore", url).status == 0
    assert shop.rows(ORDERS) == ROWS
    assert not vouched_for(FQN)


def test_in_doubt_there_is_no_receipt(shop, gcs, monkeypatch, tmp_path):  # noqa: F811
    assert not vouched_for(FQN)
    path = Path(drop()["path"])
    assert vouched_for(FQN, "bigquery:shop.raw.other") == {FQN}
    [index] = tmp_path.glob("receipts/index/*/*")
    intact = index.read_bytes()
    for damaged in (b"\xff", b"[]", b'{"format": 1}', intact.replace(b": 1", b": 2")):
        index.write_bytes(damaged)
        assert not vouched_for(FQN)
    index.write_bytes(intact)
    path.unlink()
    assert not vouched_for(FQN)
    gcs.status = 403
    for where in ("gs://test-bucket/receipts", "gs://", str(index)):
        monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__RECEIPTS", where)
        assert not vouched_for(FQN)


def test_a_table_that_we_dropped_is_no_consumer_of_its_source(shop, seed_links):
    shop.table("shop.raw.source")
    seed_links("shop.raw.source", ORDERS)
    drop()
    assert drop("shop.raw.source", run_id="next")["audits"][0]["set_aside"][0]["reason"] == "no longer exists"


def test_the_example_only_rehearses_until_it_is_told_otherwise(shop):
    shop.table("shop.raw.orders_v1")
    shop.view("shop.raw.orders_v1_latest", "SELECT id FROM shop.raw.orders_v1")
    example = runpy.run_path(str(Path(__file__).parents[2] / "dags_examples" / "bigquery_safe_drop.py"))
    task = example["drop"]
    task.render_template_fields({"params": task.dag.params.dump()})
    assert task.execute({})["state"] == "planned"
    assert not changes(shop)
