"""A restore brings back rows, settings and grants, checks that it did, and can be stopped at any call."""

import copy
import itertools
import json
import time
from pathlib import Path

import pytest

from airflow_dataplex_lineage.compat import AirflowFailException
from tests.drops.running import ORDERS, ROWS, VIEW, changes, drop, snapshot_of
from tests.support.bigquery.catalog import reference

pytestmark = pytest.mark.airflow
DAY = 86_400_000
NEXT_YEAR = str(int(time.time() * 1000) + 365 * DAY)
UNTIL_2030 = {"title": "until 2030", "expression": "request.time < timestamp('2030-01-01T00:00:00Z')"}
VIEWERS = [{"role": "roles/bigquery.dataViewer", "members": ["group:sales@example.com", "user:a@example.com"]}]
OWNER = {"role": "OWNER", "specialGroup": "projectOwners"}
BY_DAY = {"timePartitioning": {"type": "DAY", "field": "day"}}


def stored(shop, path, group="tables"):
    name = tuple(path.split("."))
    return shop.catalog.get(name, group) if len(name) == 3 else shop.catalog.dataset(*name)


def authorise(view):
    return {"view": reference(view.split("."))}


def column(shop, path, name):
    return next(field for field in shop.resource(path)["schema"]["fields"] if field["name"] == name)


class Estate:
    """A dataset with default expiries and many settings and grants, and a table elsewhere that loses a column."""

    def __init__(self, shop, name):
        self.shop, self.name, home = shop, name, f"shop.{name}"
        self.home, self.wide, self.source = home, f"shop.{name}_2.wide", f"shop.{name}_2"
        shop.table(self.wide, rows=ROWS)
        column(shop, self.wide, "email").update(defaultValueExpression="'none'", description="Where to write")
        labels = {"deprecated": "true", "team": "sales"}
        shop.table(f"{home}.t", rows=ROWS, labels=labels, friendlyName="Orders", expirationTime=NEXT_YEAR)
        shop.table(f"{home}.lasting", "day DATE", [("2026-01-01",)], **BY_DAY)
        shop.view(f"{home}.v", f"SELECT t.id FROM {home}.t JOIN {self.wide} USING (id)")
        column(shop, f"{home}.v", "id")["description"] = "The order"
        shop.routine(f"{home}.f", "x * 2", "SCALAR_FUNCTION")
        for path, group in ((f"{home}.t", "tables"), (f"{home}.v", "tables"), (f"{home}.f", "routines")):
            stored(shop, path, group).grants = VIEWERS
        conditional = {"role": "READER", "userByEmail": "a@example.com", "condition": UNTIL_2030}
        stored(shop, home).resource.update(
            access=[OWNER, conditional, authorise(f"{home}.v")],
            defaultTableExpirationMs=str(DAY),
            defaultPartitionExpirationMs=str(DAY),
        )
        stored(shop, self.source).resource["access"] = [OWNER, authorise(f"{home}.v")]
        self.before = self.state()
        targets = [f"bigquery:{home}", {"name": self.wide, "column": "email"}]
        self.receipt = drop(targets, run_id=name, backup_dataset="shop.backups", evidence="views")["path"]

    def state(self):
        """Everything but what BigQuery sets itself, and the restore's own labels."""
        found = {}
        for dataset in (stored(self.shop, self.home), stored(self.shop, self.source)):
            for item in (dataset, *dataset.tables.values(), *dataset.routines.values()):
                ignored = ("creationTime", "lastModifiedTime", "etag", "labels")
                facts = {key: value for key, value in item.resource.items() if value and key not in ignored}
                labels = item.resource.get("labels", {}).items()
                facts["labels"] = {key: value for key, value in labels if not key.startswith("restored-from-drop")}
                facts["grants"] = getattr(item, "grants", None)
                if getattr(item, "storage", None):
                    facts["rows"] = sorted(self.shop.rows(".".join(item.name)))
                found[".".join(item.name)] = facts
        return json.loads(json.dumps(found, default=str))


