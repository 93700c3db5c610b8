import pytest

from airflow_dataplex_lineage import compat


@pytest.fixture(autouse=True)
def dag(tmp_path):
    with compat.DAG("shop", schedule=None, template_searchpath=str(tmp_path)) as current:
        yield current


@pytest.fixture
def uncommitted(monkeypatch):
    """A PostgreSQL hook never commits, so that one database can serve many destructive steps."""
    monkeypatch.setattr("airflow.providers.postgres.hooks.postgres.PostgresHook.get_autocommit", lambda *_: True)


@pytest.fixture
def setting(monkeypatch):
    def set_all(**values):
        for key, value in values.items():
            monkeypatch.setenv(f"AIRFLOW__DATAPLEX_LINEAGE__{key.upper()}", str(value))

    return set_all
