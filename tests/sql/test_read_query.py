import contextlib

import duckdb
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_dataplex_lineage.sql import ColumnUse, identifiers, mentions, read_query
from tests.sql.casebook import BIGQUERY, POSTGRES, cases, short


@pytest.mark.parametrize(("text", "scope", "expected"), cases("queries.sql"))
def test_case(text, scope, expected):
    query = read_query(text, scope)
    listed = {words[0]: set(words[1:]) for words in map(str.split, expected)}
    assert query.parsed == ("unparsed" not in listed)
    assert set(map(short, query.tables)) == listed.get("tables", set())
    assert set(map(short, query.written)) == listed.get("written", set())
    assert set(map(short, query.unexplained)) == listed.get("unexplained", set())
    assert {name.removeprefix("bigquery:routine:") for name in query.routines} == listed.get("routines", set())
    assert all(mentions(text, name) for name in query.tables | query.routines)
    for table, *uses in (line.split() for line in expected if "=" in line):
        columns = [use.partition("=")[0] for use in uses]
        assert [f"{column}={query.use_of(f'bigquery:{table}', column)}" for column in columns] == uses, table


def test_a_postgres_query_is_named_like_its_changes():
    query = read_query('WITH "T" AS (SELECT 1) SELECT public.t.a FROM T, LATERAL (SELECT t.b) AS l', POSTGRES)
    (table,) = query.tables
    assert short(table) == "db.public.t"
    assert [query.use_of(table, column) for column in "abz"] == ["unsure", "named", "unused"]


def test_a_table_that_is_passed_to_a_function_is_never_cleared():
    """Older releases of sqlglot cannot parse this."""
    query = read_query("SELECT 1 FROM d.f(TABLE d.t)", BIGQUERY)
    assert query.use_of("bigquery:p.d.t", "z") is (ColumnUse.STAR if query.parsed else ColumnUse.UNSURE)


def test_long_chains_are_read_and_deep_nests_are_refused():
    long = " UNION ALL ".join(["SELECT a FROM d.t"] * 1100) + " WHERE " + " OR ".join(["b"] * 1100)
    assert read_query(long, BIGQUERY).use_of("bigquery:p.d.t", "z") is ColumnUse.UNUSED
    assert not read_query(f"SELECT {'(' * 3000}a{')' * 3000} FROM d.t", BIGQUERY).parsed


def test_a_query_that_makes_the_parser_backtrack_without_end_is_refused():
    assert not read_query(f"SELECT {'DATE(' * 26}a{')' * 26} FROM d.t", BIGQUERY).parsed


@pytest.mark.parametrize(
    ("text", "table", "expected"),
    [
        ("FROM d.ORDERS", "orders", True),
        ("FROM d.orders_v2, d.old_orders", "orders", False),
        ("FROM `p.d.ord*`", "orders", True),
        ("FROM `p.d.*`", "orders", True),
        ("FROM d.*", "orders", True),
        ("SELECT t.*, COUNT(*) FROM `d.events_*` t", "orders", False),
        ("EXECUTE IMMEDIATE 'SELECT 1 FROM\\norders'", "orders", True),
        ("FROM [p:d.orders$20270101]", "orders", True),
        ("FROM `d.my-orders`", "my-orders", True),
        ("FROM d.events_20270101", "events_*", True),
    ],
)
def test_a_mention_is_a_whole_name_or_a_wildcard_over_it(text, table, expected):
    assert mentions(text, f"bigquery:p.d.{table}") is expected
    assert mentions(identifiers(text), f"bigquery:p.d.{table}") is expected


# The tables share some columns, and the aliases are those of columns and tables, so that names collide.
TABLES = {"t": "abck", "u": "cek"}


