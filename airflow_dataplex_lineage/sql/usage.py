"""Collects which tables and columns some SQL uses, and answers questions about one column."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from airflow_dataplex_lineage.names import covers
from airflow_dataplex_lineage.sql.model import ColumnUse, Query

Path = tuple[str, ...]
WORD = re.compile(r"\w+")
_STRONGEST_FIRST = (ColumnUse.NAMED, ColumnUse.STAR, ColumnUse.UNSURE)


class Usage:
    """Holds only names, so that thousands of queries can be kept without their syntax trees."""

    def __init__(self) -> None:
        self.parsed = True
        self.tables: set[str] = set()
        self.written: set[str] = set()
        self.routines: set[str] = set()
        self.unexplained: set[str] = set()
        self.doubtful_words: set[str] = set()
        """Words whose part in the text is not known. A column of such a name is never called unused."""
        self._uses: defaultdict[str, set[tuple[Path, ColumnUse]]] = defaultdict(set)

    def note(self, tables: Iterable[str], path: Path, use: ColumnUse) -> None:
        """Note a use of a column or field. An empty path is the whole row."""
        for table in tables:
            self._uses[table].add((path, use))

    def read_whole(self, tables: Iterable[str]) -> None:
        """Note that every column of these tables is read."""
        self.tables.update(tables)
        self.note(tables, (), ColumnUse.STAR)

    def doubt(self, text: str) -> None:
        """Note that any word of this text may be a column in use."""
        self.doubtful_words.update(WORD.findall(text.lower()))

    def as_query(self) -> Query:
        tables, routines, written = frozenset(self.tables), frozenset(self.routines), frozenset(self.written)
        return Query(self.parsed, tables, routines, written, self.use_of, frozenset(self.unexplained))

    def use_of(self, table_fqn: str, column: str) -> ColumnUse:
        wanted = tuple(column.lower().replace("`", "").split("."))
        named = self.tables | self.written | self.unexplained
        tables = [name for name in named if covers(name, table_fqn) or covers(table_fqn, name)]
        found = {
            use
            for table in tables
            for path, use in self._uses.get(table, ())
            if path[: len(wanted)] == wanted[: len(path)]
        }
        is_known = self.parsed and tables and self.unexplained.isdisjoint(tables)
        if not is_known or self.doubtful_words.issuperset(WORD.findall(wanted[0])):
            found.add(ColumnUse.UNSURE)
        return next((use for use in _STRONGEST_FIRST if use in found), ColumnUse.UNUSED)
