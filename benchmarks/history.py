"""What a repeated audit costs in BigQuery. The stand-in bills whole columns of whole days, as BigQuery does.

Set ``BASELINE_CHECKOUT`` to a checkout of an earlier release to measure that too.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime

from benchmarks.harness import COMMAND, Row, emulator_process, print_table, run_process
from benchmarks.warehouse import TABLES, cost, seed
from tests.support.bigquery.stand_in import BigQueryStandIn

OPTIONS = ["--project", "shop", "--location", "us", "--format", "json", "--evidence", "views,jobs"]
# Each audit runs in a process of its own, as a mapped task does.
MAPPED = """
import contextlib, io, multiprocessing, sys
import airflow_dataplex_lineage.warehouses.bigquery, airflow_dataplex_lineage.evidence.jobs
from airflow_dataplex_lineage.cli import main

def audit(number):
    with contextlib.redirect_stdout(io.StringIO()):
        return main(["impact", f"shop.raw.t{number}", *sys.argv[2:]])

with multiprocessing.get_context("fork").Pool(16, maxtasksperchild=1) as pool:
    assert set(pool.map(audit, range(int(sys.argv[1])), chunksize=1)) == {1}
"""


def audit(bigquery: BigQueryStandIn, command: list[str], *options: str) -> tuple[int, int, str]:
    """Run one audit. Return the number of consumers, the bytes scanned, and what it took in words."""
    bigquery.jobs.billing.scanned.clear()
    output, figures = cost(bigquery, *command, "impact", "shop.raw.t0", *OPTIONS, *options)
    report, scanned = json.loads(output), sum(bigquery.jobs.billing.scanned)
    if report["gaps"]:
        raise RuntimeError(f"The audit was not complete: {report['gaps']}")
    return len(report["consumers"]), scanned, f"{scanned / 1e6:,.1f} MB scanned, {figures}"


def repeated(jobs: int) -> Iterator[Row]:
    with emulator_process(), BigQueryStandIn() as bigquery:
        os.environ.update(bigquery.environment, NO_GCE_CHECK="true")
        bigquery.engine.db.execute("SET enable_progress_bar = false")
        seed(bigquery, 1, 100, 0)
        bigquery.many_jobs(jobs, dataset="shop.raw", tables=TABLES, project="shop")
        for scope, options in (("the organisation", []), ("one project", ["--projects", "shop"])):
            with tempfile.TemporaryDirectory() as state:
                os.environ["AIRFLOW__DATAPLEX_LINEAGE__STATE"] = state
                first, again = (audit(bigquery, COMMAND, *options) for _ in range(2))
            del os.environ["AIRFLOW__DATAPLEX_LINEAGE__STATE"]
            peer, share = "", f"1/{first[1] / again[1]:.0f} of the first"
            if checkout := os.environ.get("BASELINE_CHECKOUT"):
                old = audit(bigquery, ["env", f"--chdir={checkout}", f"PYTHONPATH={checkout}", *COMMAND], *options)
                assert old[0] == first[0]
                peer, share = f"Earlier release: {old[2]}", f"1/{old[1] / again[1]:.0f} of the earlier release"
            assert first[0] == again[0]
            size = f"{jobs:,} jobs in {scope}"
            yield Row("`impact`, first", size, first[2], peer)
            yield Row(f"`impact`, repeated at {datetime.now(UTC):%H:%M} UTC", size, f"{again[2]}; {share}")


def mapped(drops: int, jobs: int) -> Row:
    with emulator_process(), BigQueryStandIn() as bigquery:
        os.environ.update(bigquery.environment, NO_GCE_CHECK="true")
        seed(bigquery, drops, 0, 0)
        bigquery.many_jobs(jobs, dataset="shop.raw", tables=TABLES, users=5, project="shop")
        done = run_process(sys.executable, "-c", MAPPED, str(drops), *OPTIONS, "--projects", "shop")
        if done.status:
            raise RuntimeError(done.output[-2000:])
        scanned = bigquery.jobs.billing.scanned
        whole = sum(count > max(scanned) / 2 for count in scanned)
        figures = f"{len(scanned)} queries, of which {whole} read the whole window"
        return Row(f"{drops} audits, 16 at a time, with no summary yet", f"{jobs:,} jobs in one project", figures)


def measure() -> Iterator[Row]:
    yield from repeated(1_000_000)
    yield mapped(200, 100_000)


if __name__ == "__main__":
    print_table(measure())
