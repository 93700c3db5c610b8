import pytest

from airflow_dataplex_lineage import compat


@pytest.fixture(autouse=True)
def dag(tmp_path):
    with compat.DAG("shop", schedule=None, template_searchpath=str(tmp_path)) as current:
        yield current


@pytest.fixture
def setting(monkeypatch):
    def set_all(**values):
        for key, value in values.items():
            monkeypatch.setenv(f"AIRFLOW__DATAPLEX_LINEAGE__{key.upper()}", str(value))

    return set_all
