import pytest

from airflow_dataplex_lineage.api.bigquery import Warehouse
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.impact.warehouse import BigQueryEvidence
from airflow_dataplex_lineage.settings import Settings


@pytest.fixture
def shop(bigquery):
    """The stand-in, with the table ``shop.raw.orders``."""
    bigquery.table("shop.raw.orders", "id INT64, email STRING, total FLOAT64", [(1, "a@example.com", 9.5)])
    return bigquery


@pytest.fixture
def warehouse(bigquery):
    return Warehouse(Connection(Settings.resolve()))


@pytest.fixture
def evidence(bigquery):
    """Start an audit's evidence with these settings."""
    return lambda seconds=280, **settings: BigQueryEvidence(Connection(Settings.resolve(**settings)), Deadline(seconds))
