"""Turns an OpenLineage event into entries that the service takes. The event itself is never changed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from airflow_dataplex_lineage.api.connection import parent_path
from airflow_dataplex_lineage.delivery import facets
from airflow_dataplex_lineage.delivery.entry import Entry
from airflow_dataplex_lineage.delivery.facets import Json
from airflow_dataplex_lineage.delivery.message import FACET_GROUPS, ColumnLink, Message, Node, fit
from airflow_dataplex_lineage.delivery.serialization import as_list, as_mapping, get_path, text
from airflow_dataplex_lineage.errors import InputError
from airflow_dataplex_lineage.names import MAX_FQN_LENGTH, Dataset, sendable_dataset
from airflow_dataplex_lineage.settings import Settings

SCHEMA_URL = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent"
#: An event with more inputs x outputs would use a whole minute's quota, and is no real lineage.
MAX_LINKS = 1_000_000
_EVENT_TYPES = ("START", "RUNNING", "COMPLETE", "ABORT", "FAIL", "OTHER")
_MAX_COLUMN_NAME = 500
_MAX_TRANSFORMATIONS = 10

_Namer = Callable[[object], Dataset | None]


class Prepared(NamedTuple):
    """What became of one event."""

    entries: list[Entry]
    """Empty for a dataset event or a job event, which the service does not take."""
    problems: list[str]
    """What had to be left out."""


def prepare(event: object, settings: Settings) -> Prepared:
    """Prepare an event of either of OpenLineage's class families, or a dict.

    :raises InputError: It is no event, or lacks what every run event needs.
    """
    parent = parent_path(*settings.home())
    is_static = get_path(event, "job") or get_path(event, "dataset")
    if get_path(event, "run") is None and is_static and not get_path(event, "eventType"):
        return Prepared([], [])
    whole = Message(parent, _head(event, settings), (), ())
    problems: list[str] = []
    name = _namer(settings)
    inputs = _nodes(event, "inputs", name, settings, problems)
    outputs = _nodes(event, "outputs", name, settings, problems)
    if inputs and outputs:
        outputs = _written(outputs, text(get_path(event, "job", "facets", "sql", "query")))
    if len(inputs) * len(outputs) > MAX_LINKS:
        raise InputError(
            f"The event has {len(inputs):,} inputs and {len(outputs):,} outputs, which make more than {MAX_LINKS:,} "
            "links. Report folders or tables in place of single files."
        )
    messages = [whole._replace(inputs=inputs, outputs=outputs), *_implied(whole, inputs, outputs)]
    entries = [entry for message in messages for entry in fit(message)]
    if settings.column_links and any(output.columns for output in outputs):
        from airflow_dataplex_lineage.delivery import column_links

        entries += column_links.entries(entries[0], outputs)
    return Prepared(entries, problems)


def _head(event: object, settings: Settings) -> Json:
    run_id, job = facets.run_id(get_path(event, "run", "runId")), facets.job_name(get_path(event, "job"))
    if not (run_id and job["name"]):
        lacking = "job.name" if run_id else "run.runId"
        raise InputError(f"This is no OpenLineage run event: it has no {lacking}. Add it, or remove the event.")
    event_type = text(get_path(event, "eventType")).strip().upper() or "OTHER"
    if event_type not in _EVENT_TYPES:
        raise InputError(f"Unknown eventType {event_type[:40]!r}. Choose from: {', '.join(_EVENT_TYPES)}.")
    of_run, of_job = get_path(event, "run", "facets"), get_path(event, "job", "facets")
    run_facets, job_facets = facets.composer(of_run)
    run_facets |= facets.used(of_run) | facets.opted_in(of_run, settings.facets)
    job_facets |= facets.used(of_job) | facets.opted_in(of_job, settings.facets)
    if parent := facets.parent(of_run):
        run_facets["parent"] = parent
    job_facets["gcp_lineage"] = facets.gcp_lineage(get_path(of_job, "gcp_lineage"), parent["job"] if parent else job)
    return {
        "eventType": event_type,
        "eventTime": _time(text(get_path(event, "eventTime"))),
        "producer": facets.shorten(text(get_path(event, "producer")), MAX_FQN_LENGTH) or facets.PRODUCER,
        "schemaURL": SCHEMA_URL,
        "run": {"runId": run_id, "facets": run_facets},
        "job": job | {"facets": job_facets},
    }


def _time(given: str) -> str:
    """Read an ISO 8601 time. One without a zone is UTC."""
    try:
        moment = datetime.fromisoformat(given.strip().upper().removesuffix(" UTC"))
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        cause = f"Cannot read the eventTime {given[:60]!r}" if given else "The event has no eventTime"
        raise InputError(f"{cause}. Give an ISO 8601 time, such as 2027-01-31T09:30:00Z.") from None
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _namer(settings: Settings) -> _Namer:
    # Column lineage names the same few tables thousands of times.
    sendable = functools.cache(lambda namespace, name: sendable_dataset(namespace, name, settings.namespace_aliases))

    def name(dataset: object) -> Dataset | None:
        namespace, given = text(get_path(dataset, "namespace")), get_path(dataset, "name")
        return None if given is None or not (namespace or text(given)) else sendable(namespace, text(given))

    return name


def _nodes(event: object, side: str, name: _Namer, settings: Settings, problems: list[str]) -> list[Node]:
    given = get_path(event, side)
    if given and not as_list(given):
        problems.append(f"Its {side} are not a list, and were left out. Give a list of datasets.")
    nodes: dict[str, Node] = {}
    for position, dataset in enumerate(as_list(given), 1):
        named = name(dataset)
        if named is None:
            problems.append(f"Item {position} of its {side} was left out. Give it a namespace and a name.")
            continue
        # The service links each input to each output, so a table that is only dropped would gain false links.
        if text(get_path(dataset, "facets", "lifecycleStateChange", "lifecycleStateChange")).upper() == "DROP":
            continue
        columns = list(_column_links(get_path(dataset, "facets", "columnLineage"), name)) if side == "outputs" else []
        if earlier := nodes.get(named.fqn):
            nodes[named.fqn] = earlier._replace(columns=[*earlier.columns, *columns])
        else:
            nodes[named.fqn] = Node(named.fqn, _dataset(dataset, named, name, settings), columns)
    return list(nodes.values())


def _written(outputs: list[Node], sql: str) -> list[Node]:
    """Leave out the outputs that the job's SQL only drops or empties: no input feeds them."""
    if not any(word in sql.lower() for word in ("drop", "truncate")):
        return outputs
    from airflow_dataplex_lineage.delivery.removals import only_removed

    endings = tuple(f".{name}" for name in only_removed(sql))
    return [node for node in outputs if node.columns or not f".{node.dataset['name'].lower()}".endswith(endings)]


