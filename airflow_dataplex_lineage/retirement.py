"""``retire_table``: deprecate tables, tell their consumers, wait until they have been quiet, and drop them safely."""

from __future__ import annotations

import contextlib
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
    from airflow_dataplex_lineage.api.session import ApiSession
    from airflow_dataplex_lineage.compat import Context
    from airflow_dataplex_lineage.drops.drop import SafeDrop
    from airflow_dataplex_lineage.drops.retirement_labels import Retirement

Notifier = Callable[[Any], object]
Duration = timedelta | str
_PERIODS = ("notice", "quiet_for", "lineage_delay")
_MOST_LISTED = 20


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
    """Return a task group that retires BigQuery tables or views: ``deprecate``, ``notify``, ``wait`` and ``drop``.

    With several tables, ``drop`` drops those that have been quiet, and then fails if it had to keep any.

    :param table: One table, a list of them, or the output of ``DataplexFindUnusedOperator``.
    :param quiet_for: How long no link and no job may use a table. A live view blocks whatever its age.
    :param notice: How long consumers have to move, after they are told and before the quiet period begins.
    :param lineage_delay: Waited on top, so that the lineage of the quiet period's last hours has arrived.
    :param notifier: Airflow notifiers, or functions of the context. Each is called once for each table, with
        ``retirement`` added to the context.
    :param approval: Makes a task that must succeed after the wait and before the last check. It is called inside
        the group, since Airflow allows no way out of a group and back in.
    :param group_id: Default: ``retire_`` and the table's name, with its dataset and project if that id is taken.
    :param arguments: Those of ``BigQuerySafeDropOperator``, for every task of the group.
    """
    for key in ("targets", "column", "since", "dry_run", "task_id", "trigger_rule"):
        if key in arguments:
            raise InputError(f"retire_table takes no {key}. For that, use BigQuerySafeDropOperator.")
    if approval is not None and (not callable(approval) or hasattr(approval, "task_id")):
        raise InputError("approval takes a function that makes the task, such as lambda: ApprovalOperator(...).")
    targets = sorted(table, key=str) if isinstance(table, set | frozenset) else table
    shared = {"targets": targets, "notice": notice, "quiet_for": quiet_for, "lineage_delay": lineage_delay, **arguments}
    # A rule from default_args must not let a step run after one that failed, or after a rejection.
    later = shared | {"trigger_rule": "all_success"}
    with TaskGroup(group_id=group_id) if group_id else _group_with_free_id(table) as group:
        deprecate = DeprecateTableOperator(task_id="deprecate", **shared)
        notify = NotifyConsumersOperator(task_id="notify", notifier=notifier, **later)
        wait = AwaitQuietPeriodOperator(task_id="wait", **later)
        drop = DropRetiredTableOperator(task_id="drop", **later)
        deprecate >> notify >> wait >> drop
        if approval is not None:
            wait >> approval() >> drop
    return group


def _group_with_free_id(table: object) -> TaskGroup:
    """Try ``retire_orders``, ``retire_raw_orders`` and ``retire_shop_raw_orders``, and then add a number."""
    if isinstance(table, str) and re.search(r"(?:^|[./])[\w-]{1,100}`?$", table):
        parts = re.findall(r"[\w-]+", table)[-3:]
    else:
        parts = ["tables" if isinstance(table, list | tuple | set | frozenset) else "table"]
    ids = ["_".join(["retire", *parts[-count:]])[:180] for count in range(1, len(parts) + 1)]
    for free_id in [*ids, *(f"{ids[-1]}_{number}" for number in range(len(ids) + 1, 1000))]:
        with contextlib.suppress(AirflowException):  # Airflow 2 and 3 raise different subclasses for a taken id.
            return TaskGroup(group_id=free_id)
    return TaskGroup(group_id=ids[0])  # The id is not what is wrong, so let Airflow say what is.


class _Periods(NamedTuple):
    notice: timedelta
    until_drop: timedelta
    """From the start of the quiet period."""


