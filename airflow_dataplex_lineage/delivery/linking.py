"""Decides which input of a run feeds which output.

The service links every input of one event to every output of that event, and does nothing more. So it would miss a
link between two events of one run, invent links between the statements of a script, and lose a job that only reads.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from airflow_dataplex_lineage import names
from airflow_dataplex_lineage.delivery import facets
from airflow_dataplex_lineage.delivery.datasets import Datasets
from airflow_dataplex_lineage.delivery.facets import Json
from airflow_dataplex_lineage.delivery.message import Node
from airflow_dataplex_lineage.delivery.run_log import Record
from airflow_dataplex_lineage.delivery.serialization import get_path, text

_STATEMENT_TYPES = ("QUERY", "SQL", "SQL_JOB", "RDD_JOB")
_CATALOGS = ("information_schema.", "pg_catalog.", ".pg_")


class Group(NamedTuple):
    """Inputs that each feed all of these outputs."""

    inputs: list[Node]
    outputs: list[Node]


class Reader(NamedTuple):
    """The node that stands for a job which reads, and the inputs that can be linked to it."""

    node: Node
    can_tell_file_reads: bool
    """Airflow's storage hooks report a deleted file exactly as they report a downloaded one."""

    def reads(self, source: Node) -> bool:
        """Tell whether the job surely reads this input, and the input is the user's own data."""
        if names.is_file_store(source.dataset["namespace"]):
            return self.can_tell_file_reads or bool(source.aliases)
        return not any(catalog in source.dataset["name"].lower() for catalog in _CATALOGS)


def reader_of(event: object, head: Json) -> Reader | None:
    """Return the reader node for an event's job, or ``None`` if its inputs are not things that it depends on."""
    airflow = get_path(event, "run", "facets", "airflow")
    operator = text(get_path(airflow, "task", "operator_class_path") or get_path(airflow, "task", "operator_class"))
    source = text(get_path(event, "job", "facets", "sourceCode", "sourceCode"))
    if (
        facets.job_type(event) == "DAG"
        or (get_path(event, "run", "facets", "airflowDagRun") and not airflow)
        or operator.startswith("airflow_dataplex_lineage.")
        or re.search(r"(?:Delete|Drop)(?![a-z])\w*$", operator)
        # BigQueryHook reports the table of `delete_table` as an input, exactly as it does for `list_rows`.
        or ("delete_table" in source and "list_rows" not in source)
    ):
        return None
    job, parent = head["job"], head["run"]["facets"].get("parent", {})
    owners = [text(get_path(airflow, "dag", "dag_id")), text(get_path(parent, "job", "name"))]
    if parent and (facets.job_type(event) in _STATEMENT_TYPES or job["name"].startswith(f"{owners[1]}.query.")):
        # All the statements of one task or application are one reader.
        job, owners = parent["job"], [text(get_path(parent, "root", "job", "name")), owners[1].partition(".")[0]]
    integration = facets.job_type(event, "integration")
    dag_id = next((owner for owner in owners if owner and job["name"].startswith(f"{owner}.")), None)
    found = names.ReadingJob(job["namespace"], job["name"], dag_id if integration in ("AIRFLOW", "") else None)
    node = Node.of(names.sendable_dataset("custom", found.fqn.removeprefix("custom:")))
    return Reader(node, can_tell_file_reads=integration != "AIRFLOW" and not airflow)


def to_record(job: str, ends_run: bool, datasets: Datasets) -> Record:
    """Return what the run's later events need to know about this one."""
    inputs, outputs = (
        [[list(name) for name in (node.as_dataset(), *node.aliases)] for node in side.values()] for side in datasets[:2]
    )
    return Record(job, ends_run, inputs, outputs, sorted(datasets.removed))


