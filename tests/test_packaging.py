"""The provider is found by Airflow, and costs a DAG file next to nothing."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.airflow


def test_airflow_discovers_the_provider_and_its_section(airflow):
    airflow.run("providers", "get", "airflow-dataplex-lineage")
    airflow.run("config", "list", "--section", "dataplex_lineage")
    printed = airflow.log.read_text()
    assert "airflow-dataplex-lineage" in printed
    assert "project_id =" in printed


def test_a_dag_file_loads_no_google_library_and_no_sql_parser():
    script = """
import sys
from airflow.providers.common.compat.sdk import DAG, BaseOperator, BaseSensorOperator
before = set(sys.modules)
from airflow_dataplex_lineage.operators import *
from airflow_dataplex_lineage.sensors import DataplexImpactSensor
from airflow_dataplex_lineage.guard import Waiver, guarded, retire_table
print("loaded:", sorted(m for m in set(sys.modules) - before if m.startswith(("google", "sqlglot", "grpc"))))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "loaded: []" in printed.stdout, printed.stderr
