"""Waivers, in code and in files."""

from datetime import UTC, date, datetime

import pytest

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.waiver_sources import load_waivers
from airflow_dataplex_lineage.impact.waivers import Waiver


@pytest.fixture
def waivers(tmp_path):
    def write(text):
        (tmp_path / "waivers.yaml").write_text(text)
        return tmp_path / "waivers.yaml"

    return write


def test_a_waiver_also_covers_what_is_reached_only_through_it(service, seed_links, impact, waivers):
    seed_links("p.d.v1", "p.d.v2__dbt_tmp", "p.d.v2", "p.d.report")
    file = waivers("- {consumer: p.d.v2, reason: backfilled, expires: 2999-01-01}")
    result = impact("p.d.v1", "--waivers", file)
    assert result["verdict"] == "clear"
    assert result["aside"]["v2"] == "waived: backfilled"
    assert "only through" in result["aside"]["report"]
    assert result["waivers"][0]["matched"] == ["bigquery:p.d.v2"]

    seed_links("p.d.v1", "p.d.report")
    assert list(impact("p.d.v1", "--waivers", file)["found"]) == ["report"]


def test_an_expired_waiver_is_shown_and_does_not_count(lineage_emulator, seed_links, impact, waivers):
    seed_links("p.d.v1", "p.d.v2")
    result = impact("p.d.v1", "--waivers", waivers("- {consumer: 'p.d.v*', reason: done, expires: 2020-01-01}"))
    assert (result["verdict"], result["waivers"][0]["expired"]) == ("blocked", True)


def test_a_waiver_for_one_target_does_not_clear_another(lineage_emulator, seed_links, impact, waivers):
    lineage_emulator.add_links([("p.d.v1", "p.d.v2"), ("p.d.customers", "p.d.v2")])
    file = waivers("waivers:\n- {consumer: p.d.v2, target: p.d.v1, reason: backfilled, expires: 2999-01-01}")
    assert impact("p.d.v1", "--waivers", file)["verdict"] == "clear"
    assert impact("p.d.v1", "p.d.customers", "--waivers", file)["found"]["v2"]["via"] == "bigquery:p.d.customers"


@pytest.mark.parametrize(
    "day", [date(2027, 3, 31), "2027-03-31", "2027/03/31", "31 March 2027", "31.03.2027", "3/31/2027"]
)
def test_a_waiver_counts_to_the_end_of_its_day(day):
    assert Waiver("p.d.t", "why", day).ends == datetime(2027, 4, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- consumer: a\n  reason: b\n  expires: 2027-01-01\n- consumer: a\n  reason: b", "line 4.*Add 'expires'"),
        ("- {consumer: a, reason: b, expires: 01/02/2027}", "year first"),
        ("- {consumer: a, reason: b, expires: March}", "year first"),
        ("- {consumer: a, reason: b, expire: 2027-01-01}", "Did you mean 'expires'"),
        ("- {consumer: [a, b], reason: b, expires: 2027-01-01}", "one waiver for each"),
        ("- consumer: a\n  reason: b\n  expires: 2027-01-01\n  consumer: c", "given twice"),
        ("- consumer: *.tmp", "glob in quotes"),
        ("- {accept: blocked, target: a, reason: b, expires: 2027-01-01}", "waive each consumer"),
        ("- {accept: unknown, reason: b, expires: 2027-01-01}", "either a target"),
        ("- {accept: unknown, target: 'p.d.*', reason: b, expires: 2027-01-01}", "is a glob"),
        ("- {accept: unknown, consumer: a, reason: b, expires: 2027-01-01}", "does not go with"),
        ('[{"consumer": "a", "reason": "b"}]', "waiver 1.*Add 'expires'"),
        pytest.param("[" * 200_000, "nest", id="deep"),
        pytest.param("# " + "x" * 1_000_000, "larger than 1 MB", id="large"),
    ],
)
def test_a_bad_file_names_the_cause(waivers, text, message):
    with pytest.raises(InputError, match=message):
        load_waivers([waivers(text)])


@pytest.mark.parametrize("encoding", ["gbk", "cp1252"])
def test_a_file_in_another_encoding_is_told_so(tmp_path, encoding):
    reason = "已迁移" if encoding == "gbk" else "déplacé"
    (file := tmp_path / "w.yaml").write_text(f"- consumer: a.b.c\n  reason: {reason}\n  expires: 2999-01-01", encoding)
    with pytest.raises(InputError, match="encoding"):
        load_waivers([file])
