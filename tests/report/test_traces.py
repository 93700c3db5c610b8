"""What `trace` and `fields` report, from links in the emulator."""

import itertools
import json

import pytest

from airflow_dataplex_lineage.cli import main

CHAIN = [f"bigquery:shop.d.t{hop}" for hop in range(4)]


@pytest.fixture
def command(lineage_emulator, capsys):
    """Run a command over a chain of four tables, along which the column `amount` is copied."""
    for hop, (source, target) in enumerate(itertools.pairwise(CHAIN)):
        lineage_emulator.add_links([(source, target), ((source, "amount"), (target, "amount"))], process=f"dag_{hop}")

    def run(*words):
        status = main(list(words))
        return status, capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "words",
    [
        ["trace", "shop.d.typo"],
        ["trace", "shop.d.typo", "--direction", "upstream"],
        ["trace", "shop.d.t0", "shop.d.typo"],
        ["trace", "shop.d.t0", "--column", "typo"],
        ["fields", "shop.d.typo"],
        ["fields", "shop.d.t3", "--column", "typo"],
    ],
)
def test_a_name_that_lineage_does_not_know_is_a_gap(command, words):
    status, output = command(*words, "--format", "json")
    [gap] = json.loads(output)["gaps"]
    assert (status, gap["reason"].startswith("Lineage does not know"), "typo" in gap["reason"]) == (3, True, True)


@pytest.mark.parametrize(
    "words",
    [
        ["trace", "shop.d.t3"],
        ["trace", "shop.d.t3", "--column", "AMOUNT"],
        ["trace", "shop.d.t0", "--column", "amount", "--dependency", "transform"],
        ["fields", "shop.d.t0"],
    ],
)
def test_a_known_name_that_leads_nowhere_is_complete(command, words):
    status, output = command(*words, "--format", "json")
    assert (status, json.loads(output)["links"]) == (0, [])


@pytest.mark.parametrize("form", ["text", "json", "markdown", "mermaid", "html"])
def test_every_filter_in_force_is_shown(command, form):
    _, output = command("trace", "shop.d.t0", "--since", "12h", "--depth", "1", "--format", form)
    assert "up to depth 1" in output
    assert "only links seen since 20" in output
    assert "the last 30 days" not in output
    assert "Complete" not in output


@pytest.mark.parametrize("form", ["text", "json", "markdown", "csv", "mermaid"])
def test_the_hops_to_an_origin_are_shown(command, form):
    _, output = command("fields", "shop.d.t3", "--origin", "--format", form)
    assert all(name in output for name in CHAIN[:3])


@pytest.mark.parametrize(
    "words",
    [
        ["impact", "shop.d.t0", "--evidence", "lineage"],
        ["trace", "shop.d.t0"],
        ["trace", "shop.d.t0", "--column", "amount"],
        ["fields", "shop.d.t3", "--origin"],
    ],
)
def test_a_node_two_hops_away_shows_its_process_and_last_use_and_is_found_by_its_dag(command, tab, words):
    tab.set_content(command(*words, "--format", "html")[1])
    tab.fill("#search", "dag_1")
    assert (tab.locator("#rows tr").count(), tab.locator(".path li").count()) == (1, 3)
    details = tab.inner_text("#details")
    assert "dag_1" in details
    assert "LAST SEEN\n20" in details


def test_the_page_of_a_column_in_a_diamond_draws_both_sides_and_leads_along_the_one_that_carries_it(
    command, lineage_emulator, tab
):
    lineage_emulator.add_links([("shop.d.t0", "shop.d.a_side"), ("shop.d.a_side", "shop.d.t2")])
    words = ["impact", "shop.d.t0", "--column", "amount", "--evidence", "lineage", "--format", "html"]
    tab.set_content(command(*words)[1])
    assert tab.locator("#edges path").count() == 5
    tab.fill("#search", "d.t2")
    assert [step.split()[0] for step in tab.locator(".path li").all_text_contents()] == CHAIN[:3]
