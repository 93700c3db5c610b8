"""The `column_links` setting."""

import pytest

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.delivery.bulk import replay, send_events
from tests.delivery.events import connection, event, fqn, links, pending, stored, table, transport

COLUMN_LINKS = {
    (fqn("in0"), source, fqn("out0"), target)
    for source, target in [("id", "id"), ("amount", "total"), ("email", "id"), ("email", "total")]
}


def used(field, kind, subtype):
    return {**table("in0"), "field": field, "transformations": [{"type": kind, "subtype": subtype}]}


def with_columns(number=0):
    fields = {
        "id": {"inputFields": [used("id", "DIRECT", "IDENTITY")]},
        "total": {"inputFields": [used("amount", "DIRECT", "AGGREGATION"), used("*", "DIRECT", "AGGREGATION")]},
    }
    lineage = {"fields": fields, "dataset": [used("email", "INDIRECT", "FILTER")]}
    return event(number, inputs=[table("in0")], outputs=[table(f"out{number}", columnLineage=lineage)])


def verdict(command, column):
    return command("impact", fqn("in0"), "--column", column, "--format", "json").json["verdict"]


def test_by_default_only_the_event_is_sent(lineage_emulator):
    transport().emit(with_columns())
    assert lineage_emulator.calls == {"ProcessOpenLineageRunEvent": 1}


def test_columns_are_written_once_with_their_dependency_types(lineage_emulator, spool, command):
    for _ in range(2):
        transport(column_links=True).emit(with_columns())
    assert (lineage_emulator.links(), lineage_emulator.column_links()) == (links(0), COLUMN_LINKS)
    api = LineageApi(connection())
    found = api.search_links(target={"name": fqn("out0"), "column": "id"})
    assert {(link.source_field, link.dependency) for link in found} == {(("id",), "copy"), (("email",), "transform")}
    runs = [run.name for process in api.list_processes() for run in api.list_runs(process.name)]
    assert [len(list(api.list_lineage_events(run))) for run in runs] == [1, 1]
    assert not stored(spool)
    assert verdict(command, "email") == "blocked"


def test_a_wide_table_loses_no_column(lineage_emulator):
    fields = {f"c{n}": {"inputFields": [used(f"c{n}", "DIRECT", "IDENTITY")]} for n in range(1601)}
    send_events(connection(column_links=True), [event(outputs=[table("out0", columnLineage={"fields": fields})])])
    assert len(lineage_emulator.column_links()) == 1601


def test_they_wait_out_an_outage_in_the_spool_and_go_to_their_own_location(lineage_emulator, spool):
    lineage_emulator.faults.error_rate = 1
    transport(column_links=True, location="eu").emit(with_columns())
    assert (len(stored(spool)), pending()) == (2, links(0))
    lineage_emulator.faults.error_rate = 0
    assert replay(connection()).counts["sent"] == 2
    assert (lineage_emulator.links("eu"), lineage_emulator.column_links("eu")) == (links(0), COLUMN_LINKS)


@pytest.mark.parametrize("fault", [{"refuse_column_links": True}, {"denied_methods": {"CreateProcess"}}])
def test_a_refusal_costs_no_table_link_and_can_be_replayed(lineage_emulator, spool, fault):
    lineage_emulator.faults.update(fault)
    transport(column_links=True).emit(with_columns())
    send_events(connection(column_links=True), map(with_columns, range(1, 12)))
    assert len(lineage_emulator.links()) == len(stored(spool, "refused")) == len(stored(spool)) == 12
    lineage_emulator.faults.update({"refuse_column_links": False, "denied_methods": set()})
    assert replay(connection(), refused=True).counts["sent"] == 12
    assert lineage_emulator.column_links() >= COLUMN_LINKS


def test_where_the_service_drops_them_a_column_audit_is_unknown(lineage_emulator, command):
    lineage_emulator.faults.column_links = False
    transport(column_links=True).emit(with_columns())
    assert verdict(command, "amount") == verdict(command, "unused") == "unknown"
