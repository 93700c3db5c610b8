"""Getting a stopped step going: remedies, the Variable, gs:// waivers and an accepted unknown."""

import fnmatch
import json
import random
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.auditing import run_audit
from airflow_dataplex_lineage.impact.patterns import Patterns
from airflow_dataplex_lineage.impact.result import Remedies
from airflow_dataplex_lineage.impact.waiver_sources import parse_waivers
from airflow_dataplex_lineage.report.remedies import waiver_lines
from airflow_dataplex_lineage.settings import Settings
from tests.support.gcs import gcs  # noqa: F401

WAIVER = "- {consumer: p.d.b, reason: agreed, expires: 2999-01-01}"


@pytest.fixture
def variable(monkeypatch):
    return lambda text: monkeypatch.setenv("AIRFLOW_VAR_DATAPLEX_LINEAGE_WAIVERS", text)


def pasted(text):
    return "\n".join(line for line in text.splitlines() if line.startswith("- {"))


def test_the_printed_waivers_clear_just_that_step(lineage_emulator, command, variable):
    links = [("a", "b"), ("b", "behind"), ("a", "x__dbt_tmp"), ("x__dbt_tmp", "x"), ("a", "c"), ("c", "d"), ("z", "b")]
    lineage_emulator.add_links([(f"p.d.{source}", f"p.d.{target}") for source, target in links])
    waivers = pasted(command("impact", "p.d.a", "p.d.c").out)
    assert sorted(map(str, parse_waivers(waivers.encode(), ""))) == [
        f"bigquery:p.d.{consumer} on bigquery:p.d.{target}" for consumer, target in ("ba", "da", "dc", "xa")
    ]
    variable(waivers)
    assert command("impact", "p.d.a", "p.d.c").status == 0
    other = command("impact", "p.d.z")
    assert other.status == 1
    assert "but another target: bigquery:p.d.b on bigquery:p.d.a" in other.out


@pytest.mark.parametrize("seed", range(25))
def test_the_printed_waivers_always_suffice(lineage_emulator, command, variable, seed):
    chance = random.Random(seed)
    tables = [f"p.d.t{number}{chance.choice(['', '', '__dbt_tmp'])}" for number in range(8)]
    lineage_emulator.add_links([chance.sample(tables, 2) for _ in range(12)])
    words = [*chance.sample(tables, chance.randint(1, 3)), "--ignore", chance.choice(tables)]
    words[:0] = chance.choice([[], [], ["--column", "id"], ["p.d.never_seen"]])
    variable(pasted(command("impact", *words).out))
    assert command("impact", *words).status == 0


@pytest.mark.parametrize("target", ["bigquery:shop.raw", "shop.raw.events_*"])
def test_one_paste_covers_a_missing_role_and_a_view_for_many_tables(bigquery, command, variable, target):
    for day in ("20200101", "20200102"):
        bigquery.table(f"shop.raw.events_{day}")
    bigquery.view("shop.mart.first", "SELECT id FROM shop.raw.events_20200101")
    bigquery.deny("shop", "jobs.listAll")
    stopped = command("impact", target).out
    assert "Close the gap" in stopped and "roles/bigquery.resourceViewer" in stopped.partition("Remedies")[2]
    assert pasted(stopped).count("accept: unknown") == 1
    variable(pasted(stopped))
    assert command("impact", target).status == 0
    assert command("impact", "shop.mart.first").status == 3


NAMES = st.text(st.sampled_from("ab*?[]!\\\"'#:{},- \n\t\x85\u202e\u2028é表😀"), min_size=1, max_size=8)


@given(NAMES, NAMES)
def test_a_pasted_waiver_matches_its_own_name_and_no_other(name, other):
    name, other = f"reader:{name}", f"reader:{other}"
    (waiver,) = parse_waivers("\n".join(waiver_lines(Remedies(((name, name),)))).encode(), "")
    patterns = Patterns([waiver.consumer, waiver.target], "p")
    assert patterns.matching(name) == [0, 1]
    assert name == other or not patterns.matching(other)


PIECES = ["abab", "ba", "a", "b", "*", "?", "[ab]", "[!a]", "[*]", "[", "]", "[]a]"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), min_size=12), st.text("ab*[]", max_size=9))
def test_the_index_agrees_with_trying_every_glob(globs, name):
    expected = [position for position, glob in enumerate(globs) if fnmatch.fnmatchcase(name, glob)]
    assert Patterns(globs, None).matching(name) == expected


@pytest.mark.parametrize("broken", ["- consumer: *", f"{WAIVER}\n- target: p.d.z", "42", "null", '{"waivers": 1}'])
def test_a_broken_variable_clears_nothing_and_stops_nothing(seed_links, impact, variable, broken):
    seed_links("p.d.a", "p.d.b")
    variable(broken)
    blocked = impact("p.d.a")
    assert blocked["verdict"] == "blocked"
    assert "No waiver in the Airflow Variable dataplex_lineage_waivers was used" in blocked["notes"][0]
    assert impact("p.d.b")["verdict"] == "clear"


