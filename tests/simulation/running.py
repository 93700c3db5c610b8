"""Runs each proposed drop under the enforcing policy, and then finds the truth by running every pipeline once more."""

import contextlib
import os
import re
import runpy
import shutil
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from airflow_dataplex_lineage.emulator import Emulator
from airflow_dataplex_lineage.settings import OPTIONS
from tests.guard.running import start
from tests.simulation import building, worlds
from tests.support.bigquery.errors import Refusal
from tests.support.bigquery.stand_in import BigQueryStandIn

_SETTING = "AIRFLOW__DATAPLEX_LINEAGE__"


class Outcome(NamedTuple):
    seed: int
    drop: worlds.Drop
    breaks: list[str]
    """The pipelines that ran before the drop, and fail after it."""
    stopped: str
    """Why the guard stopped it, or nothing."""
    let_through_with: list[str]
    """The kinds of spoiled state with which the guard let through a drop that it had stopped."""


def simulate(seed, size=5):
    """Return the outcome of each drop in one world."""
    with tempfile.TemporaryDirectory() as home, BigQueryStandIn() as bigquery, Emulator() as emulator:
        (folder := Path(home, "dags")).mkdir()
        environment = bigquery.environment | {
            "DATAPLEX_LINEAGE_EMULATOR_HOST": emulator.host,
            "AIRFLOW_HOME": home,
            f"{_SETTING}PROJECT_ID": worlds.PROJECT,
            f"{_SETTING}LOCATION": "us",
            f"{_SETTING}GUARD": "enforce",
        }
        environment |= {f"{_SETTING}DAGS": str(folder)} if "dags" in OPTIONS else {}
        with mock.patch.dict(os.environ, environment):
            drops = worlds.world(seed, size)
            building.build(drops, bigquery, emulator, folder)
            return [_Night(drop, bigquery, emulator, folder).outcome(seed) for drop in drops]


class _Night:
    def __init__(self, drop, bigquery, emulator, folder):
        self.drop, self.bigquery, self.emulator, self.folder = drop, bigquery, emulator, folder
        self.state = folder.parent / "dataplex_lineage"

    def outcome(self, seed):
        drop, steps, today = self.drop, self.drop.dag.steps, worlds.day(self.drop.backfill_days)
        if drop.ran_last_night:
            with mock.patch.dict(os.environ, {f"{_SETTING}GUARD": "warn"}):
                self._run_tasks(range(len(steps)), "last_night", drop.backfill_days + 1)
        self.state.mkdir(exist_ok=True)
        old_state = shutil.copytree(self.state, self.folder.parent / f"old_{drop.dag.name}")
        started = datetime.now(UTC)
        assert not self._run_tasks(range(drop.step), "tonight", drop.backfill_days, started)
        for pipeline in drop.runs_meanwhile:
            building.record_run(self.bigquery, self.emulator, pipeline, pipeline.steps, 0, today)
        others = [pipeline for pipeline in (*drop.others, *drop.runs_meanwhile) if pipeline.is_live]
        others.sort(key=lambda pipeline: worlds.ROW in pipeline.steps[0])  # One that rebuilds the table may run last.
        working = [one for one in others if worlds.ROW in one.steps[0] or self._works(one.steps, worlds.day(0))]

        def attempt():
            return self._run_tasks([drop.step], "tonight", drop.backfill_days, None if drop.is_cleared else started)

        stopped = attempt()
        let_through = [kind for kind in (self._spoil_state(old_state) if stopped else ()) if not attempt()]
        assert self._works(steps[drop.step :], today)
        breaks = [one.name for one in working if not self._works(one.steps, worlds.day(0))]
        return Outcome(seed, drop, breaks, stopped, let_through)

    def _works(self, steps, day):
        try:
            for sql in steps:
                self.bigquery.sql(sql.replace("{day}", day))
        except Refusal:
            return False
        return True

    def _run_tasks(self, numbers, run_id, days_ago, started=None):
        """Run some of the DAG's tasks. Return the guard's message if it stops one."""
        dag = runpy.run_path(str(self.folder / f"{self.drop.dag.name}.py"))["dag"]
        dag.resolve_template_files()
        when = datetime.now(UTC) - timedelta(days=days_ago)
        run = SimpleNamespace(dag_id=dag.dag_id, run_id=run_id, start_date=started or datetime.now(UTC), run_after=when)
        run.run_type = "manual"
        dates = {"ds": f"{when:%F}", "ds_nodash": f"{when:%Y%m%d}", "logical_date": when}
        for number in numbers:
            result = start(dag.get_task(f"step_{number}"), dag_run=run, run_id=run_id, **dates)
            if result.outcome != "goes on":
                return result.message
            assert not result.error, repr(result.error)
        return ""

    def _spoil_state(self, old_state):
        """Spoil the state in each way in turn, and then put it back."""
        good = self.state.rename(self.folder.parent / "good_state")
        yield "deleted"
        for kind, origin in (("damaged", good), ("a month old", old_state)):
            shutil.rmtree(self.state, ignore_errors=True)
            for file in filter(Path.is_file, list(shutil.copytree(origin, self.state).rglob("*"))):
                content = file.read_bytes()
                file.write_bytes(content[: len(content) // 2] if kind == "damaged" else _a_month_earlier(content))
            yield kind
        shutil.rmtree(self.state)
        good.rename(self.state)


def _a_month_earlier(content):
    def earlier(match):
        with contextlib.suppress(ValueError):
            return f"{datetime.fromisoformat(match[0].decode()) - timedelta(days=31):%F}".encode()
        return match[0]

    return re.sub(rb"20\d\d-\d\d-\d\d", earlier, content)