def _dataset(dataset: object, named: Dataset, name: _Namer, settings: Settings) -> Json:
    groups = {group: facets.opted_in(get_path(dataset, group), settings.facets) for group in FACET_GROUPS}
    symlinks = [
        {"namespace": other.namespace, "name": other.name, "type": text(get_path(identifier, "type")) or "TABLE"}
        for identifier in as_list(get_path(dataset, "facets", "symlinks", "identifiers"))
        if (other := name(identifier)) and other.namespace != "custom"
    ]
    if symlinks:
        groups["facets"]["symlinks"] = facets.facet("symlinks", identifiers=symlinks)
    return {"namespace": named.namespace, "name": named.name, **{key: group for key, group in groups.items() if group}}


def _column_links(lineage: object, name: _Namer) -> Iterator[ColumnLink]:
    """Keep names and kinds only: a transformation's description is SQL text."""
    columns = [
        (_column(key), get_path(field, "inputFields")) for key, field in as_mapping(get_path(lineage, "fields")).items()
    ]
    for column, sources in [*columns, (None, get_path(lineage, "dataset"))]:
        for source in as_list(sources):
            if named := name(source):
                field: Json = {"namespace": named.namespace, "name": named.name}
                field["field"] = _column(get_path(source, "field"))
                if steps := as_list(get_path(source, "transformations"))[:_MAX_TRANSFORMATIONS]:
                    field["transformations"] = [
                        {key: _column(get_path(step, key)) for key in ("type", "subtype") if get_path(step, key)}
                        for step in steps
                    ]
                yield ColumnLink(named.fqn, column, field)


def _column(name: object) -> str:
    return facets.shorten(text(name), _MAX_COLUMN_NAME)


def _implied(whole: Message, inputs: list[Node], outputs: list[Node]) -> Iterator[Message]:
    """A table that only column lineage names feeds that one output, so it cannot join the event's own inputs."""
    declared = {node.fqn for node in inputs}
    for output in outputs:
        sources = {
            link.source: Node(link.source, {key: link.input_field[key] for key in ("namespace", "name")})
            for link in output.columns
            if link.source not in declared
        }
        if sources:
            yield whole._replace(inputs=list(sources.values()), outputs=[output])
