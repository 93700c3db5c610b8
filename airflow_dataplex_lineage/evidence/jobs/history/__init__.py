"""BigQuery's job history, as a summary that is kept in the state and brought up to date by one small query."""

from airflow_dataplex_lineage.evidence.jobs.history.groups import JobGroup
from airflow_dataplex_lineage.evidence.jobs.history.queries import Place
from airflow_dataplex_lineage.evidence.jobs.history.summary import JobHistory

__all__ = ["JobGroup", "JobHistory", "Place"]
