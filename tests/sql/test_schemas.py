import pytest

from airflow_dataplex_lineage.sql import (
    Column,
    GenericScope,
    PostgresScope,
    columns_after,
    columns_from_bigquery,
    compare_columns,
    dialect_named,
    infer_columns,
)
from tests.sql.casebook import BIGQUERY, short


def columns(definition):
    return columns_after(f"CREATE TABLE d.x ({definition})", BIGQUERY, {}.get)["bigquery:p.d.x"]


def shown(found):
    """Write columns as ``name:TYPE``, with a struct's fields in brackets."""
    if found is None:
        return "?"
    return " ".join(f"{c.name}:{c.type or '?'}" + (f"({shown(c.fields)})" if c.fields else "") for c in found)


LIVE = {
    "bigquery:p.d.t": columns("id INT64, email STRING, geo STRUCT<city STRING, zip INT64>"),
    "bigquery:p.d.u": columns("id INT64, amount NUMERIC(10, 2) NOT NULL, items ARRAY<STRUCT<sku STRING>>"),
}
GEO = "geo:STRUCT(city:STRING zip:INT64)"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * EXCEPT (email) REPLACE (CAST(id AS STRING) AS id) FROM d.t", f"id:STRING {GEO}"),
        ("SELECT geo.*, `p.d.t`.ID FROM `p.d.t`", "city:STRING zip:INT64 ID:INT64"),
        ("SELECT * EXCEPT (items, geo) FROM d.u JOIN d.t USING (id)", "id:INT64 amount:NUMERIC email:STRING"),
        ("SELECT STRUCT(geo.city, 1.5 AS n) AS geo FROM d.t", "geo:STRUCT(city:STRING n:FLOAT64)"),
        ("SELECT i.*, n FROM d.u, u.items i WITH OFFSET n", "sku:STRING n:INT64"),
        ("SELECT ARRAY(SELECT AS STRUCT id FROM d.t) a, SUM(amount) / 2 FROM d.u",
         "a:ARRAY<STRUCT>(id:INT64) f0_:NUMERIC"),
        ("SELECT NULL AS a, 1 AS b UNION ALL SELECT email, 2.5 FROM d.t", "a:STRING b:FLOAT64"),
        ("SELECT 1 AS a FULL UNION ALL BY NAME SELECT 'x' AS b", "a:INT64 b:STRING"),
        ("WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r) SELECT * FROM r", "n:INT64"),
        ("SELECT * FROM (SELECT id, email FROM d.t) PIVOT (COUNT(id) n FOR email IN ('a', 'b'))",
         "n_a:INT64 n_b:INT64"),
        ("SELECT * FROM (SELECT 1 k, 2 a, 3 b) UNPIVOT (v FOR what IN (a, b))", "k:INT64 v:INT64 what:STRING"),
        ("SELECT d.length(email) AS a, `p.d.f`(id) AS b, SAFE.LENGTH(email) c FROM d.t", "a:? b:? c:INT64"),
        ("SELECT a, t.id FROM d.missing, d.t", "a:? id:INT64"),
        ("SELECT * FROM d.missing, d.t", "?"),
        ("SELECT * FROM ML.PREDICT(MODEL d.m, TABLE d.t)", "?"),
        ("FROM d.t |> DROP id", "?"),
        ("SELECT FROM WHERE", "?"),
        (f"SELECT {'(' * 3000}1{')' * 3000}", "?"),
    ],
    ids=lambda value: value[:40],
)  # fmt: skip
def test_the_columns_of_a_query(query, expected):
    found = infer_columns(query, BIGQUERY, LIVE.get)
    assert (shown(found.columns), found.errors) == (expected, ())
    assert bool(found.reason) == (expected == "?")


@pytest.mark.parametrize(
    ("query", "error"),
    [
        ("SELECT id FROM d.t WHERE fax IS NULL", "There is no column fax"),
        ("SELECT geo.street FROM d.t", "There is no column geo.street"),
        ("SELECT * EXCEPT (fax) FROM d.t", "There is no column fax"),
        ("SELECT 1 FROM d.t JOIN d.u USING (email)", "There is no column email"),
        ("SELECT id FROM d.t, d.u", "The column name id is ambiguous"),
        ("SELECT *, 1 AS id FROM d.t", "The result has two columns named id"),
        ("SELECT SUM(email) FROM d.t", "SUM does not take STRING"),
        ("SELECT 1 FROM d.t JOIN d.u ON t.email = u.id", "A comparison mixes number and string values"),
        ("SELECT * FROM d.t UNION ALL SELECT 1, 'a'", "The arms of a UNION have 3 and 2 columns"),
    ],
)
def test_why_a_query_would_fail(query, error):
    assert infer_columns(query, BIGQUERY, LIVE.get).errors == (error,)


