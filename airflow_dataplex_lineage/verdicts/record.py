"""What is kept of one verdict. It is bounded in size, and holds names and remedies but no SQL text."""

from __future__ import annotations

from typing import Any

from airflow_dataplex_lineage.impact.result import Gap, Impact, Remedies, Verdict
from airflow_dataplex_lineage.report.model import blockers, target_verdicts

_MOST_NAMES = 5
_MOST_WAIVERS = 25
_NO_AUDIT = Gap("The guard could not run its audit.", "The warning in the task's log names the cause.")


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
        "targets": [str(target) for target in list(target_verdicts(impact))[:_MOST_NAMES]],
        "target_count": len(impact.targets),
        "consumers": [{"name": consumer.name, "owners": consumer.owners[:_MOST_NAMES]} for consumer in first],
        "consumer_count": len(impact.consumers),
        "accepted_unknown": impact.accepted_unknown if impact.verdict is Verdict.UNKNOWN else None,
        "waivers": [
            {"consumer": use.consumer, "reason": use.reason, "expires": use.expires.isoformat(), "expired": use.expired}
            for use in impact.waivers
        ],
        "remedies": remedies._replace(
            waive=remedies.waive[:_MOST_WAIVERS],
            accept_targets=remedies.accept_targets[:_MOST_WAIVERS],
            is_partial=remedies.is_partial or max(len(remedies.waive), len(remedies.accept_targets)) > _MOST_WAIVERS,
        )._asdict(),
    }
