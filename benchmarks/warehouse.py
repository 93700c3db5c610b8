"""The audit against a large warehouse. BigQuery is the stand-in of the tests, which runs in this process.

The command runs in a process of its own. Its CPU time is our own time: the rest of the wait is the stand-in's.
"""

from __future__ import annotations

import json
import os
import resource
import sys
from collections.abc import Iterator

from benchmarks.harness import COMMAND, Row, duration, emulator_process, print_table, run_process
from tests.support.bigquery.stand_in import BigQueryStandIn

TABLES = 1000
VIEW = """
WITH recent AS (
  SELECT o.id, o.email, o.total, c.id AS customer
  FROM `{source}` AS o JOIN `shop.raw.customers` AS c USING (id)
  WHERE o.total > {number} AND c.id NOT IN (SELECT id FROM `shop.raw.blocked`)
)
SELECT id, email, SUM(total) AS total, COUNT(DISTINCT customer) AS customers FROM recent GROUP BY id, email
"""

# What people write by hand: fetch every view and parse it, then ask job history who read the tables.
BY_HAND = """
import sys, sqlglot
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery
client = bigquery.Client("test-project", AnonymousCredentials())
wanted = {name.rpartition(".")[2] for name in sys.argv[1:]}
views = client.query_and_wait("SELECT view_definition FROM `shop`.`region-us`.INFORMATION_SCHEMA.VIEWS")
found = sum(
    any(table.name in wanted for table in sqlglot.parse_one(row[0], read="bigquery").find_all(sqlglot.exp.Table))
    for row in views
)
found += len(list(client.query_and_wait(
    "SELECT r.table_id, j.user_email, COUNT(*) AS jobs FROM `region-us`.INFORMATION_SCHEMA.JOBS_BY_ORGANIZATION AS j, "
    f"UNNEST(j.referenced_tables) AS r WHERE r.table_id IN {tuple([*wanted, ''])} GROUP BY r.table_id, j.user_email"
)))
print(found)
"""


def seed(bigquery: BigQueryStandIn, targets: int, views: int, jobs: int) -> None:
    """Spread views and jobs over 1,000 tables, of which the targets are the first. Half the views read a view."""
    for number in range(targets):
        bigquery.table(f"shop.raw.t{number}", "id INT64, email STRING, total FLOAT64")
    for number in range(views):
        source = f"shop.mart.v{number - views // 2}" if number >= views // 2 else f"shop.raw.t{number % TABLES}"
        bigquery.view(f"shop.mart.v{number}", VIEW.format(source=source, number=number), columns=["id"])
    bigquery.many_jobs(jobs, dataset="shop.raw", tables=TABLES)


def cost(bigquery: BigQueryStandIn, *words: str) -> tuple[str, str]:
    """Run a program, and return what it printed and what it took."""
    bigquery.requests.clear()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = run_process(*words)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    own = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    if done.status > 1 or "Traceback" in done.output:
        raise RuntimeError(done.output[-2000:])
    figures = f"{duration(own)} of CPU, {done.megabytes:,.0f} MB, {len(bigquery.queries)} queries"
    return done.output, f"{figures}; {duration(done.seconds)} with the stand-in's time"


def measure() -> Iterator[Row]:
    for targets, views, jobs in ((1, 100, 10_000), (100, 10_000, 1_000_000)):
        with emulator_process(), BigQueryStandIn() as bigquery:
            os.environ.update(bigquery.environment, NO_GCE_CHECK="true")
            seed(bigquery, targets, views, jobs)
            names = [f"shop.raw.t{number}" for number in range(targets)]
            audit = [*COMMAND, "impact", *names, "--project", "test-project", "--location", "us", "--format", "json"]
            audit += ["--evidence", "views,jobs"]
            size = f"{targets} target{'s' * (targets > 1)}, {views:,} views, {jobs:,} jobs"
            for interface, options in (("`impact`", []), ("`impact --column`", ["--column", "email"])):
                output, ours = cost(bigquery, *audit, *options)
                report = json.loads(output)
                if report["gaps"] or not report["consumers"]:
                    raise RuntimeError(f"The audit was not complete: {report['gaps']}")
                peer = "" if options else f"By hand: {cost(bigquery, sys.executable, '-c', BY_HAND, *names)[1]}"
                yield Row(f"{interface}, views and jobs", size, ours, peer)


if __name__ == "__main__":
    print_table(measure())
