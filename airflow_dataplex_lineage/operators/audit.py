"""The arguments of every task that audits."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Self

from airflow_dataplex_lineage.links import ConsoleLink, ImpactReportLink
from airflow_dataplex_lineage.operators.base import SERVICE_FIELDS, DataplexLineageOperator

#: The audit arguments that the check, the sensor, the safe drop and ``guarded`` all take.
AUDIT_FIELDS = (
    "targets",
    "column",
    "evidence",
    "ignore",
    "waivers",
    "since",
    "projects",
    "accept_unknown",
    "report_path",
    *SERVICE_FIELDS,
)


class AuditOperator(DataplexLineageOperator):
    """A task that audits. Arguments with a key in ``[dataplex_lineage]`` default to it.

    :param targets: What is about to go: one name or several, in any accepted form.
    :param column: Audit only this column of each target, or these columns.
    :param evidence: The sources of evidence to use, such as ``lineage`` and ``views``. Default: all that apply.
    :param ignore: Globs of whole names that are no consumers. What lies behind them still counts.
    :param waivers: ``Waiver`` objects, or YAML files of them. A relative path starts at the DAG's folder.
    :param since: Set aside any use older than this time, or than this long ago.
    :param projects: The projects whose views and jobs are searched, and whose lineage must be readable.
    :param accept_unknown: Your reason for going ahead on ``unknown``. ``blocked`` still stops the task.
    :param report_path: Where to write the full report. Its suffix gives the form.
    """

    template_fields: Sequence[str] = AUDIT_FIELDS
    operator_extra_links = (ImpactReportLink(), ConsoleLink())

    def __init__(
        self,
        *,
        targets: object = None,
        column: str | Sequence[str] | None = None,
        evidence: str | Sequence[str] | None = None,
        ignore: str | Sequence[str] | None = None,
        waivers: object = None,
        since: datetime | timedelta | str | None = None,
        projects: str | Sequence[str] | None = None,
        accept_unknown: str | None = None,
        report_path: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.targets = targets
        self.column = column
        self.evidence = evidence
        self.ignore = ignore
        self.waivers = waivers
        self.since = since
        self.projects = projects
        self.accept_unknown = accept_unknown
        self.report_path = report_path


class SqlAuditOperator(AuditOperator):
    """A task that audits targets, what some SQL destroys, or both.

    :param sql: Scripts or ``.sql`` files. They are read and never run.
    :param default_dataset: The dataset or schema that completes the bare table names in them.
    :param conn_id: The connection of the SQL database that holds the targets and would run the SQL. Without it, SQL
        and short names are BigQuery's, and the database of a full name is looked for among the DAG's connections.
    """

    template_fields: Sequence[str] = (*AUDIT_FIELDS, "sql", "default_dataset", "conn_id")
    template_ext: Sequence[str] = (".sql",)
    template_fields_renderers = {"sql": "sql"}  # noqa: RUF012

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A conn_id in default_args is meant for the DAG's SQL tasks. It must not turn BigQuery names into others.
        operator = super().__new__(cls)
        if "conn_id" in kwargs:  # __init__ removes the mark, since Airflow 2 could not copy the task with it.
            vars(operator)["_has_own_conn_id"] = True
        return operator

    def __init__(
        self,
        *,
        sql: str | Sequence[str] | None = None,
        default_dataset: str | None = None,
        conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql = sql
        self.default_dataset = default_dataset
        self.conn_id = conn_id if vars(self).pop("_has_own_conn_id", False) else None
