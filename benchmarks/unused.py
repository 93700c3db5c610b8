"""``unused`` on a whole project, beside one ``impact`` for each table. BigQuery is the stand-in of the tests.

Each command runs in a process of its own, with the default evidence. Its CPU time is our own time.
"""

from __future__ import annotations

import json
import os
import resource
from collections.abc import Iterator

from benchmarks.harness import COMMAND, Row, duration, emulator_process, print_table, run_process
from tests.support.bigquery.stand_in import BigQueryStandIn

WHERE = ["--project", "test-project", "--location", "us", "--format", "json"]
SAMPLE = 4


def seed(bigquery: BigQueryStandIn, count: int, readers: int) -> None:
    """Make a tenth of the objects views, in chains of five. Half of the tables are read, each by several people."""
    views = count // 10
    for dataset in ("raw", "mart"):
        bigquery.dataset(f"shop.{dataset}")
    for number in range(count - views):
        table = {
            "type": "TABLE",
            "numBytes": str(number * 2**20),
            "schema": {"fields": [{"name": "id", "type": "INT64"}]},
        }
        bigquery.catalog.add(("shop", "raw", f"t{number}"), table)
    for number in range(views):
        source = f"shop.mart.v{number - 1}" if number % 5 else f"shop.raw.t{number * 8}"
        bigquery.view(f"shop.mart.v{number}", f"SELECT id FROM `{source}` WHERE id > {number}", columns=["id"])
    bigquery.many_jobs(count * 5, dataset="shop.raw", tables=count // 2, users=readers)


def run(*words: str) -> tuple[dict, float, float, float]:
    """Return a command's JSON, its CPU time, its wall time and its peak memory."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = run_process(*COMMAND, *words, *WHERE)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = json.loads(done.output) if done.status < 2 else None
    if not result:
        raise RuntimeError(done.output[-2000:])
    return result, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.seconds, done.megabytes


def measure(sizes: list[tuple[int, int]]) -> Iterator[Row]:
    for count, readers in sizes:
        with emulator_process(), BigQueryStandIn() as bigquery:
            os.environ.update(bigquery.environment, NO_GCE_CHECK="true")
            seed(bigquery, count, readers)
            found, cpu, wall, megabytes = run("unused", "shop")
            ours = f"{duration(cpu)} of CPU, {megabytes:,.0f} MB, {len(bigquery.queries)} queries; "
            ours += f"{duration(wall)} with the stand-ins' time"
            sample = found["tables"][:: count // SAMPLE]
            alone = [run("impact", row["name"]) for row in sample]
            if [row["verdict"] for row in sample] != [one[0]["verdict"] for one in alone]:
                raise RuntimeError("unused and impact disagree.")
            each = sum(one[2] for one in alone) / len(alone)
            peer = f"`impact` each: {duration(each)} (mean of {SAMPLE}), so {each * count / wall:,.0f} times as long"
            yield Row(
                "`unused`",
                f"{count:,} tables, {len(found['drop_order']):,} unused; {count * 5:,} jobs, {readers} readers a table",
                ours,
                peer,
            )


if __name__ == "__main__":
    print_table(measure([(2000, 10), (20_000, 2), (20_000, 10)]))
