"""The HTML report, in Chromium."""

from dataclasses import replace

import pytest

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.impact.result import Impact, TracedLink
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.report.wording import plain
from tests.report.samples import AWKWARD, DENIED, ORDERS, fields, saying, shop, table, trace_of, wide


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


def accounted_for(page):
    """Count the nodes that are drawn, and those that the folds say they hold."""
    folds = page.locator(".fold").all_text_contents()
    return page.locator(".box:not(.target)").count() + sum(int(text.split()[0].replace(",", "")) for text in folds)


def test_the_verdict_the_next_step_gaps_waivers_and_set_aside_nodes_are_in_view(show):
    page = show(replace(shop(), gaps=[DENIED]))
    assert page.inner_text("header").startswith("BLOCKED\n5 consumers depend on")
    assert "Migrate the direct consumers" in page.inner_text(".next")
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
    assert page.inner_text("#count") == "Nothing matches."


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


def test_fields_are_listed_with_their_sources(show):
    page = show(fields())
    assert listed(page) == ["daily_revenue (column note)", "orders (column placed_at)", "orders (column amount)"]


def test_names_stay_text(show):
    text = " ".join(AWKWARD)
    for result, harmless in zip(saying(text), saying("a"), strict=True):
        elements = show(harmless).locator("*").count()
        page = show(result)
        assert page.locator("*").count() == elements
        assert plain(text) in page.locator("#rows th").first.text_content()
