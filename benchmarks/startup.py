"""What it costs merely to have the package: imports in a DAG file, `--help`, and the small commands."""

import os
import statistics
import sys
import tempfile

from airflow_dataplex_lineage.cli import COMMANDS
from benchmarks.graphs import SERVICE
from benchmarks.harness import COMMAND, Row, duration, emulator_process, print_table, run_process

_TIME_IMPORT = """
import time
from airflow.providers.common.compat.sdk import DAG, BaseOperator, BaseSensorOperator
with DAG("any"):
    BaseOperator(task_id="any")
started = time.perf_counter()
{}
print("seconds", time.perf_counter() - started)
"""


def import_seconds(statement):
    runs = (run_process(sys.executable, "-c", _TIME_IMPORT.format(statement)) for _ in range(5))
    return statistics.median(float(run.output.rpartition("seconds")[2]) for run in runs)


def measure():
    with emulator_process("--latency", "0.03"), tempfile.TemporaryDirectory() as scratch:
        # A DAG processor has byte code, so give the package some too.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        google = import_seconds("import airflow.providers.google.cloud.operators.bigquery")
        for what, statement in {
            "the check operator": "from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator",
            "`guarded`": "from airflow_dataplex_lineage.guard import guarded",
            "all nine operators": "from airflow_dataplex_lineage.operators import *",
        }.items():
            peer = f"BigQuery's operators: {duration(google)}"
            yield Row("Import in a DAG file", what, duration(import_seconds(statement)), peer)
        helps = [min(run_process(*COMMAND, name, "--help").seconds for _ in range(3)) for name in COMMANDS]
        yield Row("`--help`", "the slowest subcommand", duration(max(helps)))
        yield Row(
            "`doctor --write-probe`", "30 ms latency", str(run_process(*COMMAND, "doctor", "--write-probe", *SERVICE))
        )
        demo = run_process(*COMMAND, "demo", "--report", f"{scratch}/report.html")
        assert demo.status == 0, demo.output
        yield Row("`demo`", "three DAG runs on real Airflow", duration(demo.seconds))


if __name__ == "__main__":
    print_table(measure())
