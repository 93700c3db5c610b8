"""Clearing a task makes Airflow copy it."""

import copy

import pytest

pytestmark = pytest.mark.airflow


@pytest.mark.parametrize("own", [{}, {"conn_id": "shop"}])
def test_a_check_can_be_copied_and_keeps_only_a_connection_of_its_own(own):
    from airflow_dataplex_lineage.compat import DAG
    from airflow_dataplex_lineage.operators import DataplexImpactCheckOperator

    with DAG("clearing", schedule=None, default_args={"conn_id": "inherited"}):
        check = DataplexImpactCheckOperator(task_id="check", targets="p.d.t", **own)
    assert copy.deepcopy(copy.deepcopy(check)).conn_id == own.get("conn_id")
