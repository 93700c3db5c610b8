"""How a change to one name reaches its consumer: all of it, some columns, possibly, or provably not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from airflow_dataplex_lineage.api.links import Field
from airflow_dataplex_lineage.findings import ColumnLink, Use
from airflow_dataplex_lineage.impact.uses import originals
from airflow_dataplex_lineage.lineage.columns import folded, overlaps
from airflow_dataplex_lineage.sql import ColumnUse


class Damage(NamedTuple):
    """How a name is affected. It only ever grows as more edges into that name are looked at."""

    certain: bool = False
    whole: bool = False
    fields: frozenset[Field] = frozenset()
    """The columns known to be affected. Others may be too."""

    @classmethod
    def of_column(cls, column: str) -> Damage:
        """Return the certain loss of one column or nested field."""
        return cls(True, False, frozenset([tuple(column.split("."))]))

    def plus(self, other: Damage) -> Damage:
        """Combine the damage from two edges."""
        if self.whole or other.whole:
            return WHOLE
        return Damage(self.certain or other.certain, False, self.fields | other.fields)


WHOLE = Damage(certain=True, whole=True)
POSSIBLY = Damage()


class Crossing(NamedTuple):
    """The damage that crosses one edge."""

    damage: Damage
    columns: tuple[ColumnLink, ...] = ()
    note: str = ""


_ALL_OF_IT = Crossing(WHOLE)


def cross(source: str, damage: Damage, uses: Sequence[Use]) -> Crossing:
    """Work out what a consumer suffers from the damage to its source."""
    sure = [use for use in uses if not use.doubt]
    if not sure:
        return Crossing(POSSIBLY, note=uses[0].doubt)
    if damage.whole:
        return _ALL_OF_IT
    if not damage.certain:
        return Crossing(POSSIBLY, note="It reads something that is only possibly affected.")
    columns = _affected_links(source, damage.fields, sure)
    total = Damage(bool(columns), False, frozenset(tuple(str(link.target).split(".")) for link in columns))
    for use in sure:
        for column in map(".".join, sorted(damage.fields)):
            how = use.use_of(column) if use.use_of else None
            if how is ColumnUse.STAR:  # A star hands the loss on.
                total = total.plus(Damage.of_column(column))
            elif how is ColumnUse.NAMED:  # A view that names a missing column fails as a whole.
                total = total.plus(WHOLE if use.is_definition else Damage(certain=True))
            else:
                continue
            if not any(link.source.lower() == column.lower() for link in columns):
                columns.append(ColumnLink(column, None, None))
    note = "" if total.certain else "It uses the table, and neither column links nor its SQL show which columns."
    return Crossing(total, tuple(columns), note)


def provably_unused(source: str, fields: frozenset[Field], uses: Sequence[Use]) -> bool:
    """Tell whether all the SQL behind an edge was read, and uses none of these columns.

    Missing column links prove nothing, so a link that no SQL explains keeps the consumer possible.
    """
    return not _affected_links(source, fields, uses) and all(
        use.use_of and not use.doubt and use.use_of(".".join(field)) is ColumnUse.UNUSED
        for use in uses
        if not originals(use, uses)
        for field in fields
    )


def _affected_links(source: str, fields: frozenset[Field], uses: Sequence[Use]) -> list[ColumnLink]:
    wanted: dict[str, list[Field]] = {}
    for path in (folded(source, field) for field in fields):
        wanted.setdefault(path[0], []).append(path)

    def is_affected(link: ColumnLink) -> bool:
        path = folded(source, tuple(link.source.split(".")))
        return any(overlaps(path, other) for other in wanted.get(path[0], ()))

    return sorted(filter(is_affected, {link for use in uses for link in use.columns}), key=str)