def test_settings_and_grants_come_back_and_a_repeat_changes_nothing(shop, command):
    estate = Estate(shop, "old")
    assert stored(shop, estate.source).resource["access"] == [OWNER]
    done = command("restore", estate.receipt)
    assert (done.status, done.out.count("restored  ")) == (0, 6), done.out
    assert estate.state() == estate.before
    stored(shop, "shop.old.t").grants = []  # Its owner's later choice stands.
    before = changes(shop)
    assert command("restore", estate.receipt).status == 0
    assert changes(shop) == before


def test_a_restore_that_is_cut_off_after_any_call_ends_the_same_when_run_again(shop, command):
    """A restore keeps nothing in its own process, so losing BigQuery after a call leaves what a kill there would."""
    estate, requests = Estate(shop, "old"), shop.requests
    dropped, wide = copy.deepcopy(shop.catalog.datasets), stored(shop, estate.wide).storage
    shop.engine.db.execute(f"CREATE TABLE without_email AS FROM {wide}")
    states_seen = set()
    for step in itertools.count():
        shop.catalog.datasets = copy.deepcopy(dropped)
        shop.engine.db.execute(f"CREATE OR REPLACE TABLE {wide} AS FROM without_email")
        first, last = len(requests), len(requests) + step
        shop.fail(lambda _, last=last: len(requests) > last, "accessDenied")
        status = command("restore", estate.receipt).status
        shop.heal()
        if status == 0:
            break
        state = tuple(sorted(changes(shop, first, last)))
        if state not in states_seen:  # Calls that only read leave the same state.
            states_seen.add(state)
            again = command("restore", estate.receipt)
            assert again.status == 0, (step, again.out)
            assert estate.state() == estate.before, step
    assert estate.state() == estate.before
    assert len(states_seen) > 15


def test_an_expiry_that_has_passed_is_not_set_again_and_the_result_says_so(shop, command):
    shop.view(VIEW, "SELECT 1 AS id")
    receipt = drop([ORDERS, VIEW])
    for entry in receipt["objects"]:
        entry["definition"]["expirationTime"] = "1577836800000"
    done = command("restore", json.dumps(receipt))
    assert (done.status, done.out.count("Its expiry, 2020-01-01, has passed")) == (0, 2)
    assert not (shop.resource(ORDERS).get("expirationTime") or shop.resource(VIEW).get("expirationTime"))


def test_a_grant_that_is_refused_makes_it_partial_and_holds_up_no_other(shop, command):
    shop.table("shop.old.t", rows=ROWS)
    readers = [{"role": "READER", "userByEmail": f"{name}@example.com"} for name in "ab"]
    gone = [{"role": "READER", "iamMember": "deleted:user:c@example.com?uid=1"}, authorise("shop.raw.gone")]
    stored(shop, "shop.old").resource["access"] = [OWNER, *readers, *gone]
    stored(shop, "shop.old.t").grants = VIEWERS
    path = drop("bigquery:shop.old", backup_dataset="shop.backups")["path"]
    shop.catalog.deleted_accounts.add("a@example.com")
    done = command("restore", path)
    assert (done.status, done.out.count("partial"), "a@example.com" in done.out) == (1, 2, True)
    assert stored(shop, "shop.old").resource["access"] == [OWNER, readers[1]]
    assert stored(shop, "shop.old.t").grants[0]["members"] == ["group:sales@example.com"]
    shop.catalog.deleted_accounts.clear()
    done = command("restore", path)
    assert (done.status, "no longer exists" in done.out) == (0, True)
    assert stored(shop, "shop.old.t").grants == VIEWERS


def test_a_dataset_that_someone_else_made_again_is_not_called_restored(shop, command):
    shop.dataset("shop.old", access=[OWNER, {"role": "READER", "domain": "example.com"}])
    path = drop("bigquery:shop.old")["path"]
    shop.dataset("shop.old", access=[OWNER])
    done = command("restore", path)
    assert (done.status, "example.com" in done.out, stored(shop, "shop.old").resource["access"]) == (1, True, [OWNER])


