"""Results built by hand."""

from datetime import UTC, datetime, timedelta

from airflow_dataplex_lineage.impact.result import (
    ColumnLink,
    Consumer,
    Edge,
    Fields,
    FieldSource,
    Gap,
    Impact,
    SetAside,
    Trace,
    TracedLink,
    Verdict,
    WaiverUse,
    Writer,
)
from airflow_dataplex_lineage.names import Target

NOW = datetime(2027, 1, 2, 3, tzinfo=UTC)
ORDERS = "bigquery:shop.raw.orders"
BILLING = "bigquery:shop.mart.billing"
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


def two_targets():
    """``billing`` reads two of three targets, and nothing reads the third."""
    invoices, refunds, spare = (Target(f"bigquery:shop.raw.{name}") for name in ("invoices", "refunds", "spare"))
    about = {"owners": ("finance@example.com",), "pattern": "daily", "location": "dags/billing.py:12"}
    edges = [
        Edge(invoices.name, BILLING, ("ledger",), NOW, ("DAG bill",)),
        Edge(refunds.name, BILLING, ("ledger",), NOW - timedelta(days=1), ("DAG credit",)),
    ]
    reads = (invoices.name, refunds.name)
    return Impact(
        [spare, invoices, refunds],
        [
            Consumer(
                BILLING, 1, "certain", ("ledger",), invoices.name, NOW, processes=("DAG bill",), reads=reads, **about
            )
        ],
        searched={"ledger": {}},
        edges=edges,
        target_verdicts={spare: Verdict.CLEAR, invoices: Verdict.BLOCKED, refunds: Verdict.BLOCKED},
    )


def behind_ignored_readers():
    """Sixty readers are ignored, and the last feeds a real table."""
    aside = [SetAside(f"bigquery:shop.a_sandbox.t{n:02}", "ignored", ORDERS, 1) for n in range(60)]
    return Impact([Target(ORDERS)], [Consumer(BILLING, 2, "certain", ("lineage",), aside[-1].name)], aside)


def among_possible_consumers():
    """Sixty consumers may use a column, and one does."""
    possible = [Consumer(f"bigquery:shop.a_mart.t{n:02}", 1, "possible", ("lineage",), ORDERS) for n in range(60)]
    return Impact([Target(ORDERS, "amount")], [*possible, Consumer(BILLING, 1, "certain", ("lineage",), ORDERS)])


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
        FieldSource("day", ORDERS, "placed_at", "transform", 2, ("bigquery:shop.staging.orders.day",)),
        FieldSource("note", None, None, None, 0),
        FieldSource("revenue", ORDERS, "amount", "copy", 1),
    ]
    revenue, staged = "bigquery:shop.mart.daily_revenue", "bigquery:shop.staging.orders"
    links = [
        TracedLink(ORDERS, revenue, 1, "amount", "revenue", "copy"),
        TracedLink(staged, revenue, 1, "day", "day", "copy"),
        TracedLink(ORDERS, staged, 2, "placed_at", "day", "transform"),
    ]
    return Fields(revenue, sources, True, list(gaps), links=links)


def saying(text):
    """An audit, a trace and a field search with ``text`` in every place that users' text can reach."""
    gaps, searched = [Gap(text, text)], {text: {"projects": [text]}}
    child = f"{text}2"
    consumer = Consumer(child, 1, "certain", (text,), text, NOW, text, text, (text,), (ColumnLink(*[text] * 3),), text)
    consumer = consumer._replace(reads=(text, f"{text}3"), owners=(text,), pattern=text, location=text)
    link = TracedLink(text, child, 1, text, text, text, None, (text,))
    return (
        Impact(
            [Target(text, text), Target(f"{text}4")],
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
            [Edge(f"{text}3", child, (text,), NOW, (text,), consumer.columns)],
        ),
        Trace([Target(text, text)], "downstream", [link], gaps, searched),
        Fields(
            text,
            [FieldSource(text, child, text, text, 1, (text,))],
            False,
            gaps,
            searched,
            [link._replace(source=child, target=text)],
        ),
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
