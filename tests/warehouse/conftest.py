import pytest

from airflow_dataplex_lineage.api.bigquery import BigQueryApi
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.evidence.jobs.search import JobSearch
from airflow_dataplex_lineage.settings import Settings
from airflow_dataplex_lineage.state import open_state
from airflow_dataplex_lineage.warehouses.bigquery import BigQueryWarehouse


class Evidence(BigQueryWarehouse):
    """The warehouse, with its searches of views and of jobs under short names."""

    def __init__(self, connection, deadline):
        super().__init__(connection, deadline)
        self._jobs = JobSearch(self.catalog, self.inventory, open_state(connection))

    def views(self, tables, more_projects=()):
        return self._views.search(tables, more_projects)

    def jobs(self, tables, column_tables=()):
        return self._jobs.search(tables, column_tables)


@pytest.fixture
def shop(bigquery):
    """The stand-in, with the table ``shop.raw.orders``."""
    bigquery.table("shop.raw.orders", "id INT64, email STRING, total FLOAT64", [(1, "a@example.com", 9.5)])
    return bigquery


@pytest.fixture
def warehouse(bigquery):
    return BigQueryApi(ApiSession(Settings.resolve()))


@pytest.fixture
def evidence(bigquery):
    """Start an audit's evidence with these settings."""
    return lambda seconds=280, **settings: Evidence(ApiSession(Settings.resolve(**settings)), Deadline(seconds))


@pytest.fixture
def impact(shop, command):
    def run(*words, target="shop.raw.orders"):
        finished = command("impact", *([target] if target else []), *words, "--format", "json")
        assert finished.status == {"clear": 0, "blocked": 1, "unknown": 3}[finished.json["verdict"]]
        return finished.json

    return run


def outcome(report):
    return report["verdict"], [row["name"].removeprefix("bigquery:") for row in report["consumers"]]
