"""Drops that can be undone, and the task that undoes one."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage.compat import AirflowException, AirflowFailException, AirflowSkipException, task_errors
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.operators.audit import AUDIT_FIELDS, AuditOperator
from airflow_dataplex_lineage.operators.base import SERVICE_FIELDS, DataplexLineageOperator

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.session import ApiSession
    from airflow_dataplex_lineage.compat import Context
    from airflow_dataplex_lineage.drops.document import Receipt
    from airflow_dataplex_lineage.drops.drop import SafeDrop
    from airflow_dataplex_lineage.impact.result import Impact
    from airflow_dataplex_lineage.names import Target

RECEIPT_KEY = "receipt"
_XCOM_BYTES = 600_000
_LOGGED_STATEMENTS = 100


class DropArguments(AuditOperator):
    """A task that audits for the sake of a safe drop. Arguments with a key in ``[dataplex_lineage]`` default to it.

    :param backup: ``False`` drops with no way back.
    :param backup_dataset: Holds the snapshots, in the tables' region. Default: each table's own dataset.
    :param backup_days: How long a snapshot is kept.
    :param receipts: A folder or ``gs://`` URL. Default: ``receipts`` beneath the setting ``state``.
    """

    template_fields: Sequence[str] = (*AUDIT_FIELDS, "backup", "backup_dataset", "backup_days", "receipts")

    def __init__(
        self,
        *,
        backup: bool | str = True,
        backup_dataset: str | None = None,
        backup_days: int | str | None = None,
        receipts: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.backup = backup
        self.backup_dataset = backup_dataset
        self.backup_days = backup_days
        self.receipts = receipts

    def connect(self, context: Context, **instead: object) -> ApiSession:
        """Resolve this task's settings."""
        from airflow_dataplex_lineage import task_audit

        return task_audit.connection_for(self.arguments(DropArguments.template_fields) | instead, context)

    def read_targets(self, connection: ApiSession) -> list[Target]:
        """Read the rendered targets. If they are the output of ``unused`` and it found nothing, skip the task."""
        from airflow_dataplex_lineage import auditing

        targets = self.targets
        if isinstance(targets, Mapping) and "drop_order" in targets and not (targets := targets["drop_order"]):
            raise AirflowSkipException("No unused table was found.")
        if not targets:
            raise InputError("There is nothing to drop. Give targets.")
        return auditing.read_targets(connection.settings, targets, self.column)

    def plan(self, connection: ApiSession, targets: list[Target], context: Context) -> SafeDrop:
        """Look at what would go, and check that it can be backed up."""
        from airflow_dataplex_lineage.drops.drop import SafeDrop

        ti = context.get("ti")
        # Outside a run, no earlier try can be told, so no receipt may be taken for this one's.
        run = {"dag_id": self.dag_id, "run_id": getattr(ti, "run_id", None) or uuid.uuid4().hex}
        task = run | {"task_id": self.task_id, "map_index": getattr(ti, "map_index", -1)}
        with_backup = _switch("backup", self.backup)
        return SafeDrop(connection, targets, task, with_backup=with_backup, log=self.log.info)

    def audit(self, targets: list[Target], context: Context, *, each_alone: bool = False, **instead: object) -> Impact:
        """Audit, and publish the result. ``instead`` replaces settings."""
        from airflow_dataplex_lineage import auditing, task_reports

        connection = self.connect(context, **instead)
        impact = auditing.run_audit(
            connection, targets=targets, accept_unknown=self.accept_unknown, context=context, each_alone=each_alone
        )
        task_reports.publish(impact, context, connection=connection, report_path=self.report_path)
        return impact


