"""Words the remedies of a stopped step. Its waivers can be pasted as they are."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta

from airflow_dataplex_lineage.impact.patterns import escape
from airflow_dataplex_lineage.impact.result import WAIVERS_VARIABLE, Remedies
from airflow_dataplex_lineage.report.wording import plain

_WAIVER_DAYS = 7
_REASON = "Not explained yet. Replace this with who agreed, and why it is safe."


def remedy_text(remedies: Remedies | None, *, in_task: bool) -> str:
    """Say how a stopped step can go ahead. The text is empty if there is no remedy."""
    if remedies is None:
        return ""
    lines = [f"  - {plain(fix)}" for fix in fixes(remedies, in_task=in_task)]
    if waivers := waiver_lines(remedies):
        where = f"the Airflow Variable {WAIVERS_VARIABLE}"
        then = f"{where}, then clear the task" if in_task else f"a file for --waivers, or to {where}"
        lines += [f"  - To go ahead anyway, add these lines to {then}:", "", *waivers, ""]
    if remedies.is_partial:
        lines.append("These are only the first waivers that it needs. Use a glob, or paste them and look again.")
    return "\n".join(["Remedies", *lines]).rstrip() + "\n" if lines else ""


def fixes(remedies: Remedies, *, in_task: bool) -> list[str]:
    """Return the remedies that need no waiver."""
    found = [f"Close the gap: {remedy}" for remedy in dict.fromkeys(remedy for _, remedy in remedies.gaps)]
    if since := remedies.since:
        how = f'set since="{since}" on the task' if in_task else f"pass --since {since}"
        found.append(f"No consumer has been seen since {since}. If they have all stopped, {how}.")
    return found


def waiver_lines(remedies: Remedies) -> list[str]:
    """Return one line of YAML for each waiver. Each matches exactly the names that it was made for."""
    ending = f"reason: {_quoted(_REASON)}, expires: {datetime.now(UTC) + timedelta(days=_WAIVER_DAYS):%F}"
    subjects = [
        *(f"consumer: {_quoted(escape(name))}, target: {_quoted(escape(on))}" for name, on in remedies.waive),
        *(f"accept: unknown, target: {_quoted(escape(target))}" for target in remedies.accept_targets),
        *([f"accept: unknown, task: {_quoted(remedies.accept_task)}"] if remedies.accept_task else []),
    ]
    return [f"- {{{subject}, {ending}}}" for subject in subjects]


def _quoted(text: str) -> str:
    """Python's escapes are also YAML's."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(mark if mark.isprintable() else ascii(mark)[1:-1] for mark in escaped) + '"'
