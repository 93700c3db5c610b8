"""Parses the table, file or column that a user asks about, in each accepted form."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names.bigquery import BigQueryName, bigquery_name, split_decorator, split_table_id
from airflow_dataplex_lineage.names.fields import MAX_FIELD_DEPTH, MAX_FIELD_LENGTH, field_path
from airflow_dataplex_lineage.names.fqn import MAX_FQN_LENGTH, PREFIXES, parse_fqn
from airflow_dataplex_lineage.names.normalization import DATABASES, scheme_of
from airflow_dataplex_lineage.names.openlineage import sendable_dataset
from airflow_dataplex_lineage.names.resources import describe
from airflow_dataplex_lineage.names.spellings import canonical

ACCEPTED_FORMS = (
    "Accepted forms: project.dataset.table or project:dataset.table, with or without backticks; dataset.table; "
    "an FQN such as bigquery:project.dataset.table; a URI such as bigquery://project/dataset/table or "
    "gs://bucket/path; an Airflow Asset; an OpenLineage dataset."
)

_PROJECT = re.compile(r"(?:[a-z0-9.-]+:)?[\w-]+", re.ASCII)
_DATASET = re.compile(r"\w{1,1024}", re.ASCII)
_NOT_IN_A_TABLE_NAME = re.compile(r"""[\x00-\x1f!"#%&'()+,/:;<=>?\[\\\]^{|}~]|\*.|^ | $""")
_URI = re.compile(r"([a-z][a-z0-9+.-]*)://([^/]*)/?(.*)", re.DOTALL | re.IGNORECASE)
# How many segments name a table. Fewer name a database or a schema.
_TABLE_SEGMENTS = {"bigquery": 3, "postgresql": 4, "mysql": 3, "snowflake": 4, "oracle": 4, "trino": 4, "db2": 4}
_TABLE_SEGMENTS |= {"cassandra": 3, "redshift": 6, "athena": 4, "gcs": 2, "s3": 2, "abs": 3, "sqlserver": 4}


class Target(NamedTuple):
    """A table, file or dataset under audit, or one column of it."""

    name: str
    """The canonical FQN."""
    column: str | None = None
    """A column, or a dotted path to a nested field."""
    partition: str | None = None
    """The decorator that the user gave, such as ``$20270101``."""
    may_be_gone: bool = False
    """Set when the name was read from the destructive step itself: "not found" then means already dropped."""

    @property
    def field(self) -> tuple[str, ...]:
        """The column as the service holds it, and empty for a whole table."""
        return field_path(self.column) if self.column else ()

    def __str__(self) -> str:
        return f"{self.name} (column {self.column})" if self.column else self.name


def parse_targets(
    values: object,
    *,
    project: str | None = None,
    columns: str | Iterable[str] | None = None,
    aliases: Mapping[str, str] | None = None,
) -> list[Target]:
    """Read one target or several, each once, and narrow each to every one of ``columns``."""
    several = isinstance(values, list | tuple | set | frozenset) and not hasattr(values, "_fields")
    items: Any = values if several else [values]
    targets = [parse_target(value, project=project, aliases=aliases) for value in items]
    if columns is not None and (wanted := [columns] if isinstance(columns, str) else list(columns)):
        targets = [target._replace(column=_column(target, column)) for target in targets for column in wanted]
    return list(dict.fromkeys(targets))


def parse_target(value: object, *, project: str | None = None, aliases: Mapping[str, str] | None = None) -> Target:
    """Read a target in any accepted form. A mapping may add a column: ``{"name": ..., "column": ...}``.

    :param project: Completes ``dataset.table``.
    :param aliases: The transport's namespace aliases.
    """
    if isinstance(value, Target):
        return value
    if isinstance(value, str):
        return _from_text(value.strip(), project, aliases)

    def part(key: str) -> Any:
        return value.get(key) if isinstance(value, Mapping) else getattr(value, key, None)

    if part("uri"):
        target = _from_text(unquote(part("uri")), project, aliases)
    elif part("namespace") and isinstance(part("name"), str):
        target = Target(canonical(sendable_dataset(part("namespace"), part("name"), aliases).fqn))
    elif isinstance(value, Mapping) and part("name") and value.keys() <= set(Target._fields):
        target = parse_target(part("name"), project=project, aliases=aliases)
    else:
        raise _malformed(value, "it is not a name")
    return target if part("column") is None else target._replace(column=_column(target, part("column")))


def is_container(fqn: str) -> bool:
    """Tell whether this names many things: a dataset, schema, bucket, folder, wildcard or shard family."""
    try:
        prefix, parts = parse_fqn(fqn)
    except InputError:
        return False
    if prefix == "custom":
        return False
    many = prefix == "bigquery:sharded" or "*" in parts[-1] or parts[-1].endswith("/")
    return many or len(parts) < _TABLE_SEGMENTS.get(prefix, 0)


