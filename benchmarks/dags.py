"""What the `dags` evidence adds to an audit in a task: loading every DAG file, and searching its tasks for a table."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, duration, print_table, run_process

# Ten tasks: templated SQL, a .sql file, a sensor, a load, and Python with a hook.
_DAG_FILE = """
from datetime import datetime
from airflow.providers.common.compat.sdk import DAG, Variable, task
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.operators.bigquery import BigQueryInsertJobOperator
from airflow.providers.google.cloud.sensors.bigquery import BigQueryTableExistenceSensor
from airflow.providers.google.cloud.transfers.gcs_to_bigquery import GCSToBigQueryOperator

DATASET = Variable.get("dataset")

@task
def count(table):
    return BigQueryHook().get_first(f"SELECT count(*) FROM {DATASET}.{table}")

with DAG("dag_NUMBER", schedule="@daily", start_date=datetime(2024, 1, 1), catchup=False):
    last = BigQueryTableExistenceSensor(task_id="wait", project_id="p", dataset_id=DATASET, table_id="raw_NUMBER")
    last >>= GCSToBigQueryOperator(
        task_id="load", bucket="b", source_objects=["NUMBER/{{ ds }}/*.csv"], write_disposition="WRITE_TRUNCATE",
        destination_project_dataset_table=f"p.{DATASET}.step_NUMBER_0",
    )
    for step in range(7):
        query = "report_NUMBER.sql" if step == 6 else (
            f"CREATE OR REPLACE TABLE {DATASET}.step_NUMBER_{step + 1} AS SELECT s.id, c.email, sum(s.total) AS total "
            f"FROM {DATASET}.step_NUMBER_{step} s JOIN {DATASET}.dimension_{step}_GROUP c USING (id) "
            "WHERE s.day = '{{ ds }}' GROUP BY 1, 2"
        )
        last >>= BigQueryInsertJobOperator(task_id=f"step_{step}", configuration={"query": {"query": query}})
    last >> count("step_NUMBER_6")
"""
# As in a task, Airflow and the task's own operator are already imported.
_AUDIT = """
import os, resource, sys, time
import airflow.providers.google.cloud.operators.bigquery
from airflow_dataplex_lineage._airflow import dag_loading
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.evidence import AuditContext
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.warehouses import Warehouses
dag_loading.new_bag(".")

def audit():
    started, before = time.perf_counter(), sum(os.times()[:4])
    from airflow_dataplex_lineage.evidence.dags.source import DagsSource
    name = "bigquery:p.shop.dimension_0_0"
    connection = ApiSession(Settings.resolve(project_id="p", location="us"))
    found = DagsSource("dags", AuditContext(Warehouses(connection), [Target(name)])).find([name])
    assert not found.gaps and len(found.uses) == int(sys.argv[1]) // 10, found
    print("sample", time.perf_counter() - started, sum(os.times()[:4]) - before)

audit(), audit()
print("sample", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, 0)
"""


def write_dags(folder: Path, files: int) -> None:
    folder.mkdir()
    for number in range(files):
        source = _DAG_FILE.replace("NUMBER", str(number)).replace("GROUP c", f"{number % 10} c")
        (folder / f"dag_{number}.py").write_text(source)
        report = f"SELECT id, total FROM shop.step_{number}_6 WHERE day > '{{{{ macros.ds_add(ds, -7) }}}}'"
        (folder / f"report_{number}.sql").write_text(report)


def rows(sizes: list[int]) -> Iterator[Row]:
    for files in sizes:
        with tempfile.TemporaryDirectory() as home:
            write_dags(Path(home, "dags"), files)
            os.environ.update(
                AIRFLOW_HOME=home,
                AIRFLOW_VAR_DATASET="shop",
                AIRFLOW__CORE__LOAD_EXAMPLES="False",
                AIRFLOW__DATAPLEX_LINEAGE__AUDIT_TIMEOUT="600",
                AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT='{"conn_type": "google_cloud_platform", "extra": {"project": "p"}}',
            )
            done = run_process(sys.executable, "-c", _AUDIT, str(files))
            if done.status:
                raise SystemExit(done.output)
            samples = [line.split()[1:] for line in done.output.splitlines() if line.startswith("sample")]
            (wall, cpu), (again, _), (megabytes, _) = ([float(word) for word in sample] for sample in samples)
            size = f"{files:,} files, {files * 10:,} tasks"
            yield Row("`dags` evidence", size, f"{duration(wall)} ({duration(cpu)} of CPU), child {megabytes:,.0f} MB")
            yield Row("A second audit in the same process", size, duration(again))


if __name__ == "__main__":
    print_table(rows([int(word) for word in sys.argv[1:]] or [300, 3000]))
