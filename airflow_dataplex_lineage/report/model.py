"""What every form of a report shares: the counts of an audit, and the order in which to name its parts."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from airflow_dataplex_lineage.impact.result import CERTAIN, Consumer, Edge, Fields, Impact, Trace, Verdict
from airflow_dataplex_lineage.names import Target

Result = Impact | Trace | Fields
LISTS = ("targets", "consumers", "set_aside", "edges", "gaps", "writers", "waivers", "notes", "drop_order")
"""The parts of an audit that grow with its input."""
VERDICT_ORDER = {Verdict.BLOCKED: 0, Verdict.UNKNOWN: 1, Verdict.CLEAR: 2}


@dataclass(frozen=True)
class Excerpt(Impact):
    """The first rows of an audit, with the verdict and the counts of the whole."""

    totals: dict[str, int] = field(default_factory=dict)


def counts(impact: Impact) -> dict[str, int]:
    """Count each list of the whole audit, its certain, possible and direct consumers, and its clear targets."""
    if isinstance(impact, Excerpt):
        return impact.totals
    certain = sum(consumer.certainty == CERTAIN for consumer in impact.consumers)
    return {part: len(getattr(impact, part)) for part in LISTS} | {
        "certain": certain,
        "possible": len(impact.consumers) - certain,
        "direct": sum(consumer.depth == 1 for consumer in impact.consumers),
        "clear_targets": sum(verdict is Verdict.CLEAR for verdict in target_verdicts(impact).values()),
    }


def cut(impact: Impact) -> dict[str, int]:
    """Count the entries that each list of an excerpt leaves out."""
    if not isinstance(impact, Excerpt):
        return {}
    return {part: missing for part in LISTS if (missing := impact.totals[part] - len(getattr(impact, part)))}


def target_verdicts(impact: Impact) -> dict[Target, Verdict]:
    """Return each target's own verdict: the blocked targets first, and the clear ones last."""
    whole = impact.verdict
    verdicts = ((target, impact.target_verdicts.get(target, whole)) for target in impact.targets)
    return dict(sorted(verdicts, key=lambda pair: VERDICT_ORDER[pair[1]]))


def certain_first(impact: Impact) -> list[Consumer]:
    """Return the certain consumers and then the possible ones, each group with the nearest first."""
    return sorted(impact.consumers, key=lambda consumer: consumer.certainty != CERTAIN)


def blockers(impact: Impact) -> list[Consumer]:
    """Return the certain consumers to deal with first: those that do not merely read another certain consumer."""
    certain = {consumer.name: consumer for consumer in impact.consumers if consumer.certainty == CERTAIN}
    return [c for c in certain.values() if c.depth == 1 or c.via not in certain] or list(certain.values())


def consumers_by_target(impact: Impact) -> dict[Target, list[Consumer]]:
    """Return the consumers that read each target, directly or through set-aside nodes. The certain ones come first."""
    consumers = {consumer.name: consumer for consumer in impact.consumers}
    aside = {node.name for node in impact.set_aside} - {target.name for target in impact.targets}
    edges: dict[str, list[Edge]] = defaultdict(list)
    for edge in impact.edges or _edges_from_paths(impact):
        if edge.consumer in aside or (edge.consumer in consumers and edge.certainty):
            edges[edge.source].append(edge)

    def reached_from(target: Target) -> list[Consumer]:
        queue = [edge for edge in edges[target.name] if _may_carry(edge, target)]
        seen: dict[str, None] = {}
        for edge in queue:
            if edge.consumer in aside and edge.consumer not in seen:
                queue += edges[edge.consumer]
            seen[edge.consumer] = None
        return sorted((consumers[name] for name in seen if name in consumers), key=lambda c: c.certainty != CERTAIN)

    return {
        target: [] if verdict is Verdict.CLEAR else reached_from(target)
        for target, verdict in target_verdicts(impact).items()
    }


def _edges_from_paths(impact: Impact) -> list[Edge]:
    """A report of release 0.1 has no edges, only the step before each node."""
    counted = [Edge(c.via, c.name, (), columns=c.columns) for c in impact.consumers]
    return counted + [Edge(node.via, node.name, ()) for node in impact.set_aside]


def _may_carry(edge: Edge, target: Target) -> bool:
    """Tell whether an edge out of a table concerns this target, which may be one of several of its columns."""
    if not (target.column and edge.columns):
        return True
    wanted = f"{target.column.lower()}."
    sources = (f"{link.source.lower()}." for link in edge.columns)
    return any(source.startswith(wanted) or wanted.startswith(source) for source in sources)
