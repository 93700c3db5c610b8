"""`unused`: a verdict for every table, and the order in which the unused ones can go."""

import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from airflow_dataplex_lineage.compat import AirflowFailException, AirflowSkipException
from airflow_dataplex_lineage.operators import DataplexFindUnusedOperator
from tests.drops.running import ORDERS, changes, context_of, drop
from tests.support.bigquery.values import ago, millis

pytestmark = pytest.mark.airflow
GIB = 2**30


def short(names):
    return [name.rpartition(".")[2] for name in names]


def insert(shop, source, target, *days_ago):
    for days in days_ago:
        shop.job(f"INSERT INTO {target} SELECT * FROM {source}", statement_type="INSERT", days_ago=days)


def rebuild(shop, source, target, *days_ago):
    for days in days_ago:
        query = f"CREATE OR REPLACE TABLE {target} AS SELECT * FROM {source}"
        shop.job(query, reads=[source], writes=target, statement_type="CREATE_TABLE_AS_SELECT", days_ago=days)


@pytest.fixture
def estate(shop):
    """`orders` is read. `big` feeds `copy`, which only the unread view `top` reads."""
    shop.table(ORDERS, numBytes=str(500 * GIB))
    shop.table("shop.raw.big", numBytes=str(300 * GIB), numLongTermBytes=str(100 * GIB), labels={"owner": "finance"})
    shop.table("shop.mart.copy", numBytes=str(GIB), lastModifiedTime=millis(ago(40)))
    shop.view("shop.mart.top", "SELECT id FROM shop.mart.copy")
    insert(shop, "shop.raw.big", "shop.mart.copy", 40)
    shop.job(f"SELECT id FROM {ORDERS}", days_ago=2)
    return shop


def test_every_table_gets_a_verdict_with_its_figures_and_the_largest_saving_comes_first(estate, command):
    done = command("unused", "shop", "--format", "json")
    rows = {row["name"].rpartition(".")[2]: row for row in done.json["tables"]}
    assert (done.status, done.json["format"], short(done.json["drop_order"])) == (0, 1, ["top", "copy", "big"])
    verdicts = [(name, row["verdict"], row["can_drop"]) for name, row in rows.items()]
    assert verdicts == [
        ("big", "blocked", True),
        ("copy", "blocked", True),
        ("top", "clear", True),
        ("orders", "blocked", False),
    ]
    assert (rows["big"]["bytes"], rows["big"]["monthly_cost"]) == (300 * GIB, 5.0)
    assert (rows["orders"]["last_read"][:10], rows["copy"]["last_read"]) == (f"{ago(2):%F}", None)
    assert rows["copy"]["last_written"][:10] == f"{ago(40):%F}"
    assert len(estate.queries) <= 12 and not changes(estate)

    text = command("unused", "shop.raw", "bigquery:shop.mart").out
    assert text.startswith("Can be dropped: 3 of 4 tables, 301 GiB, about $5.02 a month. In use: 1. Unknown: 0.")
    assert command("unused", "shop", "--format", "names").out.split() == done.json["drop_order"]
    assert len(list(csv.DictReader(io.StringIO(command("unused", "shop", "--format", "csv").out)))) == 4


def test_a_consumer_outside_the_scope_or_a_job_that_still_runs_keeps_a_branch_alive(estate, command):
    assert command("unused", "shop.raw", "--format", "names").out == ""
    rebuild(estate, "shop.raw.big", "shop.mart.copy", 2.5, 1.5, 0.5)
    assert short(command("unused", "shop", "--format", "names").out.split()) == ["top", "copy"]