class BigQuerySafeDropOperator(DropArguments):
    """Audit, back up and drop tables, views, datasets or, with ``column``, columns. A retry is safe from any point.

    The receipt is stored and pushed to the XCom ``receipt`` before the first drop. The other arguments are those of
    :class:`DropArguments` and :class:`~airflow_dataplex_lineage.operators.audit.AuditOperator`.

    :param dry_run: Audit and plan, but change nothing and store no receipt.
    """

    template_fields: Sequence[str] = (*DropArguments.template_fields, "is_dry_run")
    ui_color = "#fce8e6"

    def __init__(self, *, dry_run: bool | str = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.is_dry_run = dry_run  # Airflow has a method called dry_run.

    def execute(self, context: Context) -> dict[str, Any]:
        """Drop, and return the receipt."""
        with task_errors():
            targets = self.read_targets(self.connect(context))
        return self.drop(targets, context)

    def drop(self, targets: list[Target], context: Context) -> dict[str, Any]:
        """Drop these targets, and return the receipt."""
        from airflow_dataplex_lineage import task_audit

        with task_errors():
            is_dry_run = _switch("dry_run", self.is_dry_run)
            drop = self.plan(self.connect(context), targets, context)
            if drop.earlier and not is_dry_run:  # Airflow has cleared the XCom, and this try may stop short.
                self._announce(drop.earlier, context)
            impact = None
            if drop.needs_audit:
                impact = self.audit(drop.audit_targets(), context, since=self.counts_since(drop, context))
                task_audit.stop_unless_clear(impact)
            if is_dry_run:
                return _for_xcom(drop.dry_run(impact))
            return _for_xcom(drop.run(impact, lambda receipt: self._announce(receipt, context)))

    def counts_since(self, drop: SafeDrop, context: Context) -> object:
        """Return the ``since`` of the audit."""
        return self.since

    def _announce(self, receipt: Receipt, context: Context) -> None:
        self.log.info("The receipt (%s) is at %s. To undo: %s", receipt.state, receipt.path, receipt.command)
        if receipt.state != "dropped" and (statements := receipt.way_back_sql()):
            self.log.info("The way back in SQL:\n%s", "\n".join(statements[:_LOGGED_STATEMENTS]))
        if ti := context.get("ti"):
            ti.xcom_push(key=RECEIPT_KEY, value=_for_xcom(receipt))


class BigQueryRestoreDropOperator(DataplexLineageOperator):
    """Undo a safe drop. It never overwrites a live table, is safe to repeat, and fails unless everything is back.

    :param receipt: The receipt's path or ``gs://`` URL, or the safe drop's output.
    :param key: For dropped columns, the columns that identify a row. Default: the primary key, else all the others.
    """

    template_fields: Sequence[str] = ("receipt", "key", *SERVICE_FIELDS)

    def __init__(self, *, receipt: object, key: str | Sequence[str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.receipt = receipt
        self.key = key

    def execute(self, context: Context) -> dict[str, object]:
        """Restore, and return what became of each object."""
        from airflow_dataplex_lineage import task_audit
        from airflow_dataplex_lineage.drops import document, restore
        from airflow_dataplex_lineage.settings import values

        with task_errors():
            if not self.receipt:
                raise InputError("No receipt is given. Pass its path, or the output of the safe drop.")
            connection = task_audit.connection_for(self.arguments(), context)
            outcomes = restore.restore(
                connection, document.fetch(connection, self.receipt), values.items(self.key or ())
            )
        for outcome in outcomes:
            (self.log.info if outcome.is_back else self.log.error)("%s", outcome.message)
        if left := [outcome for outcome in outcomes if not outcome.is_back]:
            failure = AirflowException if any(outcome.transient for outcome in left) else AirflowFailException
            raise failure(f"Not back: {len(left):,} of {len(outcomes):,}. {left[0].message}")
        return restore.to_json(outcomes)


def _switch(key: str, value: object) -> bool:
    """A template gives text, and ``"False"`` must not count as true."""
    from airflow_dataplex_lineage.settings import values

    try:
        return values.switch(value)
    except ValueError:
        raise InputError(f"Cannot use {key}={value!r}. Give True or False.") from None


def _for_xcom(receipt: Receipt) -> dict[str, Any]:
    """Return the receipt or, if it is too large for Airflow's database, as much as says where it is."""
    whole = receipt.to_json()
    for left_out in ((), ("audits",)):
        if len(text := json.dumps(whole | {key: [] for key in left_out})) <= _XCOM_BYTES:
            return dict(json.loads(text))
    return {key: whole[key] for key in ("format", "path", "state")} | {"way_back": {"command": receipt.command}}
