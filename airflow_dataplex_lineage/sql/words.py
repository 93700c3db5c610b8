"""Which names a text could hold, told from its words alone."""

from __future__ import annotations

import functools
import re

from airflow_dataplex_lineage.names import parse_fqn
from airflow_dataplex_lineage.sql.loose import legacy_tables
from airflow_dataplex_lineage.sql.tokens import unescape

_WORD = re.compile(r"\w+")
# A bare star is a wildcard only as the end of a quoted path, which `t.*` in a select list is not.
_WILDCARD = re.compile(r"(?<!\w)\w++\*|(?<=[^\w\s(,/])\*(?=\\?[`\]])")
_WHOLE_DATASET = re.compile(r"(?:from|join)\s++[\w.`-]{1,2000}+(?<=\.)\*")


def identifiers(text: str) -> set[str]:
    """Return the text's words and wildcards (``events_*``) in lower case, those in strings and comments too."""
    if "\\" in text:  # In 'FROM\norders' and `or\x64ers`, the name shows only once the escapes are read.
        text = f"{text} {unescape(text)}"
    lower = text.lower()
    if "table_" in lower:  # Legacy SQL's TABLE_DATE_RANGE and TABLE_QUERY are wildcards.
        lower += "".join(f" `{name}`" for name in legacy_tables(lower))
    found = set(_WORD.findall(lower))
    if "*" in lower:
        found.update(_WILDCARD.findall(lower))
        if ".*" in lower and _WHOLE_DATASET.search(lower):
            found.add("*")
    return found


def mentions(text: str | set[str], fqn: str) -> bool:
    """Tell, with no parse, whether the text (or its :func:`identifiers`) could name this table, routine or dataset."""
    words = identifiers(text) if isinstance(text, str) else text
    parts, wildcards, prefix = _keys(fqn)
    if not words.isdisjoint(wildcards):
        return True
    if prefix is not None:  # The name is itself a wildcard or a family of shards.
        return words.issuperset(parts[:-1]) and any(word.startswith(prefix) for word in words)
    return words.issuperset(parts)


@functools.lru_cache(maxsize=4096)
def _keys(fqn: str) -> tuple[list[str], frozenset[str], str | None]:
    system, segments = parse_fqn(fqn)
    # A PostgreSQL name with a dot of its own is kept whole, server and all, as a custom one.
    name = (segments[-1].rpartition(".")[2] if system == "custom" else segments[-1]).lower()
    parts = _WORD.findall(name)  # A name with dashes or spaces is several words.
    wildcards = frozenset(f"{part[:end]}*" for part in parts for end in range(len(part) + 1))
    is_family = name.endswith("*") or system == "bigquery:sharded"
    return parts, wildcards, "".join(parts[-1:]) if is_family else None
