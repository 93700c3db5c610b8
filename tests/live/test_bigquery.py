"""Runs the evidence queries, a safe drop and a restore in a real BigQuery project. It never runs by default.

    DATAPLEX_LINEAGE_LIVE_PROJECT=my-project DATAPLEX_LINEAGE_LIVE_LOCATION=us pytest -m live

It uses default credentials and needs roles/bigquery.admin. It works in new datasets, which it deletes. The few queries
on job history are billed. With BIGQUERY_EMULATOR_HOST set, it asks that server.
"""

import os
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from airflow_dataplex_lineage.hooks import DataplexLineageHook
from airflow_dataplex_lineage.operators import BigQueryRestoreDropOperator, BigQuerySafeDropOperator

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]
ROWS = [(1, "a"), (2, "b")]


class Project:
    """A dataset with the table ``orders``, and a dataset for backups."""

    def __init__(self, project, location, receipts):
        credentials = AnonymousCredentials() if os.environ.get("BIGQUERY_EMULATOR_HOST") else None
        self.client = bigquery.Client(project, credentials, location=location)
        self.dataset = f"{project}.dataplex_lineage_test_{uuid.uuid4().hex[:12]}"
        self.backups, self.orders, self.receipts = f"{self.dataset}_backups", f"{self.dataset}.orders", receipts
        self.where = {"project_id": project, "location": location}
        self.searched = {"projects": [project], **self.where}

    def sql(self, query):
        return [tuple(row) for row in self.client.query(query).result()]

    def audit(self, evidence, **arguments):
        return DataplexLineageHook(evidence=evidence, **self.searched).audit(self.orders, **arguments)

    def drop(self, targets, **arguments):
        how = {"evidence": "views", "backup_dataset": self.backups, "backup_days": 1, "receipts": self.receipts}
        return BigQuerySafeDropOperator(task_id="drop", targets=targets, **how, **self.searched, **arguments).execute(
            {}
        )

    def restore(self, receipt, **arguments):
        result = BigQueryRestoreDropOperator(task_id="restore", receipt=receipt, **self.where, **arguments).execute({})
        return {item["status"] for item in result["objects"]}


@pytest.fixture
def project(tmp_path):
    name = os.environ.get("DATAPLEX_LINEAGE_LIVE_PROJECT") or pytest.skip("DATAPLEX_LINEAGE_LIVE_PROJECT is not set")
    project = Project(name, os.environ.get("DATAPLEX_LINEAGE_LIVE_LOCATION", "us"), str(tmp_path))
    try:
        for dataset in (project.dataset, project.backups):
            project.client.create_dataset(dataset)
        project.sql(f"CREATE TABLE `{project.orders}` AS SELECT 1 AS id, 'a' AS email UNION ALL SELECT 2, 'b'")
        yield project
    finally:
        for dataset in (project.dataset, project.backups):
            project.client.delete_dataset(dataset, delete_contents=True, not_found_ok=True)


def test_a_view_is_found_for_the_column_that_it_reads(project):
    project.sql(f"CREATE VIEW `{project.dataset}.ids` AS SELECT id FROM `{project.orders}`")
    impact = project.audit("views", column="id")
    assert ([item.name for item in impact.consumers], list(impact.gaps)) == ([f"bigquery:{project.dataset}.ids"], [])
    assert project.audit("views", column="email").may_proceed


def test_a_job_is_found(project):
    project.sql(f"CREATE TABLE `{project.dataset}.copy` AS SELECT id FROM `{project.orders}`")
    impact = project.audit("jobs")
    assert f"bigquery:{project.dataset}.copy" in [item.name for item in impact.consumers]
    assert not impact.gaps


def test_a_dataset_comes_back_with_its_settings_and_grants(project):
    client, view = project.client, f"{project.dataset}.ids"
    project.sql(f"CREATE VIEW `{view}` AS SELECT id FROM `{project.orders}`")
    table, dataset = client.get_table(project.orders), client.get_dataset(project.dataset)
    table.labels, table.expires = {"deprecated": "soon"}, datetime.now(UTC).replace(microsecond=0) + timedelta(days=2)
    client.update_table(table, ["labels", "expires"])
    policy = client.get_iam_policy(table)
    me = client.query("SELECT 1").user_email
    member = f"{'serviceAccount' if me.endswith('.gserviceaccount.com') else 'user'}:{me}"
    policy.bindings.append({"role": "roles/bigquery.dataViewer", "members": {member}})
    client.set_iam_policy(table, policy)
    authorised = bigquery.AccessEntry(None, "view", client.get_table(view).reference.to_api_repr())
    dataset.access_entries, dataset.default_table_expiration_ms = [*dataset.access_entries, authorised], 3_600_000
    client.update_dataset(dataset, ["access_entries", "default_table_expiration_ms"])

    receipt = project.drop(f"bigquery:{project.dataset}")
    assert project.restore(receipt) == {"restored"}
    assert project.restore(receipt) == {"present"}
    back = client.get_table(project.orders)
    assert (back.labels["deprecated"], back.expires, client.get_table(view).expires) == ("soon", table.expires, None)
    assert member in client.get_iam_policy(back)["roles/bigquery.dataViewer"]
    assert authorised in client.get_dataset(project.dataset).access_entries
    assert sorted(project.sql(f"SELECT * FROM `{project.orders}`")) == ROWS


def test_a_table_can_be_dropped_and_restored_past_the_longest_chain_of_clones(project):
    for _ in range(3):
        assert project.restore(project.drop(project.orders)) == {"restored"}
    assert sorted(project.sql(f"SELECT * FROM `{project.orders}`")) == ROWS


def test_a_column_with_a_default_comes_back_in_a_table_that_requires_a_partition_filter(project):
    email = bigquery.SchemaField("email", "STRING", default_value_expression="'none'")
    table = bigquery.Table(f"{project.dataset}.daily", [bigquery.SchemaField("day", "DATE"), email])
    table.time_partitioning, table.require_partition_filter = bigquery.TimePartitioning(field="day"), True
    name = f"{project.dataset}.daily"
    project.client.create_table(table)
    project.sql(f"INSERT INTO `{name}` VALUES (DATE '2026-01-01', 'a'), (DATE '2026-01-02', 'b')")
    assert project.restore(project.drop(name, column="email"), key="day") == {"restored"}
    assert project.sql(f"SELECT email FROM `{name}` WHERE day > DATE '2025-01-01' ORDER BY day") == [("a",), ("b",)]
    assert project.client.get_table(name).schema[-1].default_value_expression == "'none'"
