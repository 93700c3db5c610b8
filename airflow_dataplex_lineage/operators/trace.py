"""Lineage as a task's result."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.compat import task_errors
from airflow_dataplex_lineage.errors import InputError, ServiceError, suggest
from airflow_dataplex_lineage.operators.base import SERVICE_FIELDS, DataplexLineageOperator

if TYPE_CHECKING:
    from airflow_dataplex_lineage.compat import Context

_SHAPES = ("list", "links", "nested", "tree")


class DataplexTraceLineageOperator(DataplexLineageOperator):
    """Return the lineage of ``targets``. A trace with a gap fails the task, so no one acts on half a list.

    :param targets: One name or several, in any accepted form.
    :param direction: ``downstream`` or ``upstream``.
    :param depth: The most hops to follow.
    :param since: Follow only links seen since this time, or within this long.
    :param column: Follow the column links of this column, or of these.
    :param dependency: Follow only ``copy`` or only ``transform`` column links.
    :param shape: ``list`` (sorted names) or ``links`` (a dict for each), which can both feed ``.expand()``;
        ``nested`` (dicts in dicts, to 200 hops); or ``tree`` (text).
    :param report_path: Where to write the full trace. Its suffix gives the form.
    """

    template_fields: Sequence[str] = (
        *("targets", "direction", "depth", "since", "column", "dependency", "report_path"),
        *SERVICE_FIELDS,
    )

    def __init__(
        self,
        *,
        targets: object,
        direction: str = "downstream",
        depth: int | None = None,
        since: datetime | timedelta | str | None = None,
        column: str | Sequence[str] | None = None,
        dependency: str | None = None,
        shape: str = "list",
        report_path: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if shape not in _SHAPES:
            raise InputError(f"A trace has no shape {shape!r}. {suggest(shape, _SHAPES)}")
        self.targets = targets
        self.direction = direction
        self.depth = depth
        self.since = since
        self.column = column
        self.dependency = dependency
        self.shape = shape
        self.report_path = report_path

    def execute(self, context: Context) -> object:
        """Trace, and return the result in the chosen shape."""
        from airflow_dataplex_lineage import report, task_reports

        with task_errors():
            hook = self.get_hook(since=self.since)
            found = hook.trace(self.targets, **self.arguments(("direction", "depth", "column", "dependency")))
            if self.report_path:
                task_reports.write(found, self.report_path, hook.connection)
            if found.gaps:
                reason, remedy, *_ = found.gaps[0]
                transient = any(gap.transient for gap in found.gaps)
                raise ServiceError(f"The trace is partial. {reason}", remedy, transient=transient)
            self.log.info("Found %s links %s.", f"{len(found.links):,}", found.direction)
            return report.trace_value(found, self.shape)
