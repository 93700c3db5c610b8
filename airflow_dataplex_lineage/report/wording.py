"""The sentences that every form shares. They hold users' text as it came: each form escapes it in its own way."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from airflow_dataplex_lineage.impact.result import (
    CERTAIN,
    ColumnLink,
    Consumer,
    Fields,
    Impact,
    SetAside,
    Trace,
    Verdict,
)
from airflow_dataplex_lineage.names import describe
from airflow_dataplex_lineage.report.model import Node, Result, counts, cut, reached

_NAMED = 3
_NAME_WIDTH = 200
_SENTENCE_WIDTH = 1000
_PART_NAMES = {"set_aside": "set-aside node", "drop_order": "drop step"}
KEEP_EVERY_ROW = "To keep every row, set report_path on the task, or reports in [dataplex_lineage]."
_DEPENDENCIES = {"copy": "exact copy", "transform": "transformed"}


def plain(text: str) -> str:
    """Spell out whatever a terminal or a page would act on: escapes, line breaks, changes of direction."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def clip(text: str, width: int) -> str:
    """Return plain text of at most ``width`` characters."""
    text = plain(text[: width + 1])
    return text if len(text) <= width else f"{text[: width - 1]}…"


def number(count: int, noun: str) -> str:
    """Return ``1 gap`` or ``2,000 gaps``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def when(time: datetime) -> str:
    """Return a time for people to read."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def headline(impact: Impact) -> str:
    """Say in one line, of bounded length, what the verdict is and what stands behind it."""
    sentence = f"{impact.verdict.capitalize()}: {finding(impact, named=True)}."
    if impact.verdict is Verdict.UNKNOWN and impact.gaps:
        gap = impact.gaps[0]
        sentence += f" {clip(gap.reason, _SENTENCE_WIDTH)} {clip(gap.remedy, _SENTENCE_WIDTH)}"
    elif not impact.may_proceed:
        sentence += f" {next_step(impact)}"
    return sentence


def foremost(impact: Impact) -> list[Consumer]:
    """Return the consumers in the order in which to name them: the certain ones first, the nearest first."""
    return sorted(impact.consumers, key=lambda consumer: consumer.certainty != CERTAIN)


def finding(impact: Impact, *, named: bool = False) -> str:
    """Return what follows the verdict, such as ``2 consumers depend on X``, with their names if asked."""
    totals, targets = counts(impact), subject(impact)

    def consumers(count: int) -> str:
        if not named:
            return number(count, "consumer")
        first = foremost(impact)[: min(count, _NAMED)]
        return f"{number(count, 'consumer')} ({_some([c.label or c.name for c in first], count)})"

    if certain := totals["certain"]:
        more = f", and {totals['possible']:,} more may" if totals["possible"] else ""
        return f"{consumers(certain)} depend{'s' if certain == 1 else ''} on {targets}{more}"
    if totals["possible"]:
        return f"{consumers(totals['possible'])} may depend on {targets}"
    if totals["gaps"]:
        return f"the search for consumers of {targets} has {number(totals['gaps'], 'gap')}"
    return f"no consumer depends on {targets}"


def next_step(impact: Impact) -> str:
    """Say what to do about the verdict."""
    if impact.verdict is Verdict.CLEAR:
        warning = " Stop the recent writers first, or they will fail or bring it back." if impact.writers else ""
        return f"Go ahead.{warning}"
    if impact.verdict is Verdict.BLOCKED:
        return "Migrate the direct consumers, or add a waiver for each one that is dealt with, then check again."
    if impact.accepted_unknown:
        return f"The step goes ahead, since the risk was accepted: {clip(impact.accepted_unknown, _SENTENCE_WIDTH)}"
    if impact.gaps:
        return clip(impact.gaps[0].remedy, _SENTENCE_WIDTH)
    return "Look at each possible consumer, add a waiver for each one that is not affected, then check again."


def confidence(impact: Impact) -> str:
    """Say how far the search can be trusted."""
    sources = ", ".join(clip(source, _NAME_WIDTH) for source in impact.searched)
    searched = f"Searched {sources}" if sources else "Nothing was searched"
    if gaps := counts(impact)["gaps"]:
        return f"{searched}, with {number(gaps, 'gap')}: there may be consumers that are not shown."
    return f"{searched}, with no gaps." if sources else "No gaps."


