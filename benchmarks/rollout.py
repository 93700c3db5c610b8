"""``verdicts`` over a large log, what recording one costs, and matching many waivers."""

from __future__ import annotations

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.impact.result import CERTAIN, Consumer, Impact, Remedies
from airflow_dataplex_lineage.impact.waiver_sources import parse_waivers
from airflow_dataplex_lineage.impact.waivers import LoadedWaivers, Waivers
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.state import open_state
from airflow_dataplex_lineage.state.verdicts import VerdictLog
from airflow_dataplex_lineage.verdicts.record import details_of
from benchmarks.harness import COMMAND, Row, duration, print_table, run_process, timed
from tests.support.gcs import CloudStorage

TASKS = 2000


def _details(number: int) -> dict[str, object]:
    """One task in five is blocked. Every run drops a table of its own, so no two records are alike."""
    task = number % TASKS
    table = f"bigquery:shop.staging.t{task}_{number}"
    readers = [f"bigquery:shop.mart.report_{task}_{index}" for index in range(3 * (task % 5 == 0))]
    impact = Impact(
        [Target(table)],
        [Consumer(name, 1, CERTAIN, ("jobs",), table, owners=("finance",)) for name in readers],
        went_ahead=bool(readers),
        remedies=Remedies(tuple((name, table) for name in readers)),
    )
    return details_of(f"dag_{task // 10}", f"drop_{task}", impact)


def _log(where: str) -> VerdictLog:
    return VerdictLog(open_state(ApiSession(Settings(state=where))))


def _summarized(where: str, records: int) -> str:
    before = os.times()
    done = run_process(*COMMAND, "verdicts", "--state", where, "--format", "json")
    assert sum(step["count"] for step in json.loads(done.output)["steps"]) == records
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return f"{duration(cpu)} of CPU ({done})"


def verdicts(records: int) -> Iterator[Row]:
    """Tasks' own code writes the log into a folder. The bucket gets a copy of its files, and then more verdicts."""
    size = f"{records:,} verdicts of {TASKS:,} tasks"
    with tempfile.TemporaryDirectory() as home, CloudStorage("state") as storage:
        os.environ.update(AIRFLOW_HOME=home, STORAGE_EMULATOR_HOST=storage.url)
        log, start = _log(f"{home}/state"), time.time() - 6 * 86_400
        times = [timed(lambda n=n: log.append(_details(n), start + n * 5))[0] for n in range(records)]
        yield Row("`verdicts`, in a folder", size, _summarized(f"{home}/state", records))
        for file in Path(home, "state").rglob("*.gz"):
            name = str(file.relative_to(f"{home}/state"))
            storage.buckets["state"][name] = file.read_bytes()
        result = _summarized("gs://state", records)
        stored = sum(map(len, storage.buckets["state"].values()))
        yield Row("`verdicts`, in a bucket", size, f"{result}, {len(storage.calls)} calls, {stored / 1e6:.1f} MB read")
        cost = f"median {duration(statistics.median(times))}, longest {duration(max(times))}"
        yield Row("Recording a verdict, in a folder", size, cost)
        storage.calls.clear()
        log = _log("gs://state")
        for number in range(320):
            log.append(_details(number))
        yield Row("Recording a verdict, in a bucket", "320 more", f"{len(storage.calls) / 320:.1f} calls on average")


def waivers() -> Iterator[Row]:
    """Read and match as many waivers as there are consumers. A third are names, and the rest are globs."""
    forms = ("shop.mart.report_{}_daily", "shop.mart.report_{}_*", "*.report_{}_daily")
    for count in (300, 3000, 9000):
        text = "".join(
            f"- {{consumer: '{forms[n % 3].format(n)}', target: shop.raw.t, reason: moved, expires: 2999-01-01}}\n"
            for n in range(count)
        )
        started = time.process_time()
        loaded = Waivers(LoadedWaivers(parse_waivers(text.encode(), "")), "shop", datetime.now(UTC))
        scope = loaded.scope("bigquery:shop.raw.t")
        assert all(loaded.reason(scope, f"bigquery:shop.mart.report_{n}_daily") for n in range(count))
        seconds = time.process_time() - started
        yield Row("Reading and matching waivers", f"{count:,} waivers and consumers", f"{duration(seconds)} of CPU")


if __name__ == "__main__":
    print_table(row for rows in (waivers(), verdicts(int((sys.argv[1:] or [100_000])[0]))) for row in rows)