def test_a_gap_makes_every_table_unknown_but_missing_sizes_do_not(estate, command):
    estate.fail("TABLE_STORAGE", "accessDenied")
    done = command("unused", "shop", "--format", "json")
    assert (done.status, len(done.json["drop_order"]), done.json["tables"][0]["bytes"]) == (0, 3, None)
    assert "Sizes in shop (us) are not known" in done.json["notes"][0]
    estate.deny("organization")
    done = command("unused", "shop", "--format", "names")
    assert (done.status, done.out, "resourceViewer" in done.err) == (3, "", True)
    with pytest.raises(AirflowFailException, match="No table can be called unused"):
        DataplexFindUnusedOperator(task_id="find", scopes="shop").execute({})


@pytest.mark.parametrize(
    ("scope", "cause"), [("shop.rw", "no dataset shop.rw"), (ORDERS, "use impact"), ("", "Cannot")]
)
def test_a_bad_scope_is_refused(shop, command, scope, cause):
    done = command("unused", scope)
    assert (done.status, cause in done.err) == (2, True)


def test_the_output_feeds_the_safe_drop_whose_backups_are_then_not_unused(estate, tmp_path):
    find = DataplexFindUnusedOperator(task_id="find", scopes=["shop"], report_path=str(tmp_path / "unused.json"))
    found = json.loads(json.dumps(find.execute(context_of())))
    assert json.loads((tmp_path / "unused.json").read_text())["tables"] == found["tables"]
    assert short(entry["name"] for entry in drop(found)["objects"]) == ["top", "copy", "big"]
    found = find.execute(context_of())
    assert [row["verdict"] for row in found["tables"]] == ["blocked"] * 3
    with pytest.raises(AirflowSkipException):
        drop(found, run_id="next")


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 30))])
def test_it_agrees_with_impact_on_each_table_and_its_order_breaks_nothing(shop, command, seed_links, tmp_path, seed):
    dice, names, views, live = random.Random(seed), [], {}, set()
    for number in range(9):
        name, sources = f"shop.{dice.choice(['a', 'b'])}.t{number}", dice.sample(names, min(len(names), 2))
        if sources and dice.random() < 0.4:
            views[name] = sources[: dice.randint(1, 2)]
            shop.view(name, " UNION ALL ".join(f"SELECT id, email FROM {source}" for source in views[name]))
        else:
            shop.table(name)
        names.append(name)
    tables = [name for name in names if name not in views]
    for _ in range(dice.randint(2, 6)):
        source, target, how = dice.choice(names), dice.choice(tables), dice.randrange(7)
        if how == 0:
            shop.job(f"SELECT id FROM {source}", days_ago=5)
            live.add(source)
        elif how == 1:
            rebuild(shop, dice.choice(tables), "shop.a.since_deleted", 3.5, 2.5, 1.5)
        elif how == 2 and source != target:
            insert(shop, source, target, 2.5, 1.5, 0.5)
            live |= {source, target}
        elif how in (3, 4):
            insert(shop, source, target, 50)
        elif source != target:
            seed_links(source, target, when=datetime.now(UTC) - timedelta(days=20))
    waivers = tmp_path / "waivers.yaml"
    waivers.write_text(json.dumps([{"consumer": dice.choice(names), "reason": "moved", "expires": "2999-01-01"}]))
    options = [[], ["--ignore", dice.choice(names)], ["--waivers", waivers], [], ["--since", "30d"], []][seed % 6]

    found = command("unused", "shop.a", "shop.b", *options, "--format", "json").json
    alone = {
        f"bigquery:{name}": command("impact", name, *options, "--format", "json").json["verdict"] for name in names
    }
    assert {row["name"]: row["verdict"] for row in found["tables"]} == alone
    assert {name for name, verdict in alone.items() if verdict == "clear"} <= set(found["drop_order"])
    for name in (name.removeprefix("bigquery:") for name in found["drop_order"]):
        assert command("impact", name, *options).status == 0, name
        shop.sql(f"DROP {'VIEW' if name in views else 'TABLE'} {name}")
        if not options:  # Every view that is left still runs, and so does every live job.
            for other in (*live, *filter(shop.exists, views)):
                shop.rows(other)
