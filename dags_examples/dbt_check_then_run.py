"""Run dbt only if it breaks nothing. Replace the folder `/opt/shop` with your own project's.

The check compares the compiled project with the warehouse, so it works the same when dbt runs in a pod: have the
compile step copy `manifest.json` to Cloud Storage, and give the check its `gs://` URL.
"""

from airflow.providers.common.compat.sdk import DAG
from airflow.providers.standard.operators.bash import BashOperator

from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

with DAG("dbt_check_then_run", schedule=None) as dag:
    compile_models = BashOperator(task_id="compile", bash_command="dbt compile --project-dir /opt/shop")
    check = DataplexImpactCheckOperator(task_id="check", dbt="/opt/shop/target/manifest.json")
    compile_models >> check >> BashOperator(task_id="build", bash_command="dbt build --project-dir /opt/shop")
