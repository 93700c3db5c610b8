"""``retire_table``: deprecate a table, tell its consumers, wait until it has been quiet, and drop it safely."""

from __future__ import annotations

import copy
import dataclasses
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from airflow_dataplex_lineage.compat import AirflowException, AirflowFailException, TaskGroup, task_errors
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.operators.safe_drop import BigQuerySafeDropOperator, DropArguments

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.connection import Connection
    from airflow_dataplex_lineage.compat import Context
    from airflow_dataplex_lineage.drops.drop import SafeDrop
    from airflow_dataplex_lineage.drops.retirement_labels import Retirement

Notifier = Callable[[Any], object]
Duration = timedelta | str
_PERIODS = ("notice", "quiet_for", "lineage_delay")


def retire_table(
    table: object,
    *,
    quiet_for: Duration = timedelta(days=14),
    notice: Duration = timedelta(0),
    lineage_delay: Duration = timedelta(hours=24),
    notifier: Notifier | Sequence[Notifier] | None = None,
    approval: Callable[[], Any] | None = None,
    group_id: str | None = None,
    **arguments: Any,
) -> TaskGroup:
    """Return a task group that retires a BigQuery table or view: ``deprecate``, ``notify``, ``wait`` and ``drop``.

    :param quiet_for: How long no link and no job may use the table. A live view blocks whatever its age.
    :param notice: How long consumers have to move, after they are told and before the quiet period begins.
    :param lineage_delay: Waited on top, so that the lineage of the quiet period's last hours has arrived.
    :param notifier: Airflow notifiers, or functions of the context, which has ``retirement`` added.
    :param approval: Makes a task that must succeed after the wait and before the last check. It is called inside
        the group, since Airflow allows no way out of a group and back in.
    :param group_id: Default: ``retire_`` and the table's name.
    :param arguments: Those of ``BigQuerySafeDropOperator``, for every task of the group.
    """
    for key in ("targets", "column", "since", "dry_run", "task_id", "trigger_rule"):
        if key in arguments:
            raise InputError(f"retire_table takes no {key}. For that, use BigQuerySafeDropOperator.")
    if approval is not None and (not callable(approval) or hasattr(approval, "task_id")):
        raise InputError("approval takes a function that makes the task, such as lambda: ApprovalOperator(...).")
    last_part = re.search(r"(?:^|[./])([\w-]{1,100})`?$", table) if isinstance(table, str) else None
    shared = {"targets": [table], "notice": notice, "quiet_for": quiet_for, "lineage_delay": lineage_delay, **arguments}
    # A rule from default_args must not let a step run after one that failed, or after a rejection.
    later = shared | {"trigger_rule": "all_success"}
    with TaskGroup(group_id=group_id or f"retire_{last_part[1] if last_part else 'table'}") as group:
        deprecate = DeprecateTableOperator(task_id="deprecate", **shared)
        notify = NotifyConsumersOperator(task_id="notify", notifier=notifier, **later)
        wait = AwaitQuietPeriodOperator(task_id="wait", **later)
        drop = DropRetiredTableOperator(task_id="drop", **later)
        deprecate >> notify >> wait >> drop
        if approval is not None:
            wait >> approval() >> drop
    return group


class _Periods(NamedTuple):
    notice: timedelta
    until_drop: timedelta
    """From the start of the quiet period."""


