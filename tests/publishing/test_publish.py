"""Processes, runs and batches, against the emulator."""

from datetime import UTC, datetime, timedelta

import pytest

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.api.links import Link
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.emulator import Emulator
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.publishing.process import ProcessInfo, delete_processes
from airflow_dataplex_lineage.publishing.publish import publish

A, B, C = (f"bigquery:p.d.{table}" for table in "abc")
STEP = ProcessInfo("load", "dag.task", "manual__2027-01-01T00:00:00+00:00")
COLUMNS = [Link(A, B, (f"c{number}",), ("total",), "transform") for number in range(250)]


def events(api, published):
    return list(api.list_lineage_events(published.run))


def test_links_go_in_batches_under_a_custom_process_and_a_completed_run(api, lineage_emulator):
    published = publish(api, STEP, COLUMNS)
    assert (published.table_links, published.column_links) == (1, 250)
    assert sorted(len(event.links) for event in events(api, published)) == [1, 50, 100, 100]
    assert lineage_emulator.links() == {(A, B)}
    assert len(lineage_emulator.column_links()) == 250
    process = api.get_process(published.process)
    assert (process.display_name, process.origin.source_type.name, dict(process.attributes)) == ("load", "CUSTOM", {})
    assert api.get_run(published.run).state.name == "COMPLETED"


def test_a_retry_doubles_nothing_whatever_the_order_and_the_lost_replies(api, lineage_emulator):
    lineage_emulator.faults.lost_reply_rate = 0.2
    first = publish(api, STEP, COLUMNS)
    assert publish(api, STEP, COLUMNS[::-1] * 2) == first
    assert len(events(api, first)) == 4
    assert len(list(api.list_runs(first.process))) == 1


def test_an_event_that_exists_is_success_when_its_request_id_is_forgotten(api, monkeypatch):
    published = publish(api, STEP, [Link(A, B)])
    with Emulator() as forgetful:
        monkeypatch.setenv("DATAPLEX_LINEAGE_EMULATOR_HOST", forgetful.host)
        copy = LineageApi(ApiSession(api.connection.settings))
        copy.create_process(api.get_process(published.process))
        copy.create_run(published.process, api.get_run(published.run))
        copy.create_lineage_event(published.run, events(api, published)[0])
        assert len(events(copy, publish(copy, STEP, [Link(A, B)]))) == 1
        assert forgetful.statuses[409] == 3


def test_a_retry_with_other_links_publishes_them(api, lineage_emulator):
    publish(api, STEP, [Link(A, B)])
    publish(api, STEP, [Link(A, C)])
    assert lineage_emulator.links() == {(A, B), (A, C)}


def test_a_later_run_renews_the_links_and_their_time(api, lineage_emulator):
    publish(api, STEP, [Link(A, B), Link(A, C)])
    (before,) = api.search_links(target=B)
    lineage_emulator.advance(timedelta(days=29))
    publish(api, STEP._replace(run="later"), [Link(A, B)])
    lineage_emulator.advance(timedelta(days=6))
    (after,) = api.search_links(source=A)
    assert (after.target, after.last_seen > before.last_seen) == (B, True)


def test_a_run_that_is_repeated_days_later_renews_its_links(api):
    published = publish(api, STEP, [])
    api.update_run({"name": published.run, "start_time": datetime.now(UTC) - timedelta(days=20, hours=1)})
    publish(api, STEP, [Link(A, B)])
    assert next(api.search_links(source=A)).last_seen > datetime.now(UTC) - timedelta(days=1)


def test_what_was_deleted_can_be_published_again_in_the_same_run(api, lineage_emulator):
    process = publish(api, STEP, [Link(A, B)]).process
    assert delete_processes(api, process.rpartition("/")[2]) == {"deleted": [process], "missing": []}
    assert not lineage_emulator.links()
    assert delete_processes(api, [process]) == {"deleted": [], "missing": [process]}
    publish(api, STEP, [Link(A, B)])
    assert lineage_emulator.links() == {(A, B)}


@pytest.mark.parametrize("given", [None, [], "", "Export orders", "projects/p/locations/us", ["fine", "a/runs/b"]])
def test_only_a_process_can_be_deleted(api, lineage_emulator, given):
    with pytest.raises(InputError, match="is not a process"):
        delete_processes(api, given)
    assert not lineage_emulator.calls


def test_any_display_name_can_be_created_and_updated(api):
    steps = [ProcessInfo(f"导出 orders/{'é' * 300}{end}", run="a/b+c" * 100) for end in ("1", "2", "2")]
    processes = [publish(api, step, [Link(A, B)]).process for step in steps]
    assert len(set(processes)) == 2
    assert api.get_process(processes[0]).display_name.startswith("导出 orders_é")


def test_an_update_keeps_other_attributes_and_sql_only_while_it_is_given(api):
    first = STEP._replace(attributes={"team": "a", "since": datetime(2027, 1, 1, tzinfo=UTC)}, sql="SELECT 1")
    process = publish(api, first, []).process
    assert api.get_process(process).attributes["sql"] == "SELECT 1"
    publish(api, STEP._replace(attributes={"team": "b"}), [])
    assert dict(api.get_process(process).attributes) == {"team": "b", "since": "2027-01-01T00:00:00+00:00"}
    full = {f"key{number}": number for number in range(100)}
    publish(api, STEP._replace(attributes=full), [])
    assert dict(api.get_process(process).attributes) == full
    with pytest.raises(InputError, match="at most 100 attributes"):
        publish(api, STEP._replace(attributes=full, sql="SELECT 1"), [])


def test_an_account_that_may_only_create_can_publish_again(api, lineage_emulator):
    lineage_emulator.faults.denied_methods = {"GetProcess", "UpdateProcess", "GetRun", "UpdateRun"}
    publish(api, STEP, [Link(A, B)])
    publish(api, STEP, [Link(A, C)])
    assert lineage_emulator.links() == {(A, B), (A, C)}


def test_refused_column_links_cost_no_table_link_and_a_rerun_adds_them(api, lineage_emulator):
    lineage_emulator.faults.refuse_column_links = True
    with pytest.raises(ServiceError, match=r"1 of 1 table links and 0 of 250 column links.*again is safe") as caught:
        publish(api, STEP, COLUMNS)
    assert not caught.value.transient
    assert lineage_emulator.links() == {(A, B)}
    (run,) = api.list_runs(next(api.list_processes()).name)
    assert run.state.name == "FAILED"
    lineage_emulator.faults.refuse_column_links = False
    assert len(events(api, publish(api, STEP, COLUMNS))) == 4


def test_a_denial_stops_the_remaining_batches_and_names_the_role(api, lineage_emulator):
    lineage_emulator.faults.denied_methods = {"CreateLineageEvent"}
    with pytest.raises(ServiceError, match=r"Published 0 of 1 table links.*datalineage\.producer"):
        publish(api, STEP, COLUMNS)
    assert lineage_emulator.calls["CreateLineageEvent"] == 1
