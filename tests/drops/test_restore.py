"""Restoring, through the command and the operator."""

import copy
import json
from pathlib import Path

import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st
from sqlglot.tokens import TokenType

from airflow_dataplex_lineage.compat import AirflowFailException
from airflow_dataplex_lineage.drops import document
from airflow_dataplex_lineage.drops.entries import Entry
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.operators import BigQueryRestoreDropOperator
from tests.drops.running import ORDERS, ROWS, VIEW, changes, drop, snapshot_of
from tests.support.googlesql import needs_escapes_in_names

pytestmark = pytest.mark.airflow


def restore(receipt, **arguments):
    result = BigQueryRestoreDropOperator(task_id="restore", receipt=receipt, **arguments).execute({})
    return [outcome["status"] for outcome in result["objects"]]


def test_a_dataset_comes_back_with_all_that_was_in_it_and_a_repeat_changes_nothing(shop, command):
    shop.dataset("shop.old", "europe-west1")
    shop.dataset("shop.near", "europe-west1")
    shop.table("shop.old.odd name-1", rows=ROWS, labels={"team": "sales"}, description='He said "no"\n')
    shop.view("shop.old.z", "SELECT id FROM `shop.old.odd name-1`")
    shop.view("shop.old.a", "SELECT id FROM shop.old.z")
    shop.view("shop.old.total", "SELECT COUNT(*) AS n FROM `shop.old.odd name-1`", materialized=True)
    shop.table("shop.old.files", type="EXTERNAL", externalDataConfiguration={"sourceUris": ["gs://b/x"]})
    shop.routine("shop.old.double", "x * 2", "SCALAR_FUNCTION")
    shop.sql("CREATE SNAPSHOT TABLE shop.old.frozen CLONE `shop.old.odd name-1`")
    receipt = drop("bigquery:shop.old", backup_dataset="shop.near")
    assert not shop.exists("shop.old")

    first = command("restore", receipt["path"], "--format", "json")
    assert (first.status, [outcome["status"] for outcome in first.json["objects"]]) == (0, ["restored"] * 8)
    assert shop.rows("shop.old.a") == [(1,), (2,)]
    assert shop.rows("shop.old.frozen") == ROWS
    types = [shop.resource(f"shop.old.{name}")["type"] for name in ("total", "files", "frozen")]
    assert types == ["MATERIALIZED_VIEW", "EXTERNAL", "SNAPSHOT"] and shop.exists("shop.old.double")
    table = shop.resource("shop.old.odd name-1")
    assert (table["labels"]["team"], table["description"], table["location"]) == (
        "sales",
        'He said "no"\n',
        "europe-west1",
    )
    done = changes(shop)
    assert restore(receipt) == ["present"] * 8
    assert changes(shop) == done


def test_views_come_back_even_from_a_receipt_in_the_wrong_order(shop):
    shop.view(VIEW, f"SELECT id FROM {ORDERS}")
    shop.view("shop.raw.top", f"SELECT id FROM {VIEW}")
    receipt = drop([ORDERS, VIEW, "shop.raw.top"])
    receipt["objects"].reverse()
    assert restore(json.dumps(receipt)) == ["restored"] * 3


def test_a_restored_table_does_not_take_on_its_datasets_expiry(shop, command):
    receipt = drop()

    def default_expiry(request):
        if table := shop.resource(ORDERS):
            table.setdefault("expirationTime", "9999999999999")

    shop.fail(default_expiry)
    assert restore(receipt) == ["restored"]
    assert shop.resource(ORDERS)["expirationTime"] is None
    shop.resource(ORDERS)["expirationTime"] = "9999999999999"
    assert "expires on 2286" in command("restore", receipt["path"]).out