def test_long_chains_are_typed():
    query = " UNION ALL ".join(["SELECT id FROM d.t"] * 1100) + " WHERE " + " OR ".join(["id = 1"] * 1100)
    assert shown(infer_columns(query, BIGQUERY, LIVE.get).columns) == "id:INT64"


NARROW = "CREATE OR REPLACE TABLE d.t AS SELECT id FROM d.t"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("CREATE OR REPLACE TABLE d.u AS SELECT id FROM d.t; CREATE OR REPLACE VIEW d.t AS SELECT * FROM d.u",
         {"u": "id:INT64", "t": "id:INT64"}),
        ("CREATE TEMP TABLE w AS SELECT email FROM d.t; DROP TABLE d.t; CREATE TABLE d.t LIKE w; DROP TABLE d.u",
         {"t": "email:STRING"}),
        ("CREATE TABLE d.new (id STRING); ALTER TABLE d.t RENAME TO old; ALTER TABLE d.new RENAME TO t",
         {"t": "id:STRING", "old": f"id:INT64 email:STRING {GEO}"}),
        ("ALTER TABLE d.t DROP COLUMN geo, ADD COLUMN s STRUCT<a INT64, b DATE>; ALTER TABLE d.t ALTER COLUMN id "
         "SET DATA TYPE NUMERIC; ALTER TABLE d.t RENAME COLUMN id TO email, RENAME COLUMN email TO id; "
         "CREATE TABLE d.c CLONE d.t; DROP TABLE d.t", {"c": "email:NUMERIC id:STRING s:STRUCT(a:INT64 b:DATE)"}),
        ("CREATE OR REPLACE VIEW d.v (a OPTIONS (description = 'x'), b) AS SELECT id, email FROM d.t",
         {"v": "a:INT64 b:STRING"}),
        ("CREATE TABLE IF NOT EXISTS d.t (z INT64); ALTER TABLE d.u SET OPTIONS (description = 'a')",
         {"t": f"id:INT64 email:STRING {GEO}"}),
        ("SET @@dataset_id = 'd'; EXECUTE IMMEDIATE 'CREATE OR REPLACE TABLE t AS SELECT 1 AS a'", {"t": "a:INT64"}),
        ("IF x THEN CREATE OR REPLACE TABLE d.t (id STRING, z DATE); END IF", {"t": "id:STRING"}),
        (f"{NARROW}; IF x THEN RETURN; END IF; CREATE OR REPLACE TABLE d.t (id INT64, email STRING)",
         {"t": "id:INT64"}),
        (f"BEGIN {NARROW}; ALTER TABLE d.t ADD COLUMN email STRING; EXCEPTION WHEN ERROR THEN SELECT 1; END",
         {"t": "id:INT64"}),
        (f"CREATE PROCEDURE d.p() BEGIN {NARROW}; END", {}),
        ("CALL d.narrow(); CREATE TABLE d.c COPY d.t", {"t": "id:INT64", "c": "id:INT64"}),
        ("CALL d.unknown(); CREATE OR REPLACE TABLE d.u AS SELECT * FROM d.t", {"u": "?"}),
        (f"{NARROW}; EXECUTE IMMEDIATE FORMAT('ALTER TABLE %s DROP COLUMN id', x)", {"t": "?"}),
        ("LOAD DATA OVERWRITE d.t FROM FILES (format = 'AVRO'); LOAD DATA OVERWRITE d.u (a DATE) FROM FILES ()",
         {"t": "?", "u": "a:DATE"}),
        ("CREATE OR REPLACE EXTERNAL TABLE d.t (a INT64) WITH PARTITION COLUMNS OPTIONS ()", {"t": "?"}),
    ],
)  # fmt: skip
def test_the_columns_after_a_script(script, expected):
    bodies = {"bigquery:routine:p.d.narrow": f"BEGIN {NARROW}; END"}
    found = columns_after(script, BIGQUERY, LIVE.get, procedure_body=bodies.get)
    assert {short(name).removeprefix("p.d."): shown(value) for name, value in found.items()} == expected


def test_another_dialect():
    scope = GenericScope("mysql://host:3306", None, "shop", dialect_named("mysql"))
    script = """CREATE TABLE n (id INT UNSIGNED AUTO_INCREMENT, name VARCHAR(9), PRIMARY KEY (id), KEY k (name));
        ALTER TABLE n CHANGE name title DATE; RENAME TABLE n TO t; CREATE TABLE c SELECT title FROM t"""
    found = columns_after(script, scope, {}.get)
    assert [column.name for column in found[scope.fqn("shop", "t")]] == ["id", "title"]
    assert found[scope.fqn("shop", "c")] == (Column("title", "DATE"),)


