"""Results built by hand."""

from datetime import UTC, datetime, timedelta

from airflow_dataplex_lineage.impact.result import (
    ColumnLink,
    Consumer,
    Fields,
    FieldSource,
    Gap,
    Impact,
    SetAside,
    Trace,
    TracedLink,
    WaiverUse,
    Writer,
)
from airflow_dataplex_lineage.names import Target

NOW = datetime(2027, 1, 2, 3, tzinfo=UTC)
ORDERS = "bigquery:shop.raw.orders"
DENIED = Gap("Job history in shop-finance was denied.", "Grant roles/bigquery.resourceViewer on shop-finance.")


def shop():
    """A blocked drop of a shop's orders."""
    staged, revenue = "bigquery:shop.staging.orders", "bigquery:shop.mart.daily_revenue"

    def consumer(name, depth, via, evidence, hours=None, certainty="certain", **more):
        return Consumer(name, depth, certainty, evidence, via, hours and NOW - timedelta(hours=hours), **more)

    return Impact(
        [Target(ORDERS)],
        [
            consumer("bigquery:shop.ops.open_orders", 1, ORDERS, ("views",), kind="view"),
            consumer(
                staged,
                1,
                ORDERS,
                ("lineage", "jobs"),
                2,
                processes=("DAG shop_nightly, task stage_orders",),
                columns=(ColumnLink("amount", "amount", "copy"), ColumnLink("placed_at", "day", "transform")),
            ),
            consumer(
                "reader:looker@shop.iam.gserviceaccount.com",
                1,
                ORDERS,
                ("jobs",),
                1,
                kind="reader",
                processes=("212 queries by looker@shop.iam.gserviceaccount.com",),
            ),
            consumer("bigquery:shop.mart.customer_value", 2, staged, ("lineage",), 26),
            consumer(revenue, 2, staged, ("lineage",), 2, columns=(ColumnLink("amount", "revenue", "transform"),)),
            consumer(
                "bigquery:shop.finance.q4_forecast",
                3,
                revenue,
                ("lineage",),
                120,
                "possible",
                note="It no longer exists, but was written in the last 7 days.",
            ),
        ],
        [SetAside("bigquery:shop.raw.orders_v2", "waived: backfilled once", ORDERS, 1)],
        searched={"lineage": {"locations": ["us"], "links": 7}, "views": {"projects": ["shop"]}, "jobs": {"days": 30}},
        writers=[Writer(ORDERS, "loader@shop.iam.gserviceaccount.com", 30, NOW - timedelta(hours=3))],
        waivers=[
            WaiverUse(
                "*.orders_v2", "backfilled once", NOW + timedelta(days=30), ("bigquery:shop.raw.orders_v2",), False
            )
        ],
        checked_at=NOW,
    )


def table(index):
    return f"bigquery:shop.mart.table_{index}" if index else ORDERS


def wide(size, fan_out=4):
    """An audit in which each table feeds ``fan_out`` others. One makes a chain."""
    depths, consumers = [0], []
    for index in range(1, size + 1):
        parent = (index - 1) // fan_out
        depths.append(depths[parent] + 1)
        certainty, evidence = "certain" if index % 7 else "possible", ("lineage",) if index % 5 else ("views",)
        consumers.append(Consumer(table(index), depths[index], certainty, evidence, table(parent), NOW))
    return Impact([Target(ORDERS)], consumers, searched={"lineage": {"locations": ["us"]}}, checked_at=NOW)


def trace_of(impact, gaps=()):
    links = [TracedLink(c.via, c.name, c.depth, last_seen=c.last_seen) for c in impact.consumers]
    return Trace(impact.targets, "downstream", links, list(gaps))


def fields(gaps=()):
    sources = [
        FieldSource("day", ORDERS, "placed_at", "transform", 2),
        FieldSource("note", None, None, None, 0),
        FieldSource("revenue", ORDERS, "amount", "copy", 1),
    ]
    return Fields("bigquery:shop.mart.daily_revenue", sources, True, list(gaps))


def saying(text):
    """An audit, a trace and a field search with ``text`` in every place that users' text can reach."""
    gaps, searched = [Gap(text, text)], {text: {"projects": [text]}}
    child = f"{text}2"
    consumer = Consumer(child, 1, "certain", (text,), text, NOW, text, text, (text,), (ColumnLink(*[text] * 3),), text)
    return (
        Impact(
            [Target(text, text)],
            [consumer],
            [SetAside(f"{text}3", text, text, 1)],
            gaps,
            searched,
            [Writer(text, text, 1, NOW)],
            [WaiverUse(text, text, NOW, (text,), True)],
            [text],
            [text],
            text,
            NOW,
        ),
        Trace([Target(text, text)], "downstream", [TracedLink(text, child, 1, text, text, text)], gaps, searched),
        Fields(text, [FieldSource(text, child, text, text, 1)], False, gaps, searched),
    )


AWKWARD = [
    "</script><img src=x onerror=alert(1)><!--",
    "a|b\\|c `d` **e** _f_ [g](h) ~~i~~ &amp; <!channel>",
    'say "hi", it\'s"]; click n0 %% {{ x }}',
    "two\nlines\r\n# heading\u2028",
    "\x1b[31mred\x1b]0;title\x07\x9b\x00\u202e\ud800",
    "=cmd()",
    "1. first",
    "> quoted",
    "---",
    "订单",
    "direction TB style:<",
]