def test_a_live_table_or_view_is_never_overwritten(shop, command):
    shop.view(VIEW, "SELECT 1 AS id", days_ago=1)
    receipt = drop([ORDERS, VIEW])
    shop.table(ORDERS, rows=[(9, "new")])
    shop.view(VIEW, "SELECT 2 AS id")
    done = command("restore", receipt["path"])
    assert (done.status, done.out.count("never overwrites")) == (1, 2)
    with pytest.raises(AirflowFailException, match="Not back: 2 of 2"):
        restore({"path": receipt["path"]})
    assert (shop.rows(ORDERS), shop.rows(VIEW)) == ([(9, "new")], [(2,)])


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({}, "was deleted, although"),
        ({}, "bq cp 'shop:raw.orders@"),
        (
            {"snapshot_expires": "2020-02-01 00:00+00:00", "dropped_at": "2020-01-01 00:00+00:00"},
            "expired on 2020-02-01. BigQuery no longer",
        ),
        ({"snapshot": None, "snapshot_expires": None, "definition": None}, "backup=False"),
    ],
)
def test_a_backup_that_is_not_there_is_explained(shop, edits, message):
    receipt = drop(evidence="views")
    shop.sql(f"DROP SNAPSHOT TABLE `{snapshot_of(receipt['objects'][0])}`")
    receipt["objects"][0] |= edits
    with pytest.raises(AirflowFailException, match=message):
        restore(receipt)


def test_a_denial_is_unknown_and_names_the_role(shop, command, monkeypatch):
    path = drop()["path"]
    monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID")  # As on a laptop: the receipt has it.
    shop.deny("shop", "tables.restoreSnapshot")
    done = command("restore", path)
    assert (done.status, "roles/bigquery.dataOwner" in done.out) == (3, True)


def test_columns_come_back_and_newer_rows_stay(shop):
    shop.table(ORDERS, "id INT64, email STRING, tags ARRAY<STRING>", [(1, "a", ["x"]), (None, "b", [])])
    receipt = drop(column=["Email", "tags"])
    assert shop.rows(ORDERS) == [(1,), (None,)]
    shop.sql(f"INSERT INTO {ORDERS} VALUES (3)")
    shop.fail("UPDATE", "accessDenied", times=1)
    with pytest.raises(AirflowFailException, match="filling the columns"):
        restore(receipt)
    assert restore(receipt) == ["restored"]
    assert set(map(str, shop.rows(ORDERS))) == {"(1, 'a', ['x'])", "(None, 'b', [])", "(3, None, None)"}
    shop.sql(f"UPDATE {ORDERS} SET email = NULL, tags = NULL WHERE id = 1")
    assert restore(receipt) == ["present"]
    assert (1, None, None) in shop.rows(ORDERS)


def test_a_value_is_never_guessed_and_a_key_finds_changed_rows(shop, command):
    rows = [(1, 10, "a"), (2, 20, "b"), (3, 30, "c")]
    shop.table(ORDERS, "id INT64, total INT64, email STRING", rows)
    path = drop(column="email")["path"]
    shop.sql(f"UPDATE {ORDERS} SET total = 0 WHERE id > 1")
    partial = command("restore", path)
    assert (partial.status, partial.out.split()[0], "no match: 2" in partial.out) == (1, "partial", True)
    assert command("restore", path, "--key", "nothing").status == 2
    shop.sql(f"UPDATE {ORDERS} SET email = 'newer' WHERE id = 3")
    shop.sql(f"DELETE FROM {ORDERS} WHERE id = 1; INSERT INTO {ORDERS} VALUES (4, 40, NULL)")
    assert command("restore", path, "--key", "ID").status == 0
    assert sorted(shop.rows(ORDERS)) == [(2, 0, "b"), (3, 0, "newer"), (4, 40, None)]

    shop.table("shop.raw.twins", rows=[(1, "a"), (1, "b"), (2, "c"), (2, "c"), (3, "d")])
    path = drop("shop.raw.twins", column="email", run_id="twins")["path"]
    shop.sql("INSERT INTO shop.raw.twins VALUES (3)")
    assert "Ambiguous rows, left empty: 4." in command("restore", path).out
    assert sorted(shop.rows("shop.raw.twins")) == sorted([(1, None), (2, "c"), (3, None)] * 2)


