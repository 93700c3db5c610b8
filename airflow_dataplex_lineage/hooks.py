"""The hook: the whole Data Lineage API, and this package's jobs, for use inside a task."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.api.client import LineageApi
from airflow_dataplex_lineage.compat import BaseHook
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.settings import Settings, check_keys

if TYPE_CHECKING:
    from google.cloud.datacatalog_lineage_v1 import LineageClient

    from airflow_dataplex_lineage.api.connection import Connection
    from airflow_dataplex_lineage.impact.result import Fields, Impact, Trace


class DataplexLineageHook(LineageApi, BaseHook):
    """Talk to the Data Lineage API. Nothing is looked up until the first call.

    :param gcp_conn_id: The Google Cloud connection. With none, ``google_cloud_default`` is used if it exists,
        and else default credentials.
    :param impersonation_chain: Service accounts to act as, the final one last.
    :param settings: Any key of ``[dataplex_lineage]``, such as ``project_id``, ``location``,
        ``quota_project_id`` or ``endpoint="regional"``.
    """

    def __init__(
        self, gcp_conn_id: str | None = None, impersonation_chain: str | Sequence[str] | None = None, **settings: Any
    ) -> None:
        BaseHook.__init__(self)
        check_keys(settings, "the hook's arguments")
        self.gcp_conn_id = gcp_conn_id
        self.impersonation_chain = impersonation_chain
        self._settings = settings

    @cached_property
    def connection(self) -> Connection:
        """The endpoint, credentials and settings in use."""
        identity = {"gcp_conn_id": self.gcp_conn_id, "impersonation_chain": self.impersonation_chain}
        return connect(Settings.resolve(**identity, **self._settings), in_task=True)

    def get_conn(self) -> LineageClient:
        """Return Google's own client, over REST."""
        return self.get_client()

    def audit(
        self,
        targets: object = None,
        *,
        column: str | Sequence[str] | None = None,
        sql: str | Sequence[str] | None = None,
        default_dataset: str | None = None,
    ) -> Impact:
        """Find who depends on the targets, or on what the SQL destroys. Go on only if ``may_proceed`` says so."""
        from airflow_dataplex_lineage.auditing import build_request, run_audit

        request = build_request(
            self.connection, targets=targets, column=column, scripts=sql, default_dataset=default_dataset
        )
        return run_audit(self.connection, request)

    def trace(
        self,
        targets: object,
        *,
        direction: str = "downstream",
        depth: int | str | None = None,
        column: str | Sequence[str] | None = None,
        dependency: str | None = None,
    ) -> Trace:
        """Follow lineage from the targets. The result is partial if it has ``gaps``."""
        from airflow_dataplex_lineage.auditing import read_targets, spooled_links
        from airflow_dataplex_lineage.impact.trace import trace

        return trace(
            self.connection,
            read_targets(self.connection.settings, targets, column),
            direction=direction,
            depth=depth,
            dependency=dependency,
            pending_links=spooled_links(self.connection),
        )

    def fields(self, table: object, columns: Sequence[str] = (), *, to_origin: bool = False) -> Fields:
        """Find the source fields of a table's fields. The result is partial if it has ``gaps``."""
        from airflow_dataplex_lineage.auditing import read_targets
        from airflow_dataplex_lineage.impact.trace import fields

        return fields(self.connection, read_targets(self.connection.settings, [table], columns), to_origin=to_origin)