def test_the_variable_may_be_json(seed_links, impact, variable):
    seed_links("p.d.a", "p.d.b")
    variable(
        json.dumps([{"consumer": "p.d.b", "reason": "ok 😀", "expires": "2999-01-01", "target": None}], indent="\t")
    )
    assert impact("p.d.a")["aside"] == {"b": "waived: ok 😀"}


def test_expired_and_unmatched_waivers_are_pointed_out(seed_links, impact, variable):
    seed_links("p.d.a", "p.d.b")
    variable(
        "- {consumer: p.d.old, reason: r, expires: 2020-01-01}\n"
        "- {consumer: p.d.typo, target: p.d.a, reason: r, expires: 2999-01-01}\n"
        "- {consumer: p.d.x, target: p.d.elsewhere, reason: r, expires: 2999-01-01}"
    )
    assert impact("p.d.a")["notes"] == [
        "Expired waivers, which can be deleted: p.d.old.",
        "Waivers that match nothing in this audit: p.d.typo on p.d.a.",
    ]


def test_unknown_is_accepted_for_one_target_until_it_expires(seed_links, command, variable):
    seed_links("p.d.a", "p.d.b")
    waiver = pasted(command("impact", "p.d.new", "p.d.b").out)
    assert waiver.count("accept: unknown") == 1
    variable(waiver)
    accepted = command("impact", "p.d.new", "p.d.b", "--format", "json")
    assert (accepted.status, accepted.json["verdict"]) == (0, "unknown")
    assert accepted.json["waivers"][0]["matched"] == ["bigquery:p.d.new"]
    assert command("impact", "p.d.new", "p.d.other").status == 3
    variable("- {accept: unknown, target: p.d.a, reason: r, expires: 2999-01-01}")
    assert command("impact", "p.d.a").status == 1
    variable("- {accept: unknown, target: p.d.new, reason: r, expires: 2020-01-01}")
    expired = command("impact", "p.d.new")
    assert expired.status == 3
    assert "EXPIRED" in expired.out


def test_sql_that_cannot_be_read_is_accepted_only_by_naming_the_task(seed_links, variable):
    seed_links("p.d.a", "p.d.b")

    def audit(task_id):
        context = {"task": SimpleNamespace(task_id=task_id), "dag_run": SimpleNamespace(dag_id="d", start_date=None)}
        script = "DROP TABLE p.d.b; EXECUTE IMMEDIATE (SELECT text FROM p.d.plan)"
        return run_audit(ApiSession(Settings.resolve()), sql=script, context=context)

    variable("- {accept: unknown, target: p.d.b, reason: r, expires: 2999-01-01}")
    stopped = audit("t")
    assert not stopped.may_proceed
    variable("\n".join(waiver_lines(stopped.remedies)))
    assert audit("t").may_proceed
    assert not audit("another").may_proceed


def test_since_is_offered_only_if_every_consumer_is_quiet(seed_links, command):
    seed_links("p.d.a", "p.d.b", when=datetime.now(UTC) - timedelta(days=20))
    day = command("impact", "p.d.a").out.partition("pass --since ")[2][:10]
    assert command("impact", "p.d.a", "--since", day).status == 0
    seed_links("p.d.a", "p.d.c")
    assert "--since" not in command("impact", "p.d.a").out


def test_waivers_load_from_a_bucket(seed_links, command, gcs):  # noqa: F811
    seed_links("p.d.a", "p.d.b")
    missing = command("impact", "p.d.a", "--waivers", "gs://test-bucket/w.yaml")
    assert missing.status == 2
    assert "no waiver file at gs://test-bucket/w.yaml" in missing.err
    gcs.buckets["test-bucket"]["w.yaml"] = WAIVER.encode()
    assert command("impact", "p.d.a", "--waivers", "gs://test-bucket/w.yaml").status == 0
    unreadable = command("impact", "p.d.a", "--waivers", "gs://no-such-bucket/w.yaml")
    assert unreadable.status == 1
    assert "were not used" in unreadable.out


@pytest.mark.airflow
def test_a_deferred_sensor_sees_a_waiver_that_is_added_while_it_waits(seed_links, variable):
    import asyncio

    from airflow.providers.common.compat.sdk import TaskDeferred

    from airflow_dataplex_lineage.sensors import DataplexImpactSensor

    seed_links("p.d.a", "p.d.b")
    sensor = DataplexImpactSensor(task_id="wait", targets="p.d.a", deferrable=True, poke_interval=0.05, timeout=60)
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute({})
    variable(WAIVER)
    asyncio.run(anext(deferred.value.trigger.run()))
    assert time.time() < deferred.value.kwargs["end_time"]
    assert sensor.execute_complete({}, **deferred.value.kwargs)["verdict"] == "clear"