def subject(result: Result) -> str:
    """Name the first targets."""
    if isinstance(result, Fields):
        return clip(result.table, _NAME_WIDTH)
    total = counts(result)["targets"] if isinstance(result, Impact) else len(result.targets)
    return _some([str(target) for target in result.targets[:_NAMED]], total) or "this step's targets"


def title(result: Trace | Fields, nodes: list[Node]) -> str:
    """Say what a trace or a field search shows."""
    if isinstance(result, Fields):
        what = "Origins" if result.to_origin else "Sources"
        return f"{what} of {number(len({source.field for source in result.sources}), 'field')} of {subject(result)}"
    size = f"{number(len(reached(nodes)), 'node')}, {number(len(result.links), 'link')}"
    return f"{result.direction.capitalize()} of {subject(result)}: {size}"


def partial(result: Trace | Fields) -> str:
    """Warn that there may be more than is shown. Empty for a complete result."""
    return f"Partial result, with {number(len(result.gaps), 'gap')}: links may be missing." if result.gaps else ""


def left_out(impact: Impact) -> str:
    """Say what an excerpt does not show. Empty for a whole audit."""
    parts = [number(n, "more " + _PART_NAMES.get(part, part[:-1])) for part, n in cut(impact).items()]
    return f"Not shown here: {', '.join(parts)}." if parts else ""


def column_use(link: ColumnLink) -> str:
    """Return ``amount -> revenue (transformed)``."""
    text = f"{link.source} -> {link.target}" if link.target else link.source
    return f"{text} ({dependency(link.dependency)})" if link.dependency else text


def dependency(kind: str | None) -> str:
    """Return a dependency type in the words of Google's console."""
    return _DEPENDENCIES.get(kind or "", kind or "")


def facts(node: Node) -> list[str]:
    """Return the few words that stand beside a node."""
    found = node.found
    if found is None:
        return []
    if isinstance(found, SetAside):
        return [f"set aside: {found.reason}"]
    last_seen = getattr(found, "last_seen", None)
    seen = f"last seen {when(last_seen)}" if last_seen else ""
    if isinstance(found, Consumer):
        words = [found.certainty, found.kind, " + ".join(found.evidence), seen]
    else:
        words = [describe(node.name)[0], dependency(found.dependency), seen]
    return [word for word in words if word]


def sections(
    result: Result, name: Callable[[str], str], prose: Callable[[str], str]
) -> Iterator[tuple[str, list[str]]]:
    """Yield the heading and entries of each list that follows the graph, escaped by ``name`` and ``prose``."""
    lists = {"Gaps": [prose(f"{gap.reason} Remedy: {gap.remedy}") for gap in result.gaps]}
    if isinstance(result, Impact):
        lists["Waivers"] = [
            name(use.consumer)
            + prose(f": {use.reason} ({'EXPIRED' if use.expired else 'expires'} {when(use.expires)}; ")
            + f"matches {', '.join(map(name, use.matched))})"
            for use in result.waivers
        ]
        lists["Recent writers"] = [
            f"{name(writer.who)} wrote {name(writer.target)} in {number(writer.jobs, 'job')}"
            + (f", last at {when(writer.last_seen)}" if writer.last_seen else "")
            for writer in result.writers
        ]
        lists["Drop order"] = [name(step) for step in result.drop_order]
        lists["Notes"] = [prose(note) for note in result.notes]
    lists["Searched"] = [prose(_searched(source, details)) for source, details in result.searched.items()]
    return ((heading, entries) for heading, entries in lists.items() if entries)


def _searched(source: str, details: dict[str, object]) -> str:
    def shown(value: object) -> str:
        return (", ".join(map(str, value)) or "none") if isinstance(value, list | tuple) else str(value)

    listed = "; ".join(f"{key.replace('_', ' ')} {shown(value)}" for key, value in details.items())
    return f"{source}: {listed}" if listed else source


def _some(names: Sequence[str], total: int) -> str:
    listed = ", ".join(clip(name, _NAME_WIDTH) for name in names)
    return f"{listed} and {total - len(names):,} more" if total > len(names) else listed
