"""The names that an expression can see: the items of its FROM clause, and those of the queries round it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from airflow_dataplex_lineage.sql.schemas.model import Column, Columns


class Relation(NamedTuple):
    """The rows of a table, a query or an array."""

    columns: Columns = ()
    is_open: bool = False
    """Whether it may have more columns, or have them in another order."""
    value: Column | None = None
    """Set where each row is one value, as for an array's elements or ``SELECT AS STRUCT``."""

    def row(self) -> Column:
        """Return what the relation's alias means when it stands alone."""
        return self.value or (Column("") if self.is_open else Column("", "STRUCT", self.columns))


OPEN = Relation(is_open=True)


def relation_of(value: Column) -> Relation:
    """Return a relation whose rows are this value, and whose columns are its fields."""
    return Relation(value.fields if value.type == "STRUCT" else (), value.type is None, value)


class NameScope:
    """One query's FROM clause, as far as it has been read."""

    def __init__(self, fold: Callable[[str], str], ctes: dict[str, Relation], outer: NameScope | None = None) -> None:
        self.fold = fold
        self.ctes = ctes
        self.outer = outer
        self.aliases: dict[str, Relation] = {}
        self.star: list[Column] = []
        """What ``*`` gives."""
        self.is_open = False
        self._by_name: dict[str, list[Column]] = defaultdict(list)

    def inner(self) -> NameScope:
        return NameScope(self.fold, self.ctes, self)

    def add(self, alias: str, relation: Relation) -> None:
        if alias:
            self.aliases[self.fold(alias)] = relation
        self.is_open |= relation.is_open
        if relation.value and relation.value.type != "STRUCT":
            self.star.append(relation.value._replace(name=alias))
        else:
            self.add_columns(relation.columns)

    def add_columns(self, columns: Iterable[Column]) -> None:
        for column in columns:
            self.star.append(column)
            self._by_name[self.fold(column.name)].append(column)

    def merge(self, columns: list[Column]) -> None:
        """Put the columns of a USING clause first, each in place of its two sides."""
        merged = {self.fold(column.name): [column] for column in columns}
        self.star = [*columns, *(column for column in self.star if self.fold(column.name) not in merged)]
        self._by_name.update(merged)

    def columns_named(self, name: str) -> list[Column]:
        return self._by_name.get(self.fold(name), [])
