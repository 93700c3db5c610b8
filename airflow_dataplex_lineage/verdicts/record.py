"""What is kept of one verdict. It is bounded in size, and holds names and remedies but no SQL text."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from airflow_dataplex_lineage.impact.result import Gap, Impact, Remedies, Verdict
from airflow_dataplex_lineage.report.model import blockers, target_verdicts

_MOST_NAMES = 5
_MOST_WAIVERS = 25
_NO_AUDIT = Gap("The guard could not run its audit.", "Correct what the warning in the task's log names.")


def details_of(dag_id: str, task_id: str, impact: Impact | None) -> dict[str, Any]:
    """Describe a task's verdict.

    :param impact: ``None`` if a guard that only warns could not run its audit, and let the task go on.
    """
    impact = impact or Impact([], gaps=[_NO_AUDIT], went_ahead=True, remedies=Remedies(gaps=(_NO_AUDIT[:2],)))
    remedies = impact.remedies or Remedies()
    first = (blockers(impact) or impact.consumers)[:_MOST_NAMES]
    return {
        "dag_id": dag_id,
        "task_id": task_id,
        "verdict": impact.verdict.value,
        "allowed": impact.may_proceed,
        "went_ahead": impact.may_proceed or impact.went_ahead,
        "step": _digest(impact) if impact.targets else "",
        "targets": [str(target) for target in list(target_verdicts(impact))[:_MOST_NAMES]],
        "target_count": len(impact.targets),
        "consumers": [{"name": consumer.name, "owners": consumer.owners[:_MOST_NAMES]} for consumer in first],
        "consumer_count": len(impact.consumers),
        "accepted_unknown": impact.accepted_unknown if impact.verdict is Verdict.UNKNOWN else None,
        "waivers": [
            {"consumer": use.consumer, "reason": use.reason, "expires": use.expires.isoformat(), "expired": use.expired}
            for use in impact.waivers
        ],
        "remedies": _bounded(remedies)._asdict(),
    }


def combined(records: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Describe several steps of one task as one, as a mapped task needs. The first record leads."""
    if len(records) == 1:
        return records[0]
    remedies = [Remedies(**record["remedies"]) for record in records]
    targets = list(dict.fromkeys(target for record in records for target in record["targets"]))
    consumers = list({one["name"]: one for record in records for one in record["consumers"]}.values())
    together = Remedies(
        tuple(dict.fromkeys((consumer, target) for one in remedies for consumer, target in one.waive)),
        tuple(dict.fromkeys(target for one in remedies for target in one.accept_targets)),
        max(one.accept_task for one in remedies),
        any(one.is_partial for one in remedies),
        max(one.since for one in remedies) if all(one.since for one in remedies) else "",
        tuple(dict.fromkeys((reason, remedy) for one in remedies for reason, remedy in one.gaps))[:_MOST_NAMES],
    )
    return records[0] | {
        "targets": targets[:_MOST_NAMES],
        "target_count": max(len(targets), *(record["target_count"] for record in records)),
        "consumers": consumers[:_MOST_NAMES],
        "consumer_count": max(len(consumers), *(record["consumer_count"] for record in records)),
        "remedies": _bounded(together)._asdict(),
    }


def _bounded(remedies: Remedies) -> Remedies:
    return remedies._replace(
        waive=remedies.waive[:_MOST_WAIVERS],
        accept_targets=remedies.accept_targets[:_MOST_WAIVERS],
        is_partial=remedies.is_partial or max(len(remedies.waive), len(remedies.accept_targets)) > _MOST_WAIVERS,
    )


def _digest(impact: Impact) -> str:
    """Identify a step by all its targets, of which only the first few are kept."""
    return hashlib.sha256(ascii(sorted(map(str, impact.targets))).encode()).hexdigest()[:12]
