"""What every operator and sensor shares: the arguments that say where to connect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.compat import BaseOperator

if TYPE_CHECKING:
    from airflow_dataplex_lineage.hooks import DataplexLineageHook

SERVICE_FIELDS = ("project_id", "location", "gcp_conn_id", "impersonation_chain")


class DataplexLineageOperator(BaseOperator):
    """A task that talks to the Data Lineage API. Each argument defaults to ``[dataplex_lineage]``.

    :param project_id: The project, by id or number.
    :param location: A location, or several: lineage is written to the first and searched in all.
    :param gcp_conn_id: The Google Cloud connection.
    :param impersonation_chain: Service accounts to act as, the final one last.
    """

    template_fields: Sequence[str] = SERVICE_FIELDS
    ui_color = "#e8f0fe"

    def __init__(
        self,
        *,
        project_id: str | None = None,
        location: str | Sequence[str] | None = None,
        gcp_conn_id: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.project_id = project_id
        self.location = location
        self.gcp_conn_id = gcp_conn_id
        self.impersonation_chain = impersonation_chain

    def arguments(self, names: Sequence[str] = SERVICE_FIELDS) -> dict[str, Any]:
        """Return the named arguments as they stand, which is rendered once the task runs."""
        return {name: getattr(self, name) for name in names}

    def get_hook(self, **settings: Any) -> DataplexLineageHook:
        """Build the hook from this task's arguments, and any further settings."""
        from airflow_dataplex_lineage.hooks import DataplexLineageHook

        return DataplexLineageHook(**self.arguments(), **settings)