class _RetirementTask(DropArguments):
    """What the tasks of a retirement share. They pass nothing to each other: the tables' labels hold the state."""

    template_fields: Sequence[str] = (*DropArguments.template_fields, *_PERIODS)

    def __init__(self, *, notice: Duration, quiet_for: Duration, lineage_delay: Duration, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.notice = notice
        self.quiet_for = quiet_for
        self.lineage_delay = lineage_delay

    def connect(self, context: Context, **instead: object) -> ApiSession:
        """Add views to any choice of evidence: a view that no one has read lately still breaks."""
        evidence = super().connect(context).settings.evidence
        return super().connect(context, **instead, evidence=evidence and [*evidence, "views"])

    def periods(self, connection: ApiSession) -> _Periods:
        """Read the lengths of time. Raise if the quiet period is longer than the history that the evidence keeps."""
        from airflow_dataplex_lineage import waiting

        settings = connection.settings
        notice, quiet_for, delay = (self._duration(key) for key in _PERIODS)
        until_drop = quiet_for + (delay if "lineage" in (settings.evidence or ("lineage",)) else timedelta(0))
        targets = self.read_targets(connection)
        try:
            waiting.validate_lookback(dataclasses.replace(settings, since=until_drop), targets)
        except InputError as error:
            raise InputError(f"{error} Here quiet_for counts with lineage_delay added.") from None
        return _Periods(notice, until_drop)

    def retirements(self, connection: ApiSession, context: Context) -> list[Retirement]:
        """Read each table's labels."""
        from airflow_dataplex_lineage.drops.retirement_labels import read_retirements

        return read_retirements(connection, self.read_targets(connection), f"{self.dag_id} {context['run_id']}")

    def going_on(self, retirements: list[Retirement], *, told: bool) -> list[Retirement]:
        """Leave out the retirements that were called off, and raise if that is all of them.

        :param told: Also leave out those whose consumers this run has not told.
        """
        problems = {one.name: problem for one in retirements if (problem := one.problem(told=told))}
        if len(problems) == len(retirements):
            raise InputError(next(iter(problems.values())))
        for problem in problems.values():
            self.log.warning("%s", problem)
        return [one for one in retirements if one.name not in problems]

    def _duration(self, key: str) -> timedelta:
        from airflow_dataplex_lineage.settings import values

        value = getattr(self, key)
        try:
            return timedelta(0) if key != "quiet_for" and value in (0, timedelta(0)) else values.duration(value)
        except ValueError as error:
            raise InputError(f"Cannot use {key}={value!r}. {error}") from None


class DeprecateTableOperator(_RetirementTask):
    """Check now that the drop, weeks later, is set up correctly. Then label the tables ``deprecated``."""

    def execute(self, context: Context) -> None:
        """Check, and label."""
        from airflow_dataplex_lineage.drops.objects import Objects, in_parallel

        with task_errors():
            connection = self.connect(context)
            retirements = self.retirements(connection, context)
            if missing := next((one for one in retirements if not one.exists), None):
                raise InputError(str(missing.problem(told=False)))
            self.periods(connection)
            self.plan(connection, self.read_targets(connection), context)
            in_parallel(lambda retirement: retirement.deprecate(Objects(connection)), retirements)


class NotifyConsumersOperator(_RetirementTask):
    """Find who uses each table, and tell them. The quiet period is counted only from then."""

    def __init__(self, *, notifier: Notifier | Sequence[Notifier] | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.notifiers = list(notifier) if isinstance(notifier, Sequence) else [notifier] if notifier else []

    def execute(self, context: Context) -> dict[str, Any]:
        """Audit and notify. Return the notice of the one table, or those of several, in short, under ``notices``."""
        from airflow_dataplex_lineage.drops.notices import write_notices
        from airflow_dataplex_lineage.drops.objects import Objects, in_parallel
        from airflow_dataplex_lineage.names import Target
        from airflow_dataplex_lineage.warehouses import Warehouses

        with task_errors():
            connection = self.connect(context)
            periods, every = self.periods(connection), self.retirements(connection, context)
            retirements = self.going_on(every, told=False)
            impact = self.audit([Target(one.name.fqn) for one in retirements], context)
            if impact.gaps and not impact.accepted_unknown:  # The last check would meet the same gap, weeks later.
                failure = AirflowException if any(gap.transient for gap in impact.gaps) else AirflowFailException
                raise failure(f"Not everyone could be found. {impact.gaps[0].reason} {impact.gaps[0].remedy}")
            owners = Warehouses(connection).named("bigquery").owners([one.fqn for one in retirements])
            notices = write_notices(impact, retirements, datetime.now(UTC) + periods.notice, periods.until_drop, owners)
            for notice in notices:
                self.log.info("%s", notice["message"])
                for notifier in self.notifiers:
                    self._tell(notifier, {**context, "retirement": notice})
            start = datetime.now(UTC) + periods.notice
            in_parallel(lambda retirement: retirement.begin_quiet(Objects(connection), start), retirements)
        if len(every) == 1:
            return notices[0]
        return {"notices": [{key: notice[key] for key in ("table", "quiet_since", "drop_after")} for notice in notices]}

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


class AwaitQuietPeriodOperator(_RetirementTask):
    """Wait in the triggerer until the quiet period is over and its lineage has arrived."""

    def execute(self, context: Context, event: object = None) -> None:
        """Defer for as long as is left."""
        from airflow.providers.common.compat.standard.triggers import TimeDeltaTrigger

        with task_errors():
            connection = self.connect(context)
            starts = _starts(self.going_on(self.retirements(connection, context), told=True))
            end = max(starts) + self.periods(connection).until_drop
        if (left := end - datetime.now(UTC)) > timedelta(0):
            self.log.info("Waiting until %s.", end)
            self.defer(trigger=TimeDeltaTrigger(left), method_name="execute")


class DropRetiredTableOperator(_RetirementTask, BigQuerySafeDropOperator):
    """A safe drop that counts every live view, and the links and jobs since the quiet period began."""

    template_fields: Sequence[str] = _RetirementTask.template_fields

    def execute(self, context: Context) -> dict[str, Any]:
        """Drop the tables that have been quiet, and fail if there are others."""
        with task_errors():
            connection = self.connect(context)
            targets = self.read_targets(connection)
            kept = self._tables_to_keep(connection, context) if len(targets) > 1 else {}
        going = [target for target in targets if target.name not in kept]
        receipt = self.drop(going, context) if going else {}
        if kept:
            reasons = [reason for reason, _ in kept.values()][:_MOST_LISTED]
            failure = AirflowException if any(transient for _, transient in kept.values()) else AirflowFailException
            summary = f"Dropped {len(going):,} of {len(targets):,} tables. Clear this task to check the others again."
            raise failure("\n".join([summary, *reasons]))
        return receipt

    def counts_since(self, drop: SafeDrop, context: Context) -> datetime:
        """Count use since the quiet period began, unless the retirement was called off."""
        connection, names = self.connect(context), {target.name for target in drop.targets}
        retirements = [one for one in self.retirements(connection, context) if one.name.fqn in names]
        live = [one for one in retirements if one.exists] or retirements  # An earlier try may have dropped some.
        if problem := next(filter(None, (one.problem(told=True) for one in live)), None):
            raise InputError(problem)
        return self._quiet_since(connection, live)

    def _quiet_since(self, connection: ApiSession, retirements: list[Retirement]) -> datetime:
        """Return when the quiet period began. Raise if it is not over, even if the wait was marked a success."""
        if datetime.now(UTC) < (end := max(_starts(retirements)) + self.periods(connection).until_drop):
            raise InputError(f"The quiet period lasts until {end:%Y-%m-%d %H:%M:%S} UTC. Clear the wait task.")
        return min(_starts(retirements))

    def _tables_to_keep(self, connection: ApiSession, context: Context) -> dict[str, tuple[str, bool]]:
        """Return, by FQN, why each table must stay, and whether a retry may change that."""
        from airflow_dataplex_lineage.drops.dead_branches import Dependencies
        from airflow_dataplex_lineage.names import Target

        earlier = self.plan(connection, [], context).earlier
        in_receipt = {entry.name.lower() for entry in earlier.objects} if earlier else set()
        retirements = self.retirements(connection, context)
        retirements = [one for one in retirements if one.exists or one.name.fqn.lower() not in in_receipt]
        kept = {one.name.fqn: (problem, False) for one in retirements if (problem := one.problem(told=True))}
        if ready := [one for one in retirements if one.name.fqn not in kept]:
            since = self._quiet_since(connection, ready)
            impact = self.audit([Target(one.name.fqn) for one in ready], context, each_alone=True, since=since)
            dependencies, spelt = Dependencies(impact), {one.fqn: one.name.fqn for one in ready}
            for name in spelt.keys() - set(dependencies.drop_order(spelt)):
                users = ", ".join(dependencies.consumers_of(name)[:3])
                gaps = [gap for gap in impact.gaps if gap.target in (None, name)]
                why = f"is still used by {users}." if users or not gaps else f"could not be checked. {gaps[0].reason}"
                kept[spelt[name]] = f"{name} {why}", not users and any(gap.transient for gap in gaps)
        return dict(sorted(kept.items()))


def _starts(retirements: list[Retirement]) -> list[datetime]:
    return [one.quiet_since for one in retirements if one.quiet_since]
