"""What the consumers of a table are told when it is retired."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from airflow_dataplex_lineage import report
from airflow_dataplex_lineage.drops.dead_branches import Dependencies
from airflow_dataplex_lineage.drops.retirement_labels import Retirement
from airflow_dataplex_lineage.impact.result import Consumer, Impact
from airflow_dataplex_lineage.names import Target

_MOST_LISTED = 50


def write_notices(
    impact: Impact,
    retirements: Sequence[Retirement],
    start: datetime,
    until_drop: timedelta,
    owners: Mapping[str, Sequence[str]],
) -> list[dict[str, Any]]:
    """Return a notice for each table, from one audit of them all.

    :param start: When the quiet period begins, for a table on which that is not fixed yet.
    :param owners: Each table's own owners, by its FQN.
    """
    dependencies, notices = Dependencies(impact), []
    for retirement in retirements:
        own = impact
        if len(retirements) > 1:
            target, reached = Target(retirement.fqn), set(dependencies.consumers_of(retirement.fqn, nearest_only=False))
            own = _about(impact, target, [consumer for consumer in impact.consumers if consumer.name in reached])
        quiet_since = retirement.quiet_since or start
        drop_after = quiet_since + until_drop
        its_owners = list(dict.fromkeys(owners.get(retirement.fqn, ())))
        lines = [
            f"{retirement.name.id} is deprecated. It will be dropped after {drop_after:%Y-%m-%d %H:%M} UTC, "
            f"unless a view still reads it or it is used after {quiet_since:%Y-%m-%d %H:%M} UTC.",
            *([f"It is owned by {', '.join(its_owners)}."] if its_owners else []),
            "It is used by:" if own.consumers else "No consumer was found.",
            *(f"- {c.name}" + (f" ({', '.join(c.owners)})" if c.owners else "") for c in own.consumers[:_MOST_LISTED]),
            *([f"- and {more:,} more"] if (more := len(own.consumers[_MOST_LISTED:])) else []),
        ]
        notices.append(
            {
                "table": retirement.name.id,
                "quiet_since": quiet_since.isoformat(),
                "drop_after": drop_after.isoformat(),
                "message": "\n".join(lines),
                "owners": sorted({*its_owners, *(owner for one in own.consumers for owner in one.owners)}),
                "impact": report.summary(own),
            }
        )
    return notices


def _about(impact: Impact, target: Target, consumers: list[Consumer]) -> Impact:
    """Narrow an audit to one of its targets. Each consumer is shown directly beneath it if its path lies elsewhere."""
    names = {target.name, *(consumer.name for consumer in consumers)}
    return dataclasses.replace(
        impact,
        targets=[target],
        consumers=[one if one.via in names else one._replace(via=target.name, depth=1) for one in consumers],
        set_aside=[],
        edges=[],
        drop_order=[],
        writers=[writer for writer in impact.writers if writer.target == target.name],
        target_verdicts={},
    )
