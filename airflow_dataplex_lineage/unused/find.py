"""Gives every table of an inventory the verdict that it would get alone, from one audit of them all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from airflow_dataplex_lineage.api.session import ApiSession
from airflow_dataplex_lineage.drops.dead_branches import Dependencies
from airflow_dataplex_lineage.drops.objects import Objects
from airflow_dataplex_lineage.impact.result import Gap, Impact, Verdict
from airflow_dataplex_lineage.names import Target
from airflow_dataplex_lineage.unused.inventory import take_inventory
from airflow_dataplex_lineage.warehouses.bigquery.owners import find_owners

_MOST_CONSUMERS = 10


class Row(NamedTuple):
    """One table or view. The JSON and the CSV have these fields under the same names."""

    name: str
    kind: str
    verdict: Verdict
    """What ``impact`` says of this table alone."""
    can_drop: bool
    """Whether it is ``clear``, or all its consumers can be dropped first."""
    bytes: int | None
    monthly_cost: float | None
    last_read: datetime | None
    """As far back as the evidence reaches."""
    last_written: datetime | None
    owners: tuple[str, ...]
    consumers: tuple[str, ...]
    """The first few of its nearest consumers."""


@dataclass(frozen=True)
class Unused:
    """What can be dropped from some datasets."""

    tables: list[Row]
    """Those that can be dropped come first, and within each half the dearest."""
    drop_order: list[str]
    """The tables that can be dropped, each after all its consumers."""
    gaps: list[Gap]
    notes: list[str]
    searched: dict[str, dict[str, object]]


def find_unused(connection: ApiSession, scopes: Sequence[str], audit: Callable[[list[Target]], Impact]) -> Unused:
    """Judge every table and view of some projects or datasets.

    :param audit: Runs the audit with ``each_alone`` set.
    """
    connection.settings.home()  # A missing setting is reported before the listing, not after it.
    inventory = take_inventory(Objects(connection), scopes, connection.settings.location)
    if not inventory.tables:
        return Unused([], [], [], inventory.notes, {})
    impact = audit([Target(name) for name in inventory.tables])
    dependencies = Dependencies(impact)
    tables = sorted(inventory.tables.values(), key=lambda one: (-(one.monthly_cost or 0), one.name))
    drop_order = dependencies.drop_order([table.name for table in tables])
    can_drop = set(drop_order)
    last_read: dict[str, datetime] = {}
    for edge in impact.edges:
        if edge.last_read:
            last_read[edge.source] = max(edge.last_read, last_read.get(edge.source, edge.last_read))
    first = sorted(tables, key=lambda table: table.name not in can_drop)
    owners = find_owners(connection, {table.name: table.labels for table in first})
    rows = [
        Row(
            table.name,
            table.kind,
            impact.verdict_of(Target(table.name)),
            table.name in can_drop,
            table.bytes,
            table.monthly_cost and round(table.monthly_cost, 4),
            last_read.get(table.name),
            table.last_written,
            tuple(dict.fromkeys(owners.get(table.name, ()))),
            tuple(dependencies.consumers_of(table.name)[:_MOST_CONSUMERS]),
        )
        for table in tables
    ]
    rows.sort(key=lambda row: not row.can_drop)
    return Unused(rows, drop_order, impact.gaps, inventory.notes + impact.notes, impact.searched)
