"""Every form of an audit, a trace and a field search."""

import csv
import html
import io
import json
import re
from dataclasses import replace
from datetime import timedelta, timezone
from importlib import resources

import jsonschema
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.impact.result import Consumer, Impact, SetAside, Trace, TracedLink
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.report.wording import plain
from tests.report.samples import AWKWARD, DENIED, NOW, ORDERS, fields, saying, shop, table, trace_of, two_targets, wide

EVERY_FORM = [(kind, form) for kind, forms in report.FORMATS.items() for form in forms]


def check_schema(kind, document):
    schema = json.loads((resources.files(report) / "schemas" / f"{kind}.json").read_text())
    jsonschema.validate(document, schema | {"additionalProperties": False})


def traced(*links, targets="a", direction="downstream"):
    return Trace([Target(name) for name in targets], direction, [TracedLink(*link) for link in links])


@pytest.mark.parametrize("form", report.FORMATS["impact"])
def test_every_form_of_an_audit_has_the_verdict_each_node_and_the_remedy_of_a_gap(form):
    impact = replace(shop(), gaps=[DENIED])
    output = report.render(impact, form)
    assert "blocked" in output.lower()
    assert all(node.name in output for node in [*impact.consumers, *impact.set_aside])
    assert DENIED.remedy in output


def test_text_leads_with_the_verdict_and_hangs_each_consumer_under_the_step_before():
    impact = Impact(
        [Target("a", "x")],
        [Consumer("b", 1, "certain", ("views",), "a"), Consumer("c", 2, "possible", ("lineage",), "tmp", NOW)],
        [SetAside("tmp", "scratch", "a", 1)],
    )
    lines = report.render(impact, "text").splitlines()
    assert lines[0] == "BLOCKED: 1 consumer depends on a (column x), and 1 more may."
    assert lines[4:8] == [
        "a (column x)",
        "├─ b  [certain, views]",
        "└─ tmp  [set aside: scratch]",
        "   └─ c  [possible, lineage, last seen 2027-01-02 03:00 UTC]",
    ]


@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdefg"), st.integers(1, 4))))
def test_no_consumer_is_lost_whatever_its_via_says(rows):
    impact = Impact([Target("a")], [Consumer(name, depth, "certain", (), via) for name, via, depth in rows])
    assert report.render(impact, "text").count("[certain]") == len(rows)


@pytest.mark.parametrize(
    ("impact", "expected"),
    [
        (Impact([Target("a")]), "Clear: no consumer depends on a."),
        (
            Impact([Target("a")], gaps=[DENIED]),
            f"Unknown: the search for consumers of a has 1 gap. {DENIED.reason} {DENIED.remedy}",
        ),
        (
            Impact([Target("a")], [Consumer("b", 1, "possible", (), "a")]),
            "Unknown: 1 consumer (b) may depend on a. Look at it.",
        ),
        (
            Impact([Target("a")], [Consumer(n, 1, "possible" if n == "b" else "certain", (), "a") for n in "bcdef"]),
            "Blocked: 4 consumers (c, d, e and 1 more) depend on a, and 1 more may. Migrate",
        ),
    ],
)
def test_the_headline_names_the_first_consumers_or_the_first_gap(impact, expected):
    assert report.headline(impact).startswith(expected)


def test_an_accepted_unknown_says_why_the_step_goes_ahead():
    impact = Impact([Target("a")], gaps=[DENIED], accepted_unknown="finance is read-only")
    assert "goes ahead, since the risk was accepted: finance is read-only" in report.render(impact, "text")


def test_json_follows_the_published_schemas():
    check_schema("impact", json.loads(report.render(replace(shop(), gaps=[DENIED]), "json")))
    check_schema("impact", json.loads(report.render(two_targets(), "json")))
    check_schema("trace", json.loads(report.render(trace_of(shop(), [DENIED]), "json")))
    check_schema("fields", json.loads(report.render(fields([DENIED]), "json")))


def test_json_gives_times_in_utc_to_the_second():
    seen = NOW.astimezone(timezone(timedelta(hours=9))) + timedelta(microseconds=5)
    document = report.to_json(Impact([Target("a")], [Consumer("b", 1, "certain", ("lineage",), "a", seen)]))
    assert document["targets"] == [{"name": "a", "column": None, "verdict": "blocked", "consumers": ["b"]}]
    assert document["consumers"][0]["last_seen"] == "2027-01-02T03:00:00Z"


