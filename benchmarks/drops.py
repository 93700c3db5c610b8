"""The safe drop and the restore. BigQuery is the stand-in of the tests, which runs in this process.

Each runs in a process of its own. Its CPU time, counted once it has started, is our own time.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator

from benchmarks.harness import Row, duration, emulator_process, print_table, run_process
from tests.support.bigquery.stand_in import BigQueryStandIn

TIMED = """
import json, sys, time
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
from airflow_dataplex_lineage.operators import BigQueryRestoreDropOperator, BigQuerySafeDropOperator
names, result = sys.argv[1:], None
started = time.process_time()
{work}
print(json.dumps([time.process_time() - started, result]))
"""
DROP = "result = BigQuerySafeDropOperator(task_id='drop', targets=names).execute({})['path']"
RESTORE = "BigQueryRestoreDropOperator(task_id='restore', receipt=names[0]).execute({})"

# What people write by hand, with no audit, no receipt and no check that the table has not changed.
CLIENT = "client = bigquery.Client('test-project', AnonymousCredentials())\n"
DROP_BY_HAND = f"""{CLIENT}
for name in names:
    client.query_and_wait(f"CREATE SNAPSHOT TABLE `{{name}}_backup` CLONE `{{name}}`")
    client.delete_table(name)
"""
RESTORE_BY_HAND = f"""{CLIENT}
for name in names:
    client.query_and_wait(f"CREATE TABLE `{{name}}` CLONE `{{name}}_backup`")
"""


def run(bigquery: BigQueryStandIn, work: str, names: list[str]) -> tuple[str, str]:
    """Return what the work cost, and its result."""
    before = len(bigquery.requests)
    done = run_process(sys.executable, "-c", TIMED.format(work=work), *names)
    if done.status:
        raise RuntimeError(done.output)
    seconds, result = json.loads(done.output.splitlines()[-1])
    calls = len(bigquery.requests) - before
    return f"{duration(seconds)} own time, {calls:,} call{'s' * (calls != 1)}", result


def seed(bigquery: BigQueryStandIn, names: list[str]) -> None:
    for name in names:
        bigquery.table(name, rows=[(1, "a@example.com")], days_ago=200)


def measure() -> Iterator[Row]:
    for count, size in ((1, "1 table"), (100, "100 tables")):
        with emulator_process(), BigQueryStandIn() as bigquery:
            os.environ.update(bigquery.environment)
            os.environ["AIRFLOW__DATAPLEX_LINEAGE__PROJECT_ID"] = "test-project"
            os.environ["AIRFLOW__DATAPLEX_LINEAGE__LOCATION"] = "us"
            names = [f"shop.raw.t{number}" for number in range(count)]
            seed(bigquery, names)
            drop, receipt = run(bigquery, DROP, names)
            assert not any(map(bigquery.exists, names))
            restore, _ = run(bigquery, RESTORE, [receipt])
            assert all(map(bigquery.rows, names))
            seed(bigquery, names)  # By hand, a table that was restored once cannot be restored again.
            by_hand = [run(bigquery, work, names)[0] for work in (DROP_BY_HAND, RESTORE_BY_HAND)]
            yield Row("BigQuerySafeDropOperator", size, drop, f"snapshot and delete by hand, no audit: {by_hand[0]}")
            yield Row("BigQueryRestoreDropOperator", size, restore, f"clone by hand: {by_hand[1]}")


if __name__ == "__main__":
    print_table(measure())
