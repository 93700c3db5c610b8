"""`import-fields`: files, names, and what audits make of them."""

import csv
import io
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import RESOURCE_KINDS, describe, parse_target, resource_fqn, tidy_title
from airflow_dataplex_lineage.publishing.reading import read_stream
from airflow_dataplex_lineage.publishing.rows import links_from_rows
from airflow_dataplex_lineage.publishing.steps import step_links
from airflow_dataplex_lineage.settings import Settings

HEADER = "source,source_field,target,target_field,dependency,kind\n"
# The metric is read before the row that says what it is.
SHOP = f"""{HEADER}客单价,Avg. 金额,Q1.Sales,No.,,card
shop.raw.orders,amount,销售,订单 金额,copy,dataset
shop.raw.orders,note,销售,备注,copy,
销售,订单 金额,客单价,Avg. 金额,transform,metric
Q1.Sales,,Board,,,dashboard
"""
ORDERS = "bigquery:shop.raw.orders"
SALES, METRIC, CARD = "custom:bi/dataset/销售", "custom:bi/metric/客单价", "custom:bi/card/Q1.Sales"


def read(content, project="shop"):
    data = content if isinstance(content, bytes) else content.encode()
    return links_from_rows(read_stream(io.BytesIO(data), "f"), Settings(project_id=project), "f")


def test_each_row_gives_a_column_link_and_its_table_link(import_fields, lineage_emulator):
    done = import_fields(SHOP, "--format", "json")
    assert (done.status, done.json["table_links"], done.json["column_links"]) == (0, 4, 4)
    board = "custom:bi/dashboard/Board"
    assert lineage_emulator.links() == {(ORDERS, SALES), (SALES, METRIC), (METRIC, CARD), (CARD, board)}
    assert (METRIC, "Avg. 金额", CARD, "No.") in lineage_emulator.column_links()


def test_a_column_audit_names_the_cards_and_metrics_by_kind(import_fields, command):
    import_fields(SHOP)
    audit = command("impact", "shop.raw.orders", "--column", "amount", "--format", "json")
    assert audit.status == 1
    assert [(found["kind"], found["label"], found["certainty"]) for found in audit.json["consumers"]] == [
        ("dataset", "销售", "certain"),
        ("metric", "客单价", "certain"),
        ("card", "Q1.Sales", "certain"),
        ("dashboard", "Board", "possible"),
    ]


def test_names_and_fields_can_be_typed_back(import_fields, command):
    import_fields(SHOP)
    audit = command("impact", METRIC, "--column", "Avg. 金额", "--format", "json").json
    assert (audit["verdict"], audit["consumers"][0]["name"]) == ("blocked", CARD)
    [origin] = command("fields", CARD, "--origin", "--format", "csv").out.splitlines()[1:]
    assert origin.startswith(f"No.,{ORDERS},amount,transform,3,")
    assert "订单 金额" in command("fields", METRIC, "--column", "Avg. 金额").out


def test_traces_and_field_searches_show_kinds_and_titles(import_fields, command):
    import_fields(SHOP)
    assert f"{METRIC}  [metric" in command("trace", "shop.raw.orders").out
    assert "| metric 客单价 |" in command("fields", CARD, "--format", "markdown").out
    assert re.search(r'"kind": ?"card", ?"label": ?"Q1.Sales"', command("trace", METRIC, "--format", "html").out)


def test_where_column_links_are_dropped_a_column_audit_is_unknown(import_fields, command, lineage_emulator):
    lineage_emulator.faults.column_links = False
    import_fields(SHOP)
    assert command("impact", "shop.raw.orders", "--column", "amount", "--format", "json").json["verdict"] == "unknown"


def test_bad_rows_are_all_reported_with_their_lines_and_nothing_is_published(import_fields, lineage_emulator):
    bad = "\na.b.c,x,d.e.f,,,\na.b.c,x,,y,,\na.b.c,x,T,y,coppy,\na.b.c,x,T,y,,chart\na.b.c,*,T,y\na.b.c,x,T,y,,,more\n"
    done = import_fields(SHOP + bad)
    assert done.status == 2
    causes = ["no target_field", "no target.", "mean 'copy'", "no kind 'chart'", "* is not", "more cells"]
    for number, (line, cause) in enumerate(zip(done.err.splitlines()[1:], causes, strict=True), 8):
        assert line.startswith(f"  line {number}: ")
        assert cause in line
    assert not lineage_emulator.calls


def test_a_partial_import_exits_with_3(import_fields, lineage_emulator):
    lineage_emulator.faults.refuse_column_links = True
    done = import_fields(SHOP)
    assert (done.status, "4 of 4 table links and 0 of 4 column links" in done.err) == (3, True)


@pytest.mark.parametrize(
    "name",
    [
        *("shop..orders", "shop.raw.orders.amount", "shop.raw-eu.orders", "shop. raw. orders", "shop.raw."),
        *("bigqeury:shop.raw.orders", "BigQuery:shop.raw.orders", "bigquery:shop", "gs://", "{{ params.table }}"),
        *('"shop"."raw"."orders"', "shop。raw。orders", ".raw.orders"),
    ],
)
def test_a_mistyped_table_is_not_taken_for_a_bi_resource(name):
    with pytest.raises(ValueError, match="line 2: Cannot read the target"):
        read(f'{HEADER}"{name.replace(chr(34), chr(34) * 2)}",a,Card,b,,card')