@pytest.mark.parametrize(
    "impact", [shop(), two_targets(), saying(AWKWARD[4])[0], Impact([Target("a", "x", "$2027", True)])]
)
def test_an_audit_comes_back_from_its_json(impact):
    verdicts = {target: impact.verdict_of(target) for target in impact.targets}
    loaded = report.impact_from_json(json.loads(report.render(impact, "json")))
    assert loaded == replace(impact, target_verdicts=verdicts)


@pytest.mark.parametrize(("document", "cause"), [({"format": 2}, "Upgrade"), ({"format": 1}, "not an impact report")])
def test_json_that_cannot_be_read_is_refused_with_the_cause(document, cause):
    with pytest.raises(InputError, match=cause):
        report.impact_from_json(document)


def test_an_unknown_form_or_shape_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'markdown'"):
        report.render(shop(), "markdwn")
    with pytest.raises(InputError, match="Did you mean 'nested'"):
        report.trace_value(traced(), "nest")


def test_a_diamond_and_a_cycle_are_expanded_once_on_the_shortest_path():
    trace = traced(("a", "b", 1), ("a", "c", 1), ("b", "c", 2), ("c", "d", 2), ("d", "a", 3))
    expected = {"b": {"c": None}, "c": {"d": {"a": None}}}
    assert report.trace_value(trace, "nested") == expected
    assert report.render(trace, "nested") == json.dumps(expected) + "\n"
    assert report.trace_value(trace, "list") == report.render(trace, "list").split() == ["b", "c", "d"]
    assert [(node["name"], node["depth"]) for node in report.to_json(trace)["nodes"]] == [("b", 1), ("c", 1), ("d", 2)]
    assert report.trace_value(trace, "tree").count("[repeated]") == 2
    assert len(report.trace_value(trace, "links")) == report.render(trace, "mermaid").count("-->") == 5


def test_several_targets_are_the_top_level_of_nested_json():
    assert report.trace_value(traced(("a", "c", 1), targets="ab"), "nested") == {"a": {"c": None}, "b": None}
    assert report.render(traced(), "nested") == "{}\n"


def test_an_upstream_trace_nests_towards_the_sources_and_draws_arrows_the_way_data_flows():
    trace = traced(("b", "a", 1), ("c", "b", 2), direction="upstream")
    assert report.trace_value(trace, "nested") == {"b": {"c": None}}
    assert "n1 --> n0" in report.render(trace, "mermaid")


def test_a_column_trace_joins_other_letter_cases_and_parts_of_a_record():
    a, b, c = map(table, (1, 2, 3))
    links = [TracedLink(a, b, 1, "ADDRESS.city", "place"), TracedLink(b, c, 2, "Place.name", "town")]
    assert report.trace_value(Trace([Target(a, "address")], "downstream", links), "nested") == {
        f"{b} (column place)": {f"{b} (column Place.name)": {f"{c} (column town)": None}}
    }


def test_fields_are_a_table_that_shows_those_with_no_source():
    assert [re.split(r"  +", line) for line in report.render(fields(), "text").splitlines()[3:6]] == [
        ["day", ORDERS, "placed_at", "transformed", "2", "bigquery:shop.staging.orders.day"],
        ["note", "(none known)"],
        ["revenue", ORDERS, "amount", "exact copy", "1"],
    ]


@pytest.mark.parametrize(("kind", "form"), [pair for pair in EVERY_FORM if pair[0] != "impact"])
def test_a_partial_result_says_so_in_the_form_or_in_its_caveat(kind, form):
    def says_so(gaps):
        result = trace_of(shop(), gaps) if kind == "trace" else fields(gaps)
        return bool(
            re.search('Partial result|"complete": false', report.render(result, form) + report.caveat(result, form))
        )

    assert says_so([DENIED])
    assert not says_so([])


@pytest.mark.parametrize(("kind", "form"), [pair for pair in EVERY_FORM if pair[0] != "fields"])
def test_a_chain_5000_deep_is_whole_and_ten_times_the_size_of_one_500_deep(kind, form):
    short, long = (report.render(i if kind == "impact" else trace_of(i), form) for i in (wide(500, 1), wide(5000, 1)))
    assert len(set(re.findall(r"table_\d+", long))) == 5000
    assert len(long) < 11 * len(short)


def awkward_texts(test):
    for text in AWKWARD:
        test = example(text)(test)
    return given(st.text(st.sampled_from("ab_*`|<>&[]()\\\"'#=-+!~$1. \n\x1b"), min_size=1).map("a{}z".format))(test)


