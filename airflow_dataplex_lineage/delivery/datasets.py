"""Reads the inputs and outputs of one OpenLineage event, under the names that the service will store."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from airflow_dataplex_lineage import names
from airflow_dataplex_lineage.delivery import facets
from airflow_dataplex_lineage.delivery.facets import Json
from airflow_dataplex_lineage.delivery.message import FACET_GROUPS, ColumnLink, Node
from airflow_dataplex_lineage.delivery.serialization import as_list, as_mapping, get_path, text
from airflow_dataplex_lineage.names import Dataset
from airflow_dataplex_lineage.settings import Settings

_MAX_COLUMN_NAME = 500
_MAX_TRANSFORMATIONS = 10


class Datasets(NamedTuple):
    """What a run reads and writes. Each side is keyed by FQN."""

    inputs: dict[str, Node]
    outputs: dict[str, Node]
    removed: frozenset[str] = frozenset()
    """FQNs of the tables that it drops, truncates or alters."""
    statements: tuple[tuple[frozenset[str], frozenset[str]], ...] = ()
    """What each statement of its SQL reads and writes, if known. A temporary table has a name that is no FQN."""


def read_datasets(event: object, settings: Settings, problems: list[str]) -> Datasets:
    """Read an event's datasets. Each one that cannot be used adds a sentence to ``problems``."""
    reader = _Reader(event, settings, problems)
    inputs, outputs = reader.read_side("inputs"), reader.read_side("outputs")
    reader.add_column_links(inputs, outputs)
    found = Datasets(inputs, outputs, frozenset(reader.dropped))
    return _refine_with_sql(found, text(get_path(event, "job", "facets", "sql", "query")))


class _Reader:
    def __init__(self, event: object, settings: Settings, problems: list[str]) -> None:
        self.dropped: set[str] = set()
        self._event = event
        self._settings = settings
        self._problems = problems
        self._column_facets: list[tuple[str, object]] = []

    def read_side(self, side: str) -> dict[str, Node]:
        given = get_path(self._event, side)
        if given and not as_list(given):
            self._problems.append(f"Its {side} are not a list, and were left out. Give a list of datasets.")
        nodes: dict[str, Node] = {}
        for position, dataset in enumerate(as_list(given), 1):
            tables = self._named(dataset)
            if not tables:
                self._problems.append(f"Item {position} of its {side} was left out. Give it a namespace and a name.")
            change = text(get_path(dataset, "facets", "lifecycleStateChange", "lifecycleStateChange"))
            for table in tables:
                # The service links each input to each output, so a table that is only dropped would gain false links.
                if change.upper() == "DROP":
                    self.dropped.add(table.fqn)
                    continue
                node = self._node(dataset, table)
                first = nodes.setdefault(table.fqn, node)
                nodes[table.fqn] = first._replace(aliases=tuple(dict.fromkeys([*first.aliases, *node.aliases])))
                if side == "outputs" and (lineage := get_path(dataset, "facets", "columnLineage")):
                    self._column_facets.append((table.fqn, lineage))
        return nodes

    def _named(self, dataset: object) -> list[Dataset]:
        namespace, name = text(get_path(dataset, "namespace")), get_path(dataset, "name")
        return [] if name is None or not (namespace or text(name)) else self._tables(namespace, text(name))

    def _tables(self, namespace: str, name: str) -> list[Dataset]:
        """Return the dataset that a name stands for, or the tables of the query that it holds."""
        found = [name]
        if query := names.split_query(namespace, name):
            from airflow_dataplex_lineage.sql.statement_tables import source_tables  # Rare, and a fork pays for it.

            tables = source_tables(query[1], names.scheme_of(namespace))
            found = [f"{query[0]}{table}" if table.count(".") < 2 else table for table in tables] or found
        return [self._table(namespace, name) for name in found]

    def _table(self, namespace: str, name: str) -> Dataset:
        table = names.sendable_dataset(namespace, name, self._settings.namespace_aliases)
        if table.namespace.startswith("postgres://") and table.name.count(".") == 1 and self._is_jdbc_producer():
            database, _, bare = table.name.partition(".")
            if database != "public":
                return names.sendable_dataset(table.namespace, f"{database}.public.{bare}")
        return table

    def _is_jdbc_producer(self) -> bool:
        """Spark and Flink write ``database.table`` for a table that the job named without its schema."""
        engine = get_path(self._event, "run", "facets", "processing_engine", "name")
        described = (facets.job_type(self._event, "integration"), text(engine), text(get_path(self._event, "producer")))
        return any(word in part.lower() for part in described for word in ("spark", "flink"))

    def _node(self, dataset: object, table: Dataset) -> Node:
        groups = {group: facets.opted_in(get_path(dataset, group), self._settings.facets) for group in FACET_GROUPS}
        symlinks = list(self._symlinks(dataset))
        identifiers = [
            {"namespace": other.namespace, "name": other.name, "type": kind}
            for other, kind in symlinks
            if other.namespace != "custom"
        ]
        if identifiers:
            groups["facets"]["symlinks"] = facets.facet("symlinks", identifiers=identifiers)
        sent = {"namespace": table.namespace, "name": table.name} | {key: one for key, one in groups.items() if one}
        return Node(table.fqn, sent, aliases=tuple(other for other, _ in symlinks if other.fqn != table.fqn))

    def _symlinks(self, dataset: object) -> Iterator[tuple[Dataset, str]]:
        project = text(get_path(dataset, "facets", "catalog", "catalogProperties", "gcp_project_id"))
        for identifier in as_list(get_path(dataset, "facets", "symlinks", "identifiers")):
            namespace, name = text(get_path(identifier, "namespace")), text(get_path(identifier, "name"))
            kind = facets.short_text(get_path(identifier, "type")) or "TABLE"
            # Spark names a table whose catalog has no server by the warehouse's folder and `database.table`.
            if kind.upper() == "TABLE" and names.is_file_store(namespace) and re.fullmatch(r"\w+\.\w+", name):
                if project:  # The catalog is BigQuery's metastore.
                    yield names.sendable_dataset("bigquery", f"{project}.{name}"), kind
            else:
                yield from ((other, kind) for other in self._named(identifier))

    def add_column_links(self, inputs: dict[str, Node], outputs: dict[str, Node]) -> None:
        """Give each output the links of its ``columnLineage`` facet."""
        declared = [*inputs.values(), *outputs.values()]
        for fqn, lineage in self._column_facets:
            output = outputs[fqn]
            # Column lineage names the same few tables thousands of times.
            sources = functools.cache(functools.partial(self._sources, declared, inputs, output))
            fields = as_mapping(get_path(lineage, "fields"))
            columns = [(_column(key), get_path(field, "inputFields")) for key, field in fields.items()]
            links = [
                ColumnLink(table.fqn, column, _input_field(table, given))
                for column, input_fields in [*columns, (None, get_path(lineage, "dataset"))]
                for given in as_list(input_fields)
                for table in sources(text(get_path(given, "namespace")), text(get_path(given, "name")))
            ]
            outputs[fqn] = output._replace(columns=[*output.columns, *links])

    def _sources(
        self, declared: list[Node], inputs: dict[str, Node], output: Node, namespace: str, name: str
    ) -> list[Dataset]:
        """Find the tables that a column facet means. Parsers write a name as the SQL has it, which is often short."""
        if not name or names.split_query(namespace, name):  # A query's columns are not those of its tables.
            return []
        (table,) = self._tables(namespace, name)
        if table.fqn in inputs or table.fqn == output.fqn or names.is_file_store(namespace):
            return [table]
        parts = _parts(name)
        for nodes in (list(inputs.values()), declared):
            alike = [
                node.as_dataset()
                for node in nodes
                for other in (node.as_dataset(), *node.aliases)
                if _is_same_table(parts, _table_parts(other.namespace, other.name))
            ]
            near = [other for other in alike if _server(other) == _server(table)]
            # Airflow's parser gives every source the output's namespace.
            if found := near or (alike if not namespace or _server(table) == _server(output.as_dataset()) else []):
                return list(dict.fromkeys(found))
        full = names.name_parts(output.dataset["name"])
        if table.namespace == output.dataset["namespace"] != "custom" and table.name.count(".") + 1 < len(full):
            return [self._table(table.namespace, ".".join([*full[: -table.name.count(".") - 1], table.name]))]
        return [table]


