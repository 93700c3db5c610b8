"""An unexpired backup blocks its own removal through every entry point, even when its receipt is lost."""

import shutil

import pytest

from airflow_dataplex_lineage.compat import DAG, AirflowFailException
from airflow_dataplex_lineage.guard import Waiver, guarded
from airflow_dataplex_lineage.hooks import DataplexLineageHook
from tests.drops.running import context_of, drop, snapshot_of

pytestmark = pytest.mark.airflow


@pytest.fixture
def backup(shop, tmp_path):
    name = snapshot_of(drop(evidence="views")["objects"][0])
    shutil.rmtree(tmp_path / "receipts")
    return name


def test_the_command_the_hook_and_the_safe_drop_refuse_it(shop, backup, command):
    assert command("impact", "bigquery:shop.raw").status == 1
    assert command("impact", backup, "--evidence", "lineage").status == 1
    assert DataplexLineageHook().audit(sql="DROP SCHEMA shop.raw CASCADE").verdict == "blocked"
    with pytest.raises(AirflowFailException, match="Blocked"):
        drop("bigquery:shop.raw", run_id="next", backup=False)
    assert shop.exists(backup)
    drop(backup, run_id="erase", backup=False, waivers=[Waiver("reader:safe-drop/restore", "must go", "2999-01-01")])
    assert not shop.exists(backup)


def test_a_wildcard_drop_leaves_it_alone(shop, backup):
    shop.table("shop.raw.sales")
    drop("shop.raw.sa*", run_id="next", evidence="views")
    assert shop.exists(backup) and not shop.exists("shop.raw.sales")


def test_a_guarded_delete_of_its_dataset_is_stopped(shop, backup):
    from airflow.providers.google.cloud.operators.bigquery import BigQueryDeleteDatasetOperator

    with DAG("tidy", schedule=None) as dag:
        delete = BigQueryDeleteDatasetOperator(
            task_id="tidy", project_id="shop", dataset_id="raw", delete_contents=True
        )
        task = guarded(delete).prepare_for_execution()
    context = context_of() | {"task": task, "dag": dag, "outlet_events": {}}
    with pytest.raises(AirflowFailException, match="safe-drop/restore"):
        task.pre_execute(context=context)
        task.execute(context=context)
    assert shop.exists(backup)