@pytest.mark.parametrize("text", AWKWARD)
def test_no_form_passes_on_a_control_character_or_lets_a_name_add_a_line(text):
    for kind, result, harmless in zip(report.FORMATS, saying(text), saying("a"), strict=True):
        for form in report.FORMATS[kind]:
            lines = report.render(result, form).encode().decode().split("\n")
            assert all(line.isprintable() for line in lines), form
            assert len(lines) == len(report.render(harmless, form).split("\n")), form


@awkward_texts
def test_markdown_shows_a_name_as_it_is_and_gains_no_element_from_it(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])

    def documents(words):
        results = saying(words)
        written = [*(report.render(result, "markdown") for result in results), report.summary(results[0])["message"]]
        return [re.sub("</?code>", "", parser.render(document)) for document in written]

    for page, harmless in zip(documents(text), documents("qqq"), strict=True):
        assert re.findall("<[^>]*>", page) == re.findall("<[^>]*>", harmless)
        assert html.unescape(page).count(plain(text)) == harmless.count("qqq")


@awkward_texts
def test_a_mermaid_label_holds_no_syntax_and_decodes_to_the_name(text):
    chart = report.render(Impact([Target(text)]), "mermaid")
    label = re.search(r'n0\["(.*)"\]', chart)[1]
    assert not set(re.sub(r"#\d+;", "", label)) & set('"<>`|[]{}#;%&*$\\')
    assert not re.search("direction |style.*:", label)
    assert re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label) == plain(text)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", '=HYPERLINK("x","y")'])
def test_no_csv_cell_starts_a_formula(text):
    for result in saying(text):
        cells = [cell for row in csv.reader(io.StringIO(report.render(result, "csv"))) for cell in row]
        assert f"'{text}" in cells
        assert not [cell for cell in cells if cell.strip().startswith(("=", "+", "-", "@"))]


def test_a_small_audit_is_whole_in_its_summary():
    summary = report.summary(shop(), "gs://bucket/report.html")
    check_schema("impact", summary)
    assert summary["cut"] == {}
    assert summary["consumers"] == report.to_json(shop())["consumers"]
    assert summary["message"].endswith("Full report: `gs://bucket/report.html`")


def test_a_summary_keeps_the_one_certain_consumer_and_the_counts_of_the_whole():
    impact = wide(500)
    impact.consumers[:-1] = [consumer._replace(certainty="possible") for consumer in impact.consumers[:-1]]
    summary = report.summary(impact)
    check_schema("impact", summary)
    assert (summary["verdict"], summary["counts"]["consumers"], summary["cut"]) == ("blocked", 500, {"consumers": 480})
    assert summary["consumers"][0]["name"] == table(500)
    assert summary["headline"] == report.headline(impact)
    assert "Not shown here: 480 more consumers." in report.render(report.impact_from_json(summary), "text")


@pytest.mark.parametrize("letter", ["a", "\U0001f600", "\x00", "<", "\ud800"])
def test_a_summary_stays_under_40_kb_whatever_the_names(letter):
    text = letter * 4000
    one = saying(text)[0]
    consumer = one.consumers[0]._replace(processes=(text,) * 30, columns=one.consumers[0].columns * 30)
    lists = {part: getattr(one, part) * 30 for part in ("targets", "set_aside", "gaps", "writers", "waivers", "notes")}
    searched = {f"{n}{text}": {f"{m}{text}": [text] * 5 for m in range(5)} for n in range(5)}
    impact = replace(one, consumers=[consumer] * 30, searched=searched, **lists)
    summary = report.summary(impact, text)
    assert len(json.dumps(summary)) < 40_000
    assert (summary["verdict"], summary["counts"]["gaps"]) == ("blocked", 30)
    assert len(report.headline(impact)) < 4000
    assert "\x00" not in summary["targets"][0]["name"], "PostgreSQL refuses it in JSON"


def test_a_chain_too_deep_for_xcom_is_refused_as_a_nested_value_and_still_printed():
    chain = [(f"t{hop}" if hop else "a", f"t{hop + 1}", hop + 1) for hop in range(3000)]
    with pytest.raises(InputError, match=r"3,000 hops deep.*shape='links'"):
        report.trace_value(traced(*chain), "nested")
    assert report.render(traced(*chain), "nested").count("{") == 3000
    assert list(report.trace_value(traced(*chain[:200]), "nested")) == ["t1"]
