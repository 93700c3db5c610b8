"""Parses BigQuery's names: table ids, decorators, shards, wildcards and scratch tables."""

from __future__ import annotations

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names.fqn import build_fqn, parse_fqn

# The `example.com:` of a domain-scoped project. It has a dot, unlike `project:dataset`.
_TABLE_ID = re.compile(r"(?P<project>(?:[a-z0-9-]+(?:\.[a-z0-9-]+)+:)?[^.:]*)(?:[.:](?P<rest>[^:]*))?", re.DOTALL)
_DECORATOR = re.compile(r"[$@].*", re.DOTALL)
# A year, a month, a day or an hour. `orders_2` and `batch_12345678` only look like shards.
_SHARD = re.compile(r"(.*\D)(?:19|20)\d\d(?:(?:0[1-9]|1[0-2])(?:(?:0[1-9]|[12]\d|3[01])(?:[01]\d|2[0-3])?)?)?")
_DBT_SCRATCH = re.compile(r"__dbt_(?:tmp|backup)[\d_]*`?$")
_HIDDEN_DATASET = re.compile(r"bigquery:(?:sharded:)?(?:`[^`]+`|[^.:]+)\._")


class BigQueryName(NamedTuple):
    """A dataset, or a table, view, model or routine in one."""

    project: str
    dataset: str
    table: str | None = None
    subtype: str = ""  # "", "sharded" or "routine"

    @property
    def fqn(self) -> str:
        """The name as the lineage service spells it."""
        prefix = f"bigquery:{self.subtype}" if self.subtype else "bigquery"
        return build_fqn(prefix, self.project, self.dataset, *([self.table] if self.table else []))

    @property
    def id(self) -> str:
        """The name as BigQuery's client takes it: ``project.dataset[.table]``."""
        return ".".join(part for part in self[:3] if part)


def bigquery_name(fqn: str) -> BigQueryName | None:
    """Read a BigQuery FQN. Anything else, a connection or a whole project included, gives ``None``."""
    if not fqn.startswith("bigquery:"):
        return None
    try:
        prefix, parts = parse_fqn(fqn)
    except InputError:
        return None
    subtype = prefix.partition(":")[2]
    if len(parts) == 3 and subtype != "connection":
        return BigQueryName(parts[0], parts[1], parts[2], subtype)
    return BigQueryName(parts[0], parts[1]) if len(parts) == 2 and not subtype else None


def split_table_id(text: str) -> list[str]:
    """Split ``project.dataset.table`` or ``project:dataset.table``, with or without backticks, into its parts.

    A malformed id gives no parts.
    """
    match = _TABLE_ID.fullmatch(text.replace("`", ""))
    if not match:
        return []
    parts = [match["project"], *(match["rest"].split(".") if match["rest"] is not None else [])]
    return parts if all(parts) else []


def split_decorator(table: str) -> tuple[str, str]:
    """Split ``t$20270101`` or ``t@123`` into the table and its decorator, which may be empty."""
    match = _DECORATOR.search(table, 1)
    return (table[: match.start()], match[0]) if match else (table, "")


def shard_stem(table: str) -> str | None:
    """Return ``events_`` for ``events_20270101``, and ``None`` for a table that is not a date shard."""
    match = _SHARD.fullmatch(table)
    return match[1] if match else None


def is_shard(fqn: str) -> bool:
    """Tell whether this is one table of a date-sharded family."""
    name = bigquery_name(fqn)
    return bool(name and name.table and not name.subtype and shard_stem(name.table))


def shard_family(fqn: str, *, before: datetime | None = None) -> str | None:
    """Return the wildcard over a shard's family, or ``None`` for any other name.

    :param before: Also give ``None`` unless the shard's period ended more than a day before this.
    """
    name = bigquery_name(fqn)
    if not (name and name.table and not name.subtype and (stem := shard_stem(name.table))):
        return None
    period = name.table[len(stem) :]
    if before and period >= f"{before - timedelta(days=1):%Y%m%d%H}"[: len(period)]:
        return None
    return name._replace(table=f"{stem}*").fqn


def covers(pattern: str, fqn: str) -> bool:
    """Tell whether reading ``pattern`` (a table, a wildcard or a sharded name) reads the table ``fqn``."""
    if pattern == fqn:
        return True
    family, name = bigquery_name(pattern), bigquery_name(fqn)
    if not (family and family.table and name and name.table) or family[:2] != name[:2] or name.subtype:
        return False
    if family.subtype == "sharded":
        stem = shard_stem(name.table)
        return stem is not None and family.table in (stem, stem.removesuffix("_"))
    return family.table.endswith("*") and name.table.startswith(family.table[:-1])


def is_query_result(fqn: str) -> bool:
    """Tell whether this is the anonymous table in which BigQuery caches the result of a SELECT."""
    return ".anon" in fqn and bool(_HIDDEN_DATASET.match(fqn)) and fqn.rpartition(".")[2].startswith("anon")


def is_scratch(fqn: str) -> bool:
    """Tell whether this is a script's temporary table, a cached result or one of dbt's working tables."""
    return bool(_HIDDEN_DATASET.match(fqn) or ("__dbt_" in fqn and _DBT_SCRATCH.search(fqn)))