def test_dataset_and_table_are_completed_by_a_project_id_and_never_become_a_bi_name():
    rows = f"{HEADER}raw.orders,a,Card,b,,card"
    assert read(rows)[0].source == ORDERS
    with pytest.raises(ValueError, match="names no project"):
        read(rows, project="123456")


@pytest.mark.parametrize(
    "title", ["Revenue: EMEA", "No. 1 seller", "Sales vs. plan", "2026.Q1 销售", "A/B", "销售.xlsx"]
)
def test_an_ordinary_title_is_a_bi_resource(title):
    assert describe(read(f"{HEADER}shop.raw.orders,a,{title},b,,card")[0].target) == ("card", title)


@pytest.mark.parametrize("title", ["2026.01.05 日报", "2026.销售", "v1.2.3"])
def test_a_date_or_a_version_is_no_table_id(title):
    assert describe(read(f"{HEADER}shop.raw.orders,a,{title},b,,")[0].target) == ("dataset", title)


def test_ids_tell_equal_titles_apart_and_join_unequal_ones():
    header = "source,target,kind,source_id,target_id\n"
    links = read(f"{header}a.b.c,Sales,card,,t1:7\na.b.c,Sales,card,,t2:7\nSales,Board,dashboard,t2:7,\n")
    assert links[0].target != links[1].target == links[2].source
    links = read(f"{header}a.b.c,orders.xlsx,dataset,,1.0\na.b.d,orders.xlsx (old),dataset,,1\n")
    assert {link.target for link in links} == {"custom:bi/dataset@1/orders.xlsx"}


def test_a_title_of_two_kinds_is_settled_by_its_row_or_refused():
    rows = f"{HEADER}a.b.c,x,Sales,x,,dataset\nSales,x,Sales,x,,card\n"
    assert read(rows)[1][:2] == ("custom:bi/dataset/Sales", "custom:bi/card/Sales")
    with pytest.raises(ValueError, match=r"line 4: 'Sales' is a card and a dataset.*source_kind"):
        read(f"{rows}Sales,x,GMV,x,,metric")


def test_a_resource_that_nothing_feeds_is_pointed_out(caplog):
    read(f"{HEADER}orders,a,Card,b,,card")
    assert "No row feeds custom:bi/dataset/orders," in caplog.text


def as_objects(text):
    return [{key: value or None for key, value in row.items()} for row in csv.DictReader(io.StringIO(text))]


@pytest.mark.parametrize(
    "saved",
    [
        SHOP.replace(",", "\t").encode("utf-16"),
        SHOP.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
        "Field lineage\n\n" + SHOP.replace(",", " , ") + ",,,,,\n# exported today\n" + HEADER,
        SHOP.replace("source_field", "Source Field").replace("copy", "COPY").replace("card", "Card"),
        SHOP.replace(",,Board,,,", ",NULL,Board,\\N,NULL,"),
        "".join(f"{number},{line}\n" for number, line in enumerate(SHOP.splitlines())),
        "\n".join(map(json.dumps, as_objects(SHOP))),
        json.dumps(as_objects(SHOP), indent=2),
    ],
    ids=["utf-16 tsv", "excel", "title and padding", "letter case", "nulls", "other column", "json lines", "json"],
)
def test_a_file_gives_the_same_links_however_it_was_saved(saved):
    assert read(saved) == read(SHOP)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows"),
        (HEADER, "has no rows"),
        (SHOP.removeprefix(HEADER), "no header row"),
        (SHOP.encode("gbk"), "not UTF-8"),
        (SHOP.replace("dependency", "dependancy"), "Did you mean 'dependency'"),
        (SHOP.replace("_field", "_column"), "no source_field and no target_field"),
        (SHOP.replace("kind", "Target"), "target twice"),
        (SHOP.replace("note", '"note'), "line 4: A cell runs on"),
        ('{"source": "a.b.c", "target": "T"}\n{"source": ', "line 2: It is not JSON"),
        ('{"source": ["a.b.c"], "target": "T"}', "line 1: A cell holds several"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_names_the_cause(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


@given(st.sampled_from(RESOURCE_KINDS), st.text(min_size=1).filter(str.strip), st.text())
def test_every_resource_name_is_a_target_that_describes_itself(kind, title, identifier):
    fqn = resource_fqn(kind, title, identifier)
    assert parse_target(fqn).name == fqn
    assert describe(fqn) == (kind, tidy_title(title))


def test_other_names_have_no_description():
    assert {describe(name) for name in (ORDERS, "custom:card/x", "custom:bi/chart/x")} == {("", "")}


@pytest.mark.parametrize("columns", [[{"source_field": ["a", "b"], "target_field": "c"}], {"c": {"source_field": "a"}}])
def test_a_container_is_no_field_name(columns):
    with pytest.raises(InputError, match="A field is one name"):
        step_links(Settings(), ORDERS, SALES, columns)


def test_a_data_frames_empty_cells_are_empty():
    empty = dict.fromkeys(("source_field", "target_field"), float("nan"))
    assert set(step_links(Settings(), ORDERS, SALES, [empty])) == {Link(ORDERS, SALES)}
