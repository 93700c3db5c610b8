"""Every form gives each target's own verdict, keeps every edge, and puts the certain blockers first."""

import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.impact.result import ColumnLink, Consumer, Edge, Impact, SetAside, Verdict
from airflow_dataplex_lineage.names import Target
from tests.report.samples import BILLING, among_possible_consumers, behind_ignored_readers, shop, two_targets, wide

FORMS = report.FORMATS["impact"]
INVOICES, REFUNDS, SPARE = (f"bigquery:shop.raw.{name}" for name in ("invoices", "refunds", "spare"))
EXPECTED = {INVOICES: ("blocked", [BILLING]), REFUNDS: ("blocked", [BILLING]), SPARE: ("clear", [])}


@pytest.mark.parametrize("make", [report.to_json, report.summary, report.stored])
def test_json_and_xcom_give_each_target_its_verdict_and_consumers(make):
    document = make(two_targets())
    assert {row["name"]: (row["verdict"], row["consumers"]) for row in document["targets"]} == EXPECTED
    assert document["consumers"][0]["reads"] == [INVOICES, REFUNDS]
    assert [edge["processes"] for edge in document["edges"]] == [["DAG bill"], ["DAG credit"]]


def test_csv_gives_each_target_its_verdict_and_consumers():
    *targets, consumer = csv.DictReader(io.StringIO(report.render(two_targets(), "csv")))
    assert {row["name"]: (row["target_verdict"], row["consumers"].split()) for row in targets} == EXPECTED
    assert consumer["reads"] == f"{INVOICES}; {REFUNDS}"


def test_the_csv_of_a_target_with_thousands_of_consumers_can_be_read_back():
    target, *consumers = csv.DictReader(io.StringIO(report.render(wide(6000, 6000), "csv")))
    assert (target["consumers"][-14:], len(consumers)) == ("and 5,700 more", 6000)


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_the_written_forms_give_each_target_its_verdict_and_consumers(form):
    output = report.render(two_targets(), form).replace("`", "").replace("<code>", "").replace("</code>", "")
    assert f"{REFUNDS}: blocked, used by {BILLING}" in output
    assert f"{SPARE}: clear" in output
    assert f"1 consumer depends on {INVOICES}, {REFUNDS}; 1 other target is clear" in output


def test_a_consumer_of_two_targets_is_drawn_under_both():
    text, chart = (report.render(two_targets(), form) for form in ("text", "mermaid"))
    assert f"{REFUNDS}\n└─ {BILLING}  [certain, ledger, last seen 2027-01-01 03:00 UTC, repeated]\n" in text
    assert text.index("process: DAG bill") < text.index("process: DAG credit")
    assert chart.count("-->") == 2
    assert f"{REFUNDS}<br>blocked" in chart
    assert f"{SPARE}<br>clear" in chart


@pytest.mark.parametrize("form", FORMS)
def test_every_form_has_the_owners_the_pattern_of_use_and_the_place_of_the_definition(form):
    output = report.render(two_targets(), form)
    assert all(fact in output for fact in ("finance@example.com", "daily", "dags/billing.py:12"))


def test_each_column_of_a_table_has_only_its_own_consumers():
    columns = [Target("t", name) for name in ("address", "total", "spare")]
    edges = [
        Edge("t", name, (), columns=(ColumnLink(column, None, None),))
        for name, column in [("by_city", "Address.city"), ("sums", "total")]
    ]
    consumers = [Consumer(edge.consumer, 1, "certain", (), "t") for edge in edges]
    impact = Impact(columns, consumers, edges=edges, target_verdicts={columns[2]: Verdict.CLEAR})
    assert [row["consumers"] for row in report.to_json(impact)["targets"]] == [["by_city"], ["sums"], []]


@given(st.sets(st.tuples(st.sampled_from("abcdef"), st.sampled_from("cdef")).filter(lambda pair: pair[0] != pair[1])))
def test_every_edge_of_any_graph_is_drawn_once(pairs):
    depths, consumers = {"a": 0, "b": 0}, []
    for source, name in sorted(pairs) * 4:
        if source in depths and name not in depths:
            depths[name] = depths[source] + 1
            consumers.append(Consumer(name, depths[name], "certain", (), source))
    edges = [Edge(*pair, ()) for pair in sorted(pairs) if pair[0] in depths]
    impact = Impact([Target("a"), Target("b")], consumers, edges=edges)
    assert report.render(impact, "mermaid").count("-->") == report.render(impact, "text").count("─ ") == len(edges)


def test_a_consumer_hangs_under_the_side_of_a_diamond_that_carries_the_column():
    rows = [("left", 1, "t"), ("end", 2, "right2"), ("right", 1, "t"), ("right2", 2, "right")]
    consumers = [Consumer(name, depth, "certain", (), via) for name, depth, via in rows]
    impact = Impact([Target("t", "x")], consumers, edges=[Edge("left", "end", (), certainty="possible")])
    assert "├─ left  [certain]\n│  └─ end  [possible, repeated]\n" in report.render(impact, "text")
    assert "└─ right2  [certain]\n      └─ end  [certain]\n" in report.render(impact, "text")


@pytest.mark.parametrize("impact", [behind_ignored_readers(), among_possible_consumers()])
@pytest.mark.parametrize("form", ["text", "json", "markdown", "csv", "mermaid"])
def test_the_one_blocker_comes_before_sixty_other_nodes(impact, form):
    for result in (impact, report.impact_from_json(report.summary(impact))):
        output = report.render(result, form)
        assert output.rindex(BILLING) < output.rindex(".t00")
        assert output.index(BILLING) < output.index(".t00")


def test_the_next_step_names_the_blocker_and_the_way_to_it():
    impact = behind_ignored_readers()
    expected = f"Migrate {BILLING} (reached through bigquery:shop.a_sandbox.t59), then check again."
    assert report.summary(impact)["next_step"].startswith(expected)
    assert "(ask finance@example.com)" in report.to_json(two_targets())["next_step"]


def test_a_summary_of_many_targets_keeps_the_blocked_ones_each_with_a_consumer_and_the_path_to_it():
    targets = [Target(f"t{n}") for n in range(100)]
    consumers = [Consumer(f"c{n}", 1, "certain", (), "t98") for n in range(50)]
    aside = [SetAside(f"s{n}", "ignored", "t0", 1) for n in range(50)]
    aside += [SetAside("near", "ignored", "t99", 1), SetAside("far", "ignored", "near", 2)]
    verdicts = dict.fromkeys(targets[:98], Verdict.CLEAR)
    impact = Impact(targets, [*consumers, Consumer("deep", 3, "certain", (), "far")], aside, target_verdicts=verdicts)
    summary = report.summary(impact)
    assert (summary["targets"][-1]["name"], summary["targets"][-1]["consumers"]) == ("t99", ["deep"])
    assert "on t98, t99; 98 other targets are clear" in summary["headline"]


@pytest.mark.parametrize("form", ["text", "json", "markdown", "mermaid", "html"])
def test_a_step_that_went_ahead_is_not_called_blocked(form):
    impact = replace(shop(), went_ahead=True)
    output = report.render(report.impact_from_json(json.loads(json.dumps(report.summary(impact)))), form)
    assert "The step went ahead all the same" in output
    assert "BLOCKED" not in output
    assert "Blocked" not in output
