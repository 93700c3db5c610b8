"""Airflow's SQL parser lists a table that is dropped or emptied among the outputs, with nothing to tell it apart."""

from __future__ import annotations

import re

_REMOVAL = re.compile(r"(?:drop\s+(?:materialized\s+|external\s+)?(?:table|view)|truncate(?:\s+table)?)\s+")
_OPTIONS = re.compile(r"^if\s+exists\s+|\s(?:cascade|restrict|purge)$")
# These can write a table without naming it.
_CALLS = {"call", "do", "exec", "execute"}


def only_removed(sql: str) -> set[str]:
    """Return, in lower case and as written, the tables that a script names only to drop or truncate them.

    A false link is a false alarm, but a missing one could clear a table in use. So any doubt leaves a table out.
    """
    removed: set[str] = set()
    words: set[str] = set()
    for statement in map(str.strip, sql.lower().split(";")):
        start = _REMOVAL.match(statement)
        names = [name.strip() for name in _OPTIONS.sub("", statement[start.end() :]).split(",")] if start else []
        if names and all(re.fullmatch(r'[\w.`"-]+', name) for name in names):
            removed.update(re.sub('[`"]', "", name) for name in names)
        else:
            words.update(re.findall(r"\w+", statement))
    tables = {name: name.rpartition(".")[2] for name in (() if words & _CALLS else removed)}
    return {name for name, table in tables.items() if table not in words and "-" not in table}
