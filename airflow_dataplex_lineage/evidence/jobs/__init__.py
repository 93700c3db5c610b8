"""The ``jobs`` evidence: who has read or written a BigQuery table lately."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta

from airflow_dataplex_lineage.evidence.base import AuditContext, EvidenceSource
from airflow_dataplex_lineage.evidence.jobs.search import JobSearch
from airflow_dataplex_lineage.findings import READER_PREFIX, UNNAMED_QUERY, Findings, Use
from airflow_dataplex_lineage.state import open_state
from airflow_dataplex_lineage.warehouses.bigquery import BigQueryWarehouse

# BigQuery's own lineage links carry the time of their job, give or take its length.
_LINK_AFTER_JOB = timedelta(days=1)


class JobsSource(EvidenceSource):
    """Reads BigQuery's job history."""

    def __init__(self, name: str, context: AuditContext) -> None:
        super().__init__(name, context)
        self._bigquery = context.warehouses.of_type(BigQueryWarehouse)
        self.search = JobSearch(self._bigquery.catalog, self._bigquery.inventory, open_state(self.connection))

    def applies_to(self, name: str) -> bool:
        return self._bigquery.holds(name)

    def find(self, names: Sequence[str]) -> Findings:
        # Only a job's SQL shows which columns it uses, and whether it came through a view that is being redefined.
        needing_sql = {one.name for one in self.context.targets if one.column or self.context.redefines_views}
        return self.search.search(names, needing_sql.intersection(names))

    def overrides(self, use: Use) -> str | None:
        if use.consumer in self.search.dropped_views:
            return "no longer exists"
        if use.consumer == UNNAMED_QUERY and (linked := use.last_seen):
            jobs = (one for one in self.uses_of(use.source) if one.consumer.startswith(READER_PREFIX))
            if any(job.action == "reads" and (job.last_seen or linked) + _LINK_AFTER_JOB >= linked for job in jobs):
                return "job history shows who ran these queries, and lists each of them"
        return None
