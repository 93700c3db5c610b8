import contextlib
import random
import sqlite3

import pytest

from airflow_dataplex_lineage import sql
from airflow_dataplex_lineage.sql.dialects import DIALECTS
from tests.sql.casebook import OTHERS, POSTGRES, short


@pytest.mark.parametrize(
    ("dialect", "text", "table"),
    [
        ("mysql", "USE shop; SELECT `id` FROM `Orders` # fax", "mysql:`host:3306`.shop.Orders"),
        ("sqlite", "CREATE VIEW v AS SELECT [id] FROM [Orders]", "custom:sqlite:///data/shop.db/main.orders"),
        ("mssql", "SELECT TOP 5 [id] FROM [Orders]", "custom:mssql://host:1433/db.dbo.Orders"),
        ("snowflake", "SELECT id FROM raw.orders", "snowflake:account.DB.RAW.ORDERS"),
    ],
)
def test_a_query_is_read_in_its_dialect(dialect, text, table):
    query = sql.read_query(text, OTHERS[dialect])
    assert (query.parsed, query.tables) == (True, {table})
    assert (query.use_of(table, "id"), query.use_of(table, "fax")) == ("named", "unused")


@pytest.mark.parametrize("scope", OTHERS.values(), ids=OTHERS)
def test_an_fqn_splits_back_into_its_parts_only_on_its_own_server(scope):
    fqn = scope.fqn("s", "a b/c")
    assert [other.parts_of(fqn) for other in OTHERS.values() if other.parts_of(fqn)] == [["s", "a b/c"]]


def test_a_new_dialect_is_one_class():
    class Hashes(sql.Dialect):
        names = ("hashes",)
        openers = "#|'"

    scope = sql.GenericScope("db2://h:1", None, "s", Hashes())
    assert [change.target for change in sql.find_changes("# it's old\nDROP TABLE t", scope).changes] == [
        "db2:`h:1`.s.t"
    ]
    assert sql.dialect_named("MariaDB") in DIALECTS


def test_a_scope_can_give_the_whole_search_path():
    script = sql.find_changes("DROP TABLE t", POSTGRES._replace(later_schemas=("old",)))
    assert [short(change.target) for change in script.changes] == ["db.public.t", "db.old.t"]


def test_whatever_sqlite_really_loses_is_reported_as_breaking():
    forms = ["DROP TABLE {0}", "CREATE TABLE {0} (x, y)", "ALTER TABLE {0} RENAME TO {1}", "ALTER TABLE {0} DROP x",
             "CREATE TEMP TABLE {0} (x, y)", "SELECT '; DROP TABLE a' -- ; DROP TABLE b\n"]  # fmt: skip
    spellings = ["{}", '"{}"', "[{}]", "`{}`"]
    generator = random.Random(1)
    losses = 0
    for _ in range(400):
        with contextlib.closing(sqlite3.connect(":memory:")) as database:
            database.executescript("CREATE TABLE a (x, y); CREATE TABLE b (x, y)")
            ran = []
            for _ in range(6):
                names = [generator.choice(spellings).format(generator.choice("abcAB")) for _ in range(2)]
                with contextlib.suppress(sqlite3.Error):
                    database.execute(statement := generator.choice(forms).format(*names))
                    ran.append(statement)
            lost = {"a", "b"} - {row[0].lower() for row in database.execute("SELECT name FROM main.sqlite_master")}
        changes = sql.find_changes(";".join(ran), OTHERS["sqlite"]).changes
        assert lost <= {change.target[-1] for change in changes if change.breaking and not change.column}, ran
        losses += len(lost)
    assert losses > 100


def test_the_tables_of_a_body_are_found_without_a_parse():
    body = """BEGIN CREATE TEMP TABLE w (a int); -- FROM ignored
        INSERT INTO log.rows SELECT * FROM w JOIN "Sales".orders USING (id) ON CONFLICT DO UPDATE SET a = 1;
        EXECUTE 'SELECT 1 FROM people'; DELETE FROM old; END"""
    assert sql.tables_in_body(body) == {("sales", "orders"), ("", "people")}
    assert sql.tables_in_body(body, written=True) == {("log", "rows"), ("", "old")}


def test_legacy_sql_names_tables_and_families():
    text = "SELECT * FROM [p:d.t], TABLE_DATE_RANGE([d.events_], a, b)"
    assert sql.legacy_tables(text) == ["d.events_*", "p.d.t"]
    assert sql.mentions(text, "bigquery:p.d.events_20270101")
