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
