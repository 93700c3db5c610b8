"""The ``bigquery`` fixture."""

import pytest


@pytest.fixture
def bigquery(lineage_emulator, monkeypatch):
    """An empty BigQuery stand-in beside the lineage emulator, with every source of evidence switched on."""
    from tests.support.bigquery.stand_in import BigQueryStandIn  # DuckDB loads only for the tests that need it.

    with BigQueryStandIn() as stand_in:
        for name, value in stand_in.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("AIRFLOW__DATAPLEX_LINEAGE__EVIDENCE", raising=False)
        yield stand_in