def _malformed(value: object, cause: str) -> InputError:
    shown = repr(value)
    return InputError(f"Cannot read the target {shown[:200]}: {cause}. {ACCEPTED_FORMS}")


def _column(table: Target, column: object) -> str:
    if describe(table.name)[0] and isinstance(column, str) and column.strip():  # A BI field may be `count(*)`.
        return " ".join(column.split())
    path = column.strip().replace("`", "").split(".") if isinstance(column, str) else [""]
    if len(path) > MAX_FIELD_DEPTH or not all(0 < len(part) <= MAX_FIELD_LENGTH for part in path):
        raise InputError(f"Cannot read the column {column!r}. Give a name, or a dotted path such as address.city.")
    if any(mark in part for part in path for mark in ",*"):
        raise InputError(f"{column!r} is not one column. Name each column on its own, or none for the whole table.")
    return ".".join(path)


def _from_text(text: str, project: str | None, aliases: Mapping[str, str] | None) -> Target:
    if "{{" in text:
        raise _malformed(text, "its template was not rendered")
    if uri := _URI.fullmatch(text):
        return _from_uri(text, uri, aliases)
    if text.partition(":")[0] in PREFIXES and ":" in text:
        return _from_fqn(_aliased(text, aliases or {}))
    parts = split_table_id(text)
    if len(parts) == 2 and ":" not in text:
        if not project or project.isdigit():
            raise _malformed(text, "it names no project, and no project id is set to complete it")
        parts = [project, *parts]
    if len(parts) != 3:
        raise _malformed(text, "a table has three parts")
    return _bigquery_target(text, BigQueryName(parts[0], parts[1], parts[2]))


def _aliased(fqn: str, aliases: Mapping[str, str]) -> str:
    """Rename the host or bucket in an FQN, as the transport renames it in a namespace."""
    for old, new in aliases.items():
        head = sendable_dataset(old, "x").fqn.removesuffix("x")
        if fqn.startswith(head):
            rest = fqn.removeprefix(head)
            return sendable_dataset(new, rest if head.startswith("custom:") else rest.replace("`", "")).fqn
    return fqn


def _from_fqn(text: str) -> Target:
    if len(text) > MAX_FQN_LENGTH:
        raise _malformed(text, f"it is longer than {MAX_FQN_LENGTH:,} characters")
    try:
        prefix, _ = parse_fqn(text)
    except InputError as error:
        raise InputError(f"{error} {ACCEPTED_FORMS}") from None
    if name := bigquery_name(text):
        return _bigquery_target(text, name)
    if prefix.startswith("bigquery") and prefix != "bigquery:connection":
        raise _malformed(text, "a BigQuery FQN has a project, a dataset and, unless it names the dataset, a table")
    return Target(canonical(text))


def _from_uri(text: str, uri: re.Match[str], aliases: Mapping[str, str] | None) -> Target:
    scheme, authority, path = scheme_of(uri[1]), uri[2], uri[3]
    if scheme == "bigquery":
        parts = split_table_id(".".join([authority, *path.rstrip("/").split("/")]) if path else authority)
        if len(parts) not in (2, 3):
            raise _malformed(text, "a BigQuery URI has a project, a dataset and a table")
        return _bigquery_target(text, BigQueryName(*parts))
    if scheme == "sqlite" and "/" in path.strip("/"):  # The file, and then the table.
        file, _, table = f"{authority}/{path}".rpartition("/")
        return Target(sendable_dataset(f"sqlite://{file}", table, aliases).fqn)
    if not authority and not (scheme == "file" and path):
        raise _malformed(text, "it names no bucket or host")
    if scheme in DATABASES:  # An Asset's URI has slashes where the OpenLineage name has dots.
        path = path.partition("?")[0].strip("/").replace("/", ".")
    return Target(canonical(sendable_dataset(f"{scheme}://{authority}", path, aliases).fqn))


def _bigquery_target(text: str, name: BigQueryName) -> Target:
    table, decorator = split_decorator(name.table) if name.table else (None, "")
    if not _PROJECT.fullmatch(name.project):
        raise _malformed(text, f"{name.project!r} is not a project id")
    if not _DATASET.fullmatch(name.dataset):
        raise _malformed(text, "a dataset's name holds only letters, digits and underscores")
    if table and (len(table.encode(errors="replace")) > 1024 or _NOT_IN_A_TABLE_NAME.search(table)):
        raise _malformed(text, f"{table[:100]!r} is not a table name")
    return Target(name._replace(table=table).fqn, partition=decorator if decorator.startswith("$") else None)