@pytest.mark.parametrize(
    "script",
    [
        'CREATE TABLE a AS SELECT *, ID + 1 AS "Next", lower(email), id::text AS s FROM t',
        "CREATE TABLE a AS SELECT count(*), sum(id), avg(amount) AS m, max(at)::date, 'x' AS s, NULL AS n FROM t, u",
        "CREATE TABLE a AS SELECT * FROM t AS x (k) FULL JOIN u USING (k) WITH NO DATA",
        "CREATE TABLE a AS SELECT x.*, email || id AS s FROM t NATURAL JOIN u, LATERAL (SELECT t.id * 2 AS twice) x",
        "CREATE TABLE a AS SELECT date_trunc('day', at) d, extract(year FROM at) y, at + interval '1 day' e, "
        "tags[1] f, coalesce(amount, '0') g, doc->>'a' h, doc->'a' i, array_agg(id) OVER () j, id > 1 l FROM t, u",
        "CREATE TABLE a (LIKE t INCLUDING ALL, n serial, b double precision, c varchar(9)[], CHECK (n > 0))",
        "CREATE VIEW v (first) AS SELECT id, email FROM t UNION SELECT amount, NULL FROM u",
        "CREATE TEMP TABLE t AS SELECT k FROM u; SELECT * INTO a FROM t; DROP TABLE public.t; "
        "ALTER TABLE a RENAME TO b",
        "ALTER TABLE t DROP email, ADD n int DEFAULT 1, ALTER id TYPE text USING id::text; "
        "ALTER TABLE t RENAME at TO b",
        "DO $$ BEGIN DROP TABLE u; CREATE TABLE u AS TABLE t; END $$",
    ],
)  # fmt: skip
def test_postgres_agrees(postgres, script):
    def live():
        tables = {}
        for table, name, kind in postgres.run(
            """SELECT relname, attname, format_type(atttypid, atttypmod) FROM pg_attribute JOIN pg_class c
            ON c.oid = attrelid WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0
            AND NOT attisdropped ORDER BY attnum"""
        ):
            tables.setdefault(postgres.fqn(table), []).append(Column(name, kind))
        return tables

    postgres.run("CREATE TABLE t (id int, email text, at timestamptz, tags text[], doc jsonb)")
    postgres.run("CREATE TABLE u (k bigint, amount numeric(9, 2))")
    scope, before = PostgresScope(f"postgres://127.0.0.1:{postgres.port}", postgres.name), live()
    predicted = columns_after(script, scope, before.get)
    postgres.run(script)
    changed = {name: found for name, found in live().items() if found != before.get(name)}
    assert predicted.keys() == changed.keys()
    for name, found in changed.items():
        assert [column.name for column in predicted[name]] == [column.name for column in found]
        assert all(column.type for column in predicted[name]), shown(predicted[name])
        assert compare_columns(found, predicted[name], scope.dialect) == []


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("a INT64, b DATE, c STRING", "C STRING, b DATETIME, a NUMERIC, z BOOL", []),
        ("a INT64, b DATE, c STRING", "a STRING, b TIMESTAMP", ["a:STRING", "b:TIMESTAMP", "c:None"]),
        ("a INT64, b ARRAY<INT64>", "a ARRAY<INT64>, b ARRAY<STRING>", ["a:ARRAY<INT64>", "b:ARRAY<STRING>"]),
        ("s ARRAY<STRUCT<x INT64, y STRUCT<z BOOL>>>", "s ARRAY<STRUCT<y STRUCT<z DATE>>>", ["s.x:None", "s.y.z:DATE"]),
        ("s STRUCT<x INT64>, k INT64", "k INT64", ["s:None"]),
    ],
)
def test_what_is_lost_or_incompatible(old, new, changed):
    assert [f"{change.path}:{change.new_type}" for change in compare_columns(columns(old), columns(new))] == changed


def test_a_type_that_is_not_known_is_no_change():
    assert compare_columns(columns("a INT64, s STRUCT<x INT64>"), [Column("a"), Column("s")]) == []


def test_the_rest_apis_older_type_names_are_converted():
    fields = [{"name": "items", "type": "RECORD", "mode": "REPEATED", "fields": [{"name": "n", "type": "INTEGER"}]}]
    assert columns_from_bigquery(fields) == columns("items ARRAY<STRUCT<n INT64>>")