def group_links(own: Datasets, earlier: Sequence[Record], reader: Reader | None, *, failed: bool) -> list[Group]:
    """Return the links that an event adds to its run.

    :param earlier: The records of the run's other events, and of its child runs.
    :param reader: Gets a link from each input that feeds no other dataset. Give it once the run's outputs are known.
    :param failed: A run that failed to rewrite a table does not become its reader: the guard may have stopped it.
    """
    events, children = [one for one in earlier if one.job], [one for one in earlier if not one.job]
    inputs = _merged(own.inputs, (dataset for record in events for dataset in record.inputs))
    written = _merged(own.outputs, (dataset for record in events for dataset in record.outputs))
    outputs = {fqn: node for fqn, node in written.items() if not names.is_query_result(fqn)}
    child_statements = [(_fqns(child.inputs), _fqns(child.outputs)) for child in children]
    narrow = _Statements(child_statements or own.statements, inputs.keys() | outputs.keys())
    not_readers = own.removed.union(*(record.removed for record in earlier), outputs if failed else ())
    not_readers = not_readers.union(*(reads - writes for reads, writes in child_statements))
    groups: dict[tuple[str, ...], list[Node]] = {}
    for fqn, node in inputs.items():
        fed = narrow.fed_by(fqn, outputs)
        is_dead_end = all(target == fqn for target in fed)
        # The links between two datasets of earlier events have been sent.
        targets = [target for target in fed if fqn in own.inputs or target in own.outputs]
        if node.aliases:  # Or each of its names would appear to feed the others.
            targets = [target for target in targets if target != fqn]
        if reader and is_dead_end and fqn not in not_readers and reader.reads(node):
            targets.append(reader.node.fqn)
        if targets:
            groups.setdefault(tuple(targets), []).append(node)
    if reader:
        columns = [link for fqn, node in written.items() if fqn not in outputs for link in node.columns]
        outputs[reader.node.fqn] = reader.node._replace(columns=columns)
    found = [Group(sources, [outputs[fqn] for fqn in targets]) for targets, sources in groups.items()]
    declared = {node.fqn for node in _with_aliases(inputs.values())}
    found += _column_only_sources(outputs.values(), declared)
    return [Group(_with_aliases(group.inputs), _with_aliases(group.outputs)) for group in found]


class _Statements:
    """Narrows a script's links to those that one of its statements makes."""

    def __init__(self, statements: Sequence[tuple[frozenset[str], frozenset[str]]], datasets: set[str]) -> None:
        self._datasets = datasets
        self._written = frozenset().union(*(writes for _, writes in statements))
        self._feeds: dict[str, set[str]] = {}
        for reads, writes in statements:
            for source in reads:
                self._feeds.setdefault(source, set()).update(writes)

    def fed_by(self, source: str, outputs: Iterable[str]) -> list[str]:
        """List the outputs that an input may feed. A dataset that no statement accounts for keeps all of its links."""
        if source not in self._feeds:
            return list(outputs)
        reached, queue = set[str](), [source]
        while queue:
            new = self._feeds.get(queue.pop(), set()) - reached
            reached |= new
            queue += new - self._datasets  # Follow temporary tables, which the event does not list.
        return [target for target in outputs if target in reached or target not in self._written]


def _merged(own: dict[str, Node], recorded: Iterable[list[list[str]]]) -> dict[str, Node]:
    nodes = dict(own)
    for dataset in recorded:
        first, *aliases = (names.Dataset(*name) for name in dataset)
        node = nodes.get(first.fqn) or Node.of(first)
        nodes[first.fqn] = node._replace(aliases=tuple(dict.fromkeys([*node.aliases, *aliases])))
    return nodes


def _fqns(datasets: list[list[list[str]]]) -> frozenset[str]:
    return frozenset(dataset[0][2] for dataset in datasets)


def _with_aliases(nodes: Iterable[Node]) -> list[Node]:
    """The service ignores the ``symlinks`` facet, so each alias becomes a dataset of its own."""
    found = {node.fqn: node for node in nodes}
    for node in list(found.values()):
        for alias in node.aliases:
            found.setdefault(alias.fqn, Node.of(alias))
    return list(found.values())


def _column_only_sources(outputs: Iterable[Node], declared: set[str]) -> Iterator[Group]:
    """A table that only an output's column lineage names feeds that output, and no other."""
    for output in outputs:
        sources = {
            link.source: Node(link.source, {key: link.input_field[key] for key in ("namespace", "name")})
            for link in output.columns
            if link.source not in declared
        }
        if sources:
            yield Group(list(sources.values()), [output])
