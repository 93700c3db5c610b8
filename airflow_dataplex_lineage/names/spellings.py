"""Lists the FQNs to search for one table or file. The service matches names exactly, and producers differ."""

from __future__ import annotations

import re

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names.bigquery import BigQueryName, bigquery_name, shard_stem, split_decorator
from airflow_dataplex_lineage.names.fqn import MAX_FQN_LENGTH, build_fqn, parse_fqn, quote
from airflow_dataplex_lineage.names.normalization import DATABASES, scheme_of

# Most names in a large graph are of this kind, and have one spelling.
_PLAIN_TABLE = re.compile(r"bigquery:[\w-]+\.\w+\.[\w-]+")
# Where people put the star of a wildcard: first, at an underscore, or before a number.
_STAR_POSITIONS = re.compile(r"^|(?=_)|(?<=_)|(?<=\D)(?=\d)")
# The systems whose names end in a path, with the number of segments that such a name has.
_PATH_SEGMENTS = {"gcs": 2, "s3": 2, "abs": 3, "hdfs": 2, "dbfs": 2, "filesystem": 2}
# No suffix; a partition; a version or a time; a database or a table; or a whole dataset, whose files are numbered.
_FOLDER = re.compile(r"[^.]+|.*=.*|.*\.\d+Z?|.*\.(?:db|delta)|\D*\.(?:parquet|orc)", re.DOTALL)
# Where people put the star in a file's name: first, or at the first few separators and numbers.
_FILE_STAR_POSITIONS = re.compile(r"^|(?<=[_-])|(?=[_-])|(?<=[^\d_-])(?=\d)")
_MAX_FILE_STARS = 7
# Their unquoted names match in any case, and producers differ: dbt writes lower case where Airflow writes upper.
_IGNORING_CASE = ("snowflake", "oracle", "db2", "trino")


def canonical(fqn: str) -> str:
    """Return the one name under which we report a node: no decorator and no needless backticks."""
    if _PLAIN_TABLE.fullmatch(fqn):
        return fqn
    try:
        prefix, parts = parse_fqn(fqn)
    except InputError:  # A system that `PREFIXES` does not list yet.
        return fqn
    if prefix == "custom":
        return f"custom:{parts[0]}"
    if prefix == "bigquery" and len(parts) >= 3:
        if ":" in parts[-3]:  # A domain-scoped project that was split at its dots.
            parts = [".".join(parts[:-2]), *parts[-2:]]
        parts[-1] = split_decorator(parts[-1])[0]
    return build_fqn(prefix, *parts)


def spellings(fqn: str, *, is_target: bool = False) -> list[str]:
    """List the names whose links count for this one: itself, its synonyms, and wildcards or folders over it.

    :param is_target: Also list the wildcards that could match any table, and the incomplete names of a
        database table. That costs more searches, so it is done only for what is about to be destroyed.
    """
    if not is_target and _PLAIN_TABLE.fullmatch(fqn) and not shard_stem(fqn):
        return [fqn]
    name = bigquery_name(fqn)
    families = _table_families(name, is_target) if name else _enclosing_paths(fqn, is_target)
    if is_target and not name:
        families += _partial_names(fqn)
    return [spelling for spelling in dict.fromkeys(synonyms(fqn) + families) if len(spelling) <= MAX_FQN_LENGTH]


def synonyms(fqn: str) -> list[str]:
    """List the names under which the service may store exactly this object, starting with ``fqn`` itself."""
    try:
        prefix, parts = parse_fqn(fqn)
    except InputError:
        return [fqn]
    others = []
    if prefix == "postgresql" and len(parts) == 4 and parts[3] != parts[3].lower():
        # The OpenLineage provider looks tables up in lower case. If it finds none, a bare name's schema is `None`.
        others = [build_fqn(prefix, *parts[:2], "None", parts[3])]
    elif prefix == "custom":  # Whether the service quotes a custom name is unknown.
        others = [f"custom:{quote(parts[0])}"]
    elif prefix == "hdfs":  # The service has been seen to store HDFS paths under `dbfs:`.
        others = [build_fqn("dbfs", *parts)]
    elif prefix == "db2":  # Whether the port is kept is unknown.
        others = [build_fqn(prefix, parts[0].partition(":")[0], *parts[1:])]
    elif prefix == "bigquery" and ":" in parts[0]:  # Its split of a domain-scoped project is unknown.
        others = [build_fqn(prefix, *parts[0].split("."), *parts[1:])]
    return [name for name in dict.fromkeys([fqn, *others]) if len(name) <= MAX_FQN_LENGTH]


