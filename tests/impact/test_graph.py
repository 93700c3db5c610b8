"""A result keeps every edge, and gives each target a verdict of its own."""

import itertools
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

_EXAMPLES = itertools.count()
NOW = datetime.now(UTC).replace(microsecond=0)


def test_two_targets_that_feed_one_consumer_each_keep_their_edge(service, seed_links, impact):
    seed_links("p.d.invoices", "p.d.billing", process="default:invoicing", when=NOW)
    seed_links("p.d.refunds", "p.d.billing", process="default:refunding", when=NOW - timedelta(days=3))
    seed_links("p.d.source", "p.d.idle")
    result = impact("p.d.invoices", "p.d.refunds", "p.d.idle")
    assert [target["verdict"] for target in result["targets"]] == ["blocked", "blocked", "clear"]
    assert result["found"]["billing"]["reads"] == ["bigquery:p.d.invoices", "bigquery:p.d.refunds"]
    assert [(edge["processes"], edge["last_seen"][:10]) for edge in result["edges"]] == [
        (["default:invoicing"], f"{NOW:%F}"),
        (["default:refunding"], f"{NOW - timedelta(days=3):%F}"),
    ]


def test_the_path_shown_for_a_column_is_the_one_that_carries_it(service, seed_links, impact):
    seed_links("p.d.t", "p.d.a", "p.d.end")
    seed_links("p.d.t", "p.d.b", "p.d.c", "p.d.end")
    seed_links(*({"name": f"p.d.{table}", "column": "email"} for table in ("t", "b", "c", "end")))
    end = impact("p.d.t", "--column", "email")["found"]["end"]
    assert (end["via"], end["depth"], end["certainty"]) == ("bigquery:p.d.c", 3, "certain")


@settings(max_examples=25)
@given(st.sets(st.tuples(st.integers(0, 9), st.integers(0, 9)), max_size=14), st.sets(st.integers(0, 9), min_size=1))
def test_a_target_is_blocked_exactly_when_it_leads_to_a_table_that_stays(lineage_emulator, impact, links, dropped):
    prefix = f"p.d{next(_EXAMPLES)}.t"
    lineage_emulator.add_links((f"{prefix}{a}", f"{prefix}{b}") for a, b in links | {(99, n) for n in dropped})

    def reached(table, seen):
        for _, other in (link for link in links if link[0] == table and link[1] not in seen):
            seen.add(other)
            reached(other, seen)
        return seen

    result = impact(*(f"{prefix}{table}" for table in dropped))
    expected = ["blocked" if reached(table, set()) - dropped else "clear" for table in dropped]
    assert [target["verdict"] for target in result["targets"]] == expected
