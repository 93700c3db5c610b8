"""The FQN grammar, the namespace table, and the forms that a target may take."""

import itertools
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openlineage.client.event_v2 import Dataset

from airflow_dataplex_lineage import names
from airflow_dataplex_lineage.errors import InputError

AZURE = "box@acct.dfs.core.windows.net"


@pytest.mark.parametrize(
    ("namespace", "name", "fqn"),
    [
        ("bigquery", "p.d.t", "bigquery:p.d.t"),
        ("bigquery", "p.d", "bigquery:p.d"),
        ("bigquery", "example.com:p.d.t", "bigquery:`example.com:p`.d.t"),
        ("gs://b", "dir/f.csv", "gcs:b.`dir/f.csv`"),
        ("gs://b", "dir/sub", "gcs:b.dir/sub"),
        ("gs://b.example.com", "/", "gcs:`b.example.com`"),
        ("s3a://b", "k", "s3:b.k"),
        ("awsathena://athena.eu-west-1.amazonaws.com", "c.d.t", "athena:c.eu-west-1.d.t"),
        ("arn:aws:glue:eu-west-1:123", "table/d/t", "aws_glue:table:eu-west-1.123.d.t"),
        ("redshift://c.eu-west-1:5439", "d.s.t", "redshift:c.eu-west-1.5439.d.s.t"),
        ("azurecosmos://h/dbs/d", "colls/t", "cosmos-db:h.d.t"),
        ("azurekusto://h.westus.kusto.windows.net", "d/t", "kusto:h.westus.d.t"),
        (f"abfss://{AZURE}", "a/b", "abs:acct.box.a/b"),
        (f"wasbs://{AZURE}", "k", "abs:acct.box.k"),
        ("cassandra://h:9042", "k.t", "cassandra:`h:9042`.k.t"),
        ("mysql://h:3306", "d.t", "mysql:`h:3306`.d.t"),
        ("postgres://db.example.com:5432", "d.s.t", "postgresql:`db.example.com:5432`.d.s.t"),
        ("oracle://h:1521", "d.s.t", "oracle:`h:1521`.d.s.t"),
        ("db2://h:50000", "d.s.t", "db2:`h:50000`.d.s.t"),
        ("snowflake://org-acct", "d.s.t", "snowflake:org-acct.d.s.t"),
        ("snowflake://xy123.us-east-2.aws", "d.s.t", "snowflake:xy123.d.s.t"),
        ("trino://h:8080", "c.s.t", "trino:`h:8080`.c.s.t"),
        ("hdfs://h:8020", "/a/b", "hdfs:`h:8020`.a/b"),
        ("dbfs://w", "/a", "dbfs:w.a"),
        ("kafka://h:9092", "a.b", "kafka:`h:9092`.`a.b`"),
        ("pubsub", "topic:p:t", "pubsub:topic:p.t"),
        ("pubsub", "subscription:p:s", "pubsub:subscription:p.s"),
        ("file", "/tmp/a.txt", "filesystem:localhost.`tmp/a.txt`"),
        ("file://h", "/a", "filesystem:h.a"),
        ("custom", "any thing", "custom:any thing"),
        ("dataproc_metastore", "dataproc_metastore:p.l.i.d.t", "dataproc_metastore:p.l.i.d.t"),
    ],
)
def test_each_namespace_maps_as_documented(namespace, name, fqn):
    assert names.service_fqn(namespace, name) == fqn
    assert names.sendable_dataset(namespace, name).fqn == fqn


@pytest.mark.parametrize("namespace", ["mssql://h:1433", "hive://h:1", "spanner://p:i", "sqlite", "milvus://h:1"])
def test_a_namespace_that_the_service_refuses_is_sent_as_custom(namespace):
    assert names.service_fqn(namespace, "d.t") is None
    assert names.sendable_dataset(namespace, "d.t") == ("custom", f"{namespace}/d.t", f"custom:{namespace}/d.t")


def test_a_password_in_a_namespace_is_never_sent():
    assert names.sendable_dataset("postgres://app:s3cret@h:5432", "d.s.t").fqn == "postgresql:`h:5432`.d.s.t"


