"""Airflow's own operators, which moved to a provider in Airflow 3."""

from importlib import import_module

from airflow_dataplex_lineage.compat import AIRFLOW_V_3_0_PLUS

_HOME = "airflow.providers.standard" if AIRFLOW_V_3_0_PLUS else "airflow"
BashOperator = import_module(f"{_HOME}.operators.bash").BashOperator
BranchPythonOperator = import_module(f"{_HOME}.operators.python").BranchPythonOperator
EmptyOperator = import_module(f"{_HOME}.operators.empty").EmptyOperator
ShortCircuitOperator = import_module(f"{_HOME}.operators.python").ShortCircuitOperator
