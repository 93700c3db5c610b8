"""The summary of verdicts as text, as JSON and as a page."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from typing import Any

from airflow_dataplex_lineage.impact.result import WAIVERS_VARIABLE
from airflow_dataplex_lineage.report import remedies
from airflow_dataplex_lineage.report.documents import jsonable
from airflow_dataplex_lineage.report.wording import number, plain, when
from airflow_dataplex_lineage.verdicts.summary import StepVerdicts, VerdictSummary

FORMAT = 1
_PERIODS = ("1d", "7d", "30d", "90d")
_MOST_STEPS_ON_PAGE = 500
_PASTE = f"To let it go ahead, add to the Airflow Variable {WAIVERS_VARIABLE}:"
_NONE_YET = (
    "A verdict is recorded when a guarded task, a check, a sensor or a safe drop runs an audit. "
    "If some have, set state to the folder or bucket that the workers use."
)


def to_json(summary: VerdictSummary) -> dict[str, Any]:
    """Return the summary as values that ``json.dumps`` takes."""
    steps = [
        {
            **{key: getattr(step, key) for key in ("dag_id", "task_id", "verdict", "went_ahead", "count")},
            "last_seen": jsonable(step.last_seen),
            "allowed": step.allowed,
            "resolved": step.is_resolved,
            **{key: step.latest[key] for key in ("targets", "consumers", "accepted_unknown")},
            "gaps": [{"reason": reason, "remedy": remedy} for reason, remedy in step.remedies.gaps],
            "waivers": [waiver._asdict() | {"count": count} for waiver, count in step.waivers.items()],
            "fixes": remedies.fixes(step.remedies, in_task=True),
            "waivers_to_paste": remedies.waiver_lines(step.remedies),
        }
        for step in summary.steps
    ]
    return {"format": FORMAT, "since": jsonable(summary.since), "steps": steps, "notes": summary.notes}


def to_text(summary: VerdictSummary) -> str:
    """Return the summary for a terminal. Waivers start at the margin, so they can be pasted."""
    lines = [_headline(summary), plain(_basis(summary))]
    for heading, steps in _groups(summary):
        lines += ["", heading]
        for step in steps:
            lines += [plain(f"  {step.dag_id} / {step.task_id}: {_outcome(step)}")]
            lines += [plain(f"      {label}: {text}") for label, text in _details(step)]
            if waivers := _to_paste(step):
                lines += [f"      {_PASTE}", *waivers]
    if summary.notes:
        lines += ["", "Notes", *(plain(f"  - {note}") for note in summary.notes)]
    return "\n".join(lines) + "\n"


def to_html(summary: VerdictSummary) -> str:
    """Return the summary as a page that needs no network."""
    from airflow_dataplex_lineage.report.page import document, header

    periods = "".join(f'<li><a href="?since={period}">Last {period}</a></li>' for period in _PERIODS)
    basis = f'<div class="basis"><p>{_text(_basis(summary))}</p><ul>{periods}</ul></div>'
    tone = "blocked" if _stopping(summary) else "clear" if summary.steps else "neutral"
    parts = [header(tone, "Verdicts", _headline(summary), basis)]
    parts += [f'<p class="card alert">{_text(note)}</p>' for note in summary.notes]
    for heading, steps in _groups(summary):
        more = len(steps) - _MOST_STEPS_ON_PAGE
        rest = f"<p>And {more:,} more. The command <code>dataplex-lineage verdicts</code> lists all.</p>" * (more > 0)
        cards = "".join(map(_card, steps[:_MOST_STEPS_ON_PAGE]))
        parts.append(f'<section class="card"><h2>{heading}</h2>{cards}{rest}</section>')
    return document("Guard verdicts", "\n".join(parts), "", None)


def _card(step: StepVerdicts) -> str:
    rows = "".join(f"<dt>{label}</dt><dd>{_text(text)}</dd>" for label, text in _details(step))
    waivers = "\n".join(map(_text, _to_paste(step)))
    paste = f"<p>{_PASTE}</p><pre><code>{waivers}\n</code></pre>" if waivers else ""
    title = f"<b>{_text(step.dag_id)} / {_text(step.task_id)}</b> <span>{_text(_outcome(step))}</span>"
    return f'<article class="step {_text(step.verdict)}"><p>{title}</p><dl>{rows}</dl>{paste}</article>'


def _text(text: str) -> str:
    return html.escape(plain(text))


def _stopping(summary: VerdictSummary) -> set[tuple[str, str]]:
    return {(step.dag_id, step.task_id) for step in summary.steps if not (step.allowed or step.is_resolved)}


def _headline(summary: VerdictSummary) -> str:
    if not summary.steps:
        return "No verdict was recorded in this period."
    tasks = number(len({(step.dag_id, step.task_id) for step in summary.steps}), "audited task")
    return f"guard = enforce stops {len(_stopping(summary)) or 'none'} of {tasks}."


def _basis(summary: VerdictSummary) -> str:
    count = number(sum(step.count for step in summary.steps), "verdict")
    return f"{count} since {when(summary.since)}, in {summary.state}." + ("" if summary.steps else f" {_NONE_YET}")


def _groups(summary: VerdictSummary) -> list[tuple[str, list[StepVerdicts]]]:
    still = [step for step in summary.steps if not (step.allowed or step.is_resolved)]
    groups = {
        "Would have been stopped": [step for step in still if step.went_ahead],
        "Stopped": [step for step in still if not step.went_ahead],
        "Resolved since": [step for step in summary.steps if step.is_resolved],
        "Allowed": [step for step in summary.steps if step.allowed],
    }
    return [(heading, steps) for heading, steps in groups.items() if steps]


def _outcome(step: StepVerdicts) -> str:
    return f"{step.verdict}, {number(step.count, 'time')}, last at {when(step.last_seen)}"


def _details(step: StepVerdicts) -> Iterator[tuple[str, str]]:
    latest = step.latest
    if latest["targets"] and (step.waivers or step.verdict != "clear"):
        yield "Targets", _first_of(latest["targets"], latest["target_count"])
    if consumers := latest["consumers"]:
        names = [one["name"] + (f" (ask {', '.join(one['owners'])})" if one["owners"] else "") for one in consumers]
        yield "Consumers", _first_of(names, latest["consumer_count"])
    yield from (("Gap", reason) for reason, _ in step.remedies.gaps)
    if latest["accepted_unknown"]:
        yield "Accepted", latest["accepted_unknown"]
    for waiver, count in step.waivers.items():
        label = "Expired waiver" if waiver.expired else "Waiver"
        yield label, f"{waiver.consumer}, {number(count, 'time')}, until {waiver.expires[:10]}: {waiver.reason}"
    if not step.is_resolved:
        yield from (("Fix", fix) for fix in remedies.fixes(step.remedies, in_task=True))
        if step.remedies.is_partial:
            yield "Note", "It needs more waivers than are shown here. The task's log has more."


def _to_paste(step: StepVerdicts) -> list[str]:
    return [] if step.is_resolved else remedies.waiver_lines(step.remedies)


def _first_of(names: Sequence[str], total: int) -> str:
    return ", ".join(names) + (f" and {total - len(names):,} more" if total > len(names) else "")
