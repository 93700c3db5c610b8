"""What the cluster policy adds to a harmless task, and to parsing a DAG. Times are CPU time in fresh processes."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, duration, print_table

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
with DAG("one", schedule=None):
    task = BigQueryInsertJobOperator(task_id="query", configuration={{"query": {{"query": open({file!r}).read()}}}})
context = {{"task": task, "outlet_events": {{}}}}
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


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home:
        file = Path(home, "query.sql")
        for lines in (200, 20_000):
            columns = "".join(f"  IF(o.dropped_at IS NULL, o.amount_{n}, 0) AS total_{n},\n" for n in range(lines - 3))
            file.write_text(
                f"INSERT mart.revenue SELECT -- Refunds drop out below.\n{columns}  o.id\nFROM raw.orders o"
            )
            work = "policy.task_policy(task); task.pre_execute(context=context)"
            off, on = _medians(home, _TASK.format(file=str(file)), work)
            what = f"a harmless query of {lines:,} lines, imports included"
            yield Row("cluster policy, in a task", what, f"adds {duration(on - off)}", f"{duration(off)} with it off")
        file = Path(home, "many.py")
        for tasks in (10, 1000):
            file.write_text(_DAG.format(tasks=tasks))
            setup = "from airflow_dataplex_lineage._airflow.dag_bag import load_dags\n"
            setup += f"load_dags({str(file)!r}, safe_mode=False)"
            off, on = _medians(home, setup, f"assert load_dags({str(file)!r}, safe_mode=False).dags")
            ours = f"{duration(on)} ({on / off - 1:+.1%})"
            yield Row("cluster policy, in a parse", f"a DAG of {tasks:,} tasks", ours, f"{duration(off)} with it off")


if __name__ == "__main__":
    print_table(measure())
