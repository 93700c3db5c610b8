"""The HTML report, in Chromium."""

from dataclasses import replace

import pytest

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.impact.result import Consumer, Impact, SetAside, TracedLink, WaiverUse
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.report.wording import plain
from tests.report import samples
from tests.report.samples import AWKWARD, BILLING, DENIED, NOW, ORDERS, fields, saying, shop, table, trace_of, wide


@pytest.fixture
def show(tab, tmp_path):
    """Open a result from a file. The page must meet no error and ask for nothing."""

    def open_page(result):
        file = tmp_path / "report.html"
        file.write_text(report.render(result, "html"), encoding="utf-8")
        tab.goto(file.as_uri())
        return tab

    yield open_page
    assert tab.errors == tab.refused == []


def listed(page):
    return [name.rpartition(".")[2] for name in page.locator("#rows th").all_text_contents()]


def in_view(page, selector):
    box, window = page.locator(selector).bounding_box(), page.viewport_size
    return 0 <= box["x"] <= window["width"] - box["width"] and 0 <= box["y"] <= window["height"] - box["height"]


def accounted_for(page):
    """Count the nodes that are drawn, and those that the folds say they hold."""
    folds = page.locator(".fold").all_text_contents()
    return page.locator(".box:not(.target)").count() + sum(int(text.split()[0].replace(",", "")) for text in folds)


def test_the_verdict_the_next_step_gaps_waivers_and_set_aside_nodes_are_in_view(show):
    page = show(replace(shop(), gaps=[DENIED]))
    assert page.inner_text("header").startswith("BLOCKED\n5 consumers depend on")
    assert "Migrate bigquery:shop.ops.open_orders, " in page.inner_text(".next")
    assert DENIED.remedy in page.inner_text(".gaps")
    assert "orders_v2: backfilled once (expires 2027-02-01" in page.inner_text(".cards")
    assert "orders_v2: waived" in page.inner_text(".cards")
    assert (page.locator(".box").count(), len(listed(page))) == (8, 7)


def test_search_and_each_filter_narrow_the_list_and_the_graph(show):
    page = show(shop())
    for label, choice, expected in [
        ("Status", "possible", ["q4_forecast"]),
        ("Depth", "Direct only", ["open_orders", "orders", "com", "orders_v2"]),
        ("Column", "revenue", ["daily_revenue"]),
        ("Dependency type", "exact copy", ["orders"]),
        ("Evidence", "views", ["open_orders"]),
    ]:
        control = page.get_by_label(label, exact=True)
        control.select_option(label=choice)
        assert listed(page) == expected
        assert page.locator(".box:not(.target, .muted)").count() == len(expected)
        control.select_option("")
    page.fill("#search", "NIGHTLY dag")
    assert listed(page) == ["orders"]
    page.fill("#search", "no such table")
    assert page.inner_text("#count").startswith("Nothing matches. Processes were not fetched for 3 ")


def test_the_keyboard_alone_selects_a_node_and_shows_its_path_columns_processes_and_last_use(show):
    page = show(shop())
    page.keyboard.press("/")
    for key in ["Tab"] * 7 + ["ArrowDown", "Enter"]:  # Past five filters and the target, to the second consumer.
        page.keyboard.press(key)
    assert page.locator(".path li").all_text_contents() == [ORDERS, "bigquery:shop.staging.orders"]
    for fact in ("placed_at -> day (transformed)", "DAG shop_nightly", "2027-01-02 01:00 UTC"):
        assert fact in page.inner_text("#details")
    assert page.get_attribute(":focus", "aria-pressed") == "true"
    page.locator("#rows button").first.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert page.inner_text("#details h2").startswith("looker@")


@pytest.mark.parametrize(("size", "fan_out"), [(5, 2), (50, 4), (5000, 17), (5000, 5000), (5000, 1)])
def test_a_graph_of_any_size_is_folded_to_a_screenful_and_any_node_can_be_found(show, size, fan_out):
    page = show(wide(size, fan_out))
    drawn = page.locator(".box").count()
    assert drawn < 30
    assert accounted_for(page) == size
    if size > 5:
        page.locator(".fold").first.click()
        assert page.locator(".box").count() > drawn
        assert accounted_for(page) == size
    page.fill("#search", table(size))
    assert page.text_content(".box[aria-pressed=true] .own") == f"table_{size}"
    assert page.locator(".box").count() < 6


def test_a_long_list_grows_on_request(show):
    page = show(wide(70))
    assert page.inner_text("#count") == "Showing 50 of 70"
    page.click("#more")
    assert len(listed(page)) == 70
    assert page.is_hidden("#more")


def test_the_page_follows_a_dark_theme_and_fits_a_phone(show):
    page = show(shop())
    background = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    assert min(page.evaluate(background)) > 200
    page.emulate_media(color_scheme="dark")
    assert max(page.evaluate(background)) < 50
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_clear_audit_has_no_empty_graph(show):
    page = show(Impact([Target(ORDERS)]))
    assert page.inner_text("header").startswith("CLEAR\nNo consumer depends on")
    assert page.locator("svg").count() == 0


