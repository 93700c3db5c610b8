"""Counters in Airflow's metrics."""

from __future__ import annotations

import sys
from collections.abc import Mapping

_SWITCHES = ("statsd_on", "statsd_datadog_enabled", "otel_on")


def count(counts: Mapping[str, int], tags: Mapping[str, str] | None = None) -> None:
    """Add to the counters ``dataplex_lineage.NAME``, if this is an Airflow process and its metrics are on."""
    if "airflow" not in sys.modules:
        return
    from airflow.providers.common.compat import sdk

    # The first metric of a process makes Airflow 3 parse a large YAML file, even when metrics go nowhere.
    if any(sdk.conf.getboolean("metrics", switch, fallback=False) for switch in _SWITCHES):
        for name, number in counts.items():
            if number:
                sdk.Stats.incr(f"dataplex_lineage.{name}", number, tags=dict(tags or {}))