def _partial_names(fqn: str) -> list[str]:
    """List the incomplete names that producers send for a database table, and that the transport cannot complete."""
    try:
        prefix, (server, *path) = parse_fqn(fqn)
    except InputError:
        return []
    port, size = DATABASES.get(scheme_of(prefix), (None, 0))
    if not size or len(path) != size:
        return []
    paths = [path, path[1:]]  # Debezium, and Airflow on MySQL, may leave out the database.
    if prefix == "postgresql" and path[1] == "public":  # The SQL named no schema.
        paths += [[path[0], path[2]], [path[0], "None", path[2]], path[2:]]
    paths += [[change(part) for part in path] for change in (str.lower, str.upper) if prefix in _IGNORING_CASE]
    host = server.removesuffix(f":{port}")
    other_server = f"{host}:{port}" if port and ":" not in server else host
    return [*(build_fqn(prefix, server, *other) for other in paths), build_fqn(prefix, other_server, *path)]


def _table_families(name: BigQueryName, is_target: bool) -> list[str]:
    table = name.table
    if not table or name.subtype == "routine":
        return []
    stems: list[str] = []
    before_star: list[str] = []
    if name.subtype == "sharded" or table.endswith("*"):
        bare = table.removesuffix("*").removesuffix("_")
        stems = before_star = [f"{bare}_", bare] if bare else []
    elif stem := shard_stem(table):
        stems = [stem, stem.removesuffix("_")]
        before_star = [*stems, *(table[:end] for end in range(len(stem) + 1, len(table)))]
    if is_target:
        before_star = [*before_star, *(table[: match.start()] for match in _STAR_POSITIONS.finditer(table))]
    found = [name._replace(table=stem, subtype="sharded").fqn for stem in stems if stem]
    return found + [name._replace(table=f"{start}*", subtype="").fqn for start in before_star]


def may_be_folder(fqn: str) -> bool:
    """Tell whether a path looks more like a folder than a file."""
    located = _split_path(fqn)
    return bool(located and located[1] and _FOLDER.fullmatch(located[1].rpartition("/")[2]))


def _split_path(fqn: str) -> tuple[list[str], str] | None:
    """Return the prefix and segments that name a file's store, and its path there."""
    try:
        prefix, parts = parse_fqn(fqn)
    except InputError:
        return None
    return ([prefix, *parts[:-1]], parts[-1]) if len(parts) == _PATH_SEGMENTS.get(prefix) else None


def _enclosing_paths(fqn: str, is_target: bool) -> list[str]:
    """List the wildcards and folders that a job may have named when it read this file."""
    if not (located := _split_path(fqn)):
        return []
    store, path = located
    bare = path.rstrip("/")
    *folders, file = bare.split("/")
    stem, *suffixes = file.split(".")
    endings = ["", *(".".join(["", *suffixes[-count:]]) for count in (1, 2) if len(suffixes) >= count)]
    any_like_it = [f"*{ending}" for ending in endings[1:]]
    found = []
    if "*" not in file and (is_target or "." not in file):  # Spark writes a folder called `orders.csv`.
        found = [bare, *(f"{bare}/{inside}" for inside in ("", "*", *any_like_it))]
    if is_target and "*" not in file:
        stars = [match.start() for match in _FILE_STAR_POSITIONS.finditer(stem)][:_MAX_FILE_STARS]
        found += ["/".join([*folders, f"{stem[:at]}*{ending}"]) for at in (*stars, len(stem)) for ending in endings]
    for depth in range(len(folders), -1, -1):
        folder = "".join(f"{part}/" for part in folders[:depth])
        found += [folder.removesuffix("/"), *(folder + inside for inside in ("", "*", *any_like_it))]
    return [build_fqn(*store, *([path] if path else [])) for path in found]
