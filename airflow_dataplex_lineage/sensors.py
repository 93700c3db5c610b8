"""Sensors: wait until nothing depends on a table, or until links can be searched."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.compat import (
    AirflowSensorTimeout,
    AirflowSkipException,
    BaseSensorOperator,
    conf,
    task_errors,
)
from airflow_dataplex_lineage.operators.audit import SqlAuditOperator
from airflow_dataplex_lineage.operators.base import SERVICE_FIELDS, DataplexLineageOperator

if TYPE_CHECKING:
    from airflow_dataplex_lineage.compat import Context
    from airflow_dataplex_lineage.waiting import Status

# Airflow ends a deferral this long after our own timeout, which only happens when no triggerer runs.
_GRACE = timedelta(minutes=15)


class _WaitingSensor(DataplexLineageOperator, BaseSensorOperator):
    """One check for the poke, reschedule and deferred modes.

    :param deferrable: Wait in the triggerer, and hold no worker slot.
    :param poke_interval: Seconds between checks. Lineage arrives in minutes, and an audit runs billed queries.
    """

    checked_fields: Sequence[str]

    def __init__(
        self, *, deferrable: bool | None = None, poke_interval: float | timedelta = 300, **kwargs: Any
    ) -> None:
        super().__init__(poke_interval=poke_interval, **kwargs)
        by_default = conf.getboolean("operators", "default_deferrable", fallback=False)
        self.deferrable = by_default if deferrable is None else deferrable
        self._status: Status | None = None

    def poke(self, context: Context) -> bool:
        """Look once."""
        from airflow_dataplex_lineage import task_reports, waiting

        with task_errors():
            self._status = waiting.check(self._portable(context), context)
        self.log.info("%s", self._status.message)
        if self._status.impact and not self._status.ready:
            task_reports.publish_waiting(self._status.impact, context)
        return self._status.ready

    def execute(self, context: Context) -> object:
        """Wait in the chosen mode."""
        if self.deferrable:
            return self.execute_complete(context, end_time=time.time() + self.timeout)
        try:
            super().execute(context)
        except (AirflowSensorTimeout, AirflowSkipException) as ended:
            if self._status is None:
                raise
            raise self._timed_out(self._status, context) from ended
        return self.finish(context)

    def execute_complete(self, context: Context, end_time: float, event: object = None) -> object:
        """Look from the worker, which also sees its own spool, and defer if there is time left."""
        if not self.poke(context):
            if time.time() >= end_time and self._status:
                raise self._timed_out(self._status, context)
            self._defer_until(end_time, context)
        return self.finish(context)

    def _defer_until(self, end_time: float, context: Context) -> None:
        from airflow_dataplex_lineage.triggers import DataplexWaitTrigger

        longest = self.max_wait.total_seconds() if self.max_wait else self.timeout
        trigger = DataplexWaitTrigger(
            self._portable(context), end_time, self.poke_interval, longest if self.exponential_backoff else 0
        )
        timeout = timedelta(seconds=end_time - time.time()) + _GRACE
        self.defer(trigger=trigger, method_name="execute_complete", kwargs={"end_time": end_time}, timeout=timeout)

    def finish(self, context: Mapping[str, Any]) -> object:
        """Publish the last check, and return the task's result."""
        return None

    def _timed_out(self, status: Status, context: Context) -> Exception:
        self.finish(context)
        skip = self.soft_fail or getattr(self, "never_fail", False)
        message = f"Still waiting after {self.timeout:g} s. {status.message}"
        return AirflowSkipException(message) if skip else AirflowSensorTimeout(message)

    def _portable(self, context: Context) -> dict[str, Any]:
        from airflow_dataplex_lineage import waiting

        return waiting.portable(self.arguments(self.checked_fields), context)


class DataplexImpactSensor(SqlAuditOperator, _WaitingSensor):
    """Wait until the verdict is ``clear``. It takes the check operator's arguments, and a timeout says who is left.

    :param quiet_for: Count only links and jobs seen within this long. Live views always count.
    """

    template_fields: Sequence[str] = (*SqlAuditOperator.template_fields, "quiet_for")
    checked_fields = template_fields

    def __init__(self, *, quiet_for: timedelta | str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.quiet_for = quiet_for

    def finish(self, context: Mapping[str, Any]) -> dict[str, Any] | None:
        """Publish the last audit, and return its summary."""
        from airflow_dataplex_lineage import task_audit, task_reports

        if not (self._status and self._status.impact):
            return None
        connection = task_audit.connection_for(self.arguments(), context)
        return task_reports.publish(self._status.impact, context, connection=connection, report_path=self.report_path)


class DataplexLineageSensor(_WaitingSensor):
    """Wait until links can be searched. The service shows them minutes to hours after they are sent.

    :param links: ``(source, target)`` pairs in any accepted form. For a column link, give each end as
        ``{"name": ..., "column": ...}``.
    :param since: Count a link only if it was seen since this time, or within this long.
    """

    template_fields: Sequence[str] = ("links", "since", *SERVICE_FIELDS)
    checked_fields = template_fields

    def __init__(
        self, *, links: Sequence[object], since: datetime | timedelta | str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.links = links
        self.since = since
