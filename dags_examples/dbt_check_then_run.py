"""Run dbt only if it breaks nothing. Replace the folder `/opt/shop` with your own project's.

The check compares the compiled project with the warehouse, so it works the same when dbt runs in a pod: have the
compile step copy `manifest.json` to Cloud Storage, and give the check its `gs://` URL.
"""

from airflow.providers.common.compat.sdk import DAG, task

from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator


@task.bash
def compile_models():
    return "dbt compile --project-dir /opt/shop"


@task.bash
def build():
    return "dbt build --project-dir /opt/shop"


with DAG("dbt_check_then_run", schedule=None) as dag:
    check = DataplexImpactCheckOperator(task_id="check", dbt="/opt/shop/target/manifest.json")
    compile_models() >> check >> build()
