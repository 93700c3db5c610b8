"""Adds to each consumer the owners that its warehouse knows. Owners never bear on a verdict."""

from __future__ import annotations

import dataclasses

from airflow_dataplex_lineage.impact.result import CERTAIN, Consumer, Impact
from airflow_dataplex_lineage.warehouses import Warehouses

_MOST_OWNERS = 10


def with_owners(impact: Impact, warehouses: Warehouses) -> Impact:
    """Return the result with its consumers' owners: the table's own first, then those that the evidence named."""
    names = [consumer.name for consumer in sorted(impact.consumers, key=lambda one: one.certainty != CERTAIN)]
    found: dict[str, list[str]] = {}
    for warehouse in warehouses if warehouses.may_ask else ():
        if held := list(filter(warehouse.holds, names)):
            found |= warehouse.owners(held)

    def complete(consumer: Consumer) -> Consumer:
        owners = [*found.get(consumer.name, ()), *consumer.owners]
        return consumer._replace(owners=tuple(dict.fromkeys(owners))[:_MOST_OWNERS]) if owners else consumer

    return dataclasses.replace(impact, consumers=list(map(complete, impact.consumers)))
