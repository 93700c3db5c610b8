"""Gives a world its DAG files, tables, views, scheduled queries, job history and lineage."""

import re
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec

from tests.simulation.worlds import COLUMNS, DAG_STYLES, PROJECT, day

WORKER = "airflow@example.com"
# History is what the release under test would have left. Since 0.2, the guard labels the jobs of Python tasks.
LABELS_PYTHON_TASKS = find_spec("airflow_dataplex_lineage.registry") is not None
_HEAD = """
from airflow.providers.common.compat.sdk import DAG, task
from airflow.providers.google.cloud.hooks.bigquery import BigQueryHook
from airflow.providers.google.cloud.operators.bigquery import BigQueryDeleteTableOperator, BigQueryInsertJobOperator
from airflow.providers.google.cloud.sensors.bigquery import BigQueryTableExistenceSensor

with DAG({name!r}, schedule=None) as dag:
"""
_PYTHON = """
    @task
    def step_{number}(ds_nodash=None):
        BigQueryHook(use_legacy_sql=False).get_client("test-project").query(f{sql!r}).result()

    task_{number} = step_{number}()
"""


def write_dag(folder, pipeline):
    source = _HEAD.format(name=pipeline.name)
    for number, sql in enumerate(pipeline.steps):
        if pipeline.style == "python":
            source += _PYTHON.format(number=number, sql=sql.replace("{day}", "{ds_nodash}"))
        else:
            source += (
                f"    task_{number} = {_operator(folder, pipeline, number, sql.replace('{day}', '{{ ds_nodash }}'))}\n"
            )
    source += f"    {' >> '.join(f'task_{number}' for number in range(len(pipeline.steps)))}\n"
    (folder / f"{pipeline.name}.py").write_text(source)


def _operator(folder, pipeline, number, sql):
    task_id, table = f"task_id='step_{number}'", re.search("`(.*?)`", sql)[1]
    if pipeline.style == "sensor":
        parts = "project_id={!r}, dataset_id={!r}, table_id={!r}".format(*table.split("."))
        return f"BigQueryTableExistenceSensor({task_id}, {parts})"
    if pipeline.style == "operator" and re.fullmatch("DROP TABLE [^;]*", sql):
        return f"BigQueryDeleteTableOperator({task_id}, deletion_dataset_table={table!r}, ignore_if_missing=True)"
    if pipeline.style == "file":
        (folder / f"{pipeline.name}_{number}.sql").write_text(sql)
        sql = f"{pipeline.name}_{number}.sql"
    job = {"query": {"query": sql, "useLegacySql": False}}
    return f"BigQueryInsertJobOperator({task_id}, configuration={job!r}, location='US')"


def record_run(bigquery, emulator, pipeline, steps, days_ago, run_day):
    """Put one run in job history and in lineage, without running it."""
    is_dag = pipeline.style in DAG_STYLES
    for number, template in enumerate(steps):
        sql = template.replace("{day}", run_day)
        tables = re.findall("`(.*?)`", sql)
        verb = {"CREATE": "CREATE_TABLE_AS_SELECT", "DROP": "DROP_TABLE"}.get(sql.split()[0], sql.split()[0])
        written, read = (None, tables) if verb == "SELECT" else (tables[0], tables[1:])
        details = {"user": WORKER if is_dag else f"{pipeline.name}@example.com", "statement_type": verb}
        if is_dag and (pipeline.style != "python" or LABELS_PYTHON_TASKS):
            details["labels"] = {"airflow-dag": pipeline.name, "airflow-task": f"step_{number}"}
        bigquery.job(sql, reads=read, writes=written, days_ago=days_ago, **details)
        if written and read and days_ago < 30:
            process = f"default:{pipeline.name}" if is_dag else f"BigQuery job {pipeline.name}_{run_day}"
            emulator.add_links([(read[0], written)], process=process, when=datetime.now(UTC) - timedelta(days=days_ago))


def build(drops, bigquery, emulator, folder):
    bigquery.dataset(f"{PROJECT}.mart")
    for drop in drops:
        for table in dict.fromkeys(drop.tables):
            bigquery.table(table, COLUMNS, days_ago=200)
        for pipeline in (drop.dag, *drop.others, *drop.runs_meanwhile):
            _add(pipeline, bigquery, emulator, folder)


def _add(pipeline, bigquery, emulator, folder):
    if pipeline.style in (*DAG_STYLES, "sensor"):
        write_dag(folder, pipeline)
    elif pipeline.style == "view":
        bigquery.view(f"{PROJECT}.mart.{pipeline.name}", pipeline.steps[0], days_ago=200)
    elif pipeline.style == "schedule":
        bigquery.scheduled_query(pipeline.name, pipeline.steps[0], project=PROJECT)
    for run in range(pipeline.runs if pipeline.every else 0):
        days_ago = pipeline.last_run + run * pipeline.every
        if days_ago < 180:
            record_run(bigquery, emulator, pipeline, pipeline.earlier_steps or pipeline.steps, days_ago, day(days_ago))
    outputs = re.findall(r"CREATE OR REPLACE TABLE `([^`]*_out\d*)`", pipeline.steps[-1]) if pipeline.every else []
    for table in outputs:
        bigquery.table(table, "id INT64")
