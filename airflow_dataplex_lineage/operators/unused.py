"""The task that finds what can be dropped."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.compat import AirflowException, AirflowFailException, task_errors
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.operators.base import SERVICE_FIELDS, DataplexLineageOperator

if TYPE_CHECKING:
    from airflow_dataplex_lineage.compat import Context

_XCOM_ROWS, _LOGGED_ROWS = 2000, 100


class DataplexFindUnusedOperator(DataplexLineageOperator):
    """Give a verdict for every table and view of some BigQuery datasets or projects. It changes nothing.

    It returns the JSON of ``dataplex-lineage unused``, with the first 2,000 ``tables`` and the first 10,000 names of
    ``drop_order``. That output can be the ``targets`` of a safe drop, or the tables of ``retire_table``. The task fails
    if evidence that concerns every table could not be read. The arguments not listed here are the check operator's.

    :param scopes: Projects, or datasets as ``project.dataset``.
    :param report_path: A ``.json``, ``.csv`` or ``.txt`` file or ``gs://`` URL for every row.
    """

    template_fields: Sequence[str] = (
        *("scopes", "evidence", "ignore", "waivers", "since", "projects", "report_path"),
        *SERVICE_FIELDS,
    )

    def __init__(
        self,
        *,
        scopes: str | Sequence[str],
        evidence: str | Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        waivers: object = None,
        since: datetime | timedelta | str | None = None,
        projects: str | Sequence[str] | None = None,
        report_path: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.scopes = scopes
        self.evidence = evidence
        self.ignore = ignore
        self.waivers = waivers
        self.since = since
        self.projects = projects
        self.report_path = report_path

    def execute(self, context: Context) -> dict[str, Any]:
        """Audit, and return the result."""
        from airflow_dataplex_lineage import auditing, task_audit, task_reports
        from airflow_dataplex_lineage.drops.plan import MOST_OBJECTS
        from airflow_dataplex_lineage.settings import values
        from airflow_dataplex_lineage.unused import find, forms

        with task_errors():
            form = self._report_form()
            connection = task_audit.connection_for(self.arguments(DataplexFindUnusedOperator.template_fields), context)
            result = find.find_unused(
                connection,
                values.items(self.scopes or ()),
                lambda targets: auditing.run_audit(connection, targets=targets, context=context, each_alone=True),
            )
            self.log.info("%s", forms.render(result, "text", most_rows=_LOGGED_ROWS))
            if form:
                task_reports.write_file(forms.render(result, form).encode(), str(self.report_path), connection)
        if gaps := [gap for gap in result.gaps if gap.target is None]:
            failure = AirflowException if any(gap.transient for gap in gaps) else AirflowFailException
            raise failure(f"No table can be called unused. {gaps[0].reason} {gaps[0].remedy}")
        # Any first part of the order can be dropped by itself.
        shown = dataclasses.replace(result, tables=result.tables[:_XCOM_ROWS], gaps=result.gaps[:_LOGGED_ROWS])
        document = forms.to_json(shown) | {"drop_order": result.drop_order[:MOST_OBJECTS]}
        if ti := context.get("ti"):
            ti.xcom_push(key="drop_order", value=document["drop_order"])
        return document | {"tables_left_out": max(0, len(result.tables) - _XCOM_ROWS)}

    def _report_form(self) -> str | None:
        form = {"json": "json", "csv": "csv", "txt": "text"}.get(str(self.report_path).rpartition(".")[2].lower())
        if self.report_path and not form:
            raise InputError(f"Cannot write report_path={self.report_path!r}. End it in .json, .csv or .txt.")
        return form