@st.composite
def queries(draw, depth=2, outer=()):
    """Draw a query, with the columns that it gives. A few are invalid, which the database tells."""

    def pick(*options):
        return draw(st.sampled_from(options))

    sources, items, prefix = {}, [], ""
    for alias in draw(st.lists(st.sampled_from("xyte"), min_size=1, max_size=2, unique=True)):
        form = pick("table", "table", "subquery", "cte") if depth else "table"
        if form == "table":
            table = pick("t", "t", "u")
            item, sources[alias] = f"d.{table}", list(TABLES[table])
        else:
            inner, sources[alias] = draw(queries(depth - 1))
            item = f"({inner})"
            if form == "cte" and not prefix:
                prefix, item = f"WITH w{depth} AS {item} ", f"w{depth}"
        items.append(f"{item} AS {alias}")
    everything = [name for columns in sources.values() for name in columns]

    def column():
        alias, columns = pick(*sources.items(), *outer)
        name = pick(*columns)
        return pick(f"{alias}.{name}", name if everything.count(name) < 2 else f"{alias}.{name.upper()}")

    clause = items[0]
    if len(items) == 2:
        shared = sorted(set.intersection(*map(set, sources.values())))
        joins = [f", {items[1]}", f" LEFT JOIN {items[1]} ON {column()} < {column()}", f" NATURAL JOIN {items[1]}"]
        clause += pick(*joins, *(f" JOIN {items[1]} USING ({name})" for name in shared))
    alias, name = pick(*sources), pick("a", "b", "n")
    select, columns = pick(
        ("*", everything),
        (f"{alias}.*", sources[alias]),
        (f"{alias}.* EXCEPT ({sources[alias][0]})", sources[alias][1:] or ["n"]),
        (f"{column()} AS {name}", [name]),
        (f"{column()} + 1 AS {name}, {column()} AS m", [name, "m"]),
        (f"LENGTH(CAST({alias} AS STRING)) AS n", ["n"]),
        (f"SUM(1) OVER (PARTITION BY {column()}) AS n", ["n"]),
        ("COUNT(*) AS n", ["n"]),
    )
    tail = pick("", "", f" WHERE {column()} > 0", " GROUP BY ALL", f" QUALIFY RANK() OVER (ORDER BY {column()}) = 1")
    if depth and not tail and draw(st.booleans()):
        tail = f" WHERE EXISTS ({draw(queries(0, tuple(sources.items())))[0]})"
    text = f"SELECT {pick('', '', '', 'DISTINCT ')}{select} FROM {clause}{tail}"
    return prefix + pick(text, text, text, f"{text} UNION DISTINCT {text}"), columns


@pytest.fixture(scope="module")
def databases():
    """One database with every column, and one without each column of d.t."""
    found = {}
    for dropped in (None, *TABLES["t"]):
        found[dropped] = database = duckdb.connect(config={"threads": 1})
        database.execute("CREATE SCHEMA d")
        for table, columns in TABLES.items():
            values = ", ".join(f"(range >> {bit}) & 1 AS {name}" for bit, name in enumerate(columns))
            database.execute(
                f"CREATE TABLE d.{table} AS SELECT {values} FROM range({2 ** len(columns)}) WHERE range % 3"
            )
        if dropped:
            database.execute(f"ALTER TABLE d.t DROP COLUMN {dropped}")
    return found


def result(database, text):
    try:
        rows = database.execute(text.replace("* EXCEPT", "* EXCLUDE")).fetchall()
    except duckdb.Error:
        return None
    return sorted(map(repr, rows))


@settings(max_examples=250)
@given(queries())
def test_a_query_gives_the_same_rows_without_a_column_called_unused(databases, drawn):
    text = drawn[0]
    query = read_query(text, BIGQUERY)
    assert query.parsed
    unused = [column for column in TABLES["t"] if query.use_of("bigquery:p.d.t", column) is ColumnUse.UNUSED]
    if unused and (before := result(databases[None], text)) is not None:
        for column in unused:
            assert result(databases[column], text) == before, column


@pytest.mark.parametrize("scope", [BIGQUERY, POSTGRES], ids=["bigquery", "postgres"])
@pytest.mark.parametrize("name", ["d.''", "''", 'd.""'])
def test_an_empty_name_is_no_table_and_not_its_dataset(scope, name):
    query = read_query(f"SELECT a FROM {name} t", scope)
    assert (query.parsed, query.tables) == (False, frozenset())


@pytest.mark.parametrize("name", ["Odd.Name", "a.b (SELECT c"])
def test_a_name_that_holds_a_dot_is_still_mentioned(name):
    text = f'SELECT a FROM "{name}"'
    (table,) = read_query(text, POSTGRES).tables
    assert mentions(text, table)


def test_the_parser_quotes_none_of_what_we_read_in_the_log(caplog):
    text = "WITH a AS (SELECT 'secret') LOAD a"
    assert not read_query(text, POSTGRES).parsed
    assert "secret" not in caplog.text
    with contextlib.suppress(sqlglot.ParseError):
        sqlglot.parse(text, "postgres")
    assert "secret" in caplog.text
