"""The check that stands before a destructive step."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.compat import task_errors
from airflow_dataplex_lineage.operators.audit import SqlAuditOperator

if TYPE_CHECKING:
    from airflow_dataplex_lineage.compat import Context


class DataplexImpactCheckOperator(SqlAuditOperator):
    """Find who depends on ``targets``, or on what ``sql`` destroys, and fail unless the verdict is ``clear``.

    The log shows the consumers and what was searched. A bounded summary goes to the XCom ``impact``, on failure
    too. See :class:`~airflow_dataplex_lineage.operators.audit.AuditOperator` for the other arguments.

    :param dbt: A compiled dbt project's ``manifest.json``. Its next run is audited. A path that is relative starts at
        the DAG's folder, and a ``gs://`` URL works too.
    :param dataform: The same for the output of ``dataform compile --json``.
    :param base: The same project as production has it now. Without one, it is compared with the warehouse.
    """

    template_fields: Sequence[str] = (*SqlAuditOperator.template_fields, "dbt", "dataform", "base")

    def __init__(
        self,
        *,
        dbt: str | PathLike[str] | None = None,
        dataform: str | PathLike[str] | None = None,
        base: str | PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.dbt = dbt
        self.dataform = dataform
        self.base = base

    def execute(self, context: Context) -> dict[str, Any]:
        """Audit, and return the summary."""
        from airflow_dataplex_lineage import task_audit, task_reports

        arguments = self.arguments(DataplexImpactCheckOperator.template_fields)
        with task_errors():
            connection = task_audit.connection_for(arguments, context)
            impact = task_audit.audit(connection, arguments, context)
        summary = task_reports.publish(impact, context, connection=connection, report_path=self.report_path)
        task_audit.stop_unless_clear(impact)
        return summary
