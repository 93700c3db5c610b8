import pytest

from tests.projects.manifests import RAW, manifest

pytestmark = pytest.mark.airflow
DAG = """
from airflow_dataplex_lineage.compat import DAG
from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

with DAG("models", params={"release": "new"}) as dag:
    DataplexImpactCheckOperator(task_id="same", dbt="base.json", base="base.json")
    DataplexImpactCheckOperator(task_id="edited", dbt="{{ params.release }}.json", base="base.json")
"""


def test_a_check_finds_manifests_beside_its_dag_and_stops_a_breaking_run(bigquery, airflow):
    bigquery.table("shop.raw.orders", RAW)
    folder = airflow.write_dags(DAG).parent
    models = {"stage": "SELECT id, email FROM {raw}", "mail": "SELECT email FROM {stage}"}
    manifest(folder / "base.json", models)
    manifest(folder / "new.json", models | {"stage": "SELECT id FROM {raw}"})
    airflow.run_dags(DAG, "models")
    assert airflow.task_states("models") == {"same": "success", "edited": "failed"}
    assert [one["name"] for one in airflow.xcom("models", "edited")["consumers"]] == ["bigquery:shop.analytics.mail"]
