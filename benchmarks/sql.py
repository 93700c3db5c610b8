"""The SQL readers: the quick look, ``changes`` on a folder and on one large script, and what a view reads."""

from __future__ import annotations

import logging
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import sqlglot

from airflow_dataplex_lineage.sql import BigQueryScope, find_changes, identifiers, read_query
from benchmarks.harness import COMMAND, Row, duration, print_table, run_process, timed

SCOPE = BigQueryScope("shop")
# Airflow has loaded the modules of the first line long before a task starts.
_COLD_START = """import collections.abc, enum, logging, re, sys, time, typing
text = open(sys.argv[1]).read(); started = time.perf_counter()
{}
print(time.perf_counter() - started)"""
_OURS = "from airflow_dataplex_lineage.sql import may_break; assert not may_break(text)"
_PEER = "import sqlglot; sqlglot.tokenize(text, 'bigquery')"
_PEER_ON_A_FOLDER = """import pathlib, sqlglot, sys
for file in pathlib.Path(sys.argv[1]).iterdir(): sqlglot.parse(file.read_text(), 'bigquery')"""


def query(number: int, stages: int = 20) -> str:
    """Write a query of ten lines a stage, with the words that a search for DROP or CALL would trip over."""
    parts = [
        f"""stage_{stage} AS (
  -- drop duplicates, so that each ride's fare counts once
  SELECT r.ride_id, r.drop_off, SAFE_DIVIDE(r.fare_{stage}, NULLIF(r.minutes, 0)) AS rate,
    CASE WHEN r.channel = 'call' THEN 'phone' ELSE c.kind END AS channel
  FROM `shop.raw.rides_{number}` AS r
  LEFT JOIN `shop.raw.customers` AS c ON c.id = r.customer_id
  WHERE r.day BETWEEN '2027-01-01' AND '2027-01-31'
    AND r.status NOT IN ('void', 'test')
  QUALIFY ROW_NUMBER() OVER (PARTITION BY r.ride_id ORDER BY r.updated DESC) = 1
)"""
        for stage in range(stages)
    ]
    return "WITH " + ",\n".join(parts) + "\nSELECT * FROM stage_0"


def production_script(number: int) -> str:
    """Write daily work round such a query: a replace, a reload, a drop and re-create, or the query alone."""
    heads = (
        "CREATE OR REPLACE TABLE mart.t_{0} AS\n",
        "DELETE mart.t_{0} WHERE day = '2027-01-01';\nINSERT mart.t_{0}\n",
        "DROP TABLE IF EXISTS mart.t_{0};\nCREATE TABLE mart.t_{0} AS\n",
        "",
    )
    return heads[number % len(heads)].format(number) + query(number)


def migration(characters: int) -> str:
    step = "IF x THEN DROP TABLE d.t_{0:06}; ELSE ALTER TABLE d.u_{0:06} DROP COLUMN a; END IF; SELECT 'a;b';\n"
    return "".join(map(step.format, range(characters // len(step.format(0)))))


def _cold(program: str, file: Path) -> str:
    runs = [run_process(sys.executable, "-c", _COLD_START.format(program), str(file)) for _ in range(5)]
    return duration(statistics.median(float(run.output) for run in runs))


def measure() -> Iterator[Row]:
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "query.sql")
        file.write_text(query(0))
        ours, peer = _cold(_OURS, file), _cold(_PEER, file)
        yield Row("Quick look at a harmless task, with imports", "200 lines", ours, f"{peer} (sqlglot's tokenizer)")
    for count in (15, 1500):
        with tempfile.TemporaryDirectory() as folder:
            size = sum(Path(folder, f"{n}.sql").write_text(production_script(n)) for n in range(count))
            ran = run_process(*COMMAND, "changes", folder, "--project", "shop")
            assert ran.status == 0, ran.output
            parsed = run_process(sys.executable, "-c", _PEER_ON_A_FOLDER, folder)
            yield Row("`changes`", f"{count:,} queries, {size / 1e6:.1f} MB", str(ran), f"{parsed} (sqlglot's parser)")
    for characters in (100_000, 1_000_000):
        text = migration(characters)
        seconds, script = timed(lambda text=text: find_changes(text, SCOPE))
        peer_seconds, _ = timed(lambda text=text: sqlglot.tokenize(text, "bigquery"))
        described = f"One script of {characters / 1e6:g} MB, {len(script.changes):,} drops"
        yield Row("`find_changes`", described, duration(seconds), f"{duration(peer_seconds)} (sqlglot's tokenizer)")
    for stages in (1, 20):
        views = [query(number, stages) for number in range(50)]
        seconds, _ = timed(lambda views=views: [read_query(view, SCOPE) for view in views])
        peer_seconds, _ = timed(lambda views=views: [sqlglot.parse(view, "bigquery") for view in views])
        peer = f"{duration(peer_seconds / len(views))} (sqlglot's parser)"
        yield Row("`read_query`", f"A view of {stages * 10} lines", duration(seconds / len(views)), peer)
    seconds, _ = timed(lambda: [identifiers(view) for view in views])
    yield Row("`identifiers`", "A view of 200 lines", duration(seconds / len(views)))


if __name__ == "__main__":
    print_table(measure())
