"""What lets a stopped step go ahead: an ``unknown`` that a waiver accepts, or else the smallest remedies that fit."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, timedelta

from airflow_dataplex_lineage.findings import Use
from airflow_dataplex_lineage.impact.decide import Spread
from airflow_dataplex_lineage.impact.recurrence import is_recurring
from airflow_dataplex_lineage.impact.request import AuditRequest
from airflow_dataplex_lineage.impact.result import Impact, Remedies, Verdict
from airflow_dataplex_lineage.impact.rules import times_of
from airflow_dataplex_lineage.impact.waivers import Waivers

MOST_WAIVERS = 200
_MOST_GAPS = 10
# `since` is offered only if every consumer has been quiet for this long.
_QUIET = timedelta(days=7)
# The real reason may quote SQL, and remedies are kept in the state, which holds none.
_UNREAD = "Part of the step could not be read."

Members = Mapping[str, Collection[str]]


def conclude(
    impact: Impact, request: AuditRequest, spreads: Sequence[Spread], members: Members, waivers: Waivers
) -> Impact:
    """Apply the waivers that accept ``unknown``, report on all waivers, and add remedies if the step is stopped.

    :param members: The tables in each target that is a dataset, a schema or a wildcard.
    """
    names = {target.name for target in impact.targets}
    task = f"{request.task.dag_id}/{request.task.task_id}" if request.task else ""
    reasons = {} if impact.may_proceed else _reasons_to_accept(impact, request, spreads, members, waivers, task)
    if impact.verdict is Verdict.UNKNOWN and reasons and all(reasons.values()):
        impact = dataclasses.replace(impact, accepted_unknown="; ".join(dict.fromkeys(map(str, reasons.values()))))
    notes = impact.notes + waivers.notes(names, [consumer.name for consumer in impact.consumers])
    impact = dataclasses.replace(impact, waivers=waivers.uses(), notes=notes)
    if impact.may_proceed or request.each_alone:
        return impact
    pairs = list(itertools.islice(_nearest_consumers(spreads), MOST_WAIVERS + 1))
    not_accepted = [] if impact.accepted_unknown else [name for name, reason in reasons.items() if not reason]
    to_accept = [name for name in not_accepted if name is not None and impact.gaps]
    is_partial = max(len(pairs), len(to_accept)) > MOST_WAIVERS
    unread = set(request.gaps)
    gaps = ((_UNREAD if gap in unread else gap.reason, gap.remedy) for gap in impact.gaps)
    remedies = Remedies(
        tuple(dict.fromkeys((consumer, target) for consumer, target, _ in pairs[:MOST_WAIVERS])),
        tuple(to_accept[:MOST_WAIVERS]),
        task if None in not_accepted else "",
        is_partial,
        "" if is_partial or not impact.checked_at else _quiet_since([u for *_, u in pairs], impact.checked_at),
        tuple(dict.fromkeys(gaps))[:_MOST_GAPS],
    )
    return dataclasses.replace(impact, remedies=remedies)


def _reasons_to_accept(
    impact: Impact, request: AuditRequest, spreads: Sequence[Spread], members: Members, waivers: Waivers, task: str
) -> dict[str | None, str | None]:
    """Return each name for which ``unknown`` must be accepted, with the reason if it is.

    The key ``None`` stands for the part of the step that could not be read. That may destroy anything, so no waiver
    for a target covers it.
    """
    names = {target.name for target in impact.targets}
    with_gap = {gap.target if gap.target in names else None for gap in {*impact.gaps} - {*request.gaps}}
    with_gap |= {gap.target for gap in request.gaps if gap.target in names}
    in_use = {target.name for spread in spreads for target in spread.targets_in_use()}
    in_doubt = {
        target.name
        for target in impact.targets
        if (verdict := impact.verdict_of(target)) is not Verdict.CLEAR
        and (with_gap & {None, target.name} or (verdict is Verdict.UNKNOWN and target.name in in_use))
    }
    holders = {member: holder for holder, held in members.items() for member in held if member != holder}
    reasons: dict[str | None, str | None] = {}
    for name in sorted(in_doubt):
        holder = holders.get(name, name)
        key = holder if holder in in_doubt else name
        reasons[key] = waivers.accepts_target(key) or waivers.accepts_target(holder)
    if any(gap.target not in names for gap in request.gaps) or (impact.gaps and not in_doubt):
        reasons[None] = waivers.accepts_task(task)
    return reasons


def _nearest_consumers(spreads: Sequence[Spread]) -> Iterator[tuple[str, str, Sequence[Use]]]:
    """Yield each consumer that a target reaches without passing another consumer, with that target and the uses."""
    for spread in spreads:
        for target in spread.targets_in_use():
            seen, queue = {target.name}, [target.name]
            for source in queue:
                for name, uses in sorted(spread.onward[source].items()):
                    if name in spread.certainty:
                        yield name, target.name, uses
                    elif name not in seen:
                        seen.add(name)
                        queue.append(name)


def _quiet_since(edges: Sequence[Sequence[Use]], now: datetime) -> str:
    """Return the first day after the last of these uses, if they are all history that ended a while ago."""
    uses = [use for edge in edges for use in edge]
    if not uses or any(use.is_definition or not use.last_seen or is_recurring(times_of(use), now) for use in uses):
        return ""
    last = max(use.last_seen for use in uses if use.last_seen)
    return f"{last + timedelta(days=1):%F}" if now - last >= _QUIET else ""
