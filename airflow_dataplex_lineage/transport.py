"""The OpenLineage transport. Airflow imports it anew in a fork for every task state change, so it imports little."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from openlineage.client.transport.transport import Config, Transport

from airflow_dataplex_lineage._airflow import metrics
from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.credentials import connect
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.prepare import prepare
from airflow_dataplex_lineage.delivery.run_log import RunLog
from airflow_dataplex_lineage.delivery.sender import EventSender
from airflow_dataplex_lineage.delivery.serialization import get_path, text
from airflow_dataplex_lineage.delivery.spool import own_spools
from airflow_dataplex_lineage.delivery.stats import DeliveryStats
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.settings import Settings, check_keys, sources

log = logging.getLogger(__name__)


class DataplexLineageConfig(Config):
    """The transport's configuration: any key of ``[dataplex_lineage]``, which also supplies the defaults."""

    def __init__(self, **settings: Any) -> None:
        check_keys(settings, "the transport's configuration")
        self.settings = settings

    @classmethod
    def from_dict(cls, params: dict[str, Any]) -> DataplexLineageConfig:
        """Read the configuration that OpenLineage passes on."""
        return cls(**{key: value for key, value in params.items() if key not in sources.OPENLINEAGE_KEYS})


class DataplexLineageTransport(Transport):
    """Sends run events to the Data Lineage API. An event is saved before it is sent, so ``close`` has nothing to do."""

    kind = "dataplex_lineage"
    config_class = DataplexLineageConfig

    def __init__(self, config: DataplexLineageConfig) -> None:
        self.config = config
        # The section is shared with the audit, and a typo in it must not cost every task its lineage.
        settings = Settings.for_transport(config.settings, lambda fault: log.error("Dataplex lineage: %s", fault))
        self.connection = connect(settings)
        # A missing project or a bad spool is reported here, as `emit` never raises.
        self.connection.settings.home()
        own_spools(self.connection)

    def emit(self, event: Any) -> None:
        """Deliver an event or spool it, within ``send_timeout``. This never raises and never changes the event."""
        try:
            self._emit(event)
        except Exception:
            log.exception("Dataplex lineage: an unexpected error stopped the delivery of an event.")

    def _emit(self, event: object) -> None:
        sender = EventSender(self.connection, Deadline(self.connection.settings.send_timeout))
        entries: list[Entry] = []
        try:
            entries, problems = prepare(event, self.connection.settings, RunLog(self.connection.settings))
        except InputError as error:
            problems = [str(error)]
        for problem in problems:
            sender.stats.note(problem)
        if entries:
            sender.deliver(entries)
        else:
            sender.stats.count("invalid" if problems else "skipped")
        _log(event, entries, sender)
        _count(sender.stats, sender.replayed)


def _log(event: object, entries: Sequence[Entry], sender: EventSender) -> None:
    """Write one line. Airflow follows it with its own "Successfully emitted", whatever happened."""
    stats = sender.stats
    outcome = f"split, {stats}" if len(entries) > 1 else next(name for name, number in stats.counts.items() if number)
    details = [f"{outcome}.", *stats.problems]
    if sender.paused:
        details.append(f"Sending is paused after a recent failure: {sender.paused}")
    if any(sender.replayed.counts.values()):
        details += [f"From the spool: {sender.replayed}.", *sender.replayed.problems]
    level = logging.WARNING if stats.problems or sender.replayed.problems else logging.INFO
    if stats.counts["lost"] or stats.counts["refused"] or stats.counts["invalid"]:
        level = logging.ERROR
    kind, job = text(get_path(event, "eventType")) or "static", text(get_path(event, "job", "name")) or "a dataset"
    log.log(level, "Dataplex lineage: %s event of %.200s%s: %s", kind, job, _link_count(entries), " ".join(details))


def _link_count(entries: Sequence[Entry]) -> str:
    """Say how many table links the event holds. Its parts may repeat some."""
    targets: dict[str, set[str]] = {}
    for entry in entries:
        for source in entry.sources:
            targets.setdefault(source, set()).update(entry.targets)
    number = sum(map(len, targets.values()))
    return f" ({number:,} link{'s' * (number != 1)})" if entries else ""


def _count(own: DeliveryStats, replayed: DeliveryStats) -> None:
    counts = {str(outcome): number for outcome, number in own.counts.items()} | {"replayed": replayed.counts["sent"]}
    counts["refused"] += replayed.counts["refused"]
    metrics.count(counts)
