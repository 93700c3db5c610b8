"""Rewrites the many ways in which producers spell one dataset to the one way that OpenLineage specifies."""

from __future__ import annotations

import functools
import re

from airflow_dataplex_lineage.names.bigquery import split_decorator, split_table_id
from airflow_dataplex_lineage.names.redaction import DATABASE_KEYS, key_name, properties

SCHEME_SYNONYMS = {
    "abfs": "abfss",
    "bq": "bigquery",
    "gcs": "gs",
    "mariadb": "mysql",
    "postgresql": "postgres",
    "sqlserver": "mssql",
    "wasb": "wasbs",
}
#: Each database's scheme, with its default port and the number of parts in a table's full name.
DATABASES = {
    "cassandra": (9042, 2),
    "db2": (50000, 3),
    "hive": (10000, 2),
    "mssql": (1433, 3),
    "mysql": (3306, 2),
    "oracle": (1521, 3),
    "postgres": (5432, 3),
    "redshift": (5439, 3),
    "snowflake": (None, 3),
    "trino": (8080, 3),
}
_FILE_STORES = {"abfss", "dbfs", "file", "gs", "hdfs", "s3", "s3a", "s3n", "wasbs"}
_DEFAULT_SCHEMAS = {"postgres": "public", "redshift": "public", "mssql": "dbo"}


@functools.lru_cache(64)
def scheme_of(namespace: str) -> str:
    """Return the standard scheme: ``postgres`` for ``jdbc:postgresql://db`` and for ``postgresql+psycopg2://db``."""
    scheme = namespace.lower().removeprefix("jdbc:").partition(":")[0].partition("+")[0]
    return SCHEME_SYNONYMS.get(scheme, scheme)


def is_file_store(namespace: str) -> bool:
    """Tell whether the names in a namespace are paths."""
    return scheme_of(namespace) in _FILE_STORES


def split_query(namespace: str, name: str) -> tuple[str, str] | None:
    """If a dataset is named by a query, return the ``database.`` that Spark puts before it, if any, and the SQL.

    A JDBC source may be a subquery, a whole query, or tables with a ``JOIN``.
    """
    if not ("(" in name or len(name.split(maxsplit=3)) > 3) or is_file_store(namespace):
        return None
    database = re.match(r"[\w$-]++\.(?=\()|", name)
    sql = name[database.end() if database else 0 :].strip()
    code = re.sub(r"(?s)^(?:\s|--[^\n]*+|/\*.*?\*/)++", "", sql)
    words = set(re.findall(r"\w++", code.lower()))
    is_query = bool(re.match(r"(?i)\([(\s]*+(?:select|with|from|values)\b|\(\s*+(?:/\*|--)", code))
    if not is_query and (scheme_of(namespace) in (*DATABASES, "bigquery") or namespace.startswith("jdbc:")):
        is_query = words >= {"select", "from"} or ("join" in words and not words.isdisjoint(("on", "using")))
    return (database[0] if database else "", sql) if is_query else None


def normalize(namespace: str, name: str) -> tuple[str, str]:
    """Return a dataset's standard namespace and name. Those of an unknown system stay as they are."""
    scheme, (_, is_url, rest) = scheme_of(namespace), namespace.partition("://")
    if scheme == "bigquery":
        return _bigquery(rest, name) or (namespace, name)
    if scheme in _FILE_STORES:
        return _file(scheme, namespace, name)
    if scheme == "sqlite" and is_url:
        return f"sqlite:///{rest.strip('/')}", ".".join(["main", *name_parts(name.lower())][-2:])
    if scheme == "pubsub" and (path := re.fullmatch(r"projects/([^/]+)/(topic|subscription)s/(.+)", name)):
        return "pubsub", f"{path[2]}:{path[1]}:{path[3]}"
    if scheme == "kafka" and is_url:
        return f"kafka://{_server(rest.rstrip('/'), 9092)}", name
    if scheme in DATABASES and (url := re.fullmatch(r"([^/?;]+)/?([^/?;]*)/?(?:[?;](.*))?", rest)):
        named = (value for key, value in properties(url[3] or "") if key_name(key) in DATABASE_KEYS)
        database = url[2] or next(named, "")
        if not (scheme == "mssql" and url[2] and len(name_parts(name)) == 3):  # That path is a named instance.
            return f"{scheme}://{_server(url[1], DATABASES[scheme][0])}", _table(scheme, database, name)
    return (namespace.rstrip("/") if "://" in namespace.rstrip("/") else namespace), name


def name_parts(name: str) -> list[str]:
    """Split a table's name at its dots, and remove each part's quotes, backticks or brackets."""
    if not any(mark in name for mark in '"`['):
        return [part for part in name.split(".") if part]
    return ["".join(part) for part in re.findall(r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]|([^.]+)', name)]


def _server(authority: str, default_port: int | None) -> str:
    """Name a server by its first host, in lower case and with a port."""
    server = authority.partition(",")[0].lower()
    if "amazonaws.com" in server:  # A Redshift cluster is named by its id and region, not by its endpoint.
        server = re.sub(r"^([^.]+)\.[^.]+(\.[^.]+)\.redshift\.amazonaws\.com", r"\1\2", server)
    if default_port is None:
        return server.removesuffix(":443").removesuffix(".snowflakecomputing.com")
    server = server.removesuffix(":").removesuffix(":none")
    return server if ":" in server.rpartition("]")[2] else f"{server}:{default_port}"


def _table(scheme: str, database: str, name: str) -> str:
    """Complete a table's name with the namespace's database, and drop a database that a producer wrote twice."""
    parts, size = name_parts(name), DATABASES[scheme][1]
    if size == 2:  # Airflow writes `None` for the schema that these databases do not have.
        parts = [part for part in parts[:-1] if part != "None"] + parts[-1:]
    if len(parts) == size + 1 and (size == 2 or parts[0] == parts[1]):  # Spark prefixes the connection's database.
        parts = parts[1:]
    if database and len(parts) == 1 and scheme in _DEFAULT_SCHEMAS:
        parts = [_DEFAULT_SCHEMAS[scheme], *parts]
    return ".".join([database, *parts] if database and len(parts) < size else parts)


def _bigquery(project: str, name: str) -> tuple[str, str] | None:
    path = re.fullmatch(r".*?projects/([^/]+)/datasets/([^/]+)/tables/(.+)", name) if "/" in name else None
    parts = list(path.groups()) if path else split_table_id(name)
    if project and ";" not in project:
        parts = [*split_table_id(project.strip("/").replace("/", "."))[: max(0, 3 - len(parts))], *parts]
    return ("bigquery", ".".join([*parts[:-1], split_decorator(parts[-1])[0]])) if parts else None


def _file(scheme: str, namespace: str, name: str) -> tuple[str, str]:
    """Leave only the bucket or host in the namespace, and the whole path in the name."""
    if "://" in name and scheme_of(name) == scheme:
        namespace, name = name, ""
    elif ":" not in namespace and scheme != "file":  # `gs` and `bucket/key`
        namespace, name = f"{scheme}://{name.lstrip('/')}", ""
    rest = namespace.partition(":")[2]
    host, _, folder = rest[2:].partition("/") if rest.startswith("//") else ("", "", rest)
    if folder.strip("/"):
        name = f"{folder.rstrip('/')}/{name.removeprefix('/')}" if name else folder
    if scheme == "wasbs":
        host = host.replace(".blob.core.windows.net", ".dfs.core.windows.net")
    return (f"{scheme}://{host}" if host else scheme), name
