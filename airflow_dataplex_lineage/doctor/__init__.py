"""Checks a set-up, and says how to mend each fault. It changes nothing unless asked for the write probe."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from airflow_dataplex_lineage.doctor import arrival, checks, guard, probe, waivers
from airflow_dataplex_lineage.doctor.finding import FAILED, OK, WARNING, Finding
from airflow_dataplex_lineage.errors import InputError

if TYPE_CHECKING:
    from airflow_dataplex_lineage.api.session import ApiSession

__all__ = ["FAILED", "OK", "WARNING", "Finding", "examine"]


def examine(connect: Callable[[], ApiSession], *, write_probe: bool = False, wait: float = 60) -> Iterator[Finding]:
    """Yield each check's finding as soon as it is known.

    :param connect: Resolves the settings, which is itself the first check.
    :param write_probe: Also write a table link and a column link, search for them, and delete them.
    :param wait: Seconds that the probe's links may take to show.
    """
    try:
        connection = connect()
        yield checks.settings(connection.settings)
        yield from waivers.waivers(connection)
        yield from checks.transport()
        yield guard.arming(connection.settings)
        yield from arrival.operators_switched_off()
        yield (credentials := checks.credentials(connection))
        if credentials.status != FAILED:
            yield from checks.lineage(connection)
            yield arrival.last_event(connection)
            yield from checks.bigquery(connection)
        yield from checks.spools(connection)
        if write_probe and credentials.status != FAILED:
            yield from probe.round_trip(connection, wait)
    except InputError as error:
        yield Finding("settings", FAILED, "They cannot be used, so the checks stop here.", str(error))
