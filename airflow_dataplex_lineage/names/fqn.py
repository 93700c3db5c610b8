"""The FQN grammar: a prefix, then dot-separated segments, in backticks where they hold a reserved character."""

from __future__ import annotations

import re

from airflow_dataplex_lineage.errors import InputError

MAX_FQN_LENGTH = 4000

#: Each system's prefix, with the subtypes that may follow it.
PREFIXES: dict[str, tuple[str, ...]] = {
    "abs": (),
    "analytics_hub": (),
    "athena": (),
    "aws_glue": ("table",),
    "bigquery": ("sharded", "routine", "connection"),
    "bigtable": (),
    "cassandra": (),
    "cloudsql_mysql": (),
    "cloudsql_postgresql": (),
    "cosmos-db": (),
    "custom": (),
    "databricks": ("table", "view", "routine", "volume", "model"),
    "dataplex": (),
    "dataproc_metastore": (),
    "db2": (),
    "dbfs": (),
    "filesystem": (),
    "gcs": (),
    "hdfs": (),
    "hive_metastore": (),
    "informix": (),
    "kafka": (),
    "kusto": (),
    "looker": ("dashboard", "explore", "look"),
    "mysql": (),
    "oracle": (),
    "postgresql": (),
    "pubsub": ("topic", "subscription"),
    "redshift": (),
    "s3": (),
    "salesforce": (),
    "snowflake": (),
    "spanner": (),
    "sqlserver": (),
    "tableau": ("project", "datasource", "workbook", "sheet", "dashboard"),
    "trino": (),
    "vertex_ai": ("model", "dataset", "featuregroup", "featureonlinestore"),
}

_RESERVED = re.compile(r"[.: \t\n`]")
_SEGMENT = r"`(?:[^`]|``)++`|[^.: \t\n`]++"
_SEGMENTS = re.compile(_SEGMENT)
_PATH = re.compile(rf"(?:{_SEGMENT})(?:\.(?:{_SEGMENT}))*+")


def quote(segment: str) -> str:
    """Put a segment in backticks, but only when it must be: the service may not remove needless ones."""
    return f"`{segment.replace('`', '``')}`" if _RESERVED.search(segment) else segment


def unquote(text: str) -> str:
    """Undo :func:`quote`. Text that is not exactly one quoted segment comes back as it is."""
    return text[1:-1].replace("``", "`") if text.startswith("`") and _SEGMENTS.fullmatch(text) else text


def build_fqn(prefix: str, *segments: str) -> str:
    """Join a prefix, such as ``bigquery`` or ``bigquery:routine``, and unquoted segments."""
    return f"{prefix}:{'.'.join(map(quote, segments))}"


def parse_fqn(fqn: str) -> tuple[str, list[str]]:
    """Split an FQN into its prefix (subtype included) and its unquoted segments.

    A ``custom:`` name has no grammar, so its whole reference is one segment.
    """
    prefix, _, path = fqn.partition(":")
    if prefix not in PREFIXES:
        raise InputError(f"{fqn!r} does not start with a known system, such as 'bigquery:' or 'custom:'.")
    if prefix == "custom" and path:
        return prefix, [unquote(path)]
    subtype, colon, rest = path.partition(":")
    if colon and subtype in PREFIXES[prefix]:
        prefix, path = f"{prefix}:{subtype}", rest
    if not _PATH.fullmatch(path):
        raise InputError(
            f"{fqn!r} has an empty or badly quoted part. "
            "Put a part in backticks when it holds a dot, a colon or white space."
        )
    return prefix, [unquote(segment) for segment in _SEGMENTS.findall(path)]
