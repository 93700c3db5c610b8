"""What the cluster policy adds to a harmless task, statement and parse, and the calls that a replacement costs."""

from __future__ import annotations

import contextlib
import functools
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import psycopg2
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from airflow_dataplex_lineage.guard import intercept
from airflow_dataplex_lineage.guard.arming import Guard
from airflow_dataplex_lineage.guard.watcher import TaskWatcher
from benchmarks.harness import Row, duration, print_table, timed
from tests.support.bigquery.stand_in import BigQueryStandIn
from tests.support.postgres import Database, find_programs, serve_postgres

STATEMENTS, _TURN = 100_000, 500
RUNS = 15
# Each sample is a fork of one started Airflow, as a task or a parse is, and has yet to import the guard.
_SAMPLES = """
import gc, os, sys, time
import airflow
from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
from airflow.providers.common.compat.sdk import DAG
from airflow.providers_manager import ProvidersManager
from airflow_dataplex_lineage import policy
ProvidersManager().initialize_providers_configuration()
{setup}
gc.freeze()
for mode in ("off", "enforce") * {runs}:
    if not os.fork():
        os.environ["AIRFLOW__DATAPLEX_LINEAGE__GUARD"] = mode
        started = time.process_time()
        {work}
        os.write(1, f"\\nsample {{mode}} {{time.process_time() - started}}\\n".encode())
        os._exit(0)
    os.wait()
"""
_TASK = """
import requests
from airflow.providers.common.compat.sdk import BaseOperator
from google.auth.credentials import AnonymousCredentials
from google.auth.transport.requests import AuthorizedSession
class Answering(requests.adapters.BaseAdapter):
    def send(self, request, **_): return requests.Response()
session = AuthorizedSession(AnonymousCredentials())
session.trust_env = False
session.mount("http://", Answering())
sql = "INSERT mart.revenue SELECT -- Refunds drop out." + "\\n IF(dropped_at IS NULL, amount, 0) AS a," * {lines}
class Harmless(BaseOperator):
    def execute(self, context):
        if {lines}:
            session.request("POST", "http://unsent/bigquery/v2/projects/p/queries", json=dict(query=sql))
with DAG("one", schedule=None):
    task = Harmless(task_id="harmless")
task.log.warning = lambda *_: None
"""
_DAG = """
from airflow.providers.common.compat.sdk import DAG
from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
with DAG("many", schedule=None):
    for number in range({tasks}):
        BigQueryInsertJobOperator(task_id=f"query_{{number}}", configuration={{"query": {{"query": "SELECT 1"}}}})
"""


def _medians(home: str, setup: str, work: str) -> tuple[float, float]:
    """Return the seconds with the policy off, and with it enforced."""
    # An installed package has its bytecode, so the first sample writes it and is left out.
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"AIRFLOW_HOME": home, "NO_GCE_CHECK": "true"}
    code = _SAMPLES.format(setup=setup, work=work, runs=RUNS + 1)
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True)
    samples = [float(line.split()[2]) for line in done.stdout.splitlines() if line.startswith("sample ")]
    if len(samples) != 2 * (RUNS + 1):
        raise RuntimeError(done.stderr[-3000:])
    return statistics.median(samples[2::2]), statistics.median(samples[3::2])


def _watching() -> contextlib.AbstractContextManager[None]:
    """Put this process in the state of a running task under ``guard = enforce``."""
    task = SimpleNamespace(dag_id="benchmark", task_id="task")
    return TaskWatcher(Guard({}, mode="enforce", files=False), task).watching("execute", {"task": task})