def test_an_external_dataset_keeps_its_reference_and_its_tables_are_left_alone(shop, command):
    source = {"externalSource": "aws-glue://db", "connection": "projects/shop/locations/us/connections/glue"}
    shop.dataset("shop.glue", externalDatasetReference=source)
    shop.table("shop.glue.t", type="EXTERNAL")
    with pytest.raises(AirflowFailException, match="external or linked dataset"):
        drop("shop.glue.t", dry_run=True)
    receipt = drop("bigquery:shop.glue")
    assert "CREATE EXTERNAL SCHEMA" in receipt["way_back"]["sql"][0]
    assert command("restore", receipt["path"]).status == 0
    assert stored(shop, "shop.glue").resource["externalDatasetReference"] == source


def test_a_table_without_its_row_policies_gets_no_grants(shop, command):
    stored(shop, ORDERS).row_policies, stored(shop, ORDERS).grants = {"emea": "region = 'EMEA'"}, VIEWERS
    receipt = drop()
    stored(shop, snapshot_of(receipt["objects"][0])).row_policies.clear()
    done = command("restore", receipt["path"])
    assert (done.status, "policies emea" in done.out, stored(shop, ORDERS).grants) == (1, True, [])


@pytest.mark.parametrize(("kind", "column"), [("TABLE", None), ("SNAPSHOT", None), ("TABLE", "email")])
@pytest.mark.parametrize("depth", [2, 3])
def test_past_three_clones_in_a_chain_a_copy_is_made(shop, command, depth, kind, column):
    stored(shop, ORDERS).depth, shop.resource(ORDERS)["type"] = depth, kind
    receipt = drop(column=column, evidence="views")
    assert command("impact", snapshot_of(receipt["objects"][0])).status == 1
    assert command("restore", receipt["path"]).status == 0
    assert (sorted(shop.rows(ORDERS)), shop.resource(ORDERS)["type"]) == (ROWS, kind)
    assert command("impact", ORDERS).status == 0
    assert len(stored(shop, "shop.raw").tables) == 2


@pytest.mark.parametrize("changed", ["TRUE", "id > 1"])
def test_a_key_that_has_changed_is_partial_and_a_good_one_fills_the_rest(shop, command, changed):
    shop.table(ORDERS, "id INT64, version INT64, email STRING", [(1, 10, "a"), (2, 20, "b"), (3, 30, None)])
    path = drop(column="email")["path"]
    shop.sql(f"UPDATE {ORDERS} SET version = version + 1 WHERE {changed}")
    for _ in range(2):
        done = command("restore", path, "--key", "version")
        assert (done.status, done.out.split()[0]) == (1, "partial"), done.out
    assert command("restore", path, "--key", "id").status == 0
    assert shop.sql(f"SELECT email FROM {ORDERS} ORDER BY id") == [("a",), ("b",), (None,)]


def test_one_column_that_was_written_to_does_not_keep_the_other_empty(shop, command):
    shop.table(ORDERS, "id INT64, a STRING, b STRING", [(1, "a", "b")])
    path = drop(column=["a", "b"])["path"]
    shop.fail("UPDATE", "accessDenied", times=1)
    assert command("restore", path).status == 3
    shop.sql(f"UPDATE {ORDERS} SET a = 'newer' WHERE TRUE")
    assert command("restore", path).status == 0
    assert shop.rows(ORDERS) == [(1, "newer", "b")]


@pytest.mark.parametrize(
    ("kind", "value", "partitioning", "updates"),
    [
        ("DATE", "DATE '2000-01-01' + i::INT", BY_DAY, 2),
        ("TIMESTAMP", "to_timestamp(i * 1800)", {"timePartitioning": {"type": "HOUR", "field": "day"}}, 1),
        ("DATETIME", "TIMESTAMP '2000-01-01' + to_days(i::INT)", BY_DAY, 2),
        (
            "INT64",
            "i - 5",
            {"rangePartitioning": {"field": "day", "range": {"start": 0, "end": 9000, "interval": 1}}},
            2,
        ),
        ("DATE", "NULL", {"timePartitioning": {"type": "DAY"}}, 1),
    ],
)
def test_a_column_is_filled_in_batches_that_pass_the_partition_filter(
    shop, command, kind, value, partitioning, updates
):
    shop.table(
        ORDERS, f"id INT64, day {kind}, total INT64", [(-1, None, -1)], requirePartitionFilter=True, **partitioning
    )
    column(shop, ORDERS, "total").update(defaultValueExpression="0", mode="REQUIRED")
    storage = stored(shop, ORDERS).storage
    shop.engine.db.execute(f"INSERT INTO {storage} SELECT i, {value}, i FROM range(4100) AS numbers(i)")
    done = command("restore", drop(column="total", evidence="views")["path"], "--key", "id")
    assert (done.status, "NULL is now allowed in total" in done.out) == (0, True), done.out
    filled = f"SELECT count(*) FROM {stored(shop, ORDERS).storage} WHERE total = id"
    assert shop.engine.db.execute(filled).fetchone() == (4101,)
    assert sum(sql.startswith("UPDATE") for sql in shop.queries) == updates
    assert column(shop, ORDERS, "total")["defaultValueExpression"] == "0"


