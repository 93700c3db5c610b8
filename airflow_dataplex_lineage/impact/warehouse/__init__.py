"""What BigQuery itself knows: which names exist, which views read a table, and who has queried it."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from airflow_dataplex_lineage.api.bigquery import BigQueryApi
from airflow_dataplex_lineage.api.connection import Connection
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.impact.evidence import Findings
from airflow_dataplex_lineage.impact.warehouse.catalog import Catalog
from airflow_dataplex_lineage.impact.warehouse.confirm import Confirmed, confirm
from airflow_dataplex_lineage.impact.warehouse.jobs import JobSearch
from airflow_dataplex_lineage.impact.warehouse.views import ViewSearch
from airflow_dataplex_lineage.names import Target

__all__ = ["BigQueryEvidence", "Confirmed"]


class BigQueryEvidence:
    """BigQuery's part in one audit. No method raises ``ServiceError``: each failure becomes a gap.

    :meth:`views` and :meth:`jobs` may run at the same time. Each remembers the tables of its earlier calls,
    fetches only what is new, and returns all the reads and gaps that it has found so far.
    Names outside BigQuery are passed over.
    """

    def __init__(self, connection: Connection, deadline: Deadline) -> None:
        self._catalog = Catalog(BigQueryApi(connection), connection.settings, deadline)
        self._views = ViewSearch(self._catalog)
        self._jobs = JobSearch(self._catalog)

    def confirm(self, targets: Sequence[Target]) -> Confirmed:
        """Look the targets up, and replace each dataset, wildcard and sharded name by its members."""
        return confirm(self._catalog, targets)

    def views(self, tables: Collection[str], more_projects: Collection[str] = ()) -> Findings:
        """Find the live views and routines that read these tables, directly or through each other.

        :param more_projects: Searched as well, unless the user has listed ``projects``.
        """
        return self._views.search(tables, more_projects)

    def jobs(self, tables: Collection[str], column_tables: Collection[str] = ()) -> Findings:
        """Find who has read or written these tables. The SQL is read for ``column_tables``."""
        return self._jobs.search(tables, column_tables)

    def job_history_estimate(self) -> int:
        """Return BigQuery's estimate, in bytes, for the widest query of :meth:`jobs`. Raises ``ServiceError``."""
        return self._jobs.estimate()

    def missing(self, names: Collection[str]) -> set[str]:
        """Return the names for which BigQuery says "not found". With any other answer, or none, a name exists."""
        return {name for name, found in self._catalog.survey(names).items() if found is None}
