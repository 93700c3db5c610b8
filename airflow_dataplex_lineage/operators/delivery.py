"""Tasks that send events: from the spool, or from the files that other tools write."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_dataplex_lineage import compat
from airflow_dataplex_lineage.errors import InputError, ServiceError
from airflow_dataplex_lineage.operators.base import SERVICE_FIELDS, DataplexLineageOperator
from airflow_dataplex_lineage.task_files import path_of

if TYPE_CHECKING:
    from airflow_dataplex_lineage.compat import Context
    from airflow_dataplex_lineage.delivery.stats import DeliveryStats


class _DeliveryOperator(DataplexLineageOperator):
    def __init__(self, *, spool: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spool = spool

    def _conclude(self, stats: DeliveryStats, *, fail_on_refused: bool) -> dict[str, object]:
        """Fail unless the service has every event. Only events that wait are worth a retry."""
        for problem in stats.problems:
            self.log.warning("%s", problem)
        self.log.info("Lineage events: %s.", stats)
        summary = " ".join([f"Lineage events: {stats}.", *stats.problems[:3]])
        if stats.counts["spooled"] or stats.counts["lost"]:
            raise ServiceError(summary, transient=True)
        if stats.counts["invalid"] or (fail_on_refused and stats.counts["refused"]):
            raise InputError(summary)
        return stats.as_dict()


class DataplexReplayEventsOperator(_DeliveryOperator):
    """Send what is spooled, paced under the quota, and return the counts. The task fails while events still wait.

    A task sees the folders of the worker that it runs on, and every bucket.

    :param spool: The one spool to replay. By default, all that this installation writes to.
    :param retry_refused: Also try again the events that the service refused, and fail if it refuses them again.
    """

    template_fields: Sequence[str] = (*SERVICE_FIELDS, "spool")

    def __init__(self, *, spool: str | None = None, retry_refused: bool = False, **kwargs: Any) -> None:
        super().__init__(spool=spool, **kwargs)
        self.retry_refused = retry_refused

    def execute(self, context: Context) -> dict[str, object]:
        from airflow_dataplex_lineage.delivery.bulk import replay

        with compat.task_errors():
            connection = self.get_hook(spool=self.spool).connection
            stats = replay(connection, refused=self.retry_refused, everywhere=not self.spool, progress=self.log.info)
            return self._conclude(stats, fail_on_refused=self.retry_refused)


class DataplexEmitEventsOperator(_DeliveryOperator):
    """Send OpenLineage files as the transport would, and return the counts.

    A bad file fails the task, after every good event has been sent. A retry doubles nothing.

    :param paths: Files or folders of JSON, JSON arrays or JSON Lines: local paths, URLs or ``ObjectStoragePath``.
        A ``gs://`` URL is read through ``gcp_conn_id``, unless it names its own: ``gs://conn_id@bucket/events``.
    :param facets: Facets to send besides those that the service uses.
    :param spool: Where events wait that cannot be sent.
    """

    template_fields: Sequence[str] = (*SERVICE_FIELDS, "paths", "spool")

    def __init__(
        self, *, paths: Any, facets: Sequence[str] | None = None, spool: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(spool=spool, **kwargs)
        self.paths = paths
        self.facets = facets

    def execute(self, context: Context) -> dict[str, object]:
        from airflow_dataplex_lineage.delivery.bulk import send_events
        from airflow_dataplex_lineage.delivery.files import read_events

        with compat.task_errors():
            connection = self.get_hook(spool=self.spool, facets=self.facets).connection
            several = isinstance(self.paths, Sequence) and not isinstance(self.paths, str)
            paths = [
                path_of(path, connection.settings.gcp_conn_id) for path in (self.paths if several else [self.paths])
            ]
            stats = send_events(connection, read_events(paths), progress=self.log.info)
            return self._conclude(stats, fail_on_refused=True)