class _Step(DropArguments):
    """What the tasks of a retirement share. They pass nothing to each other: the table's labels hold the state."""

    template_fields: Sequence[str] = (*DropArguments.template_fields, *_PERIODS)

    def __init__(self, *, notice: Duration, quiet_for: Duration, lineage_delay: Duration, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.notice = notice
        self.quiet_for = quiet_for
        self.lineage_delay = lineage_delay

    def connect(self, context: Context, **instead: object) -> Connection:
        """Add views to any choice of evidence: a view that no one has read lately still breaks."""
        evidence = super().connect(context).settings.evidence
        return super().connect(context, **instead, evidence=evidence and [*evidence, "views"])

    def periods(self, connection: Connection) -> _Periods:
        """Read the lengths of time, and refuse a quiet period that the evidence does not reach back over."""
        from airflow_dataplex_lineage import waiting

        settings = connection.settings
        notice, quiet_for, delay = (self._duration(key) for key in _PERIODS)
        until_drop = quiet_for + (delay if "lineage" in (settings.evidence or ("lineage",)) else timedelta(0))
        try:
            waiting.validate_lookback(dataclasses.replace(settings, since=until_drop), self.read_targets(connection))
        except InputError as error:
            raise InputError(f"{error} Here quiet_for counts with lineage_delay added.") from None
        return _Periods(notice, until_drop)

    def retirement(self, connection: Connection, context: Context) -> Retirement:
        """Read the state from the table."""
        from airflow_dataplex_lineage.drops.entries import name_in_bigquery
        from airflow_dataplex_lineage.drops.objects import Objects
        from airflow_dataplex_lineage.drops.retirement_labels import Retirement
        from airflow_dataplex_lineage.names import is_container

        [target] = self.read_targets(connection)
        name = name_in_bigquery(target.name)
        if is_container(target.name) or target.column or target.partition or name.subtype:
            raise InputError(f"retire_table takes one whole table or view, and {target} is not that.")
        table = Objects(connection).get(name)
        if not table:
            raise InputError(f"BigQuery has no table or view {name.id}. Check the name and its letter case.")
        return Retirement(name, table, f"{self.dag_id} {context['run_id']}")

    def _duration(self, key: str) -> timedelta:
        from airflow_dataplex_lineage.settings import values

        value = getattr(self, key)
        try:
            return timedelta(0) if key != "quiet_for" and value in (0, timedelta(0)) else values.duration(value)
        except ValueError as error:
            raise InputError(f"Cannot use {key}={value!r}. {error}") from None


class DeprecateTableOperator(_Step):
    """Label the table ``deprecated``, once it is plain that the drop, weeks from now, is set up rightly."""

    def execute(self, context: Context) -> None:
        """Check, and label."""
        from airflow_dataplex_lineage.drops.objects import Objects

        with task_errors():
            connection = self.connect(context)
            retirement = self.retirement(connection, context)
            self.periods(connection)
            self.plan(connection, context)
            retirement.deprecate(Objects(connection))


class NotifyConsumersOperator(_Step):
    """Find who uses the table, and tell them. Only then does the clock start."""

    def __init__(self, *, notifier: Notifier | Sequence[Notifier] | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.notifiers = list(notifier) if isinstance(notifier, Sequence) else [notifier] if notifier else []

    def execute(self, context: Context) -> dict[str, Any]:
        """Audit and notify. Return what the notifiers were given as ``retirement``."""
        from airflow_dataplex_lineage import report
        from airflow_dataplex_lineage.drops.objects import Objects

        with task_errors():
            connection = self.connect(context)
            periods, retirement = self.periods(connection), self.retirement(connection, context)
            retirement.require_deprecated()
            impact = self.audit(self.read_targets(connection), context)
            if impact.gaps and not impact.accepted_unknown:  # The last check would meet the same gap, weeks later.
                failure = AirflowException if any(gap.transient for gap in impact.gaps) else AirflowFailException
                raise failure(f"Not everyone could be found. {impact.gaps[0].reason} {impact.gaps[0].remedy}")
            quiet_since = retirement.quiet_since or datetime.now(UTC) + periods.notice
            drop_after, summary = quiet_since + periods.until_drop, report.summary(impact)
            users = [f"- {row['name']}" for row in summary["consumers"]]
            users += [f"- and {more:,} more"] if (more := len(impact.consumers) - len(users)) else []
            message = (
                f"{retirement.name.id} is deprecated. It will be dropped after {drop_after:%Y-%m-%d %H:%M} UTC, "
                f"unless a view still reads it or it is used after {quiet_since:%Y-%m-%d %H:%M} UTC.\n"
            ) + "\n".join(["It is used by:", *users] if users else ["No consumer was found."])
            times = {"quiet_since": quiet_since.isoformat(), "drop_after": drop_after.isoformat()}
            told = {"table": retirement.name.id, **times, "message": message, "impact": summary}
            self.log.info("%s", message)
            for notifier in self.notifiers:
                self._tell(notifier, {**context, "retirement": told})
            retirement = self.retirement(connection, context)
            retirement.begin_quiet(Objects(connection), datetime.now(UTC) + periods.notice)
        return told

    @staticmethod
    def _tell(notifier: Any, context: dict[str, Any]) -> None:
        if not hasattr(notifier, "notify"):
            notifier(context)
            return
        # Calling a notifier would hide its failure on Airflow 2, and rendering one changes it for good.
        notifier = copy.copy(notifier)
        context |= {key: getattr(notifier, key) for key in notifier.template_fields}
        notifier.render_template_fields(context)
        notifier.notify(context)


class AwaitQuietPeriodOperator(_Step):
    """Wait in the triggerer until the quiet period is over and its lineage has arrived."""

    def execute(self, context: Context, event: object = None) -> None:
        """Defer for as long as is left."""
        from airflow.providers.common.compat.standard.triggers import TimeDeltaTrigger

        with task_errors():
            connection = self.connect(context)
            end = self.retirement(connection, context).require_quiet_since() + self.periods(connection).until_drop
        if (left := end - datetime.now(UTC)) > timedelta(0):
            self.log.info("Waiting until %s.", end)
            self.defer(trigger=TimeDeltaTrigger(left), method_name="execute")


class DropRetiredTableOperator(_Step, BigQuerySafeDropOperator):
    """A safe drop that counts every live view, and the links and jobs since the quiet period began."""

    template_fields: Sequence[str] = _Step.template_fields

    def audit_settings(self, drop: SafeDrop, context: Context) -> dict[str, object]:
        """Refuse to go early, even if the wait was marked a success."""
        connection = self.connect(context)
        since = self.retirement(connection, context).require_quiet_since()
        if datetime.now(UTC) < (end := since + self.periods(connection).until_drop):
            raise InputError(f"The quiet period lasts until {end:%Y-%m-%d %H:%M:%S} UTC. Clear the wait task.")
        return {"since": since}
