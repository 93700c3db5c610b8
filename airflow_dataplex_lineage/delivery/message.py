"""A request to the service, and how to split one that exceeds the service's limits without losing a link."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from airflow_dataplex_lineage.delivery.entry import RUN_EVENT, Entry
from airflow_dataplex_lineage.delivery.facets import Json, facet
from airflow_dataplex_lineage.delivery.serialization import encode
from airflow_dataplex_lineage.names import Dataset, service_fqn

# The service takes 5 MB, but may count its own encoding, which is a little larger than JSON.
MAX_BYTES = 4_000_000
MAX_TABLE_LINKS = 1000
MAX_COLUMN_LINKS = 1500
FACET_GROUPS = ("facets", "inputFacets", "outputFacets")
ENDINGS = ("COMPLETE", "FAIL", "ABORT")
_ESSENTIAL_FACETS = ("parent", "gcp_lineage")


class ColumnLink(NamedTuple):
    """One input field of an output's ``columnLineage`` facet."""

    source: str
    """The FQN of the input."""
    column: str | None
    """The output's column, or ``None`` for an input that affects every column, such as a filter."""
    input_field: Json


class Node(NamedTuple):
    """An input or an output."""

    fqn: str
    dataset: Json
    """The OpenLineage dataset to send, without its column lineage."""
    columns: Sequence[ColumnLink] = ()
    aliases: Sequence[Dataset] = ()
    """Its other names, from the ``symlinks`` facet."""

    @classmethod
    def of(cls, dataset: Dataset) -> Node:
        """Return a node with no facets."""
        return cls(dataset.fqn, {"namespace": dataset.namespace, "name": dataset.name})

    def as_dataset(self) -> Dataset:
        """Return its namespace, name and FQN."""
        return Dataset(self.dataset["namespace"], self.dataset["name"], self.fqn)


class Message(NamedTuple):
    """An event whose links go from each input to each output."""

    parent: str
    head: Json
    """The event without its datasets."""
    inputs: Sequence[Node]
    outputs: Sequence[Node]

    def between(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> Message:
        """Return the part that holds only these datasets, and the column links among them."""
        sources = {node.fqn for node in inputs}
        outputs = [node._replace(columns=[c for c in node.columns if c.source in sources]) for node in outputs]
        return self._replace(inputs=inputs, outputs=outputs)

    def entry(self) -> Entry:
        """Encode it as a spool entry."""
        head = self.head
        datasets = {"inputs": [node.dataset for node in self.inputs], "outputs": list(map(_output, self.outputs))}
        return Entry(
            kind=RUN_EVENT,
            parent=self.parent,
            time=head["eventTime"],
            run=head["run"]["runId"],
            ends_run=head["eventType"] in ENDINGS,
            process=head["job"]["facets"]["gcp_lineage"]["displayName"],
            sources=[node.fqn for node in self.inputs],
            targets=[node.fqn for node in self.outputs],
            body=encode(head | datasets),
        )


def _output(node: Node) -> Json:
    if not node.columns:
        return node.dataset
    fields: Json = {}
    for link in node.columns:
        if link.column is not None:
            fields.setdefault(link.column, {"inputFields": []})["inputFields"].append(link.input_field)
    whole = [link.input_field for link in node.columns if link.column is None]
    lineage = facet("columnLineage", dataset=whole) | {"fields": fields}
    return node.dataset | {"facets": node.dataset.get("facets", {}) | {"columnLineage": lineage}}


def decode(entry: Entry) -> Message:
    """Undo :meth:`Message.entry`."""
    head = json.loads(entry.body)
    inputs = list(map(Node, entry.sources, head.pop("inputs")))
    outputs = []
    for fqn, dataset in zip(entry.targets, head.pop("outputs"), strict=True):
        lineage = dataset.get("facets", {}).pop("columnLineage", {})
        fields = [(name, field["inputFields"]) for name, field in lineage.get("fields", {}).items()]
        columns = [
            ColumnLink(service_fqn(source["namespace"], source["name"]) or "", column, source)
            for column, sources in [*fields, (None, lineage.get("dataset", ()))]
            for source in sources
        ]
        outputs.append(Node(fqn, dataset, columns))
    return Message(entry.parent, head, inputs, outputs)


def split_to_limits(message: Message) -> Iterator[Entry]:
    """Yield entries within every limit. Between them they have exactly the message's links, and its column links."""
    for tile in _table_slices(message):
        for part in _column_slices(tile, MAX_COLUMN_LINKS):
            yield from _within_size(part)


def _chunks(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items) or 1, size)]