def test_a_newer_column_and_a_foreign_snapshot_are_refused(shop):
    receipt = drop(column="email")
    shop.table("shop.raw.other", rows=ROWS)
    shop.sql("CREATE SNAPSHOT TABLE shop.raw.foreign CLONE shop.raw.other")
    with pytest.raises(AirflowFailException, match="is no snapshot of"):
        restore(receipt | {"objects": [receipt["objects"][0] | {"snapshot": "bigquery:shop.raw.foreign"}]})
    shop.sql(f"ALTER TABLE {ORDERS} ADD COLUMN email STRING")
    with pytest.raises(AirflowFailException, match="newer column email"):
        restore(receipt)
    assert shop.rows(ORDERS) == [(1, None), (2, None)]


def test_an_edited_receipt_is_refused_or_harmless(shop, command, tmp_path):
    shop.view(VIEW, "SELECT 1 AS id")
    shop.table("shop.raw.bystander")
    receipt = drop([ORDERS, VIEW])
    view, table = receipt["objects"]
    file, before = tmp_path / "edited.json", changes(shop)
    edits = [{"name": "bigquery:shop.raw.x; DROP TABLE y"}, {"name": "gcs:b.x"}, {"snapshot": "bigquery:shop.raw"}]
    edits += [{"kind": "view"}, {"location": "us`"}, {"definition": {"labels": []}}, {"columns": ["id"]}]
    documents = [receipt | {"objects": [view, table | edit]} for edit in edits]
    documents += [receipt | {"objects": []}, receipt | {"state": "planned"}, [], {"verdict": "clear", "format": 1}]
    for content in [*map(json.dumps, documents), "", "[" * 100_000]:
        file.write_text(content)
        done = command("restore", file)
        assert (done.status, "as a drop receipt" in done.err) == (2, True), content[:2000]
    file.write_text(json.dumps(receipt | {"format": 2}))
    assert "Upgrade" in command("restore", file).err
    assert command("restore", tmp_path / "none.json").status == command("restore", tmp_path).status == 2
    assert changes(shop) == before

    view["ddl"] = receipt["way_back"]["sql"][0] = "DROP TABLE shop.raw.bystander"
    Path(file).write_text(json.dumps(receipt, indent=4), encoding="utf-8-sig", newline="\r\n")
    assert command("restore", file).status == 0
    assert shop.exists("shop.raw.bystander") and shop.exists(VIEW)


def table_entry(**more):
    saved = {"snapshot": "bigquery:p.d.s", "snapshot_expires": "2027-01-01 00:00+00:00", "definition": {}}
    return Entry("bigquery:p.d.t", "table", "us", "1", **saved | more)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["labels", "fields", "name", "partition_expiration_days"]), inner)
    ),
    max_leaves=4,
)


@given(st.sampled_from([*vars(table_entry()), "format", "path", "objects", "state"]), JSON)
def test_any_edit_gives_a_usable_receipt_or_a_clear_error(key, value):
    edited = copy.deepcopy(document.Receipt("x", "p", {}, objects=[table_entry()]).to_json())
    (edited if key in edited else edited["objects"][0])[key] = value
    try:
        assert document.load(edited, "x").dump()
    except InputError as error:
        assert "as a drop receipt" in str(error)


@needs_escapes_in_names
@given(st.text("a`'\"\\;\n -#/*)é😀", min_size=1, max_size=12))
def test_text_in_sql_stays_text(text):
    def shape(word):
        entry = table_entry(columns=[word], definition={"description": word, "labels": {word: word}})
        tokens = sqlglot.tokenize(f"{entry.drop_columns_sql()} {entry.clone_sql()}", read="bigquery")
        return [token.token_type for token in tokens]

    assert shape(text) == shape("plain")
    assert TokenType.SEMICOLON not in shape(text)