def _server(table: Dataset) -> str:
    return table.name.rpartition("/")[0] if table.namespace == "custom" else table.namespace


def _parts(name: str) -> list[str]:
    return [part.lower() for part in names.name_parts(name.replace("`", "")) if part != "None"]


def _table_parts(namespace: str, name: str) -> list[str]:
    """Return the parts of a table's name in lower case, and none for a file."""
    return [] if names.is_file_store(namespace) else _parts(name.rpartition("/")[2])


def _is_same_table(one: list[str], other: list[str]) -> bool:
    """Tell whether the shorter name is the longer one with its database or schema left out."""
    shorter, longer = sorted((one, other), key=len)
    remaining = iter(longer[:-1])
    return bool(shorter) and shorter[-1] == longer[-1] and all(part in remaining for part in shorter[:-1])


def _input_field(table: Dataset, given: object) -> Json:
    """Keep names and kinds only, because a transformation's description is SQL text."""
    field: Json = {"namespace": table.namespace, "name": table.name, "field": _column(get_path(given, "field"))}
    if steps := as_list(get_path(given, "transformations"))[:_MAX_TRANSFORMATIONS]:
        field["transformations"] = [
            {key: _column(get_path(step, key)) for key in ("type", "subtype") if get_path(step, key)} for step in steps
        ]
    return field


def _column(name: object) -> str:
    return facets.shorten(text(name), _MAX_COLUMN_NAME)


def _refine_with_sql(found: Datasets, sql: str) -> Datasets:
    """Airflow lists the tables of all statements together, and a dropped table as an output. Tell them apart."""
    nodes = found.inputs | found.outputs
    is_script = ";" in sql.rstrip("; \r\n") and len(found.inputs) * len(found.outputs) > 1
    if not nodes or not (is_script or any(word in sql.lower() for word in ("drop", "truncate", "alter"))):
        return found
    from airflow_dataplex_lineage.sql.statement_tables import script_tables  # Most events never need it.

    by_last_part: dict[str, dict[str, list[str]]] = {}
    for fqn, node in nodes.items():
        if parts := _table_parts(node.dataset["namespace"], node.dataset["name"]):
            by_last_part.setdefault(parts[-1], {})[fqn] = parts

    def fqns(written: frozenset[str]) -> Iterator[str]:
        for parts in filter(None, map(_parts, written)):
            matching = [fqn for fqn, full in by_last_part.get(parts[-1], {}).items() if full[-len(parts) :] == parts]
            yield from matching or parts[-1:]

    first = next(iter(nodes.values())).dataset
    script = script_tables(sql, names.scheme_of(first["name" if first["namespace"] == "custom" else "namespace"]))
    removed = frozenset(fqns(script.only_ddl)).intersection(nodes)
    inputs, outputs = ({fqn: node for fqn, node in side.items() if fqn not in removed} for side in found[:2])
    statements = tuple((frozenset(fqns(reads)), frozenset(fqns(writes))) for reads, writes in script.statements)
    return Datasets(inputs, outputs, found.removed | removed, statements if is_script else ())
