"""The check that stands before a destructive step."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.compat import task_errors
from airflow_dataplex_lineage.operators.audit import SqlAuditOperator

if TYPE_CHECKING:
    from airflow_dataplex_lineage.compat import Context


class DataplexImpactCheckOperator(SqlAuditOperator):
    """Find who depends on ``targets``, or on what ``sql`` destroys, and fail unless the verdict is ``clear``.

    The log shows the consumers and what was searched. A bounded summary goes to the XCom ``impact``, on failure
    too. See :class:`~airflow_dataplex_lineage.operators.audit.AuditOperator` for the arguments.
    """

    def execute(self, context: Context) -> dict[str, Any]:
        """Audit, and return the summary."""
        from airflow_dataplex_lineage import task_audit, task_reports

        arguments = self.arguments(SqlAuditOperator.template_fields)
        with task_errors():
            connection = task_audit.connection_for(arguments, context)
            impact = task_audit.audit(connection, arguments, context)
        summary = task_reports.publish(impact, context, connection=connection, report_path=self.report_path)
        task_audit.stop_unless_clear(impact)
        return summary
