"""Find the tables in SQL that the parser cannot read: routine bodies with dynamic SQL, and BigQuery's legacy SQL."""

from __future__ import annotations

import re

from airflow_dataplex_lineage.names import split_table_id

_COMMENT = re.compile(r"('[^']*+')|--.*+|/\*(?s:.*?)(?:\*/|\Z)")
_NAME = r"(?:([\w$]++)\s*+\.\s*+)?([\w$]++)"
_LISTED = re.compile(rf"(?:^|,|\b(?:join|using)\s)\s*+(?:only\s++)?{_NAME}(?!\s*+\()")
_FROM_CLAUSE = re.compile(r"(?=\b(?:from|join)\s((?:(?!\b(?:where|select|group|order)\b)[^;]){1,2000}+))")
_DELETED = re.compile(rf"(?<=\bdelete)\s++from\s++(?:only\s++)?{_NAME}")
_WRITTEN = re.compile(
    rf"\b(?:(?:insert|merge|replace)\s++into|(?<!do\s)(?<!for\s)(?<!key\s)update|delete\s++from|truncate(?:\s++table)?)"
    rf"\s++(?:only\s++)?{_NAME}"
)
_OWN_TABLE = re.compile(rf"\b(?:create|drop)\s++(?:\w++\s++)?table\s++(?:if\s++(?:not\s++)?exists\s++)?{_NAME}")
_LEGACY_FAMILY = re.compile(r"\bTABLE_(DATE_RANGE|DATE_RANGE_STRICT|QUERY)\s*\(\s*\[?([\w.:-]+)\]?", re.IGNORECASE)
_LEGACY_TABLE = re.compile(r"(?<![\w)\]`])\[([\w.:-]+[.:][\w$@-]+)\]")


def tables_in_body(body: str, *, written: bool = False) -> set[tuple[str, str]]:
    """Return the schema and name of each table that a routine or trigger seems to read, dynamic SQL included.

    Both are in lower case, and the schema of a bare name is empty. Tables that the body creates itself are left out.

    :param written: Return the tables that it inserts into, updates or deletes from instead.
    """
    text = re.sub('["`]', "", _COMMENT.sub(lambda match: match[1] or " ", body).lower())
    own = {table for _, table in _OWN_TABLE.findall(text)}
    clauses = _FROM_CLAUSE.findall(_DELETED.sub(" from ()", text))  # Deleting is writing, but USING reads.
    names = _WRITTEN.findall(text) if written else [name for clause in clauses for name in _LISTED.findall(clause)]
    return {name for name in names if name[1] not in own}


def legacy_tables(text: str) -> list[str]:
    """List the tables that legacy SQL names in its own ways, as GoogleSQL paths. A family of shards ends in a star."""
    families = [name + (".*" if how.upper() == "QUERY" else "*") for how, name in _LEGACY_FAMILY.findall(text)]
    tables = _LEGACY_TABLE.findall(_LEGACY_FAMILY.sub("", text))
    return [".".join(parts) for name in (*families, *tables) if len(parts := split_table_id(name)) in (2, 3)]
