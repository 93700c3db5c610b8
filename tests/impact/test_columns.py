"""Column audits, column traces and `fields`, on lineage."""

import pytest


@pytest.fixture
def feed(lineage_emulator):
    """Link `table.column` to `table.column`, and their tables."""

    def link(source, target, dependency="EXACT_COPY", tables=True):
        ends = [(f"p.d.{table}", column) for table, _, column in (end.partition(".") for end in (source, target))]
        lineage_emulator.add_links([tuple(ends)], dependency=dependency)
        if tables:
            lineage_emulator.add_links([(ends[0][0], ends[1][0])])

    return link


def certainty(result):
    return {name: row["certainty"] for name, row in result["found"].items()}


def test_a_column_is_followed_through_renames_and_letter_case(service, feed, impact):
    feed("t.email", "a.Contact")
    feed("a.contact", "b.domain", "OTHER")
    feed("a.id", "c.id")
    result = impact("p.d.t", "--column", "EMAIL")
    assert certainty(result) == {"a": "certain", "b": "certain", "c": "possible"}
    assert result["found"]["a"]["columns"] == [{"source": "email", "target": "Contact", "dependency": "copy"}]
    assert result["found"]["b"]["columns"] == [{"source": "contact", "target": "domain", "dependency": "transform"}]


def test_missing_column_links_prove_nothing(service, feed, impact):
    feed("t.id", "filtered_on_email.id")
    result = impact("p.d.t", "--column", "email")
    assert (result["verdict"], certainty(result)) == ("unknown", {"filtered_on_email": "possible"})


@pytest.mark.parametrize(
    ("linked", "audited", "expected"),
    [
        ("address.city", "address", "certain"),
        ("address", "address.city", "certain"),
        ("address.zip", "address.city", "possible"),
        ("address_2", "address", "possible"),
    ],
)
def test_a_record_and_its_fields_depend_on_each_other(service, feed, impact, linked, audited, expected):
    feed(f"t.{linked}", "a.x")
    assert certainty(impact("p.d.t", "--column", audited)) == {"a": expected}


def test_a_column_link_with_no_table_link_still_blocks_the_table(lineage_emulator, feed, seed_links, impact):
    feed("t.email", "a.email", tables=False)
    seed_links("p.d.a", "p.d.b")
    assert certainty(impact("p.d.t")) == {"a": "certain", "b": "certain"}


def test_a_table_that_loses_a_column_is_still_a_consumer(service, feed, impact):
    feed("t.email", "a.email")
    assert certainty(impact("p.d.t", "p.d.a", "--column", "email")) == {"a": "certain"}


def test_a_column_trace_can_follow_copies_alone(service, feed, command):
    feed("t.x", "a.y")
    feed("a.y", "b.z")
    feed("a.y", "c.total", "OTHER")
    links = command("trace", "p.d.t", "--column", "x", "--dependency", "copy", "--format", "json").json["links"]
    assert [(link["target"], link["target_field"]) for link in links] == [
        ("bigquery:p.d.a", "y"),
        ("bigquery:p.d.b", "z"),
    ]


def sources(done):
    return [
        (row["field"], row["source_table"][-1], row["source_field"], row["dependency"]) for row in done.json["sources"]
    ]


def test_fields_go_one_hop_or_back_to_the_origin(service, feed, command):
    feed("a.price", "b.amount", "OTHER")
    feed("b.amount", "c.total")
    feed("a.id", "b.id")
    feed("b.ID", "c.key")
    assert sources(command("fields", "p.d.c", "--format", "json")) == [
        ("key", "b", "ID", "copy"),
        ("total", "b", "amount", "copy"),
    ]
    assert sources(command("fields", "p.d.c", "--origin", "--format", "json")) == [
        ("key", "a", "id", "copy"),
        ("total", "a", "price", "transform"),
    ]


def test_fields_that_cannot_be_listed_must_be_named_and_the_result_says_so(lineage_emulator, feed, command):
    feed("a.id", "b.id", tables=False)
    lineage_emulator.faults.no_streaming = True
    partial = command("fields", "p.d.b")
    assert (partial.status, "--column" in partial.out) == (3, True)
    assert sources(command("fields", "p.d.b", "--column", "id", "--format", "json")) == [("id", "a", "id", "copy")]
