import pytest

from tests.drops.running import ORDERS, ROWS


@pytest.fixture
def shop(bigquery, monkeypatch, tmp_path):
    """BigQuery with one unused table and a dataset for backups, and an empty folder for receipts."""
    monkeypatch.setenv("AIRFLOW__DATAPLEX_LINEAGE__RECEIPTS", str(tmp_path / "receipts"))
    bigquery.table(ORDERS, rows=ROWS, days_ago=200)
    bigquery.dataset("shop.backups")
    return bigquery