def _loops(name: str, connect: Callable[[], Any], mark: str) -> Iterator[Row]:
    """Compare wall times on a watched connection and a plain one, in short turns so that both meet the same load."""
    insert = f"INSERT INTO numbers VALUES ({mark}, 'text')"
    cases: dict[str, Callable[[Any, range], object]] = {
        "one statement, with parameters": lambda cursor, rows: [cursor.execute(insert, (n,)) for n in rows],
        "a new text each time": lambda cursor, rows: [cursor.execute(insert.replace(mark, str(n))) for n in rows],
        "executemany": lambda cursor, rows: cursor.executemany(insert, [(n,) for n in rows]),
    }
    plain = connect()
    with _watching():
        watched = connect()
    for what, work in cases.items():
        turns: list[list[float]] = [[], []]
        watcher = TaskWatcher(Guard({}, mode="enforce"), None)
        for start in range(0, STATEMENTS, _TURN):
            for connection, seconds in zip((plain, watched), turns, strict=True):
                with intercept.watch(watcher) if connection is watched else contextlib.nullcontext():
                    cursor = connection.cursor()
                    seconds.append(timed(functools.partial(work, cursor, range(start, start + _TURN)))[0] / _TURN)
                connection.rollback()
        off, on = (statistics.quantiles(seconds, n=10)[0] for seconds in turns)  # Turns that nothing interrupted.
        ours = f"adds {(on - off) * 1e6:.2f} µs each ({on / off - 1:+.1%})"
        yield Row(f"cluster policy, {name}", f"{STATEMENTS:,} rows: {what}", ours, f"{off * 1e6:.1f} µs unwatched")


def _statements() -> Iterator[Row]:
    create = "CREATE TABLE numbers (n integer, word text)"
    with tempfile.TemporaryDirectory() as folder:
        sqlite3.connect(f"{folder}/a.db").execute(create)
        yield from _loops("SQLite", lambda: sqlite3.connect(f"{folder}/a.db"), "?")
    if programs := find_programs():
        with serve_postgres(programs) as port:
            (database := Database(port, "postgres")).run(create)
            yield from _loops("PostgreSQL, psycopg2", functools.partial(psycopg2.connect, database.uri), "%s")


def _replacements() -> Iterator[Row]:
    table = "test-project.raw.orders"
    load = bigquery.LoadJobConfig(write_disposition="WRITE_TRUNCATE", schema=[bigquery.SchemaField("id", "INTEGER")])
    copy = bigquery.CopyJobConfig(write_disposition="WRITE_TRUNCATE")
    with BigQueryStandIn() as stand_in, tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ):
        os.environ.update(stand_in.environment, AIRFLOW_HOME=home)
        for name in (table, f"{table}_next"):
            stand_in.table(name, "id INT64")
        client = bigquery.Client("test-project", AnonymousCredentials())
        for what, send in {
            "CREATE OR REPLACE TABLE": lambda: client.query(f"CREATE OR REPLACE TABLE `{table}` AS SELECT 1 AS id"),
            "a load with a schema": lambda: client.load_table_from_uri("gs://b/x", table, job_config=load),
            "a copy": lambda: client.copy_table(f"{table}_next", table, job_config=copy),
        }.items():
            before = len(stand_in.requests)
            with _watching():
                send()
            calls = len(stand_in.requests) - before - 1
            yield Row("a replacement that loses no column", what, f"adds {calls} call{'s' * (calls != 1)}")


def measure() -> Iterator[Row]:
    yield from _statements()
    yield from _replacements()
    with tempfile.TemporaryDirectory() as home:
        work = "policy.task_policy(task); task.prepare_for_execution().execute(context={})"
        for lines in (0, 200, 20_000):
            off, on = _medians(home, _TASK.format(lines=lines), work)
            what = f"a harmless query of {lines:,} lines" if lines else "no request"
            ours, peer = f"adds {duration(on - off)}", f"{duration(off)} with it off"
            yield Row("cluster policy, in a task", f"{what}, imports included", ours, peer)
        file = Path(home, "many.py")
        for tasks in (10, 1000):
            file.write_text(_DAG.format(tasks=tasks))
            setup = "from airflow_dataplex_lineage._airflow.dag_loading import load_dags\n"
            setup += f"load_dags({str(file)!r}, safe_mode=False)"
            off, on = _medians(home, setup, f"assert load_dags({str(file)!r}, safe_mode=False).dags")
            ours = f"{duration(on)} ({on / off - 1:+.1%})"
            yield Row("cluster policy, in a parse", f"a DAG of {tasks:,} tasks", ours, f"{duration(off)} with it off")


if __name__ == "__main__":
    print_table(measure())