def test_a_trace_lists_a_node_once_and_draws_each_link_to_it(show):
    trace = trace_of(wide(3, 2))
    trace.links.append(TracedLink(table(2), table(3), 2))
    page = show(trace)
    assert (len(listed(page)), page.locator("#edges path").count()) == (3, 4)
    page.locator("#rows tr").last.click()
    assert f"ALSO REACHED FROM\n{table(2)}" in page.inner_text("#details")


def test_fields_are_listed_with_every_hop_to_their_origins(show):
    page = show(fields())
    assert len(listed(page)) == 4
    page.click("#rows tr:has-text('placed_at')")
    assert [step.rpartition("shop.")[2] for step in page.locator(".path li").all_text_contents()] == [
        "mart.daily_revenue (column day)",
        "staging.orders (column day)",
        "raw.orders (column placed_at)",
    ]


def test_a_consumer_of_two_targets_has_an_edge_from_each_with_its_own_process(show):
    page = show(samples.two_targets())
    assert page.locator("#edges path").count() == 2
    assert [text.split(" ·")[0] for text in page.locator(".target .rest").all_text_contents()] == [
        *("blocked", "blocked", "clear")
    ]
    details = page.inner_text("#details")
    assert "bigquery:shop.raw.refunds\n\nDAG credit · 2027-01-01 03:00 UTC" in details
    assert all(fact in details for fact in ("finance@example.com", "daily", "dags/billing.py:12", "DAG bill"))
    for words in ("dag credit", "finance@example.com", "billing.py"):
        page.fill("#search", words)
        assert listed(page) == ["billing"]


@pytest.mark.parametrize("impact", [samples.behind_ignored_readers(), samples.among_possible_consumers()])
def test_the_one_blocker_among_sixty_others_is_named_drawn_selected_and_listed_first(show, impact):
    page = show(impact)
    assert BILLING in page.inner_text(".next")
    assert listed(page)[0] == page.inner_text("#details h2") == "billing"
    assert in_view(page, ".box.certain")


def test_a_consumer_whose_process_was_not_fetched_says_so(show):
    page = show(samples.behind_ignored_readers())
    assert "PROCESSES\nNot fetched" in page.inner_text("#details")


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("gs://bucket/a.csv", "gcs:bucket.`a.csv`"),
        ("`shop.raw.items`", "bigquery:shop.raw.items"),
        ("`shop`.`raw`.`items`", "bigquery:shop.raw.items"),
        ("shop:raw.items$20270101", "bigquery:shop.raw.items"),
        (" bigquery://shop/raw/items ", "bigquery:shop.raw.items"),
        ("raw.items", "bigquery:shop.raw.items"),
        ("postgres://db.example.com/app/public/items", "postgresql:`db.example.com:5432`.app.public.items"),
    ],
)
def test_any_spelling_of_a_name_selects_it_before_longer_names(show, spelling, name):
    longer = [f"{name.removesuffix('`')}_old", name]
    page = show(Impact([Target(ORDERS)], [Consumer(each, 1, "certain", (), ORDERS) for each in longer]))
    page.fill("#search", spelling)
    assert page.locator("#rows th").all_text_contents() == longer[::-1]
    assert page.inner_text("#rows .selected th") == name


def test_a_search_finds_a_target(show):
    page = show(samples.two_targets())
    page.fill("#search", "raw.spare")
    assert "VERDICT\nclear" in page.inner_text("#details")


def test_long_names_that_differ_in_the_middle_get_different_labels(show):
    names = [
        f"bigquery:shop.mart.customer_lifetime_value_{region}_weekly_by_channel_{kind}_rollup_with_returns_final"
        for region in ("emea", "apac", "amer")
        for kind in ("net", "gross")
    ]
    page = show(Impact([Target(ORDERS)], [Consumer(name, 1, "certain", (), ORDERS) for name in names]))
    assert len(set(page.locator(".certain .own").all_text_contents())) == 6


@pytest.mark.parametrize("width", [390, 700, 960])
def test_the_details_of_a_selected_row_are_in_view_in_a_narrow_window(show, width):
    page = show(wide(70))
    page.set_viewport_size({"width": width, "height": 700})
    page.locator("#rows button").nth(3).click()
    assert in_view(page, "#details h2")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_waiver_with_300_matches_takes_a_few_lines(show):
    matched = tuple(map(table, range(1, 301)))
    aside = [SetAside(name, "waived: retired", ORDERS, 1) for name in matched]
    page = show(Impact([Target(ORDERS)], set_aside=aside, waivers=[WaiverUse("*", "retired", NOW, matched, False)]))
    assert "and 297 more" in page.inner_text(".cards")
    assert page.evaluate("document.documentElement.scrollHeight") < 1700


def test_names_stay_text(show):
    text = " ".join(AWKWARD)
    for result, harmless in zip(saying(text), saying("a"), strict=True):
        elements = show(harmless).locator("*").count()
        page = show(result)
        assert page.locator("*").count() == elements
        assert plain(text) in page.locator("#rows th").first.text_content()
