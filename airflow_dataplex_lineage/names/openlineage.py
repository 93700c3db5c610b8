"""Maps an OpenLineage dataset to the FQN that the service stores. One that it would refuse is sent as ``custom``."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names.bigquery import split_table_id
from airflow_dataplex_lineage.names.fqn import MAX_FQN_LENGTH, build_fqn, parse_fqn
from airflow_dataplex_lineage.names.normalization import is_file_store, normalize, split_query
from airflow_dataplex_lineage.names.redaction import redact_namespace, redact_path


class Dataset(NamedTuple):
    """A dataset as it goes on the wire, with the FQN under which the service will store it."""

    namespace: str
    name: str
    fqn: str


_Split = Callable[[str], list[str] | None]


def _dotted(most: int) -> _Split:
    """Read ``db.schema.table``. Trailing parts may be left off, to name the container."""

    def split(name: str) -> list[str] | None:
        parts = name.split(".") if name else []
        return parts if len(parts) <= most and all(parts) else None

    return split


def _matching(pattern: str) -> _Split:
    def split(name: str) -> list[str] | None:
        match = re.fullmatch(pattern, name)
        return [part for part in match.groups() if part] if match else None

    return split


def _path(name: str) -> list[str]:
    path = name.removeprefix("/")
    return [path] if path else []


def _whole(name: str) -> list[str] | None:
    return _path(name) or None


def _bigquery(name: str) -> list[str] | None:
    parts = split_table_id(name)
    return parts if 0 < len(parts) <= 3 else None


_HOST = r"([^/@]+)"
_AZURE = r"(?P<second>[^/@]+)@(?P<first>[^./]+)\.dfs\.core\.windows\.net"

# scheme: (FQN prefix, pattern whose groups are the first segments, reader of the name)
_SYSTEMS: dict[str, tuple[str, str, _Split]] = {
    "abfss": ("abs", _AZURE, _path),
    "awsathena": ("athena", r"athena\.([^.]+)\.amazonaws\.com", _dotted(3)),
    "azurecosmos": ("cosmos-db", r"([^/]+)/dbs/([^/]+)", _matching(r"(?:/?colls/([^/]+))?")),
    "azurekusto": ("kusto", r"([^.]+)(?:\.([^.]+))?\.kusto\.windows\.net", _matching(r"([^/]*)(?:/([^/]+))?")),
    "cassandra": ("cassandra", _HOST, _dotted(2)),
    "db2": ("db2", _HOST, _dotted(3)),
    "dbfs": ("dbfs", _HOST, _path),
    "file": ("filesystem", _HOST, _whole),
    "gs": ("gcs", _HOST, _path),
    "hdfs": ("hdfs", _HOST, _path),
    "kafka": ("kafka", _HOST, _whole),
    "mysql": ("mysql", _HOST, _dotted(2)),
    "oracle": ("oracle", _HOST, _dotted(3)),
    "postgres": ("postgresql", _HOST, _dotted(3)),
    "redshift": ("redshift", r"([^.]+)\.([^.:]+):(\d+)", _dotted(3)),
    "s3": ("s3", _HOST, _path),
    "s3a": ("s3", _HOST, _path),
    "s3n": ("s3", _HOST, _path),
    "snowflake": ("snowflake", r"([^./@]+)(?:\.[^./]+){0,3}", _dotted(3)),
    "trino": ("trino", _HOST, _dotted(3)),
    "wasbs": ("abs", _AZURE, _path),
}


def service_fqn(namespace: str, name: str) -> str | None:
    """Return the FQN that the service derives from a dataset, or ``None`` where it would refuse it."""
    if namespace == "custom":
        return f"custom:{name}" if name else None
    if namespace == "dataproc_metastore":
        return name if _is_metastore_fqn(name) else None
    prefix, head, tail = _from_url(namespace, name) if "://" in namespace else _from_word(namespace, name)
    return None if tail is None else build_fqn(prefix, *head, *tail)


def _is_metastore_fqn(name: str) -> bool:
    try:
        return parse_fqn(name)[0] == "dataproc_metastore"
    except InputError:
        return False


def _from_word(namespace: str, name: str) -> tuple[str, list[str], list[str] | None]:
    if namespace == "bigquery":
        return "bigquery", [], _bigquery(name)
    if namespace == "file":
        return "filesystem", ["localhost"], _whole(name)
    if namespace == "pubsub" and (match := re.fullmatch(r"(topic|subscription):(.+):([^:]+)", name)):
        return f"pubsub:{match[1]}", [], [match[2], match[3]]
    if match := re.fullmatch(r"arn:aws:glue:([^:]+):([^:]+)", namespace):
        return "aws_glue:table", list(match.groups()), _matching(r"table/([^/]+)/([^/]+)")(name)
    return "", [], None


def _from_url(namespace: str, name: str) -> tuple[str, list[str], list[str] | None]:
    scheme, _, authority = namespace.partition("://")
    if scheme not in _SYSTEMS:
        return "", [], None
    prefix, pattern, split = _SYSTEMS[scheme]
    match = re.fullmatch(pattern, authority)
    if not match:
        return "", [], None
    head = [match["first"], match["second"]] if match.groupdict() else [part for part in match.groups() if part]
    tail = split(name)
    if prefix == "athena" and tail is not None:  # The only system whose name comes before its namespace.
        return prefix, tail[:1] + head, tail[1:] if tail else None
    return prefix, head, tail


def sendable_dataset(namespace: str, name: str, aliases: Mapping[str, str] | None = None) -> Dataset:
    """Redact and normalise a dataset so that the service accepts it. The transport and the audit both use this.

    :param aliases: Namespaces to rename first, such as a replica's to its primary's.
    """
    aliases = aliases or {}
    exact_alias = aliases.get(namespace) or _renamed(redact_namespace(namespace), aliases)
    if query := split_query(namespace, name):  # Its text may hold values.
        name = f"{query[0]}query-{_digest(query[1])}"
    name = redact_path(name, is_file=is_file_store(namespace), is_web=namespace.startswith("http"))
    namespace, name = normalize(redact_namespace(exact_alias or namespace), name)
    if not exact_alias and (alias := _renamed(namespace, aliases)):  # Now that the database is out of the namespace.
        namespace, name = normalize(redact_namespace(alias), name)
    fqn = service_fqn(namespace, name)
    if fqn is None:
        namespace, name = "custom", f"{namespace}/{name.removeprefix('/')}"
        fqn = f"custom:{name}"
    # Leave room for the backticks that the service may add to a custom name.
    room = MAX_FQN_LENGTH - (2 + name.count("`") if namespace == "custom" else 0)
    if len(fqn) > room:
        namespace, name = "custom", f"{fqn.removeprefix('custom:')[:1000]}~{_digest(fqn)}"
        fqn = f"custom:{name}"
    return Dataset(namespace, name, fqn)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]


def _renamed(namespace: str, aliases: Mapping[str, str]) -> str | None:
    """Look a redacted namespace up among the aliases, as it is written or in its standard spelling."""
    if not aliases:
        return None
    by_spelling = {normalize(redact_namespace(old), ""): new for old, new in aliases.items()}
    return aliases.get(namespace) or by_spelling.get(normalize(namespace, ""))
