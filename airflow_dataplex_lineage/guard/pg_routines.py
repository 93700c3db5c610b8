"""Which PostgreSQL routines read a table. Most bodies are plain text, of which pg_depend knows nothing."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from airflow_dataplex_lineage.sql import StoredRoutine

_COMMENT = re.compile(r"('[^']*+')|--.*+|/\*(?s:.*?)(?:\*/|\Z)")
_NAME = r"(?:([\w$]++)\s*+\.\s*+)?([\w$]++)"
_LISTED = re.compile(rf"(?:^|,|\b(?:join|using)\s)\s*+(?:only\s++)?{_NAME}(?!\s*+\()")
_FROM_CLAUSE = re.compile(r"(?=\b(?:from|join)\s((?:(?!\b(?:where|select|group|order)\b)[^;]){1,2000}+))")
_DELETED = re.compile(rf"(?<=\bdelete)\s++from\s++(?:only\s++)?{_NAME}")
_OWN_TABLE = re.compile(rf"\b(?:create|drop)\s++(?:\w++\s++)?table\s++(?:if\s++(?:not\s++)?exists\s++)?{_NAME}")


class Readers:
    """Which routines seem to read a table, told from the names in their FROM clauses, dynamic SQL included."""

    def __init__(self, routines: list[StoredRoutine]) -> None:
        self._by_table: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        for routine in routines:
            for table in set(_tables_read(routine.body or "")):
                self._by_table[table].append((routine.schema, routine.name))

    def of(self, schema: str, table: str) -> list[tuple[str, str]]:
        """Return each one's schema and name. A bare name in a body may mean a table of any schema."""
        return [reader for home in (schema.lower(), "") for reader in self._by_table.get((home, table.lower()), ())]


def _tables_read(body: str) -> Iterator[tuple[str, str]]:
    text = _COMMENT.sub(lambda match: match[1] or " ", body).lower().replace('"', "")
    own = {table for _, table in _OWN_TABLE.findall(text)}  # A routine does not depend on its own working table.
    for clause in _FROM_CLAUSE.findall(_DELETED.sub(" from ()", text)):  # Deleting is writing, but USING reads.
        yield from (name for name in _LISTED.findall(clause) if name[1] not in own)