FOREIGN_KEY = {"name": "fk", "columnReferences": [{"referencingColumn": "id", "referencedColumn": "id"}]}


@pytest.mark.parametrize("dry_run", [True, False])
@pytest.mark.parametrize(
    ("resource", "columns", "cause"),
    [
        ({"tableConstraints": {"primaryKey": {"columns": ["ID"]}}}, "id", "DROP PRIMARY KEY"),
        ({"tableConstraints": {"foreignKeys": [FOREIGN_KEY]}}, "id", "DROP CONSTRAINT fk"),
        ({"row policy": True}, "id", r"row access policy \(emea\)"),
        ({}, ["id", "email"], "no column left"),
        ({"biglakeConfiguration": {"tableFormat": "ICEBERG"}}, None, "Iceberg"),
        ({"policy tag": True}, None, "categoryFineGrainedReader on the policy tags of email"),
    ],
)
def test_the_plan_finds_what_bigquery_would_refuse(shop, resource, columns, cause, dry_run):
    shop.table(ORDERS, **resource)
    shop.table("shop.raw.first", "id INT64, email STRING, more STRING")
    if "row policy" in resource:
        stored(shop, ORDERS).row_policies = {"emea": "TRUE"}
    if "policy tag" in resource:
        column(shop, ORDERS, "email")["policyTags"] = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
        assert drop(dry_run=True)["state"] == "planned"
        shop.deny("shop", "fineGrainedGet")
    with pytest.raises(AirflowFailException, match=cause):
        drop(["shop.raw.first", ORDERS], column=columns, dry_run=dry_run)
    assert not changes(shop)


def test_receipts_that_version_0_1_wrote_still_restore(shop, command):
    files = sorted((Path(__file__).parent / "receipts_0_1").glob("*.json"))
    shop.table("shop.old.orders", rows=ROWS)
    for entry in (entry for file in files for entry in json.loads(file.read_text())["objects"] if entry["snapshot"]):
        shop.sql(f"CREATE SNAPSHOT TABLE {snapshot_of(entry)} CLONE {entry['name'].removeprefix('bigquery:')}")
        assert command("impact", snapshot_of(entry)).status == 1
    shop.sql(f"DROP SCHEMA shop.old CASCADE; ALTER TABLE {ORDERS} DROP COLUMN email")
    results = [command("restore", file) for file in files]
    assert [result.status for result in results] == [0, 0]
    assert "saved neither its expiry nor its grants" in results[1].out
    assert (sorted(shop.rows(ORDERS)), shop.rows("shop.old.latest")) == (ROWS, [(1,), (2,)])
    assert shop.resource("shop.old.orders")["labels"]["team"] == "sales" and shop.exists("shop.old.double")
    assert stored(shop, "shop.old").resource["access"] == [{"role": "READER", "groupByEmail": "sales@example.com"}]


def test_a_dataset_is_dropped_and_restored_through_regional_endpoints(shop, command, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__ENDPOINT", "regional")
    shop.routes.global_endpoint_blocked = True
    arguments = {"targets": "bigquery:shop.raw", "backup_dataset": "shop.backups", "evidence": "views"}
    receipt = drop(**arguments)
    assert drop(**arguments) == receipt
    assert command("restore", receipt["path"]).status == 0
    assert shop.rows(ORDERS) == ROWS
