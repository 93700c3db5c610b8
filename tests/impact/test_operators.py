"""The check, the trace and the sensors, called in this process. Real runs are in `end_to_end`."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
from airflow.providers.common.compat.sdk import TaskDeferred
from openlineage.client.event_v2 import Dataset

from airflow_dataplex_lineage.compat import AirflowException, AirflowFailException
from airflow_dataplex_lineage.errors import ServiceError
from airflow_dataplex_lineage.impact.waivers import Waiver
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator, DataplexTraceLineageOperator
from airflow_dataplex_lineage.sensors import DataplexImpactSensor, DataplexLineageSensor
from airflow_dataplex_lineage.triggers import DataplexWaitTrigger

pytestmark = pytest.mark.airflow
OLD = datetime.now(UTC) - timedelta(days=20)


def check(**arguments):
    return DataplexImpactCheckOperator(task_id="check", **arguments).execute({})


def test_clear_goes_on_and_blocked_fails_for_good(seed_links):
    seed_links("p.d.a", "p.d.b")
    assert check(targets="p.d.b")["verdict"] == "clear"
    with pytest.raises(AirflowFailException, match=r"Blocked.*p\.d\.b"):
        check(sql="DROP TABLE a", default_dataset="p.d")


def test_unknown_is_retried_only_if_its_gap_is_transient(lineage_emulator):
    with pytest.raises(AirflowFailException, match="Unknown"):
        check(targets="p.d.typo")
    lineage_emulator.faults.unreachable_locations = {"eu"}
    with pytest.raises(AirflowException, match="Unknown") as caught:
        check(targets="p.d.typo", location=["us", "eu"])
    assert not isinstance(caught.value, AirflowFailException)


@pytest.mark.parametrize("targets", [[], None, ""])
def test_no_targets_is_no_pass(lineage_emulator, targets):
    with pytest.raises(AirflowFailException, match="nothing to audit"):
        check(targets=targets)


def trace(**arguments):
    return DataplexTraceLineageOperator(task_id="trace", **arguments).execute({})


def test_a_trace_returns_each_shape(service, seed_links):
    seed_links("custom:t", "custom:a", "custom:b")
    seed_links("custom:t", "custom:c", when=OLD)
    assert trace(targets="custom:t") == ["custom:a", "custom:b", "custom:c"]
    assert trace(targets="custom:t", since="7d", depth="1") == ["custom:a"]
    assert trace(targets="custom:t", shape="nested") == {"custom:a": {"custom:b": None}, "custom:c": None}
    links = trace(targets="custom:b", direction="upstream", shape="links")
    assert [(link["source"], link["depth"]) for link in links] == [("custom:a", 1), ("custom:t", 2)]


def test_a_partial_trace_fails_the_task(lineage_emulator, seed_links):
    seed_links("p.d.a", "p.d.b")
    lineage_emulator.faults.unreachable_locations = {"eu"}
    with pytest.raises(ServiceError, match="partial"):
        trace(targets="p.d.a", location="us,eu")


def test_the_impact_sensor_is_ready_after_a_quiet_time(seed_links):
    seed_links("p.d.t", "p.d.a", when=OLD)
    assert DataplexImpactSensor(task_id="s", targets="p.d.t", quiet_for=timedelta(days=14)).poke({})
    assert not DataplexImpactSensor(task_id="s", targets="p.d.t", quiet_for="25d").poke({})
    with pytest.raises(AirflowFailException, match="reaches back 30 days"):
        DataplexImpactSensor(task_id="s", targets="p.d.t", quiet_for="60d").poke({})


def test_the_lineage_sensor_waits_out_index_lag(service, seed_links):
    service.faults.index_lag = 600
    seed_links("p.d.a", "p.d.b")
    seed_links(("p.d.a", "x"), ("p.d.b", "y"))
    column_link = ({"name": "p.d.a", "column": "x"}, {"name": "p.d.b", "column": "Y"})
    sensor = DataplexLineageSensor(task_id="s", links=[("p.d.a", "p.d.b"), column_link])
    assert not sensor.poke({})
    service.advance(timedelta(minutes=11))
    assert sensor.poke({})
    assert not DataplexLineageSensor(task_id="s", links=[("p.d.b", "p.d.a")]).poke({})


def test_the_trigger_carries_every_option_as_json_and_never_blocks_the_loop(lineage_emulator, seed_links):
    lineage_emulator.add_links(("p.d.t", f"p.d.{name}") for name in ("waived", "ignored"))
    seed_links("p.d.t", "p.d.old", when=OLD)
    sensor = DataplexImpactSensor(
        task_id="s",
        targets=[Dataset("bigquery", "p.d.t")],
        waivers=[Waiver("p.d.waived", "done", "2999-01-01")],
        ignore={"p.d.ignored"},
        since=OLD + timedelta(days=1),
        location=("us", "eu"),
        deferrable=True,
        poke_interval=0.01,
    )
    lineage_emulator.faults.denied_projects = {"test-project"}
    with pytest.raises(TaskDeferred) as deferred:
        sensor.execute({})
    trigger = DataplexWaitTrigger(**json.loads(json.dumps(deferred.value.trigger.serialize()[1])))

    async def release_a_hung_check():
        """If the check held the loop, this could never see its call, nor let it go."""
        waiting = asyncio.ensure_future(anext(trigger.run()))
        while not lineage_emulator.calls:
            await asyncio.sleep(0.01)
        lineage_emulator.faults.hang = False
        return await asyncio.wait_for(waiting, 25)

    lineage_emulator.calls.clear()
    lineage_emulator.faults.denied_projects, lineage_emulator.faults.hang = set(), True
    event = asyncio.run(release_a_hung_check())
    assert sensor.execute_complete({}, event=event.payload, **deferred.value.kwargs)["verdict"] == "clear"