@pytest.mark.parametrize(
    ("namespace", "name", "fqn"),
    [
        ("https://h", "/f.csv?X-Goog-Date=1&X-Goog-Signature=SECRET", "custom:https://h/f.csv"),
        ("jdbc:sqlserver://h;password={a;SECRET};databaseName=d", "t", "custom:mssql://h:1433/d.dbo.t"),
        ("mongodb://h/?password=SECRET", "d.t", "custom:mongodb://h/d.t"),
        ("custom", "sftp://user:SECRET@h/f", "custom:sftp://h/f"),
        ("postgres://me@example.com:SECRET@db:5432", "d.s.t", "postgresql:`db:5432`.d.s.t"),
        ("postgres://u:SEC/RET@db:5432", "d.s.t", "postgresql:`db:5432`.d.s.t"),
        ("https://SECRET@h", "f", "custom:https://h/f"),
        ("gs://connection@b", "f", "gcs:b.f"),
        ("jdbc:oracle:thin:u/SECRET@db:1521", "t", "oracle:`db:1521`.t"),
        ("jdbc:teradata://h/USER=u,PASSWORD=SECRET", "t", "custom:jdbc:teradata://h/t"),
        ("jdbc:db2://h:50000/d:password=SECRET;", "t", "db2:`h:50000`.d.t"),
        ("abfss://container@account.dfs.core.windows.net", "f", "abs:account.container.f"),
        ("https://h:8443/@team", "f", "custom:https://h:8443/@team/f"),
        ("gs://b", "Sales (with tax).csv", "gcs:b.`Sales (with tax).csv`"),
        ("gs://b", "day=1;key=a/f", "gcs:b.day=1;key=a/f"),
        ("https://h", "report?id=7", "custom:https://h/report?id=7"),
    ],
)
def test_no_secret_in_a_url_is_sent(namespace, name, fqn):
    assert names.sendable_dataset(namespace, name).fqn == fqn


def test_a_source_that_is_named_after_its_query_keeps_none_of_it():
    one, other = (names.sendable_dataset("custom", f"(SELECT * FROM t WHERE id = 'SECRET{n}') AS q") for n in "12")
    assert one != other
    assert "SECRET" not in repr((one, other))


@pytest.mark.parametrize(("column", "field"), [("No.", ("No.",)), ("sum(a,b)", ("sum(a,b)",)), ("a.b", ("a", "b"))])
def test_a_bi_field_may_hold_anything(column, field):
    assert names.parse_targets("custom:bi/card/Sales", columns=column)[0].field == field


def test_an_alias_renames_a_namespace_for_events_and_targets_alike():
    aliases = {"postgres://replica:5432": "postgres://main:5432"}
    sent = names.sendable_dataset("postgres://replica:5432", "d.s.t", aliases)
    assert sent.fqn == "postgresql:`main:5432`.d.s.t"
    assert names.parse_target("postgres://replica/d/s/t", aliases=aliases).name == sent.fqn
    assert names.parse_target("postgresql:`replica:5432`.d.s.t", aliases=aliases).name == sent.fqn


def test_over_long_names_are_shortened_to_stable_and_distinct_ones():
    one, other = (names.sendable_dataset("gs://b", "x" * 5000 + end) for end in "12")
    assert one == names.sendable_dataset("gs://b", "x" * 5000 + "1")
    assert one.fqn != other.fqn
    assert len(one.fqn) <= names.MAX_FQN_LENGTH
    assert names.parse_target(f"gs://b/{'x' * 5000}1").name == one.fqn


@given(st.sampled_from(["gcs", "bigquery:routine", "looker:look"]), st.lists(st.text(min_size=1), min_size=1))
def test_any_segments_survive_quoting(prefix, segments):
    assert names.parse_fqn(names.build_fqn(prefix, *segments)) == (prefix, segments)


@given(st.sampled_from(["bigquery", "gs://b", "postgres://h:1", "file", "custom", "x://y"]) | st.text(), st.text())
def test_any_dataset_becomes_one_that_the_service_takes(namespace, name):
    sent = names.sendable_dataset(namespace, name)
    assert names.service_fqn(sent.namespace, sent.name) == sent.fqn
    assert sent.fqn in names.spellings(names.canonical(sent.fqn))