def _table_slices(message: Message) -> Iterator[Message]:
    """Split inputs and outputs so that no part has more than ``MAX_TABLE_LINKS`` links."""
    height = max(1, min(len(message.inputs), len(message.outputs), MAX_TABLE_LINKS))
    width = MAX_TABLE_LINKS // height
    if len(message.inputs) > len(message.outputs):
        height, width = width, height
    for inputs in _chunks(message.inputs, height):
        for outputs in _chunks(message.outputs, width):
            yield message.between(inputs, outputs)


def _column_slices(message: Message, size: int) -> Iterator[Message]:
    """Split off the column links past ``size``. The service skips all of them in an event with too many."""
    links = [(node.fqn, link) for node in message.outputs for link in node.columns]
    for index, chunk in enumerate(_chunks(links, size)):
        columns: dict[str, list[ColumnLink]] = {}
        for target, link in chunk:
            columns.setdefault(target, []).append(link)
        sources = {link.source for _, link in chunk}
        inputs = [node for node in message.inputs if not index or node.fqn in sources]
        outputs = [node for node in message.outputs if not index or node.fqn in columns]
        yield message._replace(inputs=inputs, outputs=[n._replace(columns=columns.get(n.fqn, ())) for n in outputs])


def _within_size(message: Message) -> Iterator[Entry]:
    entry = message.entry()
    if len(entry.body) > MAX_BYTES:
        message = _drop_large_facets(message, len(entry.body) - MAX_BYTES)
        entry = message.entry()
    if len(entry.body) <= MAX_BYTES:
        yield entry
        return
    for half in _halves(message):
        yield from _within_size(half)


def _drop_large_facets(message: Message, excess: int) -> Message:
    """Drop the largest facets until ``excess`` bytes are gone, keeping those that name the process."""
    head = message.head | {key: dict(message.head[key]) for key in ("run", "job")}
    inputs = [node._replace(dataset=dict(node.dataset)) for node in message.inputs]
    outputs = [node._replace(dataset=dict(node.dataset)) for node in message.outputs]
    candidates = []
    for owner in (head["run"], head["job"], *(node.dataset for node in (*inputs, *outputs))):
        for group in filter(owner.__contains__, FACET_GROUPS):
            facets = owner[group] = dict(owner[group])
            candidates += [(len(encode(facets[key])), key, facets) for key in facets if key not in _ESSENTIAL_FACETS]
    for size, key, facets in sorted(candidates, key=lambda candidate: candidate[:2], reverse=True):
        if excess > 0:
            del facets[key]
            excess -= size
    return Message(message.parent, head, inputs, outputs)


def _halves(message: Message) -> list[Message]:
    """Split a message in two. Names are limited in length, so repeated halving always makes it fit."""
    inputs, outputs = message.inputs, message.outputs
    columns = sum(len(node.columns) for node in outputs)
    if columns > max(len(inputs), len(outputs)):
        return list(_column_slices(message, (columns + 1) // 2))
    if len(inputs) > len(outputs):
        return [message.between(half, outputs) for half in _chunks(inputs, (len(inputs) + 1) // 2)]
    return [message.between(inputs, half) for half in _chunks(outputs, (len(outputs) + 1) // 2)]
