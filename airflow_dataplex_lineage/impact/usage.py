"""How a change to one node reaches the next: all of it, some columns, possibly, or provably not."""

from __future__ import annotations

from datetime import timedelta
from typing import NamedTuple

from airflow_dataplex_lineage.api.links import Field
from airflow_dataplex_lineage.impact.columns import folded, overlaps
from airflow_dataplex_lineage.impact.dependencies import Edge
from airflow_dataplex_lineage.impact.result import ColumnLink
from airflow_dataplex_lineage.sql import ColumnUse

# BigQuery's own links carry the time of their job, give or take its length.
_LINK_AFTER_JOB = timedelta(days=1)


class Damage(NamedTuple):
    """How a node is affected. It only ever grows as more edges into the node are looked at."""

    certain: bool = False
    whole: bool = False
    fields: frozenset[Field] = frozenset()
    """The columns known to be affected. Others may be too."""

    def plus(self, other: Damage) -> Damage:
        """Combine the damage from two edges."""
        if self.whole or other.whole:
            return WHOLE
        return Damage(self.certain or other.certain, False, self.fields | other.fields)


WHOLE = Damage(certain=True, whole=True)
POSSIBLY = Damage()


class Passed(NamedTuple):
    """What crosses one edge."""

    damage: Damage
    columns: tuple[ColumnLink, ...] = ()
    note: str = ""


_ALL_OF_IT = Passed(WHOLE)


def cross(source: str, damage: Damage, edge: Edge) -> Passed:
    """Work out what a consumer suffers from the damage to its source."""
    doubt = "" if edge.link or not all(read.doubt for read in edge.reads) else edge.reads[0].doubt
    if doubt:
        return Passed(POSSIBLY, note=doubt)
    if damage.whole:
        return _ALL_OF_IT
    if not damage.certain:
        return Passed(POSSIBLY, note="It reads something that is only possibly affected.")
    total, columns = _through_links(source, damage.fields, edge)
    for read in edge.reads:
        for column in (".".join(field) for field in sorted(damage.fields) if read.use_of and not read.doubt):
            use = read.use_of(column) if read.use_of else None
            if use in (ColumnUse.NAMED, ColumnUse.STAR):
                # A view that names a missing column fails as a whole. A star only hands the loss on.
                broken = use is ColumnUse.NAMED and read.last_seen is None
                carried = frozenset([tuple(column.split("."))] if use is ColumnUse.STAR else [])
                total = total.plus(WHOLE if broken else Damage(True, False, carried))
                if not any(link.source.lower() == column.lower() for link in columns):
                    columns.append(ColumnLink(column, None, None))
    note = "" if total.certain else "It reads the table, and neither column links nor its SQL show which columns."
    return Passed(total, tuple(columns), note)


def _through_links(source: str, fields: frozenset[Field], edge: Edge) -> tuple[Damage, list[ColumnLink]]:
    wanted: dict[str, list[Field]] = {}
    for field in fields:
        path = folded(source, field)
        wanted.setdefault(path[0], []).append(path)
    used = [
        link
        for link in edge.column_links
        if (path := folded(source, link.source_field)) and any(overlaps(path, one) for one in wanted.get(path[0], ()))
    ]
    columns = [ColumnLink(".".join(link.source_field), ".".join(link.target_field), link.dependency) for link in used]
    return Damage(bool(used), False, frozenset(link.target_field for link in used)), sorted(set(columns), key=str)


def provably_unused(source: str, fields: frozenset[Field], edge: Edge) -> bool:
    """Tell whether all the SQL behind an edge was read, and uses none of these columns.

    Missing column links prove nothing, so a link that no SQL explains keeps the consumer possible.
    """
    if not edge.reads or _through_links(source, fields, edge)[0].certain:
        return False
    if edge.link and edge.link.last_seen:
        times = [read.last_seen for read in edge.reads]
        if all(seen and seen + _LINK_AFTER_JOB < edge.link.last_seen for seen in times):
            return False  # Something other than these jobs has made the link since.
    return all(
        read.use_of and not read.doubt and read.use_of(".".join(field)) is ColumnUse.UNUSED
        for read in edge.reads
        for field in fields
    )