@pytest.mark.parametrize(
    "target",
    [
        "shop.raw.orders",
        " shop:raw.orders ",
        "`shop.raw.orders`",
        "`shop:raw.orders`",
        "`shop`.`raw`.`orders`",
        "raw.orders",
        "bigquery:shop.raw.orders",
        "bigquery:`shop`.raw.orders",
        "bigquery://shop/raw/orders",
        "bigquery://shop.raw.orders",
        "shop.raw.orders@1700000000",
        Dataset("bigquery", "shop.raw.orders"),
        {"namespace": "bigquery", "name": "shop.raw.orders"},
        {"name": "shop.raw.orders"},
    ],
)
def test_every_accepted_form_names_the_same_table(target):
    assert names.parse_target(target, project="shop") == names.Target("bigquery:shop.raw.orders")


@pytest.mark.airflow
def test_an_asset_is_a_target():
    from airflow.providers.common.compat.sdk import Asset

    found = names.parse_targets([Asset("bigquery://shop/raw/orders"), Asset("gs://bucket/a b/c.csv")])
    assert [target.name for target in found] == ["bigquery:shop.raw.orders", "gcs:bucket.`a b/c.csv`"]


@pytest.mark.parametrize(
    "target",
    [
        "",
        "orders",
        "a..b",
        "a.b.c.d",
        "a.b c.d",
        "bigqeury:a.b.c",
        "bigquery:a",
        "gcs:b.`x",
        "gs://",
        "a.b.c;",
        7,
        None,
    ],
)
def test_a_malformed_target_shows_the_accepted_forms(target):
    with pytest.raises(InputError, match="Accepted forms"):
        names.parse_target(target, project="shop")


@pytest.mark.parametrize("column", ["", "a,b", "*", "a..b", 3])
def test_a_malformed_column_is_refused(column):
    with pytest.raises(InputError, match="column"):
        names.parse_targets("p.d.t", columns=[column])


def test_only_dates_make_shards():
    assert "bigquery:sharded:p.d.events_" in names.spellings("bigquery:p.d.events_20260101")
    assert names.spellings("bigquery:p.d.batch_12345678") == ["bigquery:p.d.batch_12345678"]
    assert names.covers("bigquery:p.d.events_*", "bigquery:p.d.events_20260101")
    assert not names.covers("bigquery:sharded:p.d.events_", "bigquery:p.d.events_intraday_20260101")


def test_a_shard_is_old_once_its_period_ended_over_a_day_ago():
    now = datetime(2027, 1, 2, 8, tzinfo=UTC)
    tables = ["20261231", "20270101", "202612", "202701", "2027"]
    old = [table for table in tables if names.shard_family(f"bigquery:p.d.e_{table}", before=now)]
    assert old == ["20261231", "202612"]


SECRET_PLACES = [
    "mysql://db:3306?user=u&{key}={secret}",
    "mysql://db:3306/shop?user=me@example.com&{key}={secret}",
    "mysql://u:{secret}@db:3306/shop",
    "redis://:{secret}@db:6379/0",
    "https://u:{secret}@db/path#{key}={secret}",
    "u:{secret}@tcp(db:3306)/shop",
    "jdbc:oracle:thin:u/{secret}@//db:1521/shop",
    "jdbc:mysql://(host=db,port=3306,{key}={word})/shop",
    "jdbc:sqlserver://db\\sales:1433;{key}={{{secret}}};databaseName=shop",
    "jdbc:teradata://db/DATABASE=shop,{key}={word}",
    "jdbc:db2://db:50000/shop:{key}={word};",
    "jdbc:hive2://db:10000/shop;{key}={word}?a=b#c={word}",
    "db:6379,{key}={word},ssl=true",
    "user=u {key}={word} dbname=db",
    "Server=db;UID=u;{key}={{{secret}}}",
    'Data Source=tcp:db,1433; User ID=u; {key}="{secret}"',
    "{key}={word};Driver={{ODBC Driver 18}};Server=db",
    "Endpoint=sb://db/;SharedAccessKeyName=n;{key}={word}==",
    "host=db port=5432 dbname=shop {key}='{secret}'",
    "mssql+pyodbc://db/?odbc_connect=Server%3Ddb%3B{key}%3D{word}",
    "abfss://u:{word}@db.dfs.core.windows.net?{key}={word}",
]


