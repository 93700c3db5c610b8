"""The OpenLineage transport. Airflow imports it anew in a fork for every task state change, so it imports little."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from typing import Any

from openlineage.client.transport.transport import Config, Transport

from airflow_dataplex_lineage.api.deadline import Deadline
from airflow_dataplex_lineage.credentials import connect, is_slow_to_start
from airflow_dataplex_lineage.delivery.courier import Courier
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.prepare import prepare
from airflow_dataplex_lineage.delivery.run_log import RunLog
from airflow_dataplex_lineage.delivery.serialization import get_path, text
from airflow_dataplex_lineage.delivery.spool import own_spools
from airflow_dataplex_lineage.delivery.tally import Tally
from airflow_dataplex_lineage.errors import DataplexLineageError, InputError
from airflow_dataplex_lineage.settings import Settings, check_keys, sources

log = logging.getLogger(__name__)

# Seconds past the deadline in which the outcome can still be written down.
_GRACE = 0.2
_METRICS_SWITCHES = ("statsd_on", "statsd_datadog_enabled", "otel_on")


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
        settings = Settings.resolve(lambda fault: log.error("Dataplex lineage: %s", fault), **config.settings)
        self.connection = connect(settings)
        # What leaves nowhere to send to is reported here, as `emit` never raises.
        self.connection.settings.home()
        own_spools(self.connection)

    def emit(self, event: Any) -> None:
        """Deliver an event or spool it, within ``send_timeout``. This never raises and never changes the event."""
        try:
            self._emit(event)
        except Exception:
            log.exception("Dataplex lineage: an unexpected error stopped the delivery of an event.")

    def _emit(self, event: object) -> None:
        seconds = self.connection.settings.send_timeout
        courier = Courier(self.connection, Deadline(seconds))
        tally, held = courier.tally, False
        try:
            entries, problems = prepare(event, self.connection.settings, RunLog(self.connection.settings))
            for problem in problems:
                tally.note(problem)
            if entries:
                held = self._can_wait(event, entries)
                # A network disk can hang as well as a network. Its time starts now: however long preparing took,
                # the event must still be saved.
                outer = Deadline(seconds + _GRACE)
                outer.run(lambda: (courier.hold if held else courier.deliver)(entries), "using the spool")
            else:
                tally.count("skipped")
        except DataplexLineageError as error:
            tally.note(error)
            if isinstance(error, InputError):
                tally.count("invalid")
        _log(event, courier, held)
        _count(tally, courier.carried)

    def _can_wait(self, event: object, entries: Sequence[Entry]) -> bool:
        """A task's START with no links can travel with its end, which halves the cost of slow credentials."""
        starts_task = text(get_path(event, "eventType")) == "START" and get_path(event, "run", "facets", "parent")
        return bool(starts_task) and not any(entry.has_links for entry in entries) and is_slow_to_start(self.connection)


def _log(event: object, courier: Courier, held: bool) -> None:
    """Write one line. Airflow follows it with its own "Successfully emitted", whatever happened."""
    tally = courier.tally
    outcomes = [outcome for outcome, number in tally.counts.items() if number]
    outcome = outcomes[0] if sum(tally.counts.values()) == 1 else f"split, {tally}" if outcomes else "unconfirmed"
    details = list(tally.problems)
    if courier.paused:
        details.append(f"Sending is paused after a recent failure: {courier.paused}")
    elif held and outcome == "spooled":
        details.append("It goes out with the task's next event.")
    if any(courier.carried.counts.values()):
        details += [f"From the spool: {courier.carried}.", *courier.carried.problems]
    level = logging.WARNING if tally.problems or courier.carried.problems else logging.INFO
    if tally.counts["lost"] or tally.counts["refused"] or tally.counts["invalid"]:
        level = logging.ERROR
    kind, job = text(get_path(event, "eventType")) or "static", text(get_path(event, "job", "name")) or "a dataset"
    log.log(level, "Dataplex lineage: %s event of %.200s: %s", kind, job, " ".join([f"{outcome}.", *details]))


def _count(own: Tally, carried: Tally) -> None:
    if "airflow" not in sys.modules:
        return
    from airflow_dataplex_lineage.compat import Stats, conf

    # The first metric of a process makes Airflow 3 parse a large YAML file, even when metrics go nowhere.
    if not any(conf.getboolean("metrics", switch, fallback=False) for switch in _METRICS_SWITCHES):
        return
    counts = {str(outcome): number for outcome, number in own.counts.items()} | {"replayed": carried.counts["sent"]}
    counts["refused"] += carried.counts["refused"]
    for outcome, number in counts.items():
        if number:
            Stats.incr(f"dataplex_lineage.{outcome}", number)