@pytest.mark.parametrize("place", SECRET_PLACES)
def test_a_secret_is_dropped_whatever_it_is_called_or_holds(place):
    keys = itertools.cycle(["passwd", "PWD", "kennwort", "x-auth", "token"])
    for marks in ("".join(some) for size in range(4) for some in itertools.product("@/:?;#&,. !%1a", repeat=size)):
        secret = f"QZ{marks}QZ" if "={secret}" not in place else "QZ/+QZ"
        text = place.format(key=next(keys), word="QZ1QZ", secret=secret)
        sent = names.sendable_dataset(text, "t")
        assert "QZ" not in repr(sent).upper() + names.redact_text(text), text
        assert "db" in sent.fqn, text


@pytest.mark.parametrize(
    "text",
    [
        "pkg:pypi/x@1.0",
        "git@example.com:team/repo",
        "sftp://h:22/inbox/a@b.csv",
        "https://h/dt=1/f",
        "set a=1; b=2",
        "job:v1 by me@example.com",
        "year=2027;month=1",
    ],
)
def test_text_without_credentials_is_left_alone(text):
    assert names.redact_text(text) == text


@pytest.mark.parametrize(
    ("fqn", "target", "spellings"),
    [
        (
            "mysql:`db:3306`.shop.orders",
            "mariadb://db/shop/orders",
            [
                ("mysql://db:3306", "shop.None.orders"),
                ("mysql://db:3306", "other.shop.orders"),
                ("mariadb://DB", "`shop`.`orders`"),
                ("mysql+pymysql://db/shop", "orders"),
            ],
        ),
        (
            "custom:sqlite:///data/shop.db/main.orders",
            "sqlite:////data/shop.db/orders",
            [("sqlite:////data/shop.db", "main.Orders"), ("sqlite:///data/shop.db", "orders")],
        ),
        (
            "custom:mssql://db:1433/shop.dbo.orders",
            "mssql://db/shop/dbo/orders",
            [("sqlserver://db", "shop.dbo.orders"), ("jdbc:sqlserver://db;databaseName=shop", "[dbo].[orders]")],
        ),
        (
            "redshift:c.eu-west-1.5439.d.s.t",
            "redshift://c.eu-west-1/d/s/t",
            [("redshift://c.abc123.eu-west-1.redshift.amazonaws.com:5439", "d.s.t")],
        ),
        (
            "bigquery:p.d.t",
            "p.d.t",
            [("bigquery://p", "d.t"), ("bigquery://p", "p.d.t"), ("bigquery", "projects/p/datasets/d/tables/t")],
        ),
        ("gcs:b.dir/f", "gs://b/dir/f", [("gs://b/dir", "f"), ("gcs://b", "/dir/f"), ("gs", "gs://b/dir/f")]),
        ("filesystem:localhost.tmp/f", "file:///tmp/f", [("file:/tmp", "f"), ("file", "file:///tmp/f")]),
        ("kafka:`a:9092`.t", "kafka://a/t", [("kafka://a:9092,b:9092", "t")]),
    ],
)
def test_the_spellings_of_one_dataset_give_one_name(fqn, target, spellings):
    assert {names.sendable_dataset(*spelling).fqn for spelling in spellings} == {fqn}
    assert names.parse_target(target).name == fqn


@given(st.text(min_size=1), st.text(min_size=1), st.text(min_size=1))
def test_a_reader_node_names_its_job(namespace, dag, task):
    found = names.reading_job(names.ReadingJob(namespace, f"{dag}.{task}", dag).fqn)
    assert (found.namespace, found.dag_id, found.task_id) == (namespace, dag, task)
    assert names.reading_job(f"custom:{dag}") is None


@pytest.mark.parametrize("name", ["C# report = final", "Select orders from last week", "Sales (select few)"])
def test_a_custom_name_that_resembles_a_query_or_a_url_is_kept(name):
    assert names.sendable_dataset("custom", name).name == name
